//! The HIP runtime: devices, streams, memory and kernel launches.
//!
//! ```
//! use redroc::hip::HipContext;
//!
//! let context = HipContext::new(0)?;
//! let (first, second) = (context.default_stream(), context.new_stream()?);
//!
//! let mut numbers = first.clone_htod(&[1, 2, 3, 4])?;
//! // The second stream waits for the first by itself.
//! second.fill(&mut numbers.slice_mut(2..)?, 9)?;
//! assert_eq!(first.clone_dtoh(&numbers)?, [1, 2, 9, 9]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! # Ordering
//!
//! Work on one buffer happens in the order in which it was asked for, on whichever streams and
//! threads, and a buffer may be dropped at any time. Each buffer remembers its last stream, and an
//! event is recorded only when it moves to another.
//!
//! # Elements
//!
//! A buffer holds any [`Pod`] type, since a kernel may leave any bits in it. For a struct of your
//! own, derive `Pod` with `bytemuck`.
//!
//! # Faults
//!
//! After a kernel faults, HIP 7 fails every call in the process with [`ErrorKind::Fault`]. HIP 5
//! and 6 abort the process instead, and so does HIP 7 on Linux if core dumps are on (`ulimit -c` is
//! above 0). A Rust kernel's panic is an error of the same kind on every release and at any limit,
//! which the next synchronisation reports once, and the GPU stays usable.
//!
//! # Common errors
//!
//! Every function that uses a GPU may return these, beside the errors that its own documentation lists.
//!
//! | Kind | When |
//! | --- | --- |
//! | [`ErrorKind::Fault`] | A kernel has faulted. |
//! | [`ErrorKind::InvalidArgument`] | The call is made inside a [stream callback](HipStream::add_callback). |
//! | [`ErrorKind::Unavailable`] | HIP is missing, the process is exiting, or it was forked after a GPU was opened. |
//! | [`ErrorKind::Unsupported`] | This release of HIP lacks the function. |
//! | [`ErrorKind::Other`] | HIP fails for another reason, which [`Error::status`](crate::Error::status) gives. |
//!
//! A call that takes buffers also fails with [`ErrorKind::InvalidArgument`] if a buffer would have to move to or from
//! a stream that is [capturing](HipStream::capture).
//!
//! [`ErrorKind::Fault`]: crate::ErrorKind::Fault
//! [`ErrorKind::InvalidArgument`]: crate::ErrorKind::InvalidArgument
//! [`ErrorKind::Other`]: crate::ErrorKind::Other
//! [`ErrorKind::Unavailable`]: crate::ErrorKind::Unavailable
//! [`ErrorKind::Unsupported`]: crate::ErrorKind::Unsupported

// The modules, from the bottom up:
//
// - `callback_flag` and `lock` use nothing else here.
// - `process`, `call`, `release`, `handle` and `loading` say when and how ROCm may be called.
// - `context`, `stream`, `memory` and `kernel` are the public types.
// - `library` is what the maths libraries build on.

#[macro_use]
pub(crate) mod call;

mod callback_flag;
mod context;
pub(crate) mod handle;
#[cfg(doctest)]
mod impossible;
mod kernel;
#[cfg(any(
    feature = "blas",
    feature = "blaslt",
    feature = "fft",
    feature = "rand",
    feature = "sparse",
    feature = "dnn"
))]
#[allow(dead_code, unused_imports, reason = "each library uses a part")]
pub(crate) mod library;
pub(crate) mod loading;
pub(crate) mod lock;
mod memory;
pub(crate) mod process;
mod properties;
mod release;
mod stream;
mod target_machine;
pub(crate) mod temporary_folder;

pub use bytemuck::{NoUninit, Pod};
pub use context::{HipContext, MemoryInfo, Version, device_count, is_available, version};
#[doc(hidden)]
pub use kernel::{Fault as __Fault, embedded as __embedded};
pub use kernel::{HipFunction, HipModule, KernelArg, LaunchArgs, LaunchConfig};
pub use memory::{
    AllocatorStats, Copy2d, DeviceAddress, DevicePtr, DevicePtrMut, HipHostSlice, HipMemPool, HipSlice, HipView,
    HipViewMut, HostRead, HostWrite, Rows,
};
#[doc(hidden)]
pub use process::refuse_after_fork as __refuse_after_fork;
pub use properties::DeviceProperties;
pub use stream::{HipEvent, HipGraph, HipStream, Pending, Priority};

// Fails to compile if a public type stops being `Send` or `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(HipContext, HipStream, HipEvent, HipGraph, HipModule, HipFunction, HipMemPool)>();
    shareable::<(HipSlice<u8>, HipView<u8>, HipViewMut<u8>, HipHostSlice<u8>, Pending<u8>, crate::Error)>();
};
