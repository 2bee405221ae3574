//! How the sweep over awkward data checks each rocBLAS routine, in a function named after it.
//!
//! Each takes its operands from the [`Case`], uploads them, calls the routine, and compares the result with the
//! routine's definition, written as an [`Exact`] expression. That also bounds the error: a few ε for each rounded
//! operation, times the sum of the terms' magnitudes. Where the expected value is not finite, the result must not be
//! either.
//!
//! `case.operands` makes the α, β and matrices of α·first·second + β·output, for one kind of awkward data such as an
//! extreme scale or a NaN. `case.op`, `side`, `fill` and `diagonal` are chosen at random.
//!
//! Whatever a routine must not read is NaN: padding, a unit diagonal, and an output that it must only write. In an
//! expression, a zero factor stands for an element that is not read, and so cancels even a NaN.

use num_complex::Complex64 as Z;
use redroc::blas::{
    Asum, Axpy, Banded, CopyVector, Dot, Gbmv, Geam, Gemm, GemmEx, Gemv, Ger, Hemm, Hemv, Her, Her2, Her2k, Herk,
    MixedInput, ModifiedRotation, Real, Rot, Rotation, Rotm, Scal, Side, Swap, Symm, Symv, Syr, Syr2, Syr2k, Syrk,
    Trmm, Trmv, Trsm, Trsv,
};
use redroc::matrix::Order::{ColMajor, RowMajor};
use redroc_tests::awkward::Format;

use super::case::{BAND_WIDTH, Case, SHORT_SIDE, to_host};
use crate::common::exact::Exact;
use crate::common::operands::Data;
use crate::host::{Op, STORAGE_ORDERS, Tested, Wide};
use crate::rig::{Device, Storage, TriangleShape};

pub fn axpy_and_scal<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&to_host(&x));
    let mut device_y = case.rig.vector::<T>(&to_host(&y));
    case.rig.blas.axpy(alpha, device_x.get(), device_y.get_mut()).unwrap();
    case.check(&device_y, &x.times(alpha).plus(&y));

    // Unlike the others, `scal` does multiply by a zero α. `x` is all NaN then, and so stays as it is.
    let scaled = |factor: Z| if factor == Z::ZERO { x.clone() } else { x.times(factor) };
    let real: T::Real = case.operands.alpha();
    case.rig.blas.copy(device_x.get(), device_y.get_mut()).unwrap();
    case.rig.blas.scal(alpha, device_x.get_mut()).unwrap();
    case.rig.blas.scal_real(real, device_y.get_mut()).unwrap();
    case.rig.blas.swap(device_x.get_mut(), device_y.get_mut()).unwrap();
    // Both vectors were copies of `x` before they were scaled. The swap has exchanged the two results.
    case.check(&device_y, &scaled(alpha.wide()));
    case.check(&device_x, &scaled(real.wide()));
}

pub fn dot_and_asum<T: Tested>(case: &mut Case) {
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let device_y = case.rig.vector::<T>(&to_host(&y));
    case.check_value(case.rig.blas.dot(device_x.get(), device_y.get()).unwrap(), &x.t().product(&y));
    case.check_value(case.rig.blas.dotc(device_x.get(), device_y.get()).unwrap(), &x.h().product(&y));
    let magnitudes = x.map(|_, _, value| value.l1_norm().into());
    case.check_value(
        case.rig.blas.asum(device_x.get()).unwrap(),
        &Exact::new(1, case.n, |_, _| Z::ONE).product(&magnitudes),
    );
}

pub fn rot<T: Tested>(case: &mut Case) {
    // 0.6² + 0.64² + 0.48² = 1, so for complex types this is a true rotation.
    let c = T::Real::narrow(0.6.into());
    let s = T::narrow(Z::new(0.64, 0.48));
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&to_host(&x));
    let mut device_y = case.rig.vector::<T>(&to_host(&y));
    case.rig.blas.rot(device_x.get_mut(), device_y.get_mut(), Rotation { c, s }).unwrap();
    case.check(&device_x, &x.times(c).plus(&y.times(s)));
    case.check(&device_y, &y.times(c).plus(&x.times(-s.wide().conj())));
}

