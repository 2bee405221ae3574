//! Matrix products of any size, each by whichever of three runners is best for it on this GPU.
//!
//! [`Multiplier`] checks the operands, and [`choice`] ranks the runners. [`libraries`] calls rocBLAS or hipBLASLt, and
//! [`tiled`] launches our own kernel, which is always there. Products of very few rows go to `matvec`.
//!
//! Sizes have BLAS's names: `x` is `m`×`k`, the weights are `k`×`n` or its transpose, and `out` is `m`×`n`.

mod activations;
mod choice;
mod groups;
mod libraries;
mod quantized;
mod routed;
pub(crate) mod strips;
mod tiled;

use std::fmt;
use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

pub use self::choice::MatvecLimit;
use self::libraries::Libraries;
use self::tiled::Weights;
use crate::layout::PerAxis;
use crate::matrix::cores::Gpu;
use crate::walk::{Axes, Axis};
use crate::workspace::Workspace;
use crate::{DType, Expr, Layout, Tensor, TensorMut, ensure, invalid, map, matvec, update};

/// The most rows or columns of a *thin* product. It is the number of rows in one pass of the matrix-vector kernel,
/// which up to there reads the large matrix once, and takes a fraction of rocBLAS's time on the host.
pub const MAX_THIN_SIDE: usize = 4;

/// Multiplies matrices on one stream.
///
/// It gives each product to rocBLAS, to hipBLASLt or to a kernel of this crate, whichever is tuned for the GPU, the
/// types and the shape. A library is loaded when it is first chosen. If it is not installed, or has no kernels for the
/// GPU, this crate's kernel runs in its place. Loading takes long, so keep one multiplier for each stream.
///
/// ```
/// use redroc_ops::{Layout, Multiplier, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let x = stream.clone_htod(&[2.0f32; 8 * 3])?;
/// let w = stream.clone_htod(&[5.0f32; 3 * 6])?;
/// let mut y = stream.alloc_zeros::<f32>(8 * 6)?;
/// let x = Tensor::new(&x, Layout::contiguous(&[8, 3])?)?;
/// let w = Tensor::new(&w, Layout::contiguous(&[3, 6])?)?;
/// let mut out = TensorMut::new(&mut y, Layout::contiguous(&[8, 6])?)?;
/// Multiplier::new(stream.clone()).matmul(&x, &w, &mut out)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [30.0; 8 * 6]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub struct Multiplier {
    stream: Arc<HipStream>,
    gpu: Gpu,
    libraries: Libraries,
}

/// The numbers of `out = alpha·x·w + beta·out`.
#[derive(Clone, Copy, PartialEq)]
struct Scaling {
    alpha: f64,
    beta: f64,
}

impl Scaling {
    const NONE: Self = Self { alpha: 1.0, beta: 0.0 };
}

/// One batch of products that are not empty, with the shapes `[batch, m, k]`, `[batch, k, n]` and `[batch, m, n]`.
/// `out` is a part of a [`TensorMut`] that is borrowed for as long.
struct Batch<'a> {
    x: Tensor<'a>,
    w: Tensor<'a>,
    out: Tensor<'a>,
}

impl Multiplier {
    /// A multiplier that has loaded nothing yet.
    pub fn new(stream: Arc<HipStream>) -> Self {
        Self { gpu: Gpu::of(&stream), libraries: Libraries::default(), stream }
    }

    /// A multiplier that finds no library, for tests and benchmarks of this crate's kernels.
    #[doc(hidden)]
    pub fn __without_libraries(stream: Arc<HipStream>) -> Self {
        Self { libraries: Libraries::absent(), ..Self::new(stream) }
    }

    /// The product `out = x·w`.
    ///
    /// The shapes are `[.., m, k]`, `[.., k, n]` and `[.., m, n]`, with any strides. The leading axes of `x` and `w`
    /// are broadcast to those of `out`. All three hold one of `f16`, `bf16`, `f32` and `f64`, except that `out` may
    /// hold `f32` for 16-bit factors. Those are always summed in `f32`.
    ///
    /// # Errors
    ///
    /// Fails unless the tensors have such types and shapes, or as [any operation](crate#errors) can. This crate's
    /// kernel takes lengths up to 2²⁹. Where rocBLAS is chosen, it fails during a capture, and on a matrix that spans
    /// more than 2³¹ elements.
    pub fn matmul(&self, x: &Tensor, w: &Tensor, out: &mut TensorMut) -> Result<()> {
        self.__gemm(1.0, x, w, 0.0, out)
    }

