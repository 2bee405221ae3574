//! Dense factorisations and solvers with rocSOLVER, in `f32`, `f64`, `Complex32` and `Complex64`.
//!
//! A factorisation is a value that owns its factors. Its input is only read, may be in either order,
//! and may be a strided batch.
//!
//! ```
//! use redroc::matrix::{Layout, Matrix, MatrixMut};
//! use redroc::solver::RocSolver;
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let solver = RocSolver::new(stream.clone())?;
//! let a = stream.clone_htod(&[1.0f64, 3.0, 2.0, 2.0])?;
//! let mut b = stream.clone_htod(&[7.0, 6.0])?;
//!
//! let lu = solver.lu(Matrix::new(&a, Layout::row_major(2, 2))?)?;
//! lu.solve(MatrixMut::new(&mut b, Layout::col_major(2, 1))?)?;
//! assert_eq!(stream.clone_dtoh(&b)?, [1.0, 2.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! # Errors
//!
//! A matrix that is singular, indefinite or not finite is an error. The matrices of a batch are its *members*, and
//! [`Error::failures`](crate::Error::failures) lists each member that failed. Each method says which of those errors it
//! can give. These are common to all methods:
//!
//! - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a matrix spans more than 2³¹ − 1 elements or a batch has
//!   more members than that, if the stream's GPU cannot reach a buffer, or if the call is made during a graph capture
//!   or from a stream callback.
//! - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the copy of the input, a result or workspace cannot be
//!   allocated.
//! - [`Fault`](crate::ErrorKind::Fault), from a method that waits, if earlier work on the stream failed.
//! - [`Unsupported`](crate::ErrorKind::Unsupported) or [`Other`](crate::ErrorKind::Other) if rocSOLVER or rocBLAS
//!   reports a failure of its own.
//!
//! # What the types rule out
//!
//! Factors can be read but not written:
//!
//! ```compile_fail,E0596
//! # use redroc::solver::Lu;
//! fn overwrite(lu: &Lu<f32>) -> redroc::Result<()> {
//!     lu.solve(lu.factors().as_matrix_mut())
//! }
//! ```
//!
//! Nor can pivots, which kernels use as addresses, be replaced:
//!
//! ```compile_fail,E0616
//! # use redroc::solver::Lu;
//! fn mix(a: &mut Lu<f32>, b: Lu<f32>) {
//!     a.pivots = b.pivots;
//! }
//! ```

// The routines are in `lu`, `cholesky`, `qr`, `least_squares`, `bidiagonal`, `eigen` and `svd`. They share these steps:
//
// 1. Copy the input into a column-major `OwnedMatrix` (`copy`, `owned`), which rocSOLVER may overwrite.
// 2. Refuse NaNs and infinities (`finite`). For an orthogonal factorisation, also scale each very large or small member
//    by a power of two (`scaling`, `right_hand_sides`).
// 3. Call rocSOLVER on the whole batch (`raw`, `handle`), steering around its races (`pivoting`, `cholesky`).
// 4. For an orthogonal factorisation, find the members whose result cannot be trusted (`reflectors`, `probe`), and
//    compute each again by a slower *fallback* (`reflectors`, `condensed`).
// 5. Undo the scaling, or turn the members that failed into an error (`failure`).

mod bidiagonal;
mod cholesky;
mod condensed;
mod copy;
mod eigen;
mod failure;
mod finite;
mod handle;
mod least_squares;
mod lu;
mod owned;
mod pivoting;
mod probe;
mod qr;
mod raw;
mod reflectors;
mod right_hand_sides;
mod scaling;
mod svd;

pub use bidiagonal::Bidiagonal;
pub use cholesky::Cholesky;
pub use eigen::{Eigen, EigenMethod};
pub use failure::Failure;
pub use handle::RocSolver;
pub use lu::Lu;
pub use owned::OwnedMatrix;
pub use qr::{Basis, Qr};
pub use svd::Svd;

pub use crate::blas::{Fill, Side};

// Fails to compile if a public type stops being `Send` and `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocSolver, Lu<f32>, Cholesky<f32>, Qr<f32>, Bidiagonal<f32>, Eigen<f32>, Svd<f32>)>();
};
