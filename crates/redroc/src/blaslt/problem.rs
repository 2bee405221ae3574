//! Checks a product's shapes, and restates it in hipBLASLt's column-major terms.

use std::fmt;

use super::element::DataType;
use super::{Activation, Element, MatmulOptions};
use crate::matrix::{Layout, Order};
use crate::{Error, Result};

/// The kernels take sizes and strides, and form a matrix's byte offsets, in 32 bits.
const LIMIT: usize = i32::MAX as usize;
/// The kernels form offsets for a whole tile of up to 512 runs, even past a matrix's edge, and rely on
/// clipping. An offset that wrapped around would escape it, and read before the matrix's start.
const MAX_LD_BYTES: usize = (1 << 31) / 512;
/// A batch is one axis of a grid.
const MAX_BATCH: usize = 65_535;

/// All that the choice of a kernel depends on. `c` and `d` are column-major, and the batches are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub a: Layout,
    pub b: Layout,
    pub c: Layout,
    pub d: Layout,
    /// Whether this is the caller's product transposed, `dᵀ = bᵀ·aᵀ`, so that the factors change places.
    pub swapped: bool,
    pub input: DataType,
    pub output: DataType,
    /// Whether the kernel adds a bias, which has one value for each row of `d`.
    pub bias: bool,
    pub activation: Activation,
}

impl Problem {
    /// Gives `None` if `d` is empty. The layouts must be those of checked matrices.
    pub fn new<T: Element, D: Element>(
        a: Layout,
        b: Layout,
        d: Layout,
        options: &MatmulOptions<D>,
    ) -> Result<Option<Self>> {
        let c = options.c.map_or(d, |c| c.layout());
        check_shapes(a, b, c, d)?;
        if let Some(bias) = options.bias {
            let (needed, what) = if bias.order == Order::ColMajor { (d.rows, "rows") } else { (d.cols, "columns") };
            if bias.values.len() != needed {
                let len = bias.values.len();
                return Err(Error::invalid(format!("`bias` holds {len} elements, but `d` has {needed} {what}")));
            }
        }
        if d.rows == 0 || d.cols == 0 || d.batch == 0 {
            return Ok(None);
        }
        if d.batch > MAX_BATCH {
            return Err(Error::invalid(format!("`d` is a batch of {}, but the most is {MAX_BATCH}", d.batch)));
        }
        let a = narrow::<T>("a", a, d.batch)?;
        let b = narrow::<T>("b", b, d.batch)?;
        let (d, c) = (narrow::<D>("d", d, d.batch)?, narrow::<D>("c", c, d.batch)?);
        let bias = options.bias.is_some_and(|bias| bias.order == d.order);
        // Any other bias is first added to `c` and stored in `d`, into which the product then accumulates.
        let c = if options.bias.is_some() && !bias { d } else { c };
        let swapped = d.order == Order::RowMajor;
        let [a, b, c, d] = if swapped { [b, a, c, d].map(Layout::t) } else { [a, b, c, d] };
        // Empty factors are not read, so they may have the type for which there are most kernels.
        let input = if a.cols == 0 { D::TYPE } else { T::TYPE };
        Ok(Some(Self { a, b, c, d, swapped, input, output: D::TYPE, bias, activation: options.activation }))
    }
}

fn check_shapes(a: Layout, b: Layout, c: Layout, d: Layout) -> Result<()> {
    let size = |layout: Layout| format!("{}×{}", layout.rows, layout.cols);
    let odd_batch = [("a", a), ("b", b), ("c", c)].into_iter().find(|(_, input)| ![1, d.batch].contains(&input.batch));
    Err(Error::invalid(if a.cols != b.rows {
        format!("`a` is {}, so `b` needs {} rows, but it is {}", size(a), a.cols, size(b))
    } else if (d.rows, d.cols) != (a.rows, b.cols) {
        format!("`d` is {}, but the product is {}×{}", size(d), a.rows, b.cols)
    } else if (c.rows, c.cols) != (d.rows, d.cols) {
        format!("`c` is {}, but `d` is {}", size(c), size(d))
    } else if c.order != d.order {
        format!("`c` is {:?} and `d` is {:?}, but hipBLASLt needs them in one order", c.order, d.order)
    } else if let Some((name, input)) = odd_batch {
        format!("`{name}` is a batch of {}, but must be one matrix or, like `d`, a batch of {}", input.batch, d.batch)
    } else {
        return Ok(());
    }))
}

/// Repeats a single matrix over the batch, resets the strides that reach no element, and checks the rest.
fn narrow<T>(name: &str, layout: Layout, batch: usize) -> Result<Layout> {
    let (run, count) = layout.runs();
    let empty = run == 0 || count == 0;
    let ld = if empty || count == 1 { run.max(1) } else { layout.ld };
    let stride = if empty || layout.batch == 1 { 0 } else { layout.stride };
    let extent = if empty { 0 } else { ld.saturating_mul(count - 1).saturating_add(run) };
    let bytes = extent.saturating_mul(size_of::<T>());
    for (what, value, most) in [
        ("a dimension", run.max(count), LIMIT),
        ("a leading dimension", if empty { 0 } else { ld }, MAX_LD_BYTES / size_of::<T>()),
        ("a stride", stride, LIMIT),
        ("a span in bytes", bytes, LIMIT),
    ] {
        if value > most {
            return Err(Error::invalid(format!("`{name}` has {what} of {value}, but the most is {most}")));
        }
    }
    Ok(layout.with_ld(ld).batched(batch, stride))
}

/// In the caller's terms.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let d = if self.swapped { self.d.t() } else { self.d };
        let k = self.a.cols;
        write!(f, "{}×{k} times {k}×{} from {} to {}", d.rows, d.cols, self.input.name, self.output.name)?;
        if d.batch > 1 {
            write!(f, ", in a batch of {}", d.batch)?;
        }
        if self.bias {
            f.write_str(", with a bias")?;
        }
        if self.activation != Activation::Identity {
            write!(f, ", with {:?}", self.activation)?;
        }
        Ok(())
    }
}
