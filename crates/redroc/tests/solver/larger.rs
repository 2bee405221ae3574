//! Tests rocSOLVER at sizes where it turns to blocked algorithms, or where a matrix spans several waves (32 or 64
//! threads in lockstep). Some of its kernels give each row a thread, and have races between waves.
//!
//! The checks of [`residuals`] upload a batch, call the routines, and panic unless the factors multiply back to the
//! matrix and any solutions satisfy their systems, to within rounding error. The 2 in their calls is the number of
//! right-hand sides. A *member* is one matrix of a batch.

use redroc::blas::Fill;
use redroc::solver::{Basis, EigenMethod};
use redroc_tests::isolated;

use crate::host::{Host, Number};
use crate::residuals;
use crate::rig::Rig;

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(lu_is_right_across_waves, cholesky_is_right_across_waves);

fn lu_is_right_across_waves<T: Number>(rig: &mut Rig) {
    // Each case is rows, columns and members.
    // - 5×5: several members share a workgroup.
    // - 40×40: above order 32, up to which rocSOLVER's `getri` computes the inverse.
    // - 36×50: wide with more than 32 rows, which redroc pads on older releases.
    // - 70×5: more than 64 rows.
    for (m, n, batch) in [(5, 5, 9), (40, 40, 2), (36, 50, 1), (70, 5, 2)] {
        // Diagonally dominant matrices, with their rows shuffled so that they need pivoting.
        let a = rig.well_conditioned::<T>(m, n, batch);
        residuals::lu::<T>(rig, &a, 2);
    }
}

fn cholesky_is_right_across_waves<T: Number>(rig: &mut Rig) {
    // redroc gives `potrf`, rocSOLVER's Cholesky, blocks of 32. So order 70 takes three blocks, and 35 takes two.
    for (n, batch, fill) in [(70, 1, Fill::Lower), (35, 2, Fill::Upper)] {
        let a = rig.random::<T>(n, n, batch).map(|a| a.hermitian().dominant());
        residuals::cholesky::<T>(rig, &a, fill, 2);
    }
}

/// The `direct` allocator leaves no slack, so the emulator faults at any access outside a buffer.
#[test]
fn blocked_routines_stay_within_their_buffers() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let rig = &mut Rig::new();
        // Just past 64, where rocSOLVER turns to blocks, or for `wide` just past a wave of 32.
        let square = rig.well_conditioned::<f32>(67, 67, 1);
        let tall = rig.well_conditioned::<f32>(70, 66, 1);
        let wide = rig.random::<f32>(34, 37, 1);
        let symmetric = rig.random::<f32>(67, 67, 2).map(Host::hermitian);
        residuals::lu::<f32>(rig, &square, 2);
        residuals::lu_unpivoted::<f32>(rig, &symmetric.map(Host::dominant), 2);
        residuals::cholesky::<f32>(rig, &symmetric.map(Host::dominant), Fill::Lower, 2);
        let scale = 1.0;
        residuals::least_squares::<f32>(rig, &tall, 2, scale);
        residuals::qr::<f32>(rig, &wide, 2);
        residuals::bidiagonal::<f32>(rig, &wide);
        residuals::svd::<f32>(rig, &wide, Basis::Thin);
        residuals::eigen::<f32>(rig, &symmetric, Fill::Lower, EigenMethod::DivideAndConquer);
    });
}
