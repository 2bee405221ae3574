//! Holds what all the GPU arrays of one stream share: the stream, and the handles of its libraries for matrix products.
//!
//! Users pass only a stream to a constructor, and a handle is too costly to make for each product. So a global
//! registry maps each stream to its [`StreamState`]. Every array holds its state, and the registry holds only weak
//! references, so the handle is released with the stream's last array.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use redroc::hip::HipStream;
use redroc_ops::Multiplier;

/// The state of each stream that has arrays, by the stream's address. A live state keeps its stream alive, so no
/// other stream can have that address.
static REGISTRY: Mutex<Vec<(usize, Weak<StreamState>)>> = Mutex::new(Vec::new());

/// A stream, and the library handles that its arrays have needed so far.
pub(crate) struct StreamState {
    pub stream: Arc<HipStream>,
    pub multiplier: Multiplier,
}

impl StreamState {
    /// The state that this stream's arrays already share, or else a new one.
    pub fn of(stream: &Arc<HipStream>) -> Arc<Self> {
        let address = Arc::as_ptr(stream).addr();
        let mut registry = REGISTRY.lock();
        registry.retain(|(_, state)| state.strong_count() > 0);

        let mut candidates = registry.iter().filter(|(known, _)| *known == address);
        if let Some(state) = candidates.find_map(|(_, state)| state.upgrade()) {
            return state;
        }
        let state = Arc::new(Self { stream: stream.clone(), multiplier: Multiplier::new(stream.clone()) });
        registry.push((address, Arc::downgrade(&state)));
        state
    }
}
