//! Tests MIOpen's recurrent networks against each cell's formulas on the host, run one sequence and one step at a time.
//!
//! Sequences are *packed*: `batches[t]` is how many are still running at step `t`, and the rows of `x` and `y` are
//! those of step 0, then those of step 1, and so on.
//!
//! The host's tensors are row-major and in `f64`. `Host::gradient` takes finite differences, and `rig.check` allows the
//! type's tolerance times the largest expected magnitude.

use std::ops::Range;

use redroc::dnn::{Cell, Float, Hidden, Miopen, Rnn, RnnConfig, Shape, Tensor};

use crate::host::{Host, Number, Rig};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    a_plain_network_matches: f32, f16;
    an_lstm_matches: f32, f16;
    a_gru_matches: f32, f16;
}

/// The features in a row of `x`.
pub const INPUTS: usize = 3;
/// The units of each layer and direction.
pub const HIDDEN: usize = 2;
/// The `batches` of one sequence of three steps, and one of two.
pub const UNEVEN: &[usize] = &[2, 2, 1];

/// Where a matrix lies among the weights, and its bias if it has one.
type Place = (Range<usize>, Option<Range<usize>>);

/// The host's model of an [`Rnn`] and of the lengths of its sequences.
pub struct Network {
    cell: Cell,
    layers: usize,
    directions: usize,
    batches: &'static [usize],
    /// For each layer and direction: each gate's matrix for the input, then each gate's matrix for the hidden state.
    places: Vec<Vec<Place>>,
}

impl Network {
    /// Asks `rnn` where its weights lie, which is all that the model takes from it.
    pub fn new<T: Float>(
        rnn: &Rnn<T>,
        cell: Cell,
        [layers, directions]: [usize; 2],
        batches: &'static [usize],
    ) -> Self {
        let place = |layer, index| (rnn.matrix(layer, index).unwrap(), rnn.bias(layer, index).ok());
        let places_of = |layer| (0..2 * cell.gates()).map(|index| place(layer, index)).collect();
        let places = (0..layers * directions).map(places_of).collect();
        Self { cell, layers, directions, batches, places }
    }

    /// Advances one sequence's hidden state `h` and cell state `c` by one row `x`.
    fn step(&self, weights: &[f64], layer: usize, x: &[f64], h: &mut [f64], c: &mut [f64]) {
        let before = h.to_vec();
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        for unit in 0..h.len() {
            // This unit's row of matrix `index`, times `input`, plus its bias. Matrices are numbered as in `places`.
            let affine = |index: usize, input: &[f64]| {
                let (matrix, bias) = self.places[layer][index].clone();
                let row = weights[matrix].chunks(input.len()).nth(unit).unwrap();
                let product: f64 = row.iter().zip(input).map(|(w, x)| w * x).sum();
                product + bias.map_or(0.0, |bias| weights[bias][unit])
            };
            let from_input = |gate| affine(gate, x);
            let from_state = |gate| affine(self.cell.gates() + gate, &before);
            let both = |gate| from_input(gate) + from_state(gate);

            h[unit] = match self.cell {
                // Unlike `max`, `clamp` keeps a NaN.
                Cell::Relu => both(0).clamp(0.0, f64::INFINITY),
                Cell::Tanh => both(0).tanh(),
                Cell::Lstm => {
                    let input = sigmoid(both(0));
                    let forget = sigmoid(both(1));
                    let output = sigmoid(both(2));
                    // Gate 3 gives the candidate for the cell state.
                    c[unit] = forget * c[unit] + input * both(3).tanh();
                    output * c[unit].tanh()
                }
                // A gated recurrent unit (GRU).
                _ => {
                    let update = sigmoid(both(0));
                    let reset = sigmoid(both(1));
                    let candidate = (from_input(2) + reset * from_state(2)).tanh();
                    update * before[unit] + (1.0 - update) * candidate
                }
            };
        }
    }

