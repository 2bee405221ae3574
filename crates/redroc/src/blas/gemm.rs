//! General matrix products with rocBLAS, C ← αAB + βC: [`Gemm`] in one type, and [`GemmEx`] with narrow inputs and
//! wider sums.
//!
//! Both take single matrices or strided batches, and both start with [`Product::new`], which checks the shapes. BLAS
//! can only write a column-major C. A row-major C has the memory of a column-major Cᵀ, so for it the product is
//! computed as Cᵀ = BᵀAᵀ, and no data is moved. An operand's `form` says whether it is transposed or conjugated,
//! relative to the column-major matrix that BLAS sees in its memory.

use half::{bf16, f16};
use redroc_sys::rocblas::{rocblas_datatype, rocblas_gemm_algo, rocblas_operation};

use super::check::{named, to_i32};
use super::operand::RawMatrix;
use super::scalar::Sealed;
use super::{Operand, RocBlas, Scalar, raw};
use crate::hip::Pod;
use crate::matrix::{Matrix, MatrixMut};
use crate::{Error, Result};

/// The operands of a product whose shapes agree, arranged so that `c` is column-major. `a` and `b` are the left and
/// right factors as rocBLAS gets them, which for a row-major output are the caller's Bᵀ and Aᵀ.
struct Product<'a, I, O> {
    a: RawMatrix<'a, I>,
    b: RawMatrix<'a, I>,
    c: RawMatrix<'a, O>,
    op_a: rocblas_operation,
    op_b: rocblas_operation,
    batch: i32,
}

impl<'a, I: Pod, O: Pod> Product<'a, I, O> {
    #[inline]
    fn new(a: Operand<'a, I>, b: Operand<'a, I>, c: MatrixMut<'a, O>) -> Result<Self> {
        // A `RawMatrix` is a checked operand in rocBLAS's terms: pointer, sizes, leading dimension and batch stride.
        let a = RawMatrix::batch("a", a)?;
        let c = RawMatrix::batch("c", c.into_matrix())?;
        let k = a.cols;
        let a = a.require_shape("a", c.rows, k)?;
        let b = RawMatrix::batch("b", b)?.require_shape("b", k, c.cols)?;

        let a = Self::input("a", a, &c)?;
        let b = Self::input("b", b, &c)?;
        let batch = to_i32("c", c.batch)?;

        // (AB)ᵀ = BᵀAᵀ. For a row-major `c`, `input` has transposed each factor, and here they change places.
        let output = c.form;
        let ((op_a, a), (op_b, b)) = output.swap_if_transposed(a, b);
        Ok(Self { a, b, c: c.transpose_if_row_major(output), op_a, op_b, batch })
    }

    /// Checks the batch size of the input `name`, and transposes the input if `c` is row-major. Returns its `trans`
    /// argument with it.
    #[inline]
    fn input(name: &str, matrix: RawMatrix<'a, I>, c: &RawMatrix<O>) -> Result<(rocblas_operation, RawMatrix<'a, I>)> {
        // A single matrix has a stride of zero, so it serves for the whole batch.
        if matrix.batch != 1 && matrix.batch != c.batch {
            let message = format!("`{name}` is a batch of {}, but `c` is a batch of {}", matrix.batch, c.batch);
            return Err(Error::invalid(message));
        }
        let matrix = matrix.transpose_if_row_major(c.form);
        Ok((matrix.form.operation(name)?, matrix))
    }

    /// Whether the output has no elements.
    fn is_empty(&self) -> bool {
        self.batch == 0 || self.c.rows == 0 || self.c.cols == 0
    }
}

// `routine!` declares this `impl` as a public trait too, and starts each error with the method's name.
routine!(
    /// The product of two matrices, or of two batches.
    impl<T: Scalar> Gemm<T> for RocBlas {
        /// C ← αAB + βC. If β is zero, `c` is not read.
        ///
        /// If `c` is a batch, each input is a batch of as many, or one matrix that serves for all.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the shapes or the batch sizes do not agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if an input is the conjugate transpose of a complex matrix
        ///   that is not stored in the order of `c`.
        /// - The [common errors](super#errors).
        #[doc(alias = "gemm_strided_batched")]
        fn gemm<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            b: impl Into<Operand<'a, T>>,
            beta: T,
            c: MatrixMut<'a, T>,
        ) -> Result<()> {
            let product = Product::new(a.into(), b.into(), c)?;
            if product.is_empty() {
                return Ok(());
            }

            let Product { a, b, c, op_a, op_b, batch } = product;
            let m = c.rows;
            let n = c.cols;
            let k = a.cols;
            // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
            // SAFETY: each operand lies within its buffer, and `Product::new` matched shapes and batches.
            self.run(&[a.span, b.span, c.span], |handle| unsafe {
                if batch == 1 {
                    return raw::gemm(
                        handle, op_a, op_b, m, n, k, &alpha, a.data, a.ld, b.data, b.ld, &beta, c.data, c.ld,
                    );
                }
                raw::gemm_strided_batched(
                    handle, op_a, op_b, m, n, k, &alpha, a.data, a.ld, a.stride, b.data, b.ld, b.stride, &beta, c.data,
                    c.ld, c.stride, batch,
                )
            })
        }
    }
);

