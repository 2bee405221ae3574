//! Weights in GGUF's block formats.

pub(crate) mod dequantize;
pub(crate) mod format;
pub(crate) mod product;

use redroc::Result;

use crate::kernel::{File, source_file};
use crate::{DType, Tensor, ensure};

const FORMATS: File = source_file!("formats.h");

/// The weights that a thread decodes at once. See `formats.h`.
const PIECE: usize = 32;

fn expect_floats(operation: &str, name: &str, tensor: &Tensor) -> Result<()> {
    let dtype = tensor.dtype();
    ensure!(
        matches!(dtype, DType::F16 | DType::BF16 | DType::F32),
        "{operation}: `{name}` holds {dtype}, but must hold f16, bf16 or f32"
    );
    Ok(())
}
