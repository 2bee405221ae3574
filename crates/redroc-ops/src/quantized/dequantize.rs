//! From blocks to floats.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::{FORMATS, PIECE, expect_floats};
use crate::kernel::{BLOCK, Fault, Source, grid, source_file};
use crate::tensor::Pointer;
use crate::walk::Divisor;
use crate::{DType, Quantized, Tensor, TensorMut, ensure, invalid};

static SOURCE: Source = Source::new(source_file!("dequantize.hip"), &[FORMATS]);
static OUT_OF_RANGE: Fault =
    Fault::new("dequantize_rows: a row's index was out of range, and zeros were written in its place");

/// See `dequantize.hip`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    pieces: Divisor,
    count: u32,
    rows: u32,
}

/// Writes every weight to `out`, which is contiguous, has their shape, and holds `f16`, `bf16` or `f32`.
///
/// ```
/// use redroc_ops::{BlockFormat, Layout, Quantized, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// // A scale of 0.5, as an f16, and 32 signed bytes.
/// let block = stream.clone_htod(&[&[0x00u8, 0x38][..], &[6; 32]].concat())?;
/// let mut floats = stream.alloc_zeros::<f32>(32)?;
/// let mut out = TensorMut::new(&mut floats, Layout::contiguous(&[32])?)?;
/// redroc_ops::dequantize(&stream, &Quantized::new(&block, BlockFormat::Q8_0, &[32])?, &mut out)?;
/// assert_eq!(stream.clone_dtoh(&floats)?, [3.0; 32]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub fn dequantize(stream: &Arc<HipStream>, w: &Quantized, out: &mut TensorMut) -> Result<()> {
    out.0.expect("dequantize", "out", out.0.dtype(), w.shape())?;
    run("dequantize", stream, w, [1, out.0.layout().len()], Pointer::NULL, &out.0)
}

/// Looks up embeddings: `out[i]` is the row `rows[i]` of a matrix. `rows` is a contiguous list of `u32`.
///
/// `out` is as for [`dequantize`]. An index out of range gives zeros, and the stream's next
/// synchronisation reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
pub fn dequantize_rows(stream: &Arc<HipStream>, w: &Quantized, rows: &Tensor, out: &mut TensorMut) -> Result<()> {
    let (&[n, k], count) = (w.shape(), rows.layout().len()) else {
        return Err(invalid(format_args!("dequantize_rows: `w` has the shape {:?}, not a matrix's", w.shape())));
    };
    rows.expect("dequantize_rows", "rows", DType::U32, &[count])?;
    ensure!(rows.layout().is_contiguous(), "dequantize_rows: `rows` must be contiguous");
    out.0.expect("dequantize_rows", "out", out.0.dtype(), &[count, k])?;
    run("dequantize_rows", stream, w, [n, k], rows.pointer(), &out.0)
}

fn run(
    operation: &str,
    stream: &Arc<HipStream>,
    w: &Quantized,
    [rows, k]: [usize; 2],
    picked: Pointer,
    out: &Tensor,
) -> Result<()> {
    expect_floats(operation, "out", out)?;
    ensure!(out.layout().is_contiguous(), "{operation}: `out` must be contiguous");
    let count = out.layout().len() / PIECE;
    ensure!(count.max(rows) < 1 << 31, "{operation}: the shapes {:?} and {:?} are too large", w.shape(), out.shape());
    if count == 0 {
        return Ok(());
    }
    let plan = Plan { pieces: Divisor::new(k / PIECE), count: count as u32, rows: rows as u32 };
    let kernel = SOURCE.kernel(stream, format_args!("dequantize<{}, {}>", w.format(), out.dtype()))?;
    let config = grid(count.div_ceil(BLOCK), 1, BLOCK);
    // SAFETY: `w` has `rows` aligned rows of `k`, the kernel checks each index, and `out` has `count` pieces.
    unsafe { kernel.launch_reporting(stream, config, &[&plan, &w.start, &picked, &out.pointer()], &OUT_OF_RANGE) }
}
