//! What the maths libraries need of a stream and its buffers.

mod bound;
pub(crate) mod check;
#[cfg(feature = "rtc")]
pub(crate) mod own_kernels;
#[cfg(any(feature = "blas", feature = "sparse"))]
pub(crate) mod scaling;

use std::any::Any;
use std::sync::{Arc, LazyLock};

pub(crate) use bound::Bound;
use redroc_sys::LoadError;
use smallvec::SmallVec;

use super::call::forget_last_error;
pub(crate) use super::memory::{Span, prepare_library_retry};
use super::stream::{outside_all_captures, outside_callback, refuse_in_callback};
use super::{HipStream, HipView};
use crate::Result;

const CALLING: &str = "calling a maths library";

/// Calls a function that makes a handle through its first argument, and owns the result. It needs an
/// `unsafe` block around it. `unless_faulted` marks a destructor that frees device memory.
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
    /// Its bytes, to name in [`HipStream::submit`].
    pub(crate) fn span(&self) -> Span<'a> {
        self.span
    }

    /// Its first element, as whichever type the C function declares. Null only if it is empty.
    pub(crate) fn raw<U>(&self) -> *mut U {
        self.span.pointer().cast()
    }
}

/// Ends a handle if HIP still works. Libraries abort when they cannot free their memory, so after a
/// fault it is leaked.
pub(crate) fn unless_faulted<S: Default>(destroy: impl FnOnce() -> Result<S, LoadError>) -> Result<S, LoadError> {
    // SAFETY: the only argument is the result's place.
    if unsafe { get!(|device| hip::hipGetDevice(device)) }.is_ok() { destroy() } else { Ok(S::default()) }
}

/// Runs steps that wait for whole GPUs, which HIP refuses to do while any stream captures.
pub(crate) fn across_gpus(steps: impl FnOnce() -> Result<()>) -> Result<()> {
    outside_all_captures("waiting for whole GPUs", steps)
}

impl HipStream {
    /// Lets go of a handle that may free its memory on this stream: now, or after the open capture.
    pub(crate) fn retire(self: &Arc<Self>, handle: Arc<impl Any + Send + Sync>) {
        let stream = self.clone();
        outside_callback(move || {
            let mut handle = Some(handle);
            // No capture can begin between the question and the handle's end.
            let _ = stream.outside_capture(CALLING, || {
                handle = None;
                Ok(())
            });
            if let Some(handle) = handle
                && let Ok(mut queue) = stream.lock()
            {
                queue.keep(handle);
            }
        });
    }

    /// Runs a public method of several steps, and starts each of its errors with its name.
    ///
    /// A capture must record none of the steps, such as the zeroing of what a library will read.
    #[inline]
    pub(crate) fn routine<R>(&self, name: &str, steps: impl FnOnce() -> Result<R>) -> Result<R> {
        let steps = || {
            // Some libraries would take an old failure of other code for that of their own launch.
            forget_last_error();
            steps()
        };
        check::named(name, || self.outside_capture(CALLING, steps))
    }

    /// Like [`submit`](Self::submit), for a call that leaves no work that needs a handle.
    pub(crate) fn exclusively<R>(self: &Arc<Self>, buffers: &[Span], call: impl FnOnce() -> Result<R>) -> Result<R> {
        static NOTHING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
        self.submit(&NOTHING, buffers, call)
    }

    /// Makes a library call that enqueues work on these buffers, on this stream.
    ///
    /// The buffers must be within this GPU's reach, and the stream is ordered after their earlier
    /// work. `call` runs with this GPU current and the stream locked, so a handle that is bound to
    /// the stream is never used by two threads at once; it must not use this crate's stream or
    /// buffer methods, nor drop a buffer. `owner` is kept until the work is done.
    ///
    /// It is refused during a capture, since the libraries allocate and wait as they please.
    #[inline]
    pub(crate) fn submit<R>(
        self: &Arc<Self>,
        owner: &Arc<impl Any + Send + Sync>,
        buffers: &[Span],
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let blocks: SmallVec<[_; 8]> = buffers.iter().map(|span| span.block).collect();
        blocks.iter().try_for_each(|block| block.check_reachable(self.context()))?;
        refuse_in_callback()?;
        // A call without buffers makes a handle or a plan. Those are rare, and are the likeliest to allocate.
        if buffers.is_empty() {
            self.context().leave_room_for(0);
        } else {
            self.context().leave_room_periodically();
        }
        let mut queue = self.claim(&blocks)?;
        queue.refuse_in_capture(CALLING)?;
        queue.hold(owner);
        self.context().bind_to_thread()?;
        call()
    }
}
