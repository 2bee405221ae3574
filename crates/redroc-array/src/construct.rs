//! New arrays.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;
use redroc_ops::{DType, Layout, Scan};

use crate::home::Home;
use crate::{Array, ArrayView, Element, Expr, Float, invalid};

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
    pub fn zeros(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(stream, shape, T::__ZERO)
    }

    /// All ones.
    pub fn ones(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::full(stream, shape, T::__ONE)
    }

    /// One value in every place.
    #[doc(alias = "from_elem")]
    pub fn full(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Self::result(&Home::of(stream), shape.as_ref(), |stream, out| redroc_ops::fill(stream, value, out))
    }

    /// The `n`×`n` identity matrix.
    pub fn eye(stream: &Arc<HipStream>, n: usize) -> Result<Self> {
        let mut matrix = Self::zeros(stream, [n, n])?;
        matrix.lend_mut(Layout::new(&[n], &[n as isize + 1], 0)?).fill(T::__ONE)?;
        Ok(matrix)
    }

    /// From `start` in steps, up to but without `end`. There are `⌈(end − start) / step⌉` elements.
    ///
    /// For floats other than `f64`, that quotient has the precision of `f32`. The last element may round to `end`.
    #[doc(alias = "range")]
    pub fn arange(stream: &Arc<HipStream>, start: T, end: T, step: T) -> Result<Self> {
        let refuse = || invalid(format_args!("arange: no array holds the steps of {step} from {start} to {end}"));
        let element = |index: Expr| index * step + start;
        if !T::DTYPE.is_float() {
            let [start, end, step] = [start, end, step].map(|x| i128::from(x.__as_i64()));
            let count = (end - start + step - step.signum()).checked_div(step).ok_or_else(refuse)?;
            return Self::counting::<i64>(stream, count.max(0).try_into().map_err(|_| refuse())?, element);
        }
        let steps = (end.__as_f64() - start.__as_f64()) / step.__as_f64();
        // Digits beyond the arguments' own precision would add an element at the end.
        let count = if T::DTYPE == DType::F64 { steps.ceil() } else { f64::from((steps as f32).ceil()) };
        if !(count.is_finite() && count < isize::MAX as f64 && step.__as_f64().is_finite()) {
            return Err(refuse());
        }
        Self::counting::<f64>(stream, count as usize, element)
    }

    /// An expression of each index, computed in `C`.
    fn counting<C: Element>(stream: &Arc<HipStream>, len: usize, element: impl FnOnce(Expr) -> Expr) -> Result<Self> {
        let counts = Array::<C>::ones(stream, [])?.broadcast([len])?.scan(Scan::Sum, 0)?;
        Self::fuse([&counts], |[count]| element(count - 1))
    }

    /// The arrays one after another along an axis. They must agree along the others.
    pub fn concatenate(axis: usize, arrays: &[ArrayView<T>]) -> Result<Self> {
        let first = arrays.first().ok_or_else(|| invalid("there are no arrays to join"))?;
        let mut shape = first.shape_with(axis, 0)?;
        if let Some(odd) = arrays.iter().find(|array| array.shape_with(axis, 0).ok().as_ref() != Some(&shape)) {
            let first = first.shape();
            let odd = odd.shape();
            return Err(invalid(format_args!("the shapes {first:?} and {odd:?} cannot be joined along axis {axis}")));
        }
        shape[axis] = arrays.iter().fold(0, |sum, array| sum.saturating_add(array.shape()[axis]));
        // SAFETY: the parts cover it.
        let mut joined = unsafe { Self::unset(&first.home, &shape) }?;
        let mut start = 0;
        for array in arrays {
            let end = start + array.shape()[axis];
            joined.lend_mut(joined.layout.slice(axis, start..end, 1)?).assign(array)?;
            start = end;
        }
        Ok(joined)
    }

    /// Arrays of one shape, along a new axis.
    pub fn stack(axis: usize, arrays: &[ArrayView<T>]) -> Result<Self> {
        Self::concatenate(axis, &arrays.iter().map(|array| array.insert_axis(axis)).collect::<Result<Vec<_>>>()?)
    }
}

impl<T: Float> Array<T> {
    /// `n` evenly spaced values, of which the first is `start` and the last is `end`.
    pub fn linspace(stream: &Arc<HipStream>, start: T, end: T, n: usize) -> Result<Self> {
        let last = n.max(2) as f64 - 1.0;
        let step = (end.__as_f64() - start.__as_f64()) / last;
        if !step.is_finite() {
            return Err(invalid(format_args!("linspace: the distance from {start} to {end} is not finite")));
        }
        Self::counting::<f64>(stream, n, |index| Expr::select(index.clone().eq(last), end, index * step + start))
    }
}
