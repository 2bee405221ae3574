//! Tests `redroc::blas`, the safe API over AMD's library of dense linear algebra, through the real rocBLAS. The same
//! binary runs on every ROCm release.
//!
//! Results are compared with plain loops on the host, in [`host`]. [`rig`] makes the inputs and uploads them in each
//! kind of storage. Outside [`sweep`] and [`range`], inputs are small integers, so most results are exact whatever the
//! order of the sums.
//!
//! `sweep` runs every routine on awkward data, such as extreme scales and NaNs. `range` does so for norms, rotations
//! and divisions.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod gemm;
mod handle;
mod host;
mod large;
mod level1;
mod level2;
mod level3;
mod range;
mod rig;
mod shapes;
mod sweep;

use rig::Rig;
