//! Strided vectors over device buffers, for BLAS's routines of levels 1 and 2.
//!
//! [`Vector`] and [`VectorMut`] are checked against their buffer when they are made. A routine converts each into a
//! [`RawVector`], which checks that the offsets fit rocBLAS's 32-bit integers.
//!
//! As in BLAS, a vector with a negative increment still starts at the buffer's lowest address, and is walked from its
//! highest element down.

use super::check::{buffer_holds, length, to_i32};
use crate::hip::library::Span;
use crate::hip::{DevicePtr, DevicePtrMut, HipView, Pod};
use crate::{Error, Result};

/// Evenly spaced elements of a buffer, to read. A `&buffer` converts into the vector of all of them.
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a, T> {
    view: HipView<'a, T>,
    len: usize,
    /// BLAS's increment: the step between elements. Never zero, and 1 if there are fewer than two elements.
    inc: isize,
}

/// Evenly spaced elements of a buffer, to read and write. A `&mut buffer` converts into one.
#[derive(Debug)]
pub struct VectorMut<'a, T>(Vector<'a, T>);

/// A vector as rocBLAS takes it.
pub(super) struct RawVector<'a, T> {
    /// The buffer's memory, which a call lists so that it runs after other streams' work on that memory.
    pub span: Span<'a>,
    /// The element with the lowest address, whatever the sign of `inc`.
    pub data: *mut T,
    pub len: i32,
    pub inc: i32,
}

impl<'a, T: Pod> Vector<'a, T> {
    /// `len` elements, `inc` apart, from the buffer's start. A negative increment gives the same elements, last first.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `inc` is zero, or if the elements reach past the end
    /// of the buffer.
    pub fn new(buffer: &'a impl DevicePtr<T>, len: usize, inc: isize) -> Result<Self> {
        if inc == 0 {
            return Err(Error::invalid("a vector's increment must not be zero"));
        }
        let view = buffer.as_view();
        let needed = if len == 0 { 0 } else { (len as u128 - 1) * inc.unsigned_abs() as u128 + 1 };
        buffer_holds(view.len(), needed, format_args!("a vector of {len} with increment {inc}"))?;
        Ok(Self { view, len, inc: if len > 1 { inc } else { 1 } })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The whole buffer. The vector's lowest element is the buffer's first.
    pub(super) fn view(&self) -> HipView<'a, T> {
        self.view
    }

    /// The same elements, in the order of their addresses.
    pub(super) fn forwards(self) -> Self {
        Self { inc: self.inc.abs(), ..self }
    }

    /// Converts the argument `name` for rocBLAS. Fails if it spans more than `i32::MAX` elements.
    #[inline]
    pub(super) fn raw(self, name: &str) -> Result<RawVector<'a, T>> {
        // The extent bounds the length, and the increment too, which is 1 where there is no second element.
        let extent = self.len.saturating_sub(1) * self.inc.unsigned_abs() + 1;
        to_i32(name, extent)?;
        Ok(RawVector { span: self.view.span(), data: self.view.raw(), len: self.len as i32, inc: self.inc as i32 })
    }

    /// Like [`raw`](Self::raw), and checks that the vector has `len` elements.
    #[inline]
    pub(super) fn raw_with_len(self, name: &str, len: i32) -> Result<RawVector<'a, T>> {
        let vector = self.raw(name)?;
        length(name, vector.len, len)?;
        Ok(vector)
    }
}

impl<'a, T: Pod> VectorMut<'a, T> {
    /// Like [`Vector::new`], for a vector to write.
    ///
    /// # Errors
    ///
    /// As for [`Vector::new`].
    pub fn new(buffer: &'a mut impl DevicePtrMut<T>, len: usize, inc: isize) -> Result<Self> {
        Vector::new(buffer, len, inc).map(Self)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same vector, to read.
    pub fn as_vector(&self) -> Vector<'_, T> {
        self.0
    }

    /// Borrows the vector for a shorter time, so that it can be passed to a call and used again afterwards.
    pub fn reborrow(&mut self) -> VectorMut<'_, T> {
        VectorMut(self.0)
    }

    /// See [`Vector::raw`].
    pub(super) fn raw(self, name: &str) -> Result<RawVector<'a, T>> {
        self.0.raw(name)
    }

    /// See [`Vector::raw_with_len`].
    pub(super) fn raw_with_len(self, name: &str, len: i32) -> Result<RawVector<'a, T>> {
        self.0.raw_with_len(name, len)
    }
}

impl<'a, T: Pod, B: DevicePtr<T>> From<&'a B> for Vector<'a, T> {
    fn from(buffer: &'a B) -> Self {
        let view = buffer.as_view();
        Self { view, len: view.len(), inc: 1 }
    }
}

impl<'a, T: Pod, B: DevicePtrMut<T>> From<&'a mut B> for VectorMut<'a, T> {
    fn from(buffer: &'a mut B) -> Self {
        Self(Vector::from(&*buffer))
    }
}
