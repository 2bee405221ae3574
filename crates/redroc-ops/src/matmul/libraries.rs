//! Runs a batch of products on rocBLAS or hipBLASLt, if that library is there and can.
//!
//! Both take matrices that are dense along one axis, with a positive stride along the other. A factor that is not so is
//! copied, and a result that is not so is left to our own kernel.

use std::sync::{Arc, OnceLock};

use half::{bf16, f16};
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::blaslt::{self, HipBlasLt, MatmulOptions};
use redroc::hip::{DeviceAddress, DevicePtr, HipSlice, HipStream, HipView, Pod};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc::{ErrorKind, Result};

use super::choice::Library;
use super::{Batch, Scaling};
use crate::DType::{BF16, F16, F32, F64};
use crate::Tensor;
use crate::tensor::Pointer;
use crate::workspace::Workspace;

/// A stream's handles. Each is `None` once its library is known to be of no use.
#[derive(Default)]
pub(super) struct Libraries {
    rocblas: OnceLock<Option<RocBlas>>,
    hipblaslt: OnceLock<Option<HipBlasLt>>,
}

impl Libraries {
    pub fn absent() -> Self {
        Self { rocblas: None.into(), hipblaslt: None.into() }
    }

    /// Whether the library is installed, and is not known to lack kernels for the GPU. This loads it.
    pub fn has(&self, stream: &Arc<HipStream>, library: Library) -> Result<bool> {
        Ok(match library {
            Library::RocBlas => handle(&self.rocblas, || RocBlas::new(stream.clone()))?.is_some(),
            Library::HipBlasLt => handle(&self.hipblaslt, || HipBlasLt::new(stream.clone()))?.is_some(),
        })
    }

    /// Enqueues the products, or gives `false` and leaves the output as it was.
    pub fn try_product(
        &self,
        stream: &Arc<HipStream>,
        library: Library,
        batch: &Batch,
        scaling: Scaling,
    ) -> Result<bool> {
        if blas_layout(&batch.out).is_none() || !self.has(stream, library)? {
            return Ok(false);
        }
        let x_copy = copy_unless_readable(stream, &batch.x)?;
        let w_copy = copy_unless_readable(stream, &batch.w)?;
        let batch = &Batch { x: or_copy(&batch.x, &x_copy)?, w: or_copy(&batch.w, &w_copy)?, out: batch.out.clone() };
        match (library, self.rocblas.get(), self.hipblaslt.get()) {
            (Library::RocBlas, Some(Some(rocblas)), _) => match on_rocblas(rocblas, batch, scaling) {
                // It has kernels for the GPU, but none for these types and sizes.
                Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
                outcome => outcome.map(|()| true),
            },
            (Library::HipBlasLt, _, Some(Some(hipblaslt))) => on_hipblaslt(hipblaslt, batch, scaling),
            _ => Ok(false),
        }
    }
}

/// Only a lack of the library or of its kernels is remembered. Any other failure may pass.
fn handle<H>(slot: &OnceLock<Option<H>>, create: impl FnOnce() -> Result<H>) -> Result<Option<&H>> {
    if let Some(known) = slot.get() {
        return Ok(known.as_ref());
    }
    let created = match create() {
        Ok(handle) => Some(handle),
        Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Unsupported) => {
            #[cfg(feature = "tracing")]
            tracing::warn!(%error, "matrix products will do without this library");
            None
        }
        Err(error) => return Err(error),
    };
    // If two threads get here at once, one of the handles is dropped.
    Ok(slot.get_or_init(|| created).as_ref())
}

fn on_rocblas(rocblas: &RocBlas, batch: &Batch, scaling: Scaling) -> Result<()> {
    let stream = rocblas.stream();
    let alpha = scaling.alpha as f32;
    let beta = scaling.beta as f32;
    match (batch.x.dtype(), batch.out.dtype()) {
        (F16, F16) => with_matrices::<f16, f16>(stream, batch, |a, b, c| rocblas.gemm_ex(alpha, a, b, beta, c)),
        (F16, _) => with_matrices::<f16, f32>(stream, batch, |a, b, c| rocblas.gemm_ex(alpha, a, b, beta, c)),
        (BF16, BF16) => with_matrices::<bf16, bf16>(stream, batch, |a, b, c| rocblas.gemm_ex(alpha, a, b, beta, c)),
        (BF16, _) => with_matrices::<bf16, f32>(stream, batch, |a, b, c| rocblas.gemm_ex(alpha, a, b, beta, c)),
        (F64, _) => {
            with_matrices::<f64, f64>(stream, batch, |a, b, c| rocblas.gemm(scaling.alpha, a, b, scaling.beta, c))
        }
        _ => with_matrices::<f32, f32>(stream, batch, |a, b, c| rocblas.gemm(alpha, a, b, beta, c)),
    }
}

