//! Tells GPU memory that a program keeps until it ends from memory that it has lost, for the search for leaks.
//!
//! As in a conservative garbage collector, any aligned word may be a pointer. The search starts from the *roots*:
//! the statics and thread-locals of the program and its libraries. It follows pointers through the blocks of
//! `malloc`, and an allocation is reachable if a word on the way is its first address.
//!
//! HIP and the emulator know of every allocation, so the search stays out of their statics and objects.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::heap::{Heaps, ProcessMemory};
use super::marking::EMULATOR_MARK;
use crate::hip_call::{HIP_LIBRARY, HIP_SEGMENTS};
use crate::memory::Allocation;
use crate::modules;

/// The libraries whose statics are not the program's: the GPU's runtime and compiler, and the C and C++ runtimes, whose
/// lists of freed blocks would lead to stale pointers.
const RUNTIME_LIBRARIES: [&str; 9] = [
    HIP_LIBRARY,
    "libhsa-runtime64",
    "libhiprtc",
    "libamd_comgr",
    "libLLVM",
    "libclang",
    "libc.so",
    "libstdc++",
    "ld-linux",
];
/// A larger block is searched even if it starts with a pointer to one of HIP's virtual tables. That word is then taken
/// to be left over from an earlier owner of the memory.
const MAX_HIP_OBJECT_BYTES: usize = 16 << 10;
/// Thread-locals that lie within this distance below the thread pointer are at the same offset in every thread.
const STATIC_TLS_BYTES: usize = 1 << 20;

/// Returns the allocations that no static or thread-local leads to. Fails if `/proc` cannot be read.
pub fn unreachable_among(mut allocations: Vec<Arc<Allocation>>) -> io::Result<Vec<Arc<Allocation>>> {
    let memory = ProcessMemory::open()?;
    let mut heaps = Heaps::new(&memory)?;
    let mut seen_blocks: HashSet<usize> = HashSet::new();
    allocations.sort_by_key(|allocation| allocation.range.start);

    let mut unsearched = roots();
    while !allocations.is_empty()
        && let Some(range) = unsearched.pop()
    {
        memory.for_each_word(range, |word| {
            // A word that is an allocation's first address shows it to be reachable. A word that points into a new
            // block of the program's adds that block to the search.
            if let Ok(index) = allocations.binary_search_by_key(&word, |allocation| allocation.range.start as usize) {
                allocations.remove(index);
            } else if let Some(block) = heaps.block_at(word)
                && seen_blocks.insert(block.start)
                && !belongs_to_runtime(&memory, &block)
            {
                unsearched.push(block);
            }
        });
    }
    Ok(allocations)
}

/// Whether a block of `malloc` is the emulator's, or one of HIP's C++ objects.
fn belongs_to_runtime(memory: &ProcessMemory, block: &Range<usize>) -> bool {
    let Some(first_word) = memory.word(block.start) else { return false };
    first_word == EMULATOR_MARK || (block.len() <= MAX_HIP_OBJECT_BYTES && is_hip_virtual_table(memory, first_word))
}

/// A virtual table of HIP's lies in HIP's relocated data, and its first entry leads to HIP's code.
fn is_hip_virtual_table(memory: &ProcessMemory, address: usize) -> bool {
    let segment_at = |address: usize| HIP_SEGMENTS.iter().find(|segment| segment.range.contains(&address));
    if !segment_at(address).is_some_and(|segment| segment.is_writable) {
        return false;
    }
    let first_entry = memory.word(address);
    first_entry.and_then(segment_at).is_some_and(|segment| !segment.is_writable)
}

/// The statics, and the thread-locals of each thread.
fn roots() -> Vec<Range<usize>> {
    let own_thread = own_thread_pointer();
    let all_threads = thread_pointers();

    let mut roots = Vec::new();
    for module in modules::loaded() {
        if RUNTIME_LIBRARIES.iter().any(|name| module.file_name_starts_with(name)) {
            continue;
        }
        let statics = module.segments.into_iter().filter(|segment| segment.is_writable);
        roots.extend(statics.map(|segment| segment.range));

        // The dynamic linker gives only this thread's copy of the thread-locals. Each other thread's copy lies at the
        // same distance below that thread's own pointer.
        let Some(own_locals) = module.thread_locals else { continue };
        let distance = own_thread.wrapping_sub(own_locals.start);
        if distance <= STATIC_TLS_BYTES {
            for thread in &all_threads {
                let start = thread - distance;
                roots.push(start..start + own_locals.len());
            }
        }
        roots.push(own_locals);
    }
    roots
}

/// The address from which this thread finds its thread-locals.
fn own_thread_pointer() -> usize {
    // SAFETY: this call has no arguments. In glibc, a thread's handle is its thread pointer.
    unsafe { libc::pthread_self() as usize }
}

/// The thread pointer of each thread in this process.
///
/// Linux does not tell another thread's pointer. It does tell where that thread's list of robust mutexes is,
/// which glibc keeps at a fixed offset from the pointer.
fn thread_pointers() -> Vec<usize> {
    const CALLING_THREAD: libc::pid_t = 0;
    let Some(own_list) = robust_list(CALLING_THREAD) else { return Vec::new() };
    let list_offset = own_list.wrapping_sub(own_thread_pointer());

    let Ok(tasks) = fs::read_dir("/proc/self/task") else { return Vec::new() };
    let thread_ids = tasks.flatten().filter_map(|task| task.file_name().to_str()?.parse().ok());
    thread_ids.filter_map(robust_list).map(|list| list.wrapping_sub(list_offset)).collect()
}

/// The address of the head of a thread's list of robust mutexes.
fn robust_list(thread_id: libc::pid_t) -> Option<usize> {
    let mut head: usize = 0;
    let mut len: usize = 0;
    // SAFETY: the call writes one word to each of the two places.
    let status = unsafe { libc::syscall(libc::SYS_get_robust_list, thread_id, &raw mut head, &raw mut len) };
    (status == 0 && head != 0).then_some(head)
}
