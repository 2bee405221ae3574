//! Tests how `redroc::smi` matches the driver's cards to HIP's ordinals by PCI address. It needs the two emulated GPUs,
//! which are at `FIRST` and `SECOND`.
//!
//! `in_tree(build, body)` runs `body` in a child process whose `/sys` is the made-up tree of files that `build` writes.
//! Each check runs with AMD SMI, where that library is usable, and with ROCm SMI.

use redroc::ErrorKind;
use redroc::hip::HipContext;
use redroc_tests::assert_refused;

use crate::*;

/// The addresses of cards that HIP does not see. One sorts before the emulated GPUs, and one after.
const UNSEEN: [&str; 2] = ["0000:00:1f.3", "001a:c1:00.0"];

/// The two cards that HIP sees and the two that it does not, listed out of order.
fn four_cards(tree: &Sysfs) {
    tree.driver();
    for address in [UNSEEN[1], SECOND, UNSEEN[0], FIRST] {
        tree.card(address);
    }
}

/// Each GPU's address, and its ordinal in HIP if it has one.
fn matched(smi: Smi) -> Vec<(&'static str, Option<usize>)> {
    smi.gpus().iter().map(|gpu| (gpu.pci_address(), gpu.hip_ordinal().unwrap())).collect()
}

#[test]
fn gpus_are_matched_to_hip_by_address() {
    in_tree(four_cards, || {
        with_each_library(|smi| {
            assert_eq!(matched(smi), [(UNSEEN[0], None), (FIRST, Some(0)), (SECOND, Some(1)), (UNSEEN[1], None)]);
            let context = HipContext::new(1).unwrap();
            assert_eq!(smi.gpu_of_ordinal(1).unwrap().pci_address(), context.properties().pci_address);
            assert_refused(smi.gpu_of_ordinal(usize::MAX), &["there is no GPU", "HIP sees 2"]);
        });
    });
}

#[test]
fn the_match_follows_the_gpus_that_hip_is_allowed_to_see() {
    let build = |tree: &Sysfs, child: Child| {
        four_cards(tree);
        // HIP then sees only the second GPU, as its ordinal 0. The SMI libraries still list all four cards.
        child.env("HIP_VISIBLE_DEVICES", "1")
    };
    in_tree_with_variables(build, || {
        with_each_library(|smi| {
            assert_eq!(matched(smi)[1..3], [(FIRST, None), (SECOND, Some(0))]);
            assert_eq!(smi.gpu_of_ordinal(0).unwrap().pci_address(), SECOND);
        });
    });
}

#[test]
fn a_hip_gpu_that_the_driver_does_not_list_is_named() {
    // The tree's only card is at `FIRST`.
    in_tree(one_card, || {
        with_each_library(|smi| {
            let error = assert_refused(smi.gpu_of_ordinal(1), &["GPU 1", SECOND, "sees none"]);
            assert_eq!(error.kind(), ErrorKind::Unavailable);
        });
    });
}