    /// `out = alpha·x·w + beta·out`. If `beta` is 0, `out` is not read.
    ///
    /// # Errors
    ///
    /// As for [`matmul`](Self::matmul).
    #[doc(hidden)]
    pub fn __gemm(&self, alpha: f64, x: &Tensor, w: &Tensor, beta: f64, out: &mut TensorMut) -> Result<()> {
        let [m, k, n] = check(x, w, out.inner())?;
        let batch = &out.shape()[..out.shape().len() - 2];
        let batched = |matrix: [usize; 2]| batch.iter().copied().chain(matrix).collect::<PerAxis<_>>();
        let x = x.with_layout(x.layout().broadcast(&batched([m, k]))?);
        let w = w.with_layout(w.layout().broadcast(&batched([k, n]))?);
        if out.layout().is_empty() {
            return Ok(());
        }
        if k == 0 {
            return update(&self.stream, &kept(beta), &[], out);
        }

        let scaling = Scaling { alpha, beta };
        if m.min(n) <= MAX_THIN_SIDE && scaling == Scaling::NONE && x.dtype() == out.dtype() && x.dtype() != DType::F64
        {
            // The kernel takes the few rows on the left, so few columns are computed as `outᵀ = wᵀ·xᵀ`.
            return if m <= n {
                matvec(&self.stream, &x, &w, out)
            } else {
                let transposed_out = transposed(out.inner())?.layout().clone();
                matvec(&self.stream, &transposed(&w)?, &transposed(&x)?, &mut out.part(transposed_out))
            };
        }
        for_each_batch([&x, &w, out.inner()], |batch| self.run(batch, scaling))
    }

    fn run(&self, batch: &Batch, scaling: Scaling) -> Result<()> {
        let Batch { x, w, out } = batch;
        for &library in choice::libraries(&self.stream, x.dtype(), out.dtype()) {
            if self.libraries.try_product(&self.stream, library, batch, scaling)? {
                return Ok(());
            }
        }

        let weights = Weights::Floats(transposed(w)?);
        if scaling == Scaling::NONE {
            return tiled::multiply(&self.stream, x, &weights, None, out);
        }
        let dtype = out.dtype().compute_type();
        let workspace = Workspace::new(&self.stream, out.layout().len(), dtype.size())?;
        let sums = workspace.tensor(dtype, Layout::contiguous(out.shape())?)?;
        tiled::multiply(&self.stream, x, &weights, None, &sums)?;
        let out = &mut TensorMut::assume_exclusive(out);
        if scaling.beta == 0.0 {
            map(&self.stream, &(Expr::input(0) * scaling.alpha), &[&sums], out)
        } else {
            update(&self.stream, &(kept(scaling.beta) + Expr::input(1) * scaling.alpha), &[&sums], out)
        }
    }
}

impl fmt::Debug for Multiplier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Multiplier").field(&self.stream).finish()
    }
}

/// What stays of the output, which is input 0. As in BLAS, a `beta` of 0 also clears a NaN.
fn kept(beta: f64) -> Expr {
    if beta == 0.0 { 0.into() } else { Expr::input(0) * beta }
}

/// Checks the types and the last two axes, and gives m, k and n.
fn check(x: &Tensor, w: &Tensor, out: &Tensor) -> Result<[usize; 3]> {
    let dtype = x.dtype();
    let is_float = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    ensure!(
        is_float && w.dtype() == dtype && [dtype, dtype.compute_type()].contains(&out.dtype()),
        "matmul: there is no product of {dtype} and {} that gives {}",
        w.dtype(),
        out.dtype()
    );
    match (x.shape(), w.shape(), out.shape()) {
        (&[.., m, k], &[.., w_k, n], &[.., out_m, out_n]) if [w_k, out_m, out_n] == [k, m, n] => Ok([m, k, n]),
        (x, w, out) => {
            Err(invalid(format_args!("matmul: the shapes {x:?} and {w:?} have no product of the shape {out:?}")))
        }
    }
}

/// The same matrices, with their last two axes swapped.
fn transposed<'a>(matrices: &Tensor<'a>) -> Result<Tensor<'a>> {
    let rank = matrices.shape().len();
    let order: PerAxis<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    Ok(matrices.with_layout(matrices.layout().permute(&order)?))
}

/// Cuts products with the same leading axes into batches. One batch has as many of the last of those axes as are evenly
/// spaced in all three tensors.
fn for_each_batch(tensors: [&Tensor; 3], mut run: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
    let batch_axes = tensors[2].shape().len() - 2;
    let axis = |number: usize| Axis {
        len: tensors[2].shape()[number],
        strides: tensors.map(|tensor| tensor.layout().effective_stride(number)),
    };
    let axes = Axes::merged((0..batch_axes).map(axis));
    let (inner, looped) = axes.all().split_last().expect("there is always an axis");

    for call in 0..axes.count() / inner.len {
        let batch_of = |operand: usize| -> Result<Tensor> {
            let layout = tensors[operand].layout();
            let mut offset = layout.offset();
            let mut rest = call;
            for axis in looped.iter().rev() {
                offset = offset.wrapping_add_signed((rest % axis.len) as isize * axis.strides[operand]);
                rest /= axis.len;
            }
            let shape = [inner.len, layout.shape()[batch_axes], layout.shape()[batch_axes + 1]];
            let strides = [inner.strides[operand], layout.strides()[batch_axes], layout.strides()[batch_axes + 1]];
            Ok(tensors[operand].with_layout(Layout::new(&shape, &strides, offset)?))
        };
        run(&Batch { x: batch_of(0)?, w: batch_of(1)?, out: batch_of(2)? })?;
    }
    Ok(())
}

fn batch_of_one<'a>(matrix: &Tensor<'a>) -> Result<Tensor<'a>> {
    Ok(matrix.with_layout(matrix.layout().insert_axis(0)?))
}
