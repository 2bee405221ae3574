//! Reductions over any set of axes.
//!
//! MIOpen's kernels start a maximum from the lowest finite number, and let a norm's squares overflow and
//! underflow, so `reduction.hip` stands in for them.

use super::check::{length, require};
use super::kernels::{Groups, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Miopen, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipView};

const KERNELS: KernelFile = kernel_file!("reduction.hip");

/// What [`Miopen::reduce`] makes of a set of elements. It is worked out in at least `f32`, and NaN spreads.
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
    fn chooses_an_element(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::AbsMax)
    }
}

/// # Reduction
impl Miopen {
    /// Reduces `x` over the axes on which `y` has size 1. On the others, their sizes are the same.
    ///
    /// # Errors
    ///
    /// If the shapes or layouts do not agree so.
    pub fn reduce<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("reduce", || self.reduce_into(reduction, x.operand(), y.operand(), None))
    }

    /// Like [`reduce`](Self::reduce) for `Min`, `Max` or `AbsMax`, and says where each element of `y`
    /// was: its place among those that it was chosen from, in the order of `x`'s layout. That is the first NaN,
    /// or else the first extreme.
    ///
    /// # Errors
    ///
    /// As for `reduce`, for any other reduction, and unless there is an index for each element of `y`.
    pub fn reduce_with_indices<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        indices: &mut impl DevicePtrMut<u32>,
    ) -> Result<()> {
        self.stream().routine("reduce_with_indices", || {
            require!(reduction.chooses_an_element(), "`{reduction:?}` chooses no element, so it has no indices");
            length("indices", indices.as_view().len(), y.shape().len())?;
            self.reduce_into(reduction, x.operand(), y.operand(), Some(indices.as_view()))
        })
    }

    fn reduce_into<T: Float>(
        &self,
        reduction: Reduction,
        x: Operand<T>,
        y: Operand<T>,
        indices: Option<HipView<u32>>,
    ) -> Result<()> {
        let [whole, kept] = x.shape().merged_with("y", y.shape())?;
        let groups = Groups::new(&whole, &kept);
        let code = reduction as u32;
        if !reduction.chooses_an_element() {
            let length = (x.shape().len() / y.shape().len()) as u32;
            // SAFETY: the groups cover `x` exactly, and `y` has an element for each.
            return groups.reduce(self, |plan, partials| unsafe {
                launch!(self, KERNELS, accumulate::<T>, plan.blocks(), [*plan, code, length, x.view, y.view, *partials])
            });
        }
        // An empty buffer's address is null.
        let no_indices = self.stream().uninitialised::<u32>(0)?;
        let indices = indices.unwrap_or(no_indices.as_view());
        // SAFETY: the groups cover `x` exactly, and `y` and any `indices` have an element for each.
        groups.reduce(self, |plan, partials| unsafe {
            launch!(
                self,
                KERNELS,
                choose::<T>,
                plan.blocks(),
                [*plan, groups, code, x.view, y.view, indices, *partials]
            )
        })
    }
}
