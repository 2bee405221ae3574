//! rocSPARSE's tests: sparse products, solvers and conversions, against code of their own on the host.
//!
//! Debian ships only the cases that make up their matrices, and none that read one from a file.

use std::ops::Range;

use anyhow::Result;

use super::records::{Format, Record};
use super::{EVERY_PROCESSOR, Setup, Suite, field, first_type};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};

pub const SUITE: Suite = Suite {
    name: "rocsparse",
    rocm: crate::NEWEST_ROCM,
    packages: &["librocsparse1-tests"],
    processors: EVERY_PROCESSOR,
    programs,
    stratum,
    harness_kernels: &[],
    required_kernels: |_| &[],
};

// The byte offsets of the fields of a record that are read.
const M: usize = 0;
const N: usize = 4;
const K: usize = 8;
const NONZEROS: usize = 12;
/// The sides of the blocks of the block formats: a square one's, and then those of two operands.
const BLOCK_SIDES: [usize; 5] = [16, 20, 24, 28, 32];
const A_TYPE: Range<usize> = 72..76;
const COMPUTE_TYPE: Range<usize> = 92..96;
const BATCH_COUNT: usize = 360;
const FUNCTION: Range<usize> = 565..629;
const CATEGORY: usize = 693;

const FORMAT: Format =
    Format { record_bytes: 800, end_of_header: b"ROCsparse\0", kind: &[FUNCTION, A_TYPE, COMPUTE_TYPE], is_small };

/// Whether a case is in one of rocSPARSE's two fast categories, with sizes from 1 to 300 and at most 1,024 rows or
/// columns in all its blocks, in batches of up to 1,024. A sparse vector may have 16,384 elements.
fn is_small(record: Record) -> bool {
    // A size that a routine does not use is −1.
    let sizes = [M, N, K].map(|field| i64::from(record.i32_at(field)));
    let largest = sizes.into_iter().fold(0, i64::max);
    let block_side = BLOCK_SIDES.into_iter().map(|field| i64::from(record.i32_at(field))).fold(1, i64::max);

    let is_vector = record.i32_at(N) < 0 && record.i32_at(NONZEROS) > 0;
    let fits = if is_vector { largest <= 16_384 } else { largest <= 300 && largest * block_side <= 1024 };
    let is_empty = largest == 0 || sizes.contains(&0);
    fits && !is_empty && record.i32_at(BATCH_COUNT) <= 1024 && record.is_one_of(CATEGORY, &["quick", "pre_checkin"])
}

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    const FILE: &str = "rocsparse_test.data";
    let whole = setup.usr.join("share/librocsparse1-tests/data").join(FILE);
    FORMAT.thin_out(&whole, &setup.scratch.join(FILE), setup.rng)?;

    let mut program = Program::new(setup.usr.join("libexec/rocm/librocsparse1-tests/rocsparse-test"), &GoogleTest);
    // The program takes the file after `--data` for YAML, so it is given the folder. It adds no slash to that.
    program.variables.push(("ROCSPARSE_CLIENTS_TEST_DATA_DIR", setup.scratch.join("").into()));
    Ok(vec![program])
}

/// The data file has only small cases. This leaves out the tests of argument checks (`bad_arg`), and those whose sizes
/// are in their code and not in their record (`extra`).
fn stratum(case: &Case) -> Option<String> {
    let routine = field(case, "function")?;
    let is_wanted = !routine.contains("bad_arg") && !routine.ends_with("_extra");
    is_wanted.then(|| format!("{routine} {}", first_type(case)))
}
