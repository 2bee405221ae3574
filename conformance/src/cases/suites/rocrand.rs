//! rocRAND's tests: random numbers, against known sequences and their distributions' moments.

use anyhow::Result;

use super::{EVERY_PROCESSOR, Setup, Suite};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};

pub const SUITE: Suite = Suite {
    name: "rocrand",
    rocm: crate::NEWEST_ROCM,
    packages: &["librocrand1-tests"],
    processors: EVERY_PROCESSOR,
    programs,
    stratum,
    harness_kernels: &[],
    required_kernels: |_| &[],
};

/// rocRAND's sizes are not in its cases' names. The programs that test its generators from device code have small ones.
fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(setup.usr.join("libexec/rocm/librocrand1-tests"))? {
        let path = entry?.path();
        if path.to_string_lossy().contains("test_rocrand_kernel_") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths.into_iter().map(|path| Program::new(path, &GoogleTest)).collect())
}

/// Every case counts as small. Its stratum is its name up to the first slash.
fn stratum(case: &Case) -> Option<String> {
    case.name.split('/').next().map(String::from)
}
