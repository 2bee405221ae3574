//! Memory that GPUs use, and moving data in and out of it.

mod allocator;
mod block;
mod copy;
mod fill;
mod host;
mod pool;
mod rows;
mod slice;
mod view;

pub use allocator::AllocatorStats;
pub(super) use allocator::Allocators;
pub(crate) use allocator::prepare_library_retry;
pub(super) use block::Block;
pub use host::{HipHostSlice, HostRead, HostWrite};
pub use pool::HipMemPool;
pub use rows::{Copy2d, Rows};
pub use slice::HipSlice;
#[allow(unused_imports, reason = "only the maths libraries name it")]
pub(crate) use view::Span;
pub use view::{DeviceAddress, DevicePtr, DevicePtrMut, HipView, HipViewMut};
