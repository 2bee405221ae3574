//! Translates launches of candle's kernels into operations, through a closure for each kernel: its
//! *adapter*. *Upstream* is the published candle-kernels crate, whose CUDA kernels these adapters replace.
//!
//! Each file here has one or more [`Family`] functions, and `module.rs` lists the families of each of
//! candle's modules. A family parses a name such as `badd_f32`, once, and returns an [`Adapter`]: a
//! closure that has captured the operation and the element type. The adapter then runs for each launch.
//! It takes the arguments from [`Launch::args`], and submits one operation to the stream's queue. Where the
//! queue has no such operation, the adapter is [`immediate`], and calls `redroc-ops` itself.
//!
//! The pattern that receives `launch.args()` is the signature of upstream's kernel, in order. It must
//! match what candle pushes, in `src/cuda_backend` of candle-core or in a `cuda_fwd` of candle-nn.
//! These names recur:
//!
//! | Argument | Meaning |
//! | --- | --- |
//! | `count` | The number of elements |
//! | `rank` | The number of axes |
//! | `sizes` | A list of dimensions followed by strides, which has stayed on the host |
//! | `x`, `out` | The input's buffer and the output's. An output is contiguous unless its adapter says otherwise. |

pub(crate) mod attention;
pub(crate) mod copy;
pub(crate) mod elementwise;
pub(crate) mod image;
pub(crate) mod indexing;
pub(crate) mod normalise;
pub(crate) mod quantized;
pub(crate) mod reduce;
pub(crate) mod rope;
pub(crate) mod sort;

use redroc_ops::{DType, Layout};
use smallvec::SmallVec;

use crate::launch::{Arg, Launch};
use crate::{Result, ensure};

/// Does the work of one of upstream's kernels.
pub(crate) type Adapter = Box<dyn Fn(&Launch) -> Result<()> + Send + Sync>;

/// Returns the adapter for a kernel's name, or `None` if the name is not of this family.
pub(crate) type Family = fn(&str) -> Option<Adapter>;

/// A number for each of a tensor's axes. It allocates only for an unusually high rank.
type PerAxis = SmallVec<[usize; 6]>;

/// Wraps a closure as a [`Family`] returns it.
fn adapter(run: impl Fn(&Launch) -> Result<()> + Send + Sync + 'static) -> Option<Adapter> {
    Some(Box::new(run))
}

/// Like [`adapter`], for an operation that cannot be deferred. `run` has the stream to itself, and enqueues kernels.
fn immediate(run: impl Fn(&Launch) -> Result<()> + Send + Sync + 'static) -> Option<Adapter> {
    adapter(move |launch| run(&launch.within(&launch.stream.queue().session()?)))
}

/// Splits the element type off the end of a name: `fast_sum_f32` gives `fast_sum` and [`DType::F32`].
fn split_dtype(name: &str) -> Option<(&str, DType)> {
    use DType::*;
    // candle spells this type both as `f8e4m3` and as `f8_e4m3`.
    if let Some(stem) = name.strip_suffix("_f8_e4m3") {
        return Some((stem, F8E4M3));
    }
    let (stem, suffix) = name.rsplit_once('_')?;
    let candidates = [U8, U32, I16, I32, I64, F8E4M3, F16, BF16, F32, F64];
    let dtype = candidates.into_iter().find(|dtype| dtype.to_string() == suffix)?;
    Some((stem, dtype))
}

/// The layouts of `N` tensors of one shape, from the three arguments with which most kernels begin. `sizes` holds the
/// shape and then each tensor's strides. candle passes null for it if all the tensors are contiguous, and each layout
/// is then one axis of `count` elements.
fn layouts<const N: usize>([count, rank, sizes]: [Arg; 3]) -> Result<[Layout; N]> {
    let count = count.size()?;
    let rank = rank.size()?;
    if sizes.is_null() {
        let flat = Layout::contiguous(&[count])?;
        return Ok(std::array::from_fn(|_| flat.clone()));
    }
    let layouts = sizes.layouts::<N>(rank)?;
    ensure!(layouts[0].len() == count, "the shape {:?} does not have {count} elements", layouts[0].shape());
    Ok(layouts)
}
