//! Tests the rocBLAS handle among threads, drops, graph captures and faults, and with a rocBLAS that lacks kernels.
//!
//! The computations are small enough for their results to be written out. The lengths of vectors and the numbers of
//! repeats are arbitrary.

use redroc::ErrorKind;
use redroc::blas::{Axpy, Dot, Gemm, RocBlas};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc_tests::{Child, assert_refused};

use crate::common::handles::{drop_in_a_capture, fault, leave_an_error};
use crate::rig::Rig;

#[test]
fn missing_kernels_are_an_error_that_names_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    // Empty stand-ins for rocBLAS's kernel files. Two name made-up GPUs, and one names none.
    for name in ["TensileLibrary_lazy_gfx1.dat", "TensileLibrary.dat", "TensileLibrary_gfx2-xnack-.co"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }

    // Each has the child's name, the folder that it looks in, and the GPUs that the error must list.
    let cases = [("others", folder.path().into(), "gfx1, gfx2"), ("none", folder.path().join("x"), "none")];
    for (part, path, others) in cases {
        // A `Child` starts this test again in another process, and runs only the closure with its own name.
        Child::new(part).env("ROCBLAS_TENSILE_LIBPATH", path).run(|| {
            let context = HipContext::new(0).unwrap();
            // The error's text must contain each of these.
            let parts = ["no kernels", context.properties().arch.processor(), others, "ROCBLAS_TENSILE_LIBPATH"];
            assert_eq!(assert_refused(RocBlas::new(context.default_stream()), &parts).kind(), ErrorKind::Unsupported);
        });
    }
}

#[test]
fn the_check_for_kernels_can_be_skipped() {
    // With no files, rocBLAS still has the routines whose kernels are in the shared library.
    let empty = tempfile::tempdir().unwrap();
    let child = |part| Child::new(part).env("ROCBLAS_TENSILE_LIBPATH", empty.path());
    child("checked").run(|| {
        let refusal =
            assert_refused(RocBlas::new(HipContext::new(0).unwrap().default_stream()), &["REDROC_SKIP_CHECKS=1"]);
        assert!(!refusal.to_string().contains("HSA_OVERRIDE"), "{refusal}");
    });
    child("skipped").env("REDROC_SKIP_CHECKS", "1").run(|| {
        let Rig { blas, stream, .. } = &Rig::new();
        let x = stream.clone_htod(&[1.0f32, 2.0]).unwrap();
        assert_eq!(blas.dot(&x, &x).unwrap(), 5.0);
    });
}

#[test]
#[ignore = "needs an unpatched rocBLAS, on a gfx1031 or gfx1103"]
fn a_gpu_with_a_stand_in_is_told_the_override() {
    let context = HipContext::new(0).unwrap();
    let version = if context.properties().arch.processor() == "gfx1031" { "10.3.0" } else { "11.0.2" };
    let advice = format!("HSA_OVERRIDE_GFX_VERSION={version}");
    assert_refused(RocBlas::new(context.default_stream()), &["no kernels", &advice]);
}

/// The pointer mode tells rocBLAS whether scalars are on the host or the GPU. `dot` and `axpy` need different modes,
/// and the mode is a setting of the shared handle.
#[test]
fn threads_do_not_change_each_others_pointer_mode() {
    let Rig { blas, stream, .. } = &Rig::new();
    let x = &stream.clone_htod(&[1.0f32, 2.0]).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..40).for_each(|_| assert_eq!(blas.dot(x, x).unwrap(), 5.0)));
        let mut y = stream.alloc_zeros::<f32>(2).unwrap();
        (0..200).for_each(|_| blas.axpy(1.0, x, &mut y).unwrap());
        assert_eq!(stream.clone_dtoh(&y).unwrap(), [200.0, 400.0]);
    });
}

#[test]
fn work_outlasts_its_handle_and_is_seen_from_another_stream() {
    let Rig { blas, stream, .. } = Rig::new();
    let other = stream.context().new_stream().unwrap();
    let x = other.clone_htod(&[3.0f64; 999]).unwrap();
    let mut result = other.alloc_zeros(1).unwrap();
    // Holds the stream up, so that the work is still pending at the drop.
    stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(30))).unwrap();
    blas.dot_into(&x, &x, &mut result).unwrap();
    drop((blas, x));
    // 999 · 3².
    assert_eq!(other.clone_dtoh(&result).unwrap(), [8991.0]);
}

#[test]
fn a_handle_may_be_dropped_during_a_capture_or_after_a_fault() {
    // `try_run` only reports how the child ended, so a panic there shows through the checks at the end.
    let ended = Child::new("fault").try_run(|| {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        let x = stream.clone_htod(&[2.0f32; 100_000]).unwrap();
        let [first, second] = [(); 2].map(|()| RocBlas::new(stream.clone()).unwrap());
        for blas in [&first, &second] {
            assert_eq!(redroc::blas::Asum::asum(blas, &x).unwrap(), 200_000.0);
        }
        // The graph that is being recorded at the drop must still replay.
        drop_in_a_capture(&stream, first);
        println!("the capture is over");

        // Makes a kernel fault, and asserts that waiting for it gives `ErrorKind::Fault`.
        fault(&stream);
        drop(second);
    });
    let ended = ended.unwrap();
    assert!(ended.stdout.contains("the capture is over"), "{ended:?}");
    // Before HIP 7, the fault itself ends the process.
    assert_eq!(ended.status.success(), redroc::hip::version().unwrap().major >= 7, "{ended:?}");
}

#[test]
fn a_clone_keeps_the_raw_handle_and_its_stream() {
    let Rig { blas, stream, .. } = Rig::new();
    crate::common::handles::assert_a_clone_keeps_it(
        (blas, &stream),
        RocBlas::as_raw,
        redroc::sys::rocblas::rocblas_get_stream,
    );
}

#[test]
fn another_failed_call_is_not_blamed_on_a_routine() {
    let Rig { blas, stream, .. } = &Rig::new();
    let x = stream.clone_htod(&[3.0f32]).unwrap();
    let mut y = stream.alloc_zeros(1).unwrap();
    let one = Layout::col_major(1, 1);
    let a = Matrix::new(&x, one).unwrap();
    // An unrelated HIP call fails, so that this thread's last error is set when rocBLAS runs.
    leave_an_error();
    blas.gemm(1.0, a, a, 0.0, MatrixMut::new(&mut y, one).unwrap()).unwrap();
    leave_an_error();
    // `gemm` left 3·3 in `y`, and `x` is 3.
    assert_eq!(blas.dot(&x, &y).unwrap(), 27.0);
}

/// The closure may fail while another stream captures, but must succeed afterwards.
#[test]
fn a_capture_on_another_stream_does_no_lasting_harm() {
    crate::common::handles::assert_outlives_another_capture(|stream| {
        let x = stream.clone_htod(&[2.0f32; 5000])?;
        RocBlas::new(stream.clone())?.dot(&x, &x).map(|sum| assert_eq!(sum, 20_000.0))
    });
}
