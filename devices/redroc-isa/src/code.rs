//! Holds GPU machine code for the interpreter, and translates it a block at a time on first use.
//!
//! `run` asks [`Code`] for the [`Block`] at a wave's program counter. The first request decodes the instructions from
//! there on and lowers them to ops, and all later requests, from any thread, get the same block. A jump into the
//! middle of a block starts another block, which overlaps the first.

use std::sync::OnceLock;

use crate::Isa;
use crate::decode::{Decoded, Format, Opcode, decode};
use crate::exec::{Lowering, Op};
use crate::fault::Cause;

/// How many words of code one [`Page`] covers.
/// The number affects only speed and the use of memory.
const PAGE_WORDS: usize = 512;

/// Instructions that run in a row. Only the last may branch or stop the wave.
#[derive(Default)]
pub(crate) struct Block {
    /// An *op* is an instruction, or one step of it, bound to the function that runs it for a whole wave.
    pub ops: Vec<Op>,
    /// The address after the last instruction.
    pub end: u64,
    /// How many instructions the block has, a dual-issue pair counting as one.
    pub instructions: u64,
    /// How many of them multiply matrices.
    pub matrix_instructions: u64,
    /// The block starts with a store that other waves can see, and has no load of memory that they share. Otherwise
    /// it has no such store at all. The scheduler lets the other waves run between the two kinds of block.
    pub starts_with_store: bool,
    /// Why the instruction at `end` cannot be executed, if that is what ends the block.
    pub fault_at_end: Option<Cause>,
}

/// For each word in a stretch of code, the block that starts there. Only code that runs has pages.
type Page = Box<[OnceLock<Box<Block>>]>;

/// A code object's executable segment. Any number of threads may run it at once.
pub struct Code {
    pub(crate) isa: Isa,
    /// Where kernels see the first word.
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

    /// The mnemonics of the instructions that have run, with repeats.
    pub fn executed(&self) -> impl Iterator<Item = &'static str> {
        self.translated_blocks()
            .flat_map(|(first_word, block)| self.instructions_from(first_word).take(block.instructions as usize))
            .flat_map(|decoded| decoded.names())
    }

    /// Each block that has been translated, with the index of its first word.
    fn translated_blocks(&self) -> impl Iterator<Item = (usize, &Block)> {
        let pages = self.pages.iter().enumerate().filter_map(|(number, page)| Some((number, page.get()?)));
        pages.flat_map(|(number, page)| {
            let word_indices = number * PAGE_WORDS..;
            word_indices.zip(page).filter_map(|(index, block)| Some((index, &**block.get()?)))
        })
    }

    /// Decodes from the word at `index` on, up to the first words that are no instruction.
    fn instructions_from(&self, mut index: usize) -> impl Iterator<Item = Decoded> {
        std::iter::from_fn(move || {
            let decoded = decode(self.isa, &self.words[index..]).ok()?;
            index += decoded.words();
            Some(decoded)
        })
    }

    /// The index in `words` of the address `pc`, if it is aligned and inside the code.
    fn word_index(&self, pc: u64) -> Option<usize> {
        let offset = usize::try_from(pc.checked_sub(self.address)?).ok()?;
        (offset % 4 == 0 && offset / 4 < self.words.len()).then_some(offset / 4)
    }

    /// Decodes the instruction at `pc`.
    pub(crate) fn instruction(&self, pc: u64) -> Result<Decoded, Cause> {
        let index = self.word_index(pc).ok_or(Cause::Jump)?;
        Ok(decode(self.isa, &self.words[index..])?)
    }

    /// The block that starts at `pc`, if code is there.
    #[inline]
    pub(crate) fn block(&self, pc: u64) -> Option<&Block> {
        let index = self.word_index(pc)?;
        let page = self.pages[index / PAGE_WORDS].get_or_init(|| (0..PAGE_WORDS).map(|_| OnceLock::new()).collect());
        Some(page[index % PAGE_WORDS].get_or_init(|| Box::new(self.translate(pc))))
    }

    fn translate(&self, start: u64) -> Block {
        let mut block = Block { end: start, ..Block::default() };
        block.fault_at_end = self.fill(&mut block).err();
        block
    }

    /// Adds instructions to an empty block. An error says why the one at the block's end cannot be executed.
    fn fill(&self, block: &mut Block) -> Result<(), Cause> {
        let mut lowering = Lowering::new(&mut block.ops);
        while !lowering.ends_block() {
            let decoded = self.instruction(block.end)?;
            // Keeps the rule of `starts_with_store`: end the block before a store unless it began with one, and before
            // a load if it did. The instruction that is left out starts the next block.
            match visible_access(decoded.first.opcode) {
                Some(Direction::Store) if block.instructions == 0 => block.starts_with_store = true,
                Some(Direction::Store) if !block.starts_with_store => break,
                Some(Direction::Load) if block.starts_with_store => break,
                _ => {}
            }
            lowering.add(&decoded, block.end)?;
            block.end += 4 * decoded.words() as u64;
            block.instructions += 1;
            // These also match the sparse forms, `swmmac` and `smfmac`.
            block.matrix_instructions += u64::from(decoded.first.opcode.name_contains_any(&["wmma", "mfma"]));
        }
        Ok(())
    }
}

enum Direction {
    Load,
    /// A store or an atomic.
    Store,
}

/// Which way an opcode moves data, if it is a vector access to memory that other waves may share.
fn visible_access(opcode: &Opcode) -> Option<Direction> {
    let may_be_shared = matches!(opcode.format, Format::Ds | Format::Flat | Format::Global | Format::Buffer);
    // These formats' only opcodes without operands are those that flush or invalidate a cache.
    let is_cache_control = opcode.slots.is_empty();
    let only_routes_lanes = opcode.name_contains_any(&["permute", "swizzle"]);
    if !may_be_shared || is_cache_control || only_routes_lanes {
        return None;
    }
    Some(if opcode.name_contains_any(&["_load", "_read"]) { Direction::Load } else { Direction::Store })
}
