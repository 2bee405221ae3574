//! Tests work on two GPUs: copies between them, peer access, and what must stay on its own GPU.
//!
//! `stream()` and `context()` are on the first GPU. `affine(stream, x, scale, offset)` enqueues
//! `x = x * scale + offset`. A scale of 10 appends a digit, so 123 shows that the steps ran in order across the GPUs.

use redroc_tests::{assert_refused, isolated};

use crate::*;

/// The second GPU.
fn second_gpu() -> Arc<HipContext> {
    HipContext::new(1).expect("two GPUs: use `cargo redroc --gpus 2`")
}

#[test]
fn code_is_compiled_and_cached_for_each_gpu() {
    for context in [context(), second_gpu(), context(), second_gpu()] {
        assert_eq!(Compiler::new().device(&context).compile(AFFINE).unwrap().arch(), Some(&context.properties().arch));
    }
}

#[test]
fn copies_between_gpus_are_ordered() {
    let here = stream();
    let there = second_gpu().new_stream().unwrap();
    let mut x = here.clone_htod(&[1u32; 5000]).unwrap();
    // The first GPU starts late, so a copy that did not wait for it would miss the digit 2.
    delay(&here);
    affine(&here, &mut x, 10, 2).unwrap();
    let mut y = there.clone_dtod(&x).unwrap();
    affine(&there, &mut y, 10, 3).unwrap();
    there.memcpy_dtod(&y, &mut x).unwrap();
    drop(y);
    assert!(here.clone_dtoh(&x).unwrap() == [123; 5000] && there.clone_dtoh(&x).unwrap() == [123; 5000]);
}

/// Peer access lets one GPU's kernels use another's memory. It lasts as long as the process, so its tests run in a
/// child process.
#[test]
fn a_kernel_uses_another_gpus_memory_only_with_peer_access() {
    isolated(&[], || {
        let here = stream();
        let there = second_gpu().new_stream().unwrap();
        let mut x = here.clone_htod(&[1u32]).unwrap();
        assert_refused(affine(&there, &mut x, 2, 0), &["on GPU 0", "enable_peer_access"]);
        assert_refused(there.fill(&mut x, 0), &["enable_peer_access"]);
        assert!(second_gpu().can_access_peer(&context()).unwrap());
        // Enabling it a second time is no error.
        for _ in 0..2 {
            second_gpu().enable_peer_access(&context()).unwrap();
        }
        affine(&there, &mut x, 2, 0).unwrap();
        assert_eq!(here.clone_dtoh(&x).unwrap(), [2]);
    });
}

#[test]
fn functions_and_graphs_stay_on_their_gpu() {
    let here = stream();
    let there = second_gpu().new_stream().unwrap();
    let function = kernel(r#"extern "C" __global__ void k() {}"#, "k");
    assert_refused(unsafe { there.launch_builder(&function).launch(ONE_THREAD) }, &["belongs to GPU 0", "GPU 1"]);
    let graph = here.capture(|| unsafe { here.launch_builder(&function).launch(ONE_THREAD) }).unwrap();
    assert_refused(graph.launch(&there), &["belongs to GPU 0"]);
}

#[test]
fn a_launch_survives_other_code_changing_the_device() {
    let stream = stream();
    let mut x = stream.clone_htod(&[1u32]).unwrap();
    affine(&stream, &mut x, 2, 0).unwrap();
    // Makes GPU 1 this thread's current device without redroc's knowledge. The status 0 is success.
    assert_eq!(unsafe { redroc::sys::hip::hipSetDevice(1) }.unwrap().0, 0);
    affine(&stream, &mut x, 3, 0).unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [6]);
}

#[test]
fn peer_access_does_not_reach_into_a_pool() {
    isolated(&[], || {
        let here = stream();
        let there = second_gpu().new_stream().unwrap();
        second_gpu().enable_peer_access(&context()).unwrap();
        // The argument is how many freed bytes the pool may keep.
        let mut x = unsafe { context().new_pool(0) }.unwrap().alloc_zeros::<u32>(&here, 1).unwrap();
        assert_refused(affine(&there, &mut x, 2, 0), &["pool of GPU 0"]);
    });
}
