//! Tests that what hipBLASLt cannot do is an error, and never the end of the process.
//!
//! Each test sets up one cause, such as missing kernels, a capture, a full GPU or a fault, and checks the error's kind
//! and text. Most run in a child process, because the cause lasts or is set by a variable.
//!
//! `Case::new([m, n, k], orders)` describes a product, whose sizes here are arbitrary. Its `run::<Input, Output>`
//! compares the result with the host's, or returns the refusal once it has seen that the output is unchanged. `check`
//! also panics at a refusal.

use half::{bf16, f16};
use redroc::ErrorKind;
use redroc::blaslt::{Activation, HipBlasLt, MatmulOptions};
use redroc::hip::{DeviceAddress, HipContext, HipSlice};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc_tests::{Child, assert_refused, isolated};

use crate::case::{Bias, Case};
use crate::{handle, stream};

#[test]
fn finding_no_algorithm_is_an_error_that_says_so() {
    let lt = handle();
    let gpu = lt.stream().context().properties().arch.processor();
    let case =
        Case { bias: Bias::PerColumn, activation: Activation::Relu, ..Case::new([2, 3, 4], [Order::RowMajor; 3]) };
    let parts = ["hipBLASLt finds no algorithm", gpu, "2×4 times 4×3 from f16 to bf16, with a bias, with Relu"];
    // No kernel goes from `f16` to `bf16`. `None` only multiplies, and `Some(3)` first asks for three algorithms.
    for most in [None, Some(3)] {
        assert_eq!(assert_refused(case.run::<f16, bf16>(&lt, most), &parts).kind(), ErrorKind::Unsupported);
    }
    assert_refused(case.run::<bf16, f16>(&lt, None), &["finds no algorithm"]);
    assert_refused(case.run::<f32, f16>(&lt, None), &["finds no algorithm"]);
    assert_refused(Case { bias: Bias::PerRow, ..case }.run::<f32, bf16>(&lt, None), &["finds no algorithm"]);
    case.check::<f16, f16>(&lt);
}

#[test]
fn a_gpu_without_kernels_is_an_error_that_names_it() {
    let empty = tempfile::tempdir().unwrap();
    // The child starts this test again in another process, and runs the closure. Its name is arbitrary.
    Child::new("only").env("HIPBLASLT_TENSILE_LIBPATH", empty.path()).run(|| {
        let lt = handle();
        let gpu = lt.stream().context().properties().arch.processor();
        // The second call must fail as the first did.
        for _ in 0..2 {
            let result = Case::new([2, 3, 4], [Order::ColMajor; 3]).run::<f16, f16>(&lt, None);
            assert_eq!(assert_refused(result, &["has no kernels for", gpu]).kind(), ErrorKind::Unsupported);
        }
    });
}

#[test]
#[ignore = "needs a gfx1103"]
fn a_gpu_with_a_stand_in_is_told_the_override() {
    let result = Case::new([2, 3, 4], [Order::ColMajor; 3]).run::<f16, f16>(&handle(), None);
    assert_refused(result, &["has no kernels for gfx1103", "HSA_OVERRIDE_GFX_VERSION=11.0.2"]);
}

#[cfg(unix)]
#[test]
fn kernels_that_are_listed_but_missing_are_an_error() {
    let installed = redroc::sys::hipblaslt::LIBRARY.load().unwrap().with_file_name("hipblaslt/library");
    // A folder with the library's lists of kernels, the `.dat` files, and none of their code.
    let lists = tempfile::tempdir().unwrap();
    for file in installed.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "dat") {
            std::os::unix::fs::symlink(&file, lists.path().join(file.file_name().unwrap())).unwrap();
        }
    }
    Child::new("only").env("HIPBLASLT_TENSILE_LIBPATH", lists.path()).run(|| {
        let result = Case::new([2, 3, 4], [Order::ColMajor; 3]).run::<f16, f16>(&handle(), None);
        assert_refused(result, &["matmul: hipblasLt"]);
    });
}

