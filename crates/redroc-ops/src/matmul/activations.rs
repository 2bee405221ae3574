//! Rounds activations to what quantized weights are multiplied by, with the kernels in `activations.hip`.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{Source, SourceFile, linear_grid, source_file};
use crate::matrix::packed::{Packed, Packing};
use crate::matrix::tiling::BYTE_PIECE_BYTES;
use crate::quantized::{FORMATS, PIECE_LEN, ROUNDING};
use crate::walk::Divisor;
use crate::workspace::Workspace;
use crate::{BlockFormat, DType, Layout, Tensor, ensure};

pub(super) const BLOCKS: SourceFile = source_file!("blocks.h");
static SOURCE: Source = Source::new(source_file!("activations.hip"), &[BLOCKS, FORMATS, ROUNDING]);

/// The elements in a pack of `bf16`. A thread takes so many at a time.
const EIGHT: usize = 8;
/// How many times a thread of `narrow_to_bf16` does that.
const UNROLL: usize = 4;
/// The kernels count eights in 32 bits.
const MAX_EIGHTS: usize = 1 << 30;

/// Matrices that are not empty, in `bf16` and with their rows padded to whole packs.
///
/// The usual case has a kernel of its own, since on AMD's GPUs a general copy takes five times the instructions.
pub(super) fn as_bf16<'a>(stream: &Arc<HipStream>, x: &Tensor<'a>) -> Result<Packed<'a>> {
    let eights = x.layout().len() / EIGHT;
    let has_whole_packs = x.shape()[x.shape().len() - 1].is_multiple_of(EIGHT) && x.is_aligned(EIGHT);
    if x.dtype() != DType::F32 || !x.layout().is_contiguous() || !has_whole_packs || eights > MAX_EIGHTS {
        return Packed::new(stream, x, Packing::of(x, DType::BF16));
    }
    let narrowed = Workspace::new(stream, x.layout().len(), DType::BF16.size())?;
    let kernel = SOURCE.kernel(stream, format_args!("narrow_to_bf16<{UNROLL}>"))?;
    let config = linear_grid(eights.div_ceil(UNROLL));
    // SAFETY: both have so many aligned eights.
    unsafe { kernel.launch(stream, config, &[&(eights as u32), &x.pointer(), &narrowed.pointer()]) }?;
    Ok(Packed::Copy(narrowed, DType::BF16, Layout::contiguous(x.shape())?))
}

/// A batch of one matrix of whole pieces, as the `BytePiece`s of `blocks.h` for weights of this format.
pub(super) fn as_bytes(stream: &Arc<HipStream>, x: &Tensor, format: BlockFormat) -> Result<Workspace> {
    let packed = Packed::new(stream, x, Packing::of(x, x.dtype()))?;
    let x = packed.tensor()?;
    let eights = x.layout().len() / EIGHT;
    ensure!(eights <= MAX_EIGHTS, "matmul_quantized: the shape {:?} is too large", x.shape());
    let rounded = Workspace::new(stream, x.layout().len() / PIECE_LEN, BYTE_PIECE_BYTES)?;

    let kernel = SOURCE.kernel(stream, format_args!("round_rows<{format}, {}>", x.dtype()))?;
    let eights_per_row = Divisor::new(x.shape()[2] / EIGHT);
    let row_stride = x.layout().effective_stride(1);
    // SAFETY: the rows are aligned packs and whole pieces, and the workspace has room for each piece.
    unsafe {
        kernel.launch(
            stream,
            linear_grid(eights),
            &[&eights_per_row, &eights, &row_stride, &x.pointer(), &rounded.pointer()],
        )
    }?;
    Ok(rounded)
}
