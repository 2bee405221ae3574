//! Reads and writes a GPU array at the positions that another array lists.
//!
//! Each method calls the function of `redroc-ops` that has its name. Those take only tensors, so a scalar source is
//! first made into an array with no axes, which broadcasts to any shape.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;
use redroc_ops::{Indices, Tensor, TensorMut};

use crate::operand::Term;
use crate::{Array, ArrayBase, Element, Integer, Operand, Storage, StorageMut};

/// # By index
///
/// An index that is negative or past its axis's end touches no memory. It is an error from the next
/// call that waits for the stream.
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let votes = Array::from_slice(&stream, [5], &[2u8, 0, 2, 2, 1])?;
/// let mut counts = Array::<u32>::zeros(&stream, [3])?;
/// counts.index_add(0, &votes, 1)?;
/// assert_eq!(counts.index_select(0, &votes)?.to_vec()?, [3, 1, 3, 3, 1]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// A whole slice for each of a list of indices: along axis 1, `x[i][indices[j]][k]`.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, if `indices` does not have exactly one axis, or as [any
    /// operation](crate#errors) can.
    #[doc(alias = "take")]
    pub fn index_select<I: Integer>(&self, axis: usize, indices: &ArrayBase<I, impl Storage<I>>) -> Result<Array<T>> {
        // `apply` allocates `out` with this shape, and passes this array as `x`.
        self.apply(&self.shape_with(axis, indices.len())?, |stream, x, out| {
            redroc_ops::index_select(stream, x, Indices::new(&indices.tensor()?, axis), out)
        })
    }

    /// One element for each index: along axis 1, `x[i][indices[i][j][k]][k]`.
    ///
    /// The result has the shape of the indices, which along the other axes are no longer than the array.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, if `indices` has another number of axes or is too long along one, or as [any
    /// operation](crate#errors) can.
    #[doc(alias = "take_along_axis")]
    pub fn gather<I: Integer>(&self, axis: usize, indices: &ArrayBase<I, impl Storage<I>>) -> Result<Array<T>> {
        self.apply(indices.shape(), |stream, x, out| {
            redroc_ops::gather(stream, x, Indices::new(&indices.tensor()?, axis), out)
        })
    }
}

/// `redroc_ops::scatter`, or a function like it.
type ScatterFn = fn(&Arc<HipStream>, &Tensor, Indices, &mut TensorMut) -> Result<()>;

/// Defines a method for each [`ScatterFn`] of `redroc-ops`.
macro_rules! scatters {
    ($($(#[doc = $doc:literal])+ $name:ident;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails if there is no such axis, if `indices` has a shape that the matching read would refuse, if the source
        /// cannot be broadcast, or as [any operation](crate#errors) can.
        pub fn $name<I: Integer>(
            &mut self,
            axis: usize,
            indices: &ArrayBase<I, impl Storage<I>>,
            source: impl Operand<T>,
        ) -> Result<()> {
            self.scatter_with(redroc_ops::$name, Indices::new(&indices.tensor()?, axis), source.term())
        }
    )*};
}

impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    scatters! {
        /// Writes where [`gather`](Self::gather) would read. If several indices name one element, the last wins.
        ///
        /// The source is broadcast to the shape of the indices.
        scatter;
        /// Like [`scatter`](Self::scatter), but it adds. The same call always gives the same bits.
        scatter_add;
        /// Adds where [`index_select`](Self::index_select) would read. The same call always gives the same bits.
        ///
        /// The source is broadcast to the shape that `index_select` would give.
        index_add;
    }

    fn scatter_with(&mut self, scatter: ScatterFn, indices: Indices, source: Term<T>) -> Result<()> {
        self.write(|stream, target| match source {
            Term::Scalar(value) => scatter(stream, &Array::full(stream, [], value)?.tensor()?, indices, target),
            Term::Array(array) => scatter(stream, &array.input().tensor?, indices, target),
        })
    }
}
