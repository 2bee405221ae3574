//! General matrix products: plain, batched and in mixed precision.

use half::{bf16, f16};
use redroc_sys::rocblas::{rocblas_datatype, rocblas_gemm_algo, rocblas_operation};

use super::check::{int, named};
use super::operand::RawMatrix;
use super::scalar::Sealed;
use super::{Operand, RocBlas, Scalar, raw};
use crate::hip::Pod;
use crate::matrix::{Matrix, MatrixMut};
use crate::{Error, Result};

/// A product whose shapes agree, arranged so that `c` is column-major.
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
        let a = RawMatrix::batch("a", a)?;
        let c = RawMatrix::batch("c", c.into_matrix())?;
        let k = a.cols;
        let output = c.form;
        let a = a.shaped("a", c.rows, k)?;
        let b = RawMatrix::batch("b", b)?.shaped("b", k, c.cols)?;
        let input = |name, matrix: RawMatrix<'a, I>| {
            if matrix.batch != 1 && matrix.batch != c.batch {
                let counts = format!("`{name}` is a batch of {}, but `c` is a batch of {}", matrix.batch, c.batch);
                return Err(Error::invalid(counts));
            }
            let matrix = matrix.facing(output);
            Ok((matrix.form.operation(name)?, matrix))
        };
        // (AB)ᵀ = BᵀAᵀ.
        let ((op_a, a), (op_b, b)) = output.stored(input("a", a)?, input("b", b)?);
        Ok(Self { a, b, op_a, op_b, batch: int("c", c.batch)?, c: c.facing(output) })
    }

    fn is_empty(&self) -> bool {
        self.batch == 0 || self.c.rows == 0 || self.c.cols == 0
    }
}

routine!(
    /// The product of two matrices, or of two batches.
    impl<T: Scalar> Gemm<T> for RocBlas {
        /// C ← αAB + βC. If β is zero, `c` is not read.
        ///
        /// If `c` is a batch, each input is a batch of as many, or one matrix that serves for all.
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

pub trait Datatypes<O> {
    /// Of the inputs, the output and the sums.
    const DATATYPES: [rocblas_datatype; 3];
}

/// A narrow type whose products [`GemmEx`] can write as `O`.
///
/// `f16` and `bf16` give themselves or `f32`, and `i8` gives `i32`.
pub trait MixedInput<O>: Datatypes<O> + Pod {
    /// The type of α, β and the sums: `f32`, or `i32` for integers.
    type Compute: Pod;
}

macro_rules! mixed {
    ($($input:ty => $output:ty, $compute:ty: [$($datatype:ident),*];)*) => {$(
        impl Datatypes<$output> for $input {
            const DATATYPES: [rocblas_datatype; 3] = [$(rocblas_datatype::$datatype),*];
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
            let [input, output, compute] = I::DATATYPES;
            // SAFETY: as in `gemm`, and `DATATYPES` names these types. rocBLAS lets its C and D be one matrix.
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
                    input,
                    a.ld,
                    a.stride,
                    b.data.cast(),
                    input,
                    b.ld,
                    b.stride,
                    (&raw const beta).cast(),
                    c.data.cast(),
                    output,
                    c.ld,
                    c.stride,
                    c.data.cast(),
                    output,
                    c.ld,
                    c.stride,
                    batch,
                    compute,
                    rocblas_gemm_algo::rocblas_gemm_algo_standard,
                    0,
                    0,
                ))
            })
        })
    }
}
