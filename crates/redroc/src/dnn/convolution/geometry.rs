//! What a convolution computes, and the shapes that follow from it.

use redroc_sys::miopen::{miopenConvolutionDescriptor, miopenConvolutionMode_t};

use crate::Result;
use crate::dnn::Shape;
use crate::dnn::check::{LIMIT, int, ints, positions, require};
use crate::dnn::handle::Descriptor;

/// MIOpen unfolds an image in tiles of up to this many outputs a side, whose area it counts in 32 bits.
const TILE: u64 = 32;

/// The settings of a convolution over `D` spatial axes, which is 2 or 3.
///
/// As in every deep-learning library, the filter is not flipped. `x` is N×C×…, `y` is N×K×…, and the
/// filter `w` is K×(C/groups)×…, or C×(K/groups)×… if it is transposed. All three have one layout.
///
/// ```
/// use redroc::dnn::{Convolution, Shape};
///
/// let convolution = Convolution::new().padding([1, 1]).stride([2, 2]);
/// let y = convolution.output_shape(Shape::new(&[1, 3, 8, 8])?, Shape::new(&[16, 3, 3, 3])?)?;
/// assert_eq!(y.dims(), [1, 16, 4, 4]);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Convolution<const D: usize = 2> {
    padding: [usize; D],
    stride: [usize; D],
    dilation: [usize; D],
    pub(in crate::dnn) groups: usize,
    /// The output padding, if it is transposed.
    pub(in crate::dnn) transposed: Option<[usize; D]>,
}

impl<const D: usize> Default for Convolution<D> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const D: usize> Convolution<D> {
    /// No padding, stride and dilation 1, and one group.
    pub const fn new() -> Self {
        const { assert!(D == 2 || D == 3, "a convolution has 2 or 3 spatial axes") };
        Self { padding: [0; D], stride: [1; D], dilation: [1; D], groups: 1, transposed: None }
    }

    /// Puts this many zeros at both ends of each spatial axis.
    pub const fn padding(self, padding: [usize; D]) -> Self {
        Self { padding, ..self }
    }

    /// Moves the filter this far at each step.
    pub const fn stride(self, stride: [usize; D]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the filter's taps this far apart.
    pub const fn dilation(self, dilation: [usize; D]) -> Self {
        Self { dilation, ..self }
    }

    /// Splits the channels of `x` and of `y` into this many groups, which do not mix.
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Makes it the adjoint of the convolution with these settings. A stride maps several sizes to one,
    /// so `output_padding`, which is less than the stride, says how much to add to the smallest.
    pub const fn transposed(self, output_padding: [usize; D]) -> Self {
        Self { transposed: Some(output_padding), ..self }
    }

    /// The shape of `y`, or why `x`, `w` and the settings do not suit each other.
    pub fn output_shape(&self, x: Shape, w: Shape) -> Result<Shape> {
        self.settings()?;
        x.expect_rank("x", D + 2)?;
        w.expect_rank("w", D + 2)?;
        require!(w.layout() == x.layout(), "`w` is {w}, but must have the layout of `x`, which is {x}");
        let groups = self.groups;
        let channels = x.dims()[1];
        let outer = w.dims()[0];
        let inner = w.dims()[1];
        require!(outer.is_multiple_of(groups), "axis 0 of `w` is {outer}, which {groups} groups do not divide");
        // This is at most `w.len()`, since `groups` divides `outer`.
        let (taken, made) = if self.transposed.is_some() { (outer, inner * groups) } else { (inner * groups, outer) };
        require!(channels == taken, "`x` has {channels} channels, but a {w} filter in {groups} groups takes {taken}");

        let mut dims = [x.dims()[0], made, 1, 1, 1];
        let mut tile = 1u64;
        for axis in 0..D {
            let size = x.dims()[axis + 2];
            let padding = self.padding[axis];
            let stride = self.stride[axis];
            let span = (w.dims()[axis + 2] as u64 - 1) * self.dilation[axis] as u64 + 1;
            tile = tile.saturating_mul(TILE * stride as u64 + span);
            dims[axis + 2] = match self.transposed.map(|extra| extra[axis]) {
                None => positions(axis, size, padding, span, stride)?,
                Some(extra) => {
                    require!(extra < stride, "`output_padding[{axis}]` is {extra}, but the stride is only {stride}");
                    let padded = (size as u64 - 1) * stride as u64 + span + extra as u64;
                    require!(padded > 2 * padding as u64, "`padding[{axis}]` is {padding}, and leaves no output");
                    require!(
                        padded + stride as u64 <= LIMIT as u64,
                        "spatial axis {axis} of the output is too large: MIOpen counts to {LIMIT}"
                    );
                    padded as usize - 2 * padding
                }
            };
        }
        require!(D == 3 || tile <= LIMIT as u64, "the stride and the filter's span are too large for MIOpen's tiles");
        Ok(Shape::new(&dims[..D + 2])?.with_layout(x.layout()))
    }

    /// Padding, stride and dilation, and the number of groups.
    fn settings(&self) -> Result<([[i32; D]; 3], i32)> {
        let padding = ints("padding", self.padding, 0)?;
        let stride = ints("stride", self.stride, 1)?;
        Ok(([padding, stride, ints("dilation", self.dilation, 1)?], int("groups", self.groups, 1..=LIMIT)?))
    }

    pub(super) fn is_dilated(&self) -> bool {
        self.dilation != [1; D]
    }

    /// Padding, stride and dilation, in a form that is the same for each `D`.
    pub(super) fn key(&self) -> [[usize; 3]; 3] {
        [self.padding, self.stride, self.dilation].map(|values| std::array::from_fn(|axis| values[axis % D]))
    }

    /// Describes the convolution that is not transposed.
    pub(in crate::dnn) fn describe(&self) -> Result<Descriptor<miopenConvolutionDescriptor>> {
        let (settings, groups) = self.settings()?;
        let [padding, stride, dilation] = settings.each_ref().map(|values| values.as_ptr());
        let convolution = descriptor!(miopenCreateConvolutionDescriptor, miopenDestroyConvolutionDescriptor)?;
        let raw = convolution.raw();
        let mode = miopenConvolutionMode_t::miopenConvolution;
        // SAFETY: each array holds `D` values.
        unsafe { call!(miopen::miopenInitConvolutionNdDescriptor(raw, D as i32, padding, stride, dilation, mode)) }?;
        // SAFETY: the descriptor is live.
        unsafe { call!(miopen::miopenSetConvolutionGroupCount(raw, groups)) }?;
        Ok(convolution)
    }
}
