//! Copies and reshapes batches of dense matrices for the routines that call rocSOLVER.
//!
//! rocSOLVER overwrites its input, and reads only column-major matrices. So each routine starts with a *working copy*:
//! an [`OwnedMatrix`], which is column-major and has no padding. The other methods here cut, pad, transpose, upload and
//! download such matrices, and move single members (the matrices of a batch) in and out.
//!
//! No kernel of this crate is needed. A copy is `hipMemcpyAsync` where the layouts match, and otherwise rocBLAS's
//! `geam` as C ← 1·op(A) + 0·op(A).

use redroc_sys::hip::hipMemcpyKind;

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::check::to_i32;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Real, Scalar};
use crate::hip::Rows;
use crate::hip::library::check::square;
use crate::matrix::Matrix;

/// Whether all elements of the batch follow each other by columns, with no gaps.
fn is_packed<T>(matrix: &RawMatrix<T>) -> bool {
    // The C functions read memory by columns, so they see a row-major matrix as transposed, with its rows and columns
    // swapped. `ld` is the leading dimension.
    let (stored_rows, stored_cols) = matrix.form.swap_if_transposed(matrix.rows, matrix.cols);
    // A single row or column has the same memory in either order.
    let is_col_major = !matrix.form.transposed || stored_rows == 1 || stored_cols == 1;
    let members_touch = matrix.batch == 1 || matrix.stride == i64::from(stored_rows) * i64::from(stored_cols);
    is_col_major && matrix.ld == stored_rows && members_touch
}

impl RocSolver {
    /// Copies, for each member, the top left block that both `from` and `to` have.
    ///
    /// # Safety
    ///
    /// Both must have the same number of members, and `to` must be writable and must not overlap `from`.
    unsafe fn copy<T: Scalar>(&self, from: &RawMatrix<T>, to: &RawMatrix<T>) -> Result<()> {
        let rows = from.rows.min(to.rows);
        let cols = from.cols.min(to.cols);

        let same_shape = (from.rows, from.cols) == (to.rows, to.cols);
        if same_shape && is_packed(from) && is_packed(to) {
            let kind = hipMemcpyKind::hipMemcpyDefault;
            let stream = self.stream().as_raw();
            // `run_in_chunks` locks the stream, and calls the closure for runs of `count` members that start at
            // `first`.
            return self.run_in_chunks(&[from.batch_operand(), to.batch_operand()], |_, first, count| {
                let bytes = rows as usize * cols as usize * count as usize * size_of::<T>();
                // SAFETY: these members fill that many bytes on both sides.
                unsafe { call!(hip::hipMemcpyAsync(to.member_ptr(first), from.member_ptr(first), bytes, kind, stream)) }
            });
        }

        // `geam` takes the sizes of the stored `to`, and transposes `from` if the two are stored in different orders.
        // Like every `raw` function, it does the whole batch, or nothing if an operand is empty.
        let op = if from.form.transposed == to.form.transposed { raw::NO_TRANSPOSE } else { raw::TRANSPOSE };
        let (m, n) = to.form.swap_if_transposed(rows, cols);
        // SAFETY: the block lies within both matrices.
        unsafe { raw::geam(self, op, op, m, n, &raw::one(), from, &T::zeroed(), from, to) }
    }

    /// A copy whose members have `size` rows and columns. They are cut off, or padded with zeros, at the bottom and
    /// right.
    pub(super) fn resized<T: Scalar>(&self, from: &RawMatrix<T>, size: (i32, i32)) -> Result<OwnedMatrix<T>> {
        let (rows, cols) = size;
        let to = if rows > from.rows || cols > from.cols {
            OwnedMatrix::zeros(self.stream(), size, from.batch)?
        } else {
            OwnedMatrix::uninitialised(self.stream(), size, from.batch)?
        };
        // SAFETY: `to` is new, and has as many members.
        unsafe { self.copy(from, &to.raw()) }?;
        Ok(to)
    }

    /// A column-major copy of the same size.
    pub(super) fn duplicate<T: Scalar>(&self, from: &RawMatrix<T>) -> Result<OwnedMatrix<T>> {
        self.resized(from, (from.rows, from.cols))
    }

    /// Cuts each member off after its first `rows` rows. Nothing is copied if it has no more.
    pub(super) fn first_rows<T: Scalar>(&self, a: OwnedMatrix<T>, rows: i32) -> Result<OwnedMatrix<T>> {
        if a.rows() == rows { Ok(a) } else { self.resized(&a.raw(), (rows, a.cols())) }
    }

    /// A copy of the caller's `a` for rocSOLVER to overwrite.
    pub(super) fn working_copy<T: Scalar>(&self, a: Matrix<T>) -> Result<OwnedMatrix<T>> {
        self.duplicate(&RawMatrix::batch("a", a)?)
    }

