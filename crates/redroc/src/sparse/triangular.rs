//! Solves linear systems with one triangle of a sparse matrix.
//!
//! A [`Triangular`] owns its matrix, so that the values change only through [`Triangular::set_values`]. The
//! [pivots](super::pivots) (the diagonal's values) are checked on the host whenever values are set, and so a solve
//! never waits to check them. Each solve is a [`Substitution`]: one for the triangle, and one for its transposes.
//!
//! If the pivots are too large or too small for rocSPARSE to divide by, a `Substitution` solves with its own copy of
//! the matrix, divided by 2^`scale_exponent`. That exponent is 0 for nearly every matrix, and then there is no copy.

use std::fmt;
use std::sync::OnceLock;

use super::descriptor::{CONJUGATE_TRANSPOSE, NO_TRANSPOSE, TRANSPOSE};
use super::pivots::checked_scale_exponent;
use super::substitution::{Substitution, Triangle};
use super::{Csr, Diagonal, Fill, Index, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipView};

/// One triangle of a square matrix, analysed once for any number of solves. [`RocSparse::triangular`] makes it.
pub struct Triangular<T: Scalar, I: Index = i32> {
    sparse: RocSparse,
    untransposed: Substitution<T, I>,
    /// Analysed when first needed. It serves the conjugate transpose too.
    transposed: OnceLock<Substitution<T, I>>,
    triangle: Triangle,
    /// Where the diagonal is among the matrix's values, unless it counts as ones.
    pivot_positions: Option<HipSlice<I>>,
    matrix: Csr<T, I>,
}

impl RocSparse {
    /// Analyses one triangle of `a` for solves on this stream, and waits for the stream. Entries in the other triangle
    /// are ignored.
    ///
    /// # Errors
    ///
    /// - If `a` is not square.
    /// - Unless the diagonal is [`Diagonal::Unit`]: [`Singular`](crate::ErrorKind::Singular) if a diagonal entry is
    ///   missing or zero, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if one is not finite, or if
    ///   complex ones span more than half of the type's exponents.
    /// - The [common errors](crate::sparse#errors).
    pub fn triangular<T: Scalar, I: Index>(
        &self,
        a: Csr<T, I>,
        fill: Fill,
        diagonal: Diagonal,
    ) -> Result<Triangular<T, I>> {
        let stream = self.stream();
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        stream.routine("triangular", || {
            check::square("`a`", a.storage.geometry.shape())?;
            let pivot_positions = match diagonal {
                Diagonal::Unit => None,
                Diagonal::NonUnit => {
                    let positions = a.storage.download_pattern(stream)?.diagonal_positions()?;
                    Some(stream.clone_htod(&positions)?)
                }
            };

            let triangle = Triangle { fill, diagonal };
            let scale_exponent = self.check_diagonal(a.values(), pivot_positions.as_ref())?;
            let untransposed =
                Substitution::with_scale(self, &a.storage, triangle, NO_TRANSPOSE, a.values(), scale_exponent)?;

            Ok(Triangular {
                sparse: self.clone(),
                untransposed,
                transposed: OnceLock::new(),
                triangle,
                pivot_positions,
                matrix: a,
            })
        })
    }

    /// Checks the pivots at these `positions`, and returns the power of two by which the solves must divide the matrix.
    /// A unit diagonal has no positions, and needs no scaling.
    fn check_diagonal<T: Scalar, I: Index>(&self, values: HipView<T>, positions: Option<&HipSlice<I>>) -> Result<i32> {
        let Some(positions) = positions else { return Ok(0) };
        checked_scale_exponent(&self.download_pivots(values, positions)?)
    }
}

impl<T: Scalar, I: Index> Triangular<T, I> {
    /// Solves `a * x = alpha * b`.
    ///
    /// # Errors
    ///
    /// - If `b` or `x` does not have an element for each row.
    /// - If the pivots are so large or small that the matrix is scaled, and `alpha` divided by them is out of range.
    /// - The [common errors](crate::sparse#errors).
    pub fn solve(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.sparse.stream().routine("solve", || {
            self.untransposed.solve(&self.matrix.storage, NO_TRANSPOSE, alpha, b.as_view(), x.as_view_mut())
        })
    }

    /// Like [`solve`](Self::solve), with the transpose. The first such call analyses the transpose, and waits for the
    /// stream.
    ///
    /// # Errors
    ///
    /// As for `solve`.
    pub fn solve_t(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.sparse.stream().routine("solve_t", || {
            self.transposed()?.solve(&self.matrix.storage, TRANSPOSE, alpha, b.as_view(), x.as_view_mut())
        })
    }

    /// Like [`solve_t`](Self::solve_t), with the conjugate transpose. `solve_t` and `solve_h` share an analysis.
    ///
    /// # Errors
    ///
    /// As for [`solve`](Self::solve).
    pub fn solve_h(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.sparse.stream().routine("solve_h", || {
            self.transposed()?.solve(&self.matrix.storage, CONJUGATE_TRANSPOSE, alpha, b.as_view(), x.as_view_mut())
        })
    }

    /// The substitution for the transposes, which is analysed on the first call.
    fn transposed(&self) -> Result<&Substitution<T, I>> {
        if let Some(substitution) = self.transposed.get() {
            return Ok(substitution);
        }
        let Self { sparse, matrix, triangle, .. } = self;
        let scale_exponent = self.untransposed.scale_exponent();
        let substitution =
            Substitution::with_scale(sparse, &matrix.storage, *triangle, TRANSPOSE, matrix.values(), scale_exponent)?;
        Ok(self.transposed.get_or_init(|| substitution))
    }

    /// Copies in new values for the whole matrix, and keeps the analyses. It waits for the stream.
    ///
    /// # Errors
    ///
    /// If `values` does not have the length of the matrix's values, and as for [`RocSparse::triangular`]. The old
    /// values then stay.
    pub fn set_values(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream();
        stream.routine("set_values", || {
            let values = values.as_view();
            check::length("values", values.len(), self.matrix.nnz())?;

            // All that can refuse the new values comes before they overwrite the old ones.
            let scale_exponent = self.sparse.check_diagonal(values, self.pivot_positions.as_ref())?;
            let replacement =
                self.untransposed.replacement_for(&self.sparse, &self.matrix.storage, values, scale_exponent)?;

            stream.memcpy_dtod(&values, &mut self.matrix.values_mut())?;
            // There is a replacement only if the old values or the new ones need a scaled copy. The substitution for
            // the transposes is then stale too, and is analysed again when it is next needed.
            if let Some(untransposed) = replacement {
                self.untransposed = untransposed;
                self.transposed = OnceLock::new();
            }
            Ok(())
        })
    }

    /// The whole matrix, with both of its triangles.
    pub fn matrix(&self) -> &Csr<T, I> {
        &self.matrix
    }

    /// Gives the matrix back, and drops the analyses.
    pub fn into_matrix(self) -> Csr<T, I> {
        self.matrix
    }
}

impl<T: Scalar, I: Index> fmt::Debug for Triangular<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Triangle { fill, diagonal } = self.triangle;
        f.debug_tuple("Triangular").field(&self.matrix).field(&fill).field(&diagonal).finish()
    }
}
