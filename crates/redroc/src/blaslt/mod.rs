//! hipBLASLt: matrix products with a bias and an activation in one call.
//!
//! [`HipBlasLt::matmul`] computes `d = activation(alpha·a·b + beta·c + bias)`. It chooses a kernel,
//! remembers the choice, and provides the workspace.
//!
//! ```
//! use redroc::blaslt::{Activation, HipBlasLt, MatmulOptions};
//! use redroc::matrix::{Layout, Matrix, MatrixMut};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let lt = HipBlasLt::new(stream.clone())?;
//!
//! let x = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?;
//! let weights = stream.clone_htod(&[1.0f32, 0.0, 0.0, -1.0])?;
//! let bias = stream.clone_htod(&[10.0f32, 3.0])?;
//! let mut y = stream.alloc_zeros::<f32>(4)?;
//!
//! let square = Layout::row_major(2, 2);
//! lt.matmul(
//!     Matrix::new(&x, square)?,
//!     Matrix::new(&weights, square)?,
//!     MatrixMut::new(&mut y, square)?,
//!     MatmulOptions::new().bias_per_column(&bias).activation(Activation::Relu),
//! )?;
//! assert_eq!(stream.clone_dtoh(&y)?, [11.0, 1.0, 13.0, 0.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! To time several kernels and keep the best, see [`HipBlasLt::algorithms`]. For what this module
//! does not cover, [`MatrixLayout`], [`MatmulDesc`] and [`MatmulPref`] own the descriptors that the
//! functions of [`sys::hipblaslt`](crate::sys::hipblaslt) take.

// A call to `matmul` (in `matmul`) takes these steps:
//
// 1. `problem` checks the operands and `options`, and restates the product with a column-major result.
// 2. `algorithm` asks hipBLASLt which kernel suits that problem, through the owned descriptors of `descriptor`. The
//    answer is cached.
// 3. `algorithm` runs the kernel, on a library handle from the pool in `handle`. On RDNA 4, `overread` may first
//    copy a factor.
// 4. `relu` applies ReLU, if that is the activation.

mod algorithm;
mod descriptor;
mod element;
mod handle;
mod matmul;
mod options;
mod overread;
mod problem;
mod relu;
mod status;

pub use algorithm::Algorithm;
pub use descriptor::{MatmulDesc, MatmulPref, MatrixLayout};
pub use element::Element;
pub use matmul::HipBlasLt;
pub use options::{Activation, MatmulOptions};

// Fails to compile if a public type stops being `Send` and `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(HipBlasLt, Algorithm, MatrixLayout, MatmulDesc, MatmulPref, MatmulOptions<f32>)>();
};
