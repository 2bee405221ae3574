//! rocWMMA's tests: matrix products from fragments, and the loads, stores and moves between lanes that they rest on.
//!
//! The library is a set of headers, so its kernels are in the test programs themselves.

use anyhow::Result;

use super::{Setup, Suite};
use crate::cases::gtest::GoogleTest;
use crate::cases::program::{Case, Program};
use crate::cases::statistics::KernelFamily;

pub const SUITE: Suite = Suite {
    name: "rocwmma",
    rocm: crate::NEWEST_ROCM,
    packages: &["librocwmma-tests", "librocwmma-tests-validate"],
    processors: &["gfx1100", "gfx1151", "gfx1201", "gfx90a", "gfx942"],
    programs,
    stratum,
    // The last are rocBLAS's products, which give the expected results.
    harness_kernels: &[
        "_ZN7rocwmma10fillKernel",
        "_ZN7rocwmma13fillValKernel",
        "_ZN7rocwmma18compareEqualKernel",
        "_ZN7rocwmma15maxReduceKernel",
        "Cijk_",
    ],
    required_kernels: |_| &[KernelFamily { name: "rocwmma::gemm_", uses_matrix_cores: true }],
};

/// The programs that are run. The others have no cases for emulators, check only what the compiler works out, or spend
/// seconds of each start on registering cases of yet more loads and stores.
const PROGRAMS: [&str; 13] = [
    "gemm_PGR1_LB2_MP0_MB_CP_BLK-validate",
    "gemm_PGR0_LB0_MP0_MB_NC-validate",
    "gemm_PGR0_LB0_MP0_SB_NC-validate",
    "dlrm_dot_test-validate",
    "dlrm_dot_lds_test-validate",
    "load_store_matrix_sync_test",
    "fill_fragment_test",
    "cross_lane_ops_test",
    "transforms_test",
    "pack_util_test",
    "unpack_util_test",
    "vector_test",
    "vector_util_test",
];

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    let folder = setup.usr.join("libexec/rocm/librocwmma-tests");
    let lazy_rocblas = setup.lazy_rocblas()?;
    let program = |name| {
        let mut program = Program::new(folder.join(name), &GoogleTest);
        // The programs hide their cases for emulators unless a filter asks for them. A later filter replaces this one.
        program.arguments.push("--gtest_filter=*Emulation*".into());
        program.variables.push(lazy_rocblas.clone());
        program.limit_without_kernels = None;
        program
    };
    Ok(PROGRAMS.map(program).into())
}

/// Takes the cases that AMD wrote for emulators, but of the batched dot products (DLRM) only the smoke tests, since the
/// others are far too large. A stratum is one GoogleTest suite, which for a product is one shape of fragment
/// and often one type.
fn stratum(case: &Case) -> Option<String> {
    let (suite, _) = case.name.split_once('.')?;
    (!suite.contains("RegressionDlrm")).then(|| suite.into())
}
