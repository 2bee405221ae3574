//! AMD GPU kernels in stable Rust, with typed and safe launches.
//!
//! A kernel crate is an ordinary `no_std` library that calls `redroc_build::kernels()` in its
//! `build.rs`. [`kernel`] turns a function into a kernel, and gives the host a launcher of the same
//! name. The rest of this crate is what kernels call. Here are a kernel and its launch:
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! use redroc_device::prelude::*;
//!
//! # #[cfg(false)]
#![doc = include_str!("examples/total.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[0.5; 1000])?;
//! let mut sum = stream.alloc_zeros(1)?;
//! total(&stream, LaunchConfig::for_num_elems(1000), &x, &mut sum)?;
//! assert_eq!(stream.clone_dtoh(&sum)?, [500.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! As in HIP, a launch is a [`grid`] of [`block`]s (workgroups), and a block's [`thread`]s run in
//! [`wave`]s of 32 or 64 lanes. The threads of one block can use [`Shared`] memory (LDS).
//!
//! A kernel crate is compiled twice: for the host by cargo, and for the GPU by its build script.
//! On the host, [`Float`] works, and whatever needs a GPU's threads panics. There this crate
//! depends on `redroc`; on the GPU it needs `core` alone.

// The example shows its kernel under `cfg(false)`. A doctest has no build script, so it launches the copy in
// `redroc_kernel_tests::manual`.

#![no_std]

#[cfg(not(target_arch = "amdgpu"))]
extern crate std;

mod arguments;
mod atomic;
pub mod block;
pub mod grid;
#[cfg(feature = "half")]
mod halves;
mod intrinsics;
#[cfg(not(target_arch = "amdgpu"))]
mod launch;
mod maths;
mod number;
mod output;
mod shared;
pub mod thread;
mod value;
pub mod wave;

pub use atomic::Atomic;
pub use bytemuck::Pod;
#[cfg(feature = "half")]
pub use half::{bf16, f16};
#[cfg(feature = "half")]
pub use halves::Half;
pub use maths::Float;
pub use number::{Integer, Number};
pub use output::{Output, Output2d};
pub use redroc_macros::Value;
/// On the host, the function takes a stream and a `LaunchConfig` before its own parameters, enqueues
/// the kernel and returns `redroc::Result<()>`. It is `unsafe` only if the kernel is.
///
/// | The kernel takes | The host passes |
/// | --- | --- |
/// | a [`Value`](trait@Value) | the same |
/// | `&[T]` | `&buffer` |
/// | [`Output<T>`] | `&mut buffer` |
/// | [`Output2d<T>`] | `(&mut buffer, width)` |
/// | `&[`[`Atomic<T>`]`]` | `&mut buffer` |
/// | `*const T` or `*mut T`, in an `unsafe fn` | `&buffer` or `&mut buffer` |
///
/// | Option | Meaning |
/// | --- | --- |
/// | `instances(<f32, 4>, <f64, 2>)` | What to compile a generic kernel for |
/// | `max_threads = 256` | The largest block. Below the default of 1,024, a thread may have more registers. |
///
/// No two kernels of a crate may have the same name.
pub use redroc_macros::kernel;
pub use shared::Shared;
pub use value::Value;

/// What most kernels need.
///
/// ```
/// use redroc_device::prelude::*;
///
/// fn length<T: Float>(x: T, y: T) -> T {
///     (x * x + y * y).sqrt()
/// }
/// assert_eq!(length(3.0f32, 4.0), 5.0);
/// ```
pub mod prelude {
    pub use crate::{Atomic, Float, Integer, Number, Output, Output2d, Pod, Shared, Value};
    #[cfg(feature = "half")]
    pub use crate::{Half, bf16, f16};
    pub use crate::{block, grid, kernel, shared, thread, wave};
}

/// An index or a size in three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim3 {
    /// Along the first axis, in which neighbouring threads differ.
    pub x: usize,
    /// Along the second axis.
    pub y: usize,
    /// Along the third axis.
    pub z: usize,
}

impl Dim3 {
    #[inline(always)]
    fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x: x as usize, y: y as usize, z: z as usize }
    }
}

/// For the code that the macros generate. It is outside the compatibility promise.
#[doc(hidden)]
pub mod __private {
    pub use crate::arguments::*;
    pub use crate::intrinsics::redroc_shared;
    #[cfg(not(target_arch = "amdgpu"))]
    pub use crate::launch::*;
    pub use crate::value::layout_of;
}

/// Never called: panics are compiled to traps, which `redroc-build` rewrites.
#[cfg(target_arch = "amdgpu")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    panic!()
}
