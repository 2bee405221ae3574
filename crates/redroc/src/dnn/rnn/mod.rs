//! Recurrent networks of ReLU, tanh, LSTM or GRU cells, with MIOpen's kernels.
//!
//! An [`Rnn`] is MIOpen's descriptor of the network that a [`config`] gives. This file also says where each matrix and
//! bias lies in the one buffer of weights. The passes are in [`forward`] and [`backward`]. Both describe their batch
//! of sequences with [`batch`], and take the layers' hidden state through [`state`].
//!
//! Each gate `g` of a layer has a matrix `W[g]` and a bias `b[g]` for the layer's input, and a matrix `R[g]` and a bias
//! `d[g]` for the layer's own output at the step before, which has `hidden` features.

mod backward;
mod batch;
mod config;
mod forward;
mod state;

use std::marker::PhantomData;
use std::ops::Range;

pub use backward::RnnGradients;
pub use config::{Cell, RnnConfig};
pub use forward::{RnnOutput, RnnTrace};
use redroc_sys::miopen::{miopenRNNDescriptor, miopenTensorDescriptor};
pub use state::Hidden;

use super::check::{int_in_range, length, named, require};
use super::handle::Descriptor;
use super::{Float, Miopen, Shape};
use crate::Result;

/// A stack of recurrent layers. Its weights are one buffer, which the caller owns.
///
/// Sequences are sorted from longest to shortest, and packed by time: `batches[t]` says how many sequences reach step
/// `t`, and so never grows. `x` has a row of features for each sequence at step 0, then for each at step 1, and so on.
///
/// Where a method takes a `layer` of a bidirectional stack, each backward direction counts as a layer of its own,
/// straight after its forward direction.
#[derive(Debug)]
pub struct Rnn<T> {
    /// A handle for this network alone, on the stream of the handle that was given to [`new`](Self::new).
    dnn: Miopen,
    config: RnnConfig,
    descriptor: Descriptor<miopenRNNDescriptor>,
    weights_len: usize,
    element: PhantomData<T>,
}

impl<T: Float> Rnn<T> {
    /// Describes the network, whose work will run on `dnn`'s stream.
    ///
    /// # Errors
    ///
    /// If a size in `config` is zero or there would be 2³¹ weights or more, and the
    /// [common errors](crate::dnn#errors).
    pub fn new(dnn: &Miopen, config: RnnConfig) -> Result<Self> {
        named("Rnn::new", || {
            let weights_len = config.count_weights()?;
            let descriptor = config.describe::<T>()?;

            // Buffers of weights are checked against our count, so MIOpen's must agree with it.
            let x_row = describe_input_row::<T>(config)?;
            // `submit` lends out the handle with the stream locked. The list is empty, since a query touches no
            // buffers.
            // SAFETY: the descriptors are live.
            let weights_bytes: usize = dnn.submit(&[], |handle| unsafe {
                // `get!` checks the C function's status, and returns what it writes through the argument between the
                // bars.
                get!(|bytes| miopen::miopenGetRNNParamsSize(handle, descriptor.raw(), x_row.raw(), bytes, T::TYPE))
            })?;
            length("MIOpen's weights", weights_bytes / size_of::<T>(), weights_len)?;

            // MIOpen's handle caches activation kernels by their width and height, with nothing between the digits, so
            // that 1 by 23 and 12 by 3 have one key. Networks of different widths could get each other's kernels, so
            // each network has a handle of its own.
            let own_handle = Miopen::new(dnn.stream().clone())?;
            Ok(Self { dnn: own_handle, config, descriptor, weights_len, element: PhantomData })
        })
    }

    /// The number of elements in the buffer of weights.
    pub fn weights_len(&self) -> usize {
        self.weights_len
    }

    /// Where a row-major matrix with `hidden` rows lies among the weights. For a [`Cell`] with `n`
    /// gates, `index` is `g` for `W[g]`, and `n + g` for `R[g]`.
    ///
    /// # Errors
    ///
    /// If there is no such `layer`, or `index` is `2n` or more.
    pub fn matrix(&self, layer: usize, index: usize) -> Result<Range<usize>> {
        named("Rnn::matrix", || {
            let RnnConfig { cell, inputs, hidden, directions, .. } = self.config;
            let (layer_id, matrix_id) = self.check_parameter(layer, index)?;

            // `layer` counts each direction separately. A later layer's input is every direction of the layer below.
            let is_first_layer = layer < directions;
            let layer_inputs = if is_first_layer { inputs } else { directions * hidden };
            let columns = if index < cell.gates() { layer_inputs } else { hidden };

            let rnn = self.descriptor.raw();
            let x_row = describe_input_row::<T>(self.config)?;
            // MIOpen also writes the matrix's shape to a descriptor.
            let unused = Shape::new(&[1])?.describe::<T>()?;
            // SAFETY: the descriptors are live, and the matrix exists.
            let start = unsafe {
                get!(|at| miopen::miopenGetRNNLayerParamOffset(rnn, layer_id, x_row.raw(), matrix_id, unused.raw(), at))
            }?;
            Ok(start..start + hidden * columns)
        })
    }

    /// Where a bias lies among the weights. For a [`Cell`] with `n` gates, `index` is `g` for `b[g]`, and `n + g`
    /// for `d[g]`.
    ///
    /// # Errors
    ///
    /// If there is no such `layer`, `index` is `2n` or more, or the network has no biases.
    pub fn bias(&self, layer: usize, index: usize) -> Result<Range<usize>> {
        named("Rnn::bias", || {
            let (layer_id, bias_id) = self.check_parameter(layer, index)?;
            // `require!` returns an `InvalidArgument` error unless its condition holds.
            require!(self.config.biased, "the network has no biases");

            let rnn = self.descriptor.raw();
            let x_row = describe_input_row::<T>(self.config)?;
            // MIOpen also writes the bias's shape to a descriptor.
            let unused = Shape::new(&[1])?.describe::<T>()?;
            // SAFETY: the descriptors are live, and the bias exists.
            let start = unsafe {
                get!(|at| miopen::miopenGetRNNLayerBiasOffset(rnn, layer_id, x_row.raw(), bias_id, unused.raw(), at))
            }?;
            Ok(start..start + self.config.hidden)
        })
    }

    /// Checks the `layer` and the `index` of a matrix or a bias, and returns both as MIOpen takes them.
    fn check_parameter(&self, layer: usize, index: usize) -> Result<(i32, i32)> {
        let RnnConfig { cell, layers, directions, .. } = self.config;
        let layer = int_in_range("layer", layer, 0..=layers * directions - 1)?;
        let index = int_in_range("index", index, 0..=2 * cell.gates() - 1)?;
        Ok((layer, index))
    }
}

/// Describes one row of `x`. MIOpen's RNN descriptor lacks the number of input features, so its queries take this too.
fn describe_input_row<T: Float>(config: RnnConfig) -> Result<Descriptor<miopenTensorDescriptor>> {
    Shape::new(&[1, config.inputs])?.describe::<T>()
}
