//! What a recurrent network computes.

use redroc_sys::miopen::{miopenRNNAlgo_t, miopenRNNBiasMode_t, miopenRNNDescriptor, miopenRNNDirectionMode_t};
use redroc_sys::miopen::{miopenRNNInputMode_t, miopenRNNMode_t};

use crate::Result;
use crate::dnn::Float;
use crate::dnn::check::{LIMIT, int, require};
use crate::dnn::handle::Descriptor;

/// The step of a recurrent layer. Each gate `g` has `a[g] = W[g] x + b[g]` from the layer's input, and
/// `r[g] = R[g] h + d[g]` from its last output.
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
    /// How many gates it has.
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
    pub(super) inputs: usize,
    pub(super) hidden: usize,
    pub(super) layers: usize,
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

    /// Gives each layer a twin that runs backwards in time, and whose outputs follow its own in each row.
    pub const fn bidirectional(self) -> Self {
        Self { directions: 2, ..self }
    }

    /// Leaves the biases out.
    pub const fn without_bias(self) -> Self {
        Self { biased: false, ..self }
    }

    /// Checks the sizes, and gives the number of weights. MIOpen's own sum wraps at 32 bits.
    pub(super) fn count_weights(&self) -> Result<usize> {
        let inputs = int("inputs", self.inputs, 1..=LIMIT)? as u128;
        let hidden = int("hidden", self.hidden, 1..=LIMIT)? as u128;
        let layers = int("layers", self.layers, 1..=LIMIT)? as u128;
        let directions = self.directions as u128;
        let biases = if self.biased { 2 * layers } else { 0 };
        let columns = inputs + (layers - 1) * directions * hidden + layers * hidden + biases;
        let count = columns * hidden * directions * self.cell.gates() as u128;
        require!(
            count <= LIMIT as u128,
            "the network is too large: it has {count} weights, and MIOpen counts to {LIMIT}"
        );
        Ok(count as usize)
    }

    /// The sizes must have passed `count_weights`.
    pub(super) fn describe<T: Float>(&self) -> Result<Descriptor<miopenRNNDescriptor>> {
        let cell = match self.cell {
            Cell::Relu => miopenRNNMode_t::miopenRNNRELU,
            Cell::Tanh => miopenRNNMode_t::miopenRNNTANH,
            Cell::Lstm => miopenRNNMode_t::miopenLSTM,
            Cell::Gru => miopenRNNMode_t::miopenGRU,
        };
        let ways = match self.directions {
            1 => miopenRNNDirectionMode_t::miopenRNNunidirection,
            _ => miopenRNNDirectionMode_t::miopenRNNbidirection,
        };
        let bias =
            if self.biased { miopenRNNBiasMode_t::miopenRNNwithBias } else { miopenRNNBiasMode_t::miopenRNNNoBias };
        // The default spreads a long sequence of such a network over streams of MIOpen's own. Two of them
        // then add to the first layer's gates at once: one the bias, and one the next steps' inputs.
        let algorithm = match self.cell == Cell::Lstm && self.layers > 1 && self.directions == 1 {
            true => miopenRNNAlgo_t::miopenRNNfundamental,
            false => miopenRNNAlgo_t::miopenRNNdefault,
        };
        let input = miopenRNNInputMode_t::miopenRNNlinear;
        let rnn = descriptor!(miopenCreateRNNDescriptor, miopenDestroyRNNDescriptor)?;
        let raw = rnn.raw();
        let hidden = self.hidden as i32;
        let layers = self.layers as i32;
        // SAFETY: the descriptor is live.
        unsafe {
            call!(miopen::miopenSetRNNDescriptor(raw, hidden, layers, input, ways, cell, bias, algorithm, T::TYPE))
        }?;
        Ok(rnn)
    }
}
