//! The operands of every tensor operation: a GPU buffer, an element type, and a layout that was checked against both.
//!
//! A [`Tensor`] guarantees that each of its elements is inside its buffer and aligned. A [`TensorMut`] adds an
//! exclusive borrow, and that no two elements overlap. So a kernel that stays within its tensors' layouts is
//! memory-safe. A kernel receives each tensor as a [`Pointer`], and the strides in its plan.

use redroc::Result;
use redroc::hip::{DeviceAddress, DevicePtr, DevicePtrMut, HipView, LaunchArgs};

use crate::kernel::Argument;
use crate::{DType, Element, Layout, ensure};

/// An address in GPU memory, as a kernel's argument.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pointer<'a> {
    /// The start of a view of a `redroc` buffer. The launch is ordered after other streams' work on the buffer.
    Tracked(HipView<'a, u8>),
    /// An address that nothing tracks: null, or in memory that another library owns.
    Raw(DeviceAddress),
}

impl Pointer<'_> {
    /// For a kernel's optional operand that is absent.
    pub const NULL: Self = Self::Raw(DeviceAddress::NULL);

    /// The pointer that is `bytes` further on in the same buffer.
    pub fn advanced(self, bytes: usize) -> Self {
        match self {
            Self::Tracked(view) => Self::Tracked(view.slice(bytes..).expect("an element is in its buffer")),
            Self::Raw(address) => Self::Raw(DeviceAddress(address.0.wrapping_add(bytes))),
        }
    }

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
            // A shared view serves for outputs too: `redroc` orders readers as it does writers, and a `TensorMut`
            // holds the only borrow of its buffer.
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
/// let x = stream.clone_htod(&[1, 2, 3, 4])?;
/// let mut y = stream.alloc_zeros::<i32>(4)?;
/// let square = Layout::contiguous(&[2, 2])?;
/// let transposed = Tensor::new(&x, square.permute(&[1, 0])?)?;
/// redroc_ops::copy(&stream, &transposed, &mut TensorMut::new(&mut y, square)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [1, 3, 2, 4]);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    /// The start of the buffer, before the layout's offset is added.
    start: Pointer<'a>,
    dtype: DType,
    layout: Layout,
}

/// Elements in GPU memory, to write. No two of them overlap.
#[derive(Debug)]
pub struct TensorMut<'a>(Tensor<'a>);

impl<'a> Tensor<'a> {
    /// The elements that a layout picks from a buffer.
    ///
    /// # Errors
    ///
    /// Fails if the buffer is shorter than [`Layout::buffer_len`].
    pub fn new<T: Element>(buffer: &'a impl DevicePtr<T>, layout: Layout) -> Result<Self> {
        Self::from_view(buffer.as_view().reinterpret()?, T::DTYPE, layout)
    }

    /// Like [`new`](Self::new), for a type that is known only when the program runs.
    ///
    /// # Errors
    ///
    /// Fails if the buffer has fewer than [`Layout::buffer_len`] elements, or is not aligned for the type.
    pub fn from_bytes(bytes: &'a impl DevicePtr<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        Self::from_view(bytes.as_view(), dtype, layout)
    }

    /// Checks that the buffer holds every element of the layout.
    fn from_view(bytes: HipView<'a, u8>, dtype: DType, layout: Layout) -> Result<Self> {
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
        Self::check_alignment(Pointer::Tracked(bytes), dtype, layout)
    }

    /// Elements in memory that another library owns.
    ///
    /// # Safety
    ///
    /// The layout's elements must be in the memory of the GPU that operations run on. They must stay
    /// there until those operations have run, and the caller must order other work on them.
    ///
    /// # Errors
    ///
    /// Fails if the address is not aligned for the type, or if the layout spans more than `isize::MAX` bytes.
    pub unsafe fn from_raw(address: DeviceAddress, dtype: DType, layout: Layout) -> Result<Self> {
        let bytes = layout.buffer_len().checked_mul(dtype.size()).filter(|&bytes| bytes <= isize::MAX as usize);
        ensure!(bytes.is_some(), "no buffer holds {} elements of {dtype}", layout.buffer_len());
        Self::check_alignment(Pointer::Raw(address), dtype, layout)
    }

