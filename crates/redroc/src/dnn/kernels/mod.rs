//! Launches the kernels that stand in for MIOpen's where those give wrong results.
//!
//! Each operation's `.hip` file lies beside its Rust, and is compiled after `common.h` and `groups.h`. A kernel
//! is a template of the element type alone, and takes sizes as arguments. Tensors have fewer than 2³¹ elements,
//! so every index has 32 bits.

mod groups;

use bytemuck::NoUninit;
pub(super) use groups::Groups;

/// The threads in each block.
pub(super) const BLOCK: usize = 256;
/// How many neighbouring elements a thread takes at a time, where it can.
pub(super) const RUN: usize = 4;

/// The `.hip` file of this name beside the caller, after the shared headers.
macro_rules! kernel_file {
    ($name:literal) => {
        $crate::hip::library::own_kernels::KernelFile {
            name: $name,
            text: concat!(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/dnn/kernels/common.h")),
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/dnn/kernels/groups.h")),
                "#line 1\n",
                include_str!($name)
            ),
        }
    };
}
pub(super) use kernel_file;

/// Launches the kernel `name<T>` in blocks of [`BLOCK`] threads. It needs an `unsafe` block around it, which
/// promises that the kernel stays within its buffers, and writes only those that the public function borrows
/// mutably or owns.
macro_rules! launch {
    ($dnn:expr, $file:expr, $name:ident::<$type:ty>, $blocks:expr, [$($argument:expr),+ $(,)?]) => {{
        let name = format!("{}<{}>", stringify!($name), <$type as $crate::dnn::element::Sealed>::KERNEL_TYPE);
        $dnn.kernels.get($dnn.stream().context(), $file, &name).and_then(|kernel| {
            let config = $crate::hip::LaunchConfig {
                grid_dim: ($blocks as u32, 1, 1),
                block_dim: ($crate::dnn::kernels::BLOCK as u32, 1, 1),
                shared_mem_bytes: 0,
            };
            $dnn.stream().launch_builder(&kernel)$(.arg(&($argument)))+.launch(config)
        })
    }};
}
pub(super) use launch;

/// The blocks of a kernel that calls `for_each_share` on `len` elements.
pub(super) fn elementwise_blocks(len: usize) -> usize {
    len.div_ceil(BLOCK * RUN)
}

/// A size, with the multiplier and shift that divide an index below 2³¹ by it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Divisor {
    pub value: u32,
    magic: u32,
    shift: u32,
}

impl Divisor {
    /// `value` is from 1 to 2³¹ − 1.
    pub fn new(value: usize) -> Self {
        let value = value as u64;
        let shift = value.next_power_of_two().ilog2();
        let magic = (((1 << shift) - value) << 32) / value + 1;
        Self { value: value as u32, magic: magic as u32, shift }
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    stride: usize,
}

/// Turns a row-major index over up to five axes into an offset.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Axes {
    inner_count: u32,
    inner_sizes: [Divisor; 4],
    inner_strides: [u32; 4],
    outer_stride: u32,
}

// SAFETY: it is made of `u32` alone.
unsafe impl NoUninit for Axes {}

impl Axes {
    /// The axes come outermost first.
    fn new(axes: &[Axis]) -> Self {
        let mut new =
            Self { inner_count: 0, inner_sizes: [Divisor::new(1); 4], inner_strides: [0; 4], outer_stride: 0 };
        if let Some((outer, inner)) = axes.split_first() {
            new.outer_stride = outer.stride as u32;
            new.inner_count = inner.len() as u32;
            for (index, axis) in inner.iter().rev().enumerate() {
                new.inner_sizes[index] = Divisor::new(axis.size);
                new.inner_strides[index] = axis.stride as u32;
            }
        }
        new
    }

    /// From an element of a row-major tensor of sizes `whole` to its partner in one of sizes `part`, which is
    /// repeated along the axes where it has size 1.
    pub fn broadcast(whole: &[usize], part: &[usize]) -> Self {
        let stride = |index: usize| if part[index] == 1 { 0 } else { part[index + 1..].iter().product() };
        let axes = whole.iter().enumerate().map(|(index, &size)| Axis { size, stride: stride(index) });
        Self::new(&Vec::from_iter(axes.filter(|axis| axis.size > 1)))
    }
}