pub fn rotm<R: Real + Wide>(case: &mut Case) {
    let h = [[2.0, -1.0], [0.75, 0.5]].map(|row| row.map(R::from));
    let x = case.operands.first::<R>(case.n, 1);
    let y = case.operands.output::<R>(case.n, 1);
    let mut device_x = case.rig.vector::<R>(&to_host(&x));
    let mut device_y = case.rig.vector::<R>(&to_host(&y));
    case.rig.blas.rotm(device_x.get_mut(), device_y.get_mut(), ModifiedRotation(h)).unwrap();
    case.check(&device_x, &x.times(h[0][0]).plus(&y.times(h[0][1])));
    case.check(&device_y, &x.times(h[1][0]).plus(&y.times(h[1][1])));
}

/// `gemv`, or `gbmv` if `banded`.
pub fn gemv<T: Tested>(case: &mut Case, banded: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    let x = case.operands.second::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let mut device_y = case.rig.vector::<T>(&to_host(&y));
    // A band has an arbitrary two diagonals below the main one, and another number above it.
    let a = if banded { a.band(2, BAND_WIDTH) } else { a };
    if banded {
        let device_a = case.rig.banded::<T>(&to_host(&a), (2, BAND_WIDTH), ColMajor);
        let band = Banded::new(&device_a.buffer, device_a.shape).unwrap();
        let band = case.op.pick(band, band.t(), band.h());
        case.rig.blas.gbmv(alpha, band, device_x.get(), beta, device_y.get_mut()).unwrap();
    } else {
        let device_a = case.rig.matrix::<T>(&to_host(&a), ColMajor);
        case.rig.blas.gemv(alpha, device_a.op(case.op), device_x.get(), beta, device_y.get_mut()).unwrap();
    }
    case.check(&device_y, &case.op(&a).product(&x).times(alpha).plus(&y.times(beta)));
}

/// `symv` or `hemv`. The storage selects their banded and packed forms, as it does for the routines below.
pub fn symv<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    // The host gets the whole symmetric or Hermitian matrix, and the device one triangle of it.
    let (a, device_a) = case.mirrored::<T>(&a, storage, hermitian);
    let x = case.operands.second::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let mut device_y = case.rig.vector::<T>(&to_host(&y));
    if hermitian {
        case.rig.blas.hemv(alpha, device_a.get(), device_x.get(), beta, device_y.get_mut()).unwrap();
    } else {
        case.rig.blas.symv(alpha, device_a.get(), device_x.get(), beta, device_y.get_mut()).unwrap();
    }
    case.check(&device_y, &a.product(&x).times(alpha).plus(&y.times(beta)));
}

pub fn ger<T: Tested>(case: &mut Case, conjugated: bool) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let a = case.operands.output::<T>(case.n, case.n);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let device_y = case.rig.vector::<T>(&to_host(&y));
    let mut device_a = case.rig.matrix::<T>(&to_host(&a), ColMajor);
    if conjugated {
        case.rig.blas.gerc(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    } else {
        case.rig.blas.ger(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    }
    case.check(&device_a, &x.product(&if conjugated { y.h() } else { y.t() }).times(alpha).plus(&a));
}

/// α·a·bᵀ + α·b·aᵀ, or its Hermitian form.
fn rank_two(alpha: impl Wide, a: &Exact, b: &Exact, hermitian: bool) -> Exact {
    let term = a.product(&if hermitian { b.h() } else { b.t() }).times(alpha);
    term.plus(&if hermitian { term.h() } else { term.t() })
}

/// The matrix that a rank-one or rank-two update adds to, on the host and on the device. `mirrored` gives a Hermitian
/// diagonal imaginary parts, which an update clears. With a zero α the update does nothing, so those imaginary parts
/// are left out.
fn output_to_update<T: Tested>(
    case: &mut Case,
    storage: Storage,
    hermitian: bool,
) -> (Exact, Device<T, TriangleShape>) {
    let a = case.operands.output::<T>(case.n, case.n);
    if hermitian && case.operands.data == Data::ZeroAlpha {
        return (a.hermitian(), case.rig.triangle(&to_host(&a.hermitian()), storage, case.fill, ColMajor));
    }
    case.mirrored(&a, storage, hermitian)
}

pub fn syr<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    // `x` is multiplied by itself, so it gets the square root of the data's scale.
    let x = case.operands.root::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let (a, mut device_a) = output_to_update::<T>(case, storage, hermitian);
    if hermitian {
        let alpha: T::Real = case.operands.alpha();
        case.rig.blas.her(alpha, device_x.get(), device_a.get_mut()).unwrap();
        case.check(&device_a, &x.product(&x.h()).times(alpha).plus(&a));
    } else {
        let alpha: T = case.operands.alpha();
        case.rig.blas.syr(alpha, device_x.get(), device_a.get_mut()).unwrap();
        case.check(&device_a, &x.product(&x.t()).times(alpha).plus(&a));
    }
}

