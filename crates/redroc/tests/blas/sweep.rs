//! Every routine that multiplies, adds or solves, on every kind of awkward [`Data`].
//!
//! All that a routine must not read is NaN: padding, the other triangle and a unit diagonal. A Hermitian
//! diagonal has imaginary parts to ignore. A NaN or an infinity in an operand must reach the results that depend
//! on it, and except in `trmm` and `trsm` no others.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64 as Z};
use redroc::blas::{
    Asum, Axpy, Banded, CopyVector, Diagonal, Dot, Fill, Gbmv, Geam, Gemm, GemmEx, Gemv, Ger, Hemm, Hemv, Her, Her2,
    Her2k, Herk, MixedInput, ModifiedRotation, Real, Rot, Rotation, Rotm, Scal, Side, Swap, Symm, Symv, Syr, Syr2,
    Syr2k, Syrk, Trmm, Trmv, Trsm, Trsv,
};
use redroc::matrix::Layout;
use redroc::matrix::Order::ColMajor;
use redroc_tests::awkward::{Format, ORDERS};

use crate::common::exact::Exact;
use crate::common::findings::{Findings, format_of};
use crate::common::operands::{Data, Operands};
use crate::host::{Device, FILLS, Half, Host, Number, Op, Rig, Storage, Tested};

/// The diagonals beside the main one in a banded matrix.
const WIDTH: usize = 5;
/// The other dimension of a matrix that is not square.
const OTHER: usize = 7;

/// One call's data, and the choices that are made for it at random.
struct Case<'a> {
    rig: &'a mut Rig,
    operands: Operands,
    n: usize,
    fill: Fill,
    op: Op,
    side: Side,
    diagonal: Diagonal,
}

type Routine = (&'static str, fn(&mut Case));

fn host(matrix: &Exact) -> Host {
    Host::new(matrix.rows, matrix.cols, |i, j| matrix.at(i, j))
}

impl Case<'_> {
    #[track_caller]
    fn check<T: Number, Shape: std::fmt::Debug>(&self, result: &Device<T, Shape>, expected: &Exact) {
        expected.assert_admits(result.elements(), self.operands.format);
    }

    #[track_caller]
    fn check_value(&self, value: impl Number, expected: &Exact) {
        expected.assert_admits([(0, 0, value)], self.operands.format);
    }

    /// Blocked triangular routines multiply by the zeros of the other triangle. So a column of the result, or
    /// from the right a row, may be NaN throughout if any of it is not finite.
    #[track_caller]
    fn check_by_lines<T: Number>(&self, result: &Device<T, Layout>, expected: &Exact) {
        let line = |i: usize, j: usize| if self.side == Side::Left { j } else { i };
        let mut elements = result.elements();
        let spoilt: Vec<usize> = elements
            .iter()
            .filter(|(i, j, _)| !expected.at(*i, *j).is_finite())
            .map(|(i, j, _)| line(*i, *j))
            .collect();
        elements.retain(|&(i, j, got)| !(got.wide().is_nan() && spoilt.contains(&line(i, j))));
        expected.assert_admits(elements, self.operands.format);
    }

    fn op(&self, matrix: &Exact) -> Exact {
        self.op.pick(matrix.clone(), matrix.t(), matrix.h())
    }

    /// `square` times `other`, on this case's side.
    fn product(&self, square: &Exact, other: &Exact) -> Exact {
        if self.side == Side::Left { square.product(other) } else { other.product(square) }
    }

    /// The shape of what a square matrix multiplies.
    fn beside(&self) -> (usize, usize) {
        if self.side == Side::Left { (self.n, OTHER) } else { (OTHER, self.n) }
    }

    /// A symmetric or Hermitian matrix from the lower triangle of `matrix`, and one triangle of it on the device.
    fn mirrored<T: Number>(&mut self, matrix: &Exact, storage: Storage, hermitian: bool) -> (Exact, Device<T, Half>) {
        let width = if let Storage::Banded(width) = storage { width } else { self.n };
        let whole = if hermitian { matrix.hermitian() } else { matrix.symmetric() }.band(width, width);
        let stored = whole.map(|i, j, value| if hermitian && i == j { Z::new(value.re, value.re) } else { value });
        (whole, self.rig.triangle(&host(&stored), storage, self.fill, ColMajor))
    }

    /// A well-conditioned triangular matrix after this case's operation, and the matrix itself on the device.
    fn triangular<T: Number>(&mut self, storage: Storage) -> (Exact, Device<T, Half>) {
        let width = if let Storage::Banded(width) = storage { width } else { self.n };
        let full = self.operands.first::<T>(self.n, self.n).dominant();
        let triangle = if self.fill == Fill::Lower { full.band(width, 0) } else { full.band(0, width) };
        let is_unit = self.diagonal == Diagonal::Unit;
        let with_diagonal = |unit: f64| triangle.map(|i, j, value| if is_unit && i == j { unit.into() } else { value });
        let device = self.rig.triangle(&host(&with_diagonal(f64::NAN)), storage, self.fill, ColMajor);
        (self.op(&with_diagonal(1.0)), device)
    }
}

