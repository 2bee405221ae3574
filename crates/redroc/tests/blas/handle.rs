//! The handle: threads, lifetimes, and a rocBLAS that lacks kernels.

use redroc::ErrorKind;
use redroc::blas::{Axpy, Dot, RocBlas};
use redroc::hip::HipContext;
use redroc_tests::{Child, assert_refused};

use crate::host::Rig;

#[test]
fn missing_kernels_are_an_error_that_names_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["TensileLibrary_lazy_gfx1.dat", "TensileLibrary.dat", "TensileLibrary_gfx2-xnack-.co"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    for (part, path, others) in
        [("others", folder.path().into(), "gfx1, gfx2"), ("none", folder.path().join("x"), "none")]
    {
        Child::new(part).env("ROCBLAS_TENSILE_LIBPATH", path).run(|| {
            let context = HipContext::new(0).unwrap();
            let parts = ["no kernels", context.properties().arch.processor(), others, "ROCBLAS_TENSILE_LIBPATH"];
            assert_eq!(assert_refused(RocBlas::new(context.default_stream()), &parts).kind(), ErrorKind::Unsupported);
        });
    }
}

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
    let (x, mut result) = (other.clone_htod(&[3.0f64; 999]).unwrap(), other.alloc_zeros(1).unwrap());
    stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(30))).unwrap();
    blas.dot_into(&x, &x, &mut result).unwrap();
    drop((blas, x));
    assert_eq!(other.clone_dtoh(&result).unwrap(), [8991.0]);
}
