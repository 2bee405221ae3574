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
//! None of these generators is fit for cryptography.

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

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocRand, Discrete)>();
};
