//! Tests which library `Smi::new` chooses for reading a GPU's sensors, and how it reports that none is usable.
//!
//! It prefers AMD SMI to the older ROCm SMI, but knows the struct layouts of one AMD SMI only, whose soname is
//! `libamd_smi.so.27`. Most tests make a ROCm folder of their own, in which small C stubs stand for releases that are
//! too new, too old or broken.
//!
//! Each test runs in a child process whose `/sys` is a made-up tree of files, with one card at the PCI address `FIRST`.
//! The readings are compared with what that card or the stub holds.

use std::os::unix::fs::symlink;

use redroc::ErrorKind;
use redroc::smi::Clock;
use redroc::sys::{Library, hip, rocm_smi};
use redroc_tests::assert_refused;

use crate::metrics::Metrics;
use crate::*;

/// The source of a stub that crashes as soon as it is loaded, which shows whether it ever is.
const ENDS_ITS_PROCESS: &str = "__attribute__((constructor)) void crash(void) { __builtin_trap(); }";

/// A stand-in for a library, which is built from C.
struct Stub {
    file: &'static str,
    soname: &'static str,
    source: &'static str,
}

/// Runs `body` on one card, with a ROCm of only HIP, these real libraries and these stubs.
#[track_caller]
fn with_install(real: &[&Library], stubs: &[Stub], body: impl FnOnce()) {
    let build = |tree: &Sysfs, child: Child| {
        one_card(tree);
        let folder = tree.path("rocm");
        std::fs::create_dir(&folder).unwrap();
        for path in real.iter().chain(&[&hip::LIBRARY]).map(|library| library.find().unwrap()) {
            symlink(&path, folder.join(path.file_name().unwrap())).unwrap();
        }
        for Stub { file, soname, source } in stubs {
            let built = redroc_tests::build("cc", source, &format!("-shared -fPIC -Wl,-soname,{soname}"), file);
            std::fs::copy(&built.path, folder.join(file)).unwrap();
        }
        child.env("ROCM_PATH", folder)
    };
    in_tree_with_variables(build, body);
}

/// Asserts that ROCm SMI is chosen, and that it reads every metric that `one_card` wrote.
fn assert_falls_back() {
    let smi = Smi::new().unwrap();
    assert_eq!((smi.backend(), Metrics::of(&smi.gpus()[0])), (Backend::RocmSmi, Metrics::every()));
}

/// Asserts that an AMD SMI with this file name and soname is refused without being loaded.
fn assert_never_loaded(file: &'static str, soname: &'static str) {
    with_install(&[&rocm_smi::LIBRARY], &[Stub { file, soname, source: ENDS_ITS_PROCESS }], || {
        assert_falls_back();
        let error = assert_refused(Smi::with_backend(Backend::AmdSmi), &[file, soname, "layouts"]);
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    });
}

#[test]
fn amd_smi_is_chosen_where_its_layouts_are_known() {
    in_tree(one_card, || {
        if has_known_amd_smi() {
            assert_eq!(Smi::new().unwrap().backend(), Backend::AmdSmi);
        } else {
            assert_falls_back();
            assert_refused(Smi::with_backend(Backend::AmdSmi), &["layouts of libamd_smi.so.27"]);
        }
    });
}

#[test]
fn an_unknown_amd_smi_gives_way_to_rocm_smi() {
    assert_never_loaded("libamd_smi.so.28", "libamd_smi.so.28");
}

#[test]
fn the_soname_decides_and_not_the_name_of_the_file() {
    assert_never_loaded("libamd_smi.so.27", "libamd_smi.so.26");
}

#[test]
fn a_missing_amd_smi_gives_way() {
    with_install(&[&rocm_smi::LIBRARY], &[], assert_falls_back);
}

#[test]
fn an_amd_smi_that_does_not_start_gives_way() {
    // Any status but 0 is a failure.
    let source = "int amdsmi_init(long flags) { return 999; }";
    with_install(&[&rocm_smi::LIBRARY], &[Stub { file: "libamd_smi.so", soname: "libamd_smi.so.27", source }], || {
        assert_falls_back();
        assert_refused(Smi::with_backend(Backend::AmdSmi), &["amdsmi_init", "status 999"]);
    });
}

#[test]
fn without_either_library_both_are_named() {
    with_install(&[], &[], || {
        let error = assert_refused(Smi::new(), &["amd_smi was not found", "rocm_smi64 was not found"]);
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn a_rocm_smi_from_before_5_7_is_not_started() {
    let source = "int rsmi_init(long flags) { __builtin_trap(); }";
    with_install(&[], &[Stub { file: "librocm_smi64.so.1", soname: "librocm_smi64.so.1", source }], || {
        let parts = ["librocm_smi64.so.1", "ROCm 5.7 or later", "REDROC_SKIP_CHECKS=1"];
        let error = assert_refused(Smi::with_backend(Backend::RocmSmi), &parts);
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    });
}

/// ROCm 5's SMI with two partitions of one GPU. The fetched releases have no ROCm SMI from before ROCm 6, and a made-up
/// tree has no partitions. Both partitions are on PCI bus 1, with the partition's number from bit 28. Each draws
/// 7,500,000 µW, and runs at the second of three clock levels.
const ROCM_5_WITH_TWO_PARTITIONS: Stub = Stub {
    file: "librocm_smi64.so.5",
    soname: "librocm_smi64.so.5",
    source: "
        #include <stdint.h>
        struct levels { uint32_t count, current; uint64_t hertz[32]; };
        int rsmi_init(uint64_t flags) { return 0; }
        int rsmi_compute_process_info_by_device_get(uint32_t pid, uint32_t gpu, void* process) { return 2; }
        int rsmi_num_monitor_devices(uint32_t* count) { *count = 2; return 0; }
        int rsmi_dev_pci_id_get(uint32_t gpu, uint64_t* id) { *id = 0x100 | gpu << 28; return 0; }
        int rsmi_dev_power_ave_get(uint32_t gpu, uint32_t sensor, uint64_t* power) { *power = 7500000; return 0; }
        int rsmi_dev_gpu_clk_freq_get(uint32_t gpu, int clock, struct levels* levels) {
            *levels = (struct levels){3, 1, {500000000, 800000000, 1700000000}};
            return 0;
        }",
};

#[test]
fn rocm_5_is_read_in_its_own_layout() {
    with_install(&[], &[ROCM_5_WITH_TWO_PARTITIONS], || {
        let gpu = &Smi::new().unwrap().gpus()[0];
        assert_eq!((gpu.clock_mhz(Clock::Graphics).unwrap(), gpu.power_watts().unwrap()), (Some(800), Some(7.5)));
        assert_eq!(gpu.load_percent().unwrap(), None, "a function that the release lacks");
    });
}

#[test]
fn partitions_at_one_address_are_not_matched_to_hip_by_guess() {
    with_install(&[], &[ROCM_5_WITH_TWO_PARTITIONS], || {
        let smi = Smi::new().unwrap();
        assert_eq!(smi.gpus().iter().map(|gpu| gpu.pci_address()).collect::<Vec<_>>(), [FIRST; 2]);
        assert_refused(smi.gpus()[1].hip_ordinal(), &["several GPUs", FIRST]);
        assert_eq!(assert_refused(smi.gpu_of_ordinal(0), &["several GPUs"]).kind(), ErrorKind::Unsupported);
    });
}
