//! Tests capturing a HIP stream's work as a graph, and replaying it: what a graph orders, owns and refuses.
//!
//! `affine(stream, x, scale, offset)` enqueues `x = x * scale + offset`. A scale of 10 appends a digit, so a result
//! spells which steps ran, and in what order. `delay` makes a stream's later work start late, so that a missing wait
//! shows.

use redroc_tests::{assert_refused, isolated};

use crate::*;

#[test]
fn a_graph_runs_only_when_replayed_and_orders_its_buffers() {
    let capturing = stream();
    let other = stream();
    let mut x = capturing.clone_htod(&[1u32; 10]).unwrap();
    let mut y = capturing.alloc_zeros::<u32>(10).unwrap();
    let graph = capturing.capture(|| {
        affine(&capturing, &mut x, 10, 2)?;
        // As `u32`, this fills `y` with 8 and 9 in turn. The copy then overwrites all but the last pair.
        capturing.fill(&mut y.reinterpret_mut::<u64>()?, (9 << 32) | 8)?;
        capturing.memcpy_dtod(&x.slice(..8)?, &mut y.slice_mut(..8)?)
    });
    let graph = graph.unwrap();
    assert_eq!(capturing.clone_dtoh(&x).unwrap(), [1; 10]);

    delay(&other);
    affine(&other, &mut x, 10, 3).unwrap();
    graph.launch(&capturing).and_then(|()| graph.launch(&other)).unwrap();
    // `x` starts as 1, gains a 3 from the delayed stream, and then a 2 from each of the two replays.
    assert_eq!(capturing.clone_dtoh(&y).unwrap()[6..], [1322, 1322, 8, 9]);
}

#[test]
fn a_graph_owns_its_buffers_and_modules() {
    // This runs in a child process with the `direct` allocator, which neither caches buffers nor rounds their sizes up.
    // So a buffer that the graph failed to keep would really be freed, and `in_use` counts exact bytes.
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let stream = stream();
        let mut x = stream.clone_htod(&[1u32]).unwrap();
        let mut out = stream.alloc_zeros(1).unwrap();
        let function = kernel(AFFINE, "affine");
        let graph = stream.capture(|| {
            unsafe {
                // The scale is 3, the offset 0 and the length 1.
                stream.launch_builder(&function).arg(&mut x).arg(&3u32).arg(&0u32).arg(&1u32).launch(ONE_THREAD)
            }?;
            // An allocation and a free that are no part of the graph.
            drop(unsafe { stream.alloc::<u8>(100) }?);
            // The copy goes through a temporary buffer, which only the graph keeps alive.
            stream.memcpy_dtod(&stream.clone_dtod(&x)?, &mut out)
        });
        let graph = graph.unwrap();
        drop((x, function));
        delay(&stream);
        (0..4).for_each(|_| graph.launch(&stream).unwrap());
        drop(graph);
        // Four replays each multiply by 3. Only `out` is still in use.
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [81]);
        assert_eq!(context().allocator_stats().in_use, 4);
    });
}

#[test]
fn what_a_graph_cannot_hold_is_refused_without_spoiling_the_capture() {
    let stream = stream();
    let other = crate::stream();
    let mut x = stream.clone_htod(&[1u32]).unwrap();
    let mut elsewhere = other.clone_htod(&[1u32]).unwrap();
    let earlier = stream.record_event().unwrap();
    let foreign = other.record_event().unwrap();
    let host = stream.alloc_pinned::<u8>(1).unwrap();
    let graph = stream.capture(|| {
        for outcome in [
            // The capturing stream, on another stream's buffer.
            affine(&stream, &mut elsewhere, 0, 0),
            // Another stream, on the capturing stream's buffer.
            affine(&other, &mut x, 0, 0),
            // Copies from and to the host.
            stream.memcpy_htod(&[0], &mut x),
            stream.clone_dtoh(&x).map(drop),
            stream.clone_dtoh_async(&x).map(drop),
            // Waits, events and callbacks.
            stream.synchronize(),
            stream.record_event().map(drop),
            stream.wait(&foreign),
            stream.add_callback(|| {}),
            // A capture within the capture.
            stream.capture(|| Ok(())).map(drop),
            // The host's access to a pinned buffer of the capturing stream.
            host.read().map(drop),
        ] {
            assert_refused(outcome, &["capturing"]);
        }
        // Other streams go on as usual.
        earlier.synchronize().and_then(|()| other.wait(&earlier))?;
        assert_eq!(other.clone_dtoh(&elsewhere)?, [1]);
        affine(&stream, &mut x, 5, 0)
    });
    graph.unwrap().launch(&stream).unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [5]);
}

