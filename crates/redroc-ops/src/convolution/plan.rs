//! Plans the kernels of `convolution.hip`, which end in a [`Program`] that turns the sums into what is stored.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DeviceAddress, HipStream};
use smallvec::{SmallVec, smallvec};

use crate::__fused::{Access, Encoder, Launch, MAX_AXES, Program, Register, Step};
use crate::kernel::{Source, linear_grid, source_file};
use crate::matrix::MAX_LEN;
use crate::matrix::cores::Gpu;
use crate::matrix::packed::{Packed, Packing};
use crate::matrix::tiling::{Extent, Factors, Tiling};
use crate::walk::index_type;
use crate::{Layout, Tensor, TensorMut, Window, ensure};

static SOURCE: Source = Source::new(source_file!("convolution.hip"), &[]);

/// A group needs this many multiplications for each tap and position to be worth a tile, which has 16 filters of at
/// least a pack of channels.
const MIN_TILED_GROUP: usize = 16;
/// The most positions that a thread takes at a time, in each kernel.
const TILED_WIDTH: usize = 8;
const DIRECT_WIDTH: usize = 4;

/// How the window moves along the height or the width. Its tap `t` at the position `p` reads the coordinate
/// `p·stride + t·dilation + origin`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    pub positions: usize,
    pub stride: usize,
    pub dilation: isize,
    pub origin: isize,
}

/// The input of one or more convolutions, in the layout that their kernel reads.
pub(super) struct Images<'a> {
    /// For the tiled kernel `[batch, height, width, groups, channels]`, and for the direct one as they were given.
    packed: Packed<'a>,
    is_tiled: bool,
    /// As they were given.
    shape: [usize; 4],
    groups: usize,
}

impl<'a> Images<'a> {
    /// Each of the `filters` has `group_channels`.
    pub fn new(stream: &Arc<HipStream>, x: &Tensor<'a>, filters: usize, group_channels: usize) -> Result<Self> {
        let shape @ [batch, channels, height, width] = x.shape().try_into().expect("images have four axes");
        let groups = channels / group_channels;
        let is_tiled = filters / groups * group_channels >= MIN_TILED_GROUP;
        if !is_tiled {
            return Ok(Self { packed: Packed::Original(x.clone()), is_tiled, shape, groups });
        }
        let grouped = x.layout().reshape(&[batch, groups, group_channels, height, width])?;
        let channels_last = x.with_layout(grouped.expect("an axis can always be cut").permute(&[0, 3, 4, 1, 2])?);
        let packed = Packed::new(stream, &channels_last, Packing::of(&channels_last, x.dtype()))?;
        Ok(Self { packed, is_tiled, shape, groups })
    }
}

/// A convolution whose operands are ready for its kernel.
pub struct Convolution<'a> {
    stream: &'a Arc<HipStream>,
    images: Arc<Images<'a>>,
    /// For the tiled kernel with the channels last.
    weight: Packed<'a>,
    /// As they were given.
    weight_shape: [usize; 4],
    sweeps: [Sweep; 2],
}

impl<'a> Convolution<'a> {
    /// Whether the kernels can count through operands of these shapes, which suit each other and the window.
    pub fn takes(x_shape: &[usize], weight_shape: &[usize], window: Window) -> bool {
        let size = [x_shape[2], x_shape[3]];
        let Ok([down, across]) = window.positions(size) else { return false };
        let positions = x_shape[0].saturating_mul(down).saturating_mul(across);
        let filter_len = weight_shape[1].next_multiple_of(8).saturating_mul(weight_shape[2] * weight_shape[3]);
        [window.max_coordinate(size), positions, weight_shape[0], filter_len].iter().all(|&count| count <= MAX_LEN)
    }

    /// Enqueues any copies that the kernel needs. The operands are as for [`conv`](crate::conv), are not empty, and
    /// have shapes that it [takes](Self::takes).
    ///
    /// # Errors
    ///
    /// As for [any operation](crate#errors).
    pub fn new(stream: &'a Arc<HipStream>, x: &Tensor<'a>, weight: &Tensor<'a>, window: Window) -> Result<Self> {
        let positions = window.positions([x.shape()[2], x.shape()[3]])?;
        let sweeps = [0, 1].map(|axis| Sweep {
            positions: positions[axis],
            stride: window.stride[axis],
            dilation: window.dilation[axis] as isize,
            origin: -(window.padding[axis] as isize),
        });
        let images = Images::new(stream, x, weight.shape()[0], weight.shape()[1])?;
        Self::over(stream, Arc::new(images), weight, sweeps)
    }

    /// Like [`new`](Self::new), for images that were made for such filters.
    pub(super) fn over(
        stream: &'a Arc<HipStream>,
        images: Arc<Images<'a>>,
        weight: &Tensor<'a>,
        sweeps: [Sweep; 2],
    ) -> Result<Self> {
        let weight_shape = weight.shape().try_into().expect("filters have four axes");
        let weight = if images.is_tiled {
            let channels_last = weight.with_layout(weight.layout().permute(&[0, 2, 3, 1])?);
            Packed::new(
                stream,
                &channels_last,
                Packing { contiguous_axes: 3, ..Packing::of(&channels_last, weight.dtype()) },
            )?
        } else {
            Packed::Original(weight.clone())
        };
        Ok(Self { stream, images, weight, weight_shape, sweeps })
    }

