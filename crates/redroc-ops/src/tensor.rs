//! Buffers with an element type and a layout that was checked against them.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DeviceAddress, DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView, LaunchArgs};

use crate::kernel::Argument;
use crate::{DType, Element, Layout, ensure, invalid};

/// A place in GPU memory, as a kernel's argument.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pointer<'a> {
    /// In a buffer, which the launch is ordered with.
    Tracked(HipView<'a, u8>),
    Raw(DeviceAddress),
}

impl Pointer<'_> {
    pub const NULL: Self = Self::Raw(DeviceAddress::NULL);

    pub fn address(&self) -> usize {
        match self {
            Self::Tracked(view) => view.address().0,
            Self::Raw(address) => address.0,
        }
    }
}

impl Argument for Pointer<'_> {
    fn add_to<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
        match self {
            // Outputs too: `redroc` orders readers as it does writers, and a `TensorMut` has the only borrow.
            Self::Tracked(view) => launch.arg(view),
            Self::Raw(address) => launch.arg(address),
        };
    }
}

/// Elements in GPU memory, to read.
///
/// ```
/// use redroc_ops::{Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let (x, mut y) = (stream.clone_htod(&[1, 2, 3, 4])?, stream.alloc_zeros::<i32>(4)?);
/// let square = Layout::contiguous(&[2, 2])?;
/// let transposed = Tensor::new(&x, square.permute(&[1, 0])?)?;
/// redroc_ops::copy(&stream, &transposed, &mut TensorMut::new(&mut y, square)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [1, 3, 2, 4]);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    start: Pointer<'a>,
    dtype: DType,
    layout: Layout,
}

/// Elements in GPU memory, to write. No two share a place.
#[derive(Debug)]
pub struct TensorMut<'a>(pub(crate) Tensor<'a>);

impl<'a> Tensor<'a> {
    /// The elements that a layout picks from a buffer, which must hold them all.
    pub fn new<T: Element>(buffer: &'a impl DevicePtr<T>, layout: Layout) -> Result<Self> {
        Self::within(buffer.as_view().reinterpret()?, T::DTYPE, layout)
    }

    /// Like [`new`](Self::new), for a type that is known only when the program runs.
    pub fn from_bytes(bytes: &'a impl DevicePtr<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        Self::within(bytes.as_view(), dtype, layout)
    }

    fn within(bytes: HipView<'a, u8>, dtype: DType, layout: Layout) -> Result<Self> {
        let held = bytes.len() / dtype.size();
        let needed = layout.buffer_len();
        ensure!(
            needed <= held,
            "the buffer holds {held} elements of {dtype}, but the shape {:?} with strides {:?} at offset {} \
             needs {needed}",
            layout.shape(),
            layout.strides(),
            layout.offset()
        );
        Self::aligned(Pointer::Tracked(bytes), dtype, layout)
    }

    /// Elements in memory that another library owns. The address must be aligned for the type.
    ///
    /// # Safety
    ///
    /// The layout's elements must be in the memory of the GPU that operations run on. They must stay
    /// there until those operations have run, and the caller must order other work on them.
    pub unsafe fn from_raw(address: DeviceAddress, dtype: DType, layout: Layout) -> Result<Self> {
        let bytes = layout.buffer_len().checked_mul(dtype.size()).filter(|&bytes| bytes <= isize::MAX as usize);
        ensure!(bytes.is_some(), "no buffer holds {} elements of {dtype}", layout.buffer_len());
        Self::aligned(Pointer::Raw(address), dtype, layout)
    }

    fn aligned(start: Pointer<'a>, dtype: DType, layout: Layout) -> Result<Self> {
        ensure!(start.address().is_multiple_of(dtype.size()), "{:#x} is not aligned for {dtype}", start.address());
        Ok(Self { start, dtype, layout })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where its elements are.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The same buffer under a layout that was made from this one's.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        assert!(layout.buffer_len() <= self.layout.buffer_len(), "a derived layout reaches no further");
        Self { layout, ..*self }
    }

    /// The same bits, as integers.
    pub(crate) fn bits(&self) -> Self {
        Self { dtype: self.dtype.bits(), ..self.clone() }
    }

