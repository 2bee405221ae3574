//! Finds the block of glibc's `malloc` that an address points into, so that the emulator's search for leaked GPU memory
//! can look for further pointers in that block.
//!
//! A *block* is what `malloc` gives the program. It lies in a *chunk*, which starts with two words, of which the
//! second holds the chunk's size and three flags. Chunks lie end to end in a heap, so a walk from the first finds
//! them all:
//!
//! ```text
//! | (previous block's) | size, flags | the program's bytes … | size, flags | …
//! ^ chunk                            ^ block
//! ```
//!
//! The main thread's heap is the one that `brk` grows. Other threads' heaps start at multiples of 64 MiB, with a
//! header. A large block has a mapping of its own. Other threads may be changing all this, so memory is read
//! through `/proc`, where a bad address is only an error.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::memory::PAGE;

const WORD: usize = size_of::<usize>();
/// The two words before a block. Chunks are also aligned to this.
const CHUNK_HEADER: usize = 2 * WORD;

// The flags in the low bits of a chunk's size.
const FLAGS_MASK: usize = 7;
const PREVIOUS_IS_IN_USE: usize = 1;
const IS_MAPPED: usize = 2;

/// A thread's heap starts at a multiple of this, and is no larger than this.
/// It is glibc's `HEAP_MAX_SIZE` on 64-bit hosts.
const THREAD_HEAP_ALIGNMENT: usize = 64 << 20;
/// How many pages before an address the start of a block with its own mapping is looked for.
/// This bounds the search's time. A pointer further than 1 MiB into such a block is not followed.
const MAX_PAGES_BACK: usize = 256;

/// Reads this process's memory, with no risk of a crash.
pub struct ProcessMemory(File);

impl ProcessMemory {
    pub fn open() -> io::Result<Self> {
        File::open("/proc/self/mem").map(Self)
    }

    /// The word at an address, if that is mapped.
    pub fn word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; WORD];
        self.0.read_exact_at(&mut bytes, address as u64).ok()?;
        Some(usize::from_ne_bytes(bytes))
    }

    /// Visits the aligned words of a range, as far as they can be read.
    pub fn for_each_word(&self, range: Range<usize>, mut visit: impl FnMut(usize)) {
        // The buffer is on the stack. In the heap, the search could later come upon it, and take the copied words for
        // pointers that the program holds.
        let mut buffer = [0; PAGE];
        for start in (range.start.next_multiple_of(WORD)..range.end).step_by(PAGE) {
            let bytes = &mut buffer[..PAGE.min(range.end - start)];
            if self.0.read_exact_at(bytes, start as u64).is_err() {
                return;
            }
            let (words, _) = bytes.as_chunks();
            for &word in words {
                visit(usize::from_ne_bytes(word));
            }
        }
    }

    fn chunk_size_and_flags(&self, chunk: usize) -> Option<usize> {
        self.word(chunk + WORD)
    }
}

/// All of `malloc`'s heaps. Each is walked when an address first points into it.
pub struct Heaps<'a> {
    memory: &'a ProcessMemory,
    /// See [`thread_cache_key`].
    thread_cache_key: Option<usize>,
    main_heap: Range<usize>,
    /// The process's private, writable mappings of no file, in order. Other heaps and large blocks are among them.
    anonymous_mappings: Vec<Range<usize>>,
    /// The blocks in use, in order, by the start of each heap that has been walked.
    blocks_by_heap: BTreeMap<usize, Vec<Range<usize>>>,
    /// The nearest block with a mapping of its own, if any, by each page that has been asked about.
    large_block_by_page: BTreeMap<usize, Option<Range<usize>>>,
}

impl<'a> Heaps<'a> {
    pub fn new(memory: &'a ProcessMemory) -> io::Result<Self> {
        let mut heaps = Self {
            memory,
            thread_cache_key: thread_cache_key(memory),
            main_heap: 0..0,
            anonymous_mappings: Vec::new(),
            blocks_by_heap: BTreeMap::new(),
            large_block_by_page: BTreeMap::new(),
        };
        for line in String::from_utf8_lossy(&fs::read("/proc/self/maps")?).lines() {
            // Each line is `START-END PERMISSIONS OFFSET DEVICE INODE NAME`.
            let fields: Vec<&str> = line.split_whitespace().collect();
            // Keep the private, writable mappings whose inode is 0, which means that no file is behind them.
            let [addresses, "rw-p", _, _, "0", ref name @ ..] = fields[..] else { continue };
            let Some(range) = parse_range(addresses) else { continue };
            match name {
                // After a `fork` the main heap is listed in several parts.
                ["[heap]"] if heaps.main_heap.end == range.start => heaps.main_heap.end = range.end,
                ["[heap]"] => heaps.main_heap = range,
                _ => heaps.anonymous_mappings.push(range),
            }
        }
        Ok(heaps)
    }

    /// The block in use that holds an address.
    pub fn block_at(&mut self, address: usize) -> Option<Range<usize>> {
        let block = self.used_or_cached_block_at(address)?;
        // A freed block in a thread's cache still looks used, and is told apart by the key in its second word.
        let is_in_thread_cache = self.memory.word(block.start + WORD) == self.thread_cache_key;
        if is_in_thread_cache { None } else { Some(block) }
    }

