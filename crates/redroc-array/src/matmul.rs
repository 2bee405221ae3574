//! Multiplies GPU arrays as matrices, through rocBLAS.
//!
//! A batched GEMM takes matrices that are *dense* (have a stride of 1) along one axis. The other axis's stride, the
//! *leading dimension*, must be positive, and one stride leads from each matrix to the next.
//! [`matmul`](ArrayBase::matmul) brings its operands to that form in three steps:
//!
//! 1. A vector becomes a matrix of one row or one column.
//! 2. An operand whose matrices rocBLAS cannot read is copied.
//! 3. The batch axes are broadcast, and as many of the last ones as have one stride are merged. The host loops over
//!    any others, with one call for each index.

use half::{bf16, f16};
use redroc::Result;
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::hip::{DevicePtr, HipView};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::Layout;

use crate::operand::broadcast;
use crate::{Array, ArrayBase, ArrayView, Float, Storage, invalid};

/// Picks the rocBLAS routine for an element type. It is public only because [`Float`] requires it.
pub trait Multiply: Sized {
    /// `c ← a·b`
    fn multiply(blas: &RocBlas, a: Matrix<Self>, b: Matrix<Self>, c: MatrixMut<Self>) -> Result<()>;
}

/// Implements `Multiply` for each `type => rocBLAS routine`. α is 1 and β is 0, so the product overwrites `c`.
macro_rules! multiply {
    ($($type:ty => $routine:ident),*) => {$(
        impl Multiply for $type {
            fn multiply(blas: &RocBlas, a: Matrix<Self>, b: Matrix<Self>, c: MatrixMut<Self>) -> Result<()> {
                blas.$routine(1.0, a, b, 0.0, c)
            }
        }
    )*};
}

multiply!(f16 => gemm_ex, bf16 => gemm_ex, f32 => gemm, f64 => gemm);

/// # Matrix products
impl<T: Float, S: Storage<T>> ArrayBase<T, S> {
    /// The product of the matrices in the last two axes. Any axes before those are broadcast together.
    ///
    /// An array with one axis is a row on the left or a column on the right, and the result lacks that axis. A view is
    /// copied only if neither its rows nor its columns are dense, if they overlap as in a broadcast, or if it runs
    /// backwards. Half types are summed in `f32`.
    ///
    /// ```
    /// # use redroc_array::Array;
    /// let stream = redroc::hip::HipContext::new(0)?.default_stream();
    /// let batch = Array::<f32>::ones(&stream, [5, 2, 3])?;
    /// let weights = Array::ones(&stream, [4, 3])?;
    /// let product = batch.matmul(&weights.t())?;
    /// assert_eq!(product.shape(), [5, 2, 4]);
    /// assert_eq!(product.get([4, 1, 3])?, 3.0);
    /// # Ok::<(), redroc::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if an array has no axes, if the inner lengths differ, if the batch axes cannot be broadcast together,
    /// if rocBLAS cannot be loaded or refuses the product, or as [any operation](crate#errors) can.
    #[doc(alias = "dot")]
    pub fn matmul(&self, other: &ArrayBase<T, impl Storage<T>>) -> Result<Array<T>> {
        let refuse = |why| invalid(format_args!("matmul: the shapes {:?} and {:?} {why}", self.shape(), other.shape()));
        // A vector on the left gets a new axis 0, and is one row. On the right it gets a new axis 1, and is one column.
        let a = self.as_matrices(0)?;
        let b = other.as_matrices(1)?;
        let (Some((a_batch, &[m, k])), Some((b_batch, &[inner, n]))) =
            (a.shape().split_last_chunk(), b.shape().split_last_chunk())
        else {
            return Err(refuse("need at least one axis each"));
        };
        if k != inner {
            return Err(refuse("differ in their inner lengths"));
        }
        let batch =
            broadcast(a_batch, b_batch).ok_or_else(|| refuse("have batches that cannot be broadcast together"))?;

        let mut shape = batch.clone();
        if self.ndim() > 1 {
            shape.push(m);
        }
        if other.ndim() > 1 {
            shape.push(n);
        }
        if a.is_empty() || b.is_empty() {
            return Array::zeros(self.stream(), shape);
        }

        let a_copy = a.copy_if_blas_needs_it()?;
        let b_copy = b.copy_if_blas_needs_it()?;
        let a = a_copy.as_ref().map_or(a, Array::view).broadcast([&*batch, &[m, k]].concat())?;
        let b = b_copy.as_ref().map_or(b, Array::view).broadcast([&*batch, &[k, n]].concat())?;
        // SAFETY: the calls below write every matrix, or else the array is dropped.
        let mut product = unsafe { Array::uninit(&self.state, &shape) }?;

        // The product is row-major, so each call writes the next `matrices_per_call` matrices of its buffer.
        let Calls { looped_axes, a: a_calls, b: b_calls } = Calls::fewest(&a.layout, &b.layout);
        let matrices_per_call = a_calls.shape()[looped_axes];
        let c_layout = matrix::Layout::row_major(m, n).batched(matrices_per_call, m * n);
        let blas = self.state.blas()?;
        for (call, index) in ndarray::indices(&batch[..looped_axes]).into_iter().enumerate() {
            let index = ndarray::Dimension::slice(&index);
            let (a_buffer, a_layout) = operand_of_call(a.buffer, &a_calls, index)?;
            let (b_buffer, b_layout) = operand_of_call(b.buffer, &b_calls, index)?;
            let mut c_buffer = product.buffer.slice_mut(call * matrices_per_call * m * n..)?;
            let c = MatrixMut::new(&mut c_buffer, c_layout)?;
            T::multiply(blas, Matrix::new(&a_buffer, a_layout)?, Matrix::new(&b_buffer, b_layout)?, c)?;
        }
        Ok(product)
    }

