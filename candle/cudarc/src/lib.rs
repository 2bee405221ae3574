//! An unofficial stand-in for the part of cudarc that candle uses. It runs on AMD GPUs through
//! `redroc`, and never touches CUDA.
//!
//! It is meant for `[patch.crates-io]`; programs depend on `candle-rocm`. Names and signatures are
//! cudarc's, so that candle and its custom operations compile unchanged.
//!
//! | Module | Has | Over |
//! | --- | --- | --- |
//! | [`driver`] | GPUs, memory and launches | HIP |
//! | [`nvrtc`] | The source of custom kernels | hipRTC |
//! | [`cublas`] | Matrix products | `redroc-ops`, which may call rocBLAS or hipBLASLt |
//! | [`curand`] | Random numbers | rocRAND |
//!
//! The `candle-kernels` stand-in is the layer below. It has the kernels that candle asks for by name,
//! and the stream that all work goes to.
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
