//! Matrix products over raw addresses.

use half::{bf16, f16};
use redroc::blas::{Gemm, GemmEx};
use redroc::hip::{DeviceAddress, HipSlice, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc_ops::{Tensor, TensorMut};

use crate::launch::strided;
use crate::{DType, Result, Stream};

/// Up to this many rows or columns, `redroc-ops` reads the other matrix once, and takes a fraction of
/// rocBLAS's time on the host. Decoding has only such products.
const THIN: usize = 4;

/// A batch of matrices in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Of the first element.
    pub address: DeviceAddress,
    /// Where the others are.
    pub layout: Layout,
}

impl Operand {
    fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }

    /// As a tensor whose first axis is the batch.
    fn strided(&self) -> Result<redroc_ops::Layout> {
        let Layout { rows, cols, order, ld, batch, stride, .. } = self.layout;
        strided(&[batch, rows, cols], &if order == Order::ColMajor { [stride, 1, ld] } else { [stride, ld, 1] })
    }

    /// # Safety
    ///
    /// As for [`Product::run`].
    unsafe fn borrow<T: Pod>(&self, stream: &Stream) -> Result<HipSlice<T>> {
        let len = self.strided()?.buffer_len();
        // SAFETY: the caller's promise.
        Ok(unsafe { HipSlice::borrow_raw(stream.hip(), self.address, len) })
    }
}

/// C ← αAB + βC for each matrix of a batch. Narrow types are summed in `f32`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "these are BLAS's names")]
pub struct Product {
    pub dtype: DType,
    pub alpha: f64,
    pub a: Operand,
    pub b: Operand,
    pub beta: f64,
    pub c: Operand,
}

impl Product {
    /// Enqueues it.
    ///
    /// # Safety
    ///
    /// The matrices must lie within live memory on the stream's GPU, and `c` must overlap neither of
    /// the others. All other work on that memory must be on this stream.
    pub unsafe fn run(&self, stream: &Stream) -> Result<()> {
        let Self { dtype, alpha, a, b, beta, c } = *self;
        let Layout { rows, cols, .. } = c.layout;
        if rows.min(cols) <= THIN && (alpha, beta) == (1.0, 0.0) && dtype != DType::F64 {
            // (AB)ᵀ = BᵀAᵀ.
            let [x, w, out] = if rows < cols { [a, b, c] } else { [b.t(), a.t(), c.t()] };
            // SAFETY: the caller's promise.
            let (x, w, mut out) = unsafe {
                (
                    Tensor::from_raw(x.address, dtype, x.strided()?)?,
                    Tensor::from_raw(w.address, dtype, w.strided()?)?,
                    TensorMut::from_raw(out.address, dtype, out.strided()?)?,
                )
            };
            return Ok(redroc_ops::matvec(stream.hip(), &x, &w, &mut out)?);
        }

        let blas = stream.blas()?;
        let narrow_alpha = alpha as f32;
        let narrow_beta = beta as f32;
        // SAFETY: the caller's promise.
        unsafe {
            match dtype {
                DType::F16 => self.with::<f16>(stream, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c)),
                DType::BF16 => self.with::<bf16>(stream, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c)),
                DType::F32 => self.with(stream, |a, b, c| blas.gemm(narrow_alpha, a, b, narrow_beta, c)),
                DType::F64 => self.with(stream, |a, b, c| blas.gemm(alpha, a, b, beta, c)),
                other => Err(format!("gemm: there is none for {other}").into()),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn with<T: Pod>(
        &self,
        stream: &Stream,
        gemm: impl for<'a> FnOnce(Matrix<'a, T>, Matrix<'a, T>, MatrixMut<'a, T>) -> redroc::Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let (a, b, mut c) = unsafe { (self.a.borrow(stream)?, self.b.borrow(stream)?, self.c.borrow(stream)?) };
        let a = Matrix::new(&a, self.a.layout)?;
        let b = Matrix::new(&b, self.b.layout)?;
        Ok(gemm(a, b, MatrixMut::new(&mut c, self.c.layout)?)?)
    }
}
