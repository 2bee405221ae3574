//! The buffers that GPUs use, and the copies and fills that move data in and out of them.
//!
//! ```text
//! HipSlice, HipHostSlice    own a Block, and give it an element type and a length
//! HipView, HipViewMut       borrow a Span of a Block
//! Block                     one buffer's memory, with the stream that last used it
//! allocator, pool           where a Block's memory comes from
//! ```
//!
//! Calls take any of the four buffer types through [`DevicePtr`] and [`DevicePtrMut`]. The transfers are methods of
//! the stream, in `copy`, `rows` and `fill`.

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
pub(super) use allocator::allocate_coherent;
pub(crate) use allocator::prepare_library_retry;
pub(super) use block::Block;
pub use host::{HipHostSlice, HostRead, HostWrite};
pub use pool::HipMemPool;
pub use rows::{Copy2d, Rows};
pub use slice::HipSlice;
#[allow(unused_imports, reason = "only the maths libraries name it")]
pub(crate) use view::Span;
pub use view::{DeviceAddress, DevicePtr, DevicePtrMut, HipView, HipViewMut};
