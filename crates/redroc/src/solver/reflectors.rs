//! Householder reductions of one matrix, for the members that rocSOLVER's own get wrong.
//!
//! A reflector H = I − τvvᴴ takes a vector to (β, 0, …, 0), where |β| is the vector's norm. rocSOLVER has
//! two faults here:
//!
//! - It sums squares unscaled. If they underflow, H is not unitary. Scaling the matrix cannot prevent that:
//!   columns may differ in size, and what is left of a matrix of low rank shrinks at each step.
//! - In ROCm 7.2, applying a block of reflectors divides by τ. That is zero where there is nothing to
//!   eliminate, as in a diagonal matrix, and for complex types the result is NaN.
//!
//! So each routine runs rocSOLVER first, finds the members that are [doubtful](RocSolver::doubtful) or
//! fail a [probe](super::probe), and reduces those again here. The host makes each reflector, with
//! scaling, and rocBLAS applies it. The results are stored as LAPACK stores them.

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

/// Finds the H for which Hᴴx = (β, 0, …, 0) with a real β. Gives β and τ, and replaces `x` by v.
fn make_reflector(x: &mut [Complex64]) -> (f64, Complex64) {
    let first = std::mem::replace(&mut x[0], Complex64::ONE);
    let tail = &mut x[1..];
    let largest_in_tail = tail.iter().copied().map(largest_part).fold(0.0, f64::max);
    if largest_in_tail == 0.0 && first.im == 0.0 {
        return (first.re, Complex64::ZERO);
    }
    let exponent = exponent_of(largest_in_tail.max(largest_part(first)));
    let scaled = |element: Complex64| complex_times_power_of_two(element, -exponent);
    let first = scaled(first);
    let squares: f64 = first.norm_sqr() + tail.iter().map(|&element| scaled(element).norm_sqr()).sum::<f64>();
    // With the opposite sign to the first element, the difference between the two cannot cancel.
    let beta = -squares.sqrt().copysign(first.re);
    tail.iter_mut().for_each(|element| *element = scaled(*element) / (first - beta));
    (times_power_of_two(beta, exponent), (beta - first) / beta)
}

/// A τ that can be divided by. In place of zero, it is so small that H still rounds to the identity.
fn divisible<T: Scalar>(tau: T) -> T {
    if tau == T::zeroed() { T::__narrow(Limits::of::<T>().epsilon.powi(2).into()) } else { tau }
}

/// Lets `update` work on the part of a single matrix from (`row`, `col`) to its last element, unless that is empty.
fn with_rest<T: Scalar>(
    a: &mut OwnedMatrix<T>,
    row: usize,
    col: usize,
    update: impl FnOnce(MatrixMut<T>) -> Result<()>,
) -> Result<()> {
    let Layout { rows, cols, .. } = a.layout();
    if row >= rows || col >= cols {
        return Ok(());
    }
    let mut rest = a.buffer_mut().slice_mut(row + col * rows..)?;
    update(MatrixMut::new(&mut rest, Layout::col_major(rows - row, cols - col).with_ld(rows))?)
}

impl RocSolver {
    /// The members with a β that rocSOLVER cannot be trusted to have found, given a block whose diagonal holds those.
    ///
    /// A β of zero is accepted. What underflowed to give it is far below the rounding errors of a moderate matrix.
    pub(super) fn doubtful<T: Scalar>(&self, betas: &RawMatrix<T>) -> Result<BTreeSet<usize>> {
        let limits = Limits::of::<T>();
        let trusted = limits.least_unscaled_norm()..=limits.largest;
        let is_doubtful = |beta: &T| *beta != T::zeroed() && !trusted.contains(&beta.__widen().l1_norm());
        let len = betas.rows.min(betas.cols) as usize;
        let betas = self.diagonals(betas)?;
        Ok(betas.iter().enumerate().filter(|(_, beta)| is_doubtful(beta)).map(|(at, _)| at / len).collect())
    }

    /// Makes each τ one that rocSOLVER can apply.
    pub(super) fn avoid_zero_tau<T: Scalar>(&self, tau: &mut OwnedMatrix<T>) -> Result<()> {
        let values = self.stream().clone_dtoh(tau.buffer())?;
        if !values.contains(&T::zeroed()) {
            return Ok(());
        }
        self.stream().memcpy_htod(&Vec::from_iter(values.into_iter().map(divisible)), tau.buffer_mut())
    }

