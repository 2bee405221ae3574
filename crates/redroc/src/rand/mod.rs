//! Random numbers on the GPU, through rocRAND.
//!
//! A [`RocRand`] is bound to a stream, and fills buffers of any length and alignment there.
//!
//! ```
//! use redroc::hip::HipContext;
//! use redroc::rand::{Quasi, RocRand};
//!
//! let stream = HipContext::new(0)?.default_stream();
//!
//! let mut noise = stream.alloc_zeros::<f32>(1001)?;
//! RocRand::new(42, stream.clone())?.fill_with_normal(&mut noise, 5.0, 0.1)?;
//! let mean = stream.clone_dtoh(&noise)?.iter().sum::<f32>() / 1001.0;
//! assert!((mean - 5.0).abs() < 0.02);
//!
//! // Four points of the unit square: all the first coordinates, then all the second.
//! let mut points = stream.alloc_zeros::<u8>(8)?;
//! RocRand::quasi(Quasi::Sobol32, 2, stream.clone())?.fill_with_uniform(&mut points)?;
//! assert_eq!(stream.clone_dtoh(&points)?, [0, 128, 192, 64, 0, 128, 64, 192]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! A generator produces *words*: uniform integers of 32 or 64 bits, from which each distribution is derived. Most
//! fills are one call to rocRAND. Where rocRAND lacks a distribution or is inaccurate, a small kernel of redroc's own
//! maps its words instead, and is compiled when it is first used.
//!
//! None of these generators is fit for cryptography.
//!
//! # Errors
//!
//! Each function lists the arguments that it refuses, for which the error's kind is
//! [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it names another. Every fill can also fail with these
//! *common errors*:
//!
//! - `InvalidArgument` if the stream is capturing a graph, or the buffer is on a GPU that the stream cannot reach.
//! - `InvalidArgument` if the buffer holds no whole number of quasi-random points, or more than the sequence has left.
//! - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the generator's state or a scratch buffer cannot be allocated.
//! - The compiler's error if a kernel cannot be built, and HIP's or rocRAND's if a call into that library fails.

mod discrete;
mod element;
mod fill;
mod generator;
mod kind;
mod poisson;
mod quantile;
mod status;

pub use discrete::Discrete;
pub use element::{NormalElement, UniformElement};
pub use generator::RocRand;
pub use kind::{Pseudo, Quasi};

// These types must stay `Send` and `Sync`, although they hold raw handles.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocRand, Discrete)>();
};
