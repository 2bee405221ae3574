//! Tests the emulator's search for leaks. At exit, its checker follows pointers from statics and thread-locals, and
//! reports only the device memory that it does not reach.
//!
//! Each test runs in a child process from `checked`, with the checker on and with the direct allocator, so each buffer
//! is an allocation of its own. The buffers' sizes are arbitrary, and tell them apart in the child's report.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, mpsc};

use redroc::hip::HipSlice;

use crate::*;

/// A buffer that has been written and read, so that HIP and the emulator have had its address.
fn used_buffer(len: usize) -> HipSlice<u8> {
    let stream = HipContext::new(0).unwrap().default_stream();
    let buffer = stream.clone_htod(&vec![1u8; len]).unwrap();
    stream.clone_dtoh(&buffer).unwrap();
    buffer
}

/// Keeps buffers in each kind of place that the search for leaks must reach by different means.
fn keep_buffers() {
    static DIRECT: OnceLock<HipSlice<u8>> = OnceLock::new();
    // A hash table points into the middle of its block.
    static TABLE: LazyLock<Mutex<HashMap<usize, Arc<HipSlice<u8>>>>> = LazyLock::new(Mutex::default);
    // At 40 MiB, `malloc` maps this vector separately from its heap.
    static LARGE: Mutex<Vec<Option<HipSlice<u8>>>> = Mutex::new(Vec::new());
    thread_local!(static LOCAL: RefCell<Vec<HipSlice<u8>>> = const { RefCell::new(Vec::new()) });

    DIRECT.get_or_init(|| used_buffer(101));
    TABLE.lock().unwrap().extend((200..220).map(|len| (len, Arc::new(used_buffer(len)))));
    let mut large = LARGE.lock().unwrap();
    large.resize_with((40 << 20) / size_of::<HipSlice<u8>>(), || None);
    large.push(Some(used_buffer(301)));

    // A thread of a pool, which is still there at exit.
    let (done, is_done) = mpsc::channel();
    std::thread::spawn(move || {
        LOCAL.with_borrow_mut(|buffers| buffers.push(used_buffer(401)));
        done.send(()).unwrap();
        loop {
            std::thread::park();
        }
    });
    is_done.recv().unwrap();
}

#[test]
fn buffers_that_statics_and_thread_locals_keep_are_no_leaks() {
    assert_clean(checked("only", "gfx1100").try_run(keep_buffers));
}

/// This also fails if redroc's own statics hold the undisguised addresses of live buffers, since every buffer would
/// then be reachable.
#[test]
fn lost_buffers_are_found_among_kept_ones() {
    struct Cycle(#[expect(dead_code, reason = "it is there to be lost")] HipSlice<u8>, OnceLock<Arc<Cycle>>);

    let ended = checked("only", "gfx1100").try_run(|| {
        keep_buffers();
        std::mem::forget(used_buffer(777));
        let cycle = Arc::new(Cycle(used_buffer(888), OnceLock::new()));
        // The `Arc` now holds itself, so it is never freed, and nothing else leads to it.
        cycle.1.get_or_init(|| cycle.clone());
    });
    // The checker must fail the child, with a report that has each of these texts.
    assert_found(ended, &["777-byte allocation", "888-byte allocation", "has 2 findings\n"]);
}
