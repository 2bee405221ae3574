//! Tests starting AMD SMI and ROCm SMI, the libraries that read a GPU's sensors: on a machine with no GPU, after a
//! failure, from many threads, and beside other code that starts them too.
//!
//! `in_tree(build, body)` runs `body` in a child process whose `/sys` is the made-up tree of files that `build` writes.
//! A start that succeeds must then read every metric of the one card there, whose values are `Metrics::every`.

use std::sync::Barrier;

use redroc::ErrorKind;
use redroc::sys::rocm_smi;
use redroc_tests::assert_refused;

use crate::metrics::Metrics;
use crate::*;

/// Asserts that no library starts on the tree that `build` makes, and that none prints anything to stderr.
fn assert_refused_quietly(build: impl FnOnce(&Sysfs)) {
    let ended = in_tree(build, || {
        for started in [Smi::new(), Smi::with_backend(Backend::AmdSmi), Smi::with_backend(Backend::RocmSmi)] {
            assert_eq!(assert_refused(started, &["no AMD GPU", "amdgpu driver"]).kind(), ErrorKind::Unavailable);
        }
    });
    assert_eq!(ended.stderr, "");
}

#[test]
fn a_machine_without_the_driver_is_refused() {
    assert_refused_quietly(|_| {});
}

#[test]
fn a_driver_without_a_gpu_is_refused() {
    assert_refused_quietly(|tree| _ = tree.driver());
}

#[test]
fn a_card_of_another_maker_is_no_gpu() {
    // 0x8086 is Intel's PCI vendor ID.
    assert_refused_quietly(|tree| _ = tree.driver().card(FIRST).set("vendor", "0x8086"));
}

#[test]
fn a_start_that_failed_is_tried_again() {
    in_tree(one_card, || {
        // First the compute driver is missing, and then only its record of the card.
        for part in ["/sys/class/kfd", "/sys/class/kfd/kfd/topology/nodes/1"] {
            std::fs::rename(part, "/sys/away").unwrap();
            let error = assert_refused(Smi::new(), &["AMD SMI: ", "ROCm SMI: ", "/sys/class/kfd"]);
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            std::fs::rename("/sys/away", part).unwrap();
        }
        with_each_library(|smi| assert_eq!(smi.gpus().iter().map(Metrics::of).collect::<Vec<_>>(), [Metrics::every()]));
    });
}

#[test]
fn many_threads_start_and_read_both_libraries_at_once() {
    // One process, which has one byte and a queue on the card.
    let build = |tree: &Sysfs| _ = tree.driver().card(FIRST).with_every_metric().process(Sysfs::FIRST_PID, 1, true);
    in_tree(build, || {
        let together = Barrier::new(8);
        let read = || {
            together.wait();
            // `libraries` starts AMD SMI, where it is usable, and ROCm SMI.
            for smi in (0..4).flat_map(|_| libraries()) {
                assert_eq!(smi.gpus().iter().map(Metrics::of).collect::<Vec<_>>(), [Metrics::every()]);
                assert_eq!(smi.gpus()[0].processes().unwrap().unwrap().len(), 1);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(read);
            }
        });
    });
}

#[test]
fn other_code_may_start_and_stop_the_libraries() {
    in_tree(one_card, || {
        with_each_library(|smi| {
            // SAFETY: the arguments are flags, and each stop undoes the start before it.
            let statuses = unsafe {
                match smi.backend() {
                    // The flag 2 is `AMDSMI_INIT_AMD_GPUS`.
                    Backend::AmdSmi => [amd_smi::amdsmi_init(2).unwrap().0, amd_smi::amdsmi_shut_down().unwrap().0],
                    _ => [rocm_smi::rsmi_init(0).unwrap().0, rocm_smi::rsmi_shut_down().unwrap().0],
                }
            };
            // Both calls succeed, and the other code's stop must leave redroc's own start in force.
            assert_eq!(statuses, [0, 0]);
            assert_eq!(Metrics::of(&smi.gpus()[0]), Metrics::every());
        });
    });
}
