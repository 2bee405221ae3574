//! Tests `cargo redroc selftest` as the owner of an AMD GPU runs it, over the emulator posing as an installed ROCm.
//!
//! Faults are planted from outside the product: in a library that stands in front of rocRAND, or in the emulator.

use std::fs;
use std::path::Path;
use std::process::Command;

use redroc_tests::{PosedRocm, Sysfs};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-redroc");

/// An install of the test's own, in a folder that is named after the test.
fn install() -> PosedRocm {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("posed").join(std::thread::current().name().unwrap());
    PosedRocm::create(&folder, PROGRAM.as_ref(), "7.2")
}

/// `cargo redroc` with these blank-separated arguments, on a machine that has this install.
fn redroc(install: &PosedRocm, arguments: &str) -> Command {
    let mut command = install.launcher();
    command.arg(PROGRAM).args(arguments.split(' '));
    command
}

/// What the command printed on its standard output.
struct Report(String);

impl Report {
    /// Runs the command, which must exit with `status`.
    #[track_caller]
    fn of(command: &mut Command, status: i32) -> Self {
        let output = command.output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}\n{}", String::from_utf8_lossy(&output.stderr));
        Self(text)
    }

    #[track_caller]
    fn assert_has(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.0.contains(part), "expected {part:?} in:\n{}", self.0);
        }
    }

    /// The checks whose result is not this one, each as `group: check`.
    fn checks_other_than(&self, result: &str) -> Vec<String> {
        let (_, table) = self.0.split_once("| --- | --- | --- | --- |\n").unwrap();
        let rows = table.lines().map(|line| Vec::from_iter(line.split('|').map(str::trim)));
        rows.filter(|cells| cells[3] != result).map(|cells| format!("{}: {}", cells[1], cells[2])).collect()
    }
}

/// The self-test of rocRAND and then of SMI, with `spoiled_rocrand.c` in front of the real rocRAND.
fn with_spoiled_rocrand(spoil: &str, options: &str) -> Report {
    let install = install();
    let libraries = install.libraries();
    let link = format!("-shared -fPIC -Wl,--no-as-needed -L{} -lrocrand -lamdhip64", libraries.display());
    let shim = redroc_tests::build("cc", include_str!("spoiled_rocrand.c"), &link, "shim");
    // Of the files of one library, redroc loads the one with the highest version.
    fs::copy(&shim.path, libraries.join("librocrand.so.99")).unwrap();
    Report::of(redroc(&install, &format!("--device amd selftest --only rocrand,smi{options}")).env("SPOIL", spoil), 1)
}

