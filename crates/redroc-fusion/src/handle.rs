//! Addresses for memory that may never exist.
//!
//! A framework computes with addresses, so a buffer needs one before it is known whether it needs memory. A *handle*
//! is such an address. Its top bit is set, as in no real address, and adding to it moves within the buffer:
//!
//! ```text
//! | 1 | the buffer's number: 24 bits | the offset in bytes: 39 bits |
//! ```

use redroc::hip::DeviceAddress;

const TAG: usize = 1 << 63;
const OFFSET_BITS: u32 = 39;

/// The most buffers that can be alive at once.
pub(crate) const MAX_BUFFERS: usize = TAG >> OFFSET_BITS;
/// A buffer must be smaller than this, so that the address of its end is still its own.
pub(crate) const MAX_BYTES: usize = 1 << OFFSET_BITS;

/// A place in one of a queue's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle {
    pub buffer: usize,
    pub offset: usize,
}

impl Handle {
    /// Gives `None` for a real address.
    #[inline]
    pub fn decode(DeviceAddress(address): DeviceAddress) -> Option<Self> {
        (address & TAG != 0).then_some(Self { buffer: (address & !TAG) >> OFFSET_BITS, offset: address % MAX_BYTES })
    }

    #[inline]
    pub fn encode(self) -> DeviceAddress {
        DeviceAddress(TAG | (self.buffer << OFFSET_BITS) | self.offset)
    }
}
