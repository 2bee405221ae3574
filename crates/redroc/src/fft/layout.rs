//! Where a Fourier transform's elements lie in its buffers: checks the caller's strides, and finds how long each buffer
//! must be.
//!
//! rocFFT takes bare pointers, so these checks are what keeps a transform within its buffers. A plan keeps the
//! [`DataLayout`] of each *side* (the input and the output), and compares the buffers with them on each execution.
//!
//! In place, both sides share one buffer. For a real transform each row of n reals must then start where its n / 2 + 1
//! complex values do, so it is padded. With n = 4:
//!
//! ```text
//! real      r0 r1 r2 r3 .  .  | next row     stride 6 reals
//! complex   c0    c1    c2    | next row     stride 3 complex values
//! ```

use super::side::{PerSide, Side};
use super::transform::{Description, Kind};
use crate::{Error, ErrorKind, Result};

/// The most elements that one side may span. Some of rocFFT's kernels index with 32 bits.
const MAX_LEN: usize = i32::MAX as usize;

/// The shape of one side's data, with strides under which no two elements coincide.
#[derive(Clone, Debug)]
pub(super) struct DataLayout {
    /// The batch, then the lengths.
    pub shape: Vec<usize>,
    /// The step along each axis, in elements.
    pub strides: Vec<usize>,
    /// The elements that the buffer needs: one more than the last element's index, or 0 if the shape is empty.
    pub len: usize,
}

impl DataLayout {
    /// Checks the strides that the caller gave for `side`. Without any, the rows are packed.
    fn new(side: Side, shape: &[usize], strides: Option<&[usize]>) -> Result<Self> {
        let mut strides = strides.map_or_else(|| packed_strides(shape), <[_]>::to_vec);
        check_stride_count(side, shape, &strides)?;
        if shape.contains(&0) {
            return Ok(Self { shape: shape.to_vec(), strides, len: 0 });
        }
        let len = checked_extent(side, shape, &strides)?;

        // The stride of an axis of length 1 leads to no element and may be anything, but rocFFT would still choose its
        // kernels by it. So it is reset: to 1 on the last axis, and on any other to a step over all the data.
        let last_axis = shape.len() - 1;
        for axis in (0..shape.len()).filter(|&axis| shape[axis] == 1) {
            strides[axis] = if axis == last_axis { 1 } else { len };
        }
        Ok(Self { shape: shape.to_vec(), strides, len })
    }

    /// Packed rows, for a shape that is no larger than one that has been checked.
    pub fn packed(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), strides: packed_strides(shape), len: shape.iter().product() }
    }

    /// The layouts of an input and an output in two buffers.
    pub fn out_of_place(description: &Description) -> Result<PerSide<Self>> {
        let layout = |side| Self::new(side, &description.shape_of(side), description.strides[side].as_deref());
        let layouts = PerSide { input: layout(Side::Input)?, output: layout(Side::Output)? };
        if let Some(real_side) = description.kind.real_side() {
            check_real_row_offsets(real_side, &layouts)?;
        }
        Ok(layouts)
    }

    /// The layouts of an input and an output in one buffer. The strides of either side settle those of the other.
    ///
    /// The *leader* is a complex side, which is never the smaller one. Its layout is found first, and the other side's,
    /// the *follower's*, is derived from it. Both have the `len` of the whole buffer, each in its own elements.
    pub fn in_place(description: &Description) -> Result<PerSide<Self>> {
        for side in Side::BOTH {
            if let Some(strides) = &description.strides[side] {
                check_stride_count(side, &description.shape, strides)?;
            }
        }

        let leader = if description.kind == Kind::RealForward { Side::Output } else { Side::Input };
        let leading = Self::leading(description, leader)?;
        let following = Self::following(description, leader.other(), &leading)?;
        Ok(match leader {
            Side::Input => PerSide { input: leading, output: following },
            Side::Output => PerSide { input: following, output: leading },
        })
    }

    /// The leader's layout in place: from its own strides, or else from the follower's, or else packed.
    fn leading(description: &Description, leader: Side) -> Result<Self> {
        let follower = leader.other();
        let shape = description.shape_of(leader);
        match (&description.strides[leader], &description.strides[follower]) {
            (None, Some(follower_strides)) => {
                let convert = |(axis, stride)| stride / stride_ratio(description, axis);
                let strides: Vec<usize> = follower_strides.iter().copied().enumerate().map(convert).collect();
                // An error names the follower, whose strides the caller wrote.
                let layout = Self::new(follower, &shape, Some(&strides));
                if description.kind.is_real() {
                    return layout
                        .map_err(|error| error.prefixed("counted in complex elements, which must fit in place"));
                }
                layout
            }
            (strides, _) => Self::new(leader, &shape, strides.as_deref()),
        }
    }

    /// The follower's layout in place. Any strides that the caller gave for it must agree with the `leading` layout.
    fn following(description: &Description, follower: Side, leading: &Self) -> Result<Self> {
        let shape = description.shape_of(follower);
        let convert = |(axis, stride): (usize, &usize)| stride.saturating_mul(stride_ratio(description, axis));
        let strides: Vec<usize> = leading.strides.iter().enumerate().map(convert).collect();

        let is_real = description.kind.is_real();
        // An axis of length 1 takes no step, so its strides need not agree.
        let contradicts_caller = description.strides[follower]
            .as_ref()
            .is_some_and(|given| (0..shape.len()).any(|axis| shape[axis] > 1 && given[axis] != strides[axis]));
        let real_rows_have_gaps = is_real && strides[description.last_axis()] != 1;
        // With no elements, nothing is accessed, so any strides will do.
        if leading.len > 0 && (contradicts_caller || real_rows_have_gaps) {
            return Err(Error::invalid(if is_real {
                "in place, `input_strides` and `output_strides` must end in 1, \
                 and each other real stride must be twice the complex one"
            } else {
                "in place, `input_strides` and `output_strides` must be equal"
            }));
        }

        // `new` only checks here. Its result would not cover the padding, nor agree with the leader on the strides of
        // the axes of length 1.
        Self::new(follower, &shape, Some(&strides))?;
        let len = if is_real { 2 * leading.len } else { leading.len };
        Ok(Self { shape, strides, len })
    }

    /// Checks that the buffer `name`, which has `held` elements, is long enough.
    pub fn check_buffer(&self, name: impl std::fmt::Display, held: usize) -> Result<()> {
        let Self { shape, strides, len } = self;
        if held < *len {
            return Err(Error::invalid(format!(
                "`{name}` holds {held} elements, but shape {shape:?} with strides {strides:?} needs {len}"
            )));
        }
        Ok(())
    }
}

