//! The table of supported releases of candle.

/// Releases of candle that need the same stand-ins.
struct Series {
    versions: &'static [&'static str],
    /// The crates that must be patched, each with the start of the versions that candle uses.
    stand_ins: &'static [(&'static str, &'static str)],
}

const CUDARC: (&str, &str) = ("cudarc", "0.19.");

const SUPPORTED: [Series; 3] = [
    Series { versions: &["0.9.2"], stand_ins: &[CUDARC, ("bindgen_cuda", "0.1."), ("float8", "0.6.")] },
    Series { versions: &["0.10.0", "0.10.1", "0.10.2"], stand_ins: &[CUDARC, ("cudaforge", "0.1.")] },
    Series { versions: &["0.11.0", "0.11.1"], stand_ins: &[CUDARC, ("candle-kernels", "0.11.")] },
];

/// Checks a release of candle. `is_unpatched` tells whether the build has the published crate of a name, in a version
/// that starts with some text.
pub(crate) fn check(version: &str, is_unpatched: impl Fn(&str, &str) -> bool) -> Result<(), String> {
    let Some(series) = SUPPORTED.iter().find(|series| series.versions.contains(&version)) else {
        let supported = SUPPORTED.map(|series| series.versions.join(", ")).join(", ");
        return Err(format!(
            "redroc does not support candle {version}. It supports {supported}. \
             `cargo tree --invert candle-core@{version}` shows what asks for that release."
        ));
    };
    match series.stand_ins.iter().find(|(name, versions)| is_unpatched(name, versions)) {
        Some((name, _)) => Err(format!(
            "candle {version} needs redroc's stand-in for `{name}`, but this build has the published crate. \
             Add its patch line from redroc's docs/candle.md, and run `cargo update {name}`."
        )),
        None => Ok(()),
    }
}
