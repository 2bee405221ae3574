//! Lets the threads that need the same kernel at the same time share one hipRTC compilation.
//!
//! The threads meet at a `OnceLock` for the job's cache key. The first to arrive compiles, and the others wait at that
//! `OnceLock` for a clone of the outcome.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::hip::lock::{Mutex, Rank};
use crate::{CodeObject, Result};

type SharedOutcome = Arc<OnceLock<Result<CodeObject>>>;

/// By cache key. An entry lasts only while its compilation runs.
static IN_FLIGHT: Mutex<BTreeMap<String, SharedOutcome>> = Mutex::new(Rank::RunningCompilations, BTreeMap::new());

/// Runs `obtain`, or waits for a thread that is doing so for the same key. A thread that waited gets code that is
/// marked as cached.
pub(super) fn share(key: &str, obtain: impl FnOnce() -> Result<CodeObject>) -> Result<CodeObject> {
    let outcome: SharedOutcome = IN_FLIGHT.lock().entry(key.to_owned()).or_default().clone();
    // Only the first thread runs the closure below, so the flag stays true on all the others.
    let mut has_waited = true;
    let code = outcome.get_or_init(|| {
        has_waited = false;
        let code = obtain();
        IN_FLIGHT.lock().remove(key);
        code
    });
    code.clone().map(|code| CodeObject { cached: code.cached || has_waited, ..code })
}
