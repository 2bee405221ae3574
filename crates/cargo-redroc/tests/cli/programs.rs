//! Tests the programs that `cargo redroc exec` and `run` start: they must get the device that was asked for, and their
//! arguments, POSIX signals and exit status must pass through unchanged.
//!
//! Several tests run `plain_hip`, a C program that launches a kernel named `cube` on 1000 `long`s (8000 bytes), checks
//! the results, and prints `the cubes are right`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::*;

/// `cargo redroc exec --` on the emulator, to which a test adds the program.
fn exec() -> Command {
    redroc(&format!("{EMULATED} exec --"))
}

#[test]
fn a_c_program_gets_right_results_and_one_line_says_how() {
    // ROCm is fetched first, so that no progress report joins the one line on stderr.
    succeeds(&mut redroc("fetch"));
    let output = exec().arg(&plain_hip().path).output().unwrap();
    assert_eq!(text(&output.stderr), "redroc: emulating gfx1100 under fetched ROCm 7.2\n");
    assert_eq!(text(&output.stdout), "the cubes are right\n");
}

#[test]
fn a_c_program_can_be_checked_and_counted() {
    let program = plain_hip();
    let folder = tempfile::tempdir().unwrap();
    let run = |options: &str| {
        let mut command = redroc(&format!("--rocm 7.2 --arch gfx942 {options} exec --"));
        command.arg(&program.path).current_dir(&folder);
        command
    };
    // The program never frees its buffer, which `--check` reports as a leak. It then exits with 66, the checker's
    // status for a finding. `--stats` adds a table with the kernel's name and its launches.
    let parts = ["with the checker", "8000-byte allocation", "plain_hip", "launches", "cube"];
    let output = fails(&mut run("--check --stats"), &parts);
    assert_eq!((text(&output.stdout).as_str(), output.status.code()), ("the cubes are right\n", Some(66)));

    // This line suppresses the leaks that `plain_hip` makes.
    fs::write(folder.path().join("known"), "leak plain_hip\n").unwrap();
    succeeds(&mut run("--check --suppressions known --stats-file table"));
    let table = fs::read_to_string(folder.path().join("table")).unwrap();
    // The kernel reads 8000 bytes, and writes as many.
    assert!(table.lines().any(|row| row.contains("\t8000\t8000\t") && row.contains("\tcube\t")), "{table}");
    succeeds(&mut run("--scatter 1 --suppressions known"));
    fails(&mut run("--time-limit 0.000000001"), &["time limit"]);
}

/// HIP's handlers are its callbacks on finished GPU work, which the emulator runs on another thread. The last one may
/// destroy a stream while the exiting main thread destroys the device, so the emulator must make the exit wait.
///
/// The preloaded library widens that race: it delays by 0.1 s the first `hsa_signal_destroy` off the main thread.
#[test]
fn a_program_exits_cleanly_when_hips_handlers_are_slow() {
    let source = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <unistd.h>
        int hsa_signal_destroy(long signal) {
            static int slept;
            if (gettid() != getpid() && !slept++) usleep(100000);
            return ((int (*)(long))dlsym(RTLD_NEXT, "hsa_signal_destroy"))(signal);
        }"#;
    let program = plain_hip();
    let slow = redroc_tests::build("cc", source, "-shared -fPIC", "slow.so");
    // The race depends on timing, so it gets several tries.
    for _ in 0..8 {
        succeeds(exec().arg(&program.path).env("LD_PRELOAD", &slow.path));
    }
}

