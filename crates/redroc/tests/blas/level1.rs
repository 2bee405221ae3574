//! Tests rocBLAS's level 1, the routines on vectors, against plain loops on the host.
//!
//! A rotation that rocBLAS constructs is checked against the equations that define it.
//!
//! The `Rig` makes host vectors of small integers, and `strided` uploads one with a given increment. `assert_holds`
//! compares a result with the host's, to within rounding, and checks that the gaps between its elements are unchanged.
//! `assert_close` compares two numbers, in single precision for every type.

use num_complex::Complex64 as Z;
use redroc::blas::{
    Amax, Amin, Asum, Axpy, CopyVector, Dot, ModifiedRotation, Nrm2, Real, Rot, Rotation, Rotg, Rotm, Rotmg, Scal, Swap,
};
use redroc_tests::assert_refused;

use crate::host::{Tested, Wide, assert_close, ran, scalars};
use crate::rig::Rig;

/// Each is a length, and the increments of `x` and `y`. A negative increment stores a vector backwards. Length 37 is
/// the contiguous case, and 261 is more elements than a workgroup's 256 threads.
const CASES: [(usize, isize, isize); 5] = [(0, 1, -2), (1, -5, 1), (37, 1, 1), (19, -2, 3), (261, 2, -1)];

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(updates_match_the_host, reductions_match_the_host, rotations_match_the_host);

pub fn updates_match_the_host<T: Tested>(rig: &mut Rig) {
    // Two arbitrary factors: α in the element type, and β in its real type.
    let alpha = scalars::<T>().0;
    let real = scalars::<T::Real>().1;
    for (n, incx, incy) in CASES {
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&host_x, incx);
        let mut y = rig.strided::<T>(&host_y, incy);
        rig.blas.axpy(alpha, x.get(), y.get_mut()).unwrap();
        let sum = host_x.times(alpha) + host_y;
        y.assert_holds(&sum);
        rig.blas.swap(x.get_mut(), y.get_mut()).unwrap();
        x.assert_holds(&sum);
        y.assert_holds(&host_x);
        rig.blas.scal(alpha, x.get_mut()).unwrap();
        x.assert_holds(&sum.times(alpha));
        rig.blas.scal_real(real, y.get_mut()).unwrap();
        y.assert_holds(&host_x.times(real));
        rig.blas.copy(x.get(), y.get_mut()).unwrap();
        y.assert_holds(&sum.times(alpha));
    }
}

pub fn reductions_match_the_host<T: Tested>(rig: &mut Rig) {
    // BLAS measures an element by |re| + |im|. Here that is a whole number, so it can be a sort key.
    let magnitude = |z: &Z| z.re.abs() + z.im.abs();
    for (n, incx, incy) in CASES {
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let x = rig.strided::<T>(&host_x, incx);
        let y = rig.strided::<T>(&host_y, incy);
        let Rig { blas, stream, .. } = &*rig;
        let dot = (&host_x.t() * &host_y).at(0, 0);
        let dotc = (&host_x.h() * &host_y).at(0, 0);
        let asum = Z::from(host_x.values.iter().map(magnitude).sum::<f64>());
        let nrm2 = (&host_x.h() * &host_x).at(0, 0).sqrt();

        // Of several equal extremes, the first in memory counts.
        let mut by_memory: Vec<usize> = if incx < 0 { (0..n).rev().collect() } else { (0..n).collect() };
        // `min_by_key` keeps the first of equal keys, where `max_by_key` would keep the last. So the key is negated.
        // The sort is stable, so it keeps the first of equal magnitudes in front too.
        let largest = by_memory.iter().copied().min_by_key(|&i| -magnitude(&host_x.values[i]) as i32);
        by_memory.sort_by_key(|&i| magnitude(&host_x.values[i]) as i32);
        let smallest = by_memory.first().copied();

        assert_close(blas.dot(x.get(), y.get()).unwrap().wide(), dot);
        assert_close(blas.dotc(x.get(), y.get()).unwrap().wide(), dotc);
        assert_close(blas.asum(x.get()).unwrap().wide(), asum);
        assert_close(blas.nrm2(x.get()).unwrap().wide(), nrm2);
        assert_eq!((blas.amax(x.get()).unwrap(), blas.amin(x.get()).unwrap()), (largest, smallest));

        // The same results, left on the GPU. Their buffers start with other values.
        let mut products = stream.clone_htod(&[scalars::<T>().0; 2]).unwrap();
        let mut norms = stream.clone_htod(&[scalars::<T::Real>().0; 2]).unwrap();
        let mut positions = stream.clone_htod(&[-1; 2]).unwrap();
        blas.dot_into(x.get(), y.get(), &mut products.slice_mut(..1).unwrap()).unwrap();
        blas.dotc_into(x.get(), y.get(), &mut products.slice_mut(1..).unwrap()).unwrap();
        blas.asum_into(x.get(), &mut norms.slice_mut(..1).unwrap()).unwrap();
        blas.nrm2_into(x.get(), &mut norms.slice_mut(1..).unwrap()).unwrap();
        let products = stream.clone_dtoh(&products).unwrap();
        let norms = stream.clone_dtoh(&norms).unwrap();
        let got = products.into_iter().map(T::wide).chain(norms.into_iter().map(Wide::wide));
        for (got, expected) in got.zip([dot, dotc, asum, nrm2]) {
            assert_close(got, expected);
        }

        // A position that stays on the GPU is refused for a vector that is stored backwards. `ran` asserts that redroc
        // gave `Unsupported` in that case, and that the call succeeded otherwise.
        let backwards = incx < 0 && n > 1;
        ran(blas.amax_one_based_into(x.get(), &mut positions.slice_mut(..1).unwrap()), backwards);
        if ran(blas.amin_one_based_into(x.get(), &mut positions.slice_mut(1..).unwrap()), backwards) {
            // These positions count from 1, and are 0 for an empty vector.
            let expected = [largest, smallest].map(|index| index.map_or(0, |index| index as i32 + 1));
            assert_eq!(stream.clone_dtoh(&positions).unwrap(), expected);
        }
    }
}

