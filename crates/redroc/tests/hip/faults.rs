//! Tests kernels that fault: the emulator's report must name what the kernel did, and every later call must give the
//! fault. They need the emulator, redroc's software GPU, which checks each access against an allocation's exact bounds.
//!
//! Each test gives `fault` the body of a kernel, and gives `assert_reported` the texts that the report must contain. A
//! fault ruins its process, so each one happens in a `Child`: this test, started again from its beginning in another
//! process.

use std::os::unix::process::ExitStatusExt;

use redroc::ErrorKind;
use redroc_tests::{Child, Ended};

use crate::*;

const SIGABRT: i32 = 6;

/// In a child called `part`, runs a kernel of `(unsigned* x)` with 257 elements, whose statements are `body`. HIP 7
/// must then fail every call; earlier releases abort the process.
/// The launch has blocks of 256, so 257 elements get 512 threads, and thread 1 of block 1 is the first beyond `x`.
///
/// The parent gets the child's exit status and output, and a panic in the child fails the test only through the checks
/// of those. The child called `part` exits without returning. A child with another name gets `None`, as it passes a
/// test's earlier faults on the way to its own.
fn fault(part: &str, body: &str) -> Option<Ended> {
    // The default allocator rounds sizes up and splits larger blocks, which would hide a small overrun. The `direct`
    // one gives `x` an allocation of exactly its 1028 bytes.
    let ended = Child::new(part).env("REDROC_ALLOCATOR", "direct").try_run(|| {
        let source = format!(
            "extern \"C\" __global__ void bad(unsigned* x) {{ unsigned i = blockIdx.x * 256 + threadIdx.x; {body} }}"
        );
        let stream = stream();
        let other = crate::stream();
        let bad = kernel(&source, "bad");
        let mut x = stream.alloc_zeros::<u32>(257).unwrap();
        // This buffer and the graph are made while the GPU still works, so that they can be tried after the fault.
        let pinned = stream.alloc_pinned::<u32>(1).unwrap();
        let graph = stream.capture(|| stream.memset_zeros(&mut x)).unwrap();
        // The result is unused. A first download compiles HIP's own kernels and allocates its staging memory, which is
        // thus done before the stream is blocked.
        stream.clone_dtoh_async(&x).unwrap().wait().unwrap();

        // The stream is blocked until `held` is dropped, so the download and the callback are queued behind the kernel
        // before it can run.
        let held = hold_up(&stream);
        unsafe { stream.launch_builder(&bad).arg(&mut x).launch(LaunchConfig::for_num_elems(257)) }.unwrap();
        let download = stream.clone_dtoh_async(&x).unwrap();
        let awaiting = std::thread::spawn(move || pollster::block_on(download).map(drop));
        stream.add_callback(|| {}).unwrap();
        drop(held);

        for outcome in [
            // Waiting for the stream that faulted.
            stream.synchronize(),
            // A future that was already pending.
            awaiting.join().unwrap(),
            // A new download, and the host's access to pinned memory.
            stream.clone_dtoh(&x).map(drop),
            pinned.read().map(drop),
            // Work on a stream that ran no bad kernel.
            other.alloc_zeros::<u8>(1).map(drop),
            other.record_event().map(drop),
            // A graph from before the fault.
            graph.launch(&stream),
            // Waiting for the whole GPU.
            context().synchronize(),
        ] {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Fault, "{error}");
            println!("{error}");
        }
    })?;
    // From HIP 7 on the child survives the fault, so its success shows that every call above gave it. Earlier releases
    // abort.
    match hip_major() {
        7.. => assert!(ended.status.success(), "{ended:?}"),
        _ => assert_eq!(ended.status.signal(), Some(SIGABRT), "{ended:?}"),
    }
    Some(ended)
}

/// In the parent, asserts that the child printed each of the strings in `parts`, to either output. `None` means that
/// this process is a child on the way to its own fault, and has nothing to check.
#[track_caller]
fn assert_reported(ended: Option<Ended>, parts: &[&str]) {
    let Some(Ended { stdout, stderr, .. }) = ended else { return };
    assert!(
        parts.iter().all(|part| stderr.contains(part) || stdout.contains(part)),
        "expected {parts:?} in:\n{stdout}\n{stderr}"
    );
}

#[test]
fn a_store_just_out_of_bounds_names_the_kernel_the_thread_and_the_buffer() {
    // The report must name the first stray store: element 257, which starts just past the 257 × 4 = 1028 bytes of `x`.
    let ended = fault("store", "x[i] = i;");
    // Standard output has the errors that the child printed, so the error itself names the cause. Before HIP 7 the
    // child aborts without printing any.
    assert!(hip_major() < 7 || ended.as_ref().unwrap().stdout.contains("out of bounds"), "{ended:?}");
    assert_reported(
        ended,
        &[
            "`bad`",
            "out-of-bounds store of 4 bytes",
            "0 bytes past the end of the 1028-byte allocation",
            "workgroup [1, 0, 0], thread [1, 0, 0]",
        ],
    );
}

#[test]
fn wild_accesses_do_not_reach_the_host() {
    // A load from just before the buffer.
    assert_reported(fault("load", "if (i == 3) x[0] = x[-1];"), &["out-of-bounds load", "4 bytes before the start"]);
    // A store to address 0, since `x[0]` is zero.
    assert_reported(fault("null", "*(volatile int*)(size_t)x[0] = 1;"), &["to 0x0", "no allocation is near"]);
    // A jump into the buffer: `s_setpc_b64` sets the program counter to the address of `x`.
    assert_reported(fault("jump", r#"asm volatile("s_setpc_b64 %0" : : "s"(x));"#), &["holds no code"]);
}

#[test]
fn an_unknown_instruction_stops_the_kernel() {
    // `.long` puts these 32 bits, which encode no instruction, among the kernel's instructions.
    assert_reported(fault("unknown", r#"asm volatile(".long 0xffffffff");"#), &["unknown instruction 0xffffffff"]);
}

#[test]
fn a_failed_device_assert_prints_its_condition() {
    // The condition is false in thread 7 alone, since `x` is not null.
    assert_reported(fault("assert", "assert(i != 7 && x);"), &["i != 7", "the kernel aborted"]);
}
