//! Reduces GPU arrays to sums, extremes and the like, and computes the cumulative forms of those, and softmax.
//!
//! Each method allocates its result, and calls the function of `redroc-ops` that does the work. A reduction comes in
//! three forms: over some axes, over one axis, and over everything. The last two are written in terms of the first.

use redroc::Result;
use redroc_ops::{Reduction, Scan};

use crate::{Array, ArrayBase, Element, Float, Storage};

/// Defines the three forms of each reduction, from `all, one_axis, some_axes => Reduction: stored as returned`.
/// Results on the GPU have the type `stored`, and the form over everything casts its one value to `returned`.
macro_rules! reductions {
    ($($(#[doc = $doc:literal])+ $all:ident, $axis:ident, $axes:ident => $kind:ident: $stored:ty as $value:ty;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails if the reduction needs an element and the array is empty, or as [any operation](crate#errors) can.
        pub fn $all(&self) -> Result<$value> {
            let every_axis = Vec::from_iter(0..self.ndim());
            // The result has no axes, so `get` downloads its one element by an empty index.
            let value = self.$axes(every_axis)?.get([])?;
            Ok(value as $value)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along an axis, which is left out.")]
        ///
        /// # Errors
        ///
        /// Fails if there is no such axis, if the reduction needs an element and the axis is empty, or as
        /// [any operation](crate#errors) can.
        pub fn $axis(&self, axis: usize) -> Result<Array<$stored>> {
            self.$axes([axis])
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axes, which are left out.")]
        ///
        /// # Errors
        ///
        /// Fails if an axis does not exist or is listed twice, if the reduction needs an element and one of the axes
        /// is empty, or as [any operation](crate#errors) can.
        pub fn $axes(&self, axes: impl AsRef<[usize]>) -> Result<Array<$stored>> {
            self.reduce(Reduction::$kind, axes.as_ref())
        }
    )*};
}

/// Defines a method for each `name => Scan`.
macro_rules! scans {
    ($($(#[doc = $doc:literal])+ $name:ident => $kind:ident;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails if there is no such axis, or as [any operation](crate#errors) can.
        pub fn $name(&self, axis: usize) -> Result<Array<T>> {
            self.scan(Scan::$kind, axis)
        }
    )*};
}

/// # Reductions
///
/// The forms without an axis wait for one value. The others leave their result on the GPU. A NaN makes a result NaN,
/// and is the element that `argmin` and `argmax` find. Integers wrap, so [`cast`](Self::cast) narrow types first.
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let a = Array::from_slice(&stream, [2, 3], &[1, 5, 3, 4, 2, 6])?;
/// assert_eq!(a.sum()?, 21);
/// assert_eq!(a.argmax()?, 5);
/// assert_eq!(a.max_axis(0)?.to_vec()?, [4, 5, 6]);
/// assert_eq!(a.cumsum(1)?.to_vec()?, [1, 6, 9, 4, 6, 12]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    reductions! {
        /// The sum, or 0 of no elements.
        sum, sum_axis, sum_axes => Sum: T as T;
        /// The product, or 1 of no elements.
        product, product_axis, product_axes => Product: T as T;
        /// The lowest element. There must be one.
        min, min_axis, min_axes => Min: T as T;
        /// The highest element. There must be one.
        max, max_axis, max_axes => Max: T as T;
        /// The index of the first lowest element, counted in row-major order.
        argmin, argmin_axis, argmin_axes => ArgMin: i64 as usize;
        /// The index of the first highest element, counted in row-major order.
        argmax, argmax_axis, argmax_axes => ArgMax: i64 as usize;
    }

    scans! {
        /// Along an axis, the sum of each element and all before it.
        cumsum => Sum;
        /// Along an axis, the product of each element and all before it.
        cumprod => Product;
        /// Along an axis, the lowest of each element and all before it.
        cummin => Min;
        /// Along an axis, the highest of each element and all before it.
        cummax => Max;
    }

    fn reduce<U: Element>(&self, reduction: Reduction, axes: &[usize]) -> Result<Array<U>> {
        for &axis in axes {
            self.shape_having_axis(axis)?;
        }
        let kept_axes = (0..self.ndim()).filter(|axis| !axes.contains(axis));
        let shape: Vec<usize> = kept_axes.map(|axis| self.shape()[axis]).collect();
        // `apply` allocates `out` with this shape, and passes this array as `x`.
        self.apply(&shape, |stream, x, out| redroc_ops::reduce(stream, reduction, x, axes, out))
    }

    pub(crate) fn scan(&self, kind: Scan, axis: usize) -> Result<Array<T>> {
        self.apply(self.shape_having_axis(axis)?, |stream, x, out| redroc_ops::scan(stream, kind, x, axis, out))
    }
}

impl<T: Float, S: Storage<T>> ArrayBase<T, S> {
    reductions! {
        /// The mean, or NaN of no elements.
        mean, mean_axis, mean_axes => Mean: T as T;
    }

    /// `exp(x) / Σ exp(x)` along an axis, without overflow.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or as [any operation](crate#errors) can.
    pub fn softmax(&self, axis: usize) -> Result<Array<T>> {
        self.apply(self.shape_having_axis(axis)?, |stream, x, out| redroc_ops::softmax(stream, x, axis, out))
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or as [any operation](crate#errors) can.
    pub fn log_softmax(&self, axis: usize) -> Result<Array<T>> {
        self.apply(self.shape_having_axis(axis)?, |stream, x, out| redroc_ops::log_softmax(stream, x, axis, out))
    }
}