    /// Like [`working_copy`](Self::working_copy), of a matrix that must be square.
    pub(super) fn square_working_copy<T: Scalar>(&self, a: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let a = RawMatrix::batch("a", a)?;
        square("`a`", (a.rows, a.cols))?;
        self.duplicate(&a)
    }

    /// Like [`square_working_copy`](Self::square_working_copy), with zeros outside the triangle `fill`. The caller's
    /// other triangle may hold anything, and must not affect the checks for NaNs or the scaling.
    pub(super) fn triangle_working_copy<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<OwnedMatrix<T>> {
        let mut a = self.square_working_copy(a)?;
        self.keep_triangle(&mut a, fill)?;
        Ok(a)
    }

    /// Zeroes what is on the other side of the diagonal from `fill`, within the largest square at the top left.
    ///
    /// Those elements are a triangle, with its diagonal, of a square that is shifted by one row or column. A `herk` of
    /// rank 0 with β = 0 zeroes just that triangle.
    pub(super) fn keep_triangle<T: Scalar>(&self, a: &mut OwnedMatrix<T>, fill: Fill) -> Result<()> {
        let k = a.rows().min(a.cols());
        let a = a.raw();
        let (other, shifted) = match fill {
            Fill::Upper => (Fill::Lower, a.block(1..k, 0..k - 1)),
            Fill::Lower => (Fill::Upper, a.block(0..k - 1, 1..k)),
        };
        let rank = 0;
        let zero = 0.0.into();
        // SAFETY: `shifted` is a square within `a`. An update of rank 0 only scales its triangle.
        unsafe {
            raw::herk(self, raw::fill(other), raw::NO_TRANSPOSE, shifted.rows, rank, &zero, &shifted, &zero, &shifted)
        }
    }

    /// A copy of one member of `a`, which must have it.
    pub(super) fn copy_member<T: Scalar>(&self, a: &RawMatrix<T>, member: usize) -> Result<OwnedMatrix<T>> {
        self.duplicate(&a.member(member))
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

    /// Waits for the diagonals of a column-major `a`: min(rows, cols) elements for each member, one member after
    /// another.
    pub(super) fn diagonals<T: Scalar>(&self, a: &RawMatrix<T>) -> Result<Vec<T>> {
        let k = a.rows.min(a.cols);
        // A diagonal is a matrix of one row, whose leading dimension is one more than that of `a`.
        let row = RawMatrix { rows: 1, cols: k, ld: if k > 1 { a.ld + 1 } else { 1 }, ..*a };
        self.stream().clone_dtoh(self.duplicate(&row)?.buffer())
    }

    /// A new batch with these elements: column after column, and member after member.
    pub(super) fn upload<T: Scalar>(&self, elements: &[T], size: (i32, i32), batch: usize) -> Result<OwnedMatrix<T>> {
        let mut matrix = OwnedMatrix::uninitialised(self.stream(), size, batch)?;
        self.stream().memcpy_htod(elements, matrix.buffer_mut())?;
        Ok(matrix)
    }

    /// A new single matrix, with these elements as its one column.
    pub(super) fn upload_column<T: Scalar>(&self, elements: &[T]) -> Result<OwnedMatrix<T>> {
        self.upload(elements, (to_i32("a", elements.len())?, 1), 1)
    }

    /// Waits for all elements of a real batch, as `f64`.
    pub(super) fn download_reals<R: Real>(&self, a: &OwnedMatrix<R>) -> Result<Vec<f64>> {
        Ok(self.stream().clone_dtoh(a.buffer())?.into_iter().map(Into::into).collect())
    }

    /// A batch of matrices with ones on the diagonal. They must not be wider than tall.
    pub(super) fn identity<T: Scalar>(&self, size: (i32, i32), batch: usize) -> Result<OwnedMatrix<T>> {
        let (rows, cols) = size;
        let mut first = OwnedMatrix::zeros(self.stream(), size, 1)?;
        // In memory the diagonal is `cols` single elements, each `rows + 1` after the one before.
        let diagonal = Rows { width: 1, height: cols as usize, pitch: rows as usize + 1 };
        self.stream().fill_2d(first.buffer_mut(), diagonal, raw::one())?;

        // A stride of zero repeats the one matrix for every member.
        self.resized(&RawMatrix { batch, stride: 0, ..first.raw() }, size)
    }

    /// Lets `update` work on `b` in column-major order: in place, or on a copy that is then written back.
    ///
    /// # Safety
    ///
    /// `b` must be writable.
    pub(super) unsafe fn with_col_major<T: Scalar>(
        &self,
        b: &RawMatrix<T>,
        update: impl FnOnce(&RawMatrix<T>) -> Result<()>,
    ) -> Result<()> {
        if !b.form.transposed {
            return update(b);
        }
        let copy = self.duplicate(b)?;
        update(&copy.raw())?;
        // SAFETY: the caller's promise, and `copy` is new and has as many members.
        unsafe { self.copy(&copy.raw(), b) }
    }
}
