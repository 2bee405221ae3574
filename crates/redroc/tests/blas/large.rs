//! Tests rocBLAS at sizes where it splits its work into blocks and takes workspace, against plain loops on the host.
//!
//! The `Rig` makes host matrices of small integers, and uploads them with a random increment or leading dimension.
//! `assert_holds` compares a result with the host's, to within rounding, and checks that its padding is unchanged.

use redroc::blas::{Amax, Diagonal, Dot, Fill, Gemm, Gemv, Hemv, Herk, Side, Trmm, Trmv, Trsm, Trsv};
use redroc::matrix::Order::ColMajor;
use redroc_tests::isolated;

use crate::host::{Tested, scalars};
use crate::rig::{Rig, Storage};

fn check_blocked_routines<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    // A real α, which `herk` needs. It serves as `herk`'s β too.
    let real = scalars::<T::Real>().0;
    // rocBLAS's blocks have sides of 32, 64 or 128. These are just past 128 and 32, so the last block is partial.
    let n = 133;
    let k = 35;

    // Reductions over several workgroups: redroc's `amax` gives each 2048 elements, so 9001 take five. Random parts are
    // at most 3, so the 9 at an arbitrary index is the largest. An increment of −2 stores the vector backwards.
    let long = rig.random::<T>(9001, 1).map(|i, _, value| if i == 8765 { 9.0.into() } else { value });
    let x = rig.strided::<T>(&long, -2);
    assert_eq!(rig.blas.dotc(x.get(), x.get()).unwrap().wide(), (&long.h() * &long).at(0, 0));
    assert_eq!(rig.blas.amax(x.get()).unwrap(), Some(8765));

    let general = rig.random::<T>(n, n);
    let host_b = rig.random::<T>(n, k);
    let host_x = rig.random::<T>(n, 1);
    let a = rig.matrix::<T>(&general, ColMajor);
    let b = rig.matrix(&host_b, ColMajor);
    let mut c = rig.matrix(&host_b, ColMajor);
    rig.blas.gemm(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
    c.assert_holds(&((&general * &host_b).times(alpha) + host_b.times(beta)));
    let x = rig.vector(&host_x);
    let mut y = rig.vector(&host_x);
    rig.blas.gemv(alpha, a.get().h(), x.get(), beta, y.get_mut()).unwrap();
    y.assert_holds(&((&general.h() * &host_x).times(alpha) + host_x.times(beta)));

    // `h` is the conjugate transpose, and the sum of a matrix with that is Hermitian.
    let hermitian = general.h() + general;
    let mut a = rig.triangle::<T>(&hermitian, Storage::Full, Fill::Upper, ColMajor);
    let mut y = rig.vector(&host_x);
    rig.blas.hemv(alpha, a.get(), x.get(), beta, y.get_mut()).unwrap();
    y.assert_holds(&((&hermitian * &host_x).times(alpha) + host_x.times(beta)));
    rig.blas.herk(real, b.get(), real, a.get_mut()).unwrap();
    a.assert_holds(&(&host_b * &host_b.h() + hermitian).times(real));

    // Each solve must undo the product before it. `triangular` makes a well-conditioned matrix, and its last argument
    // counts the diagonals beside the main one.
    let lower = rig.triangular::<T>(n, Fill::Lower, n);
    let a = rig.triangle::<T>(&lower, Storage::Full, Fill::Lower, ColMajor);
    let mut x = rig.vector(&host_x);
    rig.blas.trmv(a.get(), Diagonal::NonUnit, x.get_mut()).unwrap();
    x.assert_holds(&(&lower * &host_x));
    rig.blas.trsv(a.get(), Diagonal::NonUnit, x.get_mut()).unwrap();
    x.assert_holds(&host_x);
    let one = T::narrow(1.0.into());
    rig.blas.trmm(Side::Left, one, a.get(), Diagonal::NonUnit, b.get(), c.get_mut()).unwrap();
    c.assert_holds(&(&lower * &host_b));
    rig.blas.trsm(Side::Left, one, a.get(), Diagonal::NonUnit, c.get_mut()).unwrap();
    c.assert_holds(&host_b);
}

#[test]
fn blocked_routines_match_the_host_and_stay_in_bounds() {
    // In this child process each buffer gets an allocation of exactly its size, so the emulated GPU sees any access
    // past its end.
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        check_blocked_routines::<f32>(&mut Rig::new());
        check_blocked_routines::<num_complex::Complex64>(&mut Rig::new());
    });
}
