//! Checks the operands of a matrix product, and restates it as the [`Problem`] that hipBLASLt is given.
//!
//! hipBLASLt writes only column-major results. A row-major `d` has the memory of a column-major `dᵀ`, so for it the
//! problem is `dᵀ = bᵀ·aᵀ`. Strides that lead to no element, such as the batch stride of a single matrix, are reset, so
//! that equal products give equal problems: a `Problem` is also the key of the cache of kernels.

use std::fmt;

use super::element::DataType;
use super::options::Bias;
use super::{Activation, Element, MatmulOptions};
use crate::matrix::{Layout, Order};
use crate::{Error, Result};

/// The kernels take sizes and strides, and form a matrix's byte offsets, in 32 bits.
const MAX_SIZE: usize = i32::MAX as usize;
/// The most columns (rows, if row-major) in the tile of a matrix that one workgroup loads.
const MAX_TILE_SIDE: usize = 512;
/// The kernels form offsets for a whole tile, even past a matrix's edge, and rely on the GPU's range check to drop the
/// loads beyond the matrix's end. A 32-bit offset that wrapped around would pass that check, and read before the
/// matrix's start. So a tile's `MAX_TILE_SIDE` leading dimensions must fit in 2³¹ bytes.
const MAX_LD_BYTES: usize = (1 << 31) / MAX_TILE_SIDE;
/// The batch is one axis of the kernels' grid, which is limited to this many workgroups.
const MAX_BATCH: usize = 65_535;

/// Everything that the choice of a kernel depends on.
///
/// `c` and `d` are column-major, and `d` is not empty. All four layouts have the batch size of `d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub a: Layout,
    pub b: Layout,
    pub c: Layout,
    pub d: Layout,
    /// Whether this is the caller's product transposed, `dᵀ = bᵀ·aᵀ`, so that the factors change places.
    pub transposed: bool,
    /// The element type of `a` and `b`.
    pub input: DataType,
    /// The element type of `c`, `d` and the bias.
    pub output: DataType,
    /// Whether the product's kernel adds a bias, which has one value for each row of `d`.
    pub fused_bias: bool,
    pub activation: Activation,
}

impl Problem {
    /// Checks the product from `T` to `D`, and returns `None` if `d` is empty, since there is then nothing to do.
    ///
    /// The layouts must come from matrices that were checked against their buffers.
    pub fn new<T: Element, D: Element>(
        a: Layout,
        b: Layout,
        d: Layout,
        options: &MatmulOptions<D>,
    ) -> Result<Option<Self>> {
        // The product is `d = activation(alpha·a·b + beta·c + bias)`. Without a `c`, `d` itself takes that place.
        let c = options.c.map_or(d, |c| c.layout());
        check_shapes(a, b, c, d)?;
        if let Some(bias) = &options.bias {
            check_bias(bias, d)?;
        }
        if d.rows == 0 || d.cols == 0 || d.batch == 0 {
            return Ok(None);
        }
        if d.batch > MAX_BATCH {
            return Err(Error::invalid(format!("`d` is a batch of {}, but the most is {MAX_BATCH}", d.batch)));
        }

        let batch = d.batch;
        let a = kernel_layout::<T>("a", a, batch)?;
        let b = kernel_layout::<T>("b", b, batch)?;
        let d = kernel_layout::<D>("d", d, batch)?;
        let c = kernel_layout::<D>("c", c, batch)?;

        // The kernels add a bias only along the contiguous direction of `d`. `bias.order` is the order in which that
        // works: column-major for one value per row, and row-major for one value per column.
        let fused_bias = options.bias.is_some_and(|bias| bias.order == d.order);
        // Any other bias is first added to `c` and stored in `d`, into which the product then accumulates.
        let has_bias_pass = options.bias.is_some() && !fused_bias;
        let c = if has_bias_pass { d } else { c };

        let transposed = d.order == Order::RowMajor;
        let [a, b, c, d] = if transposed { [b.t(), a.t(), c.t(), d.t()] } else { [a, b, c, d] };

        // Empty factors are not read, so they may have the type for which there are most kernels: that of `d`.
        let input = if a.cols == 0 { D::TYPE } else { T::TYPE };
        Ok(Some(Self { a, b, c, d, transposed, input, output: D::TYPE, fused_bias, activation: options.activation }))
    }
}

