//! Multiplies GPU arrays as matrices. This works out the shapes, and `redroc-ops` chooses who runs the product.

use half::{bf16, f16};
use redroc::Result;
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::hip::DevicePtr;
use redroc::matrix::{Matrix, MatrixMut};
use redroc_ops::{Layout, TensorMut};

use crate::operand::broadcast;
use crate::{Array, ArrayBase, ArrayView, Float, Storage, invalid};

/// Picks the rocBLAS routine for an element type. Nothing here calls it, but the first release has it as a
/// supertrait of [`Float`], through which generic code can.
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
    /// An array with one axis is a row on the left or a column on the right, and the result lacks that axis. Half
    /// types are summed in `f32`. A [`Multiplier`](redroc_ops::Multiplier) chooses the kernel, and copies a view only
    /// if that kernel cannot read it.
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
    /// if a library refuses the product, or as [any operation](crate#errors) can.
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

        // SAFETY: the product writes every element, or else the array is dropped.
        let mut product = unsafe { Array::uninit(&self.state, &shape) }?;
        let mut matrices = TensorMut::new(&mut product.buffer, Layout::contiguous(&[&*batch, &[m, n]].concat())?)?;
        self.state.multiplier.matmul(&a.tensor()?, &b.tensor()?, &mut matrices)?;
        Ok(product)
    }

    /// A view in which a vector has become a matrix, by a new axis with this number. Other arrays are unchanged.
    fn as_matrices(&self, new_axis: usize) -> Result<ArrayView<'_, T>> {
        let layout = if self.ndim() == 1 { self.layout.insert_axis(new_axis)? } else { self.layout.clone() };
        Ok(ArrayBase::new(DevicePtr::as_view(&self.buffer), layout, self.state.clone()))
    }
}
