//! Finds the block of glibc's `malloc` that an address points into.
//!
//! Each block, or *chunk*, starts with two words, of which the second holds its size and three flags. Chunks lie
//! end to end in a heap, so a walk from the first finds them all:
//!
//! ```text
//! | (previous chunk's) | size, flags | the program's bytes … | size, flags | …
//! ^ chunk                            ^ what malloc returns
//! ```
//!
//! The main thread's heap is the one that `brk` grows. Other threads' heaps start at multiples of 64 MiB, with a
//! header. A large block is a mapping of its own. Other threads may be changing all this, so memory is read
//! through `/proc`, where a bad address is only an error.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PAGE: usize = 4096;
const CHUNK_HEADER: usize = 16;
const FLAGS: usize = 7;
const PREVIOUS_IS_IN_USE: usize = 1;
const IS_MAPPED: usize = 2;
const THREAD_HEAP_ALIGNMENT: usize = 64 << 20;
/// How many pages before an address the start of a mapped block is looked for.
const MOST_PAGES_BACK: usize = 256;

/// This process's memory.
pub struct Memory(File);

impl Memory {
    pub fn open() -> io::Result<Self> {
        File::open("/proc/self/mem").map(Self)
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, address as u64).ok()?;
        Some(usize::from_ne_bytes(bytes))
    }

    /// Visits the aligned words of a range, as far as they can be read.
    pub fn each_word(&self, range: Range<usize>, mut visit: impl FnMut(usize)) {
        // On the stack, since a copy in the heap could itself be found.
        let mut buffer = [0; PAGE];
        for start in (range.start.next_multiple_of(8)..range.end).step_by(PAGE) {
            let bytes = &mut buffer[..PAGE.min(range.end - start)];
            if self.0.read_exact_at(bytes, start as u64).is_err() {
                return;
            }
            bytes.as_chunks().0.iter().for_each(|&word| visit(usize::from_ne_bytes(word)));
        }
    }
}

pub struct Heaps<'a> {
    memory: &'a Memory,
    cache_key: Option<usize>,
    main_heap: Range<usize>,
    /// The private, writable mappings of no file, in order.
    mappings: Vec<Range<usize>>,
    /// The blocks in use, in order, by the start of each heap that has been looked at.
    blocks: BTreeMap<usize, Vec<Range<usize>>>,
    /// The block with pages of its own, if any, by each page that has been looked at.
    mapped_blocks: BTreeMap<usize, Option<Range<usize>>>,
}

impl<'a> Heaps<'a> {
    pub fn new(memory: &'a Memory) -> io::Result<Self> {
        let mut heaps = Self {
            memory,
            cache_key: cache_key(memory),
            main_heap: 0..0,
            mappings: Vec::new(),
            blocks: BTreeMap::new(),
            mapped_blocks: BTreeMap::new(),
        };
        for line in String::from_utf8_lossy(&fs::read("/proc/self/maps")?).lines() {
            // Each is `START-END PERMISSIONS OFFSET DEVICE INODE NAME`.
            let fields: Vec<&str> = line.split_whitespace().collect();
            let [addresses, "rw-p", _, _, "0", ref name @ ..] = fields[..] else { continue };
            let Some(range) = parse_range(addresses) else { continue };
            match name {
                // After a `fork` it is in several parts.
                ["[heap]"] if heaps.main_heap.end == range.start => heaps.main_heap.end = range.end,
                ["[heap]"] => heaps.main_heap = range,
                _ => heaps.mappings.push(range),
            }
        }
        Ok(heaps)
    }

    /// The program's bytes of the block in use that holds an address.
    pub fn block_at(&mut self, address: usize) -> Option<Range<usize>> {
        let block = self.unfreed_or_cached_block_at(address)?;
        (self.memory.word(block.start + 8) != self.cache_key).then_some(block)
    }

