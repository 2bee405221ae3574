//! rocSOLVER's tests: factorisations and solvers, against the host's LAPACK.

use anyhow::Result;

use super::{EVERY_PROCESSOR, Setup, Suite};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};

pub const SUITE: Suite = Suite {
    name: "rocsolver",
    rocm: crate::NEWEST_ROCM,
    packages: &["librocsolver0-tests"],
    processors: EVERY_PROCESSOR,
    programs,
    stratum,
    harness_kernels: &[],
    required_kernels: |_| &[],
};

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    let mut program = Program::new(setup.usr.join("libexec/rocm/librocsolver0-tests/rocsolver-test"), &GoogleTest);
    program.variables.push(setup.lazy_rocblas()?);
    Ok(vec![program])
}

/// Takes the cases of rocSOLVER's fast `checkin` set whose first size is positive, and whose numbers are at most 64. A
/// −1 marks a test of the argument checks, which is left out.
fn stratum(case: &Case) -> Option<String> {
    let parameters = without_character_codes(&case.parameters);
    let words = parameters.split([' ', ',', '(', ')', '{', '}']);
    let numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
    let is_small = *numbers.first()? > 0.0 && numbers.iter().all(|&number| number <= 64.0 && number != -1.0);

    // A case's name is its routine and type, a slash, and its number.
    let (stratum, _) = case.name.rsplit_once('/')?;
    (is_small && case.name.starts_with("checkin")).then(|| stratum.into())
}

/// GoogleTest prints a character with its code, as in `'T' (84, 0x54)`, which would be taken for a size.
fn without_character_codes(parameters: &str) -> String {
    let mut parts = parameters.split("' (");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((_code, rest)) = part.split_once(')') {
            text += rest;
        }
    }
    text
}
