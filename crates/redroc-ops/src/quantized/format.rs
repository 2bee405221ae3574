//! GGUF's block formats, and tensors of them.

use std::fmt;

use redroc::Result;
use redroc::hip::{DeviceAddress, DevicePtr};

use crate::layout::PerAxis;
use crate::tensor::Pointer;
use crate::{DType, Layout, Tensor, ensure};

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
        }
    };
}

formats! {
    Q4_0: 32 in 18, Q4_1: 32 in 20, Q5_0: 32 in 22, Q5_1: 32 in 24, Q8_0: 32 in 34, Q8_1: 32 in 36,
    Q2K: 256 in 84, Q3K: 256 in 110, Q4K: 256 in 144, Q5K: 256 in 176, Q6K: 256 in 210, Q8K: 256 in 292,
}

impl BlockFormat {
    /// What a block's address must be a multiple of: 2, 4 or 16.
    pub const fn alignment(self) -> usize {
        // `ALIGN` in `formats.h` is the same.
        match self.bytes() % 16 {
            0 => 16,
            4 | 8 | 12 => 4,
            _ => 2,
        }
    }
}

/// The kernels use the same names.
impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Quantized weights in GPU memory, as a GGUF file has them: row-major, in whole blocks along the last axis.
#[derive(Clone, Debug)]
pub struct Quantized<'a> {
    pub(super) start: Pointer<'a>,
    format: BlockFormat,
    shape: PerAxis<usize>,
}

impl<'a> Quantized<'a> {
    /// The weights at the start of a buffer, which must hold them all, and be aligned for the format.
    pub fn new(bytes: &'a impl DevicePtr<u8>, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        Self::aligned(Tensor::new(bytes, Self::in_bytes(format, shape)?)?, format, shape)
    }

    /// Weights in memory that another library owns.
    ///
    /// # Safety
    ///
    /// As for [`Tensor::from_raw`].
    pub unsafe fn from_raw(address: DeviceAddress, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { Tensor::from_raw(address, DType::U8, Self::in_bytes(format, shape)?) }?;
        Self::aligned(bytes, format, shape)
    }

    fn in_bytes(format: BlockFormat, shape: &[usize]) -> Result<Layout> {
        ensure!(
            shape.last().is_some_and(|len| len.is_multiple_of(format.weights())),
            "the last axis of the shape {shape:?} is not made of whole {format} blocks, which have {} weights",
            format.weights()
        );
        Layout::contiguous(&[Layout::contiguous(shape)?.len() / format.weights(), format.bytes()])
    }

    fn aligned(bytes: Tensor<'a>, format: BlockFormat, shape: &[usize]) -> Result<Self> {
        let start = bytes.pointer();
        let alignment = format.alignment();
        ensure!(
            bytes.is_aligned(alignment),
            "{format} blocks must start at a multiple of {alignment} bytes, not at {:#x}",
            start.address()
        );
        Ok(Self { start, format, shape: PerAxis::from_slice(shape) })
    }

    /// How its weights are stored.
    pub fn format(&self) -> BlockFormat {
        self.format
    }

    /// The length of each axis, in weights.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}
