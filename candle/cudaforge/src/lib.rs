//! An unofficial stand-in for the builder of `cudaforge`, for `[patch.crates-io]`. It needs no CUDA.
//!
//! Names and signatures are the original's, so that build scripts compile unchanged. Where the original writes PTX,
//! this writes the source with its headers and options, and the `cudarc` stand-in compiles that when it is loaded.
//! redroc's `docs/cuda-source.md` says what such source may use.
//!
//! ```no_run
//! let output = cudaforge::KernelBuilder::new().source_dir("kernels").arg("--use_fast_math").build_ptx()?;
//! output.write("src/kernels.rs")?;
//! # Ok::<(), cudaforge::Error>(())
//! ```

mod arch;
mod builder;
mod error;
mod sources;

pub use arch::{GpuArch, detect_compute_cap, get_gpu_arch_string};
pub use builder::{KernelBuilder, PtxOutput};
pub use error::{Error, Result};
pub use sources::collect_headers;

/// [`KernelBuilder`], under the name that `bindgen_cuda` has for it.
pub type Builder = KernelBuilder;

/// [`PtxOutput`], under the name that `bindgen_cuda` has for it.
pub type Bindings = PtxOutput;
