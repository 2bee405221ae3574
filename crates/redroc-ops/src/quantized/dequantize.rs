//! Expands quantized weights to floats, with the kernel in `dequantize.hip`.
//!
//! The kernel copies rows that a list picks. [`dequantize_rows`] passes the user's list, and [`dequantize`] treats
//! the whole tensor as one row.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::{FORMATS, PIECE_LEN, expect_floats};
use crate::kernel::{Fault, Source, linear_grid, source_file};
use crate::tensor::Pointer;
use crate::walk::Divisor;
use crate::{DType, Quantized, Tensor, TensorMut, ensure, invalid};

static SOURCE: Source = Source::new(source_file!("dequantize.hip"), &[FORMATS]);
static OUT_OF_RANGE: Fault =
    Fault::new("dequantize_rows: a row's index was out of range, and zeros were written in its place");

/// The kernel's first argument. `dequantize.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    pieces_per_row: Divisor,
    out_pieces: u32,
    in_rows: u32,
}

/// How the weights are cut into rows, and which of those to write.
struct RowSelection<'a> {
    rows: usize,
    row_len: usize,
    /// The list of row numbers, or null for every row in order.
    picked: Pointer<'a>,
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
///
/// # Errors
///
/// Fails if `out` is not such a tensor, if it has 2³⁶ elements or more (the kernel counts pieces of 32 weights in 31
/// bits), or as [any operation](crate#errors) can.
pub fn dequantize(stream: &Arc<HipStream>, w: &Quantized, out: &mut TensorMut) -> Result<()> {
    let out = out.inner();
    // `expect` checks a type and a shape. Given `out`'s own type, it checks only the shape, and `run` checks the type.
    out.expect("dequantize", "out", out.dtype(), w.shape())?;
    let everything = RowSelection { rows: 1, row_len: out.layout().len(), picked: Pointer::NULL };
    run("dequantize", stream, w, everything, out)
}

/// Looks up embeddings: `out[i]` is the row `rows[i]` of a matrix. `rows` is a contiguous list of `u32`.
///
/// `out` is as for [`dequantize`]. An index out of range gives zeros, and the stream's next
/// synchronisation reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
///
/// # Errors
///
/// Fails if `w` is not a matrix of fewer than 2³¹ rows, or if `rows` is not such a list. Otherwise it fails as
/// [`dequantize`] does, where `out` must have one row for each index.
pub fn dequantize_rows(stream: &Arc<HipStream>, w: &Quantized, rows: &Tensor, out: &mut TensorMut) -> Result<()> {
    let out = out.inner();
    let count = rows.layout().len();
    let &[w_rows, row_len] = w.shape() else {
        return Err(invalid(format_args!("dequantize_rows: `w` has the shape {:?}, not a matrix's", w.shape())));
    };
    rows.expect("dequantize_rows", "rows", DType::U32, &[count])?;
    ensure!(rows.layout().is_contiguous(), "dequantize_rows: `rows` must be contiguous");
    out.expect("dequantize_rows", "out", out.dtype(), &[count, row_len])?;
    run("dequantize_rows", stream, w, RowSelection { rows: w_rows, row_len, picked: rows.pointer() }, out)
}

/// Launches the kernel, for an `out` whose shape has been checked.
fn run(operation: &str, stream: &Arc<HipStream>, w: &Quantized, selection: RowSelection, out: &Tensor) -> Result<()> {
    let RowSelection { rows, row_len, picked } = selection;
    expect_floats(operation, "out", out)?;
    ensure!(out.layout().is_contiguous(), "{operation}: `out` must be contiguous");
    // Each thread decodes one piece, which is `PIECE_LEN` weights of a block. The kernel counts pieces and rows in 32
    // bits, and its `Divisor` takes only indices below 2³¹.
    let out_pieces = out.layout().len() / PIECE_LEN;
    ensure!(
        out_pieces.max(rows) < 1 << 31,
        "{operation}: the shapes {:?} and {:?} are too large",
        w.shape(),
        out.shape()
    );
    if out_pieces == 0 {
        return Ok(());
    }

    let pieces_per_row = Divisor::new(row_len / PIECE_LEN);
    let plan = Plan { pieces_per_row, out_pieces: out_pieces as u32, in_rows: rows as u32 };
    let kernel = SOURCE.kernel(stream, format_args!("dequantize<{}, {}>", w.format(), out.dtype()))?;
    let config = linear_grid(out_pieces);
    // SAFETY: `w` has `rows` aligned rows of `row_len`, the kernel checks each index, and `out` has `out_pieces`.
    unsafe { kernel.launch_reporting(stream, config, &[&plan, &w.start, &picked, &out.pointer()], &OUT_OF_RANGE) }
}
