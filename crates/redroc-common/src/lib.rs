//! What `redroc`, `redroc-build` and `cargo redroc` must agree on: the names of GPU architectures, which of them run
//! each other's code, where the cache is, and whether checks of the install are skipped.
//!
//! This crate is internal to those, and its API may change in any release. It stands apart from `redroc` because a
//! build script that depended on `redroc` would, in link-time mode, need HIP in order to start.

mod arch;
mod stand_ins;

use std::path::PathBuf;

pub use arch::{ArchName, split_arch_list};
pub use stand_ins::{OVERRIDE_VARIABLE, override_advice, stand_ins};

/// The environment variable that skips the checks which only predict that this machine's ROCm will fail.
pub const SKIP_CHECKS_VARIABLE: &str = "REDROC_SKIP_CHECKS";

/// Whether [`SKIP_CHECKS_VARIABLE`] is set to anything but 0 or nothing.
pub fn skips_checks() -> bool {
    std::env::var_os(SKIP_CHECKS_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0")
}

/// The environment variable that names another folder for the cache.
pub const CACHE_DIR_VARIABLE: &str = "REDROC_CACHE_DIR";

/// The cache's folder: what [`CACHE_DIR_VARIABLE`] names, or else `redroc` in the user's cache folder.
///
/// It is `None` if the variable is unset or empty, and the system names no cache folder for this user.
pub fn cache_dir() -> Option<PathBuf> {
    // `absolute` refuses an empty path, so an empty variable counts as unset.
    if let Some(chosen) = std::env::var_os(CACHE_DIR_VARIABLE)
        && let Ok(folder) = std::path::absolute(chosen)
    {
        return Some(folder);
    }
    dirs::cache_dir().map(|users_cache| users_cache.join("redroc"))
}