#[test]
fn arguments_and_the_exit_status_pass_through() {
    let output = exec()
        .args(["sh", "-c", r#"printf '[%s]' "$@"; exit 42"#, "name", "--help", "--", "two words", ""])
        .output()
        .unwrap();
    assert_eq!((text(&output.stdout).as_str(), output.status.code()), ("[--help][--][two words][]", Some(42)));
    // 127 is a shell's status for a program that is not found.
    assert_eq!(fails(exec().arg("no-such-program"), &["cannot start no-such-program"]).status.code(), Some(127));
}

#[test]
fn signals_pass_through_both_ways() {
    assert_eq!(exec().args(["sh", "-c", "kill -KILL $$"]).output().unwrap().status.signal(), Some(libc::SIGKILL));

    // The script waits up to a minute for SIGTERM, and then exits with an arbitrary status of its own.
    let script = "trap 'exit 7' TERM; echo ready; for i in $(seq 600); do sleep 0.1; done";
    let mut child = exec().args(["sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: this call takes integers only.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    assert_eq!(child.wait().unwrap().code(), Some(7));
}

#[test]
fn a_script_runs_and_can_start_hip_programs() {
    let program = plain_hip();
    let script = program.folder().join("a script");
    // A child shell writes the script. If this process did, another test's fork could inherit the open file, and Linux
    // refuses to run a file that is open for writing.
    let body = "#!/usr/bin/env sh\nls \"$1\" >/dev/null && \"$REDROC_RUNNER\" start \"$1\"\n";
    succeeds(Command::new("sh").args(["-c", r#"printf %s "$1" >"$2""#, "sh", body]).arg(&script));
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(succeeds(exec().arg(script).arg(&program.path)), "the cubes are right\n");
}

#[test]
fn cargo_and_the_program_each_get_their_arguments() {
    let project = tempfile::tempdir().unwrap();
    fs::create_dir(project.path().join("src")).unwrap();
    fs::write(project.path().join("Cargo.toml"), "[package]\nname = 'echo'\nedition = '2024'\n[workspace]").unwrap();
    let main = r#"fn main() { print!("{:?} {}", std::env::args().skip(1).collect::<Vec<_>>(), std::env::var("REDROC_EMU_GPUS").unwrap()) }"#;
    fs::write(project.path().join("src/main.rs"), main).unwrap();

    // The command's arguments, and those that must reach the program: all after the first `--`.
    for (arguments, printed) in
        [("run -- --quiet x", r#"["--quiet", "x"]"#), ("--offline run --quiet --offline -- -- y", r#"["--", "y"]"#)]
    {
        // As cargo calls an installed subcommand.
        let mut command = redroc(&format!("redroc {EMULATED} --arch GFX1101 --gpus 2 {arguments}"));
        assert_eq!(
            succeeds(command.current_dir(&project).env_remove("CARGO_TARGET_DIR")),
            format!("{printed} gfx1101,gfx1101")
        );
    }
}

#[test]
fn an_installed_rocm_is_emulated_over_even_against_its_run_path() {
    // A HIP whose run path leads to an HSA runtime that must not be used. The program exits with the result of
    // `hsa_init`: 99 from this decoy, and 0 from the emulator.
    let decoy = redroc_tests::build(
        "cc",
        "int hsa_init(void) { return 99; }",
        "-shared -fPIC -Wl,-soname,libhsa-runtime64.so.1",
        "libhsa-runtime64.so.1",
    );
    // `--disable-new-dtags` makes the run path a `DT_RPATH`, which the linker searches before `LD_LIBRARY_PATH`.
    let link =
        format!("-shared -fPIC {} -Wl,--disable-new-dtags,-rpath,{}", decoy.path.display(), decoy.folder().display());
    let hip = redroc_tests::build(
        "cc",
        "int hsa_init(void); int hipInit(int flags) { return hsa_init(); }",
        &link,
        "libamdhip64.so.7",
    );
    let source = "#include <dlfcn.h>\nint main() { return ((int (*)(int))dlsym(dlopen(\"libamdhip64.so.7\", RTLD_NOW), \"hipInit\"))(0); }";
    let program = redroc_tests::build("cc", source, "-ldl", "program");
    let output = redroc("--offline exec --").arg(&program.path).env("ROCM_PATH", hip.folder()).output().unwrap();
    assert_eq!(
        text(&output.stderr),
        format!("redroc: no AMD GPU found; emulating gfx1100 under the ROCm in {}\n", hip.folder().display())
    );
    assert_eq!(output.status.code(), Some(0));
}

#[test]
fn auto_takes_the_gpu_that_an_installed_hip_reports() {
    let hip = redroc_tests::build(
        "cc",
        "int hipGetDeviceCount(int* count) { return *count = 1, 0; }",
        "-shared -fPIC",
        "libamdhip64.so.7",
    );
    // The stub reports one GPU. `REDROC_EMU_GPUS` is set only on the emulator, so nothing must be printed.
    let output = redroc("--offline exec -- printenv REDROC_EMU_GPUS").env("ROCM_PATH", hip.folder()).output().unwrap();
    assert!(text(&output.stderr).starts_with("redroc: using the AMD GPU") && output.stdout.is_empty(), "{output:?}");
}

#[test]
fn help_lists_the_emulated_gpus_and_memory_sets_their_size() {
    let help = succeeds(&mut redroc("--help"));
    assert!(redroc_targets::TARGETS.iter().all(|target| help.contains(target.processor)), "{help}");
    assert!(help.contains("gfx1151  Radeon 8060S (Strix Halo), integrated"), "{help}");
    assert_eq!(succeeds(&mut redroc("--rocm 7.2 --memory 1.5GiB exec -- printenv REDROC_EMU_MEMORY")), "1610612736\n");
}

#[test]
fn impossible_options_are_refused() {
    fails(&mut redroc("--arch gfx803 exec -- true"), &["no gfx803", "gfx1100"]);
    fails(&mut redroc("--arch gfx1100,gfx1101 --gpus 3 exec -- true"), &["3 GPUs", "names 2"]);
    fails(&mut redroc("--device nvidia --arch gfx1100 exec -- true"), &["emulated GPUs"]);
    fails(&mut redroc("--device nvidia --check exec -- true"), &["emulator only"]);
    fails(&mut redroc("--check --suppressions /no/such/file exec -- true"), &["cannot read /no/such/file"]);
    fails(&mut redroc("--time-limit=-1 exec -- true"), &["number of seconds"]);
    fails(&mut redroc("--rocm ../7 fetch"), &["such as 7.2"]);
    fails(&mut redroc("--memory 8 exec -- true"), &["such as 8GiB"]);
    fails(&mut redroc("--device amd --memory 8GiB exec -- true"), &["emulated GPUs"]);
    fails(&mut redroc("--gpus 0 exec -- true"), &["--gpus"]);
}
