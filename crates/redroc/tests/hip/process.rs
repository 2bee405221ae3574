//! Tests what becomes of the GPU's work when its process exits, forks, or has no temporary folder.
//!
//! Each test runs in a `Child`: the same test started again in another process, to run one closure. A child's name,
//! such as `"only"`, tells a test's children apart. `run` asserts that the child succeeds. `try_run` only returns its
//! exit status and output, for the parent to check.

use std::process::Command;
use std::time::Duration;

use redroc::ErrorKind;
use redroc_tests::{Child, Ended, assert_refused, isolated};

use crate::*;

/// A child with the emulator's memory checker off. These children end with buffers in use, which it would report as
/// leaks.
fn child(part: &str) -> Child {
    Child::new(part).env("REDROC_EMU_CHECK", "0")
}

/// Runs `body` in a child whose `main` then returns. In the parent, gives how the child ended.
///
/// `try_run` calls `exit` after its closure. To avoid that, the child runs `body` directly, gets `None`, and lets its
/// test and then `main` return. The parent's empty closure never runs.
fn return_from_main(body: impl FnOnce()) -> Option<Ended> {
    if Child::is_this_process() {
        body();
        return None;
    }
    child("only").try_run(|| {})
}

/// Leaves threads behind that make streams, copy, launch and compile for ever. Each has done its job once.
fn start_busy_threads() {
    let jobs: [fn(); 4] = [
        || round_trip(&context().default_stream()),
        || round_trip(&stream()),
        || affine(&stream(), &mut context().default_stream().alloc_zeros(9).unwrap(), 1, 0).unwrap(),
        || drop(Compiler::new().cache(false).compile(AFFINE).unwrap()),
    ];
    for job in jobs {
        job();
    }
    for job in jobs {
        std::thread::spawn(move || {
            loop {
                job()
            }
        });
    }
    std::thread::sleep(Duration::from_millis(50));
}

/// Uploads a buffer, and awaits its download.
fn round_trip(stream: &Arc<HipStream>) {
    let buffer = stream.clone_htod(&[1u32; 999]).unwrap();
    pollster::block_on(stream.clone_dtoh_async(&buffer).unwrap()).unwrap();
}

/// In the parent, asserts that the child succeeded and that none of its threads panicked.
#[track_caller]
fn assert_clean(ended: Option<Ended>) {
    assert!(ended.as_ref().is_none_or(|ended| ended.status.success() && !ended.stderr.contains("panic")), "{ended:?}");
}

#[test]
fn main_may_return_while_other_threads_use_the_gpu() {
    // The parent starts three children, since a race may not show each time. A child runs its body once.
    let rounds = if Child::is_this_process() { 1 } else { 3 };
    for _ in 0..rounds {
        assert_clean(return_from_main(start_busy_threads));
    }
}

#[test]
fn any_thread_may_exit_while_others_use_the_gpu() {
    // Three children, since a race may not show each time. Each calls `exit` from the test's thread, not from `main`.
    for _ in 0..3 {
        assert_clean(child("only").try_run(start_busy_threads));
    }
}

#[test]
fn a_forked_child_gets_errors_and_leaves_its_parent_working() {
    /// An exit status that nothing else would give.
    const ALL_REFUSED: i32 = 7;

    child("only").run(|| {
        let stream = stream();
        let [kept, dropped] = [1u32, 2].map(|value| stream.clone_htod(&[value]).unwrap());
        let forked = unsafe { libc::fork() };
        if forked == 0 {
            // A call that hangs must not hang the test.
            unsafe { libc::alarm(60) };
            let outcomes = [
                stream.clone_dtoh(&kept).map(drop),
                stream.synchronize(),
                stream.alloc_zeros::<u8>(1).map(drop),
                HipContext::new(0).map(drop),
                redroc::rtc::compile(AFFINE).map(drop),
            ];
            drop((kept, dropped, stream));
            let is_refused = |outcome: redroc::Result<()>| {
                outcome
                    .is_err_and(|error| error.kind() == ErrorKind::Unavailable && error.to_string().contains("`fork`"))
            };
            std::process::exit(if outcomes.into_iter().all(is_refused) { ALL_REFUSED } else { 1 });
        }
        let mut status = 0;
        unsafe { libc::waitpid(forked, &mut status, 0) };
        assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == ALL_REFUSED, "{status:#x}");
        assert_eq!(stream.clone_dtoh(&dropped).unwrap(), [2]);
    });
}

/// These need AMD's HIP.
mod amd {
    use super::*;

    #[test]
    fn a_kernels_text_is_printed_though_nothing_waits_for_it() {
        let ended = return_from_main(|| {
            let stream = context().default_stream();
            let say = kernel(r#"extern "C" __global__ void say(int n) { printf("the kernel says %d\n", n); }"#, "say");
            // The kernel starts late, so `main` returns while it is still queued.
            delay(&stream);
            unsafe { stream.launch_builder(&say).arg(&42).launch(ONE_THREAD) }.unwrap();
        });
        assert!(ended.as_ref().is_none_or(|ended| ended.stdout.contains("the kernel says 42\n")), "{ended:?}");
        assert_clean(ended);
    }

    /// Asserts that opening a GPU and compiling both fail with an error that names the temporary folder.
    fn assert_folder_is_named(folder: &str) {
        let compiler = Compiler::new().arch("gfx1100".parse().unwrap()).cache(false);
        for outcome in [HipContext::new(0).map(drop), compiler.compile(AFFINE).map(drop)] {
            assert_eq!(assert_refused(outcome, &[folder, "TMPDIR", "REDROC_SKIP_CHECKS=1"]).kind(), ErrorKind::Io);
        }
    }

    #[test]
    fn a_missing_temporary_folder_is_named() {
        isolated(&[("TMPDIR", "/no/such/folder")], || assert_folder_is_named("/no/such/folder"));
    }

    #[test]
    fn a_read_only_or_full_temporary_folder_is_named() {
        // Each child runs this test from its start. Only the parent makes the folder, and a child finds it in `TMPDIR`.
        // A child skips the round of the loop that has another name, and exits after its own.
        let folder = (!Child::is_this_process()).then(|| tempfile::tempdir().unwrap());
        let path = folder.as_ref().map_or_else(std::env::temp_dir, |folder| folder.path().to_owned());
        // Each child gets a mount namespace of its own, with a read-only or tiny file system on the folder.
        for options in ["ro", "size=64k"] {
            let mut launcher = Command::new("unshare");
            let script = format!(r#"mount -t tmpfs -o {options} none "$TMPDIR" && exec "$@""#);
            launcher.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
            let child = Child::new(options).env("TMPDIR", &path).through(launcher);
            child.run(|| assert_folder_is_named(path.to_str().unwrap()));
        }
    }
}
