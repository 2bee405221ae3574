//! cudarc's interface to GPUs, their memory and kernel launches, implemented over HIP.
//!
//! Each GPU has one stream, whichever way it is asked for. candle shares scratch buffers between
//! threads and passes many buffers as bare addresses, and only a single queue keeps those in order.
//!
//! ```
//! use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
//!
//! let context = CudaContext::new(0)?;
//! let module = context.load_module(r#"extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }"#.into())?;
//! let twice = module.load_function("twice")?;
//! let stream = context.default_stream();
//!
//! let mut x = stream.clone_htod(&[1.0f32, 2.0])?;
//! let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (2, 1, 1), shared_mem_bytes: 0 };
//! // SAFETY: there is one thread for each element.
//! unsafe { stream.launch_builder(&twice).arg(&mut x).launch(config) }?;
//! assert_eq!(stream.clone_dtoh(&x)?, [2.0, 4.0]);
//! # Ok::<(), cudarc::driver::DriverError>(())
//! ```
//!
//! # Errors
//!
//! Any call that enqueues work on a stream fails if HIP does, if one of its buffers has no memory
//! because an earlier allocation failed, or if the stream has a late error.
//!
//! Work is deferred, and a buffer gets its memory only when that work runs. So a lack of memory, like an index out of
//! range, is reported by each copy to the host of a value that depends on it.
//!
//! # Late errors
//!
//! Some calls have no way to return an error: `clone`, `drop`, [`DevicePtr::device_ptr`], and the C
//! functions of the `candle-kernels` stand-in. The stream keeps such an error, and the next launch,
//! copy or wait returns it. The thread that failed always gets it, and so does the first other thread
//! that makes such a call before then.

mod buffer;
mod caller;
mod copy;
mod element;
mod launch;
mod module;
mod raw;
mod slice;
mod stream;

pub use raw::{result, sys};
pub use safe::*;

/// Everything but [`result`] and [`sys`], under its other path in cudarc.
pub mod safe {
    pub use super::DriverError;
    pub use super::buffer::{DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
    pub use super::element::{DeviceRepr, HostSlice, ValidAsZeroBits};
    pub use super::launch::{LaunchArgs, LaunchConfig, PushKernelArg};
    pub use super::module::{CudaFunction, CudaModule};
    pub use super::slice::{CudaSlice, CudaView, CudaViewMut};
    pub use super::stream::{CudaContext, CudaStream};
}

// Defines a public error type that wraps any boxed error.
error_type! {
    /// A failure of HIP, or a call that was refused.
    DriverError
}

type Result<T> = std::result::Result<T, DriverError>;
