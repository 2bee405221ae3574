//! The geometry of a sliding window.

use redroc::Result;

use super::plan::Side;
use crate::ensure;
use crate::walk::Divisor;

/// A window that slides over images. Each pair is for the height and then the width.
///
/// Images have the shape `[batch, channels, height, width]`. A sequence is an image of height 1.
///
/// ```
/// let window = redroc_ops::Window::new([3, 3]).stride([2, 2]).padding([1, 1]);
/// assert_eq!(window.positions([224, 100])?, [112, 50]);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Window {
    pub(super) size: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    pub(super) dilation: [usize; 2],
}

impl Window {
    /// One of this many neighbouring elements, which moves by one at a time and stays within the image.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }

    /// Sets how far it moves.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets how far it may reach past each edge.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// Sets how far apart the elements that it covers are.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// How many positions it has on an image of this height and width. It must have one.
    pub fn positions(&self, image: [usize; 2]) -> Result<[usize; 2]> {
        let counts = [self.size, self.stride, self.dilation];
        ensure!(!counts.as_flattened().contains(&0), "a window's size, stride and dilation cannot be 0, in {self:?}");
        ensure!(
            counts.as_flattened().iter().chain(&self.padding).all(|&number| number < 1 << 31),
            "a window's numbers must be below 2³¹, in {self:?}"
        );
        let mut positions = [0; 2];
        for (k, count) in positions.iter_mut().enumerate() {
            let padded = image[k].checked_add(2 * self.padding[k]).filter(|&padded| padded < 1 << 62);
            let slack = padded.and_then(|padded| padded.checked_sub((self.size[k] - 1) * self.dilation[k] + 1));
            ensure!(slack.is_some(), "{self:?} does not fit an image of {}×{}", image[0], image[1]);
            *count = slack.unwrap_or(0) / self.stride[k] + 1;
        }
        Ok(positions)
    }

    /// Adds its numbers to the input's sides.
    pub(super) fn over(&self, sides: [Side; 2]) -> [Side; 2] {
        [0, 1].map(|k| Side {
            taps: self.size[k] as u64,
            padding: self.padding[k] as u64,
            dilation: self.dilation[k] as u64,
            stride: Divisor::new(self.stride[k]),
            ..sides[k]
        })
    }

    /// No number that a kernel derives from it, on an image that it fits, is further from zero.
    pub(super) fn reach(&self, image: [usize; 2]) -> usize {
        (0..2).map(|k| (image[k] + 2 * self.padding[k]).max(self.stride[k])).fold(0, usize::max)
    }
}