    /// The forward pass. Takes the weights, `x` and the initial `h` and `c`, and gives `y` and the last `h` and `c`.
    pub fn on_host(&self, [weights, x, h, c]: &[Host; 4]) -> [Host; 3] {
        // A level is one layer of the stack, with all its directions. Its input is the output of the level below.
        let mut below = x.clone();
        let mut h = h.clone();
        let mut c = c.clone();
        let Self { layers, batches, .. } = *self;
        let hidden = h.dims[2];
        for level in 0..layers {
            let mut y = Host::from_fn(&[x.dims[0], self.directions * hidden], |_| 0.0);
            for (direction, sequence) in (0..self.directions).flat_map(|d| (0..batches[0]).map(move |s| (d, s))) {
                // The packed rows of this sequence, in the order in which this direction visits them.
                let steps = (0..batches.len()).filter(|&step| sequence < batches[step]);
                let mut rows: Vec<_> = steps.map(|step| batches[..step].iter().sum::<usize>() + sequence).collect();
                // The second direction runs backwards in time.
                if direction == 1 {
                    rows.reverse();
                }
                let layer = level * self.directions + direction;
                // A state is layers × sequences × units, where each direction counts as a layer.
                let at = h.offset(&[layer, sequence, 0]);
                let h = &mut h.values[at..][..hidden];
                let c = &mut c.values[at..][..hidden];
                for row in rows {
                    let input = below.values.chunks(below.dims[1]).nth(row).unwrap();
                    self.step(&weights.values, layer, input, h, c);
                    // A row of `y` has the forward direction's units, and then the backward one's.
                    y.values[(row * self.directions + direction) * hidden..][..hidden].copy_from_slice(h);
                }
            }
            below = y;
        }
        [below, h, c]
    }
}

/// Checks inference, the training pass and every gradient of one network on random inputs.
///
/// Unless `biased`, the network has no biases, and the initial state and the last state's gradient are left to their
/// defaults, which are zeros.
fn check<T: Number + Float>(
    rig: &mut Rig,
    cell: Cell,
    [layers, directions]: [usize; 2],
    batches: &'static [usize],
    biased: bool,
) {
    let rows = batches.iter().sum();
    let config = RnnConfig::new(cell, INPUTS, HIDDEN).layers(layers);
    let config = if directions == 2 { config.bidirectional() } else { config };
    let rnn = Rnn::<T>::new(&rig.dnn, if biased { config } else { config.without_bias() }).unwrap();
    let network = Network::new(&rnn, cell, [layers, directions], batches);

    // The initial hidden and cell states, and the gradients of the loss with respect to the last ones.
    let [h, c, dh, dc] = [(); 4].map(|()| rig.random(&[layers * directions, batches[0], HIDDEN]));
    let [h, c, dh, dc] = [h, c, dh, dc].map(|state| state.map(|value| if biased { value / 2.0 } else { 0.0 }));
    let weights = rig.random(&[rnn.weights_len()]).map(|value| value / 2.0);
    let x = rig.random(&[rows, INPUTS]);
    let inputs = [weights, x, h, c];
    let dy = rig.random(&[rows, directions * HIDDEN]);
    let state = |h, c| biased.then(|| Hidden { h: rig.upload(h), c: (cell == Cell::Lstm).then(|| rig.upload(c)) });
    let initial = state(&inputs[2], &inputs[3]);
    let dlast = state(&dh, &dc);
    let weights = rig.buffer(&inputs[0]);
    let x = rig.upload(&inputs[1]);
    let case = (cell, layers, directions, batches);

    // The trace has the training pass's output, and what the backward pass needs. Inference must give the same output.
    let trace = rnn.forward_training(&weights, batches, &x, initial.as_ref()).unwrap();
    let [y, h, c] = network.on_host(&inputs);
    for output in [trace.output(), &rnn.forward(&weights, batches, &x, initial.as_ref()).unwrap()] {
        rig.check(("y", case), &output.y, &y);
        rig.check(("h", case), &output.last.h, &h);
        assert_eq!(output.last.c.is_some(), cell == Cell::Lstm);
        output.last.c.iter().for_each(|last| rig.check(("c", case), last, &c));
    }

    let gradients = trace.backward(&rig.upload(&dy), dlast.as_ref()).unwrap();
    // The gradient for `inputs[which]`: 0 is the weights, 1 is `x`, 2 is `h` and 3 is `c`. The loss weights each of
    // the three outputs by its own gradient.
    let expected = |which: usize| {
        inputs[which].gradient(|moved| {
            let mut inputs = inputs.clone();
            inputs[which] = moved.clone();
            network.on_host(&inputs).iter().zip([&dy, &dh, &dc]).map(|(output, weight)| output.dot(weight)).sum()
        })
    };
    rig.check(("dx", case), &gradients.x, &expected(1));
    rig.check(("dh", case), &gradients.initial.h, &expected(2));
    gradients.initial.c.iter().for_each(|dc| rig.check(("dc", case), dc, &expected(3)));
    rig.check_values(("dw", case), &gradients.weights, &expected(0).values, T::TOLERANCE);
}

