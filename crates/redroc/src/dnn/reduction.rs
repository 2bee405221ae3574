//! Reduces a neural network's tensor over any set of axes.
//!
//! MIOpen's kernels start a maximum from the lowest finite number in place of −∞, and let a norm's squares overflow
//! and underflow. So reductions run the two kernels of `reduction.hip`: `accumulate` for sums, norms and products,
//! and `choose` for minima and maxima. The elements of `x` that make one element of `y` are one of the [`Segments`].

use super::check::{length, require};
use super::kernels::{Segments, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Miopen, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipView};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("reduction.hip");

/// What [`Miopen::reduce`] makes of a set of elements. It is computed in at least `f32`, and NaN propagates.
// The variants are in the order of `enum Reduction` in `reduction.hip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// Their mean.
    Mean,
    /// The smallest.
    Min,
    /// The largest.
    Max,
    /// The largest absolute value.
    AbsMax,
    /// The sum of their absolute values.
    Norm1,
    /// The square root of the sum of their squares.
    Norm2,
}

impl Reduction {
    /// Whether the result comes from one element, which therefore has an index.
    fn chooses_an_element(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::AbsMax)
    }
}

/// # Reduction
impl Miopen {
    /// Reduces `x` over the axes on which `y` has size 1. On every other axis, `y` has the size of `x`.
    ///
    /// # Errors
    ///
    /// If the shapes break that rule or the layouts differ, and the [common errors](crate::dnn#errors).
    pub fn reduce<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `routine` keeps all the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("reduce", || self.reduce_into(reduction, x.operand(), y.operand(), None))
    }

    /// Like [`reduce`](Self::reduce) for `Min`, `Max` or `AbsMax`, and also reports which element was chosen.
    ///
    /// An index counts the elements that were reduced together, in the order of `x`'s layout. It is that of the
    /// first NaN, or else of the first extreme.
    ///
    /// # Errors
    ///
    /// If `reduction` is none of those three or `indices` is not as long as `y`, and as for `reduce`.
    pub fn reduce_with_indices<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        indices: &mut impl DevicePtrMut<u32>,
    ) -> Result<()> {
        self.stream().routine("reduce_with_indices", || {
            // `require!` returns an `InvalidArgument` error unless its condition holds.
            require!(reduction.chooses_an_element(), "`{reduction:?}` chooses no element, so it has no indices");
            length("indices", indices.as_view().len(), y.shape().len())?;
            self.reduce_into(reduction, x.operand(), y.operand(), Some(indices.as_view()))
        })
    }

    /// Checks the shapes and launches the reduction. `y` and `indices` must come from mutable borrows.
    fn reduce_into<T: Float>(
        &self,
        reduction: Reduction,
        x: Operand<T>,
        y: Operand<T>,
        indices: Option<HipView<u32>>,
    ) -> Result<()> {
        // `full` is the sizes of `x` in memory order, with neighbouring axes merged where possible, and `collapsed` is
        // the same with a 1 on each reduced axis. This fails if `y` does not suit `x`.
        let merged = x.shape().merge_axes("y", y.shape())?;
        let segments = Segments::new(&merged.full, &merged.collapsed);
        // `segments.reduce` below calls its closure once, or twice for long segments: the second launch merges the
        // `partials` that the first wrote. `plan` tells the kernel how that launch shares the work among its threads.
        let code = reduction as u32;

        if !reduction.chooses_an_element() {
            let segment_len = (x.shape().len() / y.shape().len()) as u32;
            // SAFETY: the segments cover `x` exactly, and `y` has an element for each.
            return segments.reduce(self, |plan, partials| unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    accumulate::<T>,
                    plan.workgroups(),
                    [*plan, code, segment_len, x.view, y.view, *partials]
                )
            });
        }

        // The kernel writes no indices through a null pointer, which is the address of an empty buffer.
        let no_indices = self.stream().uninitialised::<u32>(0)?;
        let indices = indices.unwrap_or(no_indices.as_view());
        // SAFETY: the segments cover `x` exactly, and `y` and any `indices` have an element for each.
        segments.reduce(self, |plan, partials| unsafe {
            launch!(
                self,
                KERNELS,
                choose::<T>,
                plan.workgroups(),
                [*plan, segments, code, x.view, y.view, indices, *partials]
            )
        })
    }
}
