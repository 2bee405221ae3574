//! Sizes at which rocBLAS splits its work into blocks and takes workspace, in buffers with no slack.

use redroc::blas::{Amax, Diagonal, Dot, Fill, Gemm, Gemv, Hemv, Herk, Side, Trmm, Trmv, Trsm, Trsv};
use redroc::matrix::Order::ColMajor;
use redroc_tests::isolated;

use crate::host::{Rig, Storage, Tested, scalars};

fn blocked<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let real = scalars::<T::Real>().0;
    let (n, k) = (133, 35);
    let long = rig.random::<T>(9001, 1).map(|i, _, value| if i == 8765 { 9.0.into() } else { value });
    let x = rig.strided::<T>(&long, -2);
    assert_eq!(rig.blas.dotc(x.get(), x.get()).unwrap().wide(), (&long.h() * &long).at(0, 0));
    assert_eq!(rig.blas.amax(x.get()).unwrap(), Some(8765));

    let half = rig.random::<T>(n, n);
    let hb = rig.random::<T>(n, k);
    let hx = rig.random::<T>(n, 1);
    let a = rig.matrix::<T>(&half, ColMajor);
    let b = rig.matrix(&hb, ColMajor);
    let mut c = rig.matrix(&hb, ColMajor);
    rig.blas.gemm(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
    c.assert_holds(&((&half * &hb).times(alpha) + hb.times(beta)));
    let x = rig.vector(&hx);
    let mut y = rig.vector(&hx);
    rig.blas.gemv(alpha, a.get().h(), x.get(), beta, y.get_mut()).unwrap();
    y.assert_holds(&((&half.h() * &hx).times(alpha) + hx.times(beta)));

    let hermitian = half.h() + half;
    let mut a = rig.triangle::<T>(&hermitian, Storage::Full, Fill::Upper, ColMajor);
    let mut y = rig.vector(&hx);
    rig.blas.hemv(alpha, a.get(), x.get(), beta, y.get_mut()).unwrap();
    y.assert_holds(&((&hermitian * &hx).times(alpha) + hx.times(beta)));
    rig.blas.herk(real, b.get(), real, a.get_mut()).unwrap();
    a.assert_holds(&(&hb * &hb.h() + hermitian).times(real));

    let lower = rig.triangular::<T>(n, Fill::Lower, n);
    let a = rig.triangle::<T>(&lower, Storage::Full, Fill::Lower, ColMajor);
    let mut x = rig.vector(&hx);
    rig.blas.trmv(a.get(), Diagonal::NonUnit, x.get_mut()).unwrap();
    x.assert_holds(&(&lower * &hx));
    rig.blas.trsv(a.get(), Diagonal::NonUnit, x.get_mut()).unwrap();
    x.assert_holds(&hx);
    let one = T::narrow(1.0.into());
    rig.blas.trmm(Side::Left, one, a.get(), Diagonal::NonUnit, b.get(), c.get_mut()).unwrap();
    c.assert_holds(&(&lower * &hb));
    rig.blas.trsm(Side::Left, one, a.get(), Diagonal::NonUnit, c.get_mut()).unwrap();
    c.assert_holds(&hb);
}

#[test]
fn blocked_routines_match_the_host_and_stay_in_bounds() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        blocked::<f32>(&mut Rig::new());
        blocked::<num_complex::Complex64>(&mut Rig::new());
    });
}
