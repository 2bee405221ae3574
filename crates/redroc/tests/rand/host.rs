//! Wraps rocRAND's generator for the CPU, as a reference for the GPU's random numbers. It is driven through the raw
//! bindings, with no part of the safe API.

use bytemuck::Pod;
use redroc::sys::LoadError;
use redroc::sys::rocrand::*;

/// What a raw rocRAND call returns.
pub type Outcome = Result<rocrand_status, LoadError>;

/// Asserts that a raw call was found and succeeded.
#[track_caller]
pub fn succeeds(outcome: Outcome) {
    assert_eq!(outcome.unwrap(), rocrand_status::ROCRAND_STATUS_SUCCESS);
}

/// Owns a generator that runs on the CPU.
pub struct Host(pub rocrand_generator);

impl Host {
    /// `None` on ROCm 5.7, which has no such generator.
    pub fn new(kind: rocrand_rng_type) -> Option<Self> {
        let mut raw = std::ptr::null_mut();
        let outcome = unsafe { rocrand_create_generator_host_blocking(&mut raw, kind) };
        if redroc::hip::version().unwrap().major < 6 {
            assert!(outcome.unwrap_err().is_missing_symbol());
            return None;
        }
        succeeds(outcome);
        Some(Self(raw))
    }

    /// What `fill` writes to `len` elements that start `skip` after an aligned address.
    pub fn draw<T: Pod>(
        &self,
        skip: usize,
        len: usize,
        fill: impl FnOnce(rocrand_generator, *mut T) -> Outcome,
    ) -> Vec<T> {
        const ALIGNMENT: usize = 256;
        let mut storage = vec![T::zeroed(); ALIGNMENT + skip + len];
        let start = storage.as_ptr().align_offset(ALIGNMENT) + skip;
        succeeds(fill(self.0, storage[start..].as_mut_ptr()));
        storage[start..][..len].to_vec()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        succeeds(unsafe { rocrand_destroy_generator(self.0) });
    }
}
