//! Tests a rocSPARSE handle, its matrices and its solvers among threads, streams and graph captures, and in any order
//! of drops.
//!
//! Most tests use the one small matrix of [`lower`], whose results are exact.

use redroc::matrix::{Layout, Matrix};
use redroc::sparse::{Csr, Diagonal, Fill, RocSparse};
use redroc_tests::{assert_refused, isolated};

use crate::common::handles::leave_an_error;
use crate::rig::Rig;

/// The matrix `[[2, 0], [1, 4]]`, which takes `[1, 2]` to `[2, 9]`.
fn lower(rig: &Rig) -> Csr<f32> {
    Csr::from_host(&rig.stream, (2, 2), &[0, 1, 3], &[0, 0, 1], &[2.0, 1.0, 4.0]).unwrap()
}

#[test]
fn threads_share_a_matrix_and_a_solver_across_streams() {
    let rig = Rig::new();
    let mut a = lower(&rig);
    rig.sparse.analyse(&mut a).unwrap();
    let solver = rig.sparse.triangular(lower(&rig), Fill::Lower, Diagonal::NonUnit).unwrap();
    let other = RocSparse::new(rig.stream.context().new_stream().unwrap()).unwrap();
    // `spmv(α, A, x, β, y)` sets y = αAx + βy. Each round adds A·x to `y`, so solving for `y` gives the next multiple
    // of `x`.
    let work = |sparse: &RocSparse| {
        let stream = sparse.stream();
        let x = stream.clone_htod(&[1.0, 2.0]).unwrap();
        let mut y = stream.alloc_zeros(2).unwrap();
        let mut back = stream.alloc_zeros(2).unwrap();
        for count in 1..=8u8 {
            sparse.spmv(1.0, &a, &x, 1.0, &mut y).unwrap();
            solver.solve(1.0, &y, &mut back).unwrap();
            assert_eq!(stream.clone_dtoh(&back).unwrap(), [1.0, 2.0].map(|x| x * f32::from(count)));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| work(&other));
        work(&rig.sparse);
    });
}

/// The `direct` allocator caches no memory, so a buffer that was freed before the solve ran would fault.
#[test]
fn work_outlasts_its_handle_its_matrix_and_its_analysis() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let rig = Rig::new();
        // An incomplete LU factorisation, which for this matrix is exact.
        let ilu0 = rig.sparse.ilu0(&lower(&rig)).unwrap();
        let other = rig.stream.context().new_stream().unwrap();
        let b = other.clone_htod(&[2.0, 9.0]).unwrap();
        let mut x = other.alloc_zeros(2).unwrap();
        ilu0.solve(&b, &mut x).unwrap();
        drop((rig, ilu0, b));
        assert_eq!(other.clone_dtoh(&x).unwrap(), [1.0, 2.0]);
    });
}

#[test]
fn a_matrix_is_independent_of_the_buffers_that_it_came_from() {
    let rig = Rig::new();
    let Rig { sparse, stream, .. } = &rig;
    // One buffer gives a 1×1 matrix both its row offsets, [0, 1], and its column, [0].
    let mut indices = stream.clone_htod(&[0, 1]).unwrap();
    let values = stream.clone_htod(&[3.0f32]).unwrap();
    let a = Csr::<f32>::from_device(stream, (1, 1), &indices, &indices.slice(..1).unwrap(), &values).unwrap();
    // If the matrix still used this buffer, its indices would be out of bounds.
    stream.fill(&mut indices, i32::MAX).unwrap();
    let same_structure = a.with_values(stream.clone_htod(&[5.0f64]).unwrap()).unwrap();
    // The row offsets, the columns and the values.
    assert_eq!(rig.arrays(&a), (vec![0, 1], vec![0], vec![3.0]));
    drop(a);
    let mut y = stream.alloc_zeros(1).unwrap();
    // The matrix [5] times its own array of values, [5]. The structure that it shares must outlive `a`.
    sparse.spmv(1.0, &same_structure, &same_structure.values(), 0.0, &mut y).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [25.0]);
}

#[test]
fn a_capture_refuses_calls_and_survives_drops() {
    isolated(&[], || {
        let rig = Rig::new();
        let stream = rig.stream.clone();
        let mut a = lower(&rig);
        let x = stream.clone_htod(&[1.0, 2.0]).unwrap();
        let mut y = stream.alloc_zeros(2).unwrap();
        rig.sparse.spmv(1.0, &a, &x, 0.0, &mut y).unwrap();
        rig.sparse.analyse(&mut a).unwrap();
        let ic0 = rig.sparse.ic0(&a).unwrap();
        let unused = lower(&rig);
        let graph = stream.capture(|| {
            assert_refused(rig.sparse.spmv(1.0, &a, &x, 0.0, &mut y), &["spmv", "captur"]);
            assert_refused(rig.sparse.spmv(1.0, &unused, &x, 0.0, &mut y), &["spmv", "captur"]);
            // A single column, whose product with its transpose has the size of `a`.
            let one = Matrix::new(&x, Layout::col_major(2, 1))?;
            assert_refused(rig.sparse.sddmm(1.0, one, one.t(), 0.0, &mut a), &["sddmm", "captur"]);
            assert_refused(rig.sparse.to_csr(&a), &["to_csr", "captur"]);
            drop((rig, a, ic0, unused));
            Ok::<_, redroc::Error>(())
        });
        graph.unwrap().launch(&stream).unwrap();
        assert_eq!(stream.clone_dtoh(&y).unwrap(), [2.0, 9.0]);
    });
}

/// The helper clones the handle and drops the original. The clone must have the same raw handle, and the library must
/// still report its stream.
#[test]
fn a_clone_keeps_the_raw_handle_and_its_stream() {
    let Rig { sparse, stream, .. } = Rig::new();
    crate::common::handles::assert_a_clone_keeps_it(
        (sparse, &stream),
        RocSparse::as_raw,
        redroc::sys::rocsparse::rocsparse_get_stream,
    );
}

#[test]
fn another_failed_call_is_not_blamed_on_a_routine() {
    let rig = Rig::new();
    let a = lower(&rig);
    // An unrelated HIP call fails, so that HIP's last error for this thread is set when the library runs.
    leave_an_error();
    // The stored values of the matrix's square.
    assert_eq!(rig.arrays(&rig.sparse.spgemm(1.0, &a, &a).unwrap()).2, [4.0, 6.0, 16.0]);
}

/// The helper runs the closure while another stream captures, when it may fail, and then again, when it must succeed.
#[test]
fn a_capture_on_another_stream_does_no_lasting_harm() {
    crate::common::handles::assert_outlives_another_capture(|stream| {
        let a = Csr::<f32>::from_host(stream, (2, 2), &[0, 1, 3], &[0, 0, 1], &[2.0, 1.0, 4.0])?;
        let b = stream.clone_htod(&[2.0, 9.0])?;
        let mut x = stream.alloc_zeros(2)?;
        RocSparse::new(stream.clone())?.ilu0(&a)?.solve(&b, &mut x)?;
        stream.clone_dtoh(&x).map(|x| assert_eq!(x, [1.0, 2.0]))
    });
}

#[test]
#[ignore = "needs an unpatched HIP, on a gfx1031 or gfx1103"]
fn a_gpu_with_a_stand_in_is_told_the_override() {
    let refusal = RocSparse::new(crate::common::handles::stream());
    assert_refused(refusal, &["no kernels", "HSA_OVERRIDE_GFX_VERSION=", "REDROC_SKIP_CHECKS=1"]);
}