pub fn rotations_match_the_host<T: Tested>(rig: &mut Rig) {
    let (a, b) = scalars::<T>();
    // Either input is the larger, and either is zero. The rotation must be unitary, and take (a, b) to (r, 0).
    for (a, b) in [(a, b), (b, a), (a, T::zeroed()), (T::zeroed(), b)] {
        let (Rotation { c, s }, r) = rig.blas.rotg(a, b).unwrap();
        let c = c.wide();
        let s = s.wide();
        assert_close(c * c + s * s.conj(), Z::ONE);
        assert_close(c * a.wide() + s * b.wide(), r.wide());
        assert_close(c * b.wide() - s.conj() * a.wide(), Z::ZERO);
    }

    // `rot` applies whatever cosine and sine it is given, so these are small integers and not a true rotation.
    let c = scalars::<T::Real>().0;
    let s = b;
    for (n, incx, incy) in CASES {
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&host_x, incx);
        let mut y = rig.strided::<T>(&host_y, incy);
        rig.blas.rot(x.get_mut(), y.get_mut(), Rotation { c, s }).unwrap();
        x.assert_holds(&(host_x.times(c) + host_y.times(s)));
        y.assert_holds(&(host_y.times(c) + host_x.times(-s.wide().conj())));
    }
}

/// `rotmg` must give a matrix H that takes (x1, y1) to (x1', 0) and keeps the weighted length d1·x1² + d2·y1². `rotm`
/// must apply such a matrix.
pub fn modified_rotations<T: Real + Wide>(rig: &mut Rig) {
    // Each row is d1, d2, x1 and y1. A coordinate's weighted square is d1·x1² or d2·y1².
    for inputs in [
        // x1 has the larger weighted square.
        [2.0, 1.0, 3.0, 1.0],
        // y1 has the larger weighted square.
        [1.0, 2.0, 1.0, 3.0],
        // y1 is already zero.
        [2.0, 3.0, 1.0, 0.0],
        // Weights below 2⁻²², which redroc rescales.
        [1e-9, 1e-9, 3.0, 2.0],
        // Weights above 2²², which redroc rescales.
        [1e20, 1e18, 1.0, 30.0],
    ] {
        let [mut d1, mut d2, mut x1, y1] = inputs.map(T::from);
        let x = x1.wide();
        let y = y1.wide();
        let length = d1.wide() * x * x + d2.wide() * y * y;
        // `rotmg` overwrites the weights and `x1` with their new values. `.0` is the 2×2 matrix H, row by row.
        let h = rig.blas.rotmg(&mut d1, &mut d2, &mut x1, y1).unwrap().0.map(|row| row.map(T::wide));
        assert_close((h[0][0] * x + h[0][1] * y) / x1.wide(), Z::ONE);
        assert_close((h[1][0] * x + h[1][1] * y) / x1.wide(), Z::ZERO);
        // The weighted rows are orthogonal, so the matrix is a rotation.
        let terms = [0, 1].map(|j| h[0][j] * h[1][j] / f64::from(inputs[j]));
        // The terms must cancel. 1e-5 is a margin for the rounding errors in H, about 80 times `f32::EPSILON`.
        assert!((terms[0] + terms[1]).norm() <= 1e-5 * terms[0].norm());
        assert_close(d1.wide() * x1.wide() * x1.wide() / length, Z::ONE);
    }

    let [mut d1, mut d2, mut x1] = [1.0, f32::INFINITY, 1.0].map(T::from);
    assert_refused(rig.blas.rotmg(&mut d1, &mut d2, &mut x1, T::from(1.0)), &["rotmg", "`d2`"]);

    let h = [[2.0, -1.0], [3.0, 5.0]].map(|row| row.map(T::from));
    for (n, incx, incy) in CASES {
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let mut x = rig.strided::<T>(&host_x, incx);
        let mut y = rig.strided::<T>(&host_y, incy);
        rig.blas.rotm(x.get_mut(), y.get_mut(), ModifiedRotation(h)).unwrap();
        x.assert_holds(&(host_x.times(h[0][0]) + host_y.times(h[0][1])));
        y.assert_holds(&(host_x.times(h[1][0]) + host_y.times(h[1][1])));
    }
}

#[test]
fn modified_rotations_match_the_host() {
    modified_rotations::<f32>(&mut Rig::new());
    modified_rotations::<f64>(&mut Rig::new());
}
