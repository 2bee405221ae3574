//! Adapters from candle's kernel names and calling conventions to `redroc-ops`.
//!
//! A [`Family`] parses a name, once, and gives an [`Adapter`] that holds what it learnt. The adapter
//! runs for each launch: it takes the arguments from [`Launch::args`], makes tensors of them, and
//! calls one operation. `module.rs` lists the families of each module.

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

use crate::Result;
use crate::launch::{Arg, Launch};

/// Does the work of one of upstream's kernels.
pub(crate) type Adapter = Box<dyn Fn(&Launch) -> Result<()> + Send + Sync>;

/// Gives the adapter for a name that it knows.
pub(crate) type Family = fn(&str) -> Option<Adapter>;

fn adapter(run: impl Fn(&Launch) -> Result<()> + Send + Sync + 'static) -> Option<Adapter> {
    Some(Box::new(run))
}

/// Splits the type off a name such as `fast_sum_f32`.
fn typed(name: &str) -> Option<(&str, DType)> {
    use DType::*;
    // candle spells this type in two ways.
    let (stem, suffix) = name.strip_suffix("_f8_e4m3").zip(Some("f8e4m3")).or_else(|| name.rsplit_once('_'))?;
    let dtype =
        [U8, U32, I16, I32, I64, F8E4M3, F16, BF16, F32, F64].into_iter().find(|dtype| dtype.to_string() == suffix);
    Some((stem, dtype?))
}

/// The layouts of `N` tensors of one shape, from the three arguments with which most kernels begin:
/// the number of elements, the rank, and the dimensions and strides, or null if all are contiguous.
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