fn axpy_and_scal<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&host(&x));
    let mut device_y = case.rig.vector::<T>(&host(&y));
    case.rig.blas.axpy(alpha, device_x.get(), device_y.get_mut()).unwrap();
    case.check(&device_y, &x.times(alpha).plus(&y));

    // Unlike the others, `scal` does multiply by a zero α.
    let scaled = |factor: Z| if factor == Z::ZERO { x.clone() } else { x.times(factor) };
    let real: T::Real = case.operands.alpha();
    case.rig.blas.copy(device_x.get(), device_y.get_mut()).unwrap();
    case.rig.blas.scal(alpha, device_x.get_mut()).unwrap();
    case.rig.blas.scal_real(real, device_y.get_mut()).unwrap();
    case.rig.blas.swap(device_x.get_mut(), device_y.get_mut()).unwrap();
    case.check(&device_y, &scaled(alpha.wide()));
    case.check(&device_x, &scaled(real.wide()));
}

fn dot_and_asum<T: Tested>(case: &mut Case) {
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&host(&x));
    let device_y = case.rig.vector::<T>(&host(&y));
    case.check_value(case.rig.blas.dot(device_x.get(), device_y.get()).unwrap(), &x.t().product(&y));
    case.check_value(case.rig.blas.dotc(device_x.get(), device_y.get()).unwrap(), &x.h().product(&y));
    let magnitudes = x.map(|_, _, value| value.l1_norm().into());
    case.check_value(
        case.rig.blas.asum(device_x.get()).unwrap(),
        &Exact::new(1, case.n, |_, _| Z::ONE).product(&magnitudes),
    );
}

fn rot<T: Tested>(case: &mut Case) {
    let c = T::Real::narrow(0.6.into());
    let s = T::narrow(Z::new(0.64, 0.48));
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&host(&x));
    let mut device_y = case.rig.vector::<T>(&host(&y));
    case.rig.blas.rot(device_x.get_mut(), device_y.get_mut(), Rotation { c, s }).unwrap();
    case.check(&device_x, &x.times(c).plus(&y.times(s)));
    case.check(&device_y, &y.times(c).plus(&x.times(-s.wide().conj())));
}

fn rotm<R: Real + Number>(case: &mut Case) {
    let h = [[2.0, -1.0], [0.75, 0.5]].map(|row| row.map(R::from));
    let x = case.operands.first::<R>(case.n, 1);
    let y = case.operands.output::<R>(case.n, 1);
    let mut device_x = case.rig.vector::<R>(&host(&x));
    let mut device_y = case.rig.vector::<R>(&host(&y));
    case.rig.blas.rotm(device_x.get_mut(), device_y.get_mut(), ModifiedRotation(h)).unwrap();
    case.check(&device_x, &x.times(h[0][0]).plus(&y.times(h[0][1])));
    case.check(&device_y, &x.times(h[1][0]).plus(&y.times(h[1][1])));
}

