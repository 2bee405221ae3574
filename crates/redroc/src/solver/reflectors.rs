//! Householder reductions of a single matrix: the solver's fallback for the members (the matrices of a batch) that
//! rocSOLVER's own reductions get wrong.
//!
//! A reflector H = I − τvvᴴ takes a vector to (β, 0, …, 0), where |β| is the vector's norm. QR and the reductions to
//! bidiagonal and tridiagonal form apply one for each column or row. rocSOLVER has two faults here:
//!
//! - It sums squares without scaling. If they underflow, H is not unitary. Scaling the whole matrix cannot prevent
//!   that: columns may differ in size, and what is left of a matrix of low rank shrinks at each step.
//! - In ROCm 7.2, applying a block of reflectors divides by τ. That is zero where there is nothing to eliminate, as in
//!   a diagonal matrix, and for complex types the result is NaN.
//!
//! So each routine runs rocSOLVER first, finds the members that are [unreliable](RocSolver::unreliable_members) (a β is
//! out of the safe range) or fail a [probe](super::probe) (a check of the factors on a few vectors), and reduces those
//! members again here. The host makes each reflector, with scaling, and rocBLAS applies it with level 2 routines.
//!
//! The results are stored as LAPACK stores them, so that rocSOLVER can form and apply Q. β replaces the vector's first
//! element, and the rest of v replaces the elements that were eliminated. The first element of v is always 1, and is
//! not stored.

use std::collections::BTreeSet;

use num_complex::Complex64;

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;
use crate::blas::{Axpy, CopyVector, Dot, Fill, Gemv, Ger, Hemv, Her2, Scalar, Vector, VectorMut};
use crate::hip::HipSlice;
use crate::hip::library::scaling::{complex_times_power_of_two, exponent_of, largest_part, times_power_of_two};
use crate::matrix::{Layout, MatrixMut};

/// The direction in which a reflector makes zeros.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    DownColumn,
    AlongRow,
}

/// H = I − τvvᴴ.
struct Reflector<T: Scalar> {
    tau: Complex64,
    v: HipSlice<T>,
}

/// LAPACK's `larfg`: finds the H for which Hᴴx = (β, 0, …, 0) with a real β. Returns β and τ, and replaces `x` by v.
fn make_reflector(x: &mut [Complex64]) -> (f64, Complex64) {
    let first = std::mem::replace(&mut x[0], Complex64::ONE);
    let tail = &mut x[1..];
    let largest_in_tail = tail.iter().copied().map(largest_part).fold(0.0, f64::max);
    if largest_in_tail == 0.0 && first.im == 0.0 {
        // There is nothing to eliminate, so H is the identity.
        return (first.re, Complex64::ZERO);
    }

    // Elements are measured by the larger of |re| and |im|, and divided by a power of two near the largest. With the
    // largest element at about 1, the sum of squares is in range. τ and v do not depend on the scale.
    let exponent = exponent_of(largest_in_tail.max(largest_part(first)));
    let scaled = |element: Complex64| complex_times_power_of_two(element, -exponent);
    let first = scaled(first);
    let squares: f64 = first.norm_sqr() + tail.iter().map(|&element| scaled(element).norm_sqr()).sum::<f64>();

    // β has the opposite sign to the first element, so that `first - beta` suffers no cancellation.
    let beta = -squares.sqrt().copysign(first.re);
    for element in tail {
        *element = scaled(*element) / (first - beta);
    }
    let tau = (beta - first) / beta;
    (times_power_of_two(beta, exponent), tau)
}

/// Replaces a τ of zero by ε², which rocSOLVER can divide by, and which is so small that H still rounds to the
/// identity.
fn nonzero_tau<T: Scalar>(tau: T) -> T {
    if tau == T::zeroed() { T::__narrow(Limits::of::<T>().epsilon.powi(2).into()) } else { tau }
}

/// Lets `update` work on the block of a single matrix from (`row`, `col`) to its last element, unless that block is
/// empty.
fn with_trailing_block<T: Scalar>(
    a: &mut OwnedMatrix<T>,
    row: usize,
    col: usize,
    update: impl FnOnce(MatrixMut<T>) -> Result<()>,
) -> Result<()> {
    let Layout { rows, cols, .. } = a.layout();
    if row >= rows || col >= cols {
        return Ok(());
    }
    // An `OwnedMatrix` is column-major with no padding.
    let mut trailing = a.buffer_mut().slice_mut(row + col * rows..)?;
    update(MatrixMut::new(&mut trailing, Layout::col_major(rows - row, cols - col).with_ld(rows))?)
}

