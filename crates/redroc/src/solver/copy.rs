//! Moves matrices between the caller's layouts and the column-major one that rocSOLVER works in.

use redroc_sys::hip::hipMemcpyKind;

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::check::to_i32;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Real, Scalar};
use crate::hip::Rows;
use crate::hip::library::check::square;
use crate::matrix::Matrix;

/// Whether its elements follow each other by columns, with no gaps.
fn is_packed<T>(matrix: &RawMatrix<T>) -> bool {
    let (run, runs) = matrix.form.swap_if_transposed(matrix.rows, matrix.cols);
    let by_columns = !matrix.form.transposed || run == 1 || runs == 1;
    by_columns && matrix.ld == run && (matrix.batch == 1 || matrix.stride == i64::from(run) * i64::from(runs))
}

impl RocSolver {
    /// Copies the top left corner that both have.
    ///
    /// # Safety
    ///
    /// They must be batches of one length, and `to` must be writable and apart from `from`.
    unsafe fn copy<T: Scalar>(&self, from: &RawMatrix<T>, to: &RawMatrix<T>) -> Result<()> {
        let rows = from.rows.min(to.rows);
        let cols = from.cols.min(to.cols);
        if (from.rows, from.cols) == (to.rows, to.cols) && is_packed(from) && is_packed(to) {
            let kind = hipMemcpyKind::hipMemcpyDefault;
            let stream = self.stream().as_raw();
            return self.run(&[from.part(), to.part()], |_, first, count| {
                let bytes = rows as usize * cols as usize * count as usize * size_of::<T>();
                // SAFETY: these members fill that many bytes on both sides.
                unsafe { call!(hip::hipMemcpyAsync(to.member(first), from.member(first), bytes, kind, stream)) }
            });
        }
        let op = if from.form.transposed == to.form.transposed { raw::PLAIN } else { raw::TRANSPOSE };
        let (m, n) = to.form.swap_if_transposed(rows, cols);
        // SAFETY: the corner lies within both.
        unsafe { raw::geam(self, op, op, m, n, &raw::one(), from, &T::zeroed(), from, to) }
    }

    /// A copy of another size: cut off, or filled up with zeros.
    pub(super) fn resized<T: Scalar>(&self, from: &RawMatrix<T>, size: (i32, i32)) -> Result<OwnedMatrix<T>> {
        let make =
            if size.0 > from.rows || size.1 > from.cols { OwnedMatrix::zeros } else { OwnedMatrix::uninitialised };
        let to = make(self.stream(), size, from.batch)?;
        // SAFETY: `to` is new, and has as many members.
        unsafe { self.copy(from, &to.raw()) }.map(|()| to)
    }

    /// Cuts `a` off after its first rows.
    pub(super) fn first_rows<T: Scalar>(&self, a: OwnedMatrix<T>, rows: i32) -> Result<OwnedMatrix<T>> {
        if a.size().0 == rows { Ok(a) } else { self.resized(&a.raw(), (rows, a.size().1)) }
    }

    /// A copy of `a` for rocSOLVER to overwrite.
    pub(super) fn general<T: Scalar>(&self, a: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let a = RawMatrix::batch("a", a)?;
        self.resized(&a, (a.rows, a.cols))
    }

    /// Like [`general`](Self::general), of a matrix that must be square.
    pub(super) fn square<T: Scalar>(&self, a: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let a = RawMatrix::batch("a", a)?;
        square("`a`", (a.rows, a.cols)).and_then(|n| self.resized(&a, (n, n)))
    }

    /// Like [`square`](Self::square), with zeros outside one triangle.
    pub(super) fn triangle<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<OwnedMatrix<T>> {
        let mut a = self.square(a)?;
        self.keep_triangle(&mut a, fill).map(|()| a)
    }

    /// Zeroes the other side of the diagonal, within the largest square at the top left.
    pub(super) fn keep_triangle<T: Scalar>(&self, a: &mut OwnedMatrix<T>, fill: Fill) -> Result<()> {
        let k = a.size().0.min(a.size().1);
        let a = a.raw();
        let (other, rest) = match fill {
            Fill::Upper => (Fill::Lower, a.block(1..k, 0..k - 1)),
            Fill::Lower => (Fill::Upper, a.block(0..k - 1, 1..k)),
        };
        let zero = 0.0.into();
        // SAFETY: `rest` is a square within `a`. An update of rank 0 only scales its triangle.
        unsafe { raw::herk(self, raw::fill(other), raw::PLAIN, rest.rows, 0, &zero, &rest, &zero, &rest) }
    }

