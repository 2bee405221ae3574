//! The handle, and the product in one call.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_sys::hipblaslt::hipblasLtHandle_t;

use super::handle::Lease;
use super::options::Bias;
use super::problem::Problem;
use super::{Activation, Algorithm, Element, MatmulOptions, MatmulPref};
use crate::Result;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::{HipStream, HipViewMut};
use crate::matrix::{Layout, Matrix, MatrixMut, Order};

const DEFAULT_WORKSPACE: usize = 32 << 20;
/// The cache starts again at this size, so that shapes that never repeat cannot fill memory.
const MAX_CACHED: usize = 1024;

/// hipBLASLt on one stream.
///
/// Calls enqueue their work and return. Clones share the handle and its choices of kernel, as may
/// threads, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
///
/// Each handle has 25 MiB of device memory. A dropped handle's memory goes to the next handle on
/// that GPU, and is not freed.
#[derive(Clone)]
pub struct HipBlasLt {
    pub(super) stream: Arc<HipStream>,
    pub(super) handle: Arc<Lease>,
    pub(super) pref: Arc<MatmulPref>,
    cache: Arc<Mutex<HashMap<Problem, Algorithm>>>,
    pub(super) own_kernels: Arc<OwnKernels>,
}

impl HipBlasLt {
    /// A handle whose kernels may use up to 32 MiB of workspace.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        Self::with_pref(MatmulPref::new(DEFAULT_WORKSPACE)?, stream)
    }

    /// A handle that chooses its kernels within `pref`.
    pub fn with_pref(pref: MatmulPref, stream: Arc<HipStream>) -> Result<Self> {
        let handle = Lease::new(&stream).map_err(|error| error.while_("creating a hipBLASLt handle"))?;
        Ok(Self {
            stream,
            handle: Arc::new(handle),
            pref: Arc::new(pref),
            cache: Arc::default(),
            own_kernels: Arc::default(),
        })
    }

    /// The stream that it works on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must name its stream, overlap with no other
    /// call on it, and finish their work before it is dropped.
    pub fn as_raw(&self) -> hipblasLtHandle_t {
        self.handle.raw()
    }

    /// How many products it remembers a kernel for: at most 1024.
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
    /// The error is [`Unsupported`](crate::ErrorKind::Unsupported) if hipBLASLt finds no algorithm
    /// for the product, or has no kernels for the GPU.
    pub fn matmul<T: Element, D: Element>(
        &self,
        a: Matrix<T>,
        b: Matrix<T>,
        d: MatrixMut<D>,
        options: MatmulOptions<D>,
    ) -> Result<()> {
        self.stream.routine("matmul", || self.multiply(a, b, d, options))
    }

    /// Up to `most` kernels for a product, the most promising first, and no more than 256.
    ///
    /// [`matmul`](Self::matmul) takes hipBLASLt's first choice, unless [`MatmulOptions::algorithm`]
    /// names one of these. The list is empty only if `most` is zero or `d` is empty.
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

    fn multiply<T: Element, D: Element>(
        &self,
        a: Matrix<T>,
        b: Matrix<T>,
        mut d: MatrixMut<D>,
        mut options: MatmulOptions<D>,
    ) -> Result<()> {
        let Some(problem) = Problem::new::<T, D>(a.layout(), b.layout(), d.layout(), &options)? else { return Ok(()) };
        let algorithm = match options.algorithm {
            Some(algorithm) => algorithm.check(self, &problem).map(|()| algorithm.clone())?,
            None => self.cached(&problem)?,
        };
        // A failure to compile must come before `d` changes.
        let has_relu = problem.activation == Activation::Relu;
        let relu_kernel = if has_relu { self.relu_kernel::<D>()? } else { None };
        if let Some(bias) = options.bias.filter(|_| !problem.bias) {
            // A buffer that is out of reach must be refused before `d` changes.
            self.stream.exclusively(&[a.view.span(), b.view.span()], || Ok(()))?;
            self.spread(bias, d.reborrow(), options)?;
            options = options.accumulate(1.0);
        }
        // SAFETY: the algorithm is this handle's, for the problem that these arguments make.
        unsafe { self.run(&algorithm, [a.view, b.view], d.as_matrix().view, &options) }?;
        if !has_relu {
            return Ok(());
        }
        // SAFETY: the kernel is for `D`, and the problem was made from `d`.
        unsafe { self.relu(relu_kernel.as_ref(), HipViewMut(d.into_matrix().view), problem.d) }
    }

    /// Stores `beta·c + bias` in `d`, for a bias that the kernels cannot add: it is a product with ones.
    fn spread<D: Element>(&self, bias: Bias<D>, d: MatrixMut<D>, options: MatmulOptions<D>) -> Result<()> {
        let Layout { rows, cols, .. } = d.layout();
        let mut ones = self.stream.uninitialised(d.layout().runs().0)?;
        self.stream.fill(&mut ones, D::__ONE)?;
        let ones = ones.slice(..)?;
        let (column, row) = if bias.order == Order::ColMajor { (bias.values, ones) } else { (ones, bias.values) };
        let a = Matrix::new(&column, Layout::row_major(rows, 1))?;
        let b = Matrix::new(&row, Layout::col_major(1, cols))?;
        let plain =
            MatmulOptions { alpha: 1.0, bias: None, activation: Activation::Identity, algorithm: None, ..options };
        self.multiply(a, b, d, plain)
    }

    fn cached(&self, problem: &Problem) -> Result<Algorithm> {
        if let Some(algorithm) = self.cache.lock().get(problem) {
            return Ok(algorithm.clone());
        }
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
