//! Tests that a panic in a Rust kernel becomes an error at the next synchronisation: which waits report it, and how
//! often.
//!
//! A stream reports its kernel's panic once, and then works again. Another stream reports it too if, before that
//! report, it takes over one of the stream's buffers or waits for its event. A graph's panic goes to the stream that
//! replays it, and that of a dropped stream to the context.
//!
//! Most tests cause the panic with an index out of bounds in `gather(x, at, out)`, which sets `out[i]` to `x[at[i]]`.

use redroc_kernel_tests::panics::*;

use crate::*;

/// Enqueues a gather from two elements, in which one thread of many uses `index`. It panics if `index` is over 1.
fn gather_at(stream: &Arc<HipStream>, index: u32) -> HipSlice<u32> {
    // Thread 77, an arbitrary one, gets the index.
    let at = Vec::from_iter((0..200).map(|i| if i == 77 { index } else { 0 }));
    let x = stream.clone_htod(&[5, 6]).unwrap();
    let at = stream.clone_htod(&at).unwrap();
    let mut out = stream.alloc_zeros(200).unwrap();
    // Two blocks of 128 threads.
    gather(stream, config_1d(2, 128), &x, &at, &mut out).unwrap();
    out
}

/// Runs `body` with each allocator. Dropping a buffer waits for the GPU with the direct allocator, and not with the
/// caching one. Each run has a process of its own, since a wait for the whole GPU would take another test's panic.
/// `Child::run` starts the test again there, and only that process runs `body`.
fn with_each_allocator(body: impl Fn()) {
    for allocator in ["caching", "direct"] {
        // The emulator's checker, which looks for bugs in kernels, is turned off. It would count cached blocks as
        // leaks, and a wave that has panicked as missing a barrier.
        redroc_tests::Child::new(allocator).env("REDROC_ALLOCATOR", allocator).env("REDROC_EMU_CHECK", "0").run(&body);
    }
}

#[test]
fn every_kind_of_wait_reports_it_once_and_the_gpu_stays_usable() {
    with_each_allocator(|| {
        // Each call of `stream` makes a new one.
        let first = stream();
        let other = stream();
        let waits: [&dyn Fn(HipSlice<u32>) -> redroc::Result<()>; 6] = [
            &|_| first.synchronize(),
            &|_| first.context().synchronize(),
            &|_| first.record_event()?.synchronize(),
            &|_| first.completion()?.wait(),
            &|out| first.clone_dtoh(&out).map(drop),
            &|out| first.clone_dtoh_async(&out)?.wait().map(drop),
        ];
        for wait in waits {
            // `assert_refused` returns the error, once it has found each text in its message.
            let error = assert_refused(wait(gather_at(&first, 2)), &["kernel `gather` panicked"]);
            assert_eq!(error.kind(), ErrorKind::Fault);
            other.synchronize().unwrap();
            // The stream works again: thread 77 reads `x[1]`, and its neighbours `x[0]`.
            assert_eq!(first.clone_dtoh(&gather_at(&first, 1)).unwrap()[76..79], [5, 6, 5]);
        }
    });
}

#[test]
fn it_follows_a_buffer_an_event_and_a_graph_to_other_streams() {
    with_each_allocator(|| {
        // Through a buffer: one stream downloads what a panicking kernel wrote on another.
        assert_refused(stream().clone_dtoh(&gather_at(&stream(), u32::MAX)), &["`gather`"]);

        let first = stream();
        let second = stream();
        let mut out = gather_at(&first, 9);
        // Through an event: `join` makes `second` wait for the work of `first`. Each stream then reports the panic.
        second.join(&first).unwrap();
        assert_refused(second.synchronize(), &["`gather`"]);
        assert_refused(first.synchronize(), &["`gather`"]);

        let x = first.clone_htod(&[5]).unwrap();
        let mut at = first.alloc_zeros(200).unwrap();
        // Through a graph: `capture` records the launch without running it, and `second` replays it.
        let graph = first.capture(|| gather(&first, config_1d(1, 64), &x, &at, &mut out)).unwrap();
        // `x` has one element, so index 1 panics. A good replay after a bad one must report nothing.
        for index in [0, 1, 0, 1] {
            second.fill(&mut at, index).unwrap();
            graph.launch(&second).unwrap();
            assert_eq!(second.synchronize().is_ok(), index == 0);
        }
    });
}

