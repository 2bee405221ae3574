//! Products for a mixture of experts, for any number of rows.
//!
//! Where experts have several rows each, the rows are [grouped](super::groups) by expert, so that the tiled kernel
//! reads each matrix about once. Otherwise each row is a matrix-vector product.

use redroc::Result;

use super::choice::MIN_ROWS_PER_EXPERT;
use super::tiled::{self, Weights};
use super::{Multiplier, batch_of_one, transposed};
use crate::quantized::expect_floats;
use crate::quantized::product::Sizes;
use crate::{Quantized, Routes, Tensor, TensorMut, invalid, matvec_quantized_routed, matvec_routed};

impl Multiplier {
    /// A mixture of experts, like [`matvec_routed`] but for any number of rows.
    ///
    /// # Errors
    ///
    /// Fails as [`matvec_routed`] does, or if a length is above 2²⁹.
    pub fn matmul_routed(&self, x: &Tensor, w: &Tensor, routes: Routes, out: &mut TensorMut) -> Result<()> {
        const NAME: &str = "matmul_routed";
        let (&[x_rows, k @ (1..)], &[experts @ (1..), _, _], &[rows, n]) = (x.shape(), w.shape(), out.shape()) else {
            return Err(invalid(format_args!(
                "{NAME}: the shapes must be [rows, k], [experts, k, n] and [rows·share, n] with k and experts above 0, \
                 not {:?}, {:?} and {:?}",
                x.shape(),
                w.shape(),
                out.shape()
            )));
        };
        expect_floats(NAME, "x", x)?;
        w.expect(NAME, "w", x.dtype(), &[experts, k, n])?;
        out.inner().expect(NAME, "out", x.dtype(), &[rows, n])?;
        let checked = routes.check(NAME, experts, x_rows, rows)?;
        if rows / experts < MIN_ROWS_PER_EXPERT || n == 0 {
            return matvec_routed(&self.stream, x, w, routes, out);
        }
        let weights = Weights::Floats(transposed(w)?);
        tiled::multiply(&self.stream, &batch_of_one(x)?, &weights, Some(&checked), &batch_of_one(out.inner())?)
    }

    /// A mixture of experts, like [`matvec_quantized_routed`] but for any number of rows.
    ///
    /// With 4 rows or more for each expert, the factors are rounded as [`matmul_quantized`](Self::matmul_quantized)
    /// rounds those of many rows.
    ///
    /// # Errors
    ///
    /// Fails as [`matvec_quantized_routed`] does, or if a length is above 2²⁹.
    pub fn matmul_quantized_routed(
        &self,
        x: &Tensor,
        w: &Quantized,
        routes: Routes,
        out: &mut TensorMut,
    ) -> Result<()> {
        const NAME: &str = "matmul_quantized_routed";
        let w_rank = 3;
        let Sizes { m, k, n } = Sizes::check(NAME, x, w, w_rank, out.inner())?;
        let experts = w.shape()[0];
        let rows = out.shape()[0];
        let checked = routes.check(NAME, experts, m, rows)?;
        if [experts, k, n].contains(&0) || rows / experts < MIN_ROWS_PER_EXPERT {
            return matvec_quantized_routed(&self.stream, x, w, routes, out);
        }
        tiled::multiply(
            &self.stream,
            &batch_of_one(x)?,
            &Weights::Blocks(w),
            Some(&checked),
            &batch_of_one(out.inner())?,
        )
    }
}
