//! Reductions over any set of axes.

use redroc_sys::miopen::{miopenDataType_t, miopenIndicesType_t, miopenNanPropagation_t};
use redroc_sys::miopen::{miopenReduceTensorIndices_t as Indices, miopenReduceTensorOp_t as Op};

use super::check::{length, named, require};
use super::handle::{ONE, ZERO};
use super::tensor::Operand;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipView};

/// What [`Miopen::reduce`] makes of a set of elements. It is worked out in `f32`, and NaN spreads.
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

/// # Reduction
impl Miopen {
    /// Reduces `x` over the axes on which `y` has size 1. On the others, their sizes are the same.
    pub fn reduce<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("reduce", || self.reduce_into(reduction, x.operand(), y.operand(), None))
    }

    /// Like [`reduce`](Self::reduce) for `Min`, `Max` or `AbsMax`, and says where each element of `y`
    /// was: its place among those that it was chosen from, in the order of `x`'s layout.
    pub fn reduce_with_indices<T: Float>(
        &self,
        reduction: Reduction,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        indices: &mut impl DevicePtrMut<u32>,
    ) -> Result<()> {
        named("reduce_with_indices", || {
            let chooses = matches!(reduction, Reduction::Min | Reduction::Max | Reduction::AbsMax);
            require!(chooses, "`{reduction:?}` chooses no element, so it has no indices");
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
        let [mut whole, mut kept] = x.shape().merged_with("y", y.shape())?;
        // MIOpen wants an axis to reduce, even if it is trivial.
        if whole == kept {
            whole.push(1);
            kept.push(1);
        }
        let (from, to) = (Shape::new(&whole)?.describe::<T>()?, Shape::new(&kept)?.describe::<T>()?);
        let op = match reduction {
            Reduction::Sum => Op::MIOPEN_REDUCE_TENSOR_ADD,
            Reduction::Product => Op::MIOPEN_REDUCE_TENSOR_MUL,
            Reduction::Mean => Op::MIOPEN_REDUCE_TENSOR_AVG,
            Reduction::Min => Op::MIOPEN_REDUCE_TENSOR_MIN,
            Reduction::Max => Op::MIOPEN_REDUCE_TENSOR_MAX,
            Reduction::AbsMax => Op::MIOPEN_REDUCE_TENSOR_AMAX,
            Reduction::Norm1 => Op::MIOPEN_REDUCE_TENSOR_NORM1,
            Reduction::Norm2 => Op::MIOPEN_REDUCE_TENSOR_NORM2,
        };
        let (wanted, places, room) = match indices {
            Some(indices) => (Indices::MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES, indices.raw(), indices.len() * 4),
            None => (Indices::MIOPEN_REDUCE_TENSOR_NO_INDICES, std::ptr::null_mut(), 0),
        };
        let reduction = descriptor!(miopenCreateReduceTensorDescriptor, miopenDestroyReduceTensorDescriptor)?;
        let (r, from, to) = (reduction.raw(), from.raw(), to.raw());
        let (float, nan) = (miopenDataType_t::miopenFloat, miopenNanPropagation_t::MIOPEN_PROPAGATE_NAN);
        let width = miopenIndicesType_t::MIOPEN_32BIT_INDICES;
        // SAFETY: the descriptors are live.
        let bytes = self.run(&[], |h| unsafe {
            call!(miopen::miopenSetReduceTensorDescriptor(r, op, float, nan, wanted, width))?;
            get!(|bytes| miopen::miopenGetReductionWorkspaceSize(h, r, from, to, bytes))
        })?;

        let workspace = self.stream().uninitialised::<u8>(bytes)?;
        let work = workspace.as_view();
        let spans = [x.span(), y.span(), work.span(), indices.map_or(y.span(), |indices| indices.span())];
        // SAFETY: the descriptors have as many elements as the tensors, and the other sizes are true.
        self.run(&spans, |h| unsafe {
            call!(miopen::miopenReduceTensor(
                h,
                r,
                places,
                room,
                work.raw(),
                bytes,
                ONE,
                from,
                x.raw(),
                ZERO,
                to,
                y.raw()
            ))
        })
    }
}