/// In place, the follower's stride along `axis` is this many times the leader's. A complex value is two reals, but
/// along the last axis both sides step by one of their own elements.
fn stride_ratio(description: &Description, axis: usize) -> usize {
    if description.kind.is_real() && axis < description.last_axis() { 2 } else { 1 }
}

/// The number of elements that a shape spans, if it is not empty. Fails if elements may coincide, or beyond
/// [`MAX_LEN`].
///
/// The axes are taken from the smallest stride up. Each must step over everything that the earlier axes span.
fn checked_extent(side: Side, shape: &[usize], strides: &[usize]) -> Result<usize> {
    let mut axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    axes.sort_by_key(|&axis| strides[axis]);

    let mut extent = 1;
    for axis in axes {
        if strides[axis] < extent {
            return Err(Error::invalid(format!(
                "`{side}_strides` {strides:?} overlap in shape {shape:?}: \
                 axis {axis} needs a stride of at least {extent}"
            )));
        }
        extent = strides[axis].saturating_mul(shape[axis] - 1).saturating_add(extent);
        if extent > MAX_LEN {
            return Err(Error::invalid(format!(
                "`batch` and `lengths` {shape:?} with `{side}_strides` {strides:?} span more than {MAX_LEN} elements"
            )));
        }
    }
    Ok(extent)
}

/// Refuses real rows that rocFFT would misread.
///
/// If the rows have an even length and both sides have a last stride of 1, rocFFT reads the reals as complex pairs. It
/// halves the other strides for that, without checking that they are even.
fn check_real_row_offsets(real_side: Side, layouts: &PerSide<DataLayout>) -> Result<()> {
    let real = &layouts[real_side];
    let last = real.shape.len() - 1;
    let rows_are_contiguous = layouts.input.strides[last] == 1 && layouts.output.strides[last] == 1;
    let is_read_in_pairs = real.shape[last].is_multiple_of(2) && rows_are_contiguous;
    let has_odd_stride = real.strides[..last].iter().any(|stride| stride % 2 == 1);

    if real.len > 0 && is_read_in_pairs && has_odd_stride {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "`{real_side}_strides` put real rows of even length at odd offsets, where rocFFT gives wrong values; \
                 pad them to even strides"
            ),
        ));
    }
    Ok(())
}

fn check_stride_count(side: Side, shape: &[usize], strides: &[usize]) -> Result<()> {
    if strides.len() != shape.len() {
        return Err(Error::invalid(format!(
            "`{side}_strides` has {} entries, but needs {}: one for the batch, then one for each length",
            strides.len(),
            shape.len()
        )));
    }
    Ok(())
}

/// The strides of a nested array with no padding: for each axis, the product of the later lengths.
fn packed_strides(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| shape[axis + 1..].iter().copied().fold(1, usize::saturating_mul);
    (0..shape.len()).map(stride).collect()
}
