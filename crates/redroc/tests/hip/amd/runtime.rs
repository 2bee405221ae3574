//! Tests two things on AMD's runtime: graph captures that other HIP calls could *spoil*, which is to make them end in
//! an error, and the order of copies between host buffers.
//!
//! `affine(stream, x, scale, offset)` enqueues `x = x * scale + offset`. With a scale of 10 it appends a digit, so the
//! expected numbers spell which steps ran, and in what order.

use redroc::hip::Copy2d;
use redroc_tests::{assert_refused, isolated};

use crate::*;

#[test]
fn a_capture_that_other_code_spoils_leaves_the_stream_usable() {
    isolated(&[], || {
        let stream = stream();
        let other = crate::stream();
        let mut x = stream.clone_htod(&[1u32]).unwrap();
        let y = other.alloc_zeros::<u32>(1).unwrap();
        let spoilt = stream.capture(|| {
            // A raw, blocking HIP call on an unrelated buffer, as another library might make.
            unsafe { redroc::sys::hip::hipMemset(y.slice(..)?.address().as_ptr(), 0, 4) }?;
            affine(&stream, &mut x, 10, 2)
        });
        // From HIP 6 on, the blocking call spoils the capture. Either way the graph is never launched.
        match hip_major() {
            6.. => drop(assert_refused(spoilt, &["blocking HIP call"])),
            _ => drop(spoilt.unwrap()),
        }
        affine(&stream, &mut x, 10, 3).unwrap();
        stream.capture(|| affine(&stream, &mut x, 10, 4)).unwrap().launch(&stream).unwrap();
        // There is no 2, since the first capture's step never ran.
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [134]);
    });
}

#[test]
fn no_call_beside_a_capture_spoils_it() {
    isolated(&[], || {
        let stream = stream();
        let other = crate::stream();
        let mut x = stream.clone_htod(&[1u32]).unwrap();
        // This leaves a block in the cache, for the `trim` below to free during the capture.
        drop(stream.alloc_zeros::<u8>(5000).unwrap());
        let graph = stream.capture(|| {
            affine(&stream, &mut x, 10, 2)?;
            assert_refused(context().synchronize(), &["whole GPU", "capturing"]);
            // Events, managed and pinned memory, modules, streams and a trim are all used beside the capture. Only
            // their effect on the capture matters, so most results are dropped.
            let start = other.record_timed_event()?;
            let mut managed = other.alloc_managed::<u32>(1)?;
            affine(&other, &mut managed, 1, 1)?;
            start.elapsed(&other.record_timed_event()?)?;
            let module = context().load_module(&redroc::rtc::compile("__device__ int five = 5;")?)?;
            assert_eq!(other.clone_dtoh(&module.global::<i32>("five")?)?, [5]);
            drop((module, managed, other.alloc_pinned::<u8>(1)?, context().new_stream()?));
            context().memory_info().and(context().trim())?;
            affine(&stream, &mut x, 10, 3)
        });
        graph.unwrap().launch(&stream).and_then(|()| context().synchronize()).unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [123]);
    });
}

#[test]
fn a_graph_copies_between_all_kinds_of_memory_in_order() {
    let stream = stream();
    let [mut a, mut b] = [(); 2].map(|()| stream.alloc_pinned::<u32>(4).unwrap());
    let [mut c, mut d] = [(); 2].map(|()| stream.alloc_managed::<u32>(4).unwrap());
    let mut e = stream.alloc_zeros::<u32>(4).unwrap();
    let mut f = stream.alloc_pinned::<u32>(4).unwrap();
    // Copies elements 0 and 2.
    let column = Copy2d { width: 1, height: 2, src_pitch: 2, dst_pitch: 2 };
    let graph = stream.capture(|| {
        affine(&stream, &mut a, 10, 1)?;
        stream.memcpy_dtod(&a, &mut b).and_then(|()| affine(&stream, &mut b, 10, 2))?;
        stream.memcpy_dtod(&b, &mut c).and_then(|()| stream.memcpy_dtod(&c, &mut d))?;
        stream.memcpy_2d_dtod(&d, &mut e, column).and_then(|()| stream.memcpy_2d_dtod(&b, &mut f, column))
    });
    let graph = graph.unwrap();
    // Each replay appends a 1 to `a`, copies it to `b`, and appends a 2 there. `a` keeps its digits between replays.
    for wanted in [12, 112] {
        // The stream's work starts late, so a copy that did not wait its turn would see old values.
        delay(&stream);
        graph.launch(&stream).unwrap();
        assert_eq!([stream.clone_dtoh(&e).unwrap(), f.read().unwrap().to_vec()], [[wanted, 0, wanted, 0]; 2]);
    }
}

#[test]
fn copies_between_host_buffers_keep_their_streams_order() {
    let stream = stream();
    let [mut a, mut b, mut c] = [(); 3].map(|()| stream.alloc_pinned::<u32>(4).unwrap());
    delay(&stream);
    affine(&stream, &mut a, 10, 1).and_then(|()| stream.memcpy_dtod(&a, &mut b)).unwrap();
    delay(&stream);
    affine(&stream, &mut b, 10, 2).unwrap();
    stream.memcpy_2d_dtod(&b, &mut c, Copy2d { width: 1, height: 2, src_pitch: 2, dst_pitch: 2 }).unwrap();
    assert_eq!(*c.read().unwrap(), [12, 0, 12, 0]);
}
