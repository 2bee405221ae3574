//! Remembers whose real addresses a thread has taken, since its next foreign kernel may use those buffers.

use std::cell::RefCell;
use std::collections::VecDeque;

use redroc::hip::DeviceAddress;

use crate::handle::Handle;

/// How many of a thread's latest addresses are remembered.
const MAX_EXPOSURES: usize = 64;

thread_local! {
    static EXPOSURES: RefCell<VecDeque<Exposure>> = const { RefCell::new(VecDeque::new()) };
}

/// A place in a pinned buffer. The buffer may be of any queue, and may have been freed since.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exposure {
    pub handle: Handle,
    pub real: DeviceAddress,
    pub is_written: bool,
}

#[inline]
pub(super) fn note(exposure: Exposure) {
    // A thread that is ending has lost its list. Its kernels still run, and only pass no bad index on.
    let _ = EXPOSURES.try_with(|exposures| {
        let mut exposures = exposures.borrow_mut();
        if exposures.len() == MAX_EXPOSURES {
            exposures.pop_front();
        }
        exposures.push_back(exposure);
    });
}

/// Removes those of this thread's exposures that are `wanted`, and gives them.
pub(super) fn take(wanted: impl Fn(&Exposure) -> bool) -> Vec<Exposure> {
    let take = |exposures: &RefCell<VecDeque<Exposure>>| {
        let (taken, kept): (Vec<Exposure>, Vec<Exposure>) = exposures.take().into_iter().partition(wanted);
        exposures.replace(kept.into());
        taken
    };
    EXPOSURES.try_with(take).unwrap_or_default()
}
