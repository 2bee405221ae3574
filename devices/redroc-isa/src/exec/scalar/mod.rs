//! Emulates scalar operations, which a wave does once for all its lanes.
//!
//! `alu` has integer arithmetic, logic and comparisons, and `float` has the floating-point ones. `control` has
//! branches, barriers, messages and hardware registers.

mod alu;
pub(super) mod control;
pub(super) mod float;

use super::Handler;

/// The function that executes a scalar operation, by its name in RDNA 3's spelling, or `None` if it is not implemented.
pub(super) fn handler(name: &str) -> Option<Handler> {
    control::flow_handler(name)
        .or_else(|| control::state_handler(name))
        .or_else(|| alu::handler(name.strip_prefix("s_")?))
        .or_else(|| float::handler(name.strip_prefix("s_")?))
}