    /// To the element whose indices are all zero.
    pub(crate) fn pointer(&self) -> Pointer<'a> {
        self.pointer_at(0)
    }

    /// To the element that is so many places from that one.
    pub(crate) fn pointer_at(&self, places: isize) -> Pointer<'a> {
        let bytes = self.layout.offset().wrapping_add_signed(places) * self.dtype.size();
        match self.start {
            Pointer::Tracked(view) => Pointer::Tracked(view.slice(bytes..).expect("an element is in its buffer")),
            Pointer::Raw(address) => Pointer::Raw(DeviceAddress(address.0.wrapping_add(bytes))),
        }
    }

    /// Whether the first element is aligned for accesses of `width` elements.
    pub(crate) fn is_aligned(&self, width: usize) -> bool {
        (self.start.address() / self.dtype.size() + self.layout.offset()).is_multiple_of(width)
    }

    /// Refuses it, as the operand `name` of `operation`, unless it has this type and shape.
    pub(crate) fn expect(&self, operation: &str, name: &str, dtype: DType, shape: &[usize]) -> Result<()> {
        ensure!(self.dtype == dtype, "{operation}: `{name}` holds {}, but must hold {dtype}", self.dtype);
        ensure!(
            self.shape() == shape,
            "{operation}: `{name}` has the shape {:?}, but must have {shape:?}",
            self.shape()
        );
        Ok(())
    }
}

impl<'a> TensorMut<'a> {
    /// The elements that a layout picks from a buffer, which must hold them all.
    pub fn new<T: Element>(buffer: &'a mut impl DevicePtrMut<T>, layout: Layout) -> Result<Self> {
        Self::disjoint(Tensor::new(buffer, layout)?)
    }

    /// Like [`new`](Self::new), for a type that is known only when the program runs.
    pub fn from_bytes(bytes: &'a mut impl DevicePtrMut<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        Self::disjoint(Tensor::from_bytes(bytes, dtype, layout)?)
    }

    /// Elements in memory that another library owns.
    ///
    /// # Safety
    ///
    /// As for [`Tensor::from_raw`]. The elements must be writable, and no input of the same
    /// operation may overlap them.
    pub unsafe fn from_raw(address: DeviceAddress, dtype: DType, layout: Layout) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self::disjoint(unsafe { Tensor::from_raw(address, dtype, layout) }?)
    }

    fn disjoint(tensor: Tensor<'a>) -> Result<Self> {
        ensure!(
            tensor.layout.is_disjoint(),
            "the shape {:?} with strides {:?} cannot be written, since its axes overlap",
            tensor.shape(),
            tensor.layout.strides()
        );
        Ok(Self(tensor))
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where its elements are.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The same elements, to read.
    pub fn as_tensor(&self) -> Tensor<'_> {
        self.0.clone()
    }
}

/// Memory for what one kernel of an operation leaves for the next.
///
/// No kernel may take an offset from it unchecked. A capture that another thread ends between the
/// two kernels takes the first, which then has not run.
pub(crate) struct Scratch(HipSlice<u8>);

impl Scratch {
    /// Room for `len` items of `size` bytes, which kernels must write before they read.
    pub fn new(stream: &Arc<HipStream>, len: usize, size: usize) -> Result<Self> {
        let bytes = len.checked_mul(size).ok_or_else(|| invalid(format_args!("no buffer holds {len}×{size} bytes")))?;
        // SAFETY: only this crate's kernels see it, and they write it first.
        unsafe { stream.alloc(bytes) }.map(Self)
    }

    /// A row-major copy of a tensor, and its layout.
    pub fn copy_of(stream: &Arc<HipStream>, x: &Tensor) -> Result<(Self, Layout)> {
        let mut scratch = Self::new(stream, x.layout.len(), x.dtype.size())?;
        let layout = Layout::contiguous(x.shape())?;
        crate::copy(stream, x, &mut scratch.tensor_mut(x.dtype, layout.clone())?)?;
        Ok((scratch, layout))
    }

    pub fn pointer(&self) -> Pointer<'_> {
        Pointer::Tracked(self.0.as_view())
    }

    pub fn tensor(&self, dtype: DType, layout: Layout) -> Result<Tensor<'_>> {
        Tensor::from_bytes(&self.0, dtype, layout)
    }

    pub fn tensor_mut(&mut self, dtype: DType, layout: Layout) -> Result<TensorMut<'_>> {
        TensorMut::from_bytes(&mut self.0, dtype, layout)
    }
}