impl RocSolver {
    /// The members in which rocSOLVER may have computed a reflector's β from squares that underflowed or overflowed.
    ///
    /// `betas` is a block of rocSOLVER's output that has the βs on its diagonal. A β of zero is accepted: whatever
    /// underflowed to give it is far below the rounding errors of a matrix that was [scaled](super::scaling).
    pub(super) fn unreliable_members<T: Scalar>(&self, betas: &RawMatrix<T>) -> Result<BTreeSet<usize>> {
        let limits = Limits::of::<T>();
        // Below this range, underflow in the squares loses more accuracy than rounding does. A β that overflowed, or is
        // NaN, is not in the range either.
        let trusted = limits.least_unscaled_norm()..=limits.largest;
        let betas_per_member = betas.rows.min(betas.cols) as usize;

        let mut members = BTreeSet::new();
        for (index, beta) in self.diagonals(betas)?.into_iter().enumerate() {
            if beta != T::zeroed() && !trusted.contains(&beta.__widen().l1_norm()) {
                members.insert(index / betas_per_member);
            }
        }
        Ok(members)
    }

    /// Replaces each zero among rocSOLVER's own τ as [`nonzero_tau`] does, so that rocSOLVER can apply the reflectors
    /// later.
    pub(super) fn avoid_zero_tau<T: Scalar>(&self, tau: &mut OwnedMatrix<T>) -> Result<()> {
        let values = self.stream().clone_dtoh(tau.buffer())?;
        if !values.contains(&T::zeroed()) {
            return Ok(());
        }
        self.stream().memcpy_htod(&Vec::from_iter(values.into_iter().map(nonzero_tau)), tau.buffer_mut())
    }

