//! Constructs GPU arrays: filled ones, ranges, and arrays joined from others.
//!
//! The elements are all made on the GPU. A range needs each element's index, which no elementwise expression (`Expr`)
//! can read, so it starts from a cumulative sum of ones. Uploads are in `transfer`, and random arrays in `random`.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;
use redroc_ops::{DType, Layout, Scan};

use crate::stream_state::StreamState;
use crate::{Array, ArrayView, Element, Expr, Float, ensure, invalid};

/// # Constructors
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// assert_eq!(Array::arange(&stream, 10, 0, -3)?.to_vec()?, [10, 7, 4, 1]);
/// assert_eq!(Array::<f32>::eye(&stream, 2)?.to_vec()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element> Array<T> {
    /// All zeros.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn zeros(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>) -> Result<Self> {
        // Members such as `__ZERO` and `__as_f64` come from the sealed supertrait of `Element`.
        Self::full(stream, shape, T::__ZERO)
    }

    /// All ones.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn ones(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(stream, shape, T::__ONE)
    }

    /// One value in every element.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    #[doc(alias = "from_elem")]
    pub fn full(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Self::from_operation(&StreamState::of(stream), shape.as_ref(), |stream, out| {
            redroc_ops::fill(stream, value, out)
        })
    }

    /// The `n`×`n` identity matrix.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn eye(stream: &Arc<HipStream>, n: usize) -> Result<Self> {
        let mut matrix = Self::zeros(stream, [n, n])?;
        // From offset 0, each element of the diagonal is a row and one element after the last.
        let diagonal = Layout::new(&[n], &[n as isize + 1], 0)?;
        matrix.view_mut_with(diagonal).fill(T::__ONE)?;
        Ok(matrix)
    }

    /// From `start` in steps, up to but without `end`. There are `⌈(end − start) / step⌉` elements.
    ///
    /// For floats other than `f64`, that quotient has the precision of `f32`. The last element may round to `end`.
    ///
    /// # Errors
    ///
    /// Fails if `step` is 0, if an argument is not finite, or as [any operation](crate#errors) can.
    #[doc(alias = "range")]
    pub fn arange(stream: &Arc<HipStream>, start: T, end: T, step: T) -> Result<Self> {
        let refuse = || invalid(format_args!("arange: no array holds the steps of {step} from {start} to {end}"));
        let element = |index: Expr| index * step + start;
        if T::DTYPE.is_float() {
            let len = float_range_len(start, end, step).ok_or_else(refuse)?;
            Self::from_indices::<f64>(stream, len, element)
        } else {
            let len = integer_range_len(start, end, step).ok_or_else(refuse)?;
            Self::from_indices::<i64>(stream, len, element)
        }
    }

    /// A list whose elements are an expression of their indices. The indices have the type `C`.
    fn from_indices<C: Element>(
        stream: &Arc<HipStream>,
        len: usize,
        element: impl FnOnce(Expr) -> Expr,
    ) -> Result<Self> {
        // A single 1, repeated `len` times and summed along its one axis, gives 1, 2, … `len`.
        let counts = Array::<C>::ones(stream, [])?.broadcast([len])?.scan(Scan::Sum, 0)?;
        // `fuse` evaluates the expression for every element, in one kernel.
        Self::fuse([&counts], |[count]| element(count - 1))
    }

    /// The arrays one after another along an axis. They must agree along the others.
    ///
    /// # Errors
    ///
    /// Fails if there are no arrays, if they lack the axis or differ along another, or as [any
    /// operation](crate#errors) can.
    pub fn concatenate(axis: usize, arrays: &[ArrayView<T>]) -> Result<Self> {
        let first = arrays.first().ok_or_else(|| invalid("there are no arrays to join"))?;
        // With the length along the axis set to 0, all the shapes must be equal.
        let mut shape = first.shape_with(axis, 0)?;
        for array in arrays {
            ensure!(
                array.shape_with(axis, 0).is_ok_and(|other| other == shape),
                "the shapes {:?} and {:?} cannot be joined along axis {axis}",
                first.shape(),
                array.shape()
            );
        }
        shape[axis] = arrays.iter().fold(0, |sum, array| sum.saturating_add(array.shape()[axis]));

        // SAFETY: the loop below writes every element, or else the array is dropped.
        let mut joined = unsafe { Self::uninit(&first.state, &shape) }?;
        let mut start = 0;
        for array in arrays {
            let end = start + array.shape()[axis];
            // The 1 is the step.
            let part = joined.layout.slice(axis, start..end, 1)?;
            joined.view_mut_with(part).assign(array)?;
            start = end;
        }
        Ok(joined)
    }

    /// Arrays of one shape, along a new axis.
    ///
    /// # Errors
    ///
    /// Fails if there are no arrays, if they differ in shape, if `axis` is greater than their number of axes, or as
    /// [any operation](crate#errors) can.
    pub fn stack(axis: usize, arrays: &[ArrayView<T>]) -> Result<Self> {
        let with_axis = arrays.iter().map(|array| array.insert_axis(axis)).collect::<Result<Vec<_>>>()?;
        Self::concatenate(axis, &with_axis)
    }
}

impl<T: Float> Array<T> {
    /// `n` evenly spaced values, of which the first is `start` and the last is `end`.
    ///
    /// # Errors
    ///
    /// Fails if `end − start` is not finite as an `f64`, or as [any operation](crate#errors) can.
    pub fn linspace(stream: &Arc<HipStream>, start: T, end: T, n: usize) -> Result<Self> {
        // At least 1, so that an `n` of 0 or 1 does not divide by zero.
        let last_index = n.max(2) as f64 - 1.0;
        let step = (end.__as_f64() - start.__as_f64()) / last_index;
        ensure!(step.is_finite(), "linspace: the distance from {start} to {end} is not finite");
        // The last element is set apart, since rounding could make it miss `end`.
        let element = |index: Expr| Expr::select(index.clone().eq(last_index), end, index * step + start);
        Self::from_indices::<f64>(stream, n, element)
    }
}

/// The length of [`Array::arange`] for integers. `None` if `step` is 0, or the length does not fit.
fn integer_range_len<T: Element>(start: T, end: T, step: T) -> Option<usize> {
    let distance = i128::from(end.__as_i64()) - i128::from(start.__as_i64());
    let step = i128::from(step.__as_i64());
    // Division truncates towards zero. Adding one less than a whole step, in the step's direction, makes it round up.
    let steps_rounded_up = (distance + step - step.signum()).checked_div(step)?;
    steps_rounded_up.max(0).try_into().ok()
}

/// The length of [`Array::arange`] for floats. `None` if `step` is not finite, or the length does not fit.
fn float_range_len<T: Element>(start: T, end: T, step: T) -> Option<usize> {
    let step = step.__as_f64();
    let steps = (end.__as_f64() - start.__as_f64()) / step;
    // Digits beyond the arguments' own precision would add an element at the end.
    let len = if T::DTYPE == DType::F64 { steps.ceil() } else { f64::from((steps as f32).ceil()) };
    // The cast turns a negative length into 0.
    if len.is_finite() && len < isize::MAX as f64 && step.is_finite() { Some(len as usize) } else { None }
}
