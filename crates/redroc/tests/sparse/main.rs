//! Tests `redroc::sparse` through the real rocSPARSE, AMD's library for sparse matrices. The same binary runs on every
//! ROCm release.
//!
//! Results are compared with dense loops on the host, which [`host`] has. [`rig`] makes inputs and moves matrices
//! between the host and the GPU. Inputs are small integers, so products are exact whatever the order of the sums. Only
//! solves, factorisations and the data of [`sweep`] (extreme scales, NaNs and the like) need tolerances.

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