#[test]
fn a_failed_or_empty_capture_leaves_the_stream_usable() {
    let stream = stream();
    let mut x = stream.clone_htod(&[1u32]).unwrap();
    // This capture records a kernel that would zero `x`, and then fails on a range that is out of bounds.
    assert_refused(stream.capture(|| affine(&stream, &mut x, 0, 0).and_then(|()| x.slice(9..).map(drop))), &["9..1"]);
    let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| stream.capture(|| panic!("on purpose"))));
    assert!(panicked.is_err());
    stream.capture(|| Ok(())).unwrap().launch(&stream).unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [1]);
}

#[test]
fn a_graph_cannot_write_what_the_host_is_reading() {
    let stream = stream();
    let mut host = stream.alloc_pinned::<u32>(4).unwrap();
    let graph = stream.capture(|| affine(&stream, &mut host, 1, 1)).unwrap();
    // While this guard lives, the host has the pinned buffer borrowed.
    let reading = host.read().unwrap();
    assert_refused(graph.launch(&stream), &["host buffer"]);
    drop(reading);
    graph.launch(&stream).unwrap();
    assert_eq!(*host.read().unwrap(), [1; 4]);
}

#[test]
fn a_buffer_made_during_a_capture_is_zero_until_the_first_replay() {
    let stream = stream();
    let source = stream.clone_htod(&[5u8; 3000]).unwrap();
    // This leaves two blocks with old values in the allocator's cache.
    drop([(); 2].map(|()| stream.clone_htod(&[9u8; 3000]).unwrap()));
    let mut made = Vec::new();
    let graph = stream.capture(|| {
        made.extend([stream.alloc_zeros::<u8>(3000)?, stream.clone_dtod(&source)?]);
        Ok(())
    });
    assert!(made.iter().all(|buffer| stream.clone_dtoh(buffer).unwrap() == [0; 3000]));
    graph.unwrap().launch(&stream).unwrap();
    assert_eq!(stream.clone_dtoh(&made[1]).unwrap(), [5; 3000]);
}

#[test]
fn a_recording_may_fail_with_its_own_error() {
    let stream = stream();
    let failed = stream.try_capture::<Box<dyn std::error::Error>>(|| Err("of my own".into()));
    assert_eq!(failed.unwrap_err().to_string(), "of my own");
    stream.synchronize().unwrap();
}

/// HIP orders a graph by recursion, with a frame of a few hundred bytes for each node of a chain. 10,000 of those would
/// overflow the 256 KiB stack of the thread here.
#[test]
fn a_long_graph_needs_no_large_stack() {
    const NODES: u32 = 10_000;
    let record_and_replay = || {
        let stream = stream();
        let mut x = stream.alloc_zeros::<u32>(1).unwrap();
        let graph = stream.capture(|| (1..=NODES).try_for_each(|value| stream.fill(&mut x, value))).unwrap();
        graph.launch(&stream).unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [NODES]);
    };
    isolated(&[], || {
        let small_stack = std::thread::Builder::new().stack_size(256 << 10);
        small_stack.spawn(record_and_replay).unwrap().join().unwrap();
    });
}
