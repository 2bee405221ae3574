//! Matrix products, through rocBLAS.

use half::{bf16, f16};
use redroc::Result;
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::hip::{DevicePtr, HipView};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::Layout;

use crate::operand::broadcast;
use crate::{Array, ArrayBase, ArrayView, Float, Storage, invalid};

pub trait Multiply: Sized {
    /// `c ← a·b`
    fn multiply(blas: &RocBlas, a: Matrix<Self>, b: Matrix<Self>, c: MatrixMut<Self>) -> Result<()>;
}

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
    /// An array with one axis is a row on the left or a column on the right, and the result lacks that
    /// axis. A view is copied only if neither its rows nor its columns are dense, or if it runs backwards.
    /// Half types are summed in `f32`.
    ///
    /// ```
    /// # use redroc_array::Array;
    /// let stream = redroc::hip::HipContext::new(0)?.default_stream();
    /// let (batch, weights) = (Array::<f32>::ones(&stream, [5, 2, 3])?, Array::ones(&stream, [4, 3])?);
    /// let product = batch.matmul(&weights.t())?;
    /// assert_eq!((product.shape(), product.get([4, 1, 3])?), (&[5, 2, 4][..], 3.0));
    /// # Ok::<(), redroc::Error>(())
    /// ```
    #[doc(alias = "dot")]
    pub fn matmul(&self, other: &ArrayBase<T, impl Storage<T>>) -> Result<Array<T>> {
        let refuse = |why| invalid(format_args!("matmul: the shapes {:?} and {:?} {why}", self.shape(), other.shape()));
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
        shape.extend([(self.ndim() > 1).then_some(m), (other.ndim() > 1).then_some(n)].into_iter().flatten());
        if a.is_empty() || b.is_empty() {
            return Array::zeros(self.stream(), shape);
        }

        let a_copy = a.copy_unless_fit()?;
        let b_copy = b.copy_unless_fit()?;
        let a = a_copy.as_ref().map_or(a, Array::view);
        let b = b_copy.as_ref().map_or(b, Array::view);
        let a = a.broadcast([&*batch, &[m, k]].concat())?;
        let b = b.broadcast([&*batch, &[k, n]].concat())?;
        // SAFETY: the calls below write every matrix.
        let mut product = unsafe { Array::unset(&self.home, &shape) }?;

        // One call takes as many of the last batch axes as are evenly spaced in both operands.
        let merged = |outer: usize| {
            let calls = |x: &ArrayView<'_, T>, matrix: [usize; 2]| {
                x.layout.reshape(&[&batch[..outer], &[batch[outer..].iter().product()], &matrix].concat()).ok()?
            };
            Some((outer, calls(&a, [m, k])?, calls(&b, [k, n])?))
        };
        let (outer, a_calls, b_calls) = (0..=batch.len()).find_map(merged).expect("a batch of one is evenly spaced");
        let blas = self.home.blas()?;
        let count = a_calls.shape()[outer];
        for (call, index) in ndarray::indices(&batch[..outer]).into_iter().enumerate() {
            let index = ndarray::Dimension::slice(&index);
            let (a, a_layout) = operand(a.buffer, &a_calls, index)?;
            let (b, b_layout) = operand(b.buffer, &b_calls, index)?;
            let mut c = product.buffer.slice_mut(call * count * m * n..)?;
            let c = MatrixMut::new(&mut c, matrix::Layout::row_major(m, n).batched(count, m * n))?;
            T::multiply(blas, Matrix::new(&a, a_layout)?, Matrix::new(&b, b_layout)?, c)?;
        }
        Ok(product)
    }

    /// A vector gets a new axis at this place.
    fn as_matrices(&self, place: usize) -> Result<ArrayView<'_, T>> {
        let layout = if self.ndim() == 1 { self.layout.insert_axis(place)? } else { self.layout.clone() };
        Ok(ArrayBase::new(DevicePtr::as_view(&self.buffer), layout, self.home.clone()))
    }

    fn copy_unless_fit(&self) -> Result<Option<Array<T>>> {
        let forwards = self.shape().iter().zip(self.strides()).all(|(&len, &stride)| len == 1 || stride >= 0);
        if forwards && matrix_of(&self.layout).is_some() { Ok(None) } else { self.to_owned().map(Some) }
    }
}

/// The last two axes as BLAS takes them, if it can.
fn matrix_of(layout: &Layout) -> Option<matrix::Layout> {
    let &[rows, cols] = layout.shape().last_chunk()?;
    let &[down, across] = layout.strides().last_chunk()?;
    let row_major = |rows: usize, cols: usize, down: isize, across: isize| {
        let ld = if rows == 1 { cols } else { usize::try_from(down).ok()? };
        ((cols == 1 || across == 1) && ld >= cols).then(|| matrix::Layout::row_major(rows, cols).with_ld(ld))
    };
    row_major(rows, cols, down, across).or_else(|| Some(row_major(cols, rows, across, down)?.t()))
}

/// The batch of matrices at an index of all but the last three axes.
fn operand<'a, T: Float>(
    buffer: HipView<'a, T>,
    calls: &Layout,
    index: &[usize],
) -> Result<(HipView<'a, T>, matrix::Layout)> {
    let batch = index.iter().try_fold(calls.clone(), |layout, &index| layout.index_axis(0, index))?;
    let count = batch.shape()[0];
    let matrix = matrix_of(&batch).expect("an unfit operand was copied");
    let stride = if count > 1 { batch.strides()[0] as usize } else { 0 };
    Ok((buffer.slice(batch.offset()..)?, matrix.batched(count, stride)))
}
