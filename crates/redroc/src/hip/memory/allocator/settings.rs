//! Reads the caching allocator's environment variables. That happens once for each GPU, as it is opened.

use bytesize::ByteSize;

use crate::{Error, Result};

pub(super) struct Settings {
    /// Whether freed memory is kept for reuse, from `REDROC_ALLOCATOR`.
    pub caching: bool,
    /// The most bytes of device memory to hold, from `REDROC_MEMORY_LIMIT`.
    pub device_limit: usize,
    /// The most bytes of pinned memory to hold, from `REDROC_PINNED_MEMORY_LIMIT`.
    pub pinned_limit: usize,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let caching = match variable("REDROC_ALLOCATOR").to_ascii_lowercase().as_str() {
            "" | "caching" => true,
            "direct" => false,
            other => {
                return Err(Error::invalid(format!(
                    "REDROC_ALLOCATOR is `{other}`, but must be `caching` or `direct`"
                )));
            }
        };
        Ok(Self {
            caching,
            device_limit: limit("REDROC_MEMORY_LIMIT")?,
            pinned_limit: limit("REDROC_PINNED_MEMORY_LIMIT")?,
        })
    }
}

/// A variable's text without the spaces around it, which is empty if it is not set.
fn variable(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_owned()
}

/// The size in a variable, or `usize::MAX` if it is not set.
fn limit(name: &str) -> Result<usize> {
    let text = variable(name);
    if text.is_empty() {
        return Ok(usize::MAX);
    }
    match text.parse::<ByteSize>() {
        Ok(size) => Ok(usize::try_from(size.as_u64()).unwrap_or(usize::MAX)),
        Err(_) => Err(Error::invalid(format!("{name} is `{text}`, but must be a size such as `12GiB` or `500MB`"))),
    }
}
