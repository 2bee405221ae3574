//! The one table of who runs a product. It follows what ROCm 7.2's libraries have tuned kernels for.

use redroc::hip::HipStream;

use crate::DType::{self, BF16, F32};
use crate::matrix::cores::{Cores, Gpu};

/// With fewer rows than this for an average expert, each row of a mixture is a matrix-vector product of its own.
pub(super) const MIN_ROWS_PER_EXPERT: usize = 4;
/// A product by fewer quantized weights than this takes about as long as a launch, so the fewest launches win.
const MIN_LARGE_WEIGHTS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Library {
    RocBlas,
    HipBlasLt,
}

/// The libraries to try, in order, for factors and a result of these types. Our own kernel comes after them.
pub(super) fn libraries(stream: &HipStream, factors: DType, result: DType) -> &'static [Library] {
    let processor = stream.context().properties().arch.processor();
    match Cores::of_processor(processor) {
        // hipBLASLt has no f64, and on RDNA 4 its f32 is reported to be wrong.
        _ if factors.size() > 2 => &[Library::RocBlas],
        // rocBLAS uses no matrix instruction on RDNA 4, nor on RDNA 3 for a result in f32.
        Cores::Rdna4 => &[Library::HipBlasLt],
        Cores::Rdna3 if result == F32 => &[],
        // Both are tuned. A program needs rocBLAS for f32 in any case, and one library loads sooner than two.
        Cores::Cdna => &[Library::RocBlas, Library::HipBlasLt],
        // On RDNA 2 rocBLAS is tuned for f16 alone.
        Cores::None if processor.starts_with("gfx103") && (factors == BF16 || result == F32) => &[],
        _ => &[Library::RocBlas],
    }
}

/// Which products by quantized weights the matrix-vector kernel runs on a GPU. It reads the weights again for every
/// four rows, but is fused with its neighbours.
#[derive(Clone, Copy, Debug, Default)]
pub struct MatvecLimit {
    /// On CDNA a second reading of a large matrix costs more than the whole of the tiled kernel.
    avoids_second_reading: bool,
}

impl MatvecLimit {
    /// That of the stream's GPU.
    pub fn of(stream: &HipStream) -> Self {
        Self { avoids_second_reading: Gpu::of(stream).cores == Cores::Cdna }
    }

    /// Whether the kernel runs a product of so many rows and so many weights.
    pub fn allows(self, rows: usize, weights: usize) -> bool {
        rows <= if self.avoids_second_reading && weights >= MIN_LARGE_WEIGHTS { 4 } else { 8 }
    }
}

/// Whether it pays to dequantize weights to `bf16` in memory for a library. Our kernel decodes them again for each
/// block of rows, but saves a launch. Without matrix cores it multiplies bytes, and no product of floats is as fast.
pub(super) fn prefers_dequantizing(gpu: Gpu, rows: usize, weights: usize) -> bool {
    let max_rows = match gpu.cores {
        Cores::Nvidia => 128,
        Cores::Cdna => 256,
        Cores::Rdna4 => 1024,
        Cores::Rdna3 | Cores::None => usize::MAX,
    };
    rows > max_rows && weights >= MIN_LARGE_WEIGHTS
}
