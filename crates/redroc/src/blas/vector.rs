//! Strided vectors over buffers.

use super::check::{fits, int, length};
use crate::hip::library::Span;
use crate::hip::{DevicePtr, DevicePtrMut, HipView, Pod};
use crate::{Error, Result};

/// Evenly spaced elements of a buffer, to read. A `&buffer` converts into the vector of all of them.
#[derive(Clone, Copy, Debug)]
pub struct Vector<'a, T> {
    view: HipView<'a, T>,
    len: usize,
    inc: isize,
}

/// Evenly spaced elements of a buffer, to read and write. A `&mut buffer` converts into one.
#[derive(Debug)]
pub struct VectorMut<'a, T>(Vector<'a, T>);

/// A vector as rocBLAS takes it.
pub(super) struct RawVector<'a, T> {
    pub span: Span<'a>,
    pub data: *mut T,
    pub len: i32,
    pub inc: i32,
}

impl<'a, T: Pod> Vector<'a, T> {
    /// `len` elements, `inc` apart, from the buffer's start.
    ///
    /// A negative increment gives the same elements, last first. Zero is refused.
    pub fn new(buffer: &'a impl DevicePtr<T>, len: usize, inc: isize) -> Result<Self> {
        if inc == 0 {
            return Err(Error::invalid("a vector's increment must not be zero"));
        }
        let view = buffer.as_view();
        let needed = if len == 0 { 0 } else { (len as u128 - 1) * inc.unsigned_abs() as u128 + 1 };
        fits(view.len(), needed, format_args!("a vector of {len} with increment {inc}"))?;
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

    /// The buffer, at whose start its elements begin.
    pub(super) fn view(&self) -> HipView<'a, T> {
        self.view
    }

    /// The same elements, in the order of their addresses.
    pub(super) fn forwards(self) -> Self {
        Self { inc: self.inc.abs(), ..self }
    }

    #[inline]
    pub(super) fn raw(self, name: &str) -> Result<RawVector<'a, T>> {
        // The last offset bounds the increment too, which is 1 where there is no second element.
        int(name, self.len.saturating_sub(1) * self.inc.unsigned_abs() + 1)?;
        Ok(RawVector { span: self.view.span(), data: self.view.raw(), len: self.len as i32, inc: self.inc as i32 })
    }

    #[inline]
    pub(super) fn sized(self, name: &str, len: i32) -> Result<RawVector<'a, T>> {
        self.raw(name).and_then(|vector| length(name, vector.len, len).map(|()| vector))
    }
}

impl<'a, T: Pod> VectorMut<'a, T> {
    /// As [`Vector::new`].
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

    /// The same vector for a shorter time, to pass to a call and keep.
    pub fn reborrow(&mut self) -> VectorMut<'_, T> {
        VectorMut(self.0)
    }

    pub(super) fn raw(self, name: &str) -> Result<RawVector<'a, T>> {
        self.0.raw(name)
    }

    pub(super) fn sized(self, name: &str, len: i32) -> Result<RawVector<'a, T>> {
        self.0.sized(name, len)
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