    /// Does what `geqrf` should, and gives τ.
    pub(super) fn reduce_to_triangle<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let Layout { rows, cols, .. } = a.layout();
        let tau: Result<Vec<_>> = (0..rows.min(cols)).map(|step| self.clear_column(a, step, step)).collect();
        self.upload_tau(&tau?)
    }

    /// Does what `gebrd` should, and gives τ for Q and for P.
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

    /// Does what `hetrd` should with a lower triangle, and gives τ.
    pub(super) fn reduce_to_tridiagonal<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let blas = self.blas();
        let mut taus = Vec::new();
        for next in 1..a.layout().rows {
            let Reflector { tau, v } = self.store_reflector(a, next, next - 1, Direction::DownColumn)?;
            taus.push(tau);
            if tau == Complex64::ZERO {
                continue;
            }
            // HᴴAH = A − vwᴴ − wvᴴ, where p = τAv and w = p − ½τ(pᴴv)v.
            with_rest(a, next, next, |rest| {
                let mut w = self.stream().alloc_zeros::<T>(v.len())?;
                blas.hemv(T::__narrow(tau), rest.as_matrix().triangle(Fill::Lower)?, &v, T::zeroed(), &mut w)?;
                let projection = Dot::<T>::dotc(blas, &w, &v)?.__widen();
                blas.axpy(T::__narrow(-0.5 * tau * projection), &v, &mut w)?;
                blas.her2(T::__narrow(-Complex64::ONE), &v, &w, rest.triangle(Fill::Lower)?)
            })?;
        }
        self.upload_tau(&taus)
    }

    /// Eliminates what is below (`row`, `col`), reflects the later columns likewise, and gives τ.
    fn clear_column<T: Scalar>(&self, a: &mut OwnedMatrix<T>, row: usize, col: usize) -> Result<Complex64> {
        let Reflector { tau, v } = self.store_reflector(a, row, col, Direction::DownColumn)?;
        if tau != Complex64::ZERO {
            // HᴴA = A − conj(τ)v(Aᴴv)ᴴ.
            with_rest(a, row, col + 1, |rest| {
                let mut w = self.stream().alloc_zeros::<T>(rest.layout().cols)?;
                self.blas().gemv(raw::one(), rest.as_matrix().h(), &v, T::zeroed(), &mut w)?;
                self.blas().gerc(T::__narrow(-tau.conj()), &v, &w, rest)
            })?;
        }
        Ok(tau)
    }

    /// Eliminates what is to the right of (`row`, `col`), reflects the later rows likewise, and gives τ.
    fn clear_row<T: Scalar>(&self, a: &mut OwnedMatrix<T>, row: usize, col: usize) -> Result<Complex64> {
        let Reflector { tau, v } = self.store_reflector(a, row, col, Direction::AlongRow)?;
        if tau != Complex64::ZERO {
            // AH = A − τ(Av)vᴴ.
            with_rest(a, row + 1, col, |rest| {
                let mut w = self.stream().alloc_zeros::<T>(rest.layout().rows)?;
                self.blas().gemv(raw::one(), rest.as_matrix(), &v, T::zeroed(), &mut w)?;
                self.blas().gerc(T::__narrow(-tau), &w, &v, rest)
            })?;
        }
        Ok(tau)
    }

    /// Makes the reflector for the elements from (`row`, `col`) on, and replaces those by β and the rest of v.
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
        // A row stands for its conjugate transpose.
        let oriented = |element: T| if along_row { element.__conjugate() } else { element };

        let mut line = a.buffer_mut().slice_mut(row + col * rows..)?;
        let mut staging = self.stream().uninitialised::<T>(len)?;
        self.blas().copy(Vector::new(&line, len, inc)?, &mut staging)?;
        let mut x: Vec<Complex64> =
            self.stream().clone_dtoh(&staging)?.into_iter().map(|element| oriented(element).__widen()).collect();
        let (beta, tau) = make_reflector(&mut x);
        let v: Vec<T> = x.into_iter().map(T::__narrow).collect();

        let mut stored: Vec<T> = v.iter().copied().map(oriented).collect();
        stored[0] = T::__narrow(beta.into());
        self.stream().memcpy_htod(&stored, &mut staging)?;
        self.blas().copy(&staging, VectorMut::new(&mut line, len, inc)?)?;
        Ok(Reflector { tau, v: self.stream().clone_htod(&v)? })
    }

    fn upload_tau<T: Scalar>(&self, tau: &[Complex64]) -> Result<OwnedMatrix<T>> {
        self.upload_column(&Vec::from_iter(tau.iter().map(|&tau| divisible(T::__narrow(tau)))))
    }
}
