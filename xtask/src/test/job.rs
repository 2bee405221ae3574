//! Turns the steps that `cargo xtask test` has chosen into jobs for its runner: first the builds, and then the steps.
//!
//! A *step* is one entry of the test plan: some tests or a program, on one device. A *job* is a command line with its
//! log. Its `prerequisites` are the indices of the earlier jobs that must pass first. Two cargo workspaces are built
//! first: the main one, and that of the backend for the candle library.

use std::ffi::OsString;

use anyhow::Result;

use super::device::{Device, NEWEST_ROCM};
use super::runner::Job;
use super::step::{CARGO_REDROC, Step, Work, Workspace};
use crate::shell::root;
use crate::{hub, rust_src};

/// The folder in which the emulator poses as an installed ROCm. Its script `enter` runs a program over that install.
const POSED_ROCM: &str = "target/posed-rocm";
/// The seconds that one kernel may take there. The largest have over 2³² elements, which outlasts the usual limit.
const POSED_TIME_LIMIT: &str = "7200";

/// The jobs for these steps. This also installs the tools that the steps need and this machine lacks.
///
/// With `posed`, the steps run over [`POSED_ROCM`]. The builds do not, since they would link against its glibc.
pub fn for_steps(steps: &[Step], posed: bool) -> Result<Vec<Job>> {
    let mut variables: Vec<(&str, OsString)> = vec![
        (rust_src::VARIABLE, rust_src::ensure()?.into()),
        // Stable rustdoc ignores the error code of a `compile_fail` test, which could then fail for any reason.
        ("RUSTDOC", root().join("xtask/unstable-rustdoc").into()),
        // ROCm unpacks gigabytes of kernels into `malloc`'s memory. Huge pages halve the system time that this takes.
        ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1".into()),
    ];
    if posed {
        variables.push(("REDROC_EMU_TIME_LIMIT", POSED_TIME_LIMIT.into()));
    }
    let launcher = if posed { format!("{POSED_ROCM}/enter ") } else { String::new() };
    let job = |name: &str, command_line: String| Job {
        name: name.into(),
        command_line,
        variables: variables.clone(),
        log: root().join("target/test-logs").join(format!("{}.log", name.replace('/', "_"))),
        prerequisites: Vec::new(),
        runs_alone: false,
        must_run_tests: false,
    };
    let build = |workspace: Workspace| format!("cargo build {} --bins --tests --examples", workspace.cargo_options());

    // Every step needs the main build, which makes `cargo-redroc`.
    let mut jobs = vec![job("build", build(Workspace::Main))];
    if posed {
        let pose = job("pose-rocm", format!("target/debug/pose-rocm {POSED_ROCM} {NEWEST_ROCM}"));
        jobs.push(Job { prerequisites: vec![0], ..pose });
    }
    if steps.iter().any(|step| step.device == Device::Amd) {
        // Without a usable GPU, one message says so, and every step is skipped.
        let find_gpu = job("find-gpu", format!("{launcher}{CARGO_REDROC} --device amd exec -- true"));
        jobs.push(Job { prerequisites: Vec::from_iter(0..jobs.len()), ..find_gpu });
    }
    let needed_by_all = Vec::from_iter(0..jobs.len());

    // The index that candle's build gets, if any step needs it.
    let candle_build = jobs.len();
    if steps.iter().any(|step| step.workspace() == Workspace::Candle) {
        jobs.push(job("build-candle", build(Workspace::Candle)));
    }

    for step in steps {
        let mut own = job(&step.name, format!("{launcher}{}", step.command_line()));
        own.prerequisites = needed_by_all.clone();
        if step.workspace() == Workspace::Candle {
            own.prerequisites.push(candle_build);
        }
        own.runs_alone = step.runs_alone;
        // A job that passes no test fails, which catches a filter that matches nothing. A benchmark reports no tests.
        own.must_run_tests = matches!(&step.work, Work::Tests { targets, .. } if !targets.starts_with("--bench"));
        if let Some((name, value)) = step.device.variable() {
            own.variables.push((name, value.into()));
        }
        if step.downloads_model {
            // A `PATH` that has Hugging Face's `hf` command.
            own.variables.push(("PATH", hub::ensure()?));
        }
        jobs.push(own);
    }
    Ok(jobs)
}
