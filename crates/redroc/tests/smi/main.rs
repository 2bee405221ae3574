//! The real SMI libraries, over a made-up `/sys` that each test mounts for a child process.
#![cfg(target_os = "linux")]

mod choosing;
mod metrics;
mod ordinals;
mod processes;
mod starting;

use redroc::smi::{Backend, Smi};
use redroc::sys::amd_smi;
use redroc_tests::{Child, Ended, Sysfs};

const FIRST: &str = "0000:01:00.0";
const SECOND: &str = "0000:02:00.0";

/// Runs `body` in a child that sees the tree that `build` makes.
#[track_caller]
fn on(build: impl FnOnce(&Sysfs), body: impl FnOnce()) -> Ended {
    on_with(
        |tree, child| {
            build(tree);
            child
        },
        body,
    )
}

/// Like [`on`], where `build` also sets the child's variables.
#[track_caller]
fn on_with(build: impl FnOnce(&Sysfs, Child) -> Child, body: impl FnOnce()) -> Ended {
    let child = Child::new("only");
    if Child::is_this_process() {
        return child.run(body).unwrap();
    }
    let tree = Sysfs::default();
    build(&tree, child).through(tree.launcher()).run(body).unwrap()
}

fn one_card(tree: &Sysfs) {
    tree.driver().card(FIRST).with_every_metric();
}

/// Whether this ROCm's AMD SMI is the release that redroc uses. The one beside Debian's 5.7 is not.
fn has_known_amd_smi() -> bool {
    amd_smi::LIBRARY.find().unwrap().ends_with("libamd_smi.so.27")
}

/// Every library that redroc uses in this ROCm, all started in this one process.
fn libraries() -> Vec<Smi> {
    let backends = has_known_amd_smi().then_some(Backend::AmdSmi).into_iter().chain([Backend::RocmSmi]);
    backends.map(|backend| Smi::with_backend(backend).unwrap()).collect()
}

/// Runs a check on each of the [`libraries`], and names it for when the check fails.
fn with_each(check: impl Fn(Smi)) {
    for smi in libraries() {
        println!("with {}", smi.backend());
        check(smi);
    }
}

/// In a child, changes a file of the first card, as its driver would.
fn change(file: &str, text: &str) {
    std::fs::write(format!("/sys/bus/pci/devices/{FIRST}/{file}"), text).unwrap();
}
