//! Records tensor operations, and runs something better: fewer launches, and no memory for what is only passed on.
//!
//! A framework allocates, computes and frees through a [`Queue`], which answers at once and does the work later.
//!
//! ```
//! use redroc_fusion::{Fusion, Kind, Operand, Operation, Queue};
//! use redroc_ops::{DType, Expr, Layout};
//!
//! let queue = Queue::new(redroc::hip::HipContext::new(0)?.new_stream()?, Fusion::On)?;
//! let layout = Layout::contiguous(&[2])?;
//! let bytes = |address| Operand { address, dtype: DType::U8, layout: layout.clone() };
//! let mut result = [0; 2];
//! // SAFETY: every address is this queue's, and each buffer is written before it is read.
//! unsafe {
//!     let [x, doubled, y] = [queue.alloc(2)?, queue.alloc(2)?, queue.alloc(2)?];
//!     queue.upload(&[3, 4], x)?;
//!     queue.submit(Operation::new(Kind::Map(Expr::input(0) * 2), [bytes(x)], bytes(doubled)))?;
//!     queue.submit(Operation::new(Kind::Map(Expr::input(0) + 1), [bytes(doubled)], bytes(y)))?;
//!     // Nothing else can read this buffer now, so it never gets memory, and one kernel does both operations.
//!     queue.free(doubled);
//!     queue.session()?.download(y, &mut result)?;
//! }
//! assert_eq!(result, [7, 9]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! This crate is internal to redroc, and outside the compatibility promise. Programs use it through `candle-rocm`.

// A guide to the source. An operation passes through the modules in this order, and each depends only on later ones.
//
// 1. `queue` checks it and appends it to a log, on the caller's thread. A worker thread takes the log from there.
// 2. `engine` turns the log into a `graph` of values, and `schedule` says when a value is due.
// 3. `rules` choose one launch that computes a value, and perhaps its neighbours.
// 4. `run` allocates the memory and describes the launch.
// 5. `launcher` hands it to HIP, on a third thread.
//
// Words used throughout:
//
// - A *buffer* is what the caller allocates. Its address is a *handle*, which names it and is no GPU address.
// - A *value* is what a buffer holds at one time. Writing a buffer gives it a new value, and a copy shares one.
// - A value is *pending* while it is only a definition, and *stored* once it has memory.
// - A buffer is *pinned* once other code has its real address. It keeps that memory, and writes to it are not deferred.

mod checks;
mod engine;
mod graph;
mod handle;
mod launcher;
mod operation;
mod queue;
mod rules;
mod run;
mod schedule;
mod strided;
mod waiting;

pub use operation::{Kind, Operand, Operation};
pub use queue::{Fusion, Queue, Session, Use};
// `ensure!` returns an `InvalidArgument` error with its message unless its condition holds.
use redroc_ops::__ensure as ensure;
pub use run::multiply_by_dequantized;
