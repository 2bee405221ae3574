//! SDDMM: the product of two dense matrices, where a sparse one has entries.

use redroc_sys::rocsparse::rocsparse_sddmm_alg;

use super::descriptor::{AS_IS, dense, dense_shape, scalar};
use super::format::{Kind, Unblocked};
use super::{Index, RocSparse, Scalar, SparseMatrix, check};
use crate::Result;
use crate::matrix::{Layout, Matrix};

/// SDDMM gives a COO entry up to 32 threads, and a launch has fewer than 2³².
const MOST_SAMPLES: usize = 134_000_000;

impl RocSparse {
    /// `c = alpha * a * b + beta * c`, only where `c` stores an entry.
    ///
    /// If `beta` is zero, what values `c` held does not matter.
    pub fn sddmm<F: Unblocked, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Matrix<T>,
        b: Matrix<T>,
        beta: T,
        c: &mut SparseMatrix<F, T, I>,
    ) -> Result<()> {
        self.stream().routine("sddmm", || {
            let m = c.rows();
            let n = c.cols();
            let k = a.layout().cols;
            check::shape("a", dense_shape("a", a)?, (m, k))?;
            check::shape("b", dense_shape("b", b)?, (k, n))?;
            if F::KIND == Kind::Coo {
                check::at_most("entries in COO", c.nnz(), MOST_SAMPLES)?;
            }
            if c.nnz() == 0 {
                return Ok(());
            }
            if k == 0 {
                let zeros = self.stream().alloc_zeros(m.max(n))?;
                let column = |rows| Matrix::new(&zeros, Layout::col_major(rows, 1));
                return self.sddmm(T::zeroed(), column(m)?, column(n)?.t(), beta, c);
            }
            // The kernels multiply by zero, which keeps a NaN.
            if beta == T::zeroed() {
                self.stream().memset_zeros(&mut c.values_mut())?;
            }

            let left = dense(a)?;
            let right = dense(b)?;
            let result = c.storage.raw()?;
            let [outer, inner, values] = c.storage.spans();
            let alpha = scalar(&alpha);
            let beta = scalar(&beta);
            let how = rocsparse_sddmm_alg::rocsparse_sddmm_alg_default;
            macro_rules! stage {
                ($function:ident($handle:ident, $last:expr)) => {{
                    let a = left.raw();
                    let b = right.raw();
                    let c = result;
                    // SAFETY: `c` is valid, `a` and `b` fit it and their buffers, and the workspace is as asked.
                    unsafe {
                        call!(rocsparse::$function($handle, AS_IS, AS_IS, alpha, a, b, beta, c, T::DATA, how, $last))
                    }
                }};
            }
            let work = self.workspace(&[outer, inner, values], |handle, bytes| {
                stage!(rocsparse_sddmm_buffer_size(handle, bytes))
            })?;
            self.run(&[outer, inner, values, a.view.span(), b.view.span(), work.span()], |handle| {
                stage!(rocsparse_sddmm_preprocess(handle, work.raw()))?;
                stage!(rocsparse_sddmm(handle, work.raw()))
            })
        })
    }
}