#[test]
fn a_kernels_first_launch_may_be_captured() {
    with_each_allocator(|| {
        let first = stream();
        let second = stream();
        let x = first.clone_htod(&[5]).unwrap();
        let mut out = first.alloc_zeros(1).unwrap();
        // `x` serves as the indices too, and 5 is out of its bounds. Capturing runs nothing, so only the replay panics.
        let graph = first.capture(|| gather(&first, config_1d(1, 1), &x, &x, &mut out)).unwrap();
        first.synchronize().unwrap();
        graph.launch(&second).unwrap();
        assert_refused(second.context().synchronize(), &["`gather`"]);
    });
}

#[test]
fn a_panic_before_a_barrier_does_not_hang_and_the_first_is_named() {
    with_each_allocator(|| {
        let stream = stream();
        // Each thread of `divide_and_sum::<7>` divides 7 by its element of `x`, and the block sums the results behind a
        // barrier. Only thread 130 divides by zero, so a block of 128 succeeds.
        let x = stream.clone_htod(&Vec::from_iter((0..256).map(|i| u32::from(i != 130)))).unwrap();
        let mut out = stream.alloc_zeros(1).unwrap();
        divide_and_sum::<7>(&stream, config_1d(1, 128), &x, &mut out).unwrap();
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [7 * 128]);

        divide_and_sum::<7>(&stream, config_1d(1, 256), &x, &mut out).unwrap();
        // A second panic, on an empty input, which must not replace the first in the report.
        gather(&stream, config_1d(1, 1), &x.slice(..0).unwrap(), &x, &mut out).unwrap();
        assert_refused(stream.synchronize(), &["`divide_and_sum<7>`"]);
    });
}

#[test]
fn a_copy_stream_reports_each_panic_of_a_compute_stream_once() {
    with_each_allocator(|| {
        // Polling an event has the compute stream find the panic, and not report it.
        for polled in [false, true] {
            let compute = stream();
            let copy = stream();
            let x = compute.clone_htod(&[5]).unwrap();
            let mut at = compute.alloc_zeros(1).unwrap();
            let mut out = compute.alloc_zeros(1).unwrap();
            // `x` has one element, so index 1 panics.
            for index in [1, 0, 0, 1, 0] {
                compute.fill(&mut at, index).unwrap();
                gather(&compute, config_1d(1, 1), &x, &at, &mut out).unwrap();
                if polled {
                    let event = compute.record_event().unwrap();
                    while !event.is_complete().unwrap() {
                        std::thread::yield_now();
                    }
                }
                assert_eq!(copy.clone_dtoh(&out).is_ok(), index == 0, "polled: {polled}");
            }
        }
    });
}

#[test]
fn graphs_that_one_stream_captured_do_not_share_their_panics() {
    with_each_allocator(|| {
        let origin = stream();
        let a = stream();
        let b = stream();
        // `x` has one element, so the graph with index 1 panics. Only the stream that replays it may report that.
        let [good, bad] = [0, 1].map(|index| {
            let x = origin.clone_htod(&[5]).unwrap();
            let at = origin.clone_htod(&[index]).unwrap();
            let mut out = origin.alloc_zeros(1).unwrap();
            origin.capture(|| gather(&origin, config_1d(1, 1), &x, &at, &mut out)).unwrap()
        });

        good.launch(&a).unwrap();
        bad.launch(&b).unwrap();
        assert_refused(b.synchronize(), &["`gather`"]);
        a.synchronize().unwrap();
        origin.synchronize().unwrap();
    });
}

#[test]
fn a_dropped_stream_leaves_its_unreported_panic_to_the_context() {
    with_each_allocator(|| {
        let context = HipContext::new(0).unwrap();
        // Makes a kernel panic on a new stream, gives its output to `use_output`, and destroys the stream.
        let abandon = |use_output: &dyn Fn(HipSlice<u32>)| {
            let stream = stream();
            let weak = Arc::downgrade(&stream);
            use_output(gather_at(&stream, 2));
            drop(stream);
            // A freed buffer in the allocator's cache keeps its last stream alive, until the cache is trimmed.
            context.trim().unwrap();
            assert_eq!(weak.strong_count(), 0);
        };
        abandon(&drop);
        assert_refused(context.synchronize(), &["`gather`"]);
        context.synchronize().unwrap();

        // Here a download has reported the panic already, so the context has nothing left to report.
        abandon(&|out| drop(assert_refused(stream().clone_dtoh(&out), &["`gather`"])));
        context.synchronize().unwrap();
    });
}
