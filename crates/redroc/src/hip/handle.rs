//! The one way in which a ROCm handle is owned.

use redroc_sys::LoadError;
use redroc_sys::hip::hipError_t;

use super::stream::outside_callback;

type Destroy<T> = unsafe fn(*mut T) -> Result<hipError_t, LoadError>;

/// A handle that is destroyed on drop, unless it is only borrowed.
#[derive(Debug)]
pub(crate) struct Handle<T: 'static> {
    raw: *mut T,
    destroy: Option<Destroy<T>>,
}

// SAFETY: HIP's handles belong to the process, and its calls may be made from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// # Safety
    ///
    /// `raw` must be a live handle that `destroy` ends, and that nothing else will end.
    pub unsafe fn owned(raw: *mut T, destroy: Destroy<T>) -> Self {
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

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        let address = self.raw.expose_provenance();
        // A failure means that the GPU has faulted, which every other call reports too.
        // SAFETY: `owned` was promised this handle, and its owner is gone.
        outside_callback(move || drop(unsafe { destroy(std::ptr::with_exposed_provenance_mut(address)) }));
    }
}
