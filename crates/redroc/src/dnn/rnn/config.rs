//! What a recurrent network computes: its kind of cell and its sizes.
//!
//! An [`RnnConfig`] is unchecked until [`Rnn::new`](super::Rnn::new) counts its weights, and then has it described
//! to MIOpen.

use redroc_sys::miopen::{miopenRNNAlgo_t, miopenRNNBiasMode_t, miopenRNNDescriptor, miopenRNNDirectionMode_t};
use redroc_sys::miopen::{miopenRNNInputMode_t, miopenRNNMode_t};

use crate::Result;
use crate::dnn::Float;
use crate::dnn::check::{MAX_COUNT, int_in_range, require};
use crate::dnn::handle::Descriptor;

/// The step of a recurrent layer. Each gate `g` has `a[g] = W[g] x + b[g]` from the layer's input, and
/// `r[g] = R[g] h + d[g]` from the layer's output at the step before. `σ` is the sigmoid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cell {
    /// One gate: `h = max(a + r, 0)`.
    Relu,
    /// One gate: `h = tanh(a + r)`.
    Tanh,
    /// The gates input, forget, output and new: `c = σ(f) c + σ(i) tanh(n)` and `h = σ(o) tanh(c)`, where
    /// each letter stands for that gate's `a + r`.
    Lstm,
    /// The gates update, reset and new: `h = z h + (1 − z) tanh(a[2] + s r[2])`, where
    /// `z = σ(a[0] + r[0])` and `s = σ(a[1] + r[1])`.
    Gru,
}

impl Cell {
    /// How many gates the cell has.
    pub const fn gates(self) -> usize {
        match self {
            Self::Relu | Self::Tanh => 1,
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }
}

/// The sizes of a stack of recurrent layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct RnnConfig {
    pub(super) cell: Cell,
    /// The number of features in a row of `x`.
    pub(super) inputs: usize,
    /// The number of features in the state of one layer in one direction.
    pub(super) hidden: usize,
    pub(super) layers: usize,
    /// 2 for a bidirectional network, and otherwise 1.
    pub(super) directions: usize,
    pub(super) biased: bool,
}

impl RnnConfig {
    /// One forward layer with biases, from `inputs` features to `hidden`.
    pub const fn new(cell: Cell, inputs: usize, hidden: usize) -> Self {
        Self { cell, inputs, hidden, layers: 1, directions: 1, biased: true }
    }

    /// Stacks this many layers.
    pub const fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Gives each layer a second direction, which runs backwards in time. In each row of a layer's output, the
    /// features of the backward direction follow those of the forward one.
    pub const fn bidirectional(self) -> Self {
        Self { directions: 2, ..self }
    }

    /// Leaves the biases out.
    pub const fn without_bias(self) -> Self {
        Self { biased: false, ..self }
    }

    /// Checks the sizes, and returns the number of weights. MIOpen's own count would wrap at 32 bits.
    pub(super) fn count_weights(&self) -> Result<usize> {
        let inputs = int_in_range("inputs", self.inputs, 1..=MAX_COUNT)? as u128;
        let hidden = int_in_range("hidden", self.hidden, 1..=MAX_COUNT)? as u128;
        let layers = int_in_range("layers", self.layers, 1..=MAX_COUNT)? as u128;
        let directions = self.directions as u128;

        // Every matrix and bias has `hidden` rows. These are the columns of one gate in one direction, over all layers.
        // The first layer's `W` takes `x`, and each later one takes both directions of the layer below.
        let w_columns = inputs + (layers - 1) * directions * hidden;
        let r_columns = layers * hidden;
        // Each gate of each layer has two biases, `b` and `d`.
        let bias_columns = if self.biased { 2 * layers } else { 0 };

        let count = (w_columns + r_columns + bias_columns) * hidden * directions * self.cell.gates() as u128;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(
            count <= MAX_COUNT as u128,
            "the network is too large: it has {count} weights, and MIOpen counts to {MAX_COUNT}"
        );
        Ok(count as usize)
    }

    /// Creates MIOpen's descriptor of the network. The sizes must have passed [`count_weights`](Self::count_weights).
    pub(super) fn describe<T: Float>(&self) -> Result<Descriptor<miopenRNNDescriptor>> {
        let cell = match self.cell {
            Cell::Relu => miopenRNNMode_t::miopenRNNRELU,
            Cell::Tanh => miopenRNNMode_t::miopenRNNTANH,
            Cell::Lstm => miopenRNNMode_t::miopenLSTM,
            Cell::Gru => miopenRNNMode_t::miopenGRU,
        };
        let direction = match self.directions {
            1 => miopenRNNDirectionMode_t::miopenRNNunidirection,
            _ => miopenRNNDirectionMode_t::miopenRNNbidirection,
        };
        let bias =
            if self.biased { miopenRNNBiasMode_t::miopenRNNwithBias } else { miopenRNNBiasMode_t::miopenRNNNoBias };

        // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
        let descriptor = descriptor!(miopenCreateRNNDescriptor, miopenDestroyRNNDescriptor)?;
        // SAFETY: the descriptor is live.
        unsafe {
            call!(miopen::miopenSetRNNDescriptor(
                descriptor.raw(),
                self.hidden as i32,
                self.layers as i32,
                miopenRNNInputMode_t::miopenRNNlinear,
                direction,
                cell,
                bias,
                self.algorithm(),
                T::TYPE
            ))
        }?;
        Ok(descriptor)
    }

    /// MIOpen's default algorithm, except where that has a data race.
    ///
    /// For a one-way LSTM of several layers, the default spreads a long sequence over streams of MIOpen's own. Two of
    /// those streams then add to the first layer's gates at once: one adds the bias, and the other the next steps'
    /// inputs. The "fundamental" algorithm takes more launches, but does not have that fault.
    fn algorithm(&self) -> miopenRNNAlgo_t {
        let default_has_race = self.cell == Cell::Lstm && self.layers > 1 && self.directions == 1;
        if default_has_race { miopenRNNAlgo_t::miopenRNNfundamental } else { miopenRNNAlgo_t::miopenRNNdefault }
    }
}