fn gemv<T: Tested>(case: &mut Case, banded: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    let x = case.operands.second::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&host(&x));
    let mut device_y = case.rig.vector::<T>(&host(&y));
    let a = if banded { a.band(2, WIDTH) } else { a };
    if banded {
        let device_a = case.rig.banded::<T>(&host(&a), (2, WIDTH), ColMajor);
        let band = Banded::new(&device_a.buffer, device_a.shape).unwrap();
        let band = case.op.pick(band, band.t(), band.h());
        case.rig.blas.gbmv(alpha, band, device_x.get(), beta, device_y.get_mut()).unwrap();
    } else {
        let device_a = case.rig.matrix::<T>(&host(&a), ColMajor);
        case.rig.blas.gemv(alpha, device_a.op(case.op), device_x.get(), beta, device_y.get_mut()).unwrap();
    }
    case.check(&device_y, &case.op(&a).product(&x).times(alpha).plus(&y.times(beta)));
}

fn symv<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    let (a, device_a) = case.mirrored::<T>(&a, storage, hermitian);
    let x = case.operands.second::<T>(case.n, 1);
    let y = case.operands.output::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&host(&x));
    let mut device_y = case.rig.vector::<T>(&host(&y));
    if hermitian {
        case.rig.blas.hemv(alpha, device_a.get(), device_x.get(), beta, device_y.get_mut()).unwrap();
    } else {
        case.rig.blas.symv(alpha, device_a.get(), device_x.get(), beta, device_y.get_mut()).unwrap();
    }
    case.check(&device_y, &a.product(&x).times(alpha).plus(&y.times(beta)));
}

fn ger<T: Tested>(case: &mut Case, conjugated: bool) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let a = case.operands.output::<T>(case.n, case.n);
    let device_x = case.rig.vector::<T>(&host(&x));
    let device_y = case.rig.vector::<T>(&host(&y));
    let mut device_a = case.rig.matrix::<T>(&host(&a), ColMajor);
    if conjugated {
        case.rig.blas.gerc(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    } else {
        case.rig.blas.ger(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    }
    case.check(&device_a, &x.product(&if conjugated { y.h() } else { y.t() }).times(alpha).plus(&a));
}

/// α·a·bᵀ + α·b·aᵀ, or its Hermitian form.
fn rank_two(alpha: impl Number, a: &Exact, b: &Exact, hermitian: bool) -> Exact {
    let half = a.product(&if hermitian { b.h() } else { b.t() }).times(alpha);
    half.plus(&if hermitian { half.h() } else { half.t() })
}

/// The output of an update, which a zero α leaves exactly as it was.
fn updated<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) -> (Exact, Device<T, Half>) {
    let a = case.operands.output::<T>(case.n, case.n);
    if hermitian && case.operands.data == Data::ZeroAlpha {
        return (a.hermitian(), case.rig.triangle(&host(&a.hermitian()), storage, case.fill, ColMajor));
    }
    case.mirrored(&a, storage, hermitian)
}

fn syr<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    let x = case.operands.root::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&host(&x));
    let (a, mut device_a) = updated::<T>(case, storage, hermitian);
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

