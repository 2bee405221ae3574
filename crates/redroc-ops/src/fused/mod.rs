//! Kernels that do the work of several tensor operations in one launch.
//!
//! Each runs [`Program`]s: short lists of loads, elementwise steps, norms and stores. `jobs` runs a few programs side
//! by side. [`Product`] has one before a matrix product and some after it, and [`Attention`] one between its two
//! products. All three only describe a [`Launch`]. Its [`Signature`] names the kernel, and holds no size or address, so
//! the caller can keep the compiled kernel for every later launch of the same structure.
//!
//! Internal: `redroc-fusion` decides what to fuse, and this module is outside the compatibility promise. It checks
//! nothing, since it works on raw addresses.

mod attention;
mod jobs;
mod launch;
mod product;
mod program;
mod signature;

pub use attention::{Attention, HeadTensor};
pub use jobs::{MAX_JOBS, jobs};
pub(crate) use launch::Encoder;
pub use launch::Launch;
pub use product::{MAX_PARTS, Part, Product, WeightKind};
pub use program::{Access, MAX_AXES, MAX_CONSTANTS, MAX_TENSORS, Program, Register, Step};
pub use signature::Signature;

pub use crate::attention::{Extras, Flash, MAX_MASKS, MaskEffect, Pages, Scoring};
pub use crate::convolution::Convolution;
pub use crate::matmul::strips::for_each_strip;
pub use crate::matmul::{MAX_THIN_SIDE, MatvecLimit};
