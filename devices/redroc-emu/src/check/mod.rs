//! The emulator's checker (`cargo redroc --check`), which reports mistakes that a real GPU lets pass.
//!
//! Each mistake is a *finding*. Findings come from three places: the interpreter ([`report_kernel_finding`]), the copy
//! engine ([`report_uninitialised_download`]), and the search for [`leaks`] at exit. This file drops those that a
//! suppression (a rule, built in or the user's) silences, counts the rest, and prints them. `docs/checker.md` describes
//! the checker for users.
//!
//! The other modules all serve the search for leaks. [`reachable`] follows pointers from the program's statics,
//! through the blocks of `malloc` that [`heap`] finds. [`malloc`] and [`marking`] keep stale pointers, and the
//! emulator's own, from misleading that search.

mod heap;
mod leaks;
mod malloc;
pub mod marking;
mod reachable;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use redroc_isa::{Cause, Fault};

use crate::explain::explain;
use crate::ffi::report;
use crate::loader::Image;
use crate::memory;
use crate::settings::{FindingKind, SETTINGS};

/// How many findings are printed. Further ones are only counted.
/// The number only keeps the output readable.
const MAX_PRINTED: usize = 100;
/// The kernel with which HIP makes smaller copies.
const HIP_COPY_KERNEL: &str = "__amd_rocclr_copyBuffer";

static FINDING_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Counts a finding that is not suppressed, and prints it unless too many have been.
fn add_finding(kind: FindingKind, message: impl FnOnce() -> String) {
    if FINDING_COUNT.fetch_add(1, Relaxed) < MAX_PRINTED {
        report(format_args!("[{}] {}", kind.name(), message()));
    }
}

/// One kind of finding at one instruction of one kernel, which is reported only once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FindingSite {
    image_id: u64,
    descriptor: u64,
    pc: u64,
    kind: FindingKind,
}

/// Reports what the interpreter found in the kernel whose descriptor is at this address.
pub fn report_kernel_finding(finding: &Fault, image: &Image, descriptor: u64) {
    static SEEN: Mutex<BTreeSet<FindingSite>> = Mutex::new(BTreeSet::new());

    let kind = match finding.cause {
        Cause::Uninitialised { .. } => FindingKind::Uninitialised,
        Cause::Race(..) => FindingKind::Race,
        Cause::Barrier(_) => FindingKind::Barrier,
        _ => FindingKind::Bounds,
    };
    let is_new = SEEN.lock().insert(FindingSite { image_id: image.id, descriptor, pc: finding.pc, kind });
    if !is_new {
        return;
    }

    let name = image.kernel_name(descriptor);
    if !SETTINGS.suppressions.covers(kind, &name) {
        add_finding(kind, || format!("kernel `{name}`: {}", explain(finding, image)));
    }
}

/// Reports that the copy engine has copied uninitialised data, from this address on, to the host.
pub fn report_uninitialised_download(address: u64) {
    // The user cannot tell whether HIP will use the engine or its kernel, so one suppression covers both.
    if SETTINGS.suppressions.covers(FindingKind::Uninitialised, HIP_COPY_KERNEL) {
        return;
    }
    add_finding(FindingKind::Uninitialised, || {
        let location = memory::describe(address);
        format!("a copy: uninitialised data reaches the host\n  it starts at {address:#x}; {location}")
    });
}

/// Looks for leaks, prints the number of findings if there are any, and returns that number.
pub fn finish(gpu_has_faulted: bool) -> usize {
    // After a fault HIP frees nothing, so everything would seem to have leaked.
    if SETTINGS.check && !gpu_has_faulted {
        leaks::report_all();
    }

    let count = FINDING_COUNT.load(Relaxed);
    match count {
        0 => {}
        1 => report(format_args!("the checker has 1 finding")),
        2..=MAX_PRINTED => report(format_args!("the checker has {count} findings")),
        _ => report(format_args!("the checker has {count} findings, of which the first {MAX_PRINTED} are shown")),
    }
    count
}
