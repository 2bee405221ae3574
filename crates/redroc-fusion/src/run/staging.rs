//! Uploads small tensors without waiting for the GPU.
//!
//! A model makes small tensors between its kernels: token numbers, masks, constants. An ordinary upload waits for the
//! stream, which would empty the GPU's queue each time. So a small upload is first copied into a ring buffer of pinned
//! host memory, and the GPU reads it from there when its turn comes. The memory is coherent, since a copy from
//! other pinned memory makes HIP flush the GPU's caches.
//!
//! The ring is filled from its start to its end. The host waits for the stream only when the ring is
//! full, after which all of it is free again.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DevicePtr, HipHostSlice, HipSlice, HipStream};

// Any size is correct: a larger ring pins more of the host's memory, and a smaller one makes the host wait more often.
const RING_BYTES: usize = 1 << 20;
/// A larger upload bypasses the ring, and waits.
/// With a quarter of the ring as the limit, at least four uploads fit between two waits.
const MAX_STAGED_BYTES: usize = RING_BYTES / 4;
/// Each upload starts on a cache line of its own.
const ALIGNMENT: usize = 128;

struct Ring {
    memory: HipHostSlice<u8>,
    /// Where the next upload goes. Copies that are in flight read only below this offset.
    next_offset: usize,
}

impl Ring {
    fn new(hip: &Arc<HipStream>) -> Result<Self> {
        Ok(Self { memory: hip.__alloc_coherent(RING_BYTES)?, next_offset: 0 })
    }
}

/// The ring buffer of one stream.
#[derive(Default)]
pub(crate) struct Staging {
    /// Allocated at the first small upload.
    ring: Option<Ring>,
}

impl Staging {
    /// Whether an upload is small enough for the ring.
    pub fn takes(src: &[u8]) -> bool {
        src.len() <= MAX_STAGED_BYTES
    }

    /// Enqueues a copy of `src`, which the ring [takes](Self::takes), to `dst`. Every call must pass the same stream,
    /// and `wait` must wait for it.
    pub fn upload(
        &mut self,
        hip: &Arc<HipStream>,
        src: &[u8],
        dst: &mut HipSlice<u8>,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ring = match &mut self.ring {
            Some(ring) => ring,
            none => none.insert(Ring::new(hip)?),
        };
        if ring.next_offset + src.len() > RING_BYTES {
            wait()?;
            ring.next_offset = 0;
        }

        let slot = ring.memory.slice(ring.next_offset..ring.next_offset + src.len())?;
        ring.next_offset += src.len().next_multiple_of(ALIGNMENT);
        let slot_start = slot.device_ptr(hip)?.as_ptr::<u8>();
        // SAFETY: the host reaches pinned memory at the same address as the GPU, and no copy in flight reads this slot.
        unsafe { slot_start.copy_from_nonoverlapping(src.as_ptr(), src.len()) };
        // The GPU can read pinned memory, so this counts as a device copy, which is only enqueued.
        hip.memcpy_dtod(&slot, dst)
    }
}

#[cfg(test)]
mod tests {
    use redroc::hip::HipContext;
    use redroc::sys::hip::{hipHostGetFlags, hipHostMallocMapped};

    use super::*;

    #[test]
    fn the_ring_is_coherent_memory() {
        let hip = HipContext::new(0).unwrap().new_stream().unwrap();
        let ring = Ring::new(&hip).unwrap();
        let start = ring.memory.read().unwrap().as_ptr();
        let mut flags = 0;
        // SAFETY: the address is that of a live allocation from `hipHostMalloc`.
        unsafe { hipHostGetFlags(&mut flags, start.cast_mut().cast()) }.unwrap();
        // This flag makes HIP's host memory coherent.
        assert_ne!(flags & hipHostMallocMapped, 0);
    }
}