    /// The last step of every constructor.
    fn check_alignment(start: Pointer<'a>, dtype: DType, layout: Layout) -> Result<Self> {
        ensure!(start.address().is_multiple_of(dtype.size()), "{:#x} is not aligned for {dtype}", start.address());
        Ok(Self { start, dtype, layout })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements are in the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The same buffer under a layout that was derived from this tensor's, and so needs no longer a buffer.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        assert!(layout.buffer_len() <= self.layout.buffer_len(), "a derived layout reaches no further");
        Self { layout, ..*self }
    }

    /// The same bits, seen as integers of the same size, for an operation that only moves elements.
    pub(crate) fn as_integers(&self) -> Self {
        Self { dtype: self.dtype.same_size_integer(), ..self.clone() }
    }

    /// A pointer to the first element, whose indices are all zero.
    pub(crate) fn pointer(&self) -> Pointer<'a> {
        self.pointer_at(0)
    }

    /// A pointer to the element that is `offset` elements from the first.
    pub(crate) fn pointer_at(&self, offset: isize) -> Pointer<'a> {
        let bytes = self.layout.offset().wrapping_add_signed(offset) * self.dtype.size();
        self.start.advanced(bytes)
    }

    /// Whether the first element is aligned for accesses of `width` elements.
    pub(crate) fn is_aligned(&self, width: usize) -> bool {
        (self.start.address() / self.dtype.size() + self.layout.offset()).is_multiple_of(width)
    }

    /// Fails unless the tensor has this type and shape. The message calls it the operand `name` of `operation`.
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
    /// The elements that a layout picks from a buffer.
    ///
    /// # Errors
    ///
    /// Fails if the buffer is shorter than [`Layout::buffer_len`], or if the layout's axes overlap or interleave,
    /// as those of a broadcast do.
    pub fn new<T: Element>(buffer: &'a mut impl DevicePtrMut<T>, layout: Layout) -> Result<Self> {
        Self::check_disjoint(Tensor::new(buffer, layout)?)
    }

    /// Like [`new`](Self::new), for a type that is known only when the program runs.
    ///
    /// # Errors
    ///
    /// Fails as [`new`](Self::new) does, or if the buffer is not aligned for the type.
    pub fn from_bytes(bytes: &'a mut impl DevicePtrMut<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        Self::check_disjoint(Tensor::from_bytes(bytes, dtype, layout)?)
    }

    /// Elements in memory that another library owns.
    ///
    /// # Safety
    ///
    /// As for [`Tensor::from_raw`]. The elements must be writable, and no input of the same
    /// operation may overlap them.
    ///
    /// # Errors
    ///
    /// Fails as [`Tensor::from_raw`] does, or if the layout's axes overlap or interleave.
    pub unsafe fn from_raw(address: DeviceAddress, dtype: DType, layout: Layout) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self::check_disjoint(unsafe { Tensor::from_raw(address, dtype, layout) }?)
    }

    /// The last step of every public constructor. Overlapping elements would make threads race.
    fn check_disjoint(tensor: Tensor<'a>) -> Result<Self> {
        ensure!(
            tensor.layout.__is_disjoint(),
            "the shape {:?} with strides {:?} cannot be written, since its axes overlap",
            tensor.shape(),
            tensor.layout.strides()
        );
        Ok(Self(tensor))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the elements are in the buffer.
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

    /// The same elements, borrowed and not cloned. The launch code takes its outputs in this form.
    pub(crate) fn inner(&self) -> &Tensor<'a> {
        &self.0
    }

    /// Some or all of the same elements, under a layout that was derived from this tensor's and repeats none.
    pub(crate) fn part(&mut self, layout: Layout) -> TensorMut<'_> {
        TensorMut(self.0.with_layout(layout))
    }

    /// The way back from [`inner`](Self::inner), for a tensor that is a part of one that is borrowed exclusively.
    pub(crate) fn assume_exclusive(tensor: &Tensor<'a>) -> Self {
        Self(tensor.clone())
    }

    /// The same bits, seen as integers of the same size, for an operation that only moves elements.
    pub(crate) fn as_integers_mut(&mut self) -> TensorMut<'_> {
        TensorMut(self.0.as_integers())
    }
}
