//! What the wrappers of the maths libraries, such as `blas` and `fft`, need of a stream and its buffers.
//!
//! A wrapper owns its library's handle through a [`StreamBound`], which ties the handle to one stream. A public method
//! runs as a [`routine`](HipStream::routine), checks its arguments with [`check`], and makes each library call inside
//! [`submit`](HipStream::submit), which orders the buffers and locks the stream.

pub(crate) mod check;
#[cfg(any(feature = "rand", feature = "solver", feature = "sparse"))]
pub(crate) mod embedded_code;
#[cfg(feature = "rtc")]
pub(crate) mod own_kernels;
#[cfg(any(feature = "blas", feature = "sparse"))]
pub(crate) mod scaling;
mod stream_bound;
#[cfg(any(feature = "blas", feature = "blaslt"))]
pub(crate) mod tensile;

use std::any::Any;
use std::sync::{Arc, LazyLock};

use redroc_sys::LoadError;
use smallvec::SmallVec;
pub(crate) use stream_bound::StreamBound;

use super::call::{check_may_use_gpu, forget_last_error};
pub(crate) use super::memory::{Span, prepare_library_retry};
use super::stream::outside_all_captures;
use super::{HipStream, HipView, release};
use crate::Result;

/// What an error calls a library call that is refused during a *capture*, when the stream records its work into a graph
/// in place of running it.
const LIBRARY_CALL: &str = "calling a maths library";

/// Calls a function that makes a handle through its first argument, and owns the result. It needs an
/// `unsafe` block around it.
///
/// The form is `create!(library::create(other, arguments), destroy)`. Write `destroy unless_faulted` for a destructor
/// that frees device memory; see [`unless_faulted`].
macro_rules! create {
    ($library:ident::$create:ident $arguments:tt, $destroy:ident) => {
        create!(@own $library $create $arguments, |raw| redroc_sys::$library::$destroy(raw))
    };
    ($library:ident::$create:ident $arguments:tt, $destroy:ident unless_faulted) => {
        create!(@own $library $create $arguments, |raw| {
            $crate::hip::library::unless_faulted(|| redroc_sys::$library::$destroy(raw))
        })
    };
    (@own $library:ident $create:ident ($($argument:expr),*), $destroy:expr) => {
        get!(|new| $library::$create(new, $($argument),*)).map(|new| $crate::hip::handle::Handle::owned(new, $destroy))
    };
}
pub(crate) use create;

impl<'a, T> HipView<'a, T> {
    /// The view's bytes, to list among the buffers of [`HipStream::submit`].
    pub(crate) fn span(&self) -> Span<'a> {
        self.span
    }

    /// A pointer to the first element, as whichever type the C function declares. It is null only for an empty view.
    pub(crate) fn raw<U>(&self) -> *mut U {
        self.span.pointer().cast()
    }
}

/// Runs a handle's destructor if HIP still works. Libraries abort when they cannot free their memory, so after a
/// fault the handle is leaked.
pub(crate) fn unless_faulted<S: Default>(destroy: impl FnOnce() -> Result<S, LoadError>) -> Result<S, LoadError> {
    // After a fault every HIP call returns an error, so a cheap one serves as the test.
    // SAFETY: the only argument is the result's place.
    let hip_works = unsafe { get!(|device| hip::hipGetDevice(device)) }.is_ok();
    if hip_works { destroy() } else { Ok(S::default()) }
}

/// Runs steps that wait for whole GPUs, which HIP refuses to do while any stream captures.
pub(crate) fn with_whole_gpu_waits(steps: impl FnOnce() -> Result<()>) -> Result<()> {
    outside_all_captures("waiting for whole GPUs", steps)
}

impl HipStream {
    /// Drops a reference to a handle whose destructor may free memory on this stream.
    ///
    /// A capture would record that free. So during a capture the stream holds the handle, and drops it afterwards.
    pub(crate) fn retire(self: &Arc<Self>, handle: Arc<impl Any + Send + Sync>) {
        let stream = self.clone();
        // This runs at once, or on another thread if this one is in a stream callback, where HIP must not be called.
        release::now_or_later(move || {
            let mut handle = Some(handle);
            // Dropping the handle inside keeps a capture from beginning between the check and the destructor.
            let _ = stream.outside_capture(LIBRARY_CALL, || {
                handle = None;
                Ok(())
            });
            // The handle is still here if the closure did not run, as during a capture.
            if let Some(handle) = handle
                && let Ok(mut queue) = stream.lock()
            {
                queue.hold_on_stream(handle);
            }
        });
    }

    /// Runs a public method of several steps, and starts each of its errors with its name.
    ///
    /// It is refused during a capture, and no capture can begin meanwhile. A capture would record some steps without
    /// running them, such as the zeroing of a buffer that the library then reads.
    #[inline]
    pub(crate) fn routine<R>(&self, name: &str, steps: impl FnOnce() -> Result<R>) -> Result<R> {
        let steps = || {
            // Some libraries would take an old failure of other code for that of their own launch.
            forget_last_error();
            steps()
        };
        check::named(name, || self.outside_capture(LIBRARY_CALL, steps))
    }

    /// Like [`submit`](Self::submit), for a call whose enqueued work needs no handle to be kept alive.
    pub(crate) fn submit_without_owner<R>(
        self: &Arc<Self>,
        buffers: &[Span],
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        static NOTHING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
        self.submit(&NOTHING, buffers, call)
    }

    /// Makes a library call that enqueues work on these buffers, on this stream.
    ///
    /// The buffers must be within this GPU's reach, and the stream is ordered after their earlier
    /// work. `call` runs with this GPU current and the stream locked, so a handle that is bound to
    /// the stream is never used by two threads at once; it must not use this crate's stream or
    /// buffer methods, nor drop a buffer.
    ///
    /// `owner` is kept until the work is done. It must hold nothing of the user's, since it may be dropped under a
    /// lock.
    ///
    /// It is refused during a capture, since the libraries allocate and wait as they please.
    #[inline]
    pub(crate) fn submit<R>(
        self: &Arc<Self>,
        owner: &Arc<impl Any + Send + Sync>,
        buffers: &[Span],
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        // The 8 is arbitrary, and is no limit: further buffers go on the heap.
        let blocks: SmallVec<[_; 8]> = buffers.iter().map(|span| span.block).collect();
        for block in &blocks {
            block.check_reachable(self.context())?;
        }
        check_may_use_gpu()?;

        // The library allocates for itself, so the allocator's cache must leave it room.
        // A call without buffers makes a handle or a plan. Those are rare, and are the likeliest to allocate.
        if buffers.is_empty() {
            // 0 is the size of our own next allocation: there is none.
            self.context().leave_room_for(0);
        } else {
            self.context().leave_room_periodically();
        }

        // `claim` orders the stream after other streams' work on the blocks, and gives its lock, which is kept until
        // `call` has returned. During a capture it fails before it adds any wait.
        let mut queue = self.claim(&blocks)?;
        queue.refuse_in_capture(LIBRARY_CALL)?;
        queue.hold(owner);
        self.context().bind_to_thread()?;
        call()
    }
}
