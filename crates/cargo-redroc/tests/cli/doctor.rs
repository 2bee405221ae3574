//! Tests `cargo redroc doctor` on the emulator and on stub installs of ROCm, each with one known thing wrong.
//!
//! A stub is a few lines of C, built into a temporary folder under the name of one of ROCm's libraries. One whose
//! `hipGetDeviceCount` returns 100 (`hipErrorNoDevice`) is a ROCm with no GPU.

use serde_json::Value;

use crate::*;

/// Runs a `doctor --json` command, and returns its report and whether it found the machine healthy.
fn examine(command: &mut Command) -> (Value, bool) {
    let output = command.output().unwrap();
    (serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")), output.status.success())
}

/// The report on a faulty ROCm in `folder`. Asserts that the doctor fails, and that it fetches nothing.
fn with_rocm_in(folder: &std::path::Path) -> Value {
    let cache = folder.join("cache");
    let (report, healthy) = examine(redroc("doctor --json").env("ROCM_PATH", folder).env("REDROC_CACHE_DIR", &cache));
    assert!(!healthy && !cache.exists(), "{report:#}");
    report
}

#[test]
fn a_working_machine_is_reported_with_its_gpus() {
    let on_emulator = || {
        // The doctor takes no options that choose a device, so it runs as a program under `exec`.
        let mut command = redroc("--rocm 7.2 --arch gfx1102,gfx1100 exec --");
        command.args([PROGRAM, "doctor"]);
        command
    };
    let (report, healthy) = examine(on_emulator().arg("--json"));
    assert!(healthy && report["hip_version"].as_str().unwrap().starts_with("7.2."), "{report:#}");
    assert_eq!([&report["libraries"]["amdhip64"]["status"], &report["libraries"]["hiprtc"]["status"]], ["ok"; 2]);
    assert_eq!(
        [&report["gpus"][0]["arch"], &report["gpus"][1]["arch"], &report["gpus"][1]["launch"]["status"]],
        ["gfx1102", "gfx1100", "ok"]
    );
    let printed = succeeds(&mut on_emulator());
    assert!(printed.starts_with("A program can use all 2 emulated GPUs here.\n"), "{printed}");
    assert!(printed.contains("gave the right values"), "{printed}");
}

#[test]
fn an_override_is_suggested_for_the_gpu_that_rocblas_has_a_stand_in_for() {
    succeeds(&mut redroc("--rocm 7.2 fetch rocblas"));
    let kernels = tempfile::tempdir().unwrap();
    std::fs::write(kernels.path().join("TensileLibrary_lazy_gfx1102.dat"), "").unwrap();
    let mut command = redroc("--rocm 7.2 --arch gfx1102,gfx1103,gfx90a exec --");
    command.args([PROGRAM, "doctor", "--json"]).env("ROCBLAS_TENSILE_LIBPATH", kernels.path());
    let (report, healthy) = examine(&mut command);

    let findings = [0, 1, 2].map(|ordinal| &report["gpus"][ordinal]["rocblas"]);
    assert!(healthy && findings.map(|finding| &finding["status"]) == ["ok", "missing", "missing"], "{report:#}");
    assert!(findings[1]["remedy"].as_str().unwrap().contains("HSA_OVERRIDE_GFX_VERSION=11.0.2"), "{report:#}");
    assert!(!findings[2]["remedy"].as_str().unwrap().contains("HSA_OVERRIDE"), "{report:#}");
}

#[test]
fn a_file_that_does_not_load_is_broken() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("libamdhip64.so.7");
    std::fs::write(&file, "not a library").unwrap();
    let hip = &with_rocm_in(folder.path())["libraries"]["amdhip64"];
    assert_eq!([&hip["status"], &hip["path"]], ["broken", file.to_str().unwrap()]);
    assert!(hip["remedy"].is_string());
}

#[test]
fn a_missing_hiprtc_and_a_missing_gpu_are_told_apart() {
    let hip = redroc_tests::build(
        "cc",
        "int hipGetDeviceCount(int* count) { return 100; }",
        "-shared -fPIC",
        "libamdhip64.so.7",
    );
    let report = with_rocm_in(hip.folder());
    // The stub HIP loads, the folder has no hipRTC, and `runtime` is "missing" because HIP sees no GPU.
    let statuses = [&report["libraries"]["amdhip64"], &report["libraries"]["hiprtc"], &report["runtime"]]
        .map(|finding| &finding["status"]);
    assert_eq!(statuses, ["ok", "missing", "missing"]);
}

