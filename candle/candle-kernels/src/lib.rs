//! An unofficial stand-in for candle-kernels that runs candle's
//! operations on AMD GPUs. It is meant for `[patch.crates-io]`; programs depend on `candle-rocm`.
//!
//! Upstream's modules are PTX. Here each is only a tag, which candle hands to the `cudarc` stand-in
//! and that hands back. A kernel's name then picks an *adapter*, which reads candle's arguments and
//! calls `redroc-ops`. The kernels themselves are all there.
//!
//! ```
//! use candle_kernels::{Module, UNARY};
//!
//! let module = Module::tagged(UNARY.ptx()).unwrap();
//! assert!(module.kernel("uexp_f32").is_ok());
//! assert!(module.kernel("uexp_f128").is_err());
//! ```

/// Returns an error with this text unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+).into());
        }
    };
}

mod adapters;
mod failures;
mod faults;
pub mod ffi;
mod gemm;
mod held;
mod launch;
mod module;
mod quantized;
mod stream;

pub use gemm::{Operand, Product};
pub use launch::Value;
pub use module::*;
pub use redroc_ops::DType;
pub use stream::Stream;

/// Anything that went wrong. The `cudarc` stand-in wraps it in the type that candle expects.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;
