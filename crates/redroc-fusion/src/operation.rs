//! Tensor operations as data: what to compute, from which operands, into which.

use redroc::hip::DeviceAddress;
use redroc_ops::{BlockFormat, DType, Expr, Layout, Pairing, Reduction, Window};
use smallvec::SmallVec;

/// The most rows of a product that may be fused with its neighbours. With more, launching is a small part of its time.
pub(crate) const FEW_ROWS: usize = 8;

/// A tensor in a buffer.
#[derive(Clone, Debug)]
pub struct Operand {
    /// Where the layout's offset counts from: a handle, or a real address.
    pub address: DeviceAddress,
    /// The type of the elements.
    pub dtype: DType,
    /// Where the elements are.
    pub layout: Layout,
}

impl Operand {
    /// The bytes from the address to the end of the last element.
    #[inline]
    pub(crate) fn span(&self) -> usize {
        self.layout.buffer_len().saturating_mul(self.dtype.size())
    }

    /// Comparing the slices would call `memcmp`, which takes longer than so few numbers do.
    #[inline]
    fn has_shape(&self, shape: &[usize]) -> bool {
        self.layout.shape().iter().eq(shape)
    }
}

/// What an [`Operation`] computes. Each follows its namesake in `redroc-ops`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// An elementwise expression of the inputs.
    Map(Expr),
    /// Moves the bits of the one input, which has the output's type.
    Copy,
    /// Sets every bit to zero.
    Zeros,
    /// `alpha·x·w + beta·output`, for the shapes `[batch, m, k]`, `[batch, k, n]` and `[batch, m, n]`.
    ///
    /// If it `may_round`, factors of `f32` may be multiplied as `bf16`. Only flash attention makes use of that.
    #[allow(missing_docs, reason = "the variant's comment covers its fields")]
    Product { alpha: f64, beta: f64, may_round: bool },
    /// `x·wᵀ`, where `x` is `[m, k]` and the output `[m, n]`. The second input is the bytes of `n` rows of `k` weights.
    QuantizedProduct(BlockFormat),
    /// An RMS norm of a matrix's rows by a weight or, with a bias as the third input, a layer norm.
    Norm {
        /// What is added to the mean square.
        epsilon: f64,
    },
    /// A softmax of a matrix's rows.
    Softmax,
    /// A rotary embedding of the first input, by cosines and sines.
    Rotate(Pairing),
    /// A reduction of the input's last axes: those that the output lacks.
    Reduce(Reduction),
    /// What a window covers at each of its positions on some images.
    Unfold(Window),
}

impl Kind {
    /// The operation's name, for error messages and traces.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Map(expr) if expr.__is_conversion() => "conversion",
            Self::Map(_) => "elementwise",
            Self::Copy => "copy",
            Self::Zeros => "zeros",
            Self::Product { .. } => "product",
            Self::QuantizedProduct(_) => "quantized product",
            Self::Norm { .. } => "norm",
            Self::Softmax => "softmax",
            Self::Rotate(_) => "rotation",
            Self::Reduce(_) => "reduction",
            Self::Unfold(_) => "unfolding",
        }
    }
}

/// One step of a computation.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(crate) kind: Kind,
    pub(crate) inputs: SmallVec<[Operand; 3]>,
    pub(crate) output: Operand,
}

impl Operation {
    /// An operation that reads `inputs` and writes `output`. It is checked when it is submitted.
    #[inline(always)]
    pub fn new(kind: Kind, inputs: impl IntoIterator<Item = Operand>, output: Operand) -> Self {
        let mut operation = Self { kind, inputs: SmallVec::new(), output };
        // Collecting would move all the operands twice more.
        for input in inputs {
            operation.inputs.push(input);
        }
        operation
    }

    /// Whether this is a valid operation of the usual form, which the rules rely on. Any other runs at once, so that
    /// its caller gets whatever error `redroc-ops` has for it.
    #[inline]
    pub(crate) fn is_regular(&self) -> bool {
        let is_plain = |operand: &Operand| {
            !operand.layout.is_empty()
                && operand.address.0.is_multiple_of(operand.dtype.size())
                && operand.layout.strides().iter().all(|&stride| stride >= 0)
        };
        self.inputs.iter().all(is_plain) && is_plain(&self.output) && self.has_regular_operands()
    }

