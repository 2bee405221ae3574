//! Machine code, decoded a block at a time on first use.

use std::sync::OnceLock;

use crate::decode::{Decoded, Isa, decode};
use crate::exec::{Lowering, Op};
use crate::fault::Cause;

const PAGE_WORDS: usize = 512;

/// Instructions that run in a row. Only the last may branch or stop the wave.
pub(crate) struct Block {
    pub ops: Vec<Op>,
    pub end: u64,
    /// How many instructions it has, a pair counting as one.
    pub instructions: u64,
    /// It starts with a store that other waves can see, and has no such load.
    pub stores: bool,
    /// Set if the instruction at `end` cannot be executed.
    pub invalid: Option<Cause>,
}

type Page = Box<[OnceLock<Box<Block>>]>;

/// A code object's executable segment. Any number of threads may run it at once.
pub struct Code {
    pub(crate) isa: Isa,
    address: u64,
    words: Vec<u32>,
    pages: Vec<OnceLock<Page>>,
}

impl Code {
    /// Copies the code that kernels see at `address`.
    pub fn new(isa: Isa, address: u64, bytes: &[u8]) -> Self {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let pages = words.chunks(PAGE_WORDS).map(|_| OnceLock::new()).collect();
        Self { isa, address, words, pages }
    }

    fn index(&self, pc: u64) -> Option<usize> {
        let offset = usize::try_from(pc.checked_sub(self.address)?).ok()?;
        (offset % 4 == 0 && offset / 4 < self.words.len()).then_some(offset / 4)
    }

    pub(crate) fn instruction(&self, pc: u64) -> Result<Decoded, Cause> {
        Ok(decode(self.isa, &self.words[self.index(pc).ok_or(Cause::Jump)?..])?)
    }

    /// The block that starts at `pc`, if code is there.
    #[inline]
    pub(crate) fn block(&self, pc: u64) -> Option<&Block> {
        let index = self.index(pc)?;
        let page = self.pages[index / PAGE_WORDS].get_or_init(|| (0..PAGE_WORDS).map(|_| OnceLock::new()).collect());
        Some(page[index % PAGE_WORDS].get_or_init(|| Box::new(self.translate(pc))))
    }

    fn translate(&self, start: u64) -> Block {
        let mut lowering = Lowering::default();
        let mut end = start;
        let mut instructions = 0;
        let mut invalid = None;
        let mut stores = false;
        while !lowering.ended && invalid.is_none() {
            let decoded = self.instruction(end);
            if let Some(writes) = decoded.as_ref().ok().and_then(Decoded::writes_memory) {
                stores |= writes && instructions == 0;
                if writes != stores {
                    break;
                }
            }
            match decoded.and_then(|decoded| lowering.add(&decoded, end).map(|()| decoded.words())) {
                Ok(words) => (end, instructions) = (end + 4 * words as u64, instructions + 1),
                Err(cause) => invalid = Some(cause),
            }
        }
        Block { ops: lowering.ops, end, instructions, stores, invalid }
    }

    /// The mnemonics of the instructions that have run, with repeats.
    pub fn executed(&self) -> impl Iterator<Item = &'static str> {
        let pages = (0..).zip(&self.pages).filter_map(|(number, page)| Some((number * PAGE_WORDS, page.get()?)));
        let blocks =
            pages.flat_map(|(first, page)| (first..).zip(page).filter_map(|(at, block)| Some((at, block.get()?))));
        blocks.flat_map(move |(mut at, block)| {
            let instructions = (0..block.instructions)
                .map_while(move |_| decode(self.isa, &self.words[at..]).ok().inspect(|decoded| at += decoded.words()));
            instructions.flat_map(|decoded| decoded.names())
        })
    }
}
