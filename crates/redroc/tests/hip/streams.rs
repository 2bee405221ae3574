//! Tests HIP streams, events, callbacks and raw handles, and the order that a buffer imposes on the streams that use
//! it.
//!
//! `affine(stream, x, scale, offset)` enqueues `x = x * scale + offset`. A scale of 10 appends a digit, so a result
//! spells the order in which the steps ran.
//!
//! `delay` makes a stream's later work start late, and `hold_up` blocks a stream until its result is dropped. It does
//! so by blocking the one thread on which HIP runs all callbacks, so the tests that use it run in a child process.

use std::time::Duration;

use redroc::hip::{DeviceAddress, DevicePtr, HipEvent, HipSlice, Priority};
use redroc::sys::hip::*;
use redroc_tests::{assert_refused, isolated};

use crate::*;

/// A buffer remembers its last stream, and any other stream that uses it first waits for that one.
#[test]
fn a_buffer_orders_the_streams_that_use_it() {
    let streams = [stream(), stream(), stream()];
    let mut x = streams[0].clone_htod(&[1u32; 100]).unwrap();
    delay(&streams[0]);
    for (digit, stream) in (2..8).zip(streams.iter().cycle()) {
        affine(stream, &mut x, 10, digit).unwrap();
    }
    drop(streams);
    assert_eq!(stream().clone_dtoh(&x).unwrap(), [1_234_567; 100]);
}

#[test]
fn events_complete_in_order_and_hold_up_other_streams() {
    isolated(&[], || {
        let first = stream();
        let second = stream();
        let held = hold_up(&first);
        let event = first.record_event().unwrap();
        second.wait(&event).unwrap();
        let after = second.record_event().unwrap();
        assert!(!event.is_complete().unwrap() && !after.is_complete().unwrap() && !first.is_idle().unwrap());
        drop(held);
        after.synchronize().unwrap();
        assert!(event.is_complete().unwrap());
        first.synchronize().unwrap();
        assert!(first.is_idle().unwrap());
    });
}

#[test]
fn timed_events_span_the_work_between_them() {
    let stream = stream();
    let mut x = stream.alloc_zeros::<u32>(1 << 16).unwrap();
    let start = stream.record_timed_event().unwrap();
    affine(&stream, &mut x, 1, 1).unwrap();
    let end = stream.record_timed_event().unwrap();
    assert!(start.elapsed(&end).unwrap() > Duration::ZERO);
    assert_refused(end.elapsed(&start), &["before"]);
    assert_refused(start.elapsed(&stream.record_event().unwrap()), &["record_timed_event"]);
}

#[test]
fn streams_have_priorities() {
    let high = context().new_stream_with_priority(Priority::High).unwrap();
    let low = context().new_stream_with_priority(Priority::Low).unwrap();
    assert_eq!((high.priority().unwrap(), stream().priority().unwrap()), (Priority::High, Priority::Normal));
    assert!(low.priority().unwrap() <= Priority::Normal);
    let mut x = low.clone_htod(&[1u32]).unwrap();
    affine(&high, &mut x, 2, 0).unwrap();
    assert_eq!(low.clone_dtoh(&x).unwrap(), [2]);
}

#[test]
fn callbacks_run_in_order_and_cannot_deadlock_or_unwind() {
    let stream = stream();
    let (sender, received) = mpsc::channel();
    for number in 0..3 {
        let sender = sender.clone();
        stream.add_callback(move || sender.send(number.to_string()).unwrap()).unwrap();
    }

    // This callback drops GPU resources, which must not deadlock, and then waits for its own stream, which is refused.
    let own = stream.clone();
    let owned = (stream.alloc_managed::<u8>(9).unwrap(), crate::stream(), kernel(AFFINE, "affine"));
    let refused = move || {
        drop(owned);
        sender.send(own.synchronize().unwrap_err().to_string()).unwrap();
    };
    stream.add_callback(refused).unwrap();
    stream.add_callback(|| panic!("on purpose")).unwrap();
    // The next wait reports the panic, and only once.
    assert_refused(stream.synchronize(), &["callback panicked: on purpose"]);
    stream.synchronize().unwrap();
    let messages: Vec<String> = received.iter().collect();
    assert!(messages[..3] == ["0", "1", "2"] && messages[3].contains("callback may not use the GPU"), "{messages:?}");
}

#[test]
fn raw_handles_go_both_ways() {
    /// Owns raw memory. On drop, frees it and sends HIP's status.
    struct RawOwner {
        address: DeviceAddress,
        sender: mpsc::Sender<hipError_t>,
    }
    impl Drop for RawOwner {
        fn drop(&mut self) {
            self.sender.send(unsafe { hipFree(self.address.as_ptr()) }.unwrap()).unwrap();
        }
    }
    let succeeds = |status: Result<hipError_t, _>| {
        assert_eq!(status.map_err(|error: redroc::sys::LoadError| error.to_string()), Ok(hipError_t::hipSuccess))
    };
    let context = context();
    let (sender, freed) = mpsc::channel();
    let mut raw_stream = std::ptr::null_mut();
    let mut pointer = std::ptr::null_mut();
    context.bind_to_thread().unwrap();
    succeeds(unsafe { hipStreamCreateWithFlags(&mut raw_stream, hipStreamNonBlocking) });
    // Three `u32`, each set to 5. They are doubled on our stream, and the last is then set to 7 on the raw one.
    succeeds(unsafe { hipMalloc(&mut pointer, 12) });
    succeeds(unsafe { hipMemsetD32Async(pointer, 5, 3, raw_stream) });

    let theirs = unsafe { HipStream::from_raw(&context, raw_stream) }.unwrap();
    let ours = stream();
    let address = DeviceAddress(pointer as usize);
    let mut x = unsafe { HipSlice::<u32>::from_raw(&theirs, address, 3, RawOwner { address, sender }) };
    affine(&ours, &mut x, 2, 0).unwrap();
    succeeds(unsafe {
        hipMemsetD32Async(x.slice(2..).unwrap().device_ptr(&theirs).unwrap().as_ptr(), 7, 1, theirs.as_raw())
    });
    let event = theirs.record_event().unwrap();
    unsafe { HipEvent::from_raw(&theirs, event.as_raw()) }.synchronize().unwrap();
    assert_eq!(ours.clone_dtoh(&x).unwrap(), [10, 10, 7]);

    // The buffer keeps its `RawOwner` until it is dropped. The raw stream is only borrowed, so the test destroys it.
    assert!(freed.try_recv().is_err());
    drop((x, event, theirs));
    assert_eq!(freed.try_recv(), Ok(hipError_t::hipSuccess));
    succeeds(unsafe { hipStreamDestroy(raw_stream) });
}

#[test]
fn taking_a_buffer_from_a_dropped_stream_does_not_wait_for_it() {
    isolated(&[], || {
        let first = stream();
        let second = stream();
        let mut x = second.clone_htod(&[1u32]).unwrap();
        affine(&second, &mut x, 2, 0).and_then(|()| affine(&first, &mut x, 3, 0)).unwrap();
        let held = hold_up(&first);
        drop(first);
        // `x` now holds the last reference to the blocked stream. If moving it to `second` waited for that stream on
        // the host, this call would never return.
        affine(&second, &mut x, 5, 0).unwrap();
        drop(held);
        assert_eq!(second.clone_dtoh(&x).unwrap(), [30]);
    });
}
