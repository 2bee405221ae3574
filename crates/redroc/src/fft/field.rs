//! Describes how a Fourier transform's data is shared out among GPUs, in rocFFT's terms.
//!
//! A [`Field`] is a whole input or output. It is cut into [`Brick`]s: boxes of the shape, each in a buffer on one GPU.
//! These types only describe the cut. `distributed` has them checked, and hands them to rocFFT.

use std::ops::Range;
use std::sync::Arc;

use super::side::Side;
use crate::hip::HipContext;
use crate::{Error, Result};

/// A box of a transform's data that lies on one GPU, in a buffer of its own with packed rows.
#[derive(Clone, Debug)]
pub struct Brick {
    context: Arc<HipContext>,
    ranges: Vec<Range<usize>>,
}

impl Brick {
    /// The elements within these ranges: one for the batch, then one for each length.
    pub fn new(context: &Arc<HipContext>, ranges: &[Range<usize>]) -> Self {
        Self { context: context.clone(), ranges: ranges.to_vec() }
    }

    /// The GPU that holds the brick.
    pub fn context(&self) -> &Arc<HipContext> {
        &self.context
    }

    /// The indices that the brick covers along each axis.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The number of elements, or `usize::MAX` if there are more.
    pub fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).fold(1, usize::saturating_mul)
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the bricks share an element, which they do if their ranges meet along every axis.
    fn overlaps(&self, other: &Self) -> bool {
        self.ranges.iter().zip(&other.ranges).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
    }
}

/// A transform's whole input or output, as bricks that hold each element exactly once.
#[derive(Clone, Debug)]
pub struct Field {
    bricks: Vec<Brick>,
}

impl Field {
    /// A field of these bricks, which are checked when a transform is planned with it.
    pub fn new(bricks: impl IntoIterator<Item = Brick>) -> Self {
        Self { bricks: bricks.into_iter().collect() }
    }

    /// Cuts a shape along one axis into a slab (a brick that is whole along every other axis) for each GPU, as evenly
    /// as it can. Axis 0 is the batch.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `shape` has no such axis, or if `contexts` is empty.
    pub fn split(shape: &[usize], axis: usize, contexts: &[Arc<HipContext>]) -> Result<Self> {
        let Some(&length) = shape.get(axis) else {
            return Err(Error::invalid(format!(
                "Field::split: `axis` is {axis}, but shape {shape:?} has no such axis"
            )));
        };
        if contexts.is_empty() {
            return Err(Error::invalid("Field::split: `contexts` names no GPU"));
        }

        // The first `remainder` slabs are one thicker than the rest.
        let thickness = length / contexts.len();
        let remainder = length % contexts.len();
        let start = |slab: usize| slab * thickness + slab.min(remainder);

        let mut bricks = Vec::with_capacity(contexts.len());
        for (slab, context) in contexts.iter().enumerate() {
            let mut ranges: Vec<_> = shape.iter().map(|&length| 0..length).collect();
            ranges[axis] = start(slab)..start(slab + 1);
            bricks.push(Brick { context: context.clone(), ranges });
        }
        Ok(Self { bricks })
    }

    /// Its bricks, in the order in which a plan takes their buffers.
    pub fn bricks(&self) -> &[Brick] {
        &self.bricks
    }

    /// Checks that the bricks tile a shape that has `len` elements. They do if each lies within the shape, no two
    /// overlap, and their sizes add up to `len`.
    pub(super) fn check(&self, side: Side, shape: &[usize], len: usize) -> Result<()> {
        for (index, brick) in self.bricks.iter().enumerate() {
            let refuse = |fault| Err(Error::invalid(format!("brick {index} of `{side}`, {:?}, {fault}", brick.ranges)));
            if brick.ranges.len() != shape.len() {
                return refuse(format!("needs {} ranges: one for the batch, then one for each length", shape.len()));
            }
            if brick.ranges.iter().zip(shape).any(|(range, &length)| range.start > range.end || range.end > length) {
                return refuse(format!("is not within shape {shape:?}"));
            }
            if let Some(other) = self.bricks[..index].iter().position(|other| other.overlaps(brick)) {
                return refuse(format!("overlaps brick {other}"));
            }
        }
        let held: usize = self.bricks.iter().map(Brick::len).sum();
        if held != len {
            return Err(Error::invalid(format!(
                "the bricks of `{side}` hold {held} elements, but shape {shape:?} has {len}"
            )));
        }
        Ok(())
    }
}
