//! Launches redroc's own neural-network kernels, which replace MIOpen's where those give wrong results.
//!
//! Each operation's `.hip` file lies beside its Rust module, which includes it with [`kernel_file!`] and runs its
//! kernels with [`launch!`]. Every such file is compiled after two headers:
//!
//! - `common.h` has the element types, the index arithmetic and the loop of an elementwise kernel. This module builds
//!   its [`Divisor`] and [`Axes`].
//! - `segments.h` has the segmented reduction, which [`segments`] plans.
//!
//! A kernel is a template of the element type alone and takes sizes as arguments, so it is compiled once for each
//! type. Tensors have fewer than 2³¹ elements, so every index has 32 bits.

mod segments;

use bytemuck::NoUninit;
pub(super) use segments::Segments;

/// The number of threads in a workgroup of any kernel. `common.h` has the same constant. Like the vector width below,
/// it is a tuning choice.
pub(super) const WORKGROUP_SIZE: usize = 256;
/// How many consecutive elements a thread loads or stores at once, where it can. `common.h` has the same constant.
pub(super) const VECTOR_WIDTH: usize = 4;

/// The source of the `.hip` file of this name beside the calling module, with the two shared headers before it.
macro_rules! kernel_file {
    ($name:literal) => {
        $crate::hip::library::own_kernels::KernelFile {
            name: $name,
            text: concat!(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/dnn/kernels/common.h")),
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/dnn/kernels/segments.h")),
                // The compiler's messages then have the file's own line numbers.
                "#line 1\n",
                include_str!($name)
            ),
        }
    };
}
pub(super) use kernel_file;

/// `launch!(dnn, FILE, name::<T>, workgroups, [arguments…])` launches the kernel `name<T>` of `FILE` on the stream of
/// `dnn`, with [`WORKGROUP_SIZE`] threads in each workgroup. The kernel is compiled on first use.
///
/// The macro needs an `unsafe` block around it. That block promises that the kernel stays within its buffers, and
/// writes only the buffers that the public function owns or borrows mutably.
macro_rules! launch {
    ($dnn:expr, $file:expr, $name:ident::<$type:ty>, $workgroups:expr, [$($argument:expr),+ $(,)?]) => {{
        let name = format!("{}<{}>", stringify!($name), <$type as $crate::dnn::element::Sealed>::KERNEL_TYPE);
        $dnn.kernels.get($dnn.stream().context(), $file, &name).and_then(|kernel| {
            let config = $crate::hip::LaunchConfig {
                grid_dim: ($workgroups as u32, 1, 1),
                block_dim: ($crate::dnn::kernels::WORKGROUP_SIZE as u32, 1, 1),
                shared_mem_bytes: 0,
            };
            $dnn.stream().launch_builder(&kernel)$(.arg(&($argument)))+.launch(config)
        })
    }};
}
pub(super) use launch;

/// The number of workgroups for a kernel that calls `with_own_range` of `common.h` on `len` elements.
pub(super) fn elementwise_workgroups(len: usize) -> usize {
    len.div_ceil(WORKGROUP_SIZE * VECTOR_WIDTH)
}

/// The `Divisor` of `common.h`: a number that a kernel can divide by with a multiplication and a shift.
///
/// With `shift` = ⌈log₂ `value`⌉ and `m` = ⌊2^(32 + `shift`) / `value`⌋ + 1, the quotient of a 32-bit index is
/// `index × m >> (32 + shift)`. `m` has 33 bits, of which `magic` holds the lower 32. The kernel accounts for the top
/// bit by adding the index, and that sum fits in 32 bits if the index is below 2³¹.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Divisor {
    pub value: u32,
    magic: u32,
    shift: u32,
}

impl Divisor {
    /// `value` must be from 1 to 2³¹ − 1.
    pub fn new(value: usize) -> Self {
        let value = value as u64;
        let shift = value.next_power_of_two().ilog2();
        // This is `m` − 2³², in a form that stays within 64 bits.
        let magic = (((1 << shift) - value) << 32) / value + 1;
        Self { value: value as u32, magic: magic as u32, shift }
    }
}

/// One axis of a tensor. The stride is in elements.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    stride: usize,
}

/// A tensor has up to five axes, of which one is the outermost.
const MAX_INNER_AXES: usize = 4;

/// The `Axes` of `common.h`, with which a kernel turns a row-major index over up to five axes into an offset.
///
/// The kernel divides the index by the size of each inner axis in turn, and each remainder is a coordinate. What is
/// left is the coordinate on the outermost axis, whose size is therefore not stored.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Axes {
    /// How many entries of the two arrays are in use. They go from the innermost axis outwards.
    inner_count: u32,
    inner_sizes: [Divisor; MAX_INNER_AXES],
    inner_strides: [u32; MAX_INNER_AXES],
    outer_stride: u32,
}

// SAFETY: the struct is `repr(C)` and made of `u32` alone, so it has no padding.
unsafe impl NoUninit for Axes {}

impl Axes {
    /// `axes` starts with the outermost axis. With no axes, every offset is 0.
    fn new(axes: &[Axis]) -> Self {
        let mut packed = Self {
            inner_count: 0,
            inner_sizes: [Divisor::new(1); MAX_INNER_AXES],
            inner_strides: [0; MAX_INNER_AXES],
            outer_stride: 0,
        };
        if let Some((outer, inner)) = axes.split_first() {
            packed.outer_stride = outer.stride as u32;
            packed.inner_count = inner.len() as u32;
            for (index, axis) in inner.iter().rev().enumerate() {
                packed.inner_sizes[index] = Divisor::new(axis.size);
                packed.inner_strides[index] = axis.stride as u32;
            }
        }
        packed
    }

    /// Maps an index in a row-major tensor of sizes `full` to the offset of the matching element in a row-major tensor
    /// of sizes `collapsed`, which is broadcast along its axes of size 1.
    pub fn broadcast(full: &[usize], collapsed: &[usize]) -> Self {
        let mut axes = Vec::new();
        for (index, &size) in full.iter().enumerate() {
            if size > 1 {
                let stride = if collapsed[index] == 1 { 0 } else { collapsed[index + 1..].iter().product() };
                axes.push(Axis { size, stride });
            }
        }
        Self::new(&axes)
    }
}
