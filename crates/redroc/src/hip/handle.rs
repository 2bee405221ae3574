//! The one way in which a ROCm handle is owned.

use super::process::CallInProgress;
use super::stream::outside_callback;

type Destroy<T, S> = unsafe fn(*mut T) -> Result<S, redroc_sys::LoadError>;

/// A handle that is destroyed on drop, unless it is only borrowed. `S` is its library's status.
#[derive(Debug)]
pub(crate) struct Handle<T: 'static, S: 'static = redroc_sys::hip::hipError_t> {
    raw: *mut T,
    destroy: Option<Destroy<T, S>>,
}

// SAFETY: handles belong to the process. Where a library forbids two calls at once, the owner locks.
unsafe impl<T, S> Send for Handle<T, S> {}
// SAFETY: as above.
unsafe impl<T, S> Sync for Handle<T, S> {}

impl<T, S> Handle<T, S> {
    /// # Safety
    ///
    /// `raw` must be a live handle that `destroy` ends, and that nothing else will end.
    pub unsafe fn owned(raw: *mut T, destroy: Destroy<T, S>) -> Self {
        Self { raw, destroy: Some(destroy) }
    }

    /// # Safety
    ///
    /// `raw` must outlive the result.
    pub unsafe fn borrowed(raw: *mut T) -> Self {
        Self { raw, destroy: None }
    }

    #[inline]
    pub fn raw(&self) -> *mut T {
        self.raw
    }
}

impl<T, S> Drop for Handle<T, S> {
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        let address = self.raw.expose_provenance();
        // A failure means that the GPU has faulted, which every other call reports too.
        outside_callback(move || {
            if let Ok(_in_progress) = CallInProgress::begin() {
                // SAFETY: `owned` was promised this handle, and its owner is gone.
                let _ = unsafe { destroy(std::ptr::with_exposed_provenance_mut(address)) };
            }
        });
    }
}
