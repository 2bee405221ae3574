//! Tells memory that a program keeps until it ends from memory that it has lost.
//!
//! As in a conservative garbage collector, any aligned word may be a pointer. The search starts from the statics
//! and thread-locals of the program and its libraries, and follows pointers through the blocks of `malloc`. An
//! allocation is kept if a word on the way is its address.
//!
//! HIP and the emulator know of every allocation, so the search stays out of their statics and objects.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::heap::{Heaps, Memory};
use super::marking::OWN_BLOCK;
use crate::memory::Allocation;
use crate::{hip, modules};

/// The libraries whose statics are not the program's: the GPU's runtime and compiler, and those that hold free lists.
const RUNTIME: [&str; 9] = [
    hip::LIBRARY,
    "libhsa-runtime64",
    "libhiprtc",
    "libamd_comgr",
    "libLLVM",
    "libclang",
    "libc.so",
    "libstdc++",
    "ld-linux",
];
/// A larger block that starts like one of HIP's objects has that word as padding.
const LARGEST_HIP_OBJECT: usize = 16 << 10;
/// Thread-locals that lie within this distance below the thread pointer are at the same offset in every thread.
const STATIC_TLS_BYTES: usize = 1 << 20;

/// Returns those of the allocations that no static or thread-local leads to.
pub fn lost(mut allocations: Vec<Arc<Allocation>>) -> io::Result<Vec<Arc<Allocation>>> {
    let memory = Memory::open()?;
    let mut heaps = Heaps::new(&memory)?;
    let mut seen_blocks: HashSet<usize> = HashSet::new();
    allocations.sort_by_key(|allocation| allocation.range.start);

    let mut unsearched = roots();
    while let Some(range) = unsearched.pop().filter(|_| !allocations.is_empty()) {
        memory.each_word(range, |word| {
            if let Ok(index) = allocations.binary_search_by_key(&word, |allocation| allocation.range.start as usize) {
                allocations.remove(index);
            } else if let Some(block) = heaps.block_at(word)
                && seen_blocks.insert(block.start)
                && !is_runtimes(&memory, &block)
            {
                unsearched.push(block);
            }
        });
    }
    Ok(allocations)
}

/// Whether a block is the emulator's, or one of HIP's objects. Those start with the address of a virtual table, which
/// is in HIP's relocated data and leads to HIP's code.
fn is_runtimes(memory: &Memory, block: &Range<usize>) -> bool {
    let Some(first_word) = memory.word(block.start) else { return false };
    let in_hip = |address: usize, is_writable: bool| {
        hip::SEGMENTS.iter().any(|segment| segment.is_writable == is_writable && segment.range.contains(&address))
    };
    let is_virtual_table =
        in_hip(first_word, true) && memory.word(first_word).is_some_and(|entry| in_hip(entry, false));
    first_word == OWN_BLOCK || (is_virtual_table && block.len() <= LARGEST_HIP_OBJECT)
}

/// The statics, and the thread-locals of each thread.
fn roots() -> Vec<Range<usize>> {
    let own_thread = own_thread_pointer();
    let threads = thread_pointers();
    let mut roots = Vec::new();
    for module in modules::loaded().into_iter().filter(|module| !RUNTIME.iter().any(|name| module.is_named(name))) {
        roots.extend(module.segments.into_iter().filter(|segment| segment.is_writable).map(|segment| segment.range));
        let Some(locals) = module.thread_locals else { continue };
        let offset = own_thread.wrapping_sub(locals.start);
        if offset <= STATIC_TLS_BYTES {
            roots.extend(threads.iter().map(|thread| thread - offset..thread - offset + locals.len()));
        }
        roots.push(locals);
    }
    roots
}

fn own_thread_pointer() -> usize {
    // SAFETY: this call has no arguments. In glibc, a thread's handle is its thread pointer.
    unsafe { libc::pthread_self() as usize }
}

/// Linux does not tell another thread's pointer. It does tell where that thread's list of robust mutexes is,
/// which glibc keeps at a fixed offset from it.
fn thread_pointers() -> Vec<usize> {
    let robust_list = |thread: libc::pid_t| {
        let mut head: usize = 0;
        let mut len: usize = 0;
        // SAFETY: the call writes one word to each of the two places.
        let status = unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut head, &raw mut len) };
        (status == 0 && head != 0).then_some(head)
    };
    let Some(own_list) = robust_list(0) else { return Vec::new() };
    let offset = own_list.wrapping_sub(own_thread_pointer());
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists = tasks.filter_map(|task| robust_list(task.file_name().to_str()?.parse().ok()?));
    lists.map(|list| list.wrapping_sub(offset)).collect()
}
