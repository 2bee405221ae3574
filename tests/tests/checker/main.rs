//! The emulator's *checker*, its detector of bad accesses, uninitialised data, races and leaks, catches each kind of
//! planted bug. It passes each kernel's *twin*, which is the same source with `BUG` defined as 0.
//!
//! The kernels are in `bugs.hip`. The checker reports on standard error and through the exit status, so each run is a
//! child process: `Child::run` and `try_run` start this test again, and run the closure there. In a child, the calls
//! that stand for other children give `None`, which the assertions here accept.

#![allow(clippy::undocumented_unsafe_blocks, reason = "these are wrong on purpose, and the emulator contains them")]

mod host;
mod reachable;
mod stats;

use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;
use redroc_tests::{Child, Ended};

const BUGS: &str = include_str!("bugs.hip");
/// The exit status of a program in which the checker found something.
const FINDINGS: i32 = 66;

/// A child process with one emulated GPU of `processor`, the checker on, and no suppressions. The direct allocator
/// gives each buffer an allocation of its own, so that its bounds are exact. `part` tells a test's children apart.
fn checked(part: &str, processor: &str) -> Child {
    Child::new(part)
        .env("REDROC_EMU_CHECK", "1")
        .env("REDROC_ALLOCATOR", "direct")
        .env("REDROC_EMU_SUPPRESSIONS", "")
        .env("REDROC_EMU_GPUS", processor)
}

/// Runs a kernel of `bugs.hip`, and downloads its output.
fn launch(kernel: &str, bug: bool) -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let name = format!("{kernel}<float>");
    let compiler = Compiler::new().name("bugs.hip").option("-gline-tables-only").define("BUG", u8::from(bug));
    let code = compiler.name_expression(&name).compile(BUGS)?;
    let function = context.load_module(&code)?.load_function(code.lowered_name(&name).unwrap())?;

    let stream = context.default_stream();
    // `fresh` is never initialised. 1001 floats are 4004 bytes, so the 251st `float4` starts inside and ends outside.
    let mut fresh = unsafe { stream.alloc::<f32>(1001) }?;
    let mut out = stream.alloc_zeros::<f32>(1001)?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&function).arg(&mut fresh).arg(&mut out).launch(config) }?;
    stream.clone_dtoh(&out).map(drop)
}

/// Asserts that the child's standard error has each of `parts`.
#[track_caller]
fn assert_says(ended: &Ended, parts: &[&str]) {
    assert!(parts.iter().all(|part| ended.stderr.contains(part)), "expected {parts:?} in:\n{}", ended.stderr);
}

/// Asserts that the checker failed the child, with a report that has each of `parts`.
#[track_caller]
fn assert_found(ended: Option<Ended>, parts: &[&str]) {
    let Some(ended) = ended else { return };
    assert_says(&ended, parts);
    assert_eq!(ended.status.code(), Some(FINDINGS), "{}", ended.stderr);
}

/// Asserts that the child succeeded, and that the emulator reported nothing.
#[track_caller]
fn assert_clean(ended: Option<Ended>) {
    assert!(
        ended.as_ref().is_none_or(|ended| ended.status.success() && !ended.stderr.contains("redroc emulator")),
        "{ended:#?}"
    );
}

/// The kernel's name and its marked line, as a report gives them. A line is marked by a last comment that is the
/// kernel's name. Empty for a kernel with no such line.
fn location(kernel: &str) -> Vec<String> {
    let Some(line) = BUGS.lines().position(|line| line.ends_with(&format!("// {kernel}"))) else {
        return Vec::new();
    };
    vec![format!("`void {kernel}<float>(float*, float*)`"), format!("bugs.hip:{}\n", line + 1)]
}

/// Asserts that the kernel's bug is reported, at its marked line and with `parts`, and that its twin passes.
fn assert_caught(kernel: &str, processor: &str, parts: &[&str]) {
    let run = |bug: bool| checked(&format!("{processor} {bug}"), processor).try_run(|| launch(kernel, bug).unwrap());
    let location = location(kernel);
    assert_found(run(true), &location.iter().map(String::as_str).chain(parts.iter().copied()).collect::<Vec<_>>());
    assert_clean(run(false));
}

/// Makes a test for each kernel, with what its report must say. It runs on waves of 32 lanes and of 64.
macro_rules! bugs {
    ($($kernel:ident: $($part:literal),*;)*) => {$(
        #[test]
        fn $kernel() {
            for processor in ["gfx1100", "gfx90a"] {
                assert_caught(stringify!($kernel), processor, &[$($part),*]);
            }
        }
    )*};
}

