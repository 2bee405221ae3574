//! Owns ROCm's raw handles, such as streams, events, modules and the maths libraries' descriptors.
//!
//! [`Handle`] pairs the raw pointer with the C function that destroys it. It calls that function only where ROCm may
//! be called: not inside a stream callback, in a forked child or once the process is exiting.

use super::process::CallInProgress;
use super::release;

/// A function of `redroc-sys` that destroys a handle and returns the status `S`.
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
    /// Takes ownership of a handle.
    ///
    /// # Safety
    ///
    /// `raw` must be a live handle of the kind that `destroy` takes, and nothing else may destroy it.
    pub unsafe fn owned(raw: *mut T, destroy: Destroy<T, S>) -> Self {
        Self { raw, destroy: Some(destroy) }
    }

    /// Wraps a handle that something else destroys.
    ///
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
        // A raw pointer is not `Send`, so the closure carries the address.
        let address = self.raw.expose_provenance();
        // A failure means that the GPU has faulted, which every other call reports too.
        // `now_or_later` moves the call to another thread if this one is in a callback. `begin` fails once the process
        // is exiting, and the handle is then leaked.
        release::now_or_later(move || {
            if let Ok(_in_progress) = CallInProgress::begin() {
                // SAFETY: `owned` was promised this handle, and its owner is gone.
                let _ = unsafe { destroy(std::ptr::with_exposed_provenance_mut(address)) };
            }
        });
    }
}