/// Checks that the shapes, orders and batch sizes suit `d = a·b + c`.
fn check_shapes(a: Layout, b: Layout, c: Layout, d: Layout) -> Result<()> {
    let shape = |layout: Layout| format!("{}×{}", layout.rows, layout.cols);
    let refuse = |message: String| Err(Error::invalid(message));

    if a.cols != b.rows {
        return refuse(format!("`a` is {}, so `b` needs {} rows, but it is {}", shape(a), a.cols, shape(b)));
    }
    if (d.rows, d.cols) != (a.rows, b.cols) {
        return refuse(format!("`d` is {}, but the product is {}×{}", shape(d), a.rows, b.cols));
    }
    if (c.rows, c.cols) != (d.rows, d.cols) {
        return refuse(format!("`c` is {}, but `d` is {}", shape(c), shape(d)));
    }
    if c.order != d.order {
        return refuse(format!("`c` is {:?} and `d` is {:?}, but hipBLASLt needs them in one order", c.order, d.order));
    }
    for (name, input) in [("a", a), ("b", b), ("c", c)] {
        // A single matrix gets a stride of zero, so it serves for the whole batch.
        if input.batch != 1 && input.batch != d.batch {
            return refuse(format!(
                "`{name}` is a batch of {}, but must be one matrix or, like `d`, a batch of {}",
                input.batch, d.batch
            ));
        }
    }
    Ok(())
}

/// Checks that the bias has a value for each row of `d`, or for each column.
fn check_bias<D: Element>(bias: &Bias<D>, d: Layout) -> Result<()> {
    let (needed, what) = match bias.order {
        Order::ColMajor => (d.rows, "rows"),
        Order::RowMajor => (d.cols, "columns"),
    };
    let len = bias.values.len();
    if len != needed {
        return Err(Error::invalid(format!("`bias` holds {len} elements, but `d` has {needed} {what}")));
    }
    Ok(())
}

/// The layout of the argument `name` as the kernels get it, after checking it against their 32-bit limits.
///
/// A single matrix becomes a batch with a stride of zero. A leading dimension or stride that leads to no element is
/// reset.
fn kernel_layout<T>(name: &str, layout: Layout, batch: usize) -> Result<Layout> {
    // A run is a column of a column-major matrix, or a row of a row-major matrix.
    let (run_len, run_count) = layout.runs();
    let is_empty = run_len == 0 || run_count == 0;
    let ld = if is_empty || run_count == 1 { run_len.max(1) } else { layout.ld };
    let stride = if is_empty || layout.batch == 1 { 0 } else { layout.stride };

    let check_limit = |what: &str, value: usize, most: usize| {
        if value > most {
            return Err(Error::invalid(format!("`{name}` has {what} of {value}, but the most is {most}")));
        }
        Ok(())
    };
    check_limit("a dimension", run_len.max(run_count), MAX_SIZE)?;
    if !is_empty {
        let extent = ld.saturating_mul(run_count - 1).saturating_add(run_len);
        check_limit("a leading dimension", ld, MAX_LD_BYTES / size_of::<T>())?;
        check_limit("a stride", stride, MAX_SIZE)?;
        check_limit("a span in bytes", extent.saturating_mul(size_of::<T>()), MAX_SIZE)?;
    }
    Ok(layout.with_ld(ld).batched(batch, stride))
}

/// Describes the product for error messages, as the caller wrote it: with any transposition undone.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let d = if self.transposed { self.d.t() } else { self.d };
        let k = self.a.cols;
        write!(f, "{}×{k} times {k}×{} from {} to {}", d.rows, d.cols, self.input.name, self.output.name)?;
        if d.batch > 1 {
            write!(f, ", in a batch of {}", d.batch)?;
        }
        if self.fused_bias {
            f.write_str(", with a bias")?;
        }
        if self.activation != Activation::Identity {
            write!(f, ", with {:?}", self.activation)?;
        }
        Ok(())
    }
}
