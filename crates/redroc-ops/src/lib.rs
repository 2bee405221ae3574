//! Tuned tensor kernels over strided views: the one kernel library under `redroc-array` and candle.
//!
//! An operation reads [`Tensor`]s and writes a [`TensorMut`] that the caller has allocated. Each is
//! a buffer, an element type and a [`Layout`].
//!
//! ```
//! use redroc::hip::HipContext;
//! use redroc_ops::{Expr, Layout, Reduction, Tensor, TensorMut};
//!
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let mut y = stream.alloc_zeros::<f32>(6)?;
//! let mut sums = stream.alloc_zeros::<f32>(3)?;
//! let matrix = Layout::contiguous(&[2, 3])?;
//!
//! let x = Tensor::new(&x, matrix.clone())?;
//! let mut y = TensorMut::new(&mut y, matrix)?;
//! redroc_ops::map(&stream, &(Expr::input(0).square() + 1.0), &[&x], &mut y)?;
//!
//! let mut out = TensorMut::new(&mut sums, Layout::contiguous(&[3])?)?;
//! redroc_ops::reduce(&stream, Reduction::Sum, &y.as_tensor(), &[0], &mut out)?;
//! assert_eq!(stream.clone_dtoh(&sums)?, [19.0, 31.0, 47.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! | Job | Functions |
//! | --- | --- |
//! | Elementwise | [`map()`], [`update`], [`copy()`], [`fill`] |
//! | Along axes | [`reduce()`], [`scan()`], [`sort()`], [`argsort`], [`top_k`] |
//! | By [`Indices`] | [`gather()`], [`index_select`], [`scatter()`], [`scatter_add`], [`index_add`] |
//! | Layers | [`softmax`], [`log_softmax`], [`rms_norm`], [`layer_norm`], [`rope()`], [`attention()`] |
//! | Images | [`conv`], [`conv_transpose`], [`unfold`], [`fold`], [`max_pool`], [`avg_pool`], [`resize`] |
//! | Matrix products: plain, quantized and of experts | The methods of [`Multiplier`] |
//! | A few rows times a matrix | [`matvec()`], [`matvec_routed`] |
//! | [`Quantized`] weights | [`dequantize`], [`dequantize_rows`], [`matvec_quantized`], [`matvec_quantized_routed`] |
//!
//! The kernels are HIP C++ templates. Each is compiled for its operation and types on first use,
//! and cached on disk. This crate depends on `redroc` and on no other redroc crate.
//!
//! # Errors
//!
//! An operation checks its operands before it enqueues anything, and refuses them with an error of the kind
//! [`InvalidArgument`](redroc::ErrorKind::InvalidArgument). Each function lists what it refuses. Every
//! operation also fails if its kernel cannot be compiled, loaded or launched on the stream, or if it needs a
//! workspace that cannot be allocated.
//!
//! Operations only enqueue work. What only the GPU can see, such as an index out of range, is an error from
//! the stream's next synchronisation or copy to the host.

// A guide to the source.
//
// Each operation has a folder, with a `.hip` file of kernel templates and the Rust that drives it. The Rust
// checks the operands, simplifies their axes (`walk`, `lines`), chooses the template's arguments, fills in a
// `Plan` struct that the `.hip` file declares too, and launches (`kernel`). `gather` is a short example.
//
// Words used throughout:
//
// - A *workgroup* is what HIP calls a block. The constant `BLOCK` is its usual number of threads.
// - A *tile* is the work that one workgroup does in one pass of its outer loop.
// - A *pack* is up to 16 bytes of adjacent elements, which one vector load or store moves. The number of
//   elements in it is the *vector width*.
// - An axis is *dense* in a tensor if its stride there is 1.
// - The *index type* is the type of a kernel's offsets: `i32` where they all fit, which is faster, or `i64`.
// - The *compute type* is the type that arithmetic is done in. It is `f32` for the narrower floats.

#[doc(hidden)]
#[path = "fused/mod.rs"]
pub mod __fused;
mod attention;
mod compile;
mod convolution;
mod copy;
mod dtype;
mod gather;
mod image;
mod indices;
mod kernel;
mod layout;
mod lines;
mod map;
mod matmul;
mod matrix;
mod matvec;
mod normalise;
mod quantized;
mod reduce;
mod reports;
mod rope;
mod scan;
mod scatter;
mod sort;
mod tensor;
mod walk;
mod workspace;

pub use attention::{Attention, attention};
pub use convolution::conv;
#[doc(hidden)]
pub use copy::batch as __batch;
pub use copy::{copy, fill};
pub use dtype::{DType, Element};
pub use gather::{gather, index_select};
pub use image::{Resampling, Window, avg_pool, conv_transpose, fold, max_pool, resize, unfold};
pub use indices::Indices;
#[doc(hidden)]
pub use kernel::compile_loaded as __compile_loaded;
pub use kernel::{KernelStats, kernel_stats};
pub use layout::Layout;
pub use map::{Expr, map, update};
pub use matmul::Multiplier;
pub use matvec::{matvec, matvec_routed, routes::Routes};
pub use normalise::{layer_norm, log_softmax, rms_norm, softmax};
pub use quantized::dequantize::{dequantize, dequantize_rows};
pub use quantized::format::{BlockFormat, Quantized};
pub use quantized::product::{matvec_quantized, matvec_quantized_routed};
pub use reduce::{Reduction, reduce};
#[doc(hidden)]
pub use reports::ReportWord as __ReportWord;
pub use rope::{Pairing, rope};
pub use scan::{Scan, scan};
pub use scatter::{index_add, scatter, scatter_add};
pub use sort::{SortOrder, argsort, sort, top_k};
pub use tensor::{Tensor, TensorMut};

/// An [`InvalidArgument`](redroc::ErrorKind::InvalidArgument) error with this message.
///
/// Internal: shared with `redroc-array` and `candle-kernels`, and outside the compatibility promise.
#[doc(hidden)]
#[cold]
pub fn __invalid(message: impl std::fmt::Display) -> redroc::Error {
    redroc::Error::new(redroc::ErrorKind::InvalidArgument, message.to_string())
}
use __invalid as invalid;

/// Unless a condition holds, returns an [`InvalidArgument`](redroc::ErrorKind::InvalidArgument) error
/// with a formatted message. The error is converted as by `?`, so the caller may return any error type
/// that a `redroc::Error` converts to.
///
/// Internal: shared with `redroc-array` and `candle-kernels`, which import it as `ensure`, and outside
/// the compatibility promise.
#[doc(hidden)]
#[macro_export]
macro_rules! __ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(From::from($crate::__invalid(format_args!($($message)+))));
        }
    };
}
use __ensure as ensure;
