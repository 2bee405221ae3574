//! Runs candle's matrix products. The `cudarc` stand-in makes a `Product`, over raw addresses, from each cuBLAS call.
//!
//! A *thin* product, whose result has very few rows or very few columns, runs on the matrix-vector
//! kernel of `redroc-ops`. Every other product runs on rocBLAS.

use half::{bf16, f16};
use redroc::blas::{Gemm, GemmEx};
use redroc::hip::{DeviceAddress, HipSlice, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc_ops::{Tensor, TensorMut};

use crate::launch::strided_layout;
use crate::{DType, Result, Stream};

/// The most rows or columns of a thin product. It is the number of rows in one pass of the matrix-vector kernel. So up
/// to this many, `redroc-ops` reads the large matrix once, and takes a fraction of rocBLAS's time on the host. Decoding
/// has only such products.
const MAX_THIN_SIDE: usize = 4;

/// A batch of matrices in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The address of the first element.
    pub address: DeviceAddress,
    /// The shape, order, leading dimension and batch stride.
    pub layout: Layout,
}

impl Operand {
    fn transposed(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }

    /// The operand's layout as `redroc-ops` takes it: a tensor with the shape `[batch, rows, cols]`.
    fn tensor_layout(&self) -> Result<redroc_ops::Layout> {
        let Layout { rows, cols, order, ld, batch, stride, .. } = self.layout;
        // `ld`, the leading dimension, goes from one column to the next in column-major order, and otherwise from one
        // row to the next. `stride` goes from one matrix of the batch to the next.
        let strides = if order == Order::ColMajor { [stride, 1, ld] } else { [stride, ld, 1] };
        strided_layout(&[batch, rows, cols], &strides)
    }

    /// The memory that the matrices span, as a buffer that does not own it.
    ///
    /// # Safety
    ///
    /// As for [`Product::run`].
    unsafe fn borrow<T: Pod>(&self, stream: &Stream) -> Result<HipSlice<T>> {
        let len = self.tensor_layout()?.buffer_len();
        // SAFETY: the caller's promise.
        Ok(unsafe { HipSlice::borrow_raw(stream.hip(), self.address, len) })
    }
}

/// C ← αAB + βC for each matrix of a batch. `f16` and `bf16` products are summed in `f32`.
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
    /// Enqueues the product.
    ///
    /// # Errors
    ///
    /// If `dtype` is not `f16`, `bf16`, `f32` or `f64`, if the elements of `c` overlap each other, or if the shapes do
    /// not agree. Also if rocBLAS is needed and cannot be loaded, or the launch fails.
    ///
    /// Too small a leading dimension of `a` or `b` is refused only if the product goes to rocBLAS. A thin one (up to 4
    /// rows or columns, α = 1, β = 0, and not `f64`) goes to the matrix-vector kernel, which takes any strides.
    ///
    /// # Safety
    ///
    /// The matrices must lie within live memory on the stream's GPU, and `c` must overlap neither of
    /// the others. All other work on that memory must be on this stream.
    pub unsafe fn run(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { if self.suits_matvec() { self.run_on_matvec(stream) } else { self.run_on_rocblas(stream) } }
    }

    fn suits_matvec(&self) -> bool {
        let is_thin = self.c.layout.rows.min(self.c.layout.cols) <= MAX_THIN_SIDE;
        let is_unscaled = self.alpha == 1.0 && self.beta == 0.0;
        is_thin && is_unscaled && self.dtype != DType::F64
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn run_on_matvec(&self, stream: &Stream) -> Result<()> {
        let Self { dtype, a, b, c, .. } = *self;
        // The kernel takes a few rows on the left. A product with few columns is computed as Cᵀ = BᵀAᵀ.
        let has_few_rows = c.layout.rows < c.layout.cols;
        let [vectors, matrix, out] =
            if has_few_rows { [a, b, c] } else { [b.transposed(), a.transposed(), c.transposed()] };

        // SAFETY: the caller's promise.
        unsafe {
            let vectors = Tensor::from_raw(vectors.address, dtype, vectors.tensor_layout()?)?;
            let matrix = Tensor::from_raw(matrix.address, dtype, matrix.tensor_layout()?)?;
            let mut out = TensorMut::from_raw(out.address, dtype, out.tensor_layout()?)?;
            Ok(redroc_ops::matvec(stream.hip(), &vectors, &matrix, &mut out)?)
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn run_on_rocblas(&self, stream: &Stream) -> Result<()> {
        let blas = stream.blas()?;
        let alpha = self.alpha as f32;
        let beta = self.beta as f32;
        // SAFETY: the caller's promise.
        unsafe {
            match self.dtype {
                DType::F16 => self.with_matrices::<f16>(stream, |a, b, c| blas.gemm_ex(alpha, a, b, beta, c)),
                DType::BF16 => self.with_matrices::<bf16>(stream, |a, b, c| blas.gemm_ex(alpha, a, b, beta, c)),
                DType::F32 => self.with_matrices::<f32>(stream, |a, b, c| blas.gemm(alpha, a, b, beta, c)),
                DType::F64 => self.with_matrices::<f64>(stream, |a, b, c| blas.gemm(self.alpha, a, b, self.beta, c)),
                other => Err(format!("gemm: there is none for {other}").into()),
            }
        }
    }

    /// Calls `gemm` with A, B and C as matrices of `T`.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and `T` must be the type that `dtype` names.
    unsafe fn with_matrices<T: Pod>(
        &self,
        stream: &Stream,
        gemm: impl for<'a> FnOnce(Matrix<'a, T>, Matrix<'a, T>, MatrixMut<'a, T>) -> redroc::Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let a_buffer = self.a.borrow(stream)?;
            let b_buffer = self.b.borrow(stream)?;
            let mut c_buffer = self.c.borrow(stream)?;

            let a = Matrix::new(&a_buffer, self.a.layout)?;
            let b = Matrix::new(&b_buffer, self.b.layout)?;
            let c = MatrixMut::new(&mut c_buffer, self.c.layout)?;
            Ok(gemm(a, b, c)?)
        }
    }
}