#[test]
fn a_capture_refuses_new_handles_and_survives_a_drop() {
    isolated(&[], || {
        let captured = stream();
        let other = stream();
        // This handle is dropped during the capture, which must still give a graph.
        let lt = HipBlasLt::new(other.clone()).unwrap();
        let graph = captured.capture(|| {
            assert_refused(HipBlasLt::new(captured.clone()), &["creating a hipBLASLt handle", "capturing"]);
            drop(lt);
            redroc::Result::<()>::Ok(())
        });
        graph.unwrap();
    });
}

#[test]
fn a_capture_on_another_stream_does_not_end_the_process() {
    isolated(&[], || {
        let captured = stream();
        let other = stream();
        // Whether HIP allows the library's calls here depends on the release.
        if let Err(error) = captured.capture(|| HipBlasLt::new(other.clone()).map(drop)) {
            assert!(error.to_string().contains("creating a hipBLASLt handle"), "{error}");
        }
    });
}

#[test]
fn a_full_gpu_is_an_error() {
    isolated(&[], || {
        let stream = stream();
        let mut taken = Vec::new();
        // Takes all memory, in blocks from 32 GiB down to 4 MiB, each size until `hipMalloc` no longer returns 0 for
        // success. What is left is less than the 25 MiB that a handle needs.
        for bytes in (22..36).rev().map(|bits| 1 << bits) {
            let mut memory = std::ptr::null_mut();
            // SAFETY: the call writes only its result.
            while unsafe { redroc::sys::hip::hipMalloc(&mut memory, bytes) }.unwrap().0 == 0 {
                taken.push(memory);
            }
        }

        let error = assert_refused(HipBlasLt::new(stream.clone()), &["creating a hipBLASLt handle"]);
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);

        for memory in taken {
            // SAFETY: it was allocated above, and never used.
            unsafe { redroc::sys::hip::hipFree(memory) }.unwrap();
        }
        HipBlasLt::new(stream.clone()).unwrap();
    });
}

#[test]
fn a_second_architecture_in_one_process_is_an_error_that_says_why() {
    // The variable has the emulator, the software GPU that runs these tests, present two GPUs of these architectures.
    isolated(&[("REDROC_EMU_GPUS", "gfx1100,gfx1102")], || {
        let case = Case::new([5, 6, 7], [Order::RowMajor; 3]);
        case.check::<f16, f16>(&handle());
        let second = HipBlasLt::new(HipContext::new(1).unwrap().default_stream()).unwrap();
        assert_refused(
            case.run::<f16, f16>(&second, None),
            &["finds no algorithm on gfx1102", "differ in architecture"],
        );
    });
}

#[test]
fn after_a_fault_every_call_is_an_error() {
    // `try_run` only reports how the child ended, so a panic there shows through the checks at the end.
    let ended = Child::new("only").try_run(|| {
        let lt = handle();
        let one = Layout::col_major(1, 1);
        let stream = lt.stream().clone();
        let x = stream.clone_htod(&[1.0f32]).unwrap();
        let mut d = stream.clone_htod(&[1.0f32]).unwrap();
        let x = Matrix::new(&x, one).unwrap();
        // SAFETY: reading it faults, which is the point, in a process of its own.
        let nowhere = unsafe { HipSlice::<f32>::from_raw(&stream, DeviceAddress(0x1000), 1, ()) };
        let mut multiply = |a| lt.matmul(a, x, MatrixMut::new(&mut d, one).unwrap(), MatmulOptions::new());
        // This enqueues the kernel that faults. Its own result is ignored, since the fault shows only once it has run.
        let _ = multiply(Matrix::new(&nowhere, one).unwrap());
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(multiply(x).unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(HipBlasLt::new(stream.clone()).unwrap_err().kind(), ErrorKind::Fault);
    });
    // Before HIP 7, the runtime itself aborts at the fault.
    let ended = ended.unwrap();
    // On every release the emulator reports the fault. The child exits with 0 only from HIP 7, and has no code before.
    assert!(ended.stderr.contains("redroc emulator"), "{ended:?}");
    assert_eq!(ended.status.code(), (redroc::hip::version().unwrap().major >= 7).then_some(0), "{ended:?}");
}