    fn has_regular_operands(&self) -> bool {
        let out = &self.output;
        let shape = out.layout.shape();
        let is_like_output = |x: &Operand| x.dtype == out.dtype && x.has_shape(shape);
        let are_floats_of_one_type = out.dtype.is_float() && self.inputs.iter().all(|input| input.dtype == out.dtype);

        match (&self.kind, &self.inputs[..]) {
            (Kind::Map(expr), inputs) => {
                inputs.len() <= 3
                    && inputs.iter().all(|input| input.has_shape(shape))
                    && expr.__check(inputs.iter().map(|input| input.dtype), out.dtype).is_ok()
            }
            (Kind::Copy, [x]) => is_like_output(x) && out.layout.__is_disjoint(),
            (Kind::Zeros, []) => true,
            (&Kind::Product { alpha, beta, .. }, [x, w]) => {
                let (&[batch, m, n], &[_, _, k]) = (shape, x.layout.shape()) else { return false };
                let shapes_agree = x.has_shape(&[batch, m, k]) && w.has_shape(&[batch, k, n]);
                alpha == 1.0 && beta == 0.0 && shapes_agree && are_floats_of_one_type && out.dtype.size() > 1
            }
            (&Kind::QuantizedProduct(format), [x, w]) => is_regular_quantized_product(format, x, w, out),
            (Kind::Norm { .. }, [x, parameters @ ..]) => {
                shape.len() == 2
                    && is_like_output(x)
                    && are_floats_of_one_type
                    && matches!(parameters.len(), 1 | 2)
                    && parameters.iter().all(|parameter| parameter.layout.shape() == &shape[1..])
            }
            (Kind::Softmax, [x]) => shape.len() == 2 && is_like_output(x) && are_floats_of_one_type,
            (Kind::Rotate(_), [x, cos, sin]) => {
                is_like_output(x) && are_floats_of_one_type && is_table_for(shape, cos) && is_table_for(shape, sin)
            }
            (Kind::Reduce(reduction), [x]) => {
                let fits_type = match reduction {
                    Reduction::Sum | Reduction::Min | Reduction::Max => x.dtype == out.dtype,
                    Reduction::ArgMin | Reduction::ArgMax => out.dtype == DType::U32 && x.layout.len() <= 1 << 32,
                    _ => false,
                };
                fits_type && x.layout.shape().starts_with(shape)
            }
            (&Kind::Unfold(window), [x]) => {
                let &[batch, channels, height, width] = x.layout.shape() else { return false };
                let [taps_down, taps_across] = window.__size();
                let has_patches =
                    |[down, across]: [usize; 2]| shape == [batch, down, across, channels, taps_down, taps_across];
                x.dtype == out.dtype && window.positions([height, width]).is_ok_and(has_patches)
            }
            _ => false,
        }
    }
}

/// Whether kernels that compute in `f32` can take this type, beside the fused kernels' elementwise steps.
pub(crate) fn is_common_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16 | DType::F32)
}

fn is_regular_quantized_product(format: BlockFormat, x: &Operand, w: &Operand, out: &Operand) -> bool {
    let (&[m, k], &[out_rows, n]) = (x.layout.shape(), out.layout.shape()) else { return false };
    let has_whole_blocks = k.is_multiple_of(format.weights());
    out_rows == m
        && m.max(k).max(n) < 1 << 31
        && is_common_float(x.dtype)
        && is_common_float(out.dtype)
        && has_whole_blocks
        && w.dtype == DType::U8
        && w.layout.shape() == [n * (k / format.weights()) * format.bytes()]
        && w.layout.is_contiguous()
        && (w.address.0 + w.layout.offset()).is_multiple_of(format.alignment())
}

/// Whether cosines or sines have the axes of a shape: each of its length or of 1, and the last of half its length.
fn is_table_for(shape: &[usize], table: &Operand) -> bool {
    let (Some((&row_len, outer)), Some((&pairs, table_outer))) =
        (shape.split_last(), table.layout.shape().split_last())
    else {
        return false;
    };
    let fits = |(&len, &table_len): (&usize, &usize)| table_len == len || table_len == 1;
    row_len == 2 * pairs && outer.len() == table_outer.len() && outer.iter().zip(table_outer).all(fits)
}
