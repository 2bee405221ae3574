//! An unofficial stand-in for candle-kernels that runs candle's operations on AMD GPUs. It is meant
//! for `[patch.crates-io]`; programs depend on `candle-rocm`. In these pages, *upstream* is the
//! published candle-kernels crate.
//!
//! The GPU kernels themselves are all in `redroc-ops`. This crate translates candle's requests for
//! them, which arrive in three ways:
//!
//! - **By name.** Upstream's modules are PTX, which candle passes to `cudarc` unread. Here each
//!   [`Module`] is only a tag, which the `cudarc` stand-in hands back. A kernel's name then selects an
//!   *adapter*: a function that checks candle's arguments, and makes an operation of them.
//! - **As C functions**, for quantized products and mixtures of experts. They are in [`ffi`].
//! - **As cuBLAS calls**, which the `cudarc` stand-in turns into a [`Product`].
//!
//! The `candle-flash-attn` stand-in asks by name too.
//!
//! All of them submit their work to the GPU's one [`Stream`], where `redroc-fusion` defers and fuses it.
//!
//! ```
//! use candle_kernels::{Module, UNARY};
//!
//! let module = Module::tagged(UNARY.ptx()).unwrap();
//! assert!(module.kernel("uexp_f32").is_ok());
//! assert!(module.kernel("uexp_f128").is_err());
//! ```

mod adapters;
pub mod ffi;
mod gemm;
mod late_errors;
mod launch;
mod module;
mod quantized;
mod stream;

pub use gemm::{Operand, Product};
pub use launch::Value;
pub use module::*;
// `ensure!` returns an `InvalidArgument` error with its message unless its condition holds.
use redroc_ops::__ensure as ensure;
pub use redroc_ops::DType;
pub use stream::Stream;

/// Anything that went wrong. The `cudarc` stand-in wraps it in the type that candle expects.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;
