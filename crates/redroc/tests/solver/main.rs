//! rocSOLVER's safe API, through the real library. The same binary runs on every ROCm release.
//!
//! Results are checked by their residuals, which plain loops on the host compute in `f64`.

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
