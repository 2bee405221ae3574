//! Tests `cargo redroc smi` on a made-up `/sys`. AMD's library reads the metrics from there, and the command must print
//! the values that the test put in.
//!
//! The readings that the tests expect are the arbitrary ones that `Sysfs` writes for a card `with_every_metric`.

use redroc_tests::Sysfs;
use serde_json::{Value, json};

use crate::*;

/// What the command prints for [`two_cards`].
const TABLE: &str = "\
HIP  Address       Name            Memory MiB  Load %  Edge/hot °C  Power W  GPU/mem MHz  Fan rpm
-    0000:02:00.0  Made-up Radeon  5120/16384  37      45/61        123/300  1850/1249    1400
-    0000:07:00.0  -               -/-         -       -/-          -/-      -/-          -

Address       Process  Memory MiB
0000:02:00.0  5000000  2048
";

/// One card with every metric and a process, and one with neither.
fn two_cards() -> Sysfs {
    let tree = Sysfs::default();
    let has_queue = true;
    // The process holds 2 GiB of the card's memory. `FIRST_PID` is 5,000,000, which is above every real process id.
    tree.driver().card("0000:02:00.0").with_every_metric().process(Sysfs::FIRST_PID, 2 << 30, has_queue);
    tree.card("0000:07:00.0");
    tree
}

/// The command, started by a launcher that mounts this tree on `/sys`.
fn on(tree: &Sysfs, arguments: &str) -> Command {
    let mut launcher = tree.launcher();
    let command = redroc(arguments);
    launcher.arg(PROGRAM).args(command.get_args());
    // `redroc` only removes variables, so the launcher removes the same ones.
    for (name, _) in command.get_envs() {
        launcher.env_remove(name);
    }
    launcher
}

/// Runs a command that must succeed, and parses its output as JSON.
fn report(command: &mut Command) -> Value {
    serde_json::from_str(&succeeds(command)).unwrap()
}

#[test]
fn the_fetched_rocm_gives_a_table() {
    assert_eq!(succeeds(&mut on(&two_cards(), "--rocm 7.2 smi")), TABLE);
}

#[test]
fn json_has_every_metric_and_null_for_one_that_a_card_lacks() {
    let report = report(&mut on(&two_cards(), "--rocm 7.2 smi --json"));
    let full = json!({
        "pci_address": "0000:02:00.0", "hip_ordinal": null, "name": "Made-up Radeon",
        "memory_used": 5u64 << 30, "memory_total": 16u64 << 30, "load_percent": 37, "memory_load_percent": 11,
        "edge_celsius": 45.0, "junction_celsius": 61.0, "memory_celsius": 52.0,
        "power_watts": 123.0, "power_limit_watts": 300.0, "graphics_mhz": 1850, "memory_mhz": 1249,
        "fan_rpm": 1400, "fan_percent": 40, "processes": [{ "pid": Sysfs::FIRST_PID, "memory": 2u64 << 30 }],
    });
    // The second card has the same keys, all null but for its address and its empty list of processes.
    let mut bare: Value = full.as_object().unwrap().keys().map(|key| (key.clone(), Value::Null)).collect();
    (bare["pci_address"], bare["processes"]) = (json!("0000:07:00.0"), json!([]));
    assert_eq!(report, json!({ "library": "AMD SMI", "gpus": [full, bare] }));
}

#[test]
fn an_installed_rocm_is_used_and_a_broken_sensor_is_only_a_warning() {
    // One stub serves as both HIP and ROCm SMI. SMI's only card is on PCI bus 0x0a (ID 0xa00), which HIP lists second,
    // as ordinal 1. Status 2 is "not supported", and the fan's 3 is a file error.
    let source = r#"
        #include <stdint.h>
        #include <string.h>
        int hipGetDeviceCount(int* count) { *count = 2; return 0; }
        int hipDeviceGetPCIBusId(char* text, int length, int gpu) {
            strcpy(text, gpu ? "0000:0A:00.0" : "0000:0B:00.0");
            return 0;
        }
        int rsmi_init(uint64_t flags) { return 0; }
        int rsmi_compute_process_info_by_device_get(uint32_t pid, uint32_t gpu, void* process) { return 2; }
        int rsmi_num_monitor_devices(uint32_t* count) { *count = 1; return 0; }
        int rsmi_dev_pci_id_get(uint32_t gpu, uint64_t* id) { *id = 0xa00; return 0; }
        int rsmi_dev_busy_percent_get(uint32_t gpu, uint32_t* percent) { *percent = 99; return 0; }
        int rsmi_dev_fan_rpms_get(uint32_t gpu, uint32_t fan, int64_t* rpm) { return 3; }"#;
    let rocm = redroc_tests::build("cc", source, "-shared -fPIC", "libamdhip64.so.7");
    std::fs::copy(&rocm.path, rocm.folder().join("librocm_smi64.so.7")).unwrap();
    let tree = two_cards();
    let cache = rocm.folder().join("cache");
    let mut command = on(&tree, "--offline smi --json");
    command.env("ROCM_PATH", rocm.folder()).env("REDROC_CACHE_DIR", &cache);

    let report = report(&mut command);
    let gpu = &report["gpus"][0];
    assert_eq!(
        json!([report["library"], gpu["hip_ordinal"], gpu["load_percent"], gpu["fan_rpm"]]),
        json!(["ROCm SMI", 1, 99, null])
    );
    assert!(text(&command.output().unwrap().stderr).contains("warning: reading the fan of 0000:0a:00.0"));
    // Nothing was fetched.
    assert!(!cache.exists());
}

#[test]
fn a_machine_without_a_gpu_is_an_error() {
    let output = fails(&mut on(&Sysfs::default(), "--rocm 7.2 smi --json"), &["no AMD GPU", "amdgpu driver"]);
    assert_eq!(text(&output.stdout), "");
}

#[test]
fn the_libraries_are_fetched_unless_that_is_forbidden() {
    let cache = tempfile::tempdir().unwrap();
    fails(redroc("--offline --rocm 7.2 smi").env("REDROC_CACHE_DIR", cache.path()), &["libamd-smi-dev", "--offline"]);
}

#[test]
fn another_device_is_refused() {
    for options in ["--device emulator", "--device nvidia", "--arch gfx1100", "--gpus 2"] {
        fails(&mut redroc(&format!("{options} smi")), &["this machine's AMD GPUs"]);
    }
}
