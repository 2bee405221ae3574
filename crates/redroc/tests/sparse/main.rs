//! rocSPARSE's safe API, through the real library. The same binary runs on every ROCm release.
//!
//! Results are compared with dense loops on the host, which [`host`] has. [`rig`] makes inputs and moves matrices
//! between the two sides. Inputs are small integers, so products are exact whatever the order of the sums. Only solves,
//! factorisations and the awkward data of [`sweep`] need tolerances.
//!
//! *Awkward* data has extreme scales, NaNs and the like.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod conversions;
mod handle;
mod host;
mod products;
mod properties;
mod refusals;
mod rig;
mod solves;
mod sweep;

use rig::Rig;