fn syr2<T: Tested>(case: &mut Case, storage: Storage, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let x = case.operands.first::<T>(case.n, 1);
    let y = case.operands.second::<T>(case.n, 1);
    let device_x = case.rig.vector::<T>(&host(&x));
    let device_y = case.rig.vector::<T>(&host(&y));
    let (a, mut device_a) = updated::<T>(case, storage, hermitian);
    if hermitian {
        case.rig.blas.her2(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    } else {
        case.rig.blas.syr2(alpha, device_x.get(), device_y.get(), device_a.get_mut()).unwrap();
    }
    case.check(&device_a, &rank_two(alpha, &x, &y, hermitian).plus(&a));
}

fn trmv<T: Tested>(case: &mut Case, storage: Storage) {
    let (a, device_a) = case.triangular::<T>(storage);
    let x = case.operands.second::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&host(&x));
    case.rig.blas.trmv(device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    case.check(&device_x, &a.product(&x));
}

fn trsv<T: Tested>(case: &mut Case, storage: Storage) {
    let (a, device_a) = case.triangular::<T>(storage);
    let b = case.operands.output::<T>(case.n, 1);
    let mut device_x = case.rig.vector::<T>(&host(&b));
    case.rig.blas.trsv(device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    case.check(&device_x, &a.solve(&b));
}

fn geam<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let a = case.operands.first::<T>(case.n, case.n);
    let b = case.operands.output::<T>(case.n, case.n);
    let device_a = case.rig.matrix::<T>(&host(&a), ColMajor);
    let device_b = case.rig.matrix::<T>(&host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&host(&b.map(|_, _, _| f64::NAN.into())), ColMajor);
    case.rig.blas.geam(alpha, device_a.op(case.op), beta, device_b.get(), device_c.get_mut()).unwrap();
    case.check(&device_c, &case.op(&a).times(alpha).plus(&b.times(beta)));
}

/// With a batch, the members of `a` and `c` are stacked, and share `b`.
fn gemm<T: Tested>(case: &mut Case, batch: usize) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let (rows, cols) = case.beside();
    let a = case.operands.first::<T>(batch * rows, case.n);
    let b = case.operands.second::<T>(case.n, cols);
    let c = case.operands.output::<T>(batch * rows, cols);
    let order = case.rig.pick(&crate::host::ORDERS);
    let device_a = case.rig.batch::<T>(&host(&a), batch, order);
    let device_b = case.rig.matrix::<T>(&host(&case.op(&b)), ColMajor);
    let mut device_c = case.rig.batch::<T>(&host(&c), batch, ColMajor);
    case.rig.blas.gemm(alpha, device_a.get(), device_b.op(case.op), beta, device_c.get_mut()).unwrap();
    case.check(&device_c, &a.product(&b).times(alpha).plus(&c.times(beta)));
}

