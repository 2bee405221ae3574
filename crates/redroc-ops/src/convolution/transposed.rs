//! Runs a transposed convolution as several plain ones.
//!
//! With a stride of `s`, only every `s`th element of the output is under the same taps of the window. Those elements
//! are a *phase*, and each phase is a convolution with a stride of 1, by its own taps, going backwards. With a stride
//! of 2 and four taps:
//!
//! ```text
//! out[0] = x[0]·w[0] + x[−1]·w[2]      out[2] = x[1]·w[0] + x[0]·w[2]      phase 0
//! out[1] = x[0]·w[1] + x[−1]·w[3]      out[3] = x[1]·w[1] + x[0]·w[3]      phase 1
//! ```
//!
//! So nothing is multiplied by the zeros that a stride would put between the input's elements.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use super::plan::{Convolution, Images, Sweep};
use crate::matvec::fill_with_zeros;
use crate::{DType, Tensor, TensorMut, Window};

/// Each phase costs two launches.
const MAX_PHASES: usize = 64;
/// With fewer channels than a pack, most of a tile's work would be on padding.
const MIN_CHANNELS: usize = 8;

/// One phase along the height or the width.
struct Phase {
    /// Its taps are every `tap_step`th from this one on.
    first_tap: usize,
    tap_step: usize,
    sweep: Sweep,
}

impl Phase {
    /// The phase that starts at the coordinate `start` of an output of the length `len`, unless no tap reaches it.
    fn new(window: Window, axis: usize, start: usize, len: usize) -> Option<Self> {
        let stride = window.stride[axis] as isize;
        let dilation = window.dilation[axis] as isize;
        // Tap t reaches the coordinate `start` from the input's coordinate `distance(t) / stride`, if that is whole.
        let distance = |tap: usize| (start + window.padding[axis]) as isize - tap as isize * dilation;
        let tap_step = (1..=stride).find(|step| step * dilation % stride == 0)?;
        let first_tap = (0..window.size[axis].min(tap_step as usize)).find(|&tap| distance(tap) % stride == 0)?;
        let sweep = Sweep {
            positions: (len - start).div_ceil(window.stride[axis]),
            stride: 1,
            dilation: -(tap_step * dilation / stride),
            origin: distance(first_tap) / stride,
        };
        Some(Self { first_tap, tap_step: tap_step as usize, sweep })
    }
}

/// Whether [`run`] suits these checked operands.
pub(crate) fn suits(x: &Tensor, weight: &Tensor, window: Window, out: &Tensor) -> bool {
    let &[channels, filters, taps_down, taps_across] = weight.shape() else { return false };
    matches!(x.dtype(), DType::F16 | DType::BF16 | DType::F32)
        && channels >= MIN_CHANNELS
        && window.stride[0] * window.stride[1] <= MAX_PHASES
        && !x.layout().is_empty()
        && !out.layout().is_empty()
        // The window slides over the output. No phase has more positions than it would with a stride of 1.
        && Convolution::takes(out.shape(), &[filters, channels, taps_down, taps_across], window)
        && Convolution::takes(out.shape(), &[filters, channels, 1, 1], Window::new([1, 1]))
}

/// Enqueues a transposed convolution that it [`suits`].
pub(crate) fn run(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: &Tensor,
    window: Window,
    out: &mut TensorMut,
) -> Result<()> {
    let filters = weight.layout().permute(&[1, 0, 2, 3])?;
    let images = Arc::new(Images::new(stream, x, filters.shape()[0], filters.shape()[1])?);
    let size = [out.shape()[2], out.shape()[3]];
    let starts = |axis: usize| 0..window.stride[axis].min(size[axis]);

    for start in starts(0).flat_map(|down| starts(1).map(move |across| [down, across])) {
        let mut places = out.layout().clone();
        for axis in [0, 1] {
            places = places.slice(2 + axis, start[axis]..size[axis], window.stride[axis] as isize)?;
        }
        let out = &mut out.part(places);
        let [Some(down), Some(across)] = [0, 1].map(|axis| Phase::new(window, axis, start[axis], size[axis])) else {
            fill_with_zeros(stream, out)?;
            continue;
        };
        let mut taps = filters.clone();
        for (axis, phase) in [&down, &across].into_iter().enumerate() {
            taps = taps.slice(2 + axis, phase.first_tap..window.size[axis], phase.tap_step as isize)?;
        }
        Convolution::over(stream, images.clone(), &weight.with_layout(taps), [down.sweep, across.sweep])?
            .store_in(out)?;
    }
    Ok(())
}
