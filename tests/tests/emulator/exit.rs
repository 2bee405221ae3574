//! Tests what the GPU emulator does with unfinished kernels, and with their faults, when a program ends.
//!
//! A fault of which the program never got an error must fail it at exit. A program that did get the error keeps its own
//! status. The tests look at the status and output of `exit.c`, which takes a list of steps, and of Rust children.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::LazyLock;

use redroc::ErrorKind;
use redroc_tests::{Built, Ended};

use crate::*;

/// `stray` faults, by storing far beyond its 64-byte buffer.
const KERNELS: &str = r#"
extern "C" __global__ void harmless(int* x) { x[0] = 1; }
extern "C" __global__ void stray(int* x) { x[100000] = 1; }
extern "C" __global__ void endless(volatile int* x) { while (!x[1]) __builtin_amdgcn_s_sleep(1); }
"#;
/// The exit status that the emulator gives a program with a fault that it never checked for.
const FAILURE: i32 = 66;

/// Runs `exit.c` with these steps: each is a kernel's name or a word that its `take` knows. A program that hangs is
/// killed after 120 seconds (an arbitrary, generous limit), and so fails its test.
fn run_c(steps: &str) -> Ended {
    static CODE: LazyLock<redroc::CodeObject> = LazyLock::new(|| redroc::rtc::compile(KERNELS).unwrap());
    let program: Built = redroc_tests::build("cc", include_str!("exit.c"), "-std=gnu17 -ldl -pthread", "program");
    let code = program.folder().join("kernels.hsaco");
    std::fs::write(&code, CODE.as_bytes()).unwrap();

    let mut command = Command::new("timeout");
    command.arg("120").arg(std::env::var_os("REDROC_RUNNER").unwrap()).arg("start");
    command.arg(&program.path).arg(code).args(steps.split(' '));
    // `cargo redroc start` sets the variable that follows this prefix, which turns the emulator's memory checker off.
    let output = command.env("REDROC_START_SET_REDROC_EMU_CHECK", "0").output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ended { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Asserts that the emulator failed the program at exit, for the fault of `stray`.
#[track_caller]
fn assert_failed_for_the_fault(ended: &Ended) {
    let says_why =
        ["`stray` stopped: out-of-bounds store", "never checked"].iter().all(|part| ended.stderr.contains(part));
    assert!(says_why && ended.status.code() == Some(FAILURE), "{ended:#?}");
}

/// Asserts that the program succeeded, with no complaint of an unchecked fault.
#[track_caller]
fn assert_kept_its_status(ended: &Ended) {
    assert!(ended.status.success() && !ended.stderr.contains("never checked"), "{ended:#?}");
}

#[test]
fn a_fault_that_a_c_program_never_checks_for_fails_it() {
    for steps in [
        // The program launches the faulting kernel and returns from `main`, with or without later kernels.
        "stray",
        "stray harmless harmless",
        // `pause_stream` blocks the stream for half a second, so the kernel has not started at exit.
        "pause_stream stray",
        // After two seconds of `sleep`, the kernel has long since faulted.
        "stray sleep",
        // HIP meets the fault in a call whose result the program ignores: before exit, or in an exit handler.
        "stray free",
        "stray wait_at_exit",
    ] {
        println!("{steps}");
        let ended = run_c(steps);
        assert_failed_for_the_fault(&ended);
        assert!(ended.stdout.contains("main returns"), "{ended:#?}");
    }
}

#[test]
fn a_c_program_that_gets_the_error_keeps_its_status() {
    // Each `check_` step makes one HIP call and requires an error from it. `free` frees the buffer and ignores the
    // result.
    for steps in ["stray check_synchronize", "stray check_copy", "stray check_query", "stray free check_last_error"] {
        println!("{steps}");
        assert_kept_its_status(&run_c(steps));
    }
    // A program that fails by itself, here by `exit(3)`, also keeps its status.
    assert_eq!(run_c("stray exit_3").status.code(), Some(3));
}

#[test]
fn a_forked_child_neither_waits_for_its_parents_work_nor_fails_for_it() {
    // While the kernel is still queued, `fork` makes a child that exits at once, and prints that child's status.
    let ended = run_c("pause_stream stray fork");
    assert!(ended.stdout.contains("the child's status is 0"), "{ended:#?}");
    assert_failed_for_the_fault(&ended);
}

#[test]
fn an_endless_kernel_does_not_keep_a_program_from_ending() {
    let ended = run_c("endless");
    assert_kept_its_status(&ended);
    assert!(ended.stderr.contains("is abandoned"), "{ended:#?}");
}

#[test]
fn a_thread_that_keeps_launching_neither_hides_a_fault_nor_keeps_a_program_from_ending() {
    // HIP may crash in that thread, since it frees what the thread uses. So the status is any failure but a timeout.
    const TIMED_OUT: i32 = 124;
    // `busy_thread` starts a thread that launches `harmless` for ever.
    let ended = run_c("busy_thread stray");
    assert!(ended.stderr.contains("never checked"), "{ended:#?}");
    assert!(!ended.status.success() && ended.status.code() != Some(TIMED_OUT), "{ended:#?}");
}

/// Launches `stray` on a stream of its own, and drops the buffer, which waits for the kernel.
fn launch_stray() -> std::sync::Arc<redroc::hip::HipStream> {
    let stream = HipContext::new(0).unwrap().new_stream().unwrap();
    let stray = kernel(KERNELS, "stray");
    let mut memory = stream.alloc_zeros::<i32>(16).unwrap();
    unsafe { stream.launch_builder(&stray).arg(&mut memory).launch(one_workgroup(1)) }.unwrap();
    stream
}

/// This test, started again in a child process on one emulated GPU. It has the direct allocator, with which dropping a
/// buffer frees it and so waits for the GPU. Its `try_run` runs a closure there and returns how it ended, so a panic in
/// the child fails the test only through the parent's own checks.
fn rust_child(part: &str) -> Child {
    emulated("gfx1100", part).env("REDROC_ALLOCATOR", "direct")
}

#[test]
fn a_fault_that_only_destructors_meet_fails_a_rust_program() {
    assert_failed_for_the_fault(&rust_child("only").try_run(|| drop(launch_stray())).unwrap());
}

#[test]
fn a_rust_program_that_gets_the_error_after_a_destructor_keeps_its_status() {
    let ended =
        rust_child("only").try_run(|| assert_eq!(launch_stray().synchronize().unwrap_err().kind(), ErrorKind::Fault));
    assert_kept_its_status(&ended.unwrap());
}

#[test]
fn with_core_dumps_on_hip_aborts_at_a_fault() {
    let ended = rust_child("only").try_run(|| {
        // One byte is too little for a core file. A hard limit of zero leaves core dumps off.
        println!("the limit is {}", redroc_tests::limit_core_dumps(1));
        assert_eq!(launch_stray().synchronize().unwrap_err().kind(), ErrorKind::Fault);
    });
    let ended = ended.unwrap();
    let expected_signal = ended.stdout.contains("the limit is 1").then_some(libc::SIGABRT);
    assert!(ended.status.signal() == expected_signal && ended.stderr.contains("`stray` stopped"), "{ended:#?}");
}
