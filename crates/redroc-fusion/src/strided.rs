//! The algebra of views: where each element of a tensor lies, whatever shape the tensor is given.
//!
//! A [`Strided`] maps an element's number, in row-major order, to a position. Reshaping does not change that map, so
//! two views of unlike shapes can be compared, and one can be [seen through](Strided::through) another. That is how a
//! copy or a repeat folds into its reader's loads. [`Cuts`] then finds one shape that several maps can all be given.

use redroc_ops::Layout;
use smallvec::{SmallVec, smallvec};

/// A length or a stride for each axis.
pub(crate) type PerAxis = SmallVec<[usize; 5]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub stride: usize,
}

/// The positions of at least one element. The axes go from the outermost in, and are as few as can be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Strided {
    pub offset: usize,
    axes: SmallVec<[Axis; 4]>,
}

impl Strided {
    /// Drops the axes of length 1, and joins neighbours that step as one.
    #[inline]
    pub fn new(offset: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut merged = SmallVec::<[Axis; 4]>::new();
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            match merged.last_mut() {
                Some(outer) if outer.stride == axis.stride * axis.len => {
                    *outer = Axis { len: outer.len * axis.len, stride: axis.stride };
                }
                _ => merged.push(axis),
            }
        }
        Self { offset, axes: merged }
    }

    pub fn with_shape(offset: usize, shape: &[usize], strides: &[usize]) -> Self {
        Self::new(offset, shape.iter().zip(strides).map(|(&len, &stride)| Axis { len, stride }))
    }

    /// A layout with no negative stride, moved on by `start` elements.
    pub fn of_layout(layout: &Layout, start: usize) -> Self {
        let axes = layout.shape().iter().zip(layout.strides());
        Self::new(start + layout.offset(), axes.map(|(&len, &stride)| Axis { len, stride: stride as usize }))
    }

    /// Element `i` is at position `i`.
    pub fn dense(len: usize) -> Self {
        Self::new(0, [Axis { len, stride: 1 }])
    }

    /// `rows` rows of `row_len` adjacent elements, whose starts are `pitch` apart.
    pub fn rows(offset: usize, rows: usize, row_len: usize, pitch: usize) -> Self {
        Self::with_shape(offset, &[rows, row_len], &[pitch, 1])
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// Whether the elements are adjacent and in order, at any offset.
    pub fn is_contiguous(&self) -> bool {
        matches!(self.axes[..], [] | [Axis { stride: 1, .. }])
    }

    /// Whether neighbouring elements are adjacent or the same, so that neighbouring threads share cache lines.
    pub fn is_local(&self) -> bool {
        self.axes.last().is_none_or(|axis| axis.stride <= 1)
    }

    /// The stride along each axis of a shape with as many elements, if there is one. It is 0 for a length of 1.
    pub fn strides_over(&self, shape: &[usize]) -> Option<PerAxis> {
        let mut strides: PerAxis = smallvec![0; shape.len()];
        let mut axes = self.axes.iter().rev();
        // What is left of the axis that is being cut up.
        let mut rest = Axis { len: 1, stride: 0 };
        for (stride, &len) in strides.iter_mut().zip(shape).rev().filter(|(_, len)| **len != 1) {
            if rest.len == 1 {
                rest = *axes.next()?;
            }
            if !rest.len.is_multiple_of(len) {
                return None;
            }
            *stride = rest.stride;
            rest = Axis { len: rest.len / len, stride: rest.stride * len };
        }
        Some(strides)
    }

    /// Sees the elements as rows of `row_len`. Gives where the rows start, and where the elements are within a row.
    pub fn split(&self, row_len: usize) -> Option<(Self, Self)> {
        let mut outer = self.axes.clone();
        let mut inner = SmallVec::<[Axis; 4]>::new();
        let mut missing = row_len;
        while missing > 1 {
            let axis = outer.pop()?;
            let len = axis.len.min(missing);
            if !axis.len.max(missing).is_multiple_of(len) {
                return None;
            }
            inner.insert(0, Axis { len, ..axis });
            if axis.len > len {
                outer.push(Axis { len: axis.len / len, stride: axis.stride * len });
            }
            missing /= len;
        }
        Some((Self { offset: self.offset, axes: outer }, Self { offset: 0, axes: inner }))
    }

    /// Each row of `row_len` elements, `count` times in a row.
    pub fn repeat_rows(&self, row_len: usize, count: usize) -> Option<Self> {
        let (outer, inner) = self.split(row_len)?;
        let repeat = Axis { len: count, stride: 0 };
        Some(Self::new(self.offset, outer.axes.into_iter().chain([repeat]).chain(inner.axes)))
    }

    /// Takes these positions as numbers of `source`'s elements, and gives the positions of those elements.
    ///
    /// An element's number is written in digits, one for each of the source's axes. Each axis here must step one digit,
    /// or be cut into parts that do. The result is `None` if that fails, or if a digit could overflow into the next.
    pub fn through(&self, source: &Self) -> Option<Self> {
        if let [Axis { stride, .. }] = source.axes[..] {
            let scaled = self.axes.iter().map(|axis| Axis { len: axis.len, stride: axis.stride * stride });
            return Some(Self::new(source.offset + self.offset * stride, scaled));
        }

        // From the innermost digit out: the highest value that it has taken so far.
        let mut highest = PerAxis::new();
        let mut offset = source.offset;
        let mut number = self.offset;
        for axis in source.axes.iter().rev() {
            highest.push(number % axis.len);
            offset += number % axis.len * axis.stride;
            number /= axis.len;
        }

        let mut from_inside = SmallVec::<[Axis; 8]>::new();
        for &axis in self.axes.iter().rev() {
            if axis.stride == 0 {
                from_inside.push(axis);
                continue;
            }
            // `step` counts in units of the digit that the loop has reached.
            let Axis { mut len, stride: mut step } = axis;
            for (digit, highest) in source.axes.iter().rev().zip(&mut highest) {
                if len == 1 {
                    break;
                }
                if step.is_multiple_of(digit.len) {
                    step /= digit.len;
                    continue;
                }
                let fits = *highest + (len - 1) * step < digit.len;
                let taken = if fits { len } else { digit.len / step };
                let cuts_evenly = || digit.len.is_multiple_of(step) && len.is_multiple_of(taken) && *highest < step;
                if !fits && !cuts_evenly() {
                    return None;
                }
                *highest += (taken - 1) * step;
                from_inside.push(Axis { len: taken, stride: step * digit.stride });
                len /= taken;
                step = 1;
            }
            if len != 1 {
                return None;
            }
        }
        Some(Self::new(offset, from_inside.into_iter().rev()))
    }
}

