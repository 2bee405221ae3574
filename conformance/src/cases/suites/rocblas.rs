//! rocBLAS's tests: dense linear algebra, against the host's BLAS.

use std::ops::Range;

use anyhow::Result;

use super::records::{Format, Record};
use super::{EVERY_PROCESSOR, Setup, Suite, field, first_type};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};

pub const SUITE: Suite = Suite {
    name: "rocblas",
    rocm: crate::NEWEST_ROCM,
    packages: &["librocblas5-tests"],
    processors: EVERY_PROCESSOR,
    programs,
    stratum,
    harness_kernels: &[],
    required_kernels: |_| &[],
};

// The byte offsets of the fields of a record that are read.
const FUNCTION: Range<usize> = 0..64;
const CATEGORY: usize = 128;
const M: usize = 344;
const N: usize = 352;
const K: usize = 360;
const LDA: usize = 384;
const BATCH_COUNT: usize = 432;
const A_TYPE: Range<usize> = 480..484;

const FORMAT: Format = Format { record_bytes: 576, end_of_header: b"ROCblas\0", kind: &[FUNCTION, A_TYPE], is_small };

/// Whether a case is in one of rocBLAS's two fast categories, with sizes from 1 to 256, or to 4,096 for vectors alone,
/// in batches of 1 to 8.
fn is_small(record: Record) -> bool {
    // A routine on vectors alone leaves the leading dimension of A at 0.
    let has_matrix = record.i64_at(LDA) != 0;
    let max_n = if has_matrix { 256 } else { 4096 };
    let limits = [(M, 256), (N, max_n), (K, 256), (BATCH_COUNT, 8)];
    limits.iter().all(|&(field, max)| (1..=max).contains(&record.i64_at(field)))
        && record.is_one_of(CATEGORY, &["quick", "pre_checkin"])
}

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    let data = setup.scratch.join("rocblas.data");
    FORMAT.thin_out(&setup.usr.join("share/librocblas5-tests/data/rocblas_gtest.data"), &data, setup.rng)?;

    let mut program = Program::new(setup.usr.join("libexec/rocm/librocblas5-tests/rocblas-test"), &GoogleTest);
    program.arguments = vec!["--data".into(), data.into()];
    program.variables.push(setup.lazy_rocblas()?);
    Ok(vec![program])
}

/// The data file has only small cases. This leaves out the tests of argument checks (`bad_arg`), and one large product
/// whose sizes are in its code and not in its record (`multiheaded`).
fn stratum(case: &Case) -> Option<String> {
    let routine = field(case, "function")?;
    let is_wanted = !routine.contains("bad_arg") && routine != "multiheaded";
    is_wanted.then(|| format!("{routine} {}", first_type(case)))
}
