//! Tells candle's own requests for an address from everyone else's.
//!
//! candle takes a buffer's bare address for most of its operations, and passes it straight back to this crate or to the
//! `candle-kernels` stand-in. A handle serves for that, and leaves the work free to be deferred. Other code may put an
//! address anywhere, such as in a struct or in GPU memory, so it must get the real one.
//!
//! The two are told apart by the source file that makes the call. If that is not recognised, as in a build that strips
//! locations, the caller gets a real address, which is slower and always right.

use std::cell::Cell;
use std::panic::Location;

/// The files, by their packages, whose addresses never leave the stand-ins. candle's public ways to ask for an address
/// are in others.
const OWN_FILES: [(&str, &[&str]); 4] = [
    ("candle-core", &["src", "cuda_backend", "mod.rs"]),
    ("candle-core", &["src", "quantized", "fast_mmvq.rs"]),
    ("candle-core", &["src", "quantized", "fast_mmq.rs"]),
    ("candle-nn", &["src", "moe.rs"]),
];

#[inline]
#[track_caller]
pub(super) fn is_candle() -> bool {
    thread_local! {
        /// The two files that were last recognised. candle's calls mostly alternate between two.
        static RECOGNISED: Cell<[Option<&'static str>; 2]> = const { Cell::new([None; 2]) };
    }
    let file = Location::caller().file();
    let recognised = RECOGNISED.get();
    if recognised.into_iter().flatten().any(|known| std::ptr::eq(known, file)) {
        return true;
    }
    let is_own = is_own_file(file);
    if is_own {
        RECOGNISED.set([Some(file), recognised[0]]);
    }
    is_own
}

fn is_own_file(path: &str) -> bool {
    OWN_FILES.iter().any(|(package, file)| {
        let strip_last = |rest: &'_ str, part: &&str| Some(rest.strip_suffix(part)?.strip_suffix(['/', '\\'])?.len());
        let folder = file.iter().rev().try_fold(path, |rest, part| Some(&rest[..strip_last(rest, part)?]));
        // A registry's folder has the version after the name.
        let name = folder.map(|folder| folder.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-'));
        name.and_then(|name| name.strip_suffix(package))
            .is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', '\\']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_candles_own_files_are_recognised() {
        for own in ["/r/candle-core-0.11.1/src/cuda_backend/mod.rs", r"C:\vendor\candle-nn\src\moe.rs"] {
            assert!(is_own_file(own), "{own}");
        }
        for other in
            ["src/moe.rs", "/r/my-candle-nn/src/moe.rs", "/r/candle-core-0.11.1/src/quantized/cuda.rs", "<redacted>"]
        {
            assert!(!is_own_file(other), "{other}");
        }
    }
}
