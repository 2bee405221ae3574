//! Plans how a kernel steps through several tensors of one shape at once.

use bytemuck::{Pod, Zeroable};
use redroc::Result;

use crate::DType;
use crate::kernel::BLOCK;
use crate::layout::PerAxis;

/// The most axes that one launch walks. `MAX_RANK` in `walk.h` is the same.
pub(crate) const MAX_RANK: usize = 6;

/// A length, and the stride of each of `N` operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<const N: usize> {
    pub len: usize,
    pub strides: [isize; N],
}

/// Axes from the outermost in. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Axes<const N: usize>(PerAxis<Axis<N>>);

impl<const N: usize> Axes<N> {
    /// As few axes as visit the same places in the same order.
    pub fn merged(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut merged = PerAxis::<Axis<N>>::new();
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            let spans = axis.strides.map(|stride| stride.wrapping_mul(axis.len as isize));
            match merged.last_mut() {
                Some(outer) if outer.strides == spans => *outer = Axis { len: outer.len * axis.len, ..axis },
                _ => merged.push(axis),
            }
        }
        if merged.is_empty() {
            merged.push(Axis { len: 1, strides: [1; N] });
        }
        Self(merged)
    }

    /// The same, in the order that suits the first operand's memory.
    pub fn sorted(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut axes: PerAxis<_> = axes.into_iter().collect();
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.strides[0].unsigned_abs()));
        Self::merged(axes)
    }

    pub fn all(&self) -> &[Axis<N>] {
        &self.0
    }

    pub fn inner(&self) -> Axis<N> {
        self.0[self.0.len() - 1]
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.len).product()
    }

    /// No count, and no operand's offset, is further from zero than this.
    pub fn reach(&self) -> usize {
        let span = |axis: &Axis<N>, operand: usize| axis.strides[operand].unsigned_abs() * axis.len.saturating_sub(1);
        (0..N).map(|operand| self.0.iter().map(|axis| span(axis, operand)).sum()).fold(self.count(), usize::max)
    }

    /// Whether an operand's runs along the inner axis are dense, and a multiple of `width` apart.
    pub fn is_packable(&self, operand: usize, width: usize) -> bool {
        let outer = &self.0[..self.0.len() - 1];
        self.inner().strides[operand] == 1 && outer.iter().all(|axis| axis.strides[operand] % width as isize == 0)
    }

    /// With the inner axis counted in whole packs of `width` elements.
    pub fn packed(mut self, width: usize) -> Self {
        let inner = self.0.last_mut().expect("there is an axis");
        *inner = Axis { len: inner.len / width, strides: inner.strides.map(|stride| stride * width as isize) };
        self
    }

    /// The place of the innermost axis that has room for `depth` steps, and along which `operand` stays put.
    pub fn repeating(&self, operand: usize, depth: usize) -> Option<usize> {
        self.0.iter().rposition(|axis| axis.strides[operand] == 0 && axis.len >= depth)
    }

    /// Gives each thread `depth` steps along one axis: the one at `place`, or else the innermost
    /// with room for them. The last operand must be unused, and becomes the position along that axis.
    pub fn stacked(mut self, place: Option<usize>, depth: usize) -> (Self, Stack<N>) {
        let roomy = || self.0.iter().rposition(|axis| axis.len >= depth * BLOCK);
        let longest = || (0..self.0.len()).max_by_key(|&place| self.0[place].len).expect("there is an axis");
        let place = place.or_else(roomy).unwrap_or_else(longest);
        self.0.iter_mut().enumerate().for_each(|(own, axis)| axis.strides[N - 1] = (own == place).into());
        // A thread's steps are far enough apart that a block's threads are neighbours at each.
        let Axis { len, strides } = self.0[place];
        let within = self.0[place + 1..].iter().map(|axis| axis.len);
        let apart = BLOCK.div_ceil(within.product()).min(len.div_ceil(depth)).max(1);
        let times = |factor: usize| strides.map(|stride| stride.wrapping_mul(factor as isize));
        self.0[place] = Axis { len: apart, strides };
        self.0.insert(place, Axis { len: len.div_ceil(apart * depth), strides: times(apart * depth) });
        (Self::merged(self.0.iter().copied()), Stack { steps: times(apart).map(|step| step as i64), end: len as i64 })
    }

    /// The inner [`MAX_RANK`] axes, for a kernel.
    pub fn walk(&self) -> Walk<N> {
        let axes = &self.0[self.0.len().saturating_sub(MAX_RANK)..];
        let mut walk = Walk::zeroed();
        (walk.count, walk.inner) = (axes.iter().map(|axis| axis.len as u64).product(), axes.len() as u64 - 1);
        for (place, axis) in axes[1..].iter().rev().enumerate() {
            walk.lengths[place] = Divisor::new(axis.len);
            walk.strides[place] = axis.strides.map(|stride| stride as i64);
        }
        walk.strides[MAX_RANK - 1] = axes[0].strides.map(|stride| stride as i64);
        walk
    }

    /// Calls `launch` with the operands' offsets at each index of the axes that a [`Walk`] leaves out.
    pub fn for_each_outer(&self, mut launch: impl FnMut([isize; N]) -> Result<()>) -> Result<()> {
        let outer = &self.0[..self.0.len().saturating_sub(MAX_RANK)];
        (0..outer.iter().map(|axis| axis.len).product()).try_for_each(|mut index: usize| {
            let mut offsets = [0; N];
            for axis in outer {
                let here = (index % axis.len) as isize;
                offsets.iter_mut().zip(axis.strides).for_each(|(offset, stride)| *offset += here * stride);
                index /= axis.len;
            }
            launch(offsets)
        })
    }
}

/// The type for a kernel's indices, given the furthest that any gets from zero.
pub(crate) fn index_type(reach: usize) -> DType {
    // The margin is for loops that step past an end before they stop.
    if reach < (1 << 31) - (1 << 24) { DType::I32 } else { DType::I64 }
}

/// A number, with what divides a 31-bit index by it in a multiplication and a shift.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Divisor {
    value: u64,
    magic: u32,
    shift: u32,
}

impl Divisor {
    pub fn new(value: usize) -> Self {
        let (value, small) = (value.max(1) as u64, value.clamp(1, 1 << 31) as u64);
        let shift = small.next_power_of_two().ilog2();
        Self { value, magic: ((((1 << shift) - small) << 32) / small + 1) as u32, shift }
    }
}

/// Turns an index into an offset in each operand. See `walk.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Walk<const N: usize> {
    pub count: u64,
    inner: u64,
    lengths: [Divisor; MAX_RANK - 1],
    strides: [[i64; N]; MAX_RANK],
}

// SAFETY: its fields are plain integers.
unsafe impl<const N: usize> Zeroable for Walk<N> {}
// SAFETY: and the size and alignment of each is a multiple of 8, so there is no padding.
unsafe impl<const N: usize> Pod for Walk<N> {}

/// The steps that one thread takes from where its walk puts it. See `walk.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Stack<const N: usize> {
    steps: [i64; N],
    end: i64,
}

impl<const N: usize> Stack<N> {
    /// For a launch that starts at these offsets, unless they are past the axis's end.
    pub fn from(self, offsets: [isize; N]) -> Option<Self> {
        let end = self.end - offsets[N - 1] as i64;
        (end > 0 || offsets[N - 1] == 0).then_some(Self { end, ..self })
    }
}

// SAFETY: its fields are plain integers.
unsafe impl<const N: usize> Zeroable for Stack<N> {}
// SAFETY: and they are of one size, so there is no padding.
unsafe impl<const N: usize> Pod for Stack<N> {}
