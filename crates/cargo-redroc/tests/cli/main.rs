//! Tests `cargo redroc` as users run it. Each test starts the built program, and checks its exit status and output.
//!
//! Where a test needs an installed ROCm, it compiles a stub library and points `ROCM_PATH` at it.

mod advice;
mod children;
mod damaged_cache;
mod debuggers;
mod doctor;
mod fetch;
mod integrated_gpu;
mod nextest;
mod pack;
mod programs;
mod project;
mod runners;
mod smi;

use std::process::{Command, Output};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-redroc");
const TARGET: &str = env!("TARGET");
const EMULATED: &str = "--device emulator --rocm 7.2";

/// The command with these blank-separated arguments, free of any `cargo redroc` around this test.
fn redroc(arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("REDROC_EMU_")) {
        command.env_remove(name);
    }
    command.args(arguments.split_whitespace()).env_remove("ROCM_PATH").env_remove("REDROC_RUNNER");
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Asserts that the command succeeds, and returns its standard output.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{status}\n{}\n{}", text(&stdout), text(&stderr));
    text(&stdout)
}

/// Asserts that the command fails, with each of `parts` in its standard error.
#[track_caller]
fn fails(command: &mut Command, parts: &[&str]) -> Output {
    let output = command.output().unwrap();
    let stderr = text(&output.stderr);
    assert!(
        !output.status.success() && parts.iter().all(|part| stderr.contains(part)),
        "expected {parts:?} in: {stderr}"
    );
    output
}

/// Builds `plain_hip.c`, a HIP program that checks its own results.
fn plain_hip() -> redroc_tests::Built {
    redroc_tests::build("cc", include_str!("plain_hip.c"), "-ldl", "plain_hip")
}
