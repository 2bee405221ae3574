//! Machine code, decoded a block at a time on first use.

use std::sync::OnceLock;

use crate::decode::{Decoded, decode};
use crate::exec::{self, Op};
use crate::fault::Cause;

const PAGE_WORDS: usize = 512;

/// Instructions that run in a row. Only the last may branch or stop the wave.
pub(crate) struct Block {
    pub ops: Vec<Op>,
    pub end: u64,
    /// Set if the instruction at `end` cannot be executed.
    pub invalid: Option<Cause>,
}

type Page = Box<[OnceLock<Box<Block>>]>;

/// A code object's executable segment. Any number of threads may run it at once.
pub struct Code {
    address: u64,
    words: Vec<u32>,
    pages: Vec<OnceLock<Page>>,
}

impl Code {
    /// Copies the code that kernels see at `address`.
    pub fn new(address: u64, bytes: &[u8]) -> Self {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let pages = words.chunks(PAGE_WORDS).map(|_| OnceLock::new()).collect();
        Self { address, words, pages }
    }

    fn index(&self, pc: u64) -> Option<usize> {
        let offset = usize::try_from(pc.checked_sub(self.address)?).ok()?;
        (offset % 4 == 0 && offset / 4 < self.words.len()).then_some(offset / 4)
    }

    pub(crate) fn instruction(&self, pc: u64) -> Result<Decoded, Cause> {
        Ok(decode(&self.words[self.index(pc).ok_or(Cause::Jump)?..])?)
    }

    /// The block that starts at `pc`, if code is there.
    #[inline]
    pub(crate) fn block(&self, pc: u64) -> Option<&Block> {
        let index = self.index(pc)?;
        let page = self.pages[index / PAGE_WORDS].get_or_init(|| (0..PAGE_WORDS).map(|_| OnceLock::new()).collect());
        Some(page[index % PAGE_WORDS].get_or_init(|| Box::new(self.translate(pc))))
    }

    fn translate(&self, start: u64) -> Block {
        let mut block = Block { ops: Vec::new(), end: start, invalid: None };
        while !block.ops.last().is_some_and(Op::ends_block) {
            let lowered = self.instruction(block.end).and_then(|decoded| {
                exec::lower(&decoded, block.end, &mut block.ops)?;
                Ok(decoded.words())
            });
            match lowered {
                Ok(words) => block.end += 4 * words as u64,
                Err(cause) => return Block { invalid: Some(cause), ..block },
            }
        }
        block
    }
}
