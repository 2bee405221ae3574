//! Operations that a wave does once, for all its lanes.

mod alu;
pub(super) mod control;

use super::Handler;

pub(super) fn handler(name: &str) -> Option<Handler> {
    control::flow_handler(name)
        .or_else(|| control::state_handler(name))
        .or_else(|| alu::handler(name.strip_prefix("s_")?))
}
