//! Sorts GPU arrays along an axis. Each method allocates its results, and calls the stable sort of `redroc-ops`.

use redroc::Result;

use crate::{Array, ArrayBase, Element, SortOrder, Storage, ensure};

/// # Sorting
///
/// Each line, the elements whose indices differ only along the axis, is sorted by itself. Equal elements keep their
/// order, and NaN is the highest.
///
/// ```
/// # use redroc_array::{Array, SortOrder};
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let scores = Array::from_slice(&stream, [4], &[0.5f32, 2.0, -1.0, 2.0])?;
/// assert_eq!(scores.sorted(0, SortOrder::Ascending)?.to_vec()?, [-1.0, 0.5, 2.0, 2.0]);
/// let (best, indices) = scores.top_k(0, 3, SortOrder::Descending)?;
/// assert_eq!(best.to_vec()?, [2.0, 2.0, 0.5]);
/// assert_eq!(indices.to_vec()?, [1, 3, 0]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// A sorted copy.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or as [any operation](crate#errors) can.
    #[doc(alias = "sort")]
    pub fn sorted(&self, axis: usize, order: SortOrder) -> Result<Array<T>> {
        // `apply` allocates `out` with this array's shape, once the axis is known to exist, and passes this array as
        // `x`.
        self.apply(self.shape_having_axis(axis)?, |stream, x, out| redroc_ops::sort(stream, x, axis, order, out))
    }

    /// The indices with which [`gather`](Self::gather) would sort the array.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or as [any operation](crate#errors) can.
    pub fn argsort(&self, axis: usize, order: SortOrder) -> Result<Array<i64>> {
        self.apply(self.shape_having_axis(axis)?, |stream, x, out| redroc_ops::argsort(stream, x, axis, order, out))
    }

    /// The first `k` of each sorted line, and their indices: the highest, if the order is descending.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, if it is shorter than `k`, or as [any operation](crate#errors) can.
    pub fn top_k(&self, axis: usize, k: usize, order: SortOrder) -> Result<(Array<T>, Array<i64>)> {
        // This array's shape, with `k` as the length along the axis.
        let shape = self.shape_with(axis, k)?;
        ensure!(k <= self.shape()[axis], "axis {axis} of the shape {:?} has fewer than {k} elements", self.shape());
        // SAFETY: the array is dropped unless the operation wrote it.
        let mut indices = unsafe { Array::uninit(&self.state, &shape) }?;
        let values = self.apply(&shape, |stream, x, out| {
            redroc_ops::top_k(stream, x, axis, order, out, &mut indices.tensor_mut()?)
        })?;
        Ok((values, indices))
    }
}
