//! `cargo xtask test --changed`: finds the areas whose tests a change can affect, from the paths of the changed files.
//!
//! A path that [`REACH`] does not list affects every area. That is right for the runtime, the emulator and the
//! manifests, which everything rests on, and it is safe for a folder that somebody adds and forgets to list.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::area::Area::{self, *};
use crate::shell::{output, root};

/// The start of a path, and the areas that the files under it can affect. The longest match counts.
const REACH: &[(&str, &[Area])] = &[
    // A library's module affects its own tests, and those of whatever calls it.
    ("crates/redroc/src/blas/", &[Unit, Docs, Package, Blas, Solver, Sparse, Dnn, Pressure, Tensors, Candle, Nvidia]),
    ("crates/redroc/src/blaslt/", &[Unit, Docs, Package, Blas, Pressure]),
    ("crates/redroc/src/dnn/", &[Unit, Docs, Package, Dnn, Pressure]),
    ("crates/redroc/src/fft/", &[Unit, Docs, Package, Fft, Pressure]),
    ("crates/redroc/src/rand/", &[Unit, Docs, Package, Rand, Pressure, Tensors, Candle, Nvidia]),
    ("crates/redroc/src/smi/", &[Unit, Docs, Package, Smi, Command]),
    ("crates/redroc/src/solver/", &[Unit, Docs, Package, Solver, Pressure]),
    ("crates/redroc/src/sparse/", &[Unit, Docs, Package, Sparse, Pressure]),
    ("crates/redroc-ops/", &[Unit, Docs, Package, Tensors, Candle, Command]),
    ("crates/redroc-fusion/", &[Unit, Docs, Package, Candle]),
    ("crates/redroc-selftest/", &[Unit, Package, Command]),
    ("crates/redroc-array/", &[Unit, Docs, Package, Tensors]),
    ("kernels/", &[Unit, Docs, Package, Kernels]),
    ("candle/", &[Candle]),
    ("cubecl/", &[Command]),
    ("conformance/", &[Unit, Conformance]),
    ("devices/redroc-nvidia/", &[Unit, Package, Command, Nvidia]),
    ("benchmarks/", &[Unit]),
    ("benchmarks/timing/", &[Unit, Docs, Candle]),
    ("LICENSE-", &[Package]),
    // A test affects only itself.
    ("crates/cargo-redroc/tests/", &[Command]),
    ("crates/redroc/tests/blas/", &[Blas]),
    ("crates/redroc/tests/blaslt/", &[Blas]),
    ("crates/redroc/tests/dnn/", &[Dnn]),
    ("crates/redroc/tests/fft/", &[Fft]),
    ("crates/redroc/tests/hip/", &[Unit, Runtime]),
    ("crates/redroc/tests/rand/", &[Rand]),
    ("crates/redroc/tests/smi/", &[Smi]),
    ("crates/redroc/tests/solver/", &[Solver]),
    ("crates/redroc/tests/sparse/", &[Sparse]),
    ("crates/redroc-ops/tests/", &[Tensors]),
    ("devices/redroc-isa/tests/", &[Emulator]),
    ("tests/kernels/", &[Emulator]),
    ("tests/tests/", &[Emulator, Runtime]),
    // The manual's programs are compiled and run, and three of its pages are followed word by word.
    ("README.md", &[Docs]),
    ("docs/", &[Docs]),
    ("docs/candle.md", &[Candle]),
    ("docs/rust-kernels.md", &[Kernels]),
    // No test reads these.
    ("CONTRIBUTING.md", &[]),
    ("api/", &[]),
    (".ci/", &[]),
];

/// The areas that one file can affect. Its path is relative to the repository's root.
fn affected_by(path: &str) -> &'static [Area] {
    let matches = REACH.iter().filter(|(start, _)| path.starts_with(start));
    match matches.max_by_key(|(start, _)| start.len()) {
        Some((_, areas)) => areas,
        None => Area::value_variants(),
    }
}

/// The areas affected by all that was added, edited, moved or removed since this branch left `base`.
pub fn areas_since(base: &str) -> Result<BTreeSet<Area>> {
    let git = |arguments: &[&str]| output(Command::new("git").current_dir(root()).args(arguments));
    // Without `--no-renames`, a moved file would be listed under its new path alone.
    let tracked = git(&["diff", "-z", "--name-only", "--no-renames", "--merge-base", base, "--"])
        .with_context(|| format!("cannot compare with `{base}`; --changed takes another branch or commit"))?;
    let untracked = git(&["ls-files", "-z", "--others", "--exclude-standard"])?;

    let paths = tracked.split_terminator('\0').chain(untracked.split_terminator('\0'));
    Ok(paths.flat_map(affected_by).copied().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_reaches_its_users_and_no_further() {
        assert_eq!(
            affected_by("crates/redroc-ops/src/gather/gather.hip"),
            [Unit, Docs, Package, Tensors, Candle, Command]
        );
        assert_eq!(affected_by("crates/redroc-ops/tests/ops/gathers.rs"), [Tensors]);
        assert_eq!(affected_by("CONTRIBUTING.md"), []);
    }

    #[test]
    fn a_foundation_or_an_unknown_path_reaches_everything() {
        for path in ["crates/redroc/src/hip/mod.rs", "devices/redroc-isa/src/lib.rs", "Cargo.lock", "new/lib.rs"] {
            assert_eq!(affected_by(path), Area::value_variants(), "{path}");
        }
    }

    #[test]
    fn every_listed_path_exists() {
        let files = output(Command::new("git").current_dir(root()).arg("ls-files")).unwrap();
        for (start, _) in REACH {
            assert!(files.lines().any(|file| file.starts_with(start)), "no file's path starts with {start}");
        }
    }
}
