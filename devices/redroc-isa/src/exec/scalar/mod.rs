//! Emulates scalar operations, which a wave does once for all its lanes.
//!
//! `alu` has arithmetic, logic and comparisons. `control` has branches, barriers, messages and hardware registers.

mod alu;
pub(super) mod control;

use super::Handler;

/// The function that executes a scalar operation, by its name in RDNA 3's spelling, or `None` if it is not implemented.
pub(super) fn handler(name: &str) -> Option<Handler> {
    control::flow_handler(name)
        .or_else(|| control::state_handler(name))
        .or_else(|| alu::handler(name.strip_prefix("s_")?))
}
