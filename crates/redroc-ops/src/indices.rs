//! Tensors of indices, and the checks that reading and writing by them share.

use bytemuck::NoUninit;
use redroc::Result;
use smallvec::smallvec;

use crate::layout::PerAxis;
use crate::{Layout, Tensor, ensure};

/// Integers that pick places along one axis of another tensor.
///
/// An index that is negative or past the axis's end touches no memory. The stream's next
/// synchronisation reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
///
/// ```
/// use redroc_ops::{Indices, Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let (table, rows) = (stream.clone_htod(&[1, 2, 3, 4])?, stream.clone_htod(&[1, u32::MAX, 0])?);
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
    padded: bool,
}

/// See `indices.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(crate) struct IndexedAxis {
    length: u64,
    pub stride: i64,
    padded: u64,
}

/// Indices that were checked against a tensor, with one for each element that is moved.
pub(crate) struct Picks<'a> {
    pub tensor: Tensor<'a>,
    pub axis: usize,
    padded: bool,
}

impl<'a> Indices<'a> {
    /// Indices, of any integer type, along an axis.
    pub fn new(tensor: &'a Tensor<'a>, axis: usize) -> Self {
        Self { tensor, axis, padded: false }
    }

    /// Lets the type's highest value stand for no element: it reads as zero, and is not written.
    #[must_use]
    pub fn padded(self) -> Self {
        Self { padded: true, ..self }
    }

    /// Takes each to pick one element of `indexed`.
    pub(crate) fn elements(self, operation: &str, indexed: &Tensor) -> Result<Picks<'a>> {
        self.check(operation, indexed)?;
        let Self { tensor, axis, padded } = self;
        let shape = self.tensor.shape();
        let fits = |place: usize| place == axis || shape[place] <= indexed.shape()[place];
        ensure!(
            shape.len() == indexed.shape().len() && (0..shape.len()).all(fits),
            "{operation}: indices of the shape {shape:?} do not fit the shape {:?} along the axes other than {axis}",
            indexed.shape()
        );
        Ok(Picks { tensor: tensor.clone(), axis, padded })
    }

    /// Takes each to pick a whole slice of `indexed`.
    pub(crate) fn slices(self, operation: &str, indexed: &Tensor) -> Result<Picks<'a>> {
        self.check(operation, indexed)?;
        let list = self.tensor.layout();
        let axis = self.axis;
        ensure!(list.ndim() == 1, "{operation}: indices must have one axis, not the shape {:?}", list.shape());
        let mut shape = PerAxis::from_slice(indexed.shape());
        let mut strides: PerAxis<isize> = smallvec![0; shape.len()];
        (shape[axis], strides[axis]) = (list.len(), list.strides()[0]);
        let tensor = self.tensor.with_layout(Layout::new(&shape, &strides, list.offset())?);
        Ok(Picks { tensor, axis, padded: self.padded })
    }

    fn check(&self, operation: &str, indexed: &Tensor) -> Result<()> {
        let dtype = self.tensor.dtype();
        ensure!(!dtype.is_float(), "{operation}: indices must be integers, not {dtype}");
        indexed.layout().axis_len(self.axis).map(drop)
    }
}

impl Picks<'_> {
    /// Their axis in the tensor that they were checked against, with its stride times `unit`.
    pub fn axis_of(&self, indexed: &Tensor, unit: usize) -> IndexedAxis {
        let layout = indexed.layout();
        let length = indexed.shape()[self.axis];
        let stride = if length > 1 && !layout.is_empty() { layout.strides()[self.axis] } else { 0 };
        IndexedAxis { length: length as u64, stride: stride as i64 * unit as i64, padded: self.padded.into() }
    }
}
