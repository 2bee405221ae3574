//! Temporary GPU memory, for a tensor operation that takes more than one kernel.
//!
//! A workspace is allocated on the operation's stream, and may be dropped as soon as the kernels are enqueued:
//! `redroc` orders any reuse of the memory after them.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DevicePtr, HipSlice, HipStream};

use crate::tensor::Pointer;
use crate::{DType, Layout, Tensor, TensorMut, invalid};

/// Memory for what one kernel of an operation leaves for the next.
///
/// A kernel must clamp or check any offset that it reads from a workspace, because the contents may be garbage.
/// If another thread ends a graph capture between the two launches, the first kernel goes into the graph and
/// has not run when the second does.
pub(crate) struct Workspace(HipSlice<u8>);

impl Workspace {
    /// Uninitialised room for `len` items of `size` bytes. Kernels must write each item before they read it.
    pub fn new(stream: &Arc<HipStream>, len: usize, size: usize) -> Result<Self> {
        let bytes = len.checked_mul(size).ok_or_else(|| invalid(format_args!("no buffer holds {len}×{size} bytes")))?;
        // SAFETY: only this crate's kernels see the memory, and they write it first.
        unsafe { stream.alloc(bytes) }.map(Self)
    }

    /// A row-major copy of a tensor, and the copy's layout.
    pub fn copy_of(stream: &Arc<HipStream>, x: &Tensor) -> Result<(Self, Layout)> {
        let mut copy = Self::new(stream, x.layout().len(), x.dtype().size())?;
        let layout = Layout::contiguous(x.shape())?;
        crate::copy(stream, x, &mut copy.tensor_mut(x.dtype(), layout.clone())?)?;
        Ok((copy, layout))
    }

    pub fn pointer(&self) -> Pointer<'_> {
        Pointer::Tracked(self.0.as_view())
    }

    /// The pointer to a workspace that a kernel may do without, or null.
    pub fn pointer_or_null(workspace: Option<&Self>) -> Pointer<'_> {
        workspace.map_or(Pointer::NULL, Self::pointer)
    }

    pub fn tensor(&self, dtype: DType, layout: Layout) -> Result<Tensor<'_>> {
        Tensor::from_bytes(&self.0, dtype, layout)
    }

    pub fn tensor_mut(&mut self, dtype: DType, layout: Layout) -> Result<TensorMut<'_>> {
        TensorMut::from_bytes(&mut self.0, dtype, layout)
    }
}
