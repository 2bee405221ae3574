//! Uploads that do not wait for the GPU.
//!
//! A model makes small tensors between its kernels: token numbers, masks, constants. Waiting for each
//! copy would empty the GPU's queue. So they go through a ring of pinned memory, and the host waits
//! only when it comes round.

use candle_kernels::Stream;
use parking_lot::Mutex;
use redroc::hip::{DevicePtr, HipHostSlice, HipSlice};

use super::Result;

const RING_BYTES: usize = 1 << 20;
const LARGEST_UPLOAD: usize = RING_BYTES / 4;
/// Each upload starts on a cache line of its own.
const ALIGNMENT: usize = 128;

struct Ring {
    memory: HipHostSlice<u8>,
    /// No copy that is in flight reads from here on.
    used: usize,
}

/// Made at the first small upload. It serves one stream.
#[derive(Default)]
pub(super) struct Staging(Mutex<Option<Ring>>);

impl Staging {
    pub fn upload(&self, owner: &Stream, src: &[u8], dst: &mut HipSlice<u8>) -> Result<()> {
        if src.len() > LARGEST_UPLOAD {
            return Ok(owner.wait(|stream| stream.memcpy_htod(src, dst))?);
        }
        let stream = owner.hip();
        let mut ring = self.0.lock();
        let ring = match &mut *ring {
            Some(ring) => ring,
            none => none.insert(Ring { memory: stream.alloc_pinned(RING_BYTES)?, used: 0 }),
        };
        if ring.used + src.len() > RING_BYTES {
            owner.wait(|stream| stream.synchronize())?;
            ring.used = 0;
        }
        let place = ring.memory.slice(ring.used..ring.used + src.len())?;
        ring.used += src.len().next_multiple_of(ALIGNMENT);
        // SAFETY: the host reaches pinned memory at the same address, and nothing else uses this part.
        unsafe { place.device_ptr(stream)?.as_ptr::<u8>().copy_from_nonoverlapping(src.as_ptr(), src.len()) };
        Ok(stream.memcpy_dtod(&place, dst)?)
    }
}
