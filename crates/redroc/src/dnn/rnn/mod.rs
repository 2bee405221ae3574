//! Recurrent networks: plain, LSTM and GRU.

mod config;
mod passes;

use std::marker::PhantomData;
use std::ops::Range;

pub use config::{Cell, RnnConfig};
pub use passes::{Hidden, RnnGradients, RnnOutput, RnnTrace};
use redroc_sys::miopen::miopenRNNDescriptor;

use super::check::{int, length, named, require};
use super::handle::Descriptor;
use super::{Float, Miopen, Shape};
use crate::Result;

/// A stack of recurrent layers. Its weights are one buffer, which the caller owns.
///
/// Sequences are packed by time: `batches[t]` says how many of them reach step `t`, and so never grows.
/// `x` has a row of features for each of those at step 0, then for each at step 1, and so on.
///
/// Where a `layer` is named in a bidirectional stack, each backward twin counts as the next layer.
#[derive(Debug)]
pub struct Rnn<T> {
    dnn: Miopen,
    config: RnnConfig,
    descriptor: Descriptor<miopenRNNDescriptor>,
    weights: usize,
    element: PhantomData<T>,
}

impl<T: Float> Rnn<T> {
    /// Describes the network, whose work will run on `dnn`'s stream.
    pub fn new(dnn: &Miopen, config: RnnConfig) -> Result<Self> {
        named("Rnn::new", || {
            let weights = config.count_weights()?;
            let descriptor = config.describe::<T>()?;
            let x = Shape::new(&[1, config.inputs])?.describe::<T>()?;
            // SAFETY: the descriptors are live.
            let bytes: usize = dnn.run(&[], |h| unsafe {
                get!(|bytes| miopen::miopenGetRNNParamsSize(h, descriptor.raw(), x.raw(), bytes, T::TYPE))
            })?;
            length("MIOpen's weights", bytes / size_of::<T>(), weights)?;
            // A handle's activation kernels are keyed by width and height with nothing between the digits,
            // so networks of different widths cannot share one.
            Ok(Self { dnn: Miopen::new(dnn.stream().clone())?, config, descriptor, weights, element: PhantomData })
        })
    }

    /// The number of elements in the buffer of weights.
    pub fn weights_len(&self) -> usize {
        self.weights
    }

    /// Where a row-major matrix with `hidden` rows lies among the weights. For a [`Cell`] with `n`
    /// gates, `index` is `g` for `W[g]`, and `n + g` for `R[g]`.
    pub fn matrix(&self, layer: usize, index: usize) -> Result<Range<usize>> {
        named("Rnn::matrix", || {
            let RnnConfig { cell, inputs, hidden, directions, .. } = self.config;
            let [l, i] = self.place(layer, index)?;
            let from_below = if layer < directions { inputs } else { directions * hidden };
            let columns = if index < cell.gates() { from_below } else { hidden };
            let x = Shape::new(&[1, inputs])?.describe::<T>()?;
            let unused = Shape::new(&[1])?.describe::<T>()?;
            let rnn = self.descriptor.raw();
            // SAFETY: the descriptors are live, and the matrix exists.
            let start =
                unsafe { get!(|at| miopen::miopenGetRNNLayerParamOffset(rnn, l, x.raw(), i, unused.raw(), at)) }?;
            Ok(start..start + hidden * columns)
        })
    }

    /// Where a bias lies among the weights: `index` is `g` for `b[g]`, and `n + g` for `d[g]`.
    pub fn bias(&self, layer: usize, index: usize) -> Result<Range<usize>> {
        named("Rnn::bias", || {
            let RnnConfig { inputs, hidden, biased, .. } = self.config;
            let [l, i] = self.place(layer, index)?;
            require!(biased, "the network has no biases");
            let x = Shape::new(&[1, inputs])?.describe::<T>()?;
            let unused = Shape::new(&[1])?.describe::<T>()?;
            let rnn = self.descriptor.raw();
            // SAFETY: the descriptors are live, and the bias exists.
            let start =
                unsafe { get!(|at| miopen::miopenGetRNNLayerBiasOffset(rnn, l, x.raw(), i, unused.raw(), at)) }?;
            Ok(start..start + hidden)
        })
    }

    fn place(&self, layer: usize, index: usize) -> Result<[i32; 2]> {
        let RnnConfig { cell, layers, directions, .. } = self.config;
        Ok([int("layer", layer, 0..=layers * directions - 1)?, int("index", index, 0..=2 * cell.gates() - 1)?])
    }
}
