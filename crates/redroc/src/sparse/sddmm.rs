//! SDDMM, the sampled dense-dense matrix product: `a * b`, computed only where a sparse matrix `c` has entries.
//!
//! This wraps rocSPARSE's three stages: sizing the workspace, preprocessing, and computing. It handles an inner
//! dimension of zero itself, and zeroes `c` when `beta` is zero, because rocSPARSE's kernels would keep a NaN there.

use redroc_sys::rocsparse::rocsparse_sddmm_alg;

use super::descriptor::{NO_TRANSPOSE, checked_dense_shape, describe_dense, scalar_ptr};
use super::format::Unblocked;
use super::geometry::FormatKind;
use super::storage::Storage;
use super::{Index, RocSparse, Scalar, SparseMatrix, check};
use crate::Result;
use crate::matrix::{Layout, Matrix};

/// rocSPARSE's SDDMM gives a COO entry up to 32 threads, and a launch has fewer than 2³² threads. So this is 2³² / 32,
/// rounded down.
const MAX_COO_ENTRIES: usize = 134_000_000;

impl RocSparse {
    /// `c = alpha * a * b + beta * c`, only where `c` stores an entry.
    ///
    /// If `beta` is zero, the old values of `c` do not matter.
    ///
    /// # Errors
    ///
    /// If `a` or `b` is a batch, the shapes do not fit the product, or `c` is in COO and has over 134,000,000 entries;
    /// and the [common errors](crate::sparse#errors).
    pub fn sddmm<F: Unblocked, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Matrix<T>,
        b: Matrix<T>,
        beta: T,
        c: &mut SparseMatrix<F, T, I>,
    ) -> Result<()> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("sddmm", || self.check_and_run_sddmm(alpha, a, b, beta, c))
    }

    /// The body of `sddmm`. An empty product calls it again, which through `sddmm` would name an error twice.
    fn check_and_run_sddmm<F: Unblocked, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Matrix<T>,
        b: Matrix<T>,
        beta: T,
        c: &mut SparseMatrix<F, T, I>,
    ) -> Result<()> {
        let m = c.rows();
        let n = c.cols();
        let k = a.layout().cols;
        check::shape("a", checked_dense_shape("a", a)?, (m, k))?;
        check::shape("b", checked_dense_shape("b", b)?, (k, n))?;
        if F::KIND == FormatKind::Coo {
            check::at_most("entries in COO", c.nnz(), MAX_COO_ENTRIES)?;
        }

        if c.nnz() == 0 {
            return Ok(());
        }
        if k == 0 {
            // `c` must still be scaled by `beta`, so a column and a row of zeros stand in for the empty factors.
            let zeros = self.stream().alloc_zeros(m.max(n))?;
            let zero_column = Matrix::new(&zeros, Layout::col_major(m, 1))?;
            let zero_row = Matrix::new(&zeros, Layout::col_major(n, 1))?.t();
            return self.check_and_run_sddmm(T::zeroed(), zero_column, zero_row, beta, c);
        }

        // The kernels multiply the old values by a `beta` of zero, which keeps a NaN.
        if beta == T::zeroed() {
            self.stream().memset_zeros(&mut c.values_mut())?;
        }
        // SAFETY: `a` and `b` passed `checked_dense_shape`, are not empty, and fit `c`. `c` is borrowed mutably,
        // and in COO has at most `MAX_COO_ENTRIES` entries.
        unsafe { self.run_sddmm(alpha, a, b, beta, &c.storage) }
    }

    /// Runs rocSPARSE's stages, with the stream locked and after the earlier work on all three matrices.
    ///
    /// # Safety
    ///
    /// `a` and `b` must have passed `checked_dense_shape`, and must not be empty. Their product must have the shape of
    /// `c`, which must be writable. A COO `c` must have at most `MAX_COO_ENTRIES` entries.
    unsafe fn run_sddmm<T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Matrix<T>,
        b: Matrix<T>,
        beta: T,
        c: &Storage<T, I>,
    ) -> Result<()> {
        let a_descriptor = describe_dense(a)?;
        let b_descriptor = describe_dense(b)?;
        let c_descriptor = c.shared_descriptor()?;

        // Each stage is a function of its own. They differ only in the last argument.
        macro_rules! run_stage {
            ($function:ident($handle:ident, $last:expr)) => {
                // SAFETY: `c` is valid, `a` and `b` fit it and their buffers, and the workspace has the size asked for.
                unsafe {
                    call!(rocsparse::$function(
                        $handle,
                        NO_TRANSPOSE,
                        NO_TRANSPOSE,
                        scalar_ptr(&alpha),
                        a_descriptor.raw(),
                        b_descriptor.raw(),
                        scalar_ptr(&beta),
                        c_descriptor,
                        T::DATA,
                        rocsparse_sddmm_alg::rocsparse_sddmm_alg_default,
                        $last
                    ))
                }
            };
        }

        let workspace = self
            .allocate_workspace(&c.spans(), |handle, bytes| run_stage!(rocsparse_sddmm_buffer_size(handle, bytes)))?;
        let [outer, inner, values] = c.spans();
        self.submit(&[outer, inner, values, a.view.span(), b.view.span(), workspace.span()], |handle| {
            run_stage!(rocsparse_sddmm_preprocess(handle, workspace.raw()))?;
            run_stage!(rocsparse_sddmm(handle, workspace.raw()))
        })
    }
}