pub fn syr2<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&to_host(&x));
    let device_y = case.rig.vector::<T>(&to_host(&y));
    let (a, mut device_a) = output_to_update::<T>(case, storage, hermitian);
    if hermitian {
        case.rig.blas.her2(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    } else {
        case.rig.blas.syr2(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    }
    case.check(&device_a, &rank_two(alpha, &x, &y, hermitian).plus(&a));
}

pub fn trmv<T: Tested>(case: &mut Case, storage: Storage) {
    // The triangle is diagonally dominant. `a` has `case.op` applied already, and `device_a` does not.
    let (a, device_a) = case.triangular::<T>(storage);
    let x = case.operands.second::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&to_host(&x));
    case.rig.blas.trmv(device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    case.check(&device_x, &a.product(&x));
}

pub fn trsv<T: Tested>(case: &mut Case, storage: Storage) {
    let (a, device_a) = case.triangular::<T>(storage);
    let b = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&to_host(&b));
    case.rig.blas.trsv(device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    case.check(&device_x, &a.solve(&b));
}

pub fn geam<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    let b = case.operands.output::<T>(case.n, case.n);
    let device_a = case.rig.matrix::<T>(&to_host(&a), ColMajor);
    let device_b = case.rig.matrix::<T>(&to_host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&to_host(&b.map(|_, _, _| f64::NAN.into())), ColMajor);
    case.rig.blas.geam(alpha, device_a.op(case.op), beta, device_b.get(), device_c.get_mut()).unwrap();
    case.check(&device_c, &case.op(&a).times(alpha).plus(&b.times(beta)));
}

/// With a batch, the members of `a` and `c` are stacked, and share `b`.
pub fn gemm<T: Tested>(case: &mut Case, batch: usize) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    // `n` × `SHORT_SIDE` if `case.side` is the left, and the other way round otherwise.
    let (rows, cols) = case.other_shape();
    let a = case.operands.first::<T>(batch * rows, case.n);
    let b = case.operands.second::<T>(case.n, cols);
    let c = case.operands.output::<T>(batch * rows, cols);
    let order = case.rig.pick(&STORAGE_ORDERS);
    let device_a = case.rig.batch::<T>(&to_host(&a), batch, order);
    // `b` is stored with the operation applied. `gemm` applies it again, which undoes it.
    let device_b = case.rig.matrix::<T>(&to_host(&case.op(&b)), ColMajor);
    let mut device_c = case.rig.batch::<T>(&to_host(&c), batch, ColMajor);
    case.rig.blas.gemm(alpha, device_a.get(), device_b.op(case.op), beta, device_c.get_mut()).unwrap();
    case.check(&device_c, &a.product(&b).times(alpha).plus(&c.times(beta)));
}