    /// Enqueues the kernel with nothing fused. `out` has the result's shape.
    pub(super) fn store_in(&self, out: &mut TensorMut) -> Result<()> {
        let out = out.inner();
        let &[batch, filters, down, across] = out.shape() else { unreachable!("images have four axes") };
        let layout = out.layout().reshape(&[batch, filters, down * across])?.unwrap_or_else(|| out.layout().clone());
        let mut strides = [0; MAX_AXES];
        for (axis, stride) in strides.iter_mut().enumerate().take(layout.ndim()) {
            *stride = layout.effective_stride(axis);
        }
        let sum = Register { step: 0, dtype: out.dtype() };
        let program = Program {
            shape: SmallVec::from_slice(layout.shape()),
            steps: vec![Step::Given { number: 0, dtype: sum.dtype }, Step::Store { tensor: 0, from: sum }],
            tensors: smallvec![Access { address: DeviceAddress(out.pointer().address()), strides }],
        };

        let launch = self.launch(&program)?;
        let x = self.images.packed.tensor()?;
        let weight = self.weight.tensor()?;
        let arguments = [launch.words(), &x.pointer(), &weight.pointer(), &out.pointer()];
        // SAFETY: the launch has the tensors' own lengths and strides, and the kernels check each coordinate.
        unsafe { launch.kernel(self.stream)?.launch(self.stream, launch.config(), &arguments) }
    }

    /// Describes the launch, which must be enqueued before this is dropped. The program is given each sum, and has no
    /// step along rows. Its shape is that of the result, in which the last two axes may be one.
    ///
    /// # Errors
    ///
    /// If the result is too large to count through.
    pub fn launch(&self, program: &Program) -> Result<Launch> {
        let x = self.images.packed.tensor()?;
        let weight = self.weight.tensor()?;
        let bytes = |tensor: &Tensor| tensor.layout().buffer_len() * tensor.dtype().size();
        let index_type = index_type(bytes(&x).max(bytes(&weight))).promote(program.index_type());
        let widest = |most: usize, suits: &dyn Fn(usize) -> bool| {
            (1..=most.ilog2())
                .rev()
                .map(|shift| 1 << shift)
                .find(|&width| program.allows_width(width) && suits(width))
                .unwrap_or(1)
        };

        let filters = self.weight_shape[0];
        let group_filters = filters / self.images.groups;
        let positions = self.images.shape[0] * self.sweeps[0].positions * self.sweeps[1].positions;
        let mut encoder;
        let config = if self.images.is_tiled {
            let extent = Extent {
                rows: group_filters,
                columns: positions,
                k: weight.shape()[1..].iter().product(),
                count: self.images.groups,
                wants_close_fit: true,
            };
            let tiling = Tiling::choose(Gpu::of(self.stream), Factors::Floats(x.dtype()), extent);
            let blocks = tiling.blocks(extent);
            ensure!(blocks <= MAX_LEN, "conv: {filters} filters at {positions} positions are too many");

            encoder = Encoder::new("tiled_convolution");
            tiling.add_to(&mut encoder.name);
            encoder.name.dtype(index_type).number(widest(TILED_WIDTH, &|_| true));
            let x = x.with_layout(x.layout().index_axis(4, 0)?.permute(&[0, 3, 1, 2])?);
            let weight = weight.with_layout(weight.layout().permute(&[0, 3, 1, 2])?);
            self.add_words(&mut encoder, [&x, &weight], blocks, tiling.blocks_along(extent));
            tiling.grid(blocks)
        } else {
            let width = widest(DIRECT_WIDTH, &|width| self.sweeps[1].positions.is_multiple_of(width));
            let items = filters * positions / width;
            encoder = Encoder::new("direct_convolution");
            encoder.name.dtype(x.dtype()).dtype(index_type).number(width);
            self.add_words(&mut encoder, [&x, &weight], items, [group_filters, filters]);
            linear_grid(items)
        };
        program.encode(&mut encoder);
        Ok(encoder.finish(&SOURCE, config, 3))
    }

    /// Adds the words that `convolution.hip` lists, from tensors whose axes are in the order of those words.
    fn add_words(&self, encoder: &mut Encoder, [x, weight]: [&Tensor; 2], items: usize, counts: [usize; 2]) {
        let [batch, _, height, width] = self.images.shape;
        let [filters, _, taps_down, taps_across] = self.weight_shape;
        let [down, across] = self.sweeps;
        let groups = self.images.groups;
        let positions = down.positions * across.positions;
        let strides = |layout: &Layout| [0, 1, 2, 3].map(|axis| layout.effective_stride(axis));

        for word in [x.pointer().address(), weight.pointer().address(), items, filters / groups, batch * positions] {
            encoder.word(word);
        }
        for stride in strides(x.layout()).into_iter().chain(strides(weight.layout())) {
            encoder.bits(stride as u64);
        }
        for word in [height, width, taps_down, taps_across, down.stride, across.stride] {
            encoder.word(word);
        }
        for signed in [down.dilation, across.dilation, down.origin, across.origin] {
            encoder.bits(signed as u64);
        }
        for divisor in [weight.shape()[1], taps_across, positions, across.positions, counts[0], counts[1]] {
            encoder.divisor(divisor);
        }
    }
}
