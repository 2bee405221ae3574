//! [`MatmulOptions`]: everything in hipBLASLt's product `d = activation(alpha·a·b + beta·c + bias)` apart from `a`, `b`
//! and `d`.
//!
//! The builder only records the values. `problem` checks them against the operands when the product is run.

use super::{Algorithm, Element};
use crate::hip::{DevicePtr, HipView};
use crate::matrix::{Matrix, Order};

/// The function that is applied last, to each element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x` itself.
    #[default]
    Identity,
    /// `max(x, 0)`, and NaN for a NaN.
    Relu,
    /// GELU in its `tanh` form: `x/2 · (1 + tanh(√(2/π) · (x + 0.044715·x³)))`.
    Gelu,
}

/// The other terms of `d = activation(alpha·a·b + beta·c + bias)`. `T` is the element type of `d`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MatmulOptions<'a, T> {
    pub(super) alpha: f32,
    pub(super) beta: f32,
    /// The matrix that `beta` scales. `None` means the old contents of `d`.
    pub(super) c: Option<Matrix<'a, T>>,
    pub(super) bias: Option<Bias<'a, T>>,
    pub(super) activation: Activation,
    /// The kernel to run. `None` means hipBLASLt's first choice.
    pub(super) algorithm: Option<&'a Algorithm>,
}

/// A vector that is added to every column, or to every row, of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bias<'a, T> {
    pub values: HipView<'a, T>,
    /// The storage order of `d` in which hipBLASLt's kernels can add this bias: column-major for one value per row, and
    /// row-major for one value per column. The kernels add it along the contiguous direction only.
    pub order: Order,
}

impl<'a, T: Element> MatmulOptions<'a, T> {
    /// The plain product, `d = a·b`.
    pub fn new() -> Self {
        Self { alpha: 1.0, beta: 0.0, c: None, bias: None, activation: Activation::Identity, algorithm: None }
    }

    /// Scales the product.
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Adds `beta` times what `d` held before, in place of any [`add`](Self::add).
    pub fn accumulate(self, beta: f32) -> Self {
        Self { beta, c: None, ..self }
    }

    /// Adds `beta·c`, in place of any [`accumulate`](Self::accumulate). `c` has the shape and order of `d`.
    pub fn add(self, beta: f32, c: Matrix<'a, T>) -> Self {
        Self { beta, c: Some(c), ..self }
    }

    /// Adds `bias[j]` to all of column `j`, as a linear layer does, in place of any other bias.
    ///
    /// It is part of the product's kernel if `d` is row-major. Otherwise an earlier pass
    /// stores `beta·c + bias` in `d`, rounded to `T`.
    pub fn bias_per_column(self, bias: &'a impl DevicePtr<T>) -> Self {
        Self { bias: Some(Bias { values: bias.as_view(), order: Order::RowMajor }), ..self }
    }

    /// Adds `bias[i]` to all of row `i`, in place of any other bias.
    ///
    /// It is part of the product's kernel if `d` is column-major. Otherwise an earlier pass
    /// stores `beta·c + bias` in `d`, rounded to `T`.
    pub fn bias_per_row(self, bias: &'a impl DevicePtr<T>) -> Self {
        Self { bias: Some(Bias { values: bias.as_view(), order: Order::ColMajor }), ..self }
    }

    /// Applies a function to each element of the sum.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Runs one of the handle's [`algorithms`](super::HipBlasLt::algorithms) for this product.
    pub fn algorithm(self, algorithm: &'a Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }
}

impl<T: Element> Default for MatmulOptions<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}
