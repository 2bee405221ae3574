//! Buffers that are divided among a kernel's threads, so that each may write its part freely.
//!
//! All threads of a kernel get the same arguments, so a `&mut [T]` would alias. These types hand each
//! thread only the elements of its own grid-stride loop. That is sound as long as the launch has
//! several threads only along the axes that the type divides, which the launcher checks.

use core::marker::PhantomData;

use crate::grid::Stride;

/// A buffer of which each thread has its own elements: with `n` threads in the grid, thread `i` has
/// elements `i`, `i + n` and so on. Any number of blocks of any size thus covers the buffer once.
///
/// A launch with more than one thread along y or z is refused; see [`Output2d`].
#[derive(Debug)]
pub struct Output<'a, T> {
    pub(crate) start: *mut T,
    pub(crate) len: usize,
    pub(crate) borrow: PhantomData<&'a mut T>,
}

impl<T> Output<'_, T> {
    /// The number of elements in the whole buffer.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the whole buffer has no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// This thread's elements, each with its index.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        let start = self.start;
        // SAFETY: the index is in bounds, and the iterator yields it once. The launch has one row of
        // threads, so no other thread gets the same index.
        Stride::along_x(self.len).map(move |index| (index, unsafe { &mut *start.add(index) }))
    }

    /// This thread's elements, each with the element of `other` at the same index, up to the shorter length.
    /// It needs no bounds checks.
    #[inline(always)]
    pub fn zip_mut<'b, U>(&mut self, other: &'b [U]) -> impl Iterator<Item = (&mut T, &'b U)> {
        let start = self.start;
        // SAFETY: as in `iter_mut`, and the index is within both lengths.
        let pair = move |index| unsafe { (&mut *start.add(index), &*other.as_ptr().add(index)) };
        Stride::along_x(self.len.min(other.len())).map(pair)
    }

    /// The element at this thread's global index, if there is one.
    #[inline(always)]
    pub fn first_mut(&mut self) -> Option<&mut T> {
        self.iter_mut().next().map(|(_, element)| element)
    }
}

/// An [`Output`] in rows, which is divided along both x and y. The host passes `(&mut buffer, width)`.
///
/// A launch with more than one thread along z is refused.
#[derive(Debug)]
pub struct Output2d<'a, T> {
    pub(crate) start: *mut T,
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) borrow: PhantomData<&'a mut T>,
}

impl<T> Output2d<'_, T> {
    /// The number of elements in a row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    #[inline(always)]
    pub fn height(&self) -> usize {
        self.height
    }

    /// This thread's elements, each with its `(x, y)`.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = ((usize, usize), &mut T)> {
        let start = self.start;
        let width = self.width;
        // SAFETY: `(x, y)` is in bounds, and the iterator yields it once. The launch has one plane of
        // threads, so no other thread gets the same pair.
        let element = move |x, y| ((x, y), unsafe { &mut *start.add(y * width + x) });
        Stride::along_y(self.height).flat_map(move |y| Stride::along_x(width).map(move |x| element(x, y)))
    }

    /// The element at this thread's global index, if there is one.
    #[inline(always)]
    pub fn first_mut(&mut self) -> Option<&mut T> {
        let x = Stride::along_x(self.width).next()?;
        let y = Stride::along_y(self.height).next()?;
        // SAFETY: as in `iter_mut`.
        Some(unsafe { &mut *self.start.add(y * self.width + x) })
    }
}