bugs! {
    vector_over_the_end: "[bounds]", "load of 16 bytes", "4 before the end of the 4004-byte allocation", "thread [250, 0, 0]";
    shared_over_the_end: "[bounds]", "from 0x400 in 1024 bytes of shared memory", "workgroup [0, 0, 0], thread [255, 0, 0]";
    uninitialised_address: "[uninitialised]", "reaches an address", "4004-byte allocation";
    uninitialised_branch: "[uninitialised]", "reaches a branch", "1020 bytes after the start", "(wave 0, lane 0)";
    uninitialised_result: "[uninitialised]", "reaches the host", "4004-byte allocation";
    uninitialised_private_array: "[uninitialised]", "reaches the host", "4004-byte allocation";
    read_before_the_barrier: "[race]", "load of 4 bytes", "wave 0 stored there with no barrier between";
    written_again_too_soon: "[race]", "store of 4 bytes to 0x100", "wave 0 loaded from there", "thread [64, 0, 0]";
    lanes_write_one_place: "[race]", "another lane stores a different value";
    histogram_read_too_soon: "[race]", "made an atomic change there", "thread [192, 0, 0]";
    barrier_for_some_lanes: "[barrier]", "thread [1, 0, 0] (wave 0, lane 1)";
    barrier_after_return: "[barrier]", "thread [128, 0, 0]";
}

#[test]
fn code_that_assumes_32_lanes_is_caught_where_waves_have_64() {
    // The kernel reads one sum for every 32 threads from shared memory. Waves of 64 write only half of those.
    assert_clean(checked("narrow", "gfx1100").try_run(|| launch("assumes_32_lanes", true).unwrap()));
    assert_caught("assumes_32_lanes", "gfx90a", &["[uninitialised]", "reaches the host"]);
}

#[test]
fn uninitialised_data_that_decides_nothing_is_no_finding() {
    for processor in ["gfx1100", "gfx90a", "gfx942"] {
        // The kernel copies uninitialised data, masks it off and selects it away. `processor` also names the child.
        assert_clean(checked(processor, processor).try_run(|| launch("harmless", false).unwrap()));
    }
}

#[test]
fn without_the_checker_these_kernels_run_as_on_hardware() {
    let child = checked("only", "gfx1100").env("REDROC_EMU_CHECK", "0");
    let kernels = ["vector_over_the_end", "shared_over_the_end", "uninitialised_branch", "barrier_after_return"];
    assert_clean(child.try_run(|| kernels.into_iter().for_each(|kernel| launch(kernel, true).unwrap())));
}

#[test]
fn a_kernel_that_never_ends_is_stopped() {
    // The time limit is in seconds, and must only be long enough for the twin to finish. With its bug, the kernel
    // `endless` never returns.
    let limited = |part| checked(part, "gfx1100").env("REDROC_EMU_CHECK", "0").env("REDROC_EMU_TIME_LIMIT", "2");
    let stopped =
        limited("endless").run(|| assert_eq!(launch("endless", true).unwrap_err().kind(), redroc::ErrorKind::Fault));
    stopped
        .inspect(|ended| assert_says(ended, &["endless<float>", "has not ended within the time limit", "bugs.hip:"]));
    assert_clean(limited("ending").try_run(|| launch("endless", false).unwrap()));
}

/// A suppression is a line of a file, with a kind of finding and a pattern of kernel names, that silences a report.
#[test]
fn a_suppression_covers_its_own_kind_and_kernel_only() {
    let run = |part: &str, rules: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, rules).unwrap();
        let child = checked(part, "gfx1100").env("REDROC_EMU_SUPPRESSIONS", file.path());
        child.try_run(|| launch("barrier_after_return", true).unwrap())
    };
    assert_clean(run(
        "covered",
        // One valid rule, amid a byte-order mark, comments, a tab and Windows line ends. `*` matches any text.
        "\u{feff}# As an editor on Windows saves it.\r\n\r\n barrier\tafter*<float>  # known\r\n",
    ));
    // The right kernel with another kind, and the right kind with another kernel.
    assert_found(run("others", "race barrier_after_return\nbarrier barrier_before\n"), &["[barrier]"]);
    // A misspelt kind is reported with its line number.
    run("wrong", "\nbarier x\n").inspect(|ended| assert_says(ended, &["line 2: expected one of bounds, "]));
}
