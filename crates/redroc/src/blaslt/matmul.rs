//! [`HipBlasLt`], and the steps by which its `matmul` computes `d = activation(alpha·a·b + beta·c + bias)`.
//!
//! A product takes up to three passes over `d`:
//!
//! 1. If the kernels cannot add the bias in the direction that it has, `beta·c + bias` is stored in `d` first.
//! 2. hipBLASLt's kernel computes the product, with any other bias and with GELU. The handle caches the choice of
//!    that kernel for each [`Problem`], so the search for it runs once.
//! 3. ReLU is applied by a kernel of this crate, which keeps NaNs.
//!
//! Checks, the search and compilation all come before the first pass, so that a refused call leaves `d` unchanged.
//!
//! The kernels can add only a bias that runs along the contiguous direction of `d`: one value for each row of a
//! column-major `d`, or for each column of a row-major one. Such a bias is *fused*.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_sys::hipblaslt::hipblasLtHandle_t;

use super::handle::PooledHandle;
use super::options::Bias;
use super::problem::Problem;
use super::{Activation, Algorithm, Element, MatmulOptions, MatmulPref};
use crate::Result;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::{DevicePtr, HipStream, HipViewMut};
use crate::matrix::{Layout, Matrix, MatrixMut, Order};

/// The workspace that `HipBlasLt::new` allows a kernel. The size is a choice, and only limits which kernels are
/// offered.
const DEFAULT_WORKSPACE_BYTES: usize = 32 << 20;
/// The cache is emptied when it reaches this size, so that shapes that never repeat cannot fill memory. The number is
/// arbitrary.
const MAX_CACHED: usize = 1024;

/// hipBLASLt on one stream.
///
/// Calls enqueue their work and return. Clones share the handle and its choices of kernel, and threads may
/// share it too. It may be dropped while its work runs. Calls are refused while the stream is capturing.
///
/// Each handle has 25 MiB of device memory. A dropped handle's memory goes to the next handle on
/// that GPU, and is not freed.
#[derive(Clone)]
pub struct HipBlasLt {
    pub(super) stream: Arc<HipStream>,
    pub(super) handle: Arc<PooledHandle>,
    pub(super) pref: Arc<MatmulPref>,
    /// hipBLASLt's first choice of kernel for each problem seen so far.
    cache: Arc<Mutex<HashMap<Problem, Algorithm>>>,
    /// The kernels of `relu.hip` that have been compiled so far.
    pub(super) own_kernels: Arc<OwnKernels>,
}