fn gemm_ex<I: MixedInput<O, Compute = f32> + Number, O: Number>(case: &mut Case) {
    let alpha: f32 = case.operands.alpha();
    let beta: f32 = case.operands.beta();
    let (rows, cols) = case.beside();
    let a = case.operands.first::<I>(rows, case.n);
    let b = case.operands.second::<I>(case.n, cols);
    let c = case.operands.output::<O>(rows, cols);
    let [order_a, order_b] = [(); 2].map(|()| case.rig.pick(&crate::host::ORDERS));
    let device_a = case.rig.matrix::<I>(&host(&a), order_a);
    let device_b = case.rig.matrix::<I>(&host(&b), order_b);
    let mut device_c = case.rig.matrix::<O>(&host(&c), ColMajor);
    case.rig.blas.gemm_ex(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    let format = if size_of::<O>() == 4 { Format::F32 } else { case.operands.format };
    a.product(&b).times(alpha).plus(&c.times(beta)).assert_admits(device_c.elements(), format);
}

fn symm<T: Tested>(case: &mut Case, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    let (rows, cols) = case.beside();
    let a = case.operands.first::<T>(case.n, case.n);
    let (a, device_a) = case.mirrored::<T>(&a, Storage::Full, hermitian);
    let b = case.operands.second::<T>(rows, cols);
    let c = case.operands.output::<T>(rows, cols);
    let device_b = case.rig.matrix::<T>(&host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&host(&c), ColMajor);
    if hermitian {
        case.rig.blas.hemm(case.side, alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    } else {
        case.rig.blas.symm(case.side, alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
    }
    case.check(&device_c, &case.product(&a, &b).times(alpha).plus(&c.times(beta)));
}

fn syrk<T: Tested>(case: &mut Case, hermitian: bool) {
    let a = case.operands.root::<T>(case.n, OTHER);
    let c = case.operands.output::<T>(case.n, case.n);
    let (c, mut device_c) = case.mirrored::<T>(&c, Storage::Full, hermitian);
    let is_plain = case.op == Op::N;
    if hermitian {
        let alpha: T::Real = case.operands.alpha();
        let beta: T::Real = case.operands.beta();
        let device_a = case.rig.matrix::<T>(&host(&if is_plain { a.clone() } else { a.h() }), ColMajor);
        case.rig.blas.herk(alpha, device_a.op(if is_plain { Op::N } else { Op::H }), beta, device_c.get_mut()).unwrap();
        case.check(&device_c, &a.product(&a.h()).times(alpha).plus(&c.times(beta)));
    } else {
        let alpha: T = case.operands.alpha();
        let beta: T = case.operands.beta();
        let device_a = case.rig.matrix::<T>(&host(&a), crate::host::ORDERS[usize::from(is_plain)]);
        case.rig.blas.syrk(alpha, device_a.get(), beta, device_c.get_mut()).unwrap();
        case.check(&device_c, &a.product(&a.t()).times(alpha).plus(&c.times(beta)));
    }
}

fn syr2k<T: Tested>(case: &mut Case, hermitian: bool) {
    let alpha: T = case.operands.alpha();
    let a = case.operands.first::<T>(case.n, OTHER);
    let b = case.operands.second::<T>(case.n, OTHER);
    let c = case.operands.output::<T>(case.n, case.n);
    let (c, mut device_c) = case.mirrored::<T>(&c, Storage::Full, hermitian);
    let device_a = case.rig.matrix::<T>(&host(&a), ColMajor);
    let device_b = case.rig.matrix::<T>(&host(&b), ColMajor);
    let old = if hermitian {
        let beta: T::Real = case.operands.beta();
        case.rig.blas.her2k(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
        c.times(beta)
    } else {
        let beta: T = case.operands.beta();
        case.rig.blas.syr2k(alpha, device_a.get(), device_b.get(), beta, device_c.get_mut()).unwrap();
        c.times(beta)
    };
    case.check(&device_c, &rank_two(alpha, &a, &b, hermitian).plus(&old));
}

fn trmm<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let (rows, cols) = case.beside();
    let (a, device_a) = case.triangular::<T>(Storage::Full);
    let b = case.operands.second::<T>(rows, cols);
    let device_b = case.rig.matrix::<T>(&host(&b), ColMajor);
    let mut device_c = case.rig.matrix::<T>(&host(&b.map(|_, _, _| f64::NAN.into())), ColMajor);
    let triangle = device_a.op(case.op);
    case.rig.blas.trmm(case.side, alpha, triangle, case.diagonal, device_b.get(), device_c.get_mut()).unwrap();
    case.check_by_lines(&device_c, &case.product(&a, &b).times(alpha));
}

fn trsm<T: Tested>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let (rows, cols) = case.beside();
    let (a, device_a) = case.triangular::<T>(Storage::Full);
    let b = case.operands.output::<T>(rows, cols);
    let mut device_x = case.rig.matrix::<T>(&host(&b), ColMajor);
    case.rig.blas.trsm(case.side, alpha, device_a.op(case.op), case.diagonal, device_x.get_mut()).unwrap();
    let x = if case.side == Side::Left { a.solve(&b) } else { a.t().solve(&b.t()).t() };
    case.check_by_lines(&device_x, &x.times(alpha));
}

/// For real types, the Hermitian routines are the symmetric ones.
fn routines<T: Tested>() -> Vec<Routine> {
    const BANDED: Storage = Storage::Banded(WIDTH);
    let mut routines: Vec<Routine> = vec![
        ("axpy, copy, scal, swap", axpy_and_scal::<T>),
        ("dot, asum", dot_and_asum::<T>),
        ("rot", rot::<T>),
        ("gemv", |case| gemv::<T>(case, false)),
        ("gbmv", |case| gemv::<T>(case, true)),
        ("hemv", |case| symv::<T>(case, Storage::Full, true)),
        ("hbmv", |case| symv::<T>(case, BANDED, true)),
        ("hpmv", |case| symv::<T>(case, Storage::Packed, true)),
        ("gerc", |case| ger::<T>(case, true)),
        ("her", |case| syr::<T>(case, Storage::Full, true)),
        ("hpr", |case| syr::<T>(case, Storage::Packed, true)),
        ("her2", |case| syr2::<T>(case, Storage::Full, true)),
        ("hpr2", |case| syr2::<T>(case, Storage::Packed, true)),
        ("trmv", |case| trmv::<T>(case, Storage::Full)),
        ("tbmv", |case| trmv::<T>(case, BANDED)),
        ("tpmv", |case| trmv::<T>(case, Storage::Packed)),
        ("trsv", |case| trsv::<T>(case, Storage::Full)),
        ("tbsv", |case| trsv::<T>(case, BANDED)),
        ("tpsv", |case| trsv::<T>(case, Storage::Packed)),
        ("geam", geam::<T>),
        ("gemm", |case| gemm::<T>(case, 1)),
        ("batched gemm", |case| gemm::<T>(case, 2)),
        ("hemm", |case| symm::<T>(case, true)),
        ("herk", |case| syrk::<T>(case, true)),
        ("her2k", |case| syr2k::<T>(case, true)),
        ("trmm", trmm::<T>),
        ("trsm", trsm::<T>),
    ];
    let complex_only: [Routine; 8] = [
        ("symv", |case| symv::<T>(case, Storage::Full, false)),
        ("ger", |case| ger::<T>(case, false)),
        ("syr", |case| syr::<T>(case, Storage::Full, false)),
        ("spr", |case| syr::<T>(case, Storage::Packed, false)),
        ("syr2", |case| syr2::<T>(case, Storage::Full, false)),
        ("symm", |case| symm::<T>(case, false)),
        ("syrk", |case| syrk::<T>(case, false)),
        ("syr2k", |case| syr2k::<T>(case, false)),
    ];
    if T::IS_COMPLEX {
        routines.extend(complex_only);
    } else {
        routines.push(("rotm", rotm::<T::Real>));
    }
    routines
}

/// Runs each routine on each kind of data, with orders that rotate through `orders`.
fn sweep(type_name: &str, format: Format, routines: &[Routine], orders: &[usize]) {
    let mut rig = Rig { padding: f64::NAN.into(), ..Rig::new() };
    let mut findings = Findings::default();
    for (routine_index, (name, routine)) in routines.iter().enumerate() {
        for (data_index, data) in Data::all().into_iter().enumerate() {
            let n = orders[(routine_index + data_index) % orders.len()];
            let fill = rig.pick(&FILLS);
            let op = rig.pick(&Op::ALL);
            let side = rig.pick(&[Side::Left, Side::Right]);
            // Ones on the diagonal would leave a matrix of another scale singular to working precision.
            let is_moderate = matches!(data, Data::Scaled(2) | Data::NotFinite(..) | Data::Zero | Data::Constant);
            let diagonal = rig.pick(&[Diagonal::NonUnit, Diagonal::Unit][..1 + usize::from(is_moderate)]);
            let operands = Operands::new(data, format);
            let mut case = Case { rig: &mut rig, operands, n, fill, op, side, diagonal };
            let name = format!("{name} {type_name} {data:?} {n} {fill:?} {op:?} {side:?} {diagonal:?}");
            findings.case(name, || routine(&mut case));
        }
    }
}

fn sweep_type<T: Tested>(orders: &[usize]) {
    sweep(std::any::type_name::<T>(), format_of::<T>(), &routines::<T>(), orders);
}

fn sweep_mixed(orders: &[usize]) {
    let from_f16: [Routine; 2] = [("gemm_ex", gemm_ex::<f16, f16>), ("gemm_ex to f32", gemm_ex::<f16, f32>)];
    sweep("f16", Format::F16, &from_f16, orders);
    let from_bf16: [Routine; 2] = [("gemm_ex", gemm_ex::<bf16, bf16>), ("gemm_ex to f32", gemm_ex::<bf16, f32>)];
    sweep("bf16", Format::BF16, &from_bf16, orders);
}

/// One order below the first block size, and one above each of the first two.
const SOME_ORDERS: [usize; 3] = [9, 33, 66];

#[test]
fn awkward_data_in_f64() {
    sweep_type::<f64>(&SOME_ORDERS);
}

#[test]
fn awkward_data_in_complex32() {
    sweep_type::<Complex32>(&SOME_ORDERS);
}

#[test]
fn awkward_data_in_half_precision() {
    sweep_mixed(&SOME_ORDERS);
}

#[test]
#[ignore = "slow: every type, at orders around each block size"]
fn whole_sweep() {
    sweep_type::<f32>(&ORDERS);
    sweep_type::<f64>(&ORDERS);
    sweep_type::<Complex32>(&ORDERS);
    sweep_type::<Z>(&ORDERS);
    sweep_mixed(&ORDERS);
}