pub fn gemm_ex<I: MixedInput<O, Compute = f32> + Wide, O: Wide>(case: &mut Case) {
    let alpha: f32 = case.operands.alpha();
    let beta: f32 = case.operands.beta();
    let (rows, cols) = case.other_shape();
    let a = case.operands.first::<I>(rows, case.n);
    let b = case.operands.second::<I>(case.n, cols);
    let c = case.operands.output::<O>(rows, cols);
    let order_a = case.rig.pick(&STORAGE_ORDERS);
    let order_b = case.rig.pick(&STORAGE_ORDERS);
    let device_a = case.rig.matrix::<I>(&to_host(&a), order_a);
    let device_b = case.rig.matrix::<I>(&to_host(&b), order_b);
    let mut device_c = case.rig.matrix::<O>(&to_host(&c), ColMajor);
    case.rig.blas.gemm_ex(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    // The result is rounded to `O`, which is `f32` or the inputs' own type.
    let format = if size_of::<O>() == 4 { Format::F32 } else { case.operands.format };
    a.product(&b).times(alpha).plus(&c.times(beta)).assert_admits(device_c.elements(), format);
}

pub fn symm<T: Tested>(case: &mut Case, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let (rows, cols) = case.other_shape();
    let a = case.operands.first::<T>(case.n, case.n);
    let (a, device_a) = case.mirrored::<T>(&a, Storage::Full, hermitian);
    let b = case.operands.second::<T>(rows, cols);
    let c = case.operands.output::<T>(rows, cols);
    let device_b = case.rig.matrix::<T>(&to_host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&to_host(&c), ColMajor);
    if hermitian {
        case.rig.blas.hemm(case.side, alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    } else {
        case.rig.blas.symm(case.side, alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    }
    // `product` puts the square matrix on `case.side`.
    case.check(&device_c, &case.product(&a, &b).times(alpha).plus(&c.times(beta)));
}

pub fn syrk<T: Tested>(case: &mut Case, hermitian: bool) {
    let a = case.operands.root::<T>(case.n, SHORT_SIDE);
    let c = case.operands.output::<T>(case.n, case.n);
    let (c, mut device_c) = case.mirrored::<T>(&c, Storage::Full, hermitian);
    // `a` is passed as it is or transposed: by `Op::H` for `herk`, and by its storage order for `syrk`.
    let is_plain = case.op == Op::N;
    if hermitian {
        let alpha: T::Real = case.operands.alpha();
        let beta: T::Real = case.operands.beta();
        let device_a = case.rig.matrix::<T>(&to_host(&if is_plain { a.clone() } else { a.h() }), ColMajor);
        case.rig.blas.herk(alpha, device_a.op(if is_plain { Op::N } else { Op::H }), beta, device_c.get_mut()).unwrap();
        case.check(&device_c, &a.product(&a.h()).times(alpha).plus(&c.times(beta)));
    } else {
        let alpha: T = case.operands.alpha();
        let beta: T = case.operands.beta();
        let device_a = case.rig.matrix::<T>(&to_host(&a), if is_plain { RowMajor } else { ColMajor });
        case.rig.blas.syrk(alpha, device_a.get(), beta, device_c.get_mut()).unwrap();
        case.check(&device_c, &a.product(&a.t()).times(alpha).plus(&c.times(beta)));
    }
}

pub fn syr2k<T: Tested>(case: &mut Case, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let a = case.operands.first::<T>(case.n, SHORT_SIDE);
    let b = case.operands.second::<T>(case.n, SHORT_SIDE);
    let c = case.operands.output::<T>(case.n, case.n);
    let (c, mut device_c) = case.mirrored::<T>(&c, Storage::Full, hermitian);
    let device_a = case.rig.matrix::<T>(&to_host(&a), ColMajor);
    let device_b = case.rig.matrix::<T>(&to_host(&b), ColMajor);
    let scaled_c = if hermitian {
        let beta: T::Real = case.operands.beta();
        case.rig.blas.her2k(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
        c.times(beta)
    } else {
        let beta: T = case.operands.beta();
        case.rig.blas.syr2k(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
        c.times(beta)
    };
    case.check(&device_c, &rank_two(alpha, &a, &b, hermitian).plus(&scaled_c));
}

pub fn trmm<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let (rows, cols) = case.other_shape();
    let (a, device_a) = case.triangular::<T>(Storage::Full);
    let b = case.operands.second::<T>(rows, cols);
    let device_b = case.rig.matrix::<T>(&to_host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&to_host(&b.map(|_, _, _| f64::NAN.into())), ColMajor);
    let triangle = device_a.op(case.op);
    case.rig.blas.trmm(case.side, alpha, triangle, case.diagonal, device_b.get(), device_c.get_mut()).unwrap();
    // This check lets a NaN spread along a column or row of the result in which some value is rightly not finite.
    case.check_by_lines(&device_c, &case.product(&a, &b).times(alpha));
}

pub fn trsm<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let (rows, cols) = case.other_shape();
    let (a, device_a) = case.triangular::<T>(Storage::Full);
    let b = case.operands.output::<T>(rows, cols);
    let mut device_x = case.rig.matrix::<T>(&to_host(&b), ColMajor);
    case.rig.blas.trsm(case.side, alpha, device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    // XA = B is AᵀXᵀ = Bᵀ.
    let x = if case.side == Side::Left { a.solve(&b) } else { a.t().solve(&b.t()).t() };
    case.check_by_lines(&device_x, &x.times(alpha));
}