// The values of `check`'s `biased`. The pair of numbers in each call below is [layers, directions].
const BIASED: bool = true;
const UNBIASED: bool = false;

/// A *plain* network's cell has no gates, only a ReLU or a `tanh`.
fn a_plain_network_matches<T: Number + Float>(rig: &mut Rig) {
    check::<T>(rig, Cell::Relu, [2, 1], UNEVEN, BIASED);
    check::<T>(rig, Cell::Tanh, [2, 2], UNEVEN, UNBIASED);
}

fn an_lstm_matches<T: Number + Float>(rig: &mut Rig) {
    check::<T>(rig, Cell::Lstm, [2, 1], UNEVEN, BIASED);
    check::<T>(rig, Cell::Lstm, [2, 2], UNEVEN, BIASED);
}

fn a_gru_matches<T: Number + Float>(rig: &mut Rig) {
    check::<T>(rig, Cell::Gru, [2, 1], UNEVEN, BIASED);
    check::<T>(rig, Cell::Gru, [2, 2], UNEVEN, BIASED);
}

#[test]
#[ignore = "compiles a second GPU's kernels"]
fn a_gpu_that_miopens_reduction_lacks_is_told_the_remedy() {
    redroc_tests::isolated(&[("REDROC_EMU_GPUS", "gfx1010"), ("MIOPEN_RNNWRW_REDUCTION", "1")], || {
        let stream = redroc::hip::HipContext::new(0).unwrap().default_stream();
        let dnn = Miopen::new(stream.clone()).unwrap();
        let rnn = Rnn::<f32>::new(&dnn, RnnConfig::new(Cell::Gru, 3, 4)).unwrap();
        let weights = stream.alloc_zeros(rnn.weights_len()).unwrap();
        let x = Tensor::zeros(&stream, Shape::new(&[4, 3]).unwrap()).unwrap();
        let dy = Tensor::zeros(&stream, Shape::new(&[4, 4]).unwrap()).unwrap();
        let error = rnn.forward_training(&weights, &[2, 2], &x, None).unwrap().backward(&dy, None).unwrap_err();
        assert!(error.to_string().contains("set MIOPEN_RNNWRW_REDUCTION=0"), "{error}");
    });
}

#[test]
fn one_step_of_one_sequence_is_enough() {
    let rig = &mut Rig::new();
    for cell in [Cell::Tanh, Cell::Lstm, Cell::Gru] {
        check::<f32>(rig, cell, [1, 1], &[1], UNBIASED);
    }
}

/// From 32 steps, MIOpen's default algorithm would spread the layers over streams that race.
#[test]
fn a_long_lstm_matches() {
    check::<f32>(&mut Rig::new(), Cell::Lstm, [2, 1], &[1; 32], BIASED);
}
