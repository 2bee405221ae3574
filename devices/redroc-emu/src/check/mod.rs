//! The checker's findings: which are told, and what they make of the program's exit status.

mod heap;
pub mod leaks;
mod malloc;
pub mod marking;
mod pattern;
mod reachable;
mod suppressions;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use redroc_isa::{Cause, Fault};

pub use suppressions::Suppressions;

use crate::explain::explain;
use crate::ffi::report;
use crate::loader::Image;
use crate::settings::SETTINGS;

/// Further findings are only counted.
const MOST_TOLD: usize = 100;

static FINDINGS: AtomicUsize = AtomicUsize::new(0);

/// Counts a finding that is not suppressed, and tells it.
pub fn tell(kind: &str, text: impl FnOnce() -> String) {
    if FINDINGS.fetch_add(1, Relaxed) < MOST_TOLD {
        report(format_args!("[{kind}] {}", text()));
    }
}

/// Takes each kind of finding once for each instruction of a kernel.
pub fn in_kernel(finding: &Fault, image: &Image, descriptor: u64) {
    static SEEN: Mutex<BTreeSet<(u64, u64, u64, &str)>> = Mutex::new(BTreeSet::new());
    let kind = match finding.cause {
        Cause::Uninitialised { .. } => "uninitialised",
        Cause::Race(..) => "race",
        Cause::Barrier(_) => "barrier",
        _ => "bounds",
    };
    if !SEEN.lock().insert((image.serial, descriptor, finding.pc, kind)) {
        return;
    }
    let name = image.kernel_name(descriptor);
    if !SETTINGS.suppressions.covers(kind, &name) {
        tell(kind, || format!("kernel `{name}`: {}", explain(finding, image)));
    }
}

/// Looks for leaks, sums up, and returns whether all was well.
pub fn finish() -> bool {
    // After a fault, HIP frees nothing.
    if SETTINGS.check && !crate::queue::has_faulted() {
        leaks::report_all();
    }
    let count = FINDINGS.load(Relaxed);
    if count != 0 {
        let told =
            if count > MOST_TOLD { format!(", of which the first {MOST_TOLD} are shown") } else { String::new() };
        report(format_args!("the checker has {count} finding{}{told}", if count == 1 { "" } else { "s" }));
    }
    count == 0
}
