//! Routines on vectors.

use num_complex::Complex64 as Z;
use redroc::blas::{
    Amax, Amin, Asum, Axpy, CopyVector, Dot, ModifiedRotation, Nrm2, Real, Rot, Rotation, Rotg, Rotm, Rotmg, Scal, Swap,
};
use redroc_tests::assert_refused;

use crate::host::{Number, Rig, Tested, assert_close, ran, scalars};

/// Lengths, and the increments of `x` and `y`.
const CASES: [(usize, isize, isize); 5] = [(0, 1, -2), (1, -5, 1), (37, 1, 1), (19, -2, 3), (261, 2, -1)];

for_each_type!(updates_match_the_host, reductions_match_the_host, rotations_match_the_host);

pub fn updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let alpha = scalars::<T>().0;
    let real = scalars::<T::Real>().1;
    for (n, incx, incy) in CASES {
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&hx, incx);
        let mut y = rig.strided::<T>(&hy, incy);
        rig.blas.axpy(alpha, x.get(), y.get_mut()).unwrap();
        let sum = hx.times(alpha) + hy;
        y.assert_holds(&sum);
        rig.blas.swap(x.get_mut(), y.get_mut()).unwrap();
        x.assert_holds(&sum);
        y.assert_holds(&hx);
        rig.blas.scal(alpha, x.get_mut()).unwrap();
        x.assert_holds(&sum.times(alpha));
        rig.blas.scal_real(real, y.get_mut()).unwrap();
        y.assert_holds(&hx.times(real));
        rig.blas.copy(x.get(), y.get_mut()).unwrap();
        y.assert_holds(&sum.times(alpha));
    }
}

pub fn reductions_match_the_host<T: Tested>(rig: &mut Rig) {
    let magnitude = |z: &Z| z.re.abs() + z.im.abs();
    for (n, incx, incy) in CASES {
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let x = rig.strided::<T>(&hx, incx);
        let y = rig.strided::<T>(&hy, incy);
        let Rig { blas, stream, .. } = &*rig;
        let dot = (&hx.t() * &hy).at(0, 0);
        let dotc = (&hx.h() * &hy).at(0, 0);
        let asum = Z::from(hx.values.iter().map(magnitude).sum::<f64>());
        let nrm2 = (&hx.h() * &hx).at(0, 0).sqrt();
        let mut by_memory: Vec<usize> = if incx < 0 { (0..n).rev().collect() } else { (0..n).collect() };
        let largest = by_memory.iter().copied().min_by_key(|&i| -magnitude(&hx.values[i]) as i32);
        by_memory.sort_by_key(|&i| magnitude(&hx.values[i]) as i32);
        let smallest = by_memory.first().copied();

        assert_close(blas.dot(x.get(), y.get()).unwrap().wide(), dot);
        assert_close(blas.dotc(x.get(), y.get()).unwrap().wide(), dotc);
        assert_close(blas.asum(x.get()).unwrap().wide(), asum);
        assert_close(blas.nrm2(x.get()).unwrap().wide(), nrm2);
        assert_eq!((blas.amax(x.get()).unwrap(), blas.amin(x.get()).unwrap()), (largest, smallest));

        let mut products = stream.clone_htod(&[scalars::<T>().0; 2]).unwrap();
        let mut norms = stream.clone_htod(&[scalars::<T::Real>().0; 2]).unwrap();
        let mut positions = stream.clone_htod(&[-1; 2]).unwrap();
        blas.dot_into(x.get(), y.get(), &mut products.slice_mut(..1).unwrap()).unwrap();
        blas.dotc_into(x.get(), y.get(), &mut products.slice_mut(1..).unwrap()).unwrap();
        blas.asum_into(x.get(), &mut norms.slice_mut(..1).unwrap()).unwrap();
        blas.nrm2_into(x.get(), &mut norms.slice_mut(1..).unwrap()).unwrap();
        let products = stream.clone_dtoh(&products).unwrap();
        let norms = stream.clone_dtoh(&norms).unwrap();
        let got = products.into_iter().map(T::wide).chain(norms.into_iter().map(Number::wide));
        got.zip([dot, dotc, asum, nrm2]).for_each(|(got, expected)| assert_close(got, expected));
        let backwards = incx < 0 && n > 1;
        ran(blas.amax_one_based_into(x.get(), &mut positions.slice_mut(..1).unwrap()), backwards);
        if ran(blas.amin_one_based_into(x.get(), &mut positions.slice_mut(1..).unwrap()), backwards) {
            let expected = [largest, smallest].map(|index| index.map_or(0, |index| index as i32 + 1));
            assert_eq!(stream.clone_dtoh(&positions).unwrap(), expected);
        }
    }
}

