//! The layers that normalise each row of a tensor: softmax, log-softmax, RMS norm and layer norm.
//!
//! All four find two statistics for each row, and then rescale the row by them, so they share one kernel template,
//! which `normalise.hip` explains. This file checks the operands, and [`plan`] divides the rows among threads.

pub(crate) mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::{Tensor, TensorMut, ensure};

/// Which operation to run. Each variant prints as its name in `enum Kind` of `normalise.hip`.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Softmax,
    LogSoftmax,
    RmsNorm,
    LayerNorm,
}

impl Kind {
    /// The public function's name, for error messages.
    fn function_name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::RmsNorm => "rms_norm",
            Self::LayerNorm => "layer_norm",
        }
    }

    fn is_norm(self) -> bool {
        matches!(self, Self::RmsNorm | Self::LayerNorm)
    }
}

/// One call's arguments, other than its input and output.
struct Normalisation<'a> {
    kind: Kind,
    /// The axis that rows lie along.
    axis: usize,
    weight: Option<&'a Tensor<'a>>,
    bias: Option<&'a Tensor<'a>>,
    epsilon: f64,
}

/// `exp(x) / Σ exp(x)` along an axis, without overflow. `out` has the type and shape of `x`.
///
/// # Errors
///
/// Fails if `x` lacks the axis or does not hold floats, if `out` has another type or shape, or as [any
/// operation](crate#errors) can.
pub fn softmax(stream: &Arc<HipStream>, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    Normalisation { kind: Kind::Softmax, axis, weight: None, bias: None, epsilon: 0.0 }.run(stream, x, out.inner())
}

/// The logarithm of [`softmax`], without its underflow.
///
/// # Errors
///
/// Fails as [`softmax`] does.
pub fn log_softmax(stream: &Arc<HipStream>, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    Normalisation { kind: Kind::LogSoftmax, axis, weight: None, bias: None, epsilon: 0.0 }.run(stream, x, out.inner())
}

/// `x / √(mean(x²) + epsilon) · weight` along the last axis, for rows of any scale.
///
/// `out` has the type and shape of `x`. The weight has that type, and is a list as long as a row.
///
/// # Errors
///
/// Fails if `x` has no axes or does not hold floats, if `out` or the weight has another type or shape, or as [any
/// operation](crate#errors) can.
pub fn rms_norm(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: Option<&Tensor>,
    epsilon: f64,
    out: &mut TensorMut,
) -> Result<()> {
    let axis = x.shape().len().saturating_sub(1);
    // For an `x` with no axes, `axis` is 0, which `run` refuses.
    Normalisation { kind: Kind::RmsNorm, axis, weight, bias: None, epsilon }.run(stream, x, out.inner())
}

/// `(x − mean) / √(variance + epsilon) · weight + bias` along the last axis, with shapes as in [`rms_norm`].
///
/// # Errors
///
/// Fails as [`rms_norm`] does. The bias is checked like the weight.
pub fn layer_norm(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    epsilon: f64,
    out: &mut TensorMut,
) -> Result<()> {
    let axis = x.shape().len().saturating_sub(1);
    Normalisation { kind: Kind::LayerNorm, axis, weight, bias, epsilon }.run(stream, x, out.inner())
}

impl Normalisation<'_> {
    /// Checks the operands, and launches the kernels.
    fn run(&self, stream: &Arc<HipStream>, x: &Tensor, out: &Tensor) -> Result<()> {
        let operation = self.kind.function_name();
        let dtype = x.dtype();
        let length = x.layout().axis_len(self.axis)?;
        ensure!(dtype.is_float(), "{operation} needs floats, but `x` holds {dtype}");
        out.expect(operation, "out", dtype, x.shape())?;
        if let Some(weight) = self.weight {
            weight.expect(operation, "weight", dtype, &[length])?;
        }
        if let Some(bias) = self.bias {
            bias.expect(operation, "bias", dtype, &[length])?;
        }
        if x.layout().is_empty() {
            return Ok(());
        }
        plan::run(stream, self, x, out)
    }
}
