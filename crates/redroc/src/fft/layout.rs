//! Where a transform's elements lie in a buffer.

use super::transform::{Description, Kind};
use crate::{Error, ErrorKind, Result};

/// Some of rocFFT's kernels index with 32 bits.
const MAX_LEN: usize = i32::MAX as usize;

pub(super) const SIDES: [&str; 2] = ["input", "output"];

/// Strides under which no elements coincide, and the buffer that they need.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// One more than the last element's index.
    pub len: usize,
}

impl Layout {
    fn new(side: &str, shape: &[usize], strides: Option<&[usize]>) -> Result<Self> {
        let mut strides = strides.map_or_else(|| packed(shape), <[_]>::to_vec);
        check_count(side, shape, &strides)?;
        if shape.contains(&0) {
            return Ok(Self { shape: shape.to_vec(), strides, len: 0 });
        }

        let mut axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
        axes.sort_by_key(|&axis| strides[axis]);
        let mut len = 1;
        for axis in axes {
            if strides[axis] < len {
                return Err(Error::invalid(format!(
                    "`{side}_strides` {strides:?} overlap in shape {shape:?}: axis {axis} needs a stride of at least {len}"
                )));
            }
            len = strides[axis].saturating_mul(shape[axis] - 1).saturating_add(len);
            if len > MAX_LEN {
                return Err(Error::invalid(format!(
                    "`batch` and `lengths` {shape:?} with `{side}_strides` {strides:?} span more than {MAX_LEN} elements"
                )));
            }
        }

        // These strides are never stepped along, but rocFFT would plan by them.
        for axis in (0..shape.len()).filter(|&axis| shape[axis] == 1) {
            strides[axis] = if axis + 1 == shape.len() { 1 } else { len };
        }
        Ok(Self { shape: shape.to_vec(), strides, len })
    }

    /// Packed rows, for part of a shape that has been checked.
    pub fn packed(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), strides: packed(shape), len: shape.iter().product() }
    }

    /// The layouts of an input and an output in two buffers.
    pub fn apart(description: &Description) -> Result<[Self; 2]> {
        let shapes = description.shapes();
        let [input, output] =
            [0, 1].map(|side| Self::new(SIDES[side], &shapes[side], description.strides[side].as_deref()));
        let layouts = [input?, output?];

        // rocFFT reads such real rows as complex pairs, and halves their strides without a check.
        let real = usize::from(description.kind == Kind::RealInverse);
        let Self { shape, strides, len } = &layouts[real];
        let last = description.shape.len() - 1;
        let is_paired = shape[last].is_multiple_of(2) && layouts.iter().all(|layout| layout.strides[last] == 1);
        if description.kind.is_real() && is_paired && *len > 0 && strides[..last].iter().any(|step| step % 2 == 1) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "`{}_strides` put real rows of even length at odd offsets, where rocFFT gives wrong values; \
                     pad them to even strides",
                    SIDES[real]
                ),
            ));
        }
        Ok(layouts)
    }

    /// The layouts of an input and an output in one buffer. Either one's strides settle the other's.
    pub fn in_place(description: &Description) -> Result<[Self; 2]> {
        let shapes = description.shapes();
        let given = &description.strides;
        for side in 0..2 {
            given[side].as_ref().map_or(Ok(()), |strides| check_count(SIDES[side], &shapes[side], strides))?;
        }
        // The side that is surely complex leads, since it is the larger.
        let (leader, follower) = if description.kind == Kind::RealForward { (1, 0) } else { (0, 1) };
        let is_real = description.kind.is_real();
        let last = description.shape.len() - 1;
        let ratio = |axis| if is_real && axis < last { 2 } else { 1 };

        let mut layout = match (&given[leader], &given[follower]) {
            (None, Some(strides)) => {
                let strides: Vec<_> = (0..).zip(strides).map(|(axis, stride)| stride / ratio(axis)).collect();
                Self::new(SIDES[follower], &shapes[leader], Some(&strides)).map_err(|error| match is_real {
                    true => error.while_("counted in complex elements, which must fit in place"),
                    false => error,
                })?
            }
            (strides, _) => Self::new(SIDES[leader], &shapes[leader], strides.as_deref())?,
        };
        let strides: Vec<_> = (0..).zip(&layout.strides).map(|(axis, step)| step.saturating_mul(ratio(axis))).collect();
        let differs =
            |given: &Vec<_>| (0..=last).any(|axis| shapes[follower][axis] > 1 && given[axis] != strides[axis]);
        if layout.len > 0 && (given[follower].as_ref().is_some_and(differs) || is_real && strides[last] != 1) {
            return Err(Error::invalid(if is_real {
                "in place, `input_strides` and `output_strides` must end in 1, \
                 and each other real stride must be twice the complex one"
            } else {
                "in place, `input_strides` and `output_strides` must be equal"
            }));
        }

        let mut other = Self::new(SIDES[follower], &shapes[follower], Some(&strides))?;
        // Both sides claim the whole buffer, and agree on the axes of length 1 too.
        (other.strides, other.len) = (strides, layout.len * ratio(0));
        if leader == 1 {
            std::mem::swap(&mut layout, &mut other);
        }
        Ok([layout, other])
    }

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

fn check_count(side: &str, shape: &[usize], strides: &[usize]) -> Result<()> {
    if strides.len() != shape.len() {
        return Err(Error::invalid(format!(
            "`{side}_strides` has {} entries, but needs {}: one for the batch, then one for each length",
            strides.len(),
            shape.len()
        )));
    }
    Ok(())
}

fn packed(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|inner| shape[inner..].iter().copied().fold(1, usize::saturating_mul)).collect()
}