#[test]
fn a_missing_compiler_library_is_named_as_the_reason_for_no_gpu() {
    let no_device = "int hipGetDeviceCount(int* count) { return 100; }";
    let hip = redroc_tests::build("cc", no_device, "-shared -fPIC", "libamdhip64.so.7");
    let blames_comgr = |report: &Value| report["runtime"]["detail"].as_str().unwrap().contains("amd_comgr");
    let report = with_rocm_in(hip.folder());
    assert!(report["libraries"]["amd_comgr"]["status"] == "missing" && blames_comgr(&report), "{report:#}");

    // The doctor only loads this library, so a copy of the stub will do.
    std::fs::copy(&hip.path, hip.folder().join("libamd_comgr.so.3")).unwrap();
    let report = with_rocm_in(hip.folder());
    assert!(report["libraries"]["amd_comgr"]["status"] == "ok" && !blames_comgr(&report), "{report:#}");
}

#[test]
fn it_says_whether_core_dumps_make_hip_abort_at_a_fault() {
    // Core dumps off, and then as large as the hard limit allows. That may be 0 too, so the script prints the limit
    // that it got.
    for wanted_limit in ["0", "hard"] {
        let script = format!(r#"ulimit -S -c {wanted_limit}; ulimit -S -c >&2; exec "$0" doctor --json"#);
        let output = Command::new("bash").args(["-c", &script, PROGRAM]).env_remove("REDROC_RUNNER").output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let are_on = !text(&output.stderr).starts_with("0\n");
        assert_eq!(report["faults"]["detail"].as_str().unwrap().contains("core dumps are on"), are_on, "{report:#}");
        assert_eq!(report["faults"]["remedy"].is_string(), are_on);
    }
}

#[test]
fn each_optional_library_is_looked_for() {
    let hip = redroc_tests::build("cc", "", "-shared -fPIC", "libamdhip64.so.7");
    let names = ["rocsolver", "rocsparse", "MIOpen", "amd_smi", "rocm_smi64"];
    let statuses = || {
        let report = with_rocm_in(hip.folder());
        names.map(|name| report["libraries"][name]["status"].clone())
    };
    assert_eq!(statuses(), ["missing"; 5]);
    for name in names {
        std::fs::copy(&hip.path, hip.folder().join(format!("lib{name}.so.1"))).unwrap();
    }
    assert_eq!(statuses(), ["ok"; 5]);
}

#[test]
fn a_library_that_crashes_does_not_take_the_doctor_with_it() {
    let hip = redroc_tests::build(
        "cc",
        "__attribute__((constructor)) void crash(void) { __builtin_trap(); }",
        "-shared -fPIC",
        "libamdhip64.so.7",
    );
    let report = with_rocm_in(hip.folder());
    assert!(report["libraries"]["amdhip64"]["detail"].as_str().unwrap().contains("crashed"), "{report:#}");
}

#[test]
fn without_rocm_the_verdict_comes_first_and_a_working_fetched_rocm_is_named() {
    succeeds(&mut redroc("--rocm 7.2 fetch"));
    let output = redroc("doctor").output().unwrap();
    let report = text(&output.stdout);
    let lines = Vec::from_iter(report.lines());
    assert_eq!(lines[0], "A program cannot use a GPU here: no ROCm is installed.");
    assert!(lines[1].starts_with("The fetched ROCm 7.2 works, on the emulator"), "{report}");
    assert!(report.matches("was not found").count() == 1 && report.contains("rocsparse"), "{report}");
    assert_eq!(output.status.code(), Some(1));

    let (json, _) = examine(&mut redroc("doctor --json"));
    assert_eq!(json["verdict"], lines[0]);
    assert_eq!(json["fetched"], serde_json::json!({ "release": "7.2", "emulated": true }));
    assert_eq!(json["libraries"]["rocsparse"]["status"], "missing");
}

#[test]
fn a_fetched_rocm_that_does_not_work_is_not_named_and_no_line_repeats() {
    let hip = redroc_tests::build("cc", "int hipGetDeviceCount(int* n) { return 100; }", "-shared", "libamdhip64.so.7");
    let cache = hip.folder().join("cache");
    std::fs::create_dir_all(cache.join("rocm/7.2/root")).unwrap();
    let output = redroc("doctor").env("ROCM_PATH", hip.folder()).env("REDROC_CACHE_DIR", cache).output().unwrap();
    let report = text(&output.stdout);
    assert!(report.starts_with("A program cannot use a GPU here: ROCm's hiprtc is missing.\n\n"), "{report}");
    let distinct = std::collections::BTreeSet::from_iter(report.lines());
    assert!(distinct.len() == report.lines().count() && report.matches("Looked in").count() == 1, "{report}");
}

#[test]
fn options_that_would_be_ignored_are_refused() {
    for options in ["--device emulator", "--rocm 6.4", "--gpus 2", "--check"] {
        fails(&mut redroc(&format!("{options} doctor")), &["takes no options"]);
    }
}
