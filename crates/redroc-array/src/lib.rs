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
//! to or from ordinary host memory wait. They also report what only the GPU can see, such as an index
//! out of range.
//!
//! This crate depends on `redroc`, with its features `blas` and `rand`, and on `redroc-ops`.

mod array;
mod construct;
mod display;
mod element;
mod elementwise;
mod home;
mod index;
mod matmul;
mod operand;
mod operators;
mod order;
mod random;
mod reduce;
mod transfer;
mod view;

pub use array::{Array, ArrayBase, ArrayView, ArrayViewMut, Storage, StorageMut};
pub use element::{Element, Float, Integer};
#[doc(no_inline)]
pub use ndarray::{self, NewAxis, s};
pub use operand::{AnyArray, Operand};
pub use redroc_ops::{Expr, SortOrder};

use redroc_ops::__invalid as invalid;
