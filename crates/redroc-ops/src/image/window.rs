//! The geometry of a window that slides over images, which convolutions and pooling share.
//!
//! Along each axis, the window's *taps* are the elements that it covers. With 3 taps, a dilation of 2, a stride of 3
//! and a padding of 1:
//!
//! ```text
//! coordinate   -1  0  1  2  3  4  5  6
//! position 0    x     x     x
//! position 1             x     x     x
//! ```

use redroc::Result;

use super::plan::ImageAxis;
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
    pub(crate) size: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) dilation: [usize; 2],
}

impl Window {
    /// A window of this many adjacent elements, which moves by one at a time and stays within the image.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }

    /// Sets how far the window moves from one position to the next.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets how far the window may reach past each edge.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// Sets how far apart the elements that the window covers are.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Its height and width.
    #[doc(hidden)]
    pub fn __size(&self) -> [usize; 2] {
        self.size
    }

    /// How many positions the window has, down and across, on an image of this height and width.
    ///
    /// # Errors
    ///
    /// Fails if the window's size, stride or dilation is 0, if any of its numbers is 2³¹ or more, or if it is larger
    /// than the padded image. That image's height and width must be below 2⁶².
    pub fn positions(&self, image: [usize; 2]) -> Result<[usize; 2]> {
        // The limits of 2³¹ and 2⁶² below keep the product of two of the window's numbers, and a coordinate in the
        // padded image, within an `i64`.
        let counts = [self.size, self.stride, self.dilation];
        ensure!(!counts.as_flattened().contains(&0), "a window's size, stride and dilation cannot be 0, in {self:?}");
        ensure!(
            counts.as_flattened().iter().chain(&self.padding).all(|&number| number < 1 << 31),
            "a window's numbers must be below 2³¹, in {self:?}"
        );

        let [height, width] = image;
        let along = |axis: usize| -> Result<usize> {
            let padded = image[axis].saturating_add(2 * self.padding[axis]);
            let span = (self.size[axis] - 1) * self.dilation[axis] + 1;
            // The upper limit also refuses a sum that saturated above.
            ensure!(span <= padded && padded < 1 << 62, "{self:?} does not fit an image of {height}×{width}");
            Ok((padded - span) / self.stride[axis] + 1)
        };
        Ok([along(0)?, along(1)?])
    }

    /// Adds the window's geometry to the input's height and width, for the kernel.
    pub(super) fn apply_to(&self, image_axes: [ImageAxis; 2]) -> [ImageAxis; 2] {
        [0, 1].map(|axis| ImageAxis {
            taps: self.size[axis] as u64,
            padding: self.padding[axis] as u64,
            dilation: self.dilation[axis] as u64,
            window_stride: Divisor::new(self.stride[axis]),
            ..image_axes[axis]
        })
    }

    /// A bound on every number that the kernel derives from the window, on an image that it fits.
    /// The caller chooses between 32-bit and 64-bit indices by it.
    pub(crate) fn max_coordinate(&self, image: [usize; 2]) -> usize {
        let along = |axis: usize| (image[axis] + 2 * self.padding[axis]).max(self.stride[axis]);
        along(0).max(along(1))
    }
}
