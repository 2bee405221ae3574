//! An unofficial stand-in for the part of cudarc that candle uses. It runs
//! on AMD GPUs through `redroc`, and never touches CUDA.
//!
//! It is meant for `[patch.crates-io]`; programs depend on `candle-rocm`. Names and signatures are
//! cudarc's, so that candle and its custom operations compile unchanged. The kernels that candle
//! asks for by name are in the `candle-kernels` stand-in.
//!
//! ```
//! let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let numbers = stream.clone_htod(&[1u32, 2, 3])?;
//! assert_eq!(stream.clone_dtoh(&numbers.slice(1..))?, [2, 3]);
//! # Ok::<(), cudarc::driver::DriverError>(())
//! ```

#[macro_use]
mod error;

pub mod cublas;
pub mod curand;
pub mod driver;
pub mod nvrtc;
