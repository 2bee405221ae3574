//! hipBLASLt's tests: matrix products with their biases, activations and scales, and a few other operations. Most of
//! the kernels are written in assembly, and use the matrix instructions.

use std::ops::Range;

use anyhow::Result;

use super::records::{Format, Record};
use super::{Setup, Suite, field, first_type};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};
use crate::cases::statistics::KernelFamily;

pub const SUITE: Suite = Suite {
    name: "hipblaslt",
    rocm: crate::NEWEST_ROCM,
    packages: &["libhipblaslt1-tests"],
    processors: &["gfx1100", "gfx1151", "gfx1201", "gfx90a"],
    programs,
    stratum,
    harness_kernels: &["_Z11fill_kernel"],
    required_kernels: |_| &[KernelFamily { name: "Cijk_", uses_matrix_cores: true }],
};

// The byte offsets of the fields of a record that are read.
const FUNCTION: usize = 0;
/// The name of a group of cases, such as `matmul_bias_relu`.
const GROUP: Range<usize> = 64..128;
const CATEGORY: usize = 128;
/// M, N and K. Each is an array, with an element for every product of a grouped multiplication.
const SIZES: Range<usize> = 1552..2320;
const BATCH_COUNT: usize = 3600;
const REQUESTED_KERNELS: usize = 3620;
/// The types of A, B, C, D and the sums.
const TYPES: Range<usize> = 3624..3644;
/// How the kernel is chosen. With `BY_INDEX`, the program spends seconds on listing every kernel of the library.
const CHOICE_OF_KERNEL: usize = 3784;
const BY_INDEX: i32 = 2;

const FORMAT: Format = Format { record_bytes: 4072, end_of_header: b"HIPblaslT\0", kind: &[GROUP, TYPES], is_small };

/// Whether a case is a product in one of hipBLASLt's three fast categories, with sizes up to 256, in batches of 1 to
/// 16, that tries one kernel and not each that could serve.
fn is_small(record: Record) -> bool {
    record.is_one_of(FUNCTION, &["matmul"])
        && record.is_one_of(CATEGORY, &["smoke", "quick", "pre_checkin"])
        && record.i32_at(REQUESTED_KERNELS) == 1
        && record.i32_at(CHOICE_OF_KERNEL) != BY_INDEX
        && (1..=16).contains(&record.i32_at(BATCH_COUNT))
        && SIZES.step_by(size_of::<i64>()).all(|field| record.i64_at(field) <= 256)
}

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    let data = setup.scratch.join("hipblaslt.data");
    FORMAT.thin_out(&setup.usr.join("share/hipblaslt/1.1.0/test/hipblaslt_gtest.data"), &data, setup.rng)?;

    let mut program = Program::new(setup.usr.join("libexec/rocm/libhipblaslt1-tests/hipblaslt-test"), &GoogleTest);
    program.arguments = vec!["--data".into(), data.into()];
    program.limit_without_kernels = None;
    Ok(vec![program])
}

/// Takes every product, since the data file has only small ones, and the program lists only those for this GPU. The
/// other operations' cases are compiled in, and are small if they have no number above 256.
fn stratum(case: &Case) -> Option<String> {
    if let Some(group) = field(case, "name") {
        return Some(format!("{group} {}", first_type(case)));
    }
    // Only two forms of parameters are read: a number, and a tuple that starts with rows, columns and type.
    let values = case.parameters.strip_prefix("GetParam() = ")?.trim_matches(['(', ')']);
    let numbers: Vec<u32> = values.split(", ").map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let (operation, _) = case.name.rsplit_once('/')?;
    let is_small = numbers.iter().all(|&number| number <= 256);
    (is_small && !operation.contains("Failure")).then(|| format!("{operation} {:?}", numbers.get(2)))
}