    /// A copy of one member of `a`, which must have it.
    pub(super) fn member<T: Scalar>(&self, a: &RawMatrix<T>, member: usize) -> Result<OwnedMatrix<T>> {
        self.resized(&a.members(member..member + 1), (a.rows, a.cols))
    }

    /// Replaces one member of `batch` by a single matrix of its size.
    pub(super) fn set_member<T: Scalar>(
        &self,
        batch: &mut OwnedMatrix<T>,
        member: usize,
        matrix: &OwnedMatrix<T>,
    ) -> Result<()> {
        self.stream().memcpy_dtod(matrix.buffer(), &mut batch.member_mut(member)?)
    }

    /// The conjugate transpose of each member.
    pub(super) fn adjoint<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let (m, n) = a.size();
        let adjoint = OwnedMatrix::uninitialised(self.stream(), (n, m), a.batch())?;
        let op = raw::adjoint::<T>();
        // SAFETY: `adjoint` is new, and has an n×m member for each m×n one.
        unsafe { raw::geam(self, op, op, n, m, &raw::one(), &a.raw(), &T::zeroed(), &a.raw(), &adjoint.raw()) }?;
        Ok(adjoint)
    }

    /// The diagonal of each member of a column-major `a`, on the host.
    pub(super) fn diagonals<T: Scalar>(&self, a: &RawMatrix<T>) -> Result<Vec<T>> {
        let k = a.rows.min(a.cols);
        let row = RawMatrix { rows: 1, cols: k, ld: if k > 1 { a.ld + 1 } else { 1 }, ..*a };
        self.stream().clone_dtoh(self.resized(&row, (1, k))?.buffer())
    }

    pub(super) fn upload<T: Scalar>(&self, elements: &[T], size: (i32, i32), batch: usize) -> Result<OwnedMatrix<T>> {
        let mut matrix = OwnedMatrix::uninitialised(self.stream(), size, batch)?;
        self.stream().memcpy_htod(elements, matrix.buffer_mut()).map(|()| matrix)
    }

    /// A single matrix of one column.
    pub(super) fn upload_column<T: Scalar>(&self, elements: &[T]) -> Result<OwnedMatrix<T>> {
        self.upload(elements, (to_i32("a", elements.len())?, 1), 1)
    }

    pub(super) fn download_reals<R: Real>(&self, a: &OwnedMatrix<R>) -> Result<Vec<f64>> {
        Ok(self.stream().clone_dtoh(a.buffer())?.into_iter().map(Into::into).collect())
    }

    /// A batch of matrices with ones on the diagonal. They must not be wider than tall.
    pub(super) fn identity<T: Scalar>(&self, size: (i32, i32), batch: usize) -> Result<OwnedMatrix<T>> {
        let mut first = OwnedMatrix::zeros(self.stream(), size, 1)?;
        let diagonal = Rows { width: 1, height: size.1 as usize, pitch: size.0 as usize + 1 };
        self.stream().fill_2d(first.buffer_mut(), diagonal, raw::one())?;
        self.resized(&RawMatrix { batch, stride: 0, ..first.raw() }, size)
    }

    /// Lets `update` work on a column-major `b`: itself if it is one, or else a copy that then replaces it.
    ///
    /// # Safety
    ///
    /// `b` must be writable.
    pub(super) unsafe fn by_columns<T: Scalar>(
        &self,
        b: &RawMatrix<T>,
        update: impl FnOnce(&RawMatrix<T>) -> Result<()>,
    ) -> Result<()> {
        if !b.form.transposed {
            return update(b);
        }
        let copy = self.resized(b, (b.rows, b.cols))?;
        update(&copy.raw())?;
        // SAFETY: the caller's promise, and `copy` is new and has as many members.
        unsafe { self.copy(&copy.raw(), b) }
    }
}
