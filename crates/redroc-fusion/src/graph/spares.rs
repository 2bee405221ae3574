//! Keeps the memory of small values that have just been used up, for the next values of the same sizes.
//!
//! Every layer of a model makes the same few small results. Taking their memory from here is quicker than a visit to the
//! allocator, and does not wait for the launcher. All work is on one stream, so the next launch may write it at once.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::launcher::Allocation;

const MAX_SPARES: usize = 16;
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Spares {
    /// The oldest comes first. A launch uses it while it reads the graph.
    memory: RefCell<VecDeque<Allocation>>,
}

impl Spares {
    pub fn take(&self, bytes: usize) -> Option<Allocation> {
        let mut memory = self.memory.borrow_mut();
        let place = memory.iter().rposition(|spare| spare.len() == bytes)?;
        memory.remove(place)
    }

    pub fn keep(&self, spare: Allocation) {
        let mut memory = self.memory.borrow_mut();
        if spare.len() <= MAX_BYTES {
            if memory.len() == MAX_SPARES {
                memory.pop_front();
            }
            memory.push_back(spare);
        }
    }

    /// Gives all back to the allocator, and says whether there was any.
    pub fn clear(&mut self) -> bool {
        self.memory.get_mut().drain(..).count() > 0
    }
}
