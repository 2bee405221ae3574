//! Operations on quantized weights in GGUF's block formats.
//!
//! A format stores weights in *blocks* of 32 or 256: small integer codes, with the scales that turn them into floats.
//! [`format`](mod@format) describes tensors of blocks. [`dequantize`] expands them to floats, and [`product`]
//! multiplies by them directly. The kernels of both decode blocks through `formats.h`, the only file that knows
//! each format's bytes.

pub(crate) mod dequantize;
pub(crate) mod format;
pub(crate) mod product;

use redroc::Result;

use crate::kernel::{SourceFile, source_file};
use crate::{DType, Tensor, ensure};

pub(crate) const FORMATS: SourceFile = source_file!("formats.h");
pub(crate) const ROUNDING: SourceFile = source_file!("rounding.h");

/// The weights in a *piece*: the part of a block that one thread decodes at once. `formats.h` has the same number.
pub(crate) const PIECE_LEN: usize = 32;

/// Fails unless the operand `name` holds one of the float types that the quantized kernels read and write.
pub(crate) fn expect_floats(operation: &str, name: &str, tensor: &Tensor) -> Result<()> {
    let dtype = tensor.dtype();
    ensure!(
        matches!(dtype, DType::F16 | DType::BF16 | DType::F32),
        "{operation}: `{name}` holds {dtype}, but must hold f16, bf16 or f32"
    );
    Ok(())
}
