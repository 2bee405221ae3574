//! What `redroc` and `redroc-build` must agree on: the names of GPU architectures, and where the cache is.
//!
//! This crate is internal to those two, and its API may change in any release. It stands apart from `redroc` because a
//! build script that depended on `redroc` would, in link-time mode, need HIP in order to start.

mod arch;

use std::path::PathBuf;

pub use arch::{ArchName, split_arch_list};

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