    /// A view in which a vector has become a matrix, by a new axis with this number. Other arrays are unchanged.
    fn as_matrices(&self, new_axis: usize) -> Result<ArrayView<'_, T>> {
        let layout = if self.ndim() == 1 { self.layout.insert_axis(new_axis)? } else { self.layout.clone() };
        Ok(ArrayBase::new(DevicePtr::as_view(&self.buffer), layout, self.state.clone()))
    }

    /// A row-major copy, or `None` if rocBLAS can read the matrices where they are.
    fn copy_if_blas_needs_it(&self) -> Result<Option<Array<T>>> {
        let runs_forwards = self.shape().iter().zip(self.strides()).all(|(&len, &stride)| len == 1 || stride >= 0);
        if runs_forwards && blas_layout(&self.layout).is_some() { Ok(None) } else { self.to_owned().map(Some) }
    }
}

/// A batch of products, divided into calls of rocBLAS.
struct Calls {
    /// How many leading batch axes the host loops over.
    looped_axes: usize,
    // Each operand's layout. Its axes are the looped ones, then one for the matrices of a call, then the matrix's two.
    a: Layout,
    b: Layout,
}

impl Calls {
    /// Lets one call take as many of the last batch axes as are evenly spaced in both operands, whose batch axes have
    /// the same lengths.
    fn fewest(a: &Layout, b: &Layout) -> Self {
        let batch_axes = a.ndim() - 2;
        for looped_axes in 0..=batch_axes {
            if let Some(a) = merge_batch_axes(a, looped_axes)
                && let Some(b) = merge_batch_axes(b, looped_axes)
            {
                return Self { looped_axes, a, b };
            }
        }
        unreachable!("a batch of one is evenly spaced")
    }
}

/// The layout with the batch axes from `first` on merged into one, if their strides allow that.
fn merge_batch_axes(layout: &Layout, first: usize) -> Option<Layout> {
    let (batch, matrix) = layout.shape().split_at(layout.ndim() - 2);
    let merged_len = batch[first..].iter().product();
    let shape = [&batch[..first], &[merged_len], matrix].concat();
    // `reshape` gives `None` if no strides can express the new shape.
    layout.reshape(&shape).ok().flatten()
}

/// The last two axes as a row-major or column-major matrix, if they are either.
fn blas_layout(layout: &Layout) -> Option<matrix::Layout> {
    let &[rows, cols] = layout.shape().last_chunk()?;
    let &[row_stride, col_stride] = layout.strides().last_chunk()?;
    if let Some(matrix) = row_major(rows, cols, row_stride, col_stride) {
        return Some(matrix);
    }
    let transposed = row_major(cols, rows, col_stride, row_stride)?;
    Some(transposed.t())
}

/// A row-major matrix, if the rows are dense and do not overlap. The stride of an axis of length 1 does not matter.
fn row_major(rows: usize, cols: usize, row_stride: isize, col_stride: isize) -> Option<matrix::Layout> {
    let leading_dimension = if rows == 1 { cols } else { usize::try_from(row_stride).ok()? };
    let rows_are_dense = cols == 1 || col_stride == 1;
    if !rows_are_dense || leading_dimension < cols {
        return None;
    }
    Some(matrix::Layout::row_major(rows, cols).with_ld(leading_dimension))
}

/// One operand of one call: the batch of matrices at an index of the looped axes of a layout from [`Calls`].
fn operand_of_call<'a, T: Float>(
    buffer: HipView<'a, T>,
    calls: &Layout,
    index: &[usize],
) -> Result<(HipView<'a, T>, matrix::Layout)> {
    let mut batch = calls.clone();
    for &position in index {
        batch = batch.index_axis(0, position)?;
    }
    let count = batch.shape()[0];
    let stride = if count > 1 { batch.strides()[0] as usize } else { 0 };
    let matrix = blas_layout(&batch).expect("an unfit operand was copied");
    Ok((buffer.slice(batch.offset()..)?, matrix.batched(count, stride)))
}
