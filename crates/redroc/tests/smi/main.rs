//! Tests `redroc::smi`, which reads GPUs' sensors, through AMD's real system management (SMI) libraries. Each test
//! mounts a made-up `/sys` for a child process.
//!
//! The libraries are AMD SMI and the older ROCm SMI. Both read the files that the amdgpu driver would provide. A test
//! writes those files as a [`Sysfs`] tree, and the values that it wrote are the independent result.
#![cfg(target_os = "linux")]

mod choosing;
mod metrics;
mod ordinals;
mod processes;
mod starting;

use redroc::smi::{Backend, Smi};
use redroc::sys::amd_smi;
use redroc_tests::{Child, Ended, Sysfs};

/// The PCI address of the first emulated GPU, and of a test's first made-up card.
const FIRST: &str = "0000:01:00.0";
/// The PCI address of the second emulated GPU.
const SECOND: &str = "0000:02:00.0";

/// Runs `body` in a child process whose `/sys` is the tree that `build` makes. Fails unless `body` runs to its end.
#[track_caller]
fn in_tree(build: impl FnOnce(&Sysfs), body: impl FnOnce()) -> Ended {
    let build_only = |tree: &Sysfs, child: Child| {
        build(tree);
        child
    };
    in_tree_with_variables(build_only, body)
}

/// Like [`in_tree`], where `build` also sets the child's variables.
#[track_caller]
fn in_tree_with_variables(build: impl FnOnce(&Sysfs, Child) -> Child, body: impl FnOnce()) -> Ended {
    let child = Child::new("only");
    if Child::is_this_process() {
        return child.run(body).unwrap();
    }
    let tree = Sysfs::default();
    build(&tree, child).through(tree.launcher()).run(body).unwrap()
}

/// A tree with the driver, and one card at [`FIRST`] that has every metric.
fn one_card(tree: &Sysfs) {
    tree.driver().card(FIRST).with_every_metric();
}

/// Whether this ROCm's AMD SMI is the release that redroc uses. The one beside Debian's 5.7 is not.
fn has_known_amd_smi() -> bool {
    amd_smi::LIBRARY.find().unwrap().ends_with("libamd_smi.so.27")
}

/// Every library that redroc uses in this ROCm, all started in this one process.
fn libraries() -> Vec<Smi> {
    let backends: &[Backend] =
        if has_known_amd_smi() { &[Backend::AmdSmi, Backend::RocmSmi] } else { &[Backend::RocmSmi] };
    backends.iter().map(|&backend| Smi::with_backend(backend).unwrap()).collect()
}

/// Runs a check on each of the [`libraries`], and names it for when the check fails.
fn with_each_library(check: impl Fn(Smi)) {
    for smi in libraries() {
        println!("with {}", smi.backend());
        check(smi);
    }
}

/// In a child, changes a file of the first card, as its driver would.
fn change_card_file(file: &str, text: &str) {
    std::fs::write(format!("/sys/bus/pci/devices/{FIRST}/{file}"), text).unwrap();
}
