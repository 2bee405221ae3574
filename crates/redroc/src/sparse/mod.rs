//! Sparse linear algebra with rocSPARSE, in `f32`, `f64`, `Complex32` and `Complex64`.
//!
//! A [`Csr`], [`Csc`], [`Coo`] or [`Bsr`] matrix is validated once, when it is made. The routines
//! are methods of [`RocSparse`], which checks shapes, and supplies the stages and the workspaces.
//!
//! ```
//! use redroc::sparse::{Csr, RocSparse};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let sparse = RocSparse::new(stream.clone())?;
//!
//! // ⎡ 1 0 2 ⎤
//! // ⎣ 0 3 0 ⎦
//! let a = Csr::<f32>::from_host(&stream, (2, 3), &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
//! let x = stream.clone_htod(&[1.0, 10.0, 100.0])?;
//! let mut y = stream.alloc_zeros(2)?;
//!
//! sparse.spmv(1.0, &a, &x, 0.0, &mut y)?;
//! assert_eq!(stream.clone_dtoh(&y)?, [201.0, 30.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! An *entry* is an element that a sparse matrix stores, or a stored block in BSR. A matrix's *structure*, or sparsity
//! pattern, is the set of places that have entries.
//!
//! # Errors
//!
//! Each function lists the arguments that it refuses, for which the error's kind is
//! [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it names another. Every routine that runs on a
//! [`RocSparse`], which includes the solves, can also fail with these *common errors*:
//!
//! - `InvalidArgument` if the stream is capturing a graph, or a buffer is on a GPU that the stream cannot reach.
//! - `InvalidArgument` if a dense operand or a result is beyond the [limits of size](#limits-of-size).
//! - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if a workspace or a result cannot be allocated.
//! - [`Unsupported`](crate::ErrorKind::Unsupported) if this rocSPARSE lacks the routine for the format, types or GPU.
//! - HIP's or rocSPARSE's own error if a call into that library fails.
//!
//! # Limits of size
//!
//! rocSPARSE computes many positions and thread numbers in 32 bits whatever the index type, so larger sizes are
//! refused. Each limit is a round number below the size at which such a position or thread number would overflow.
//!
//! | Quantity | At most |
//! | --- | --- |
//! | Rows, and columns | 67,000,000 |
//! | Rows, and columns, of blocks | 4,000,000 |
//! | Block size | 30,000 |
//! | Stored values | 1,000,000,000 with `i32` or in blocks; 4,000,000,000 with `i64` |
//! | Elements that a dense matrix spans | 2,000,000,000 |
//!
//! # What does not compile
//!
//! A matrix's values can be changed, but not its structure:
//!
//! ```compile_fail,E0277
//! # use std::sync::Arc;
//! fn corrupt(stream: &Arc<redroc::hip::HipStream>, a: &mut redroc::sparse::Csr<f32>) -> redroc::Result<()> {
//!     stream.fill(&mut a.inner(), 999)
//! }
//! ```
//!
//! An output cannot also be an input:
//!
//! ```compile_fail,E0502
//! # use redroc::sparse::{Csr, RocSparse};
//! fn step(sparse: &RocSparse, a: &Csr<f32>, x: &mut redroc::hip::HipSlice<f32>) -> redroc::Result<()> {
//!     sparse.spmv(1.0, a, &*x, 0.0, &mut *x)
//! }
//! ```
//!
//! No routine takes a format or an index type that rocSPARSE lacks for it:
//!
//! ```compile_fail,E0599
//! fn transposed(a: &redroc::sparse::Bsr<f32>) {
//!     a.t();
//! }
//! ```
//!
//! ```compile_fail,E0308
//! # use redroc::sparse::{Csr, RocSparse};
//! fn factorise(sparse: &RocSparse, a: &Csr<f32, i64>) {
//!     sparse.ilu0(a);
//! }
//! ```

mod check;
mod cholesky;
mod convert;
mod dense;
mod descriptor;
mod element;
mod factor;
pub mod format;
mod geometry;
mod handle;
mod lu;
mod matrix;
mod pattern;
mod pivots;
mod sddmm;
mod spgemm;
mod spmm;
mod spmv;
mod storage;
mod substitution;
mod triangular;

pub use cholesky::Ic0;
pub use element::{Index, Scalar};
pub use format::Blocks;
pub use handle::RocSparse;
pub use lu::Ilu0;
pub use matrix::{Bsr, Coo, Csc, Csr, Operand, SparseMatrix};
pub use triangular::Triangular;

pub use crate::matrix::{Diagonal, Fill};

// These types must stay `Send` and `Sync`, although they hold raw handles.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocSparse, Csr<f32>, Triangular<f32>, Ilu0<f32>, Ic0<f32>)>();
};
