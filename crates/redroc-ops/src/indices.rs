//! Tensors of indices, and the checks on them that `gather` and `scatter` share.
//!
//! The host checks the shape and type of the user's [`Indices`], and turns them into [`CheckedIndices`], which have
//! one index for each element that is moved. The values are on the GPU, so the kernel checks each against an
//! [`IndexedAxis`].

use bytemuck::NoUninit;
use redroc::Result;
use smallvec::smallvec;

use crate::layout::PerAxis;
use crate::{Layout, Tensor, ensure};

/// Integers that pick positions along one axis of another tensor.
///
/// An index that is negative or past the axis's end touches no memory. The stream's next
/// synchronisation reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
///
/// ```
/// use redroc_ops::{Indices, Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let table = stream.clone_htod(&[1, 2, 3, 4])?;
/// let rows = stream.clone_htod(&[1, u32::MAX, 0])?;
/// let table = Tensor::new(&table, Layout::contiguous(&[2, 2])?)?;
/// let rows = Tensor::new(&rows, Layout::contiguous(&[3])?)?;
/// let mut picked = stream.alloc_zeros::<i32>(6)?;
/// let mut out = TensorMut::new(&mut picked, Layout::contiguous(&[3, 2])?)?;
/// redroc_ops::index_select(&stream, &table, Indices::new(&rows, 0).padded(), &mut out)?;
/// assert_eq!(stream.clone_dtoh(&picked)?, [3, 4, 0, 0, 1, 2]);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Indices<'a> {
    tensor: &'a Tensor<'a>,
    axis: usize,
    /// Whether the index type's highest value stands for no element, and so is no error.
    padded: bool,
}

/// The axis that indices pick along, as a kernel sees it. It matches the struct in `indices.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(crate) struct IndexedAxis {
    length: u64,
    pub stride: i64,
    /// 1 if the index type's highest value stands for no element, and otherwise 0.
    padded: u64,
}

/// Indices whose type and shape were checked against the tensor that they index.
pub(crate) struct CheckedIndices<'a> {
    /// One index for each element that is moved. It has as many axes as the indexed tensor.
    pub tensor: Tensor<'a>,
    pub axis: usize,
    padded: bool,
}

impl<'a> Indices<'a> {
    /// Indices, of any integer type, along an axis.
    pub fn new(tensor: &'a Tensor<'a>, axis: usize) -> Self {
        Self { tensor, axis, padded: false }
    }

    /// Lets the type's highest value stand for no element: reading there gives zero, and writing does nothing.
    #[must_use]
    pub fn padded(self) -> Self {
        Self { padded: true, ..self }
    }

    /// Checks indices that each pick one element of `indexed`, as in `gather` and `scatter`.
    pub(crate) fn check_per_element(self, operation: &str, indexed: &Tensor) -> Result<CheckedIndices<'a>> {
        self.check_type_and_axis(operation, indexed)?;
        let Self { tensor, axis, padded } = self;
        let shape = tensor.shape();
        let fits = |other: usize| other == axis || shape[other] <= indexed.shape()[other];
        ensure!(
            shape.len() == indexed.shape().len() && (0..shape.len()).all(fits),
            "{operation}: indices of the shape {shape:?} do not fit the shape {:?} along the axes other than {axis}",
            indexed.shape()
        );
        Ok(CheckedIndices { tensor: tensor.clone(), axis, padded })
    }

    /// Checks a list of indices that each pick a whole slice of `indexed`, as in `index_select` and `index_add`.
    ///
    /// The list is broadcast along the other axes, so one kernel serves for both kinds of indices.
    pub(crate) fn check_per_slice(self, operation: &str, indexed: &Tensor) -> Result<CheckedIndices<'a>> {
        self.check_type_and_axis(operation, indexed)?;
        let Self { tensor, axis, padded } = self;
        let list = tensor.layout();
        ensure!(list.ndim() == 1, "{operation}: indices must have one axis, not the shape {:?}", list.shape());

        let mut shape = PerAxis::from_slice(indexed.shape());
        let mut strides: PerAxis<isize> = smallvec![0; shape.len()];
        shape[axis] = list.len();
        strides[axis] = list.strides()[0];
        let broadcast = Layout::new(&shape, &strides, list.offset())?;
        Ok(CheckedIndices { tensor: tensor.with_layout(broadcast), axis, padded })
    }

    fn check_type_and_axis(&self, operation: &str, indexed: &Tensor) -> Result<()> {
        let dtype = self.tensor.dtype();
        ensure!(!dtype.is_float(), "{operation}: indices must be integers, not {dtype}");
        // Called only for its error, if the tensor has no such axis.
        indexed.layout().axis_len(self.axis)?;
        Ok(())
    }
}

impl CheckedIndices<'_> {
    /// Describes the indexed axis of the tensor that these indices were checked against.
    ///
    /// The stride is multiplied by `stride_scale`: 1 to count in elements, or the element's size to count in bytes.
    pub fn indexed_axis(&self, indexed: &Tensor, stride_scale: usize) -> IndexedAxis {
        let layout = indexed.layout();
        // `effective_stride` is 0 for an axis of length 1, whose stride may be any number and could overflow below.
        let stride = if layout.is_empty() { 0 } else { layout.effective_stride(self.axis) };
        IndexedAxis {
            length: layout.shape()[self.axis] as u64,
            stride: stride as i64 * stride_scale as i64,
            padded: self.padded.into(),
        }
    }
}
