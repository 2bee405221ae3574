//! Skips the launch with which candle quantizes a product's activations.
//!
//! candle makes a quantized product in two calls. The first rounds the activations to the format Q8_1,
//! into a scratch buffer, and the second multiplies that buffer by the weights. The kernels of
//! `redroc-ops` read the float activations directly. So here the first call launches nothing, and only
//! [records](record) where the activations are. The second [takes](take) that record, by the address
//! of the scratch buffer, which is never written.
//!
//! One record for each thread is enough: candle makes both calls on one thread, with no other product
//! between them, and keeps the activations alive until the second.

use std::cell::Cell;

use redroc::hip::DeviceAddress;

use super::RawMatrix;
use crate::Result;

/// candle splits taller activations into chunks of this many rows, which is CUDA's limit on a grid's height.
const CHUNK_ROWS: usize = 65535;

thread_local! {
    static LATEST: Cell<Option<Deferred>> = const { Cell::new(None) };
}

/// A quantization that was skipped.
#[derive(Clone, Copy)]
struct Deferred {
    activations: RawMatrix,
    /// Where candle believes that the quantized activations are.
    scratch: DeviceAddress,
}

impl Deferred {
    /// Whether `chunk` starts where these activations end, both in its own memory and in the scratch buffer.
    fn is_continued_by(&self, chunk: &Self, scratch_row_bytes: usize) -> bool {
        let [rows, columns] = self.activations.shape;
        let [_, chunk_columns] = chunk.activations.shape;
        // Only a whole number of full chunks can be continued, since a shorter chunk is candle's last.
        if !rows.is_multiple_of(CHUNK_ROWS) || columns != chunk_columns {
            return false;
        }

        let end = |start: DeviceAddress, row_bytes: usize| start.0.wrapping_add(rows.wrapping_mul(row_bytes));
        let row_bytes = columns.wrapping_mul(chunk.activations.dtype.size());
        end(self.scratch, scratch_row_bytes) == chunk.scratch.0
            && end(self.activations.address, row_bytes) == chunk.activations.address.0
    }
}

/// Records that candle asked for `activations` to be quantized into `scratch`.
pub(crate) fn record(activations: RawMatrix, scratch: DeviceAddress) {
    LATEST.set(Some(Deferred { activations, scratch }));
}

/// Like [`record`], for what may be one chunk of taller activations. A chunk that continues the latest
/// record is added to it. Each quantized row would take `scratch_row_bytes` of the scratch buffer.
pub(crate) fn record_chunk(activations: RawMatrix, scratch: DeviceAddress, scratch_row_bytes: usize) {
    let chunk = Deferred { activations, scratch };
    match LATEST.get() {
        Some(mut earlier) if earlier.is_continued_by(&chunk, scratch_row_bytes) => {
            earlier.activations.shape[0] += activations.shape[0];
            LATEST.set(Some(earlier));
        }
        _ => LATEST.set(Some(chunk)),
    }
}

/// Removes this thread's record, and returns its activations. It is an error unless the record is for
/// this scratch buffer and has this shape.
pub(crate) fn take(scratch: DeviceAddress, shape: [usize; 2]) -> Result<RawMatrix> {
    match LATEST.take() {
        Some(latest) if latest.scratch == scratch && latest.activations.shape == shape => Ok(latest.activations),
        _ => Err(format!("this thread has not just quantized activations of the shape {shape:?} for it").into()),
    }
}