    fn unfreed_or_cached_block_at(&mut self, address: usize) -> Option<Range<usize>> {
        let memory = self.memory;
        if self.main_heap.contains(&address) {
            let blocks = self.blocks.entry(self.main_heap.start).or_insert_with(|| walk(memory, &self.main_heap).0);
            return holding(blocks, address);
        }
        let mapping = holding(&self.mappings, address)?;
        let heap_start = address / THREAD_HEAP_ALIGNMENT * THREAD_HEAP_ALIGNMENT;
        let blocks =
            self.blocks.entry(heap_start).or_insert_with(|| thread_heap(memory, heap_start).unwrap_or_default());
        if !blocks.is_empty() {
            return holding(blocks, address);
        }
        let page = address / PAGE * PAGE;
        let block = self.mapped_blocks.entry(page).or_insert_with(|| mapped_block(memory, &mapping, page));
        block.clone().filter(|block| block.contains(&address))
    }
}

/// A freed block that waits in a thread's cache seems to be in use, but has this key as its second word.
fn cache_key(memory: &Memory) -> Option<usize> {
    // SAFETY: the block is freed once, and then only its address is used.
    let address = unsafe {
        let block = std::hint::black_box(libc::malloc(16));
        libc::free(block);
        block.addr()
    };
    memory.word(address + 8).filter(|&key| key != 0)
}

fn parse_range(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

/// The one of some ordered ranges that holds an address.
fn holding(ranges: &[Range<usize>], address: usize) -> Option<Range<usize>> {
    let index = ranges.partition_point(|range| range.end <= address);
    ranges.get(index).filter(|range| range.contains(&address)).cloned()
}

/// The blocks in use among the chunks that fill a range, and where the walk stopped.
fn walk(memory: &Memory, heap: &Range<usize>) -> (Vec<Range<usize>>, usize) {
    let mut blocks = Vec::new();
    let mut previous: Option<Range<usize>> = None;
    let mut chunk = heap.start;
    while let Some(size_and_flags) = memory.word(chunk + 8).filter(|_| chunk < heap.end) {
        let size = size_and_flags & !FLAGS;
        if size < CHUNK_HEADER || !size.is_multiple_of(CHUNK_HEADER) || size > heap.end - chunk {
            break;
        }
        blocks.extend(previous.filter(|_| size_and_flags & PREVIOUS_IS_IN_USE != 0));
        // A block in use also has the first word of the next chunk.
        previous = Some(chunk + CHUNK_HEADER..chunk + size + 8);
        chunk += size;
    }
    (blocks, chunk)
}

/// The blocks of a thread's heap, if one starts here. The third word of its header is its size.
fn thread_heap(memory: &Memory, start: usize) -> Option<Vec<Range<usize>>> {
    let size = memory.word(start + 16).filter(|size| size.is_multiple_of(PAGE))?;
    let end = (PAGE..=THREAD_HEAP_ALIGNMENT).contains(&size).then_some(start + size)?;
    // The header's length depends on glibc's version. Only a walk from the true first chunk reaches the end,
    // where a full heap has two empty chunks.
    let mut walks = (start + 32..start + PAGE).step_by(CHUNK_HEADER).map(|first| walk(memory, &(first..end)));
    walks.find(|(blocks, stop)| !blocks.is_empty() && stop + 2 * CHUNK_HEADER >= end).map(|(blocks, _)| blocks)
}

/// The nearest block that has pages of its own, and starts at or before a page.
fn mapped_block(memory: &Memory, mapping: &Range<usize>, page: usize) -> Option<Range<usize>> {
    let mut starts = (mapping.start..page + PAGE).step_by(PAGE).rev().take(MOST_PAGES_BACK);
    starts.find_map(|start| {
        let size = memory.word(start + 8).filter(|word| word & FLAGS == IS_MAPPED)? & !FLAGS;
        // Newer releases of glibc leave the last two words out of the size.
        let fills_pages = size.is_multiple_of(PAGE) || size % PAGE == PAGE - CHUNK_HEADER;
        let is_header = fills_pages && size != 0 && size <= mapping.end - start && memory.word(start)? == 0;
        is_header.then_some(start + CHUNK_HEADER..start + size)
    })
}