/// The places where a run of elements must be cut into axes, so that several [`Strided`]s have a stride along each.
#[derive(Clone, Debug)]
pub(crate) struct Cuts {
    len: usize,
    /// The number of elements inside each cut, in rising order. Each divides the next, and lies between 1 and `len`.
    sizes: PerAxis,
}

impl Cuts {
    pub fn new(len: usize) -> Self {
        Self { len, sizes: PerAxis::new() }
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// Adds a cut with `size` elements inside it. Gives `None` if that does not fit between the others.
    pub fn add(&mut self, size: usize) -> Option<()> {
        if size == 1 || size == self.len {
            return Some(());
        }
        let Err(place) = self.sizes.binary_search(&size) else { return Some(()) };
        let inner = place.checked_sub(1).map_or(1, |before| self.sizes[before]);
        let outer = self.sizes.get(place).copied().unwrap_or(self.len);
        (size.is_multiple_of(inner) && outer.is_multiple_of(size)).then(|| self.sizes.insert(place, size))
    }

    /// Adds the cuts between the axes of a map with as many elements.
    pub fn add_those_of(&mut self, strided: &Strided) -> Option<()> {
        let mut size = 1;
        for axis in strided.axes.iter().rev() {
            size *= axis.len;
            self.add(size)?;
        }
        Some(())
    }

    /// The lengths of the axes, from the outermost in. There is at least one.
    pub fn shape(&self) -> PerAxis {
        let mut shape = PerAxis::new();
        let mut outer = self.len;
        for &size in self.sizes.iter().rev().chain(&[1]) {
            shape.push(outer / size);
            outer = size;
        }
        shape
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn positions(strided: &Strided) -> Vec<usize> {
        let along = |starts: Vec<usize>, axis: &Axis| {
            starts.into_iter().flat_map(|start| (0..axis.len).map(move |index| start + index * axis.stride)).collect()
        };
        strided.axes.iter().fold(vec![strided.offset], along)
    }

    fn any_strided() -> impl Strategy<Value = Strided> {
        let stride = prop::sample::select(vec![0, 1, 1, 2, 3, 4, 6, 8, 12, 24]);
        let axes = prop::collection::vec((1..7usize, stride).prop_map(|(len, stride)| Axis { len, stride }), 0..4);
        (0..5usize, axes).prop_map(|(offset, axes)| Strided::new(offset, axes))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_view_of_a_view_has_the_same_elements(view in any_strided(), source in any_strided()) {
            let numbers = positions(&view);
            let sources = positions(&source);
            if numbers.iter().all(|&number| number < sources.len()) && let Some(composed) = view.through(&source) {
                prop_assert_eq!(positions(&composed), Vec::from_iter(numbers.iter().map(|&number| sources[number])));
            }
        }

        #[test]
        fn cutting_a_view_moves_no_element(view in any_strided(), size in 1..13usize) {
            let mut cuts = Cuts::new(view.len());
            prop_assert!(cuts.add_those_of(&view).is_some());
            if view.len().is_multiple_of(size) && cuts.add(size).is_some() {
                let strides = view.strides_over(&cuts.shape()).unwrap();
                prop_assert_eq!(&Strided::with_shape(view.offset, &cuts.shape(), &strides), &view);
                let twice = Vec::from_iter(positions(&view).chunks(size).flat_map(|row| row.repeat(2)));
                prop_assert_eq!(positions(&view.repeat_rows(size, 2).unwrap()), twice);
            }
        }
    }

    #[test]
    fn repeated_heads_are_seen_through_a_padded_cache() {
        let cache = Strided::rows(0, 8, 640, 1024);
        let repeated = Strided::dense(8 * 640).repeat_rows(640, 4).unwrap();
        let keys = Strided::dense(32 * 640).through(&repeated).unwrap().through(&cache).unwrap();
        assert_eq!(keys.strides_over(&[8, 4, 10, 64]).unwrap()[..], [1024, 0, 64, 1]);
    }
}
