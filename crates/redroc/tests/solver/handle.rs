//! Tests a rocSOLVER handle and its factorisations with threads, other streams, early drops and graph captures.
//!
//! The matrices are small enough for most results to be written out. The numbers of threads and repeats are arbitrary.

use redroc::blas::{Axpy, Side};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::solver::{Basis, EigenMethod, Fill, RocSolver};
use redroc_tests::assert_refused;

use crate::common::handles::{assert_loads_between_compilations, leave_an_error};
use crate::rig::{Rig, members};

#[test]
fn a_factorisation_outlives_its_solver_and_its_input() {
    let Rig { solver, stream, .. } = Rig::new();
    let other = stream.context().new_stream().unwrap();
    // The rows are [0, 4] and [2, 0], so the solve needs the pivots as well as the factors.
    let a = other.clone_htod(&[0.0f32, 2.0, 4.0, 0.0]).unwrap();
    let mut b = other.clone_htod(&[8.0; 2]).unwrap();
    let lu = solver.lu(Matrix::new(&a, Layout::col_major(2, 2)).unwrap()).unwrap();
    drop((solver, a));
    // Holds the stream up, so that the solve is still pending when the factors are dropped.
    stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(30))).unwrap();
    lu.solve(MatrixMut::new(&mut b, Layout::col_major(2, 1)).unwrap()).unwrap();
    drop(lu);
    assert_eq!(other.clone_dtoh(&b).unwrap(), [4.0, 2.0]);
}

#[test]
fn threads_share_a_factorisation_and_its_blas_handle() {
    let rig = &mut Rig::new();
    // `random` takes rows, columns and the number of matrices in the batch, and `store` uploads it in a random layout.
    let a = rig.random::<f32>(3, 2, 1);
    let c = rig.random::<f32>(3, 1, 1);
    let a = rig.store::<f32>(&a);
    let mut copies = [(); 6].map(|()| rig.store::<f32>(&c));
    let Rig { solver, stream, .. } = &*rig;
    let qr = &solver.qr(a.get()).unwrap();
    let x = stream.clone_htod(&[1.0f32]).unwrap();
    let mut y = stream.alloc_zeros::<f32>(1).unwrap();
    std::thread::scope(|scope| {
        for c in &mut copies {
            // Each thread overwrites its own copy of `c` with Q·c. Meanwhile this thread adds `x` to `y` 50 times,
            // through the same rocBLAS handle.
            scope.spawn(|| qr.apply_q(Side::Left, c.get_mut()).unwrap());
        }
        (0..50).for_each(|_| solver.blas().axpy(1.0, &x, &mut y).unwrap());
    });
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [50.0]);
    // `members` downloads a batch's matrices. Each copy must equal Q·c, to within the rounding errors of `f32`.
    let expected = &members(&qr.q(Basis::Full).unwrap())[0] * &c.members[0];
    for copy in &copies {
        copy.members()[0].assert_near::<f32>(&expected);
    }
}

#[test]
fn calls_are_refused_during_a_capture() {
    let Rig { solver, stream, .. } = &Rig::new();
    let a = stream.clone_htod(&[2.0f32]).unwrap();
    let a = Matrix::new(&a, Layout::col_major(1, 1)).unwrap();
    let lu = solver.lu(a).unwrap();
    assert_refused(stream.capture(|| solver.lu(a).map(drop)), &["lu: ", "maths library"]);
    assert_refused(stream.capture(|| lu.inverse().map(drop)), &["inverse: ", "maths library"]);
    assert_eq!(stream.clone_dtoh(&lu.inverse().unwrap().into_buffer()).unwrap(), [0.5]);
}

/// rocSOLVER's constructors take the compiler's lock under the dynamic linker's, and a compilation does the opposite.
/// The helper stalls a compilation, runs the closure on another thread, and asserts that the library is loaded only
/// after the compilation goes on.
#[test]
fn the_library_is_not_loaded_during_a_compilation() {
    assert_loads_between_compilations("librocsolver", |stream| drop(RocSolver::new(stream).unwrap()));
}

#[test]
fn another_failed_call_is_not_blamed_on_a_routine() {
    let Rig { solver, stream, .. } = &Rig::new();
    let a = stream.clone_htod(&[2.0f32, 1.0, 1.0, 2.0]).unwrap();
    let a = Matrix::new(&a, Layout::col_major(2, 2)).unwrap();
    // An unrelated HIP call fails, so that HIP's last error for this thread is set when the library runs.
    leave_an_error();
    // The eigenvalues of this matrix are 2 ± 1. The 1e-5 is a margin for the rounding errors of `f32`.
    let values = stream.clone_dtoh(&solver.eigen(a, Fill::Lower, EigenMethod::default()).unwrap().values).unwrap();
    assert!((values[0] - 1.0).abs() < 1e-5 && (values[1] - 3.0).abs() < 1e-5, "{values:?}");
}
