//! Triangular solves.

use std::fmt;
use std::sync::OnceLock;

use super::descriptor::{ADJOINT, AS_IS, FROM_ZERO, TRANSPOSED, vector};
use super::pivots::solving_exponent;
use super::sweep::Sweep;
use super::{Csr, Diagonal, Fill, Index, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::library::create;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipView, HipViewMut};

/// One triangle of a square matrix, analysed once for any number of solves. From
/// [`RocSparse::triangular`].
pub struct Triangular<T: Scalar, I: Index = i32> {
    sparse: RocSparse,
    plain: Sweep<T, I>,
    /// Analysed when first needed.
    transposed: OnceLock<Sweep<T, I>>,
    part: (Fill, Diagonal),
    /// Where the diagonal's values are, unless they count as ones.
    pivots: Option<HipSlice<I>>,
    matrix: Csr<T, I>,
}

impl RocSparse {
    /// Analyses one triangle of `a` for solves on this stream. Entries in the other are ignored. It waits.
    ///
    /// # Errors
    ///
    /// Unless the diagonal is [`Diagonal::Unit`]: [`Singular`](crate::ErrorKind::Singular) if an entry there is
    /// missing or zero, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if one is not finite, or if
    /// complex ones span more than half of the type's exponents.
    pub fn triangular<T: Scalar, I: Index>(
        &self,
        a: Csr<T, I>,
        fill: Fill,
        diagonal: Diagonal,
    ) -> Result<Triangular<T, I>> {
        self.stream().routine("triangular", || {
            check::square("`a`", a.storage.form.shape())?;
            let pivots = match diagonal {
                Diagonal::Unit => None,
                Diagonal::NonUnit => Some(self.stream().clone_htod(&a.storage.pattern(self.stream())?.diagonal()?)?),
            };
            let exponent = self.exponent_for(a.values(), pivots.as_ref())?;
            let plain = Sweep::for_values(self, &a.storage, (fill, diagonal), AS_IS, a.values(), exponent)?;
            let sparse = self.clone();
            let part = (fill, diagonal);
            Ok(Triangular { sparse, plain, transposed: OnceLock::new(), part, pivots, matrix: a })
        })
    }

    /// Checks the pivots, if there are any, and gives their [`solving_exponent`].
    fn exponent_for<T: Scalar, I: Index>(&self, values: HipView<T>, positions: Option<&HipSlice<I>>) -> Result<i32> {
        positions.map_or(Ok(0), |positions| solving_exponent(&self.pivots(values, positions)?))
    }

    /// `picked[i] = values[positions[i]]`. The positions must be distinct, and within `values`.
    pub(super) fn gather<T: Scalar, I: Index>(
        &self,
        values: HipView<T>,
        positions: &HipSlice<I>,
        picked: HipViewMut<T>,
    ) -> Result<()> {
        let positions = positions.as_view();
        let picked = picked.as_view();
        check::length("picked", picked.len(), positions.len())?;
        if positions.is_empty() {
            return Ok(());
        }
        let source = vector(values)?;
        let len = values.len() as i64;
        let count = positions.len() as i64;
        let at = positions.raw();
        let into = picked.raw();
        let index = I::INDEX;
        let data = T::DATA;
        // SAFETY: the call only stores its arguments, and writes a new descriptor, which nothing else ends.
        let target = unsafe {
            create!(
                rocsparse::rocsparse_create_spvec_descr(len, count, at, into, index, FROM_ZERO, data),
                rocsparse_destroy_spvec_descr
            )
        }?;
        // SAFETY: the positions came from the structure that `values` belong to, and there is room for each.
        self.run(&[values.span(), positions.span(), picked.span()], |handle| unsafe {
            call!(rocsparse::rocsparse_gather(handle, source.raw(), target.raw()))
        })
    }
}

impl<T: Scalar, I: Index> Triangular<T, I> {
    /// Solves `a * x = alpha * b`.
    pub fn solve(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.sparse
            .stream()
            .routine("solve", || self.plain.solve(&self.matrix.storage, AS_IS, alpha, b.as_view(), x.as_view_mut()))
    }

    /// Like [`solve`](Self::solve), with the transpose. The first such call analyses it, and waits.
    pub fn solve_t(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        let a = &self.matrix.storage;
        self.sparse
            .stream()
            .routine("solve_t", || self.transposed()?.solve(a, TRANSPOSED, alpha, b.as_view(), x.as_view_mut()))
    }

    /// Like [`solve_t`](Self::solve_t), with the conjugate transpose. The two share an analysis.
    pub fn solve_h(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        let a = &self.matrix.storage;
        self.sparse
            .stream()
            .routine("solve_h", || self.transposed()?.solve(a, ADJOINT, alpha, b.as_view(), x.as_view_mut()))
    }

    fn transposed(&self) -> Result<&Sweep<T, I>> {
        if let Some(sweep) = self.transposed.get() {
            return Ok(sweep);
        }
        let Self { sparse, matrix, part, plain, .. } = self;
        let sweep = Sweep::for_values(sparse, &matrix.storage, *part, TRANSPOSED, matrix.values(), plain.exponent())?;
        Ok(self.transposed.get_or_init(|| sweep))
    }

    /// Copies in new values, and keeps the analyses. It waits.
    ///
    /// # Errors
    ///
    /// As for [`RocSparse::triangular`]. The old values then stay.
    pub fn set_values(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        self.sparse.stream().clone().routine("set_values", || {
            check::length("values", values.as_view().len(), self.matrix.nnz())?;
            let exponent = self.sparse.exponent_for(values.as_view(), self.pivots.as_ref())?;
            let replacement = self.plain.replacement(&self.sparse, &self.matrix.storage, values.as_view(), exponent)?;
            self.sparse.stream().memcpy_dtod(values, &mut self.matrix.values_mut())?;
            if let Some(plain) = replacement {
                self.plain = plain;
                self.transposed = OnceLock::new();
            }
            Ok(())
        })
    }

    /// The whole matrix.
    pub fn matrix(&self) -> &Csr<T, I> {
        &self.matrix
    }

    /// Gives the matrix back, and ends the analyses.
    pub fn into_matrix(self) -> Csr<T, I> {
        self.matrix
    }
}

impl<T: Scalar, I: Index> fmt::Debug for Triangular<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Triangular").field(&self.matrix).field(&self.part.0).field(&self.part.1).finish()
    }
}
