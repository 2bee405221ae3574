//! The copy engines.

use std::sync::Arc;

use super::{Allocation, Purpose, shadow};
use crate::agenda::Agenda;
use crate::agent::Agent;
use crate::ffi::{Array, Out, Result, Status, report};
use crate::signal::{Condition, Signal};
use crate::system::now;

static ENGINE: Agenda = Agenda::new("redroc copies");

/// `hsa_pitched_ptr_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Pitched {
    base: u64,
    row: u64,
    slice: u64,
}

impl Pitched {
    fn linear(base: u64) -> Self {
        Self { base, row: 0, slice: 0 }
    }

    fn at(self, [x, y, z]: [u64; 3]) -> Self {
        Self {
            base: self
                .base
                .wrapping_add(x)
                .wrapping_add(y.wrapping_mul(self.row))
                .wrapping_add(z.wrapping_mul(self.slice)),
            ..self
        }
    }
}

/// A box of bytes to copy, checked against the allocations at both ends, which it keeps mapped.
struct Transfer {
    to: Pitched,
    from: Pitched,
    size: [u64; 3],
    held: [Option<Arc<Allocation>>; 2],
}

impl Transfer {
    fn new(to: Pitched, from: Pitched, size: [u64; 3]) -> Result<Self> {
        let check = |side: Pitched| {
            let end = side.at([size[0], size[1].saturating_sub(1), size[2].saturating_sub(1)]).base;
            // Any other address is the program's own memory, whose extent is unknown here.
            match super::find(side.base)
                .filter(|allocation| !matches!(allocation.purpose, Purpose::Locked | Purpose::Mapped(_)))
            {
                Some(allocation) if end > allocation.range.end || end < side.base => {
                    report(format_args!("a copy runs from {:#x} to {end:#x}; {}", side.base, super::describe(end)));
                    Err(Status::INVALID_ARGUMENT)
                }
                None if super::was_freed(side.base) => {
                    report(format_args!("a copy uses {:#x}; {}", side.base, super::describe(side.base)));
                    Err(Status::INVALID_ARGUMENT)
                }
                None if side.base == 0 => Err(Status::INVALID_ARGUMENT),
                held => Ok(held),
            }
        };
        Ok(Self { to, from, size, held: [check(to)?, check(from)?] })
    }

    fn linear(to: u64, from: u64, len: u64) -> Result<Self> {
        Self::new(Pitched::linear(to), Pitched::linear(from), [len, 1, 1])
    }

    fn run(&self) {
        let held = self.held.each_ref().map(Option::as_deref);
        let mut uninitialised = None;
        for row in (0..self.size[2]).flat_map(|z| (0..self.size[1]).map(move |y| [0, y, z])) {
            let found = shadow::copy(held, self.to.at(row).base, self.from.at(row).base, self.size[0] as usize);
            uninitialised = uninitialised.or(found);
            // SAFETY: our allocations were checked and are held, and the caller answers for its own.
            unsafe {
                (self.to.at(row).base as *mut u8).copy_from(self.from.at(row).base as *const u8, self.size[0] as usize)
            };
        }
        uninitialised.into_iter().for_each(shadow::report_download);
    }

    fn start(self, after: &[Signal], done: Signal) -> Result {
        ENGINE.add(after.iter().copied().map(Condition::completed).collect(), move || {
            crate::queue::dawdle();
            let start = now();
            self.run();
            drop(self);
            done.complete(start);
        })
    }
}

status_functions! {
    fn hsa_memory_copy(to: u64, from: u64, len: u64) {
        Transfer::linear(to, from, len).map(|transfer| transfer.run())
    }

    fn hsa_amd_memory_async_copy(to: u64, _: Agent, from: u64, _: Agent, len: u64, count: u32, after: Array<Signal>, done: Signal) {
        Transfer::linear(to, from, len)?.start(after.get(count as usize), done)
    }

    fn hsa_amd_memory_async_copy_on_engine(
        to: u64, _: Agent, from: u64, _: Agent, len: u64, count: u32, after: Array<Signal>, done: Signal, _: u32, _: bool,
    ) {
        Transfer::linear(to, from, len)?.start(after.get(count as usize), done)
    }

    fn hsa_amd_memory_async_copy_rect(
        to: &Pitched, to_offset: &[u32; 3], from: &Pitched, from_offset: &[u32; 3], size: &[u32; 3],
        _: Agent, _: u32, count: u32, after: Array<Signal>, done: Signal,
    ) {
        let to = to.at(to_offset.map(u64::from));
        let from = from.at(from_offset.map(u64::from));
        Transfer::new(to, from, size.map(u64::from))?.start(after.get(count as usize), done)
    }

    fn hsa_amd_memory_copy_engine_status(_: Agent, _: Agent, free_engines: Out<u32>) {
        free_engines.set(0b11)
    }

    fn hsa_amd_memory_get_preferred_copy_engine(_: Agent, _: Agent, engines: Out<u32>) {
        engines.set(0)
    }
}