/// The private part of [`MixedInput`]: rocBLAS's names for the types of a product from `Self` to `O`.
pub trait Datatypes<O> {
    const INPUT: rocblas_datatype;
    const OUTPUT: rocblas_datatype;
    /// The type of α, β and the sums.
    const COMPUTE: rocblas_datatype;
}

/// A narrow type whose products [`GemmEx`] can write as `O`.
///
/// `f16` and `bf16` give themselves or `f32`, and `i8` gives `i32`.
pub trait MixedInput<O>: Datatypes<O> + Pod {
    /// The type of α, β and the sums: `f32`, or `i32` for integers.
    type Compute: Pod;
}

/// Implements [`MixedInput`] for each row `input => output, compute: [rocBLAS's names for those three];`.
macro_rules! mixed {
    ($($input:ty => $output:ty, $compute:ty: [$raw_input:ident, $raw_output:ident, $raw_compute:ident];)*) => {$(
        impl Datatypes<$output> for $input {
            const INPUT: rocblas_datatype = rocblas_datatype::$raw_input;
            const OUTPUT: rocblas_datatype = rocblas_datatype::$raw_output;
            const COMPUTE: rocblas_datatype = rocblas_datatype::$raw_compute;
        }

        impl MixedInput<$output> for $input {
            type Compute = $compute;
        }
    )*};
}

mixed! {
    f16 => f16, f32: [rocblas_datatype_f16_r, rocblas_datatype_f16_r, rocblas_datatype_f32_r];
    f16 => f32, f32: [rocblas_datatype_f16_r, rocblas_datatype_f32_r, rocblas_datatype_f32_r];
    bf16 => bf16, f32: [rocblas_datatype_bf16_r, rocblas_datatype_bf16_r, rocblas_datatype_f32_r];
    bf16 => f32, f32: [rocblas_datatype_bf16_r, rocblas_datatype_f32_r, rocblas_datatype_f32_r];
    i8 => i32, i32: [rocblas_datatype_i8_r, rocblas_datatype_i32_r, rocblas_datatype_i32_r];
}

/// The product of narrow matrices, or of batches, summed in a wider type.
pub trait GemmEx<I: MixedInput<O>, O: Pod>: Sealed {
    /// C ← αAB + βC, with batches as in [`Gemm::gemm`].
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the shapes or the batch sizes do not agree, and the
    /// [common errors](super#errors).
    fn gemm_ex(&self, alpha: I::Compute, a: Matrix<I>, b: Matrix<I>, beta: I::Compute, c: MatrixMut<O>) -> Result<()>;
}

impl<I: MixedInput<O>, O: Pod> GemmEx<I, O> for RocBlas {
    fn gemm_ex(&self, alpha: I::Compute, a: Matrix<I>, b: Matrix<I>, beta: I::Compute, c: MatrixMut<O>) -> Result<()> {
        named("gemm_ex", || {
            let product = Product::new(a.into(), b.into(), c)?;
            if product.is_empty() {
                return Ok(());
            }

            let Product { a, b, c, op_a, op_b, batch } = product;
            // The standard algorithm lets rocBLAS choose the kernel, and ignores the index.
            let solution_index = 0;
            let flags = 0;
            // SAFETY: each operand lies within its buffer, `Product::new` matched shapes and batches, and `Datatypes`
            // names these types. The function computes D ← αAB + βC, and allows C and D to be one matrix.
            self.run(&[a.span, b.span, c.span], |handle| unsafe {
                call!(rocblas::rocblas_gemm_strided_batched_ex(
                    handle,
                    op_a,
                    op_b,
                    c.rows,
                    c.cols,
                    a.cols,
                    (&raw const alpha).cast(),
                    a.data.cast(),
                    I::INPUT,
                    a.ld,
                    a.stride,
                    b.data.cast(),
                    I::INPUT,
                    b.ld,
                    b.stride,
                    (&raw const beta).cast(),
                    c.data.cast(),
                    I::OUTPUT,
                    c.ld,
                    c.stride,
                    c.data.cast(),
                    I::OUTPUT,
                    c.ld,
                    c.stride,
                    batch,
                    I::COMPUTE,
                    rocblas_gemm_algo::rocblas_gemm_algo_standard,
                    solution_index,
                    flags,
                ))
            })
        })
    }
}
