//! This is part of the tests of `redroc::blas`, which wraps rocBLAS, AMD's GPU library of dense linear algebra.
//!
//! Sizes at which rocBLAS splits its work into blocks and takes workspace, against plain loops on the host.
//!
//! The `direct` allocator gives each buffer an allocation of exactly its size, so the emulator sees any access past its
//! end. (The emulator is the software GPU that runs these tests.) `isolated` selects that allocator in a child process.
//!
//! A `Rig` holds a rocBLAS handle and a seeded generator. Its `random` makes a `Host` matrix of small integers, and
//! `vector`, `matrix` and the like upload one with gaps between its elements. The increment or leading dimension is
//! random, and an increment may be negative. `scalars` gives a fixed α and β.
//!
//! `assert_holds` downloads an operand, and compares it with a host matrix that it first rounds to the element type.
//! Each element must be within `tolerance·(1 + |expected|)`, with 1e-12 in double precision and 2e-5 otherwise, so a
//! NaN fails. Both are margins for the few results that are not exact. Only stored elements are compared: the gaps, and
//! all outside a stored triangle or band, must still hold their padding. `rig.triangular(n, fill, k)` is a
//! well-conditioned host matrix with `k` diagonals beside the main one.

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

    // Each solve must undo the product before it.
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
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        check_blocked_routines::<f32>(&mut Rig::new());
        check_blocked_routines::<num_complex::Complex64>(&mut Rig::new());
    });
}
