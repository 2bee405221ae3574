//! Tests the futures of HIP streams, events and copies: their results, when they wake, and what they keep alive.
//!
//! `delay` makes a stream's later work start late, and `hold_up` blocks a stream until its result is dropped. So a
//! future that is ready too early gives other values than those stated. The buffers' lengths are arbitrary.

use std::pin::pin;
use std::task::{Context, Wake, Waker};

use pollster::block_on;
use redroc_tests::isolated;

use crate::*;

#[test]
fn streams_events_and_copies_can_be_awaited() {
    // Compiles only if the future is `Send`.
    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }
    let outcome = block_on(sendable(async {
        let stream = stream();
        let mut host = stream.alloc_pinned::<u32>(1000)?;
        let mut x = stream.alloc_zeros::<u32>(1000)?;
        host.write()?.fill(3);
        delay(&stream);
        stream.memcpy_async(&host, &mut x)?.await?;
        // `affine(stream, x, scale, offset)` enqueues `x = x * scale + offset`.
        affine(&stream, &mut x, 2, 0)?;
        stream.record_event()?.await?;
        delay(&stream);
        affine(&stream, &mut x, 1, 1)?;
        stream.completion()?.await?;
        // An empty download completes too. `wait` is the blocking form of `await`.
        assert_eq!(stream.clone_dtoh_async(&x.slice(..0)?)?.wait()?, []);
        stream.clone_dtoh_async(&x)?.await
    }));
    // 3 × 2 + 1.
    assert_eq!(outcome.unwrap(), [7; 1000]);
}

#[test]
fn a_future_does_not_block_and_wakes_its_latest_waker() {
    /// A waker that sends its name when it is woken.
    struct Signal {
        sender: mpsc::Sender<&'static str>,
        name: &'static str,
    }
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.sender.send(self.name).unwrap();
        }
    }
    // HIP runs all callbacks on one thread, which `hold_up` blocks, so this test needs a process of its own.
    isolated(&[], || {
        let stream = stream();
        let (sender, woken) = mpsc::channel();
        let x = stream.clone_htod(&[1u8, 2]).unwrap();
        // The first download compiles HIP's own kernels and allocates its staging memory.
        stream.clone_dtoh_async(&x).unwrap().wait().unwrap();
        let held = hold_up(&stream);
        let mut download = pin!(stream.clone_dtoh_async(&x).unwrap());
        for name in ["first", "second"] {
            let waker = Waker::from(Arc::new(Signal { sender: sender.clone(), name }));
            assert!(download.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        drop(held);
        assert_eq!(woken.recv(), Ok("second"));
        assert_eq!(block_on(download).unwrap(), [1, 2]);
    });
}

#[test]
fn a_copy_keeps_its_host_memory_whatever_is_dropped_or_forgotten() {
    // A buffer that is released too early would be freed by the `direct` allocator, and reused by the `caching` one.
    // Each gets a child process, which starts this test again and runs only the closure with its own name.
    for allocator in ["direct", "caching"] {
        redroc_tests::Child::new(allocator).env("REDROC_ALLOCATOR", allocator).run(|| {
            let stream = stream();
            let other = crate::stream();
            let mut host = stream.alloc_pinned::<u32>(1 << 16).unwrap();
            let mut x = stream.alloc_zeros(1 << 16).unwrap();
            host.write().unwrap().fill(3);
            delay(&stream);
            std::mem::forget(stream.memcpy_async(&host, &mut x).unwrap());
            drop(host);
            // If the dropped buffer's memory were reused at once, the pending copy would read these fours.
            other.alloc_pinned::<u32>(1 << 16).unwrap().write().unwrap().fill(4);

            delay(&stream);
            drop(stream.clone_dtoh_async(&x).unwrap());
            // Likewise, the pending download must not write into this new buffer.
            let reused = stream.alloc_pinned::<u32>(1 << 16).unwrap();
            assert!(stream.clone_dtoh(&x).unwrap() == [3; 1 << 16] && *reused.read().unwrap() == [0; 1 << 16]);
        });
    }
}
