//! How the hipBLASLt tests run one product, `d = activation(alpha·a·b + beta·c + bias)`, on the GPU and compare it with
//! plain loops in `f64`.
//!
//! A [`Case`] holds only layouts and options, which may be wrong on purpose. It makes its own buffers, with values
//! whose sums are exact, so that the result may differ from the host's by its last rounding alone.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::Result;
use redroc::blaslt::{Activation, Algorithm, Element, HipBlasLt, MatmulOptions};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};

pub const STORAGE_ORDERS: [Order; 2] = [Order::ColMajor, Order::RowMajor];
pub const ACTIVATIONS: [Activation; 3] = [Activation::Identity, Activation::Relu, Activation::Gelu];
pub const BIASES: [Bias; 3] = [Bias::None, Bias::PerRow, Bias::PerColumn];

/// The absolute error allowed to GELU, whose `tanh` is not exact. It is a margin for the GPU's `f32` arithmetic, not a
/// derived bound.
const GELU_TOLERANCE: f64 = 1e-5;

/// An element type of hipBLASLt.
pub trait Number: Element + Into<f64> {
    /// The distance from 1 to the next larger number.
    const EPSILON: f64;
    fn rounded(value: f32) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $from_f32:expr),*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 1.0 / (1 << (<$type>::MANTISSA_DIGITS - 1)) as f64;
            fn rounded(value: f32) -> Self {
                $from_f32(value)
            }
        }
    )*};
}
numbers!(f32: f32::from, f16: f16::from_f32, bf16: bf16::from_f32);

/// Whether a bias is added, and whether it has a value for each row or each column of `d`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bias {
    None,
    PerRow,
    PerColumn,
}

/// The layouts and options of one product.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub a: Layout,
    pub b: Layout,
    /// Without a `c`, `beta` multiplies what `d` held before.
    pub c: Option<Layout>,
    pub d: Layout,
    pub alpha: f32,
    pub beta: f32,
    pub bias: Bias,
    pub activation: Activation,
    pub excess: Excess,
    /// How many elements into its allocation each operand begins.
    pub offset: usize,
}

/// By how many elements each buffer is longer than its operand needs. A negative number makes it too short.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    pub a: isize,
    pub b: isize,
    pub c: isize,
    pub d: isize,
    pub bias: isize,
}

impl Excess {
    pub const NONE: Self = Self { a: 0, b: 0, c: 0, d: 0, bias: 0 };
}

/// The contents of a case's allocations before the product.
struct Inputs<T, D> {
    a: Vec<T>,
    b: Vec<T>,
    c: Vec<D>,
    d: Vec<D>,
    bias: Vec<D>,
}

/// An m, n and k near these for which hipBLASLt has kernels. The kernels from a 16-bit `T` to an `f32` result may need
/// at least 8 rows and columns, so a side that is not empty grows by 8 for those types.
pub fn supported_size<T, D>([m, n, k]: [usize; 3]) -> [usize; 3] {
    let side = |len| if len > 0 && size_of::<D>() > size_of::<T>() { len + 8 } else { len };
    [side(m), side(n), k]
}

/// A layout with no padding.
pub fn dense(order: Order, rows: usize, cols: usize) -> Layout {
    if order == Order::ColMajor { Layout::col_major(rows, cols) } else { Layout::row_major(rows, cols) }
}

/// Where an element is in its buffer. A batch of one serves for every `matrix`. The arithmetic saturates, since a
/// layout that is wrong on purpose may have sizes up to `usize::MAX`.
fn index(layout: Layout, matrix: usize, row: usize, col: usize) -> usize {
    let (along, across) = if layout.order == Order::ColMajor { (row, col) } else { (col, row) };
    let matrix = if layout.batch == 1 { 0 } else { matrix };
    matrix.saturating_mul(layout.stride).saturating_add(across.saturating_mul(layout.ld)).saturating_add(along)
}

/// The buffer length that a layout needs. Past 2²⁴, which only a wrong layout reaches, it is an arbitrary 9, so the
/// product is refused for its short buffer and nothing huge is allocated.
pub fn buffer_len(layout: Layout) -> usize {
    if layout.batch == 0 || layout.rows == 0 || layout.cols == 0 {
        return 0;
    }
    let last = index(layout, layout.batch - 1, layout.rows - 1, layout.cols - 1);
    if last < 1 << 24 { last + 1 } else { 9 }
}