    fn used_or_cached_block_at(&mut self, address: usize) -> Option<Range<usize>> {
        let memory = self.memory;
        if self.main_heap.contains(&address) {
            let walk_main_heap = || walk_chunks(memory, &self.main_heap).blocks;
            let blocks = self.blocks_by_heap.entry(self.main_heap.start).or_insert_with(walk_main_heap);
            return range_containing(blocks, address);
        }
        let mapping = range_containing(&self.anonymous_mappings, address)?;

        // Outside the main heap, the address may be in a thread's heap.
        let heap_start = address / THREAD_HEAP_ALIGNMENT * THREAD_HEAP_ALIGNMENT;
        let walk_thread_heap = || thread_heap_blocks(memory, heap_start).unwrap_or_default();
        let blocks = self.blocks_by_heap.entry(heap_start).or_insert_with(walk_thread_heap);
        if !blocks.is_empty() {
            return range_containing(blocks, address);
        }

        // Or else it may be in a large block that has a mapping of its own.
        let page = address / PAGE * PAGE;
        let block = self.large_block_by_page.entry(page).or_insert_with(|| large_block_before(memory, &mapping, page));
        block.clone().filter(|block| block.contains(&address))
    }
}

/// The word that marks a freed block in a thread's cache (glibc's *tcache*).
///
/// By its chunk's flags such a block seems to be in use, but it has this key as its second word. The key is random,
/// so it is read from a block that has just been freed.
fn thread_cache_key(memory: &ProcessMemory) -> Option<usize> {
    // SAFETY: the block is freed once, and then only its address is used.
    let freed_block = unsafe {
        let block = std::hint::black_box(libc::malloc(2 * WORD));
        libc::free(block);
        block.addr()
    };
    memory.word(freed_block + WORD).filter(|&key| key != 0)
}

/// Parses `START-END`, in hexadecimal.
fn parse_range(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

fn range_containing(sorted_ranges: &[Range<usize>], address: usize) -> Option<Range<usize>> {
    let index = sorted_ranges.partition_point(|range| range.end <= address);
    sorted_ranges.get(index).filter(|range| range.contains(&address)).cloned()
}

/// What a walk over a heap's chunks found.
struct Walk {
    /// The blocks in use, in order.
    blocks: Vec<Range<usize>>,
    /// The end of the heap, or the first address that held no valid chunk.
    stopped_at: usize,
}

/// Walks over the chunks that fill a range.
fn walk_chunks(memory: &ProcessMemory, heap: &Range<usize>) -> Walk {
    let mut blocks = Vec::new();
    let mut previous_block: Option<Range<usize>> = None;
    let mut chunk = heap.start;
    while chunk < heap.end
        && let Some(size_and_flags) = memory.chunk_size_and_flags(chunk)
    {
        let size = size_and_flags & !FLAGS_MASK;
        if size < CHUNK_HEADER || !size.is_multiple_of(CHUNK_HEADER) || size > heap.end - chunk {
            break;
        }
        // Only the next chunk says whether a chunk is in use, so each block is added one step late.
        if size_and_flags & PREVIOUS_IS_IN_USE != 0 {
            blocks.extend(previous_block);
        }
        // A block in use also has the first word of the next chunk.
        previous_block = Some(chunk + CHUNK_HEADER..chunk + size + WORD);
        chunk += size;
    }
    Walk { blocks, stopped_at: chunk }
}

/// The blocks of a thread's heap, if one starts at this address.
fn thread_heap_blocks(memory: &ProcessMemory, start: usize) -> Option<Vec<Range<usize>>> {
    // The heap's header has at least four words, of which the third is the heap's size.
    const SIZE_OFFSET: usize = 2 * WORD;
    const SHORTEST_HEADER: usize = 4 * WORD;

    let size = memory.word(start + SIZE_OFFSET)?;
    if !size.is_multiple_of(PAGE) || !(PAGE..=THREAD_HEAP_ALIGNMENT).contains(&size) {
        return None;
    }
    let end = start + size;

    // The header's length depends on glibc's version, so each length is tried. Only a walk from the true first
    // chunk reaches the end, where a full heap has two empty chunks.
    for first_chunk in (start + SHORTEST_HEADER..start + PAGE).step_by(CHUNK_HEADER) {
        let walk = walk_chunks(memory, &(first_chunk..end));
        if !walk.blocks.is_empty() && walk.stopped_at + 2 * CHUNK_HEADER >= end {
            return Some(walk.blocks);
        }
    }
    None
}

/// The nearest block that has pages of its own, and starts at or before a page.
fn large_block_before(memory: &ProcessMemory, mapping: &Range<usize>, page: usize) -> Option<Range<usize>> {
    let mut pages = (mapping.start..page + PAGE).step_by(PAGE).rev().take(MAX_PAGES_BACK);
    pages.find_map(|chunk| large_block_in(memory, chunk, mapping.end))
}

/// The block of the chunk at the start of a page, if that looks like a chunk with pages of its own.
fn large_block_in(memory: &ProcessMemory, chunk: usize, mapping_end: usize) -> Option<Range<usize>> {
    let size_and_flags = memory.chunk_size_and_flags(chunk)?;
    if size_and_flags & FLAGS_MASK != IS_MAPPED {
        return None;
    }
    let size = size_and_flags & !FLAGS_MASK;

    // Newer releases of glibc leave the last two words out of the size.
    let fills_pages = size.is_multiple_of(PAGE) || size % PAGE == PAGE - CHUNK_HEADER;
    let fits_mapping = (1..=mapping_end - chunk).contains(&size);
    // The first word of a chunk with its own mapping is zero, as no chunk comes before it.
    let is_chunk = fills_pages && fits_mapping && memory.word(chunk)? == 0;
    is_chunk.then(|| chunk + CHUNK_HEADER..chunk + size)
}
