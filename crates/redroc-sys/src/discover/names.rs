//! Reads versions out of the names of ROCm's files and folders, such as `libamdhip64.so.7.2`, `amdhip64_7.dll` and
//! `rocm-6.4.3`.
//!
//! A library's soname cannot be derived from ROCm's version, so discovery lists a folder and recognises the names.

use super::Platform;

/// Version numbers, most significant first. Empty for an unversioned name.
pub(crate) type Version = Vec<u32>;

/// Parses `7.2.4`.
pub(super) fn parse_dotted(text: &str) -> Option<Version> {
    text.split('.').map(|part| part.parse().ok()).collect()
}

/// The version in a file's name, if it is a file of the library `stem`.
pub(super) fn version_of(platform: Platform, stem: &str, file: &str) -> Option<Version> {
    match platform {
        Platform::Linux => match file.strip_prefix("lib")?.strip_prefix(stem)?.strip_prefix(".so")? {
            "" => Some(Version::new()),
            // pip's files end in a build hash: `.so.7.1.25404-1a2b3c`.
            rest => parse_dotted(rest.strip_prefix('.')?.split('-').next()?),
        },
        Platform::Windows => {
            let file = file.to_ascii_lowercase();
            // A few libraries keep the prefix, as `libhipblaslt.dll` does.
            let unprefixed = file.strip_prefix("lib").unwrap_or(&file);
            let rest = unprefixed.strip_prefix(&stem.to_ascii_lowercase())?.strip_suffix(".dll")?;
            match rest.strip_prefix('_') {
                Some(major) => parse_dotted(major),
                None if rest.is_empty() => Some(Version::new()),
                // The first two digits are the major version: `hiprtc0701.dll` is 7.1, and `hiprtc07013.dll` is 7.13.
                None if rest.len() >= 4 => {
                    let (major, minor) = rest.split_at_checked(2)?;
                    Some(vec![major.parse().ok()?, minor.parse().ok()?])
                }
                // A shorter number has no leading zero.
                None => rest.parse().ok().map(|both: u32| vec![both / 100, both % 100]),
            }
        }
    }
}
