//! N-dimensional arrays on the GPU, in the manner of [`ndarray`].
//!
//! ```
//! use redroc::hip::HipContext;
//! use redroc_array::{Array, s};
//!
//! let stream = HipContext::new(0)?.default_stream();
//! let a = Array::from_slice(&stream, [2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//!
//! let centred = (&a - a.mean_axis(0)?)?;
//! let product = centred.matmul(&a.t())?;
//! assert_eq!(product.to_string(), "[[-9, -22.5],\n [9, 22.5]]");
//! assert_eq!(a.slice(s![.., 1..])?.map(|x| x.square() + 1.0)?.sum()?, 78.0);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! The methods of an [`Array`] and of its views are those of [`ArrayBase`]. None panics: whatever can
//! fail gives a [`Result`](redroc::Result), and so do the operators.
//!
//! Operations enqueue their work on the stream of their first array, and return. Only those that copy
//! to or from ordinary host memory wait.
//!
//! This crate depends on `redroc`, with its features `blas` and `rand`, and on `redroc-ops`.
//!
//! # Errors
//!
//! Each method lists the arguments that it refuses, with an error of the kind
//! [`InvalidArgument`](redroc::ErrorKind::InvalidArgument). Besides, any operation fails if its result has too many
//! elements or cannot be allocated, or if its kernel cannot be compiled, loaded or launched.
//!
//! What only the GPU can see, such as an index out of range, is reported by the next call that waits for the stream.

// A guide to the source.
//
// `array` defines `ArrayBase`: a buffer, a `redroc_ops::Layout` and the stream's shared state. Most other modules add
// one family of methods to it. A typical method works out the result's shape, and passes a function of `redroc-ops`
// to `ArrayBase::apply`, which allocates the result. `matmul` calls a `Multiplier`, and `random` calls rocRAND.

mod array;
mod construct;
mod display;
mod element;
mod elementwise;
mod index;
mod matmul;
mod operand;
mod operators;
mod order;
mod random;
mod reduce;
mod stream_state;
mod transfer;
mod view;

pub use array::{Array, ArrayBase, ArrayView, ArrayViewMut, Storage, StorageMut};
pub use element::{Element, Float, Integer};
#[doc(no_inline)]
pub use ndarray::{self, NewAxis, s};
pub use operand::{AnyArray, Operand};
pub use redroc_ops::{Expr, SortOrder};

// `invalid` makes an `InvalidArgument` error, and `ensure!` returns one unless its condition holds.
use redroc_ops::{__ensure as ensure, __invalid as invalid};
