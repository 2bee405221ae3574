//! Matrix products over raw addresses.

use half::{bf16, f16};
use redroc::blas::{Gemm, GemmEx};
use redroc::hip::{DeviceAddress, HipSlice, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};

use crate::{DType, Result, Stream};

/// A batch of matrices in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Of the first element.
    pub address: DeviceAddress,
    /// Where the others are.
    pub layout: Layout,
}

impl Operand {
    /// The elements from the first to the last.
    fn extent(&self) -> Option<usize> {
        let Layout { rows, cols, order, ld, batch, stride, .. } = self.layout;
        let (run, runs) = if order == Order::ColMajor { (rows, cols) } else { (cols, rows) };
        if run == 0 || runs == 0 || batch == 0 {
            return Some(0);
        }
        (runs - 1).checked_mul(ld)?.checked_add((batch - 1).checked_mul(stride)?)?.checked_add(run)
    }

    /// # Safety
    ///
    /// As for [`Product::run`].
    unsafe fn borrow<T: Pod>(&self, stream: &Stream) -> Result<HipSlice<T>> {
        let len = self.extent().ok_or("gemm: a matrix's size overflows")?;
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
        let (alpha, beta, blas) = (self.alpha, self.beta, stream.blas()?);
        let (narrow_alpha, narrow_beta) = (alpha as f32, beta as f32);
        // SAFETY: the caller's promise.
        unsafe {
            match self.dtype {
                DType::F16 => self.with::<f16>(stream, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c)),
                DType::BF16 => self.with::<bf16>(stream, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c)),
                DType::F32 => self.with(stream, |a, b, c| blas.gemm(narrow_alpha, a, b, narrow_beta, c)),
                DType::F64 => self.with(stream, |a, b, c| blas.gemm(alpha, a, b, beta, c)),
                other => Err(format!("gemm: there is none for {other:?}").into()),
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
        let (a, b) = (Matrix::new(&a, self.a.layout)?, Matrix::new(&b, self.b.layout)?);
        Ok(gemm(a, b, MatrixMut::new(&mut c, self.c.layout)?)?)
    }
}
