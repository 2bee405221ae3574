//! GGUF's formats for blocks of quantized weights, and tensors of such blocks.
//!
//! The host needs only each format's size and alignment, to check that a [`Quantized`] tensor lies within its
//! buffer. What the bytes mean is in `formats.h`.

use std::fmt;

use redroc::Result;
use redroc::hip::{DeviceAddress, DevicePtr};

use crate::layout::PerAxis;
use crate::tensor::Pointer;
use crate::{DType, Layout, Tensor, ensure};

/// Defines [`BlockFormat`] from a list of `name: weights in bytes`.
macro_rules! formats {
    ($($name:ident: $weights:literal in $bytes:literal,)*) => {
        /// One of GGUF's ways to store a block of weights.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum BlockFormat {
            $(#[doc = concat!($weights, " weights in ", $bytes, " bytes.")] $name,)*
        }

        impl BlockFormat {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// How many weights a block has.
            pub const fn weights(self) -> usize {
                match self { $(Self::$name => $weights,)* }
            }

            /// How many bytes a block has.
            pub const fn bytes(self) -> usize {
                match self { $(Self::$name => $bytes,)* }
            }

            /// Its name, which is also that of its C++ type.
            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }
        }
    };
}

formats! {
    Q4_0: 32 in 18,
    Q4_1: 32 in 20,
    Q5_0: 32 in 22,
    Q5_1: 32 in 24,
    Q8_0: 32 in 34,
    Q8_1: 32 in 36,
    Q2K: 256 in 84,
    Q3K: 256 in 110,
    Q4K: 256 in 144,
    Q5K: 256 in 176,
    Q6K: 256 in 210,
    Q8K: 256 in 292,
}

impl BlockFormat {
    /// What a block's address must be a multiple of: 2, 4 or 16.
    pub const fn alignment(self) -> usize {
        // This is the widest of those three alignments that every block of an array keeps. `ALIGN` in `formats.h` is
        // the same.
        match self.bytes() % 16 {
            0 => 16,
            4 | 8 | 12 => 4,
            _ => 2,
        }
    }
}

/// The names are also those of the C++ types, so a format can be printed as a template argument.
impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Quantized weights in GPU memory, as a GGUF file has them: row-major, in whole blocks along the last axis.
#[derive(Clone, Debug)]
pub struct Quantized<'a> {
    /// The first block.
    pub(crate) start: Pointer<'a>,
    format: BlockFormat,
    shape: PerAxis<usize>,
}

impl<'a> Quantized<'a> {
    /// The weights at the start of a buffer.
    ///
    /// # Errors
    ///
    /// Fails if the shape has no axes or its last length is not a whole number of blocks, if the buffer is too
    /// short, or if it lacks the format's [alignment](BlockFormat::alignment).
    pub fn new(bytes: &'a impl DevicePtr<u8>, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        Self::check_alignment(Tensor::new(bytes, Self::byte_layout(format, shape)?)?, format, shape)
    }

    /// Weights in memory that another library owns.
    ///
    /// # Safety
    ///
    /// As for [`Tensor::from_raw`].
    ///
    /// # Errors
    ///
    /// Fails as [`new`](Self::new) does, except that the memory's length cannot be checked.
    pub unsafe fn from_raw(address: DeviceAddress, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { Tensor::from_raw(address, DType::U8, Self::byte_layout(format, shape)?) }?;
        Self::check_alignment(bytes, format, shape)
    }

    /// The bytes of a tensor of this shape, as a matrix with one row for each block.
    fn byte_layout(format: BlockFormat, shape: &[usize]) -> Result<Layout> {
        ensure!(
            shape.last().is_some_and(|len| len.is_multiple_of(format.weights())),
            "the last axis of the shape {shape:?} is not made of whole {format} blocks, which have {} weights",
            format.weights()
        );
        let blocks = Layout::contiguous(shape)?.len() / format.weights();
        Layout::contiguous(&[blocks, format.bytes()])
    }

    fn check_alignment(bytes: Tensor<'a>, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        let start = bytes.pointer();
        let alignment = format.alignment();
        ensure!(
            bytes.is_aligned(alignment),
            "{format} blocks must start at a multiple of {alignment} bytes, not at {:#x}",
            start.address()
        );
        Ok(Self { start, format, shape: PerAxis::from_slice(shape) })
    }

    /// The weights in a range of their row-major order, which is within them and starts at the start of a block.
    pub(crate) fn flat_part(&self, range: std::ops::Range<usize>) -> Result<Self> {
        let shape = [range.len()];
        Self::byte_layout(self.format, &shape)?;
        let start = self.start.advanced(range.start / self.format.weights() * self.format.bytes());
        Ok(Self { start, format: self.format, shape: PerAxis::from_slice(&shape) })
    }

    /// How the weights are stored.
    pub fn format(&self) -> BlockFormat {
        self.format
    }

    /// The length of each axis, in weights.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}
