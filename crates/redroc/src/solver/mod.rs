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
//! A matrix that is singular, indefinite or not finite is an error, and
//! [`Error::failures`](crate::Error::failures) lists each such member of a batch.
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

mod bidiagonal;
mod cholesky;
mod condensed;
mod copy;
mod eigen;
mod failure;
mod handle;
mod least_squares;
mod lu;
mod owned;
mod pivoting;
mod probe;
mod qr;
mod range;
mod raw;
mod reflectors;
mod right_hand_sides;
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

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocSolver, Lu<f32>, Cholesky<f32>, Qr<f32>, Bidiagonal<f32>, Eigen<f32>, Svd<f32>)>();
};