    /// The fallback for `geqrf` on a single matrix. Returns τ.
    pub(super) fn reduce_to_triangle<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let Layout { rows, cols, .. } = a.layout();
        let mut taus = Vec::new();
        for step in 0..rows.min(cols) {
            taus.push(self.clear_column(a, step, step)?);
        }
        self.upload_tau(&taus)
    }

    /// The fallback for `gebrd` on a single matrix. Returns τ for Q, and τ for P.
    ///
    /// Columns and rows are cleared in turn. A wide matrix starts with a row, and so becomes lower bidiagonal.
    pub(super) fn reduce_to_bidiagonal<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<[OwnedMatrix<T>; 2]> {
        let Layout { rows, cols, .. } = a.layout();
        let steps = rows.min(cols);
        let mut tau_q = vec![Complex64::ZERO; steps];
        let mut tau_p = vec![Complex64::ZERO; steps];
        for step in 0..steps {
            if rows >= cols {
                tau_q[step] = self.clear_column(a, step, step)?;
                if step + 1 < cols {
                    tau_p[step] = self.clear_row(a, step, step + 1)?;
                }
            } else {
                tau_p[step] = self.clear_row(a, step, step)?;
                if step + 1 < rows {
                    tau_q[step] = self.clear_column(a, step + 1, step)?;
                }
            }
        }
        Ok([self.upload_tau(&tau_q)?, self.upload_tau(&tau_p)?])
    }

    /// The fallback for `hetrd` on a single Hermitian matrix, which is given by its lower triangle. Returns τ.
    pub(super) fn reduce_to_tridiagonal<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let blas = self.blas();
        let mut taus = Vec::new();
        // Each step clears column `next - 1` below its subdiagonal, and updates the block that starts at row and column
        // `next`.
        for next in 1..a.layout().rows {
            let Reflector { tau, v } = self.store_reflector(a, next, next - 1, Direction::DownColumn)?;
            taus.push(tau);
            if tau == Complex64::ZERO {
                continue;
            }
            // HᴴAH = A − vwᴴ − wvᴴ, where p = τAv and w = p − ½τ(pᴴv)v.
            with_trailing_block(a, next, next, |trailing| {
                let mut w = self.stream().alloc_zeros::<T>(v.len())?;
                blas.hemv(T::__narrow(tau), trailing.as_matrix().triangle(Fill::Lower)?, &v, T::zeroed(), &mut w)?;
                let projection = Dot::<T>::dotc(blas, &w, &v)?.__widen();
                blas.axpy(T::__narrow(-0.5 * tau * projection), &v, &mut w)?;
                blas.her2(T::__narrow(-Complex64::ONE), &v, &w, trailing.triangle(Fill::Lower)?)
            })?;
        }
        self.upload_tau(&taus)
    }

    /// Eliminates what is below (`row`, `col`), applies that reflector to the later columns, and returns τ.
    fn clear_column<T: Scalar>(&self, a: &mut OwnedMatrix<T>, row: usize, col: usize) -> Result<Complex64> {
        let Reflector { tau, v } = self.store_reflector(a, row, col, Direction::DownColumn)?;
        if tau != Complex64::ZERO {
            // HᴴA = A − conj(τ)v(Aᴴv)ᴴ.
            with_trailing_block(a, row, col + 1, |trailing| {
                let mut w = self.stream().alloc_zeros::<T>(trailing.layout().cols)?;
                self.blas().gemv(raw::one(), trailing.as_matrix().h(), &v, T::zeroed(), &mut w)?;
                self.blas().gerc(T::__narrow(-tau.conj()), &v, &w, trailing)
            })?;
        }
        Ok(tau)
    }

    /// Eliminates what is to the right of (`row`, `col`), applies that reflector to the later rows, and returns τ.
    fn clear_row<T: Scalar>(&self, a: &mut OwnedMatrix<T>, row: usize, col: usize) -> Result<Complex64> {
        let Reflector { tau, v } = self.store_reflector(a, row, col, Direction::AlongRow)?;
        if tau != Complex64::ZERO {
            // AH = A − τ(Av)vᴴ.
            with_trailing_block(a, row + 1, col, |trailing| {
                let mut w = self.stream().alloc_zeros::<T>(trailing.layout().rows)?;
                self.blas().gemv(raw::one(), trailing.as_matrix(), &v, T::zeroed(), &mut w)?;
                self.blas().gerc(T::__narrow(-tau), &w, &v, trailing)
            })?;
        }
        Ok(tau)
    }

    /// Makes the reflector for the column or row that starts at (`row`, `col`), and stores β and the rest of v in that
    /// column or row.
    fn store_reflector<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        row: usize,
        col: usize,
        direction: Direction,
    ) -> Result<Reflector<T>> {
        let Layout { rows, cols, .. } = a.layout();
        let along_row = direction == Direction::AlongRow;
        let len = if along_row { cols - col } else { rows - row };
        let inc = if along_row { rows as isize } else { 1 };
        // A row's reflector is made from the row's conjugate transpose, and v is stored conjugated, as in LAPACK.
        let oriented = |element: T| if along_row { element.__conjugate() } else { element };

        // A row is strided, so the elements travel through a contiguous buffer on the device.
        let mut from_start = a.buffer_mut().slice_mut(row + col * rows..)?;
        let mut staging = self.stream().uninitialised::<T>(len)?;
        self.blas().copy(Vector::new(&from_start, len, inc)?, &mut staging)?;
        let elements = self.stream().clone_dtoh(&staging)?;

        // The host computes in `Complex64`, whatever the element type.
        let mut x: Vec<Complex64> = elements.into_iter().map(|element| oriented(element).__widen()).collect();
        let (beta, tau) = make_reflector(&mut x);
        let v: Vec<T> = x.into_iter().map(T::__narrow).collect();

        let mut stored: Vec<T> = v.iter().copied().map(oriented).collect();
        stored[0] = T::__narrow(beta.into());
        self.stream().memcpy_htod(&stored, &mut staging)?;
        self.blas().copy(&staging, VectorMut::new(&mut from_start, len, inc)?)?;
        Ok(Reflector { tau, v: self.stream().clone_htod(&v)? })
    }

    /// Uploads the τ of a single matrix, with no zeros.
    fn upload_tau<T: Scalar>(&self, tau: &[Complex64]) -> Result<OwnedMatrix<T>> {
        self.upload_column(&Vec::from_iter(tau.iter().map(|&tau| nonzero_tau(T::__narrow(tau)))))
    }
}