pub fn rotations_match_the_host<T: Tested>(rig: &mut Rig) {
    let (a, b) = scalars::<T>();
    for (a, b) in [(a, b), (b, a), (a, T::zeroed()), (T::zeroed(), b)] {
        let (Rotation { c, s }, r) = rig.blas.rotg(a, b).unwrap();
        let c = c.wide();
        let s = s.wide();
        assert_close(c * c + s * s.conj(), Z::ONE);
        assert_close(c * a.wide() + s * b.wide(), r.wide());
        assert_close(c * b.wide() - s.conj() * a.wide(), Z::ZERO);
    }
    let c = scalars::<T::Real>().0;
    let s = b;
    for (n, incx, incy) in CASES {
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&hx, incx);
        let mut y = rig.strided::<T>(&hy, incy);
        rig.blas.rot(x.get_mut(), y.get_mut(), Rotation { c, s }).unwrap();
        x.assert_holds(&(hx.times(c) + hy.times(s)));
        y.assert_holds(&(hy.times(c) + hx.times(-s.wide().conj())));
    }
}

pub fn modified_rotations<T: Real + Number>(rig: &mut Rig) {
    for inputs in [
        [2.0, 1.0, 3.0, 1.0],
        [1.0, 2.0, 1.0, 3.0],
        [2.0, 3.0, 1.0, 0.0],
        [1e-9, 1e-9, 3.0, 2.0],
        [1e20, 1e18, 1.0, 30.0],
    ] {
        let [mut d1, mut d2, mut x1, y1] = inputs.map(T::from);
        let x = x1.wide();
        let y = y1.wide();
        let length = d1.wide() * x * x + d2.wide() * y * y;
        let h = rig.blas.rotmg(&mut d1, &mut d2, &mut x1, y1).unwrap().0.map(|row| row.map(T::wide));
        assert_close((h[0][0] * x + h[0][1] * y) / x1.wide(), Z::ONE);
        assert_close((h[1][0] * x + h[1][1] * y) / x1.wide(), Z::ZERO);
        // The weighted rows are orthogonal, so the matrix is a rotation.
        let terms = [0, 1].map(|j| h[0][j] * h[1][j] / f64::from(inputs[j]));
        assert!((terms[0] + terms[1]).norm() <= 1e-5 * terms[0].norm());
        assert_close(d1.wide() * x1.wide() * x1.wide() / length, Z::ONE);
    }
    let [mut d1, mut d2, mut x1] = [1.0, f32::INFINITY, 1.0].map(T::from);
    assert_refused(rig.blas.rotmg(&mut d1, &mut d2, &mut x1, T::from(1.0)), &["rotmg", "`d2`"]);

    let h = [[2.0, -1.0], [3.0, 5.0]].map(|row| row.map(T::from));
    for (n, incx, incy) in CASES {
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&hx, incx);
        let mut y = rig.strided::<T>(&hy, incy);
        rig.blas.rotm(x.get_mut(), y.get_mut(), ModifiedRotation(h)).unwrap();
        x.assert_holds(&(hx.times(h[0][0]) + hy.times(h[0][1])));
        y.assert_holds(&(hx.times(h[1][0]) + hy.times(h[1][1])));
    }
}

#[test]
fn modified_rotations_match_the_host() {
    modified_rotations::<f32>(&mut Rig::new());
    modified_rotations::<f64>(&mut Rig::new());
}
