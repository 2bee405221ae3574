//! One product, run on the GPU and on the host.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::Result;
use redroc::blaslt::{Activation, Algorithm, Element, HipBlasLt, MatmulOptions};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};

pub const ORDERS: [Order; 2] = [Order::ColMajor, Order::RowMajor];
pub const ACTIVATIONS: [Activation; 3] = [Activation::Identity, Activation::Relu, Activation::Gelu];
pub const BIASES: [Bias; 3] = [Bias::None, Bias::PerRow, Bias::PerColumn];

pub trait Number: Element + Into<f64> {
    const EPSILON: f64;
    fn of(value: f32) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $of:expr),*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 1.0 / (1 << (<$type>::MANTISSA_DIGITS - 1)) as f64;
            fn of(value: f32) -> Self {
                $of(value)
            }
        }
    )*};
}
numbers!(f32: f32::from, f16: f16::from_f32, bf16: bf16::from_f32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bias {
    None,
    PerRow,
    PerColumn,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub a: Layout,
    pub b: Layout,
    pub c: Option<Layout>,
    pub d: Layout,
    pub alpha: f32,
    pub beta: f32,
    pub bias: Bias,
    pub activation: Activation,
    /// How many elements longer than it should be each of `a`, `b`, `c`, `d` and the bias is.
    pub excess: [isize; 5],
    /// How far into its allocation each begins.
    pub offset: usize,
}

/// A size near this one for which there are kernels: those that widen to `f32` may need 8 rows and columns.
pub fn offered<T, D>([m, n, k]: [usize; 3]) -> [usize; 3] {
    let side = |len| if len > 0 && size_of::<D>() > size_of::<T>() { len + 8 } else { len };
    [side(m), side(n), k]
}

pub fn dense(order: Order, rows: usize, cols: usize) -> Layout {
    if order == Order::ColMajor { Layout::col_major(rows, cols) } else { Layout::row_major(rows, cols) }
}

fn index(layout: Layout, matrix: usize, row: usize, col: usize) -> usize {
    let (along, across) = if layout.order == Order::ColMajor { (row, col) } else { (col, row) };
    let matrix = if layout.batch == 1 { 0 } else { matrix };
    matrix.saturating_mul(layout.stride).saturating_add(across.saturating_mul(layout.ld)).saturating_add(along)
}

/// The elements that a layout needs, or a few if that is absurdly many.
pub fn needed(layout: Layout) -> usize {
    let last =
        || Some(index(layout, layout.batch.checked_sub(1)?, layout.rows.checked_sub(1)?, layout.cols.checked_sub(1)?));
    last().map_or(0, |last| if last < 1 << 24 { last + 1 } else { 9 })
}

/// Multiples of a quarter, so that sums are exact in `f32` in any order.
fn random<T: Number>(rng: &mut SmallRng, len: usize) -> Vec<T> {
    (0..len).map(|_| T::of(rng.random_range(-4..=4) as f32 / 4.0)).collect()
}

impl Case {
    pub fn new([m, n, k]: [usize; 3], [a, b, d]: [Order; 3]) -> Self {
        let a = dense(a, m, k);
        let b = dense(b, k, n);
        let d = dense(d, m, n);
        let bias = Bias::None;
        let activation = Activation::Identity;
        Self { a, b, c: None, d, alpha: 1.0, beta: 0.0, bias, activation, excess: [0; 5], offset: 0 }
    }

    #[track_caller]
    pub fn check<T: Number, D: Number>(&self, lt: &HipBlasLt) {
        match self.run::<T, D>(lt, None) {
            Err(error) if self.lacks_kernel::<T, D>(lt) && error.to_string().contains("finds no algorithm") => {}
            outcome => _ = outcome.unwrap_or_else(|error| panic!("{error}\n{self:?}")),
        }
    }

    /// For gfx90a, the kernels from `bf16` to `f32` have neither a bias nor an activation.
    pub fn lacks_kernel<T: Number, D: Number>(&self, lt: &HipBlasLt) -> bool {
        lt.stream().context().properties().arch.processor() == "gfx90a"
            && (T::EPSILON, D::EPSILON) == (<bf16 as Number>::EPSILON, <f32 as Number>::EPSILON)
            && (self.bias != Bias::None || self.activation != Activation::Identity)
    }

    /// Checks the result, and that nothing else changed. Gives up to `most` algorithms, having checked each.
    pub fn run<T: Number, D: Number>(&self, lt: &HipBlasLt, most: Option<usize>) -> Result<Vec<Algorithm>> {
        let stream = lt.stream();
        let rng = &mut SmallRng::seed_from_u64(1);
        let offset = self.offset;
        let bias = if self.bias == Bias::PerRow { self.d.rows } else { self.d.cols }.min(1 << 16);
        let lens = [needed(self.a), needed(self.b), self.c.map_or(0, needed), needed(self.d), bias];
        let len = |which: usize| offset + lens[which].saturating_add_signed(self.excess[which]);
        let [a, b] = [0, 1].map(|which| random::<T>(rng, len(which)));
        let [c, mut d, bias] = [2, 3, 4].map(|which| random::<D>(rng, len(which)));
        if self.beta == 0.0 {
            d.fill(D::of(f32::NAN));
        }
        let [a_gpu, b_gpu] = [&a, &b].map(|host| stream.clone_htod(host).unwrap());
        let [c_gpu, mut d_gpu, bias_gpu] = [&c, &d, &bias].map(|host| stream.clone_htod(host).unwrap());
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
        let mut expected = None;
        for options in algorithms.iter().map(|algorithm| options.algorithm(algorithm)).chain([options]) {
            stream.memcpy_htod(&d, &mut d_gpu).unwrap();
            let done = lt.matmul(a_matrix, b_matrix, MatrixMut::new(&mut d_gpu.slice_mut(offset..)?, self.d)?, options);
            let got = stream.clone_dtoh(&d_gpu).unwrap_or_else(|error| panic!("{error}\n{self:?}"));
            if done.is_err() {
                assert_eq!(bytemuck::cast_slice::<D, u8>(&got), bytemuck::cast_slice::<D, u8>(&d), "{self:?}");
            }
            done?;
            let expected = expected.get_or_insert_with(|| self.on_host([&a, &b], [&c, &d, &bias]));
            let slack = if self.activation == Activation::Gelu { 1e-5 } else { 0.0 };
            for (at, (&got, &expected)) in got.iter().zip(expected.iter()).enumerate() {
                let got: f64 = got.into();
                let close = (got - expected).abs() <= expected.abs() * D::EPSILON + slack;
                assert!(close || got.is_nan() && expected.is_nan(), "{got} at {at}, not {expected}\n{self:?}");
            }
        }
        Ok(algorithms)
    }

    fn on_host<T: Number, D: Number>(&self, [a, b]: [&[T]; 2], [c, d, bias]: [&[D]; 3]) -> Vec<f64> {
        let mut result: Vec<f64> = d.iter().map(|&value| value.into()).collect();
        if needed(self.d) == 0 {
            return result;
        }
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
                    Activation::Gelu => {
                        x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
                    }
                    _ => x,
                };
            }
        }
        result
    }
}
