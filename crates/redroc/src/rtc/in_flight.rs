//! Lets the threads that need the same code at the same time share one compilation.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::{CodeObject, Result};

type Outcome = Arc<OnceLock<Result<CodeObject>>>;

/// By cache key. An entry lasts only while its compilation runs.
static IN_FLIGHT: Mutex<BTreeMap<String, Outcome>> = Mutex::new(BTreeMap::new());

/// Runs `obtain`, or waits for a thread that is doing so for the same key. To one that waited, the code is cached.
pub(super) fn share(key: &str, obtain: impl FnOnce() -> Result<CodeObject>) -> Result<CodeObject> {
    let outcome: Outcome = IN_FLIGHT.lock().entry(key.to_owned()).or_default().clone();
    let mut has_waited = true;
    let code = outcome.get_or_init(|| {
        has_waited = false;
        let code = obtain();
        IN_FLIGHT.lock().remove(key);
        code
    });
    code.clone().map(|code| CodeObject { cached: code.cached || has_waited, ..code })
}