/// GELU, in the approximation by `tanh` that hipBLASLt uses. The 0.044715 is that approximation's published constant.
pub fn gelu(x: f64) -> f64 {
    x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// Multiples of a quarter, so that sums are exact in `f32` in any order.
fn random<T: Number>(rng: &mut SmallRng, len: usize) -> Vec<T> {
    (0..len).map(|_| T::rounded(rng.random_range(-4..=4) as f32 / 4.0)).collect()
}

impl Case {
    /// The product of an m×k and a k×n matrix, with no scaling, bias or activation, and with `a`, `b` and `d` dense in
    /// these orders.
    pub fn new([m, n, k]: [usize; 3], [a, b, d]: [Order; 3]) -> Self {
        let a = dense(a, m, k);
        let b = dense(b, k, n);
        let d = dense(d, m, n);
        let bias = Bias::None;
        let activation = Activation::Identity;
        Self { a, b, c: None, d, alpha: 1.0, beta: 0.0, bias, activation, excess: Excess::NONE, offset: 0 }
    }

    /// Asserts that the product from `T` to `D` is right, unless the GPU is known to lack a kernel for it.
    #[track_caller]
    pub fn check<T: Number, D: Number>(&self, lt: &HipBlasLt) {
        match self.run::<T, D>(lt, None) {
            Err(error) if self.lacks_kernel::<T, D>(lt) && error.to_string().contains("finds no algorithm") => {}
            outcome => _ = outcome.unwrap_or_else(|error| panic!("{error}\n{self:?}")),
        }
    }

    /// Whether the GPU has no kernel for this case. For gfx90a, the kernels from `bf16` to `f32` have neither a bias
    /// nor an activation. The types are told apart by their ε.
    pub fn lacks_kernel<T: Number, D: Number>(&self, lt: &HipBlasLt) -> bool {
        lt.stream().context().properties().arch.processor() == "gfx90a"
            && (T::EPSILON, D::EPSILON) == (<bf16 as Number>::EPSILON, <f32 as Number>::EPSILON)
            && (self.bias != Bias::None || self.activation != Activation::Identity)
    }

    /// Runs the product and panics if its result is wrong, or if anything else in `d`'s buffer changed. Returns
    /// redroc's error if it is refused.
    ///
    /// With `most`, it first checks up to that many of the algorithms that hipBLASLt offers, and returns them.
    pub fn run<T: Number, D: Number>(&self, lt: &HipBlasLt, most: Option<usize>) -> Result<Vec<Algorithm>> {
        let stream = lt.stream();
        let offset = self.offset;
        let inputs = self.inputs::<T, D>();
        let [a_gpu, b_gpu] = [&inputs.a, &inputs.b].map(|host| stream.clone_htod(host).unwrap());
        let [c_gpu, mut d_gpu, bias_gpu] =
            [&inputs.c, &inputs.d, &inputs.bias].map(|host| stream.clone_htod(host).unwrap());
        let [a_view, b_view] = [&a_gpu, &b_gpu].map(|buffer| buffer.slice(offset..).unwrap());
        let [c_view, bias_view] = [&c_gpu, &bias_gpu].map(|buffer| buffer.slice(offset..).unwrap());

        let a_matrix = Matrix::new(&a_view, self.a)?;
        let b_matrix = Matrix::new(&b_view, self.b)?;
        let options = MatmulOptions::new().alpha(self.alpha).activation(self.activation);
        let options = match self.c {
            Some(layout) => options.add(self.beta, Matrix::new(&c_view, layout)?),
            None => options.accumulate(self.beta),
        };
        let options = match self.bias {
            Bias::None => options,
            Bias::PerRow => options.bias_per_row(&bias_view),
            Bias::PerColumn => options.bias_per_column(&bias_view),
        };

        let mut algorithms = Vec::new();
        if let Some(most) = most {
            let mut d_view = d_gpu.slice_mut(offset..)?;
            algorithms = lt.algorithms(a_matrix, b_matrix, &MatrixMut::new(&mut d_view, self.d)?, options, most)?;
        }

        // Each algorithm runs, and then the handle's own choice. The host computes only once the layouts have been
        // accepted.
        let mut expected = None;
        // Every run starts from the same contents of `d`.
        for options in algorithms.iter().map(|algorithm| options.algorithm(algorithm)).chain([options]) {
            stream.memcpy_htod(&inputs.d, &mut d_gpu).unwrap();
            let done = lt.matmul(a_matrix, b_matrix, MatrixMut::new(&mut d_gpu.slice_mut(offset..)?, self.d)?, options);
            let got = stream.clone_dtoh(&d_gpu).unwrap_or_else(|error| panic!("{error}\n{self:?}"));
            // A refused call must leave `d` as it was.
            if done.is_err() {
                assert_eq!(bytemuck::cast_slice::<D, u8>(&got), bytemuck::cast_slice::<D, u8>(&inputs.d), "{self:?}");
            }
            done?;
            self.assert_close(&got, expected.get_or_insert_with(|| self.on_host(&inputs)));
        }
        Ok(algorithms)
    }

    /// Random contents for each allocation. If `beta` is zero, `d` is all NaN, which must not reach the result.
    fn inputs<T: Number, D: Number>(&self) -> Inputs<T, D> {
        // The seed is arbitrary.
        let rng = &mut SmallRng::seed_from_u64(1);
        let len = |needed: usize, excess: isize| self.offset + needed.saturating_add_signed(excess);
        let bias_len = if self.bias == Bias::PerRow { self.d.rows } else { self.d.cols };
        let mut inputs = Inputs {
            a: random(rng, len(buffer_len(self.a), self.excess.a)),
            b: random(rng, len(buffer_len(self.b), self.excess.b)),
            c: random(rng, len(self.c.map_or(0, buffer_len), self.excess.c)),
            d: random(rng, len(buffer_len(self.d), self.excess.d)),
            // A wrong `d` may claim up to `usize::MAX` rows, so the bias is cut off at an arbitrary 2¹⁶.
            bias: random(rng, len(bias_len.min(1 << 16), self.excess.bias)),
        };
        if self.beta == 0.0 {
            inputs.d.fill(D::rounded(f32::NAN));
        }
        inputs
    }

    /// Compares whole buffers, allowing for one rounding to `D`. A NaN matches a NaN.
    fn assert_close<D: Number>(&self, got: &[D], expected: &[f64]) {
        let slack = if self.activation == Activation::Gelu { GELU_TOLERANCE } else { 0.0 };
        for (at, (&got, &expected)) in got.iter().zip(expected).enumerate() {
            let got: f64 = got.into();
            let close = (got - expected).abs() <= expected.abs() * D::EPSILON + slack;
            // With a β of zero the buffer starts as NaN, which its gaps must still hold.
            assert!(close || got.is_nan() && expected.is_nan(), "{got} at {at}, not {expected}\n{self:?}");
        }
    }

    /// What the whole of `d`'s allocation must hold after the product.
    fn on_host<T: Number, D: Number>(&self, Inputs { a, b, c, d, bias }: &Inputs<T, D>) -> Vec<f64> {
        let mut result: Vec<f64> = d.iter().map(|&value| value.into()).collect();
        if buffer_len(self.d) == 0 {
            return result;
        }

        // Without a separate `c`, `beta` multiplies the old contents of `d`.
        let (c, c_layout) = self.c.map_or((d, self.d), |layout| (c, layout));
        for matrix in 0..self.d.batch {
            let at = |layout, row, col| self.offset + index(layout, matrix, row, col);
            for (i, j) in (0..self.d.rows).flat_map(|i| (0..self.d.cols).map(move |j| (i, j))) {
                let sum: f64 = (0..self.a.cols).map(|l| a[at(self.a, i, l)].into() * b[at(self.b, l, j)].into()).sum();
                let old = if self.beta == 0.0 { 0.0 } else { f64::from(self.beta) * c[at(c_layout, i, j)].into() };
                let bias = match self.bias {
                    Bias::None => 0.0,
                    Bias::PerRow => bias[self.offset + i].into(),
                    Bias::PerColumn => bias[self.offset + j].into(),
                };
                let x = f64::from(self.alpha) * sum + old + bias;
                result[at(self.d, i, j)] = match self.activation {
                    Activation::Relu => x.max(0.0),
                    Activation::Gelu => gelu(x),
                    _ => x,
                };
            }
        }
        result
    }
}
