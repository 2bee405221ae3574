//! Tests of the GPU emulator's checker on bugs in the host's handling of device memory: use after free, leaks, and
//! downloads of uninitialised bytes. The checker must report each, and nothing for the corrected program.
//!
//! Each program runs in a child process from `checked`, with the checker on and with the direct allocator, so each
//! buffer is an allocation of its own. `assert_found` wants the given texts in the child's report and the checker's
//! failing exit status, and `assert_clean` wants success and no report. The sizes are arbitrary, and serve to recognise
//! an allocation in a report.

use redroc_sys::hip::{hipError_t, hipFree, hipMalloc};

use crate::*;

/// Has a kernel write an `int` at byte 12 of a raw allocation, which is freed beforehand if `freed`.
fn use_a_pointer(freed: bool) -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let mut pointer = std::ptr::null_mut();
    let code = redroc::rtc::compile(r#"extern "C" __global__ void touch(size_t x) { ((int*)x)[3] = 1; }"#)?;
    let touch = context.load_module(&code)?.load_function("touch")?;
    let stream = context.default_stream();

    assert_eq!(unsafe { hipMalloc(&mut pointer, 4000) }?, hipError_t::hipSuccess);
    if freed {
        unsafe { hipFree(pointer) }?;
    }

    // If the emulator reused freed addresses, one of these eight buffers (an arbitrary few) would get the freed
    // address, and the stale write would look valid.
    let _others: Vec<_> = (0..8).map(|_| stream.alloc_zeros::<u8>(4000)).collect();
    unsafe { stream.launch_builder(&touch).arg(&pointer.addr()).launch(LaunchConfig::for_num_elems(1)) }?;
    stream.synchronize()?;
    Ok(unsafe { hipFree(pointer) }.map(drop)?)
}

#[test]
fn use_after_free_is_caught_even_without_the_checker() {
    let ended = checked("freed", "gfx1100").env("REDROC_EMU_CHECK", "0").run(|| assert!(use_a_pointer(true).is_err()));
    // `ended` is `None` inside the child that was started for the other part, "live".
    ended.inspect(|ended| {
        assert_says(ended, &["`touch`", "use after free", "12 bytes into the freed 4000-byte allocation"])
    });
    assert_clean(checked("live", "gfx1100").try_run(|| use_a_pointer(false).unwrap()));
}

/// Allocates 777 bytes, and hands the buffer to `end`. A leak's report must name this function.
fn allocate_and(end: fn(redroc::hip::HipSlice<u8>)) {
    end(HipContext::new(0).unwrap().new_stream().unwrap().alloc_zeros(777).unwrap());
}

/// A leak is an allocation whose address cannot be reached from any static at exit. So this also fails if redroc's own
/// statics hold the undisguised addresses of live buffers, which would hide every leak.
#[test]
fn a_leak_is_reported_with_the_function_that_allocated() {
    let parts = ["[leak]", "777-byte allocation", "came from hipMalloc", "allocate_and", "host.rs:", "has 1 finding\n"];
    assert_found(checked("forgotten", "gfx1100").try_run(|| allocate_and(std::mem::forget)), &parts);
    assert_clean(checked("dropped", "gfx1100").try_run(|| allocate_and(drop)));
}

#[test]
fn a_program_that_fails_keeps_its_own_status() {
    // The leak is a finding, but the checker sets its exit status of 66 only in a program that would have succeeded.
    let ended = checked("only", "gfx1100").try_run(|| {
        allocate_and(std::mem::forget);
        std::process::exit(3)
    });
    assert_eq!(ended.unwrap().status.code(), Some(3));
}

/// HIP copies small buffers with a kernel, and large ones with a copy engine.
#[test]
fn a_download_of_bytes_that_nothing_wrote_is_caught_after_any_copies() {
    // Each size runs with all of its bytes written, and with all but the last.
    for (len, is_all_written) in [(100, false), (100, true), (8 << 20, false), (8 << 20, true)] {
        let ended = checked(&format!("{len} {is_all_written}"), "gfx1100").try_run(|| {
            let stream = HipContext::new(0).unwrap().default_stream();
            let mut buffer = unsafe { stream.alloc::<u8>(len) }.unwrap();
            let written = len - usize::from(!is_all_written);
            stream.memcpy_htod(&vec![7; written], &mut buffer.slice_mut(..written).unwrap()).unwrap();
            // The copy within the GPU must carry along which bytes are uninitialised. Only the download is a finding.
            stream.clone_dtoh(&stream.clone_dtod(&buffer).unwrap()).unwrap();
        });
        match is_all_written {
            true => assert_clean(ended),
            false => assert_found(ended, &["reaches the host", &format!("{len}-byte allocation")]),
        }
    }
}