impl HipBlasLt {
    /// A handle whose kernels may use up to 32 MiB of workspace.
    ///
    /// # Errors
    ///
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if hipBLASLt is not installed.
    /// - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the GPU has no room for the handle's 25 MiB.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        Self::with_pref(MatmulPref::new(DEFAULT_WORKSPACE_BYTES)?, stream)
    }

    /// A handle that chooses its kernels within `pref`.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_pref(pref: MatmulPref, stream: Arc<HipStream>) -> Result<Self> {
        let handle = PooledHandle::new(&stream).map_err(|error| error.prefixed("creating a hipBLASLt handle"))?;
        Ok(Self {
            stream,
            handle: Arc::new(handle),
            pref: Arc::new(pref),
            cache: Arc::default(),
            own_kernels: Arc::default(),
        })
    }

    /// The stream that the handle's work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must name this handle's stream, overlap with no other
    /// call on the handle, and finish their work before the handle is dropped.
    pub fn as_raw(&self) -> hipblasLtHandle_t {
        self.handle.raw()
    }

    /// How many products the handle remembers a kernel for: at most 1024.
    #[doc(hidden)]
    pub fn __cached_algorithms(&self) -> usize {
        self.cache.lock().len()
    }

    /// Enqueues `d = activation(alpha·a·b + beta·c + bias)`, for each matrix of the batch.
    ///
    /// Each of `a`, `b` and `d` may be row- or column-major. An input that is a single matrix is
    /// used for the whole batch. `D` is usually `T`. There are also kernels from the half types to
    /// `f32`, though not for every result with fewer than 8 rows or columns.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the shapes, the batch sizes or the length of the
    ///   bias do not agree, or if `c` and `d` differ in order. Also if a matrix spans 2 GiB or more, a leading
    ///   dimension is above 4 MiB, a dimension or stride is above 2³¹ − 1, or the batch has more than 65,535 matrices.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the given algorithm was found by another handle or
    ///   for another product, if the GPU cannot reach a buffer, or while the stream is capturing.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) if hipBLASLt finds no algorithm for the product, or has no
    ///   kernels for the GPU.
    /// - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the workspace, or on RDNA 4 a factor's padded copy, cannot
    ///   be allocated.
    pub fn matmul<T: Element, D: Element>(
        &self,
        a: Matrix<T>,
        b: Matrix<T>,
        d: MatrixMut<D>,
        options: MatmulOptions<D>,
    ) -> Result<()> {
        // `routine` keeps all the steps out of any graph capture, and starts each error with the method's name.
        self.stream.routine("matmul", || self.multiply(a, b, d, options))
    }

    /// Up to `most` kernels for a product, the most promising first, and no more than 256.
    ///
    /// [`matmul`](Self::matmul) takes hipBLASLt's first choice, unless [`MatmulOptions::algorithm`]
    /// names one of these. The list is empty only if `most` is zero or `d` is empty.
    ///
    /// # Errors
    ///
    /// As for [`matmul`](Self::matmul), in what concerns the shapes, the limits, a capture and the lack of kernels.
    pub fn algorithms<T: Element, D: Element>(
        &self,
        a: Matrix<T>,
        b: Matrix<T>,
        d: &MatrixMut<D>,
        options: MatmulOptions<D>,
        most: usize,
    ) -> Result<Vec<Algorithm>> {
        self.stream.routine("algorithms", || {
            match Problem::new::<T, D>(a.layout(), b.layout(), d.layout(), &options)? {
                Some(problem) if most > 0 => self.search(&problem, most),
                _ => Ok(Vec::new()),
            }
        })
    }

    /// The body of [`matmul`](Self::matmul).
    fn multiply<T: Element, D: Element>(
        &self,
        a: Matrix<T>,
        b: Matrix<T>,
        mut d: MatrixMut<D>,
        mut options: MatmulOptions<D>,
    ) -> Result<()> {
        // `Problem::new` checks the shapes. It gives `None` if `d` is empty, and there is then nothing to do.
        let Some(problem) = Problem::new::<T, D>(a.layout(), b.layout(), d.layout(), &options)? else { return Ok(()) };
        let algorithm = match options.algorithm {
            Some(algorithm) => {
                algorithm.check(self, &problem)?;
                algorithm.clone()
            }
            None => self.first_choice(&problem)?,
        };

        // A failure to compile must come before `d` changes.
        let has_relu = problem.activation == Activation::Relu;
        // This is also `None` if hipRTC is not installed, and `relu` then does the pass on the host.
        let relu_kernel = if has_relu { self.relu_kernel::<D>()? } else { None };

        // For a row-major `d` the problem is `dᵀ = bᵀ·aᵀ`, so the factors change places.
        let factors = if problem.transposed { [b.view, a.view] } else { [a.view, b.view] };
        let copies = self.padded_factors(&problem, factors)?;
        let factors = std::array::from_fn(|index| copies[index].as_ref().map_or(factors[index], DevicePtr::as_view));

        if let Some(bias) = options.bias
            && !problem.fused_bias
        {
            // The bias pass does not touch `a` or `b`. If the GPU cannot reach them, this empty call fails before `d`
            // changes.
            self.stream.submit_without_owner(&[a.view.span(), b.view.span()], || Ok(()))?;
            self.store_bias(bias, d.reborrow(), options)?;
            // `d` now holds `beta·c + bias`, so the product is added to it with a `beta` of 1.
            options = options.accumulate(1.0);
        }

        // SAFETY: the algorithm is this handle's, for the problem that these arguments make. The factors are padded.
        unsafe { self.run(&algorithm, factors, d.as_matrix().view, &options) }?;

        if has_relu {
            // SAFETY: the kernel is for `D`, and the problem was made from `d`.
            unsafe { self.relu(relu_kernel.as_ref(), HipViewMut(d.into_matrix().view), problem.d) }?;
        }
        Ok(())
    }

    /// Stores `beta·c + bias` in `d`, for a bias that the kernels cannot add.
    ///
    /// The bias, repeated over `d`, is the outer product of its values and a vector of ones. So this is a product
    /// without a bias, with an inner dimension of 1.
    fn store_bias<D: Element>(&self, bias: Bias<D>, d: MatrixMut<D>, options: MatmulOptions<D>) -> Result<()> {
        // The bias lies across the contiguous direction of `d`, so the ones lie along it.
        let (contiguous_len, _) = d.layout().runs();
        let mut ones = self.stream.uninitialised(contiguous_len)?;
        self.stream.fill(&mut ones, D::__ONE)?;
        let ones = ones.slice(..)?;

        // `ColMajor` marks a bias with one value for each row of `d`, and `RowMajor` one with a value for each column.
        let (column, row) = match bias.order {
            Order::ColMajor => (bias.values, ones),
            Order::RowMajor => (ones, bias.values),
        };
        let Layout { rows, cols, .. } = d.layout();
        let a = Matrix::new(&column, Layout::row_major(rows, 1))?;
        let b = Matrix::new(&row, Layout::col_major(1, cols))?;
        let only_beta_c =
            MatmulOptions { alpha: 1.0, bias: None, activation: Activation::Identity, algorithm: None, ..options };
        self.multiply(a, b, d, only_beta_c)
    }

    /// hipBLASLt's best algorithm for the problem, from the cache if it is there. The cache is not locked during a
    /// search.
    fn first_choice(&self, problem: &Problem) -> Result<Algorithm> {
        if let Some(algorithm) = self.cache.lock().get(problem) {
            return Ok(algorithm.clone());
        }
        // Ask for only the best. `search` fails rather than return an empty list.
        let algorithm = self.search(problem, 1)?.swap_remove(0);
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(*problem, algorithm.clone());
        Ok(algorithm)
    }
}

impl fmt::Debug for HipBlasLt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HipBlasLt").field("stream", &self.stream).field("pref", &self.pref).finish_non_exhaustive()
    }
}
