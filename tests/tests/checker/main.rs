//! The emulator's checker catches each kind of planted bug, and passes its corrected twin.

#![allow(clippy::undocumented_unsafe_blocks, reason = "these are wrong on purpose, and the emulator contains them")]

mod host;
mod reachable;
mod stats;

use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;
use redroc_tests::{Child, Ended};

const BUGS: &str = include_str!("bugs.hip");
const FINDINGS: i32 = 66;

fn checked(part: &str, processor: &str) -> Child {
    let settings = [("REDROC_EMU_CHECK", "1"), ("REDROC_ALLOCATOR", "direct"), ("REDROC_EMU_SUPPRESSIONS", "")];
    settings
        .into_iter()
        .fold(Child::new(part), |child, (name, value)| child.env(name, value))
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
    let mut fresh = unsafe { stream.alloc::<f32>(1001) }?;
    let mut out = stream.alloc_zeros::<f32>(1001)?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&function).arg(&mut fresh).arg(&mut out).launch(config) }?;
    stream.clone_dtoh(&out).map(drop)
}

#[track_caller]
fn assert_says(ended: &Ended, parts: &[&str]) {
    assert!(parts.iter().all(|part| ended.stderr.contains(part)), "expected {parts:?} in:\n{}", ended.stderr);
}

#[track_caller]
fn assert_found(ended: Option<Ended>, parts: &[&str]) {
    let Some(ended) = ended else { return };
    assert_says(&ended, parts);
    assert_eq!(ended.status.code(), Some(FINDINGS), "{}", ended.stderr);
}

#[track_caller]
fn assert_clean(ended: Option<Ended>) {
    assert!(
        ended.as_ref().is_none_or(|ended| ended.status.success() && !ended.stderr.contains("redroc emulator")),
        "{ended:#?}"
    );
}

/// The kernel's name and its marked line, as a report gives them.
fn place(kernel: &str) -> Vec<String> {
    let line = BUGS.lines().position(|line| line.ends_with(&format!("// {kernel}")));
    line.into_iter()
        .flat_map(|line| [format!("`void {kernel}<float>(float*, float*)`"), format!("bugs.hip:{}\n", line + 1)])
        .collect()
}

fn is_caught(kernel: &str, processor: &str, parts: &[&str]) {
    let run = |bug: bool| checked(&format!("{processor} {bug}"), processor).try_run(|| launch(kernel, bug).unwrap());
    let place = place(kernel);
    assert_found(run(true), &place.iter().map(String::as_str).chain(parts.iter().copied()).collect::<Vec<_>>());
    assert_clean(run(false));
}

macro_rules! bugs {
    ($($kernel:ident: $($part:literal),*;)*) => {$(
        #[test]
        fn $kernel() {
            for processor in ["gfx1100", "gfx90a"] {
                is_caught(stringify!($kernel), processor, &[$($part),*]);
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
    assert_clean(checked("narrow", "gfx1100").try_run(|| launch("assumes_32_lanes", true).unwrap()));
    is_caught("assumes_32_lanes", "gfx90a", &["[uninitialised]", "reaches the host"]);
}

#[test]
fn uninitialised_data_that_decides_nothing_is_no_finding() {
    for processor in ["gfx1100", "gfx90a", "gfx942"] {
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
    let limited = |part| checked(part, "gfx1100").env("REDROC_EMU_CHECK", "0").env("REDROC_EMU_TIME_LIMIT", "2");
    let stopped =
        limited("endless").run(|| assert_eq!(launch("endless", true).unwrap_err().kind(), redroc::ErrorKind::Fault));
    stopped
        .inspect(|ended| assert_says(ended, &["endless<float>", "has not ended within the time limit", "bugs.hip:"]));
    assert_clean(limited("ending").try_run(|| launch("endless", false).unwrap()));
}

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
        "\u{feff}# As an editor on Windows saves it.\r\n\r\n barrier\tafter*<float>  # known\r\n",
    ));
    assert_found(run("others", "race barrier_after_return\nbarrier barrier_before\n"), &["[barrier]"]);
    run("wrong", "\nbarier x\n").inspect(|ended| assert_says(ended, &["line 2: expected one of bounds, "]));
}
