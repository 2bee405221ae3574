//! Tests `redroc::smi`'s list of the processes that use each GPU. AMD's compute driver (KFD) keeps a folder for each
//! under `/sys/class/kfd/kfd/proc`, and `card.process(pid, bytes, has_queue)` makes one up.
//!
//! `in_tree(build, body)` runs `body` in a child process whose `/sys` is the tree of files that `build` writes. Each
//! check runs with AMD SMI, where that library is usable, and with ROCm SMI.

use redroc::smi::Gpu;

use crate::*;

/// The first of the made-up processes' ids.
const PID: u32 = Sysfs::FIRST_PID;

/// Each process on a GPU, as its id less [`PID`] and its bytes of memory on that GPU.
fn listed(gpu: &Gpu) -> Vec<(u32, u64)> {
    gpu.processes().unwrap().unwrap().iter().map(|process| (process.pid - PID, process.memory.unwrap())).collect()
}

#[test]
fn each_gpu_lists_its_own_processes_with_their_memory_there() {
    let build = |tree: &Sysfs| {
        // A process with neither a queue nor memory on a card is not listed for it.
        let first = tree.driver().card(FIRST);
        let second = tree.card(SECOND);
        first.process(PID + 3, 6 << 30, true).process(PID + 1, 4096, false).process(PID + 2, 0, false);
        second.process(PID + 3, 8192, true).process(PID + 1, 0, false).process(PID + 2, 0, true);
        tree.card("0000:03:00.0");
    };
    in_tree(build, || {
        with_each_library(|smi| {
            let expected = [vec![(1, 4096), (3, 6 << 30)], vec![(2, 0), (3, 8192)], vec![]];
            // AMD SMI caches a process's memory for a moment, by its id alone. Asking the GPUs in quick turns would
            // give one the other's figure, unless redroc waits for that cache to expire.
            for index in [0, 1].repeat(20).into_iter().chain([2]) {
                assert_eq!(listed(&smi.gpus()[index]), expected[index], "GPU {index}");
            }
        });
    });
}

#[test]
fn a_long_list_is_whole() {
    // More than the 64 processes that redroc's first buffer has room for.
    let expected = || (0..70).map(|index| (index, u64::from(index) + 1));
    let build = |tree: &Sysfs| {
        let card = tree.driver().card(FIRST);
        for (index, bytes) in expected() {
            card.process(PID + index, bytes, true);
        }
    };
    in_tree(build, || with_each_library(|smi| assert_eq!(listed(&smi.gpus()[0]), expected().collect::<Vec<_>>())));
}

#[test]
fn memory_is_known_where_the_driver_has_no_other_counter() {
    let build = |tree: &Sysfs| {
        tree.driver().card(FIRST).process(PID, 4096, true);
        // The compute driver knows the first card as 1001. This removes the process's other counters for that card,
        // among them that of the copy engines (SDMA), without which ROCm SMI 6.1 fails after it has read the memory.
        std::fs::remove_dir_all(tree.path(&format!("class/kfd/kfd/proc/{PID}/stats_1001"))).unwrap();
        std::fs::remove_file(tree.path(&format!("class/kfd/kfd/proc/{PID}/sdma_1001"))).unwrap();
    };
    in_tree(build, || with_each_library(|smi| assert_eq!(listed(&smi.gpus()[0]), [(0, 4096)])));
}

#[test]
fn a_process_that_is_exiting_does_not_hide_the_others() {
    let build = |tree: &Sysfs| {
        tree.driver().card(FIRST).process(PID, 4096, true);
        // A second process whose folder has already lost its other files.
        tree.write(&format!("class/kfd/kfd/proc/{}/pasid", PID + 1), "0");
    };
    in_tree(build, || with_each_library(|smi| assert_eq!(listed(&smi.gpus()[0]), [(0, 4096)])));
}