#[test]
fn auto_takes_the_installed_rocm_and_an_absent_library_is_no_failure() {
    let install = install();
    for entry in fs::read_dir(install.libraries()).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("librocfft") {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    let mut command = redroc(&install, "selftest --only runtime,rocfft --gpu 1");
    command.env("REDROC_EMU_GPUS", "gfx1100,gfx90a").env("HSA_OVERRIDE_GFX_VERSION", "9.0.10");
    let report = Report::of(command.env("REDROC_MIRROR", "with-a-password"), 0);

    assert_eq!(report.checks_other_than("ok"), ["rocfft: complex transforms", "rocfft: real transform"]);
    report.assert_has(&[
        "**Passed**: 12 ok, 2 absent",
        &format!("| redroc | {}", env!("CARGO_PKG_VERSION")),
        "using the AMD GPU, with the ROCm in ",
        "| Runtime | HIP 7.2.",
        "| GPU 1, tested | redroc emulator (gfx90a)",
        "HSA_OVERRIDE_GFX_VERSION=9.0.10",
        "REDROC_MIRROR (set)",
        "| absent | this ROCm has no rocfft |",
    ]);
}

#[test]
fn a_library_without_kernels_for_the_gpu_is_no_failure() {
    // Debian builds no library for this GPU.
    let install = install();
    let mut command = redroc(&install, "--device amd selftest --only rocblas,rocrand");
    let report = Report::of(command.env("REDROC_EMU_GPUS", "gfx1103"), 0);
    report.assert_has(&[
        "**Passed**: 8 unsupported",
        "rocBLAS has no kernels for ",
        "rocrand has no kernels for gfx1103; it has them for: gfx1010",
    ]);
}

#[test]
fn one_wrong_word_fails_its_check_and_no_other() {
    let report = with_spoiled_rocrand("value", "");
    report.assert_has(&[
        "**Failed**: 1 failed, 1 ok",
        "### FAILED rocrand: Philox",
        "1 of 1001 values are wrong; the first, at index 1000, is 0 ",
        "| rocrand | normal distribution | ok |",
    ]);
}

#[test]
fn an_abort_is_reported_with_its_last_words_and_the_group_goes_on() {
    let report = with_spoiled_rocrand("abort", "");
    report.assert_has(&[
        "### FAILED rocrand: Philox",
        "SIGABRT",
        "cannot read ~/kernels",
        "| rocrand | normal distribution | ok |",
    ]);
}

#[test]
fn a_hang_ends_its_group_and_the_next_group_runs() {
    let report = with_spoiled_rocrand("hang", " --timeout 20");
    report.assert_has(&[
        "### FAILED rocrand: Philox",
        "it hung: no answer in 20 s",
        "| rocrand | normal distribution | not run |",
        "| smi | memory and sensors | unsupported |",
    ]);
}

#[test]
fn a_hip_that_aborts_as_it_loads_still_gives_a_report() {
    let source = "#include <stdlib.h>\n__attribute__((constructor)) void start(void) { abort(); }";
    let hip = redroc_tests::build("cc", source, "-shared -fPIC", "libamdhip64.so.7");
    let report = Report::of(Command::new(PROGRAM).arg("selftest").env("ROCM_PATH", hip.folder()), 1);
    report.assert_has(&["### FAILED runtime: starting HIP on the GPU", "SIGABRT"]);
    assert_eq!(report.checks_other_than("not run"), ["runtime: starting HIP on the GPU"]);
}

#[test]
fn smi_is_compared_with_the_drivers_files() {
    let install = install();
    let tree = Sysfs::default();
    // This is where the emulator says that its first GPU is.
    tree.driver().card("0000:01:00.0").with_every_metric();
    let command = redroc(&install, "--device amd selftest --only smi");
    let report = Report::of(tree.launcher().arg(command.get_program()).args(command.get_args()), 0);
    report.assert_has(&["| smi | memory and sensors | ok | AMD SMI: 16384 MiB, 45 °C, 123 W, 1850 MHz |"]);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn the_whole_run_passes_at_both_wave_sizes() {
    let install = install();
    for gpu in ["gfx1100", "gfx90a"] {
        let report = Report::of(redroc(&install, "--device amd selftest").env("REDROC_EMU_GPUS", gpu), 0);
        // An emulated GPU has no sensors.
        assert_eq!(report.checks_other_than("ok"), ["smi: memory and sensors"], "{}", report.0);
        report.assert_has(&[" µs (slowest ", " GB/s (slowest ", " GFLOP/s (slowest "]);
    }
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn every_check_that_needs_a_kernel_fails_without_it() {
    let install = install();
    let mut command = redroc(&install, "--device amd selftest");
    // The emulator runs only HIP's own kernels, which fill and copy.
    let report = Report::of(command.env("REDROC_EMU_ONLY_KERNELS", "__amd_rocclr"), 1);
    let without_kernels = [
        "runtime: copies",
        "runtime: fills",
        "runtime: 2D copies",
        "smi: memory and sensors",
        "timings: copy to the GPU",
        "timings: copy from the GPU",
        "timings: copy within the GPU",
    ];
    assert_eq!(report.checks_other_than("FAILED"), without_kernels, "{}", report.0);
}
