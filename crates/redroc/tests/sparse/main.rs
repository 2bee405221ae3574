//! rocSPARSE's safe API, through the real library. The same binary runs on every ROCm release.
//!
//! Inputs are small integers, so products are exact whatever the order of the sums.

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
