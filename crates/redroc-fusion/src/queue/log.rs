//! What callers have asked for, on its way from their threads to the worker.
//!
//! Two logs take turns, so a caller writes memory that the worker has just read. Each of its cache lines must first be
//! taken back from the worker's core. So the log is kept small, and asks for its next lines before it needs them.

use crate::engine::Engine;
use crate::schedule::Thread;
use crate::{Kind, Operand, Operation};

const CACHE_LINE: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    Alloc {
        buffer: usize,
        bytes: usize,
    },
    Free {
        buffer: usize,
    },
    /// It has the next of the log's kinds, and the next of its operands: the inputs, and then the output.
    Operation {
        thread: Thread,
        inputs: usize,
    },
}

#[derive(Debug, Default)]
pub(super) struct Log {
    events: Vec<Event>,
    kinds: Vec<Kind>,
    operands: Vec<Operand>,
}

impl Log {
    /// The number of events.
    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        append(&mut self.events, event);
    }

    #[inline(always)]
    pub fn push_operation(&mut self, mut operation: Operation, thread: Thread) {
        self.push(Event::Operation { thread, inputs: operation.inputs.len() });
        append(&mut self.kinds, operation.kind);
        for input in operation.inputs.drain(..) {
            append(&mut self.operands, input);
        }
        append(&mut self.operands, operation.output);
    }

    /// Moves everything into the engine, which launches what becomes due.
    pub fn empty_into(&mut self, engine: &mut Engine) {
        let mut kinds = self.kinds.drain(..);
        let mut operands = &self.operands[..];
        for event in self.events.drain(..) {
            match event {
                Event::Alloc { buffer, bytes } => engine.graph.add_buffer(buffer, bytes),
                Event::Free { buffer } => engine.graph.remove_buffer(buffer),
                Event::Operation { thread, inputs } => {
                    let kind = kinds.next().expect("each operation has a kind");
                    engine.ingest(kind, &operands[..inputs], &operands[inputs], thread);
                    operands = &operands[inputs + 1..];
                }
            }
        }
        self.operands.clear();
    }
}

/// Pushes an item, and asks for the memory of the one that comes a few later.
#[inline(always)]
fn append<T>(list: &mut Vec<T>, item: T) {
    const ITEMS_AHEAD: usize = 4;
    let later = list.as_ptr().wrapping_add(list.len() + ITEMS_AHEAD).cast::<u8>();
    for offset in (0..size_of::<T>()).step_by(CACHE_LINE) {
        prepare_to_write(later.wrapping_add(offset));
    }
    list.push(item);
}

/// Starts to take over the cache line at an address, which may be any.
#[inline(always)]
fn prepare_to_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this instruction is only a hint, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
