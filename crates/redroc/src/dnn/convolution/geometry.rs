//! The settings of a convolution, and the shapes that follow from them.
//!
//! [`Convolution::output_shape`] is the one check that settings and shapes suit each other. Every pass and the fused
//! convolution call it before [`Convolution::describe`] hands the settings to MIOpen.

use redroc_sys::miopen::{miopenConvolutionDescriptor, miopenConvolutionMode_t};

use crate::Result;
use crate::dnn::Shape;
use crate::dnn::check::{MAX_COUNT, int_in_range, ints_per_axis, require, window_positions};
use crate::dnn::handle::Descriptor;

/// MIOpen unfolds a 2-D image (im2col) in tiles of up to this many outputs a side. It counts the input pixels under
/// a tile in 32 bits.
const IM2COL_TILE_SIDE: u64 = 32;

/// The settings of a convolution over `D` spatial axes, which is 2 or 3.
///
/// As in every deep-learning library, the filter is not flipped. `x` is N×C×…, `y` is N×K×…, and the
/// filter `w` is K×(C/groups)×…, or C×(K/groups)×… if the convolution is transposed. All three have one layout.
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
    /// The output padding, if the convolution is transposed.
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

    /// Sets the filter's taps (its elements along a spatial axis) this far apart.
    pub const fn dilation(self, dilation: [usize; D]) -> Self {
        Self { dilation, ..self }
    }

    /// Splits the channels of `x` and of `y` into this many groups, which do not mix.
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Makes this a transposed convolution: the adjoint of the ordinary one with the same settings.
    ///
    /// With a stride, the ordinary convolution maps several input sizes to one output size, so its adjoint has a choice
    /// of output sizes. `output_padding`, which is less than the stride, says how much to add to the smallest.
    pub const fn transposed(self, output_padding: [usize; D]) -> Self {
        Self { transposed: Some(output_padding), ..self }
    }

    /// The shape of `y` for an input of shape `x` and a filter of shape `w`.
    ///
    /// # Errors
    ///
    /// - If a stride, a dilation or the number of groups is zero, or an output padding is not less than its stride.
    /// - If `x` and `w` do not both have `D + 2` axes and one layout, or their channels do not suit the groups.
    /// - If the output would be empty, or a size is beyond the 32 bits that MIOpen counts in.
    pub fn output_shape(&self, x: Shape, w: Shape) -> Result<Shape> {
        self.checked_settings()?;
        x.expect_rank("x", D + 2)?;
        w.expect_rank("w", D + 2)?;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(w.layout() == x.layout(), "`w` is {w}, but must have the layout of `x`, which is {x}");

        let batch = x.dims()[0];
        // N and K, then room for up to three spatial axes. Spatial axis `axis` is axis `axis + 2` of a tensor.
        let mut dims = [batch, self.output_channels(x, w)?, 1, 1, 1];
        let mut pixels_per_tile = 1u64;
        for axis in 0..D {
            let size = x.dims()[axis + 2];
            let stride = self.stride[axis];
            // The distance from the filter's first tap to its last, both included.
            let span = (w.dims()[axis + 2] as u64 - 1) * self.dilation[axis] as u64 + 1;

            dims[axis + 2] = match self.transposed {
                // (size + 2 × padding − span) / stride + 1, or an error if the filter does not fit.
                None => window_positions(axis, size, self.padding[axis], span, stride)?,
                Some(output_padding) => self.transposed_output_size(axis, size, span, output_padding[axis])?,
            };
            // A bound on the input pixels under one tile of outputs, multiplied up over the axes.
            pixels_per_tile = pixels_per_tile.saturating_mul(IM2COL_TILE_SIDE * stride as u64 + span);
        }
        require!(
            // The limit comes from the tiles in which MIOpen unfolds a 2-D image, so 3-D is exempt.
            D == 3 || pixels_per_tile <= MAX_COUNT as u64,
            "the stride and the filter's span are too large for MIOpen's tiles"
        );

        Ok(Shape::new(&dims[..D + 2])?.with_layout(x.layout()))
    }

    /// Checks that the filter `w` takes the channels of `x`, and returns how many channels it makes.
    fn output_channels(&self, x: Shape, w: Shape) -> Result<usize> {
        let groups = self.groups;
        let axis_0 = w.dims()[0];
        require!(axis_0.is_multiple_of(groups), "axis 0 of `w` is {axis_0}, which {groups} groups do not divide");

        // Axis 1 counts the channels of one group. The product is at most `w.len()`, since `groups` divides axis 0.
        let axis_1_in_all_groups = w.dims()[1] * groups;
        // The numbers of input and of output channels. A transposed convolution exchanges the filter's first two axes.
        let (taken, made) = match self.transposed {
            None => (axis_1_in_all_groups, axis_0),
            Some(_) => (axis_0, axis_1_in_all_groups),
        };

        let channels = x.dims()[1];
        require!(channels == taken, "`x` has {channels} channels, but a {w} filter in {groups} groups takes {taken}");
        Ok(made)
    }

    /// The size of a transposed convolution's output along a spatial axis on which the input has `size`.
    fn transposed_output_size(&self, axis: usize, size: usize, span: u64, output_padding: usize) -> Result<usize> {
        let padding = self.padding[axis];
        let stride = self.stride[axis];
        require!(
            output_padding < stride,
            "`output_padding[{axis}]` is {output_padding}, but the stride is only {stride}"
        );

        let padded = (size as u64 - 1) * stride as u64 + span + output_padding as u64;
        require!(padded > 2 * padding as u64, "`padding[{axis}]` is {padding}, and leaves no output");
        require!(
            padded + stride as u64 <= MAX_COUNT as u64,
            "spatial axis {axis} of the output is too large: MIOpen counts to {MAX_COUNT}"
        );
        Ok(padded as usize - 2 * padding)
    }

    fn checked_settings(&self) -> Result<CheckedSettings<D>> {
        Ok(CheckedSettings {
            // The last argument is the least value allowed.
            padding: ints_per_axis("padding", self.padding, 0)?,
            stride: ints_per_axis("stride", self.stride, 1)?,
            dilation: ints_per_axis("dilation", self.dilation, 1)?,
            groups: int_in_range("groups", self.groups, 1..=MAX_COUNT)?,
        })
    }

    pub(super) fn is_dilated(&self) -> bool {
        self.dilation != [1; D]
    }

    /// The settings that the choice of an algorithm depends on, beyond the tensors' shapes.
    pub(super) fn settings_key(&self) -> SettingsKey {
        // `[a, b]` becomes `[a, b, a]`, and three values stay as they are.
        let to_three_axes = |values: [usize; D]| std::array::from_fn(|axis| values[axis % D]);
        SettingsKey {
            padding: to_three_axes(self.padding),
            stride: to_three_axes(self.stride),
            dilation: to_three_axes(self.dilation),
        }
    }

    /// Creates MIOpen's descriptor of the ordinary convolution with these settings, even if `self` is transposed.
    pub(in crate::dnn) fn describe(&self) -> Result<Descriptor<miopenConvolutionDescriptor>> {
        let settings = self.checked_settings()?;
        let padding = settings.padding.as_ptr();
        let stride = settings.stride.as_ptr();
        let dilation = settings.dilation.as_ptr();
        let mode = miopenConvolutionMode_t::miopenConvolution;

        // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
        let descriptor = descriptor!(miopenCreateConvolutionDescriptor, miopenDestroyConvolutionDescriptor)?;
        let raw = descriptor.raw();
        // SAFETY: each array holds `D` values.
        unsafe { call!(miopen::miopenInitConvolutionNdDescriptor(raw, D as i32, padding, stride, dilation, mode)) }?;
        // SAFETY: the descriptor is live.
        unsafe { call!(miopen::miopenSetConvolutionGroupCount(raw, settings.groups)) }?;
        Ok(descriptor)
    }
}

/// The settings of a [`Convolution`], known to be in range, as the C `int`s that MIOpen takes.
struct CheckedSettings<const D: usize> {
    padding: [i32; D],
    stride: [i32; D],
    dilation: [i32; D],
    groups: i32,
}

/// The settings of a [`Convolution`] in one type for both values of `D`, so that one table can hold both.
/// With two spatial axes, the third value repeats the first.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SettingsKey {
    padding: [usize; 3],
    stride: [usize; 3],
    dilation: [usize; 3],
}
