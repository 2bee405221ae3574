//! Products of floats and quantized weights, in one of three ways.
//!
//! | Rows | Method |
//! | --- | --- |
//! | A few, as in decoding | The matrix-vector kernel reads the blocks. |
//! | Up to some hundreds | The tiled kernel reads the blocks. |
//! | More, where a library is tuned for it | The weights are dequantized to `bf16`, a strip at a time. |

use redroc::Result;

use super::choice;
use super::strips::for_each_strip;
use super::tiled::{self, Weights};
use super::{Multiplier, activations, batch_of_one};
use crate::quantized::product::Sizes;
use crate::{DType, Quantized, Tensor, TensorMut, matvec_quantized};

impl Multiplier {
    /// The product `out = x·wᵀ`, for any number of rows.
    ///
    /// The shapes are `[m, k]`, `[n, k]` and `[m, n]`. `x` and `out` each hold `f16`, `bf16` or `f32`, with any
    /// strides.
    ///
    /// With up to 8 rows, and on a GPU without matrix cores, `x` is rounded to bytes as by [`matvec_quantized`]. On
    /// CDNA that limit is 4 rows for 2²⁰ weights or more. Otherwise both factors are rounded to `bf16`, which has the
    /// range of `f32`. Sums are in `f32`.
    ///
    /// # Errors
    ///
    /// Fails unless the operands have those types and shapes, with every length up to 2²⁹, or as
    /// [`matmul`](Self::matmul) can.
    pub fn matmul_quantized(&self, x: &Tensor, w: &Quantized, out: &mut TensorMut) -> Result<()> {
        let Sizes { m, k, n } = Sizes::check_plain("matmul_quantized", x, w, out.inner())?;
        if choice::MatvecLimit::of(&self.stream).allows(m, n * k) || k == 0 || n == 0 {
            return matvec_quantized(&self.stream, x, w, out);
        }
        if choice::prefers_dequantizing(self.gpu, m, n * k) && out.dtype() != DType::F16 {
            for &library in choice::libraries(&self.stream, DType::BF16, out.dtype()) {
                if self.libraries.has(&self.stream, library)? {
                    return self.__matmul_dequantized(x, w, out);
                }
            }
        }
        tiled::multiply(&self.stream, &batch_of_one(x)?, &Weights::Blocks(w), None, &batch_of_one(out.inner())?)
    }

    /// The same product, with both factors rounded to `bf16` in memory. The weights may have any shape, and a block may
    /// span two of their rows. `out` holds `bf16` or `f32`.
    ///
    /// # Errors
    ///
    /// As for [`matmul`](Self::matmul).
    #[doc(hidden)]
    pub fn __matmul_dequantized(&self, x: &Tensor, w: &Quantized, out: &mut TensorMut) -> Result<()> {
        let (&[(1..), k @ (1..)], &[_, n]) = (x.shape(), out.shape()) else {
            return Err(crate::invalid("a quantized product takes matrices that are not empty"));
        };
        let packed = activations::as_bf16(&self.stream, x)?;
        let padded = packed.tensor()?;
        let x = padded.with_layout(padded.layout().slice(1, 0..k, 1)?);
        for_each_strip(&self.stream, w, [n, k], DType::BF16, |strip, columns| {
            let band = out.layout().slice(1, columns, 1)?;
            self.matmul(&x, strip, &mut out.part(band))
        })
    }
}
