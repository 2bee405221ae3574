//! `cargo xtask cubecl`: runs cubecl's own runtime tests on an emulated GPU, the way `docs/burn.md` tells its users to.
//!
//! The package in `cubecl/` takes the tests from the registry. A test passes without doing anything if the GPU lacks
//! its feature, so the emulator's statistics must also show that kernels ran.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo};

/// For these, cubecl writes C++ that hipRTC rejects on any GPU: an initializer list narrows an `int` to 16 bits.
const LEFT_OUT: [&str; 3] = [
    "tests::u16_ty::test_saturating_add_unsigned",
    "tests::i16_ty::test_saturating_add_signed",
    "tests::i16_ty::unary_int::test_abs_int",
];
/// A chosen floor, which a run cannot reach if most tests return early.
const REQUIRED_LAUNCHES: u64 = 300;
/// How the names of HIP's own kernels for copies and fills start.
const HIPS_KERNELS: &str = "__amd_rocclr_";

#[derive(clap::Args)]
pub struct Options {
    /// The GPU to emulate.
    #[arg(long, default_value = "gfx1100")]
    arch: String,
}

pub fn check(Options { arch }: &Options) -> Result<()> {
    let statistics = tempfile::NamedTempFile::new()?;
    let mut command = cargo("redroc --rocm 7.2 --time-limit 120");
    command.arg("--arch").arg(arch).arg("--stats-file").arg(statistics.path());
    command.args(["test", "--locked", "--manifest-path", "cubecl/Cargo.toml", "--", "--exact"]);
    for test in LEFT_OUT {
        command.args(["--skip", test]);
    }
    shell::run(&mut command)?;

    let table = fs::read_to_string(statistics.path())?;
    let launches = total(&table, "launches")?;
    let matrix_instructions = total(&table, "matrix")?;
    println!("On {arch}, cubecl launched {launches} kernels, which ran {matrix_instructions} matrix instructions.");
    ensure!(launches >= REQUIRED_LAUNCHES, "the tests must launch at least {REQUIRED_LAUNCHES} kernels");
    // cubecl has no code for the matrix cores of CDNA, unless it is given rocWMMA.
    ensure!(matrix_instructions > 0 || !arch.starts_with("gfx11"), "no test reached the matrix cores");
    Ok(())
}

/// The sum of one column of the emulator's statistics, over cubecl's kernels.
fn total(table: &str, column: &str) -> Result<u64> {
    let mut rows = table.lines();
    let position = rows.next().and_then(|heading| heading.split('\t').position(|name| name == column));
    let position = position.with_context(|| format!("the emulator's statistics have no column `{column}`"))?;

    let figure = |row: &str| row.split('\t').nth(position)?.parse::<u64>().ok();
    let cubecls_rows = rows.filter(|row| !row.contains(HIPS_KERNELS));
    cubecls_rows.map(|row| figure(row).with_context(|| format!("no `{column}` in this row: {row}"))).sum()
}
