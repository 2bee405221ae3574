//! Tests `redroc::solver` through the real rocSOLVER, AMD's library of dense matrix factorisations. The same binary
//! runs on every ROCm release.
//!
//! Results are checked by their residuals, which plain loops on the host compute in `f64`: factors must multiply back
//! to the matrix, and a solution must satisfy its system. [`host`] has that arithmetic and its tolerances, [`rig`]
//! makes and uploads inputs, and [`residuals`] has the check for each family of routines. A *member* is one matrix of a
//! batch.
//!
//! `sweep` runs every routine on the awkward matrices that `awkward` makes, and `range` at the ends of each type's
//! range.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod awkward;
mod failures;
mod handle;
mod host;
mod larger;
mod range;
mod residuals;
mod rig;
mod shapes;
mod sweep;
mod values;

use rig::Rig;