/// hipBLASLt has kernels for only some GPUs and shapes, and has limits of its own. It refuses before it writes
/// anything.
fn on_hipblaslt(hipblaslt: &HipBlasLt, batch: &Batch, scaling: Scaling) -> Result<bool> {
    fn run<T: blaslt::Element, Out: blaslt::Element>(
        hipblaslt: &HipBlasLt,
        batch: &Batch,
        scaling: Scaling,
    ) -> Result<()> {
        let options = MatmulOptions::new().alpha(scaling.alpha as f32).accumulate(scaling.beta as f32);
        with_matrices::<T, Out>(hipblaslt.stream(), batch, |a, b, c| hipblaslt.matmul(a, b, c, options))
    }
    let outcome = match (batch.x.dtype(), batch.out.dtype()) {
        (F16, F16) => run::<f16, f16>(hipblaslt, batch, scaling),
        (F16, F32) => run::<f16, f32>(hipblaslt, batch, scaling),
        (BF16, BF16) => run::<bf16, bf16>(hipblaslt, batch, scaling),
        (BF16, F32) => run::<bf16, f32>(hipblaslt, batch, scaling),
        _ => return Ok(false),
    };
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Calls `gemm` with `wᵀ`, `xᵀ` and `outᵀ`, since a row-major result is its own transpose in BLAS's order. The two
/// types must be those of the factors and of the result.
fn with_matrices<T: Pod, Out: Pod>(
    stream: &Arc<HipStream>,
    batch: &Batch,
    gemm: impl for<'a> FnOnce(Matrix<'a, T>, Matrix<'a, T>, MatrixMut<'a, Out>) -> Result<()>,
) -> Result<()> {
    let layout = |tensor: &Tensor| blas_layout(tensor).expect("the operands have been made readable").t();
    let [x, w, out] = [&batch.x, &batch.w, &batch.out].map(|tensor| Memory::of(stream, tensor));
    let x = x.view()?;
    let w = w.view()?;
    // SAFETY: a batch's output is borrowed exclusively, and the matrices have only its elements.
    let mut out = unsafe { out.view::<Out>()?.__assume_exclusive() };
    gemm(
        Matrix::new(&w, layout(&batch.w))?,
        Matrix::new(&x, layout(&batch.x))?,
        MatrixMut::new(&mut out, layout(&batch.out))?,
    )
}

/// A tensor's memory from its first element on, in the form that the libraries take. No stride is negative.
enum Memory<'a> {
    Tracked(HipView<'a, u8>),
    Borrowed(HipSlice<u8>),
}

impl<'a> Memory<'a> {
    fn of(stream: &Arc<HipStream>, tensor: &Tensor<'a>) -> Self {
        let bytes = (tensor.layout().buffer_len() - tensor.layout().offset()) * tensor.dtype().size();
        match tensor.pointer() {
            Pointer::Tracked(view) => Self::Tracked(view.slice(..bytes).expect("a tensor is within its buffer")),
            Pointer::Raw(DeviceAddress(start)) => {
                // SAFETY: the promise of whoever made the tensor from an address.
                Self::Borrowed(unsafe { HipSlice::borrow_raw(stream, DeviceAddress(start), bytes) })
            }
        }
    }

    fn view<T: Pod>(&self) -> Result<HipView<'_, T>> {
        match self {
            Self::Tracked(view) => view.reinterpret(),
            Self::Borrowed(slice) => slice.as_view().reinterpret(),
        }
    }
}

/// A batch of matrices in BLAS's terms, if it has any. An axis of length 1 takes no step, so any stride suits it.
fn blas_layout(matrices: &Tensor) -> Option<matrix::Layout> {
    let &[batch, rows, columns] = matrices.shape() else { return None };
    let stride = |axis: usize| usize::try_from(matrices.layout().effective_stride(axis)).ok();
    let row_major = |rows: usize, columns: usize, row_stride: usize, column_stride: usize| {
        let leading_dimension = if rows == 1 { columns } else { row_stride };
        let is_dense = (columns == 1 || column_stride == 1) && leading_dimension >= columns;
        is_dense.then(|| matrix::Layout::row_major(rows, columns).with_ld(leading_dimension))
    };
    let [down, across] = [stride(1)?, stride(2)?];
    let matrix =
        row_major(rows, columns, down, across).or_else(|| Some(row_major(columns, rows, across, down)?.t()))?;
    Some(matrix.batched(batch, stride(0)?))
}

/// A row-major copy of matrices that BLAS cannot read. One that serves a whole batch is copied once.
fn copy_unless_readable(stream: &Arc<HipStream>, matrices: &Tensor) -> Result<Option<(Workspace, crate::Layout)>> {
    if blas_layout(matrices).is_some() {
        return Ok(None);
    }
    let distinct = if matrices.layout().strides()[0] == 0 { 1 } else { matrices.shape()[0] };
    Workspace::copy_of(stream, &matrices.with_layout(matrices.layout().slice(0, 0..distinct, 1)?)).map(Some)
}

fn or_copy<'a>(original: &Tensor<'a>, copy: &'a Option<(Workspace, crate::Layout)>) -> Result<Tensor<'a>> {
    let Some((workspace, layout)) = copy else { return Ok(original.clone()) };
    workspace.tensor(original.dtype(), layout.broadcast(original.shape())?)
}
