//! The caller's half of a queue: the table of buffers, and the log of what has been asked for.
//!
//! This is all that a deferred call touches, so it does as little as it can. It checks each operand against its buffer,
//! which keeps the later stages within bounds. The log is in order, so a freed buffer's number can be used again at
//! once.

use std::collections::BTreeMap;

use redroc::hip::DeviceAddress;
use redroc::{Error, ErrorKind, Result};
use redroc_ops::__invalid as invalid;

use super::log::{Event, Log};
use crate::handle::{Handle, MAX_BUFFERS};
use crate::{Kind, Operation};

#[derive(Clone, Copy, Debug)]
struct Slot {
    bytes: usize,
    /// The real address, once the buffer is pinned.
    pinned_at: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum WorkerState {
    #[default]
    NotStarted,
    Awake,
    Asleep,
    /// The queue is gone, and the worker is to end.
    Dismissed,
}

#[derive(Debug, Default)]
pub(super) struct Recorder {
    slots: Vec<Option<Slot>>,
    free_slots: Vec<usize>,
    /// The pinned buffers, by their real addresses.
    pinned: BTreeMap<usize, usize>,
    pub log: Log,
    pub worker: WorkerState,
    /// Whether every operation runs at once.
    pub is_eager: bool,
}

impl Recorder {
    #[inline]
    pub fn alloc(&mut self, bytes: usize) -> Result<Handle> {
        let buffer = match self.free_slots.pop() {
            Some(buffer) => buffer,
            None if self.slots.len() < MAX_BUFFERS => {
                self.slots.push(None);
                self.slots.len() - 1
            }
            None => {
                return Err(Error::new(ErrorKind::OutOfMemory, format!("cannot allocate over {MAX_BUFFERS} buffers")));
            }
        };
        self.slots[buffer] = Some(Slot { bytes, pinned_at: None });
        self.log.push(Event::Alloc { buffer, bytes });
        Ok(Handle { buffer, offset: 0 })
    }

    /// Does nothing for a buffer that is not allocated.
    #[inline]
    pub fn free(&mut self, buffer: usize) {
        let Some(slot) = self.slots.get_mut(buffer).and_then(Option::take) else { return };
        if let Some(address) = slot.pinned_at {
            self.pinned.remove(&address);
        }
        self.free_slots.push(buffer);
        self.log.push(Event::Free { buffer });
    }

    #[inline]
    fn slot(&self, handle: Handle) -> Result<Slot> {
        self.slots.get(handle.buffer).copied().flatten().ok_or_else(|| invalid("the address is of no live buffer"))
    }

    /// The buffer that has `bytes` from an address on, or `None` for a real address that is in no buffer.
    #[inline]
    pub fn locate(&self, address: DeviceAddress, bytes: usize) -> Result<Option<Handle>> {
        let Some(handle) = Handle::decode(address).or_else(|| self.locate_pinned(address.0)) else { return Ok(None) };
        let room = self.slot(handle)?.bytes.checked_sub(handle.offset);
        if room.is_none_or(|room| room < bytes) {
            return Err(invalid(format_args!(
                "an operand spans {bytes} bytes, but its buffer has {}",
                room.unwrap_or(0)
            )));
        }
        Ok(Some(handle))
    }

    fn locate_pinned(&self, address: usize) -> Option<Handle> {
        let (&start, &buffer) = self.pinned.range(..=address).next_back()?;
        let offset = address - start;
        (offset < self.slots[buffer]?.bytes).then_some(Handle { buffer, offset })
    }

    /// Gives a regular operation's operands their handles, and says whether it can be deferred.
    #[inline]
    pub fn prepare(&self, operation: &mut Operation) -> Result<bool> {
        for operand in operation.inputs.iter_mut().chain([&mut operation.output]) {
            let Some(handle) = self.locate(operand.address, operand.span())? else { return Ok(false) };
            operand.address = handle.encode();
        }
        let output = &operation.output;
        let Some(handle) = Handle::decode(output.address) else { return Ok(false) };
        let slot = self.slot(handle)?;
        let fills_buffer = output.layout.is_contiguous() && output.layout.len() * output.dtype.size() == slot.bytes;
        Ok(slot.pinned_at.is_none() && (fills_buffer || matches!(operation.kind, Kind::Copy)))
    }

    /// The real address of a place in a buffer that is pinned.
    #[inline]
    pub fn pinned_address(&self, handle: Handle) -> Result<Option<DeviceAddress>> {
        Ok(self.slot(handle)?.pinned_at.map(|start| DeviceAddress(start + handle.offset)))
    }

    pub fn pin(&mut self, buffer: usize, DeviceAddress(start): DeviceAddress) {
        let Some(slot) = &mut self.slots[buffer] else { return };
        slot.pinned_at = Some(start);
        // Every empty buffer has the same address, and nothing lies within it.
        if slot.bytes > 0 {
            self.pinned.insert(start, buffer);
        }
    }
}
