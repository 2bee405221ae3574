//! Tests MIOpen's CTC loss and recurrent networks on awkward data: extreme scales, a large mean, constants, NaN and
//! infinities.
//!
//! [`crate::ctc`] defines the paths that the loss is summed over, and [`crate::rnn`] has the host's model of a network
//! and explains the packed rows.
//!
//! CTC is connectionist temporal classification. A *path* chooses one class at each time step, and *spells* the labels
//! that are left once repeats are merged and blanks dropped. The loss is −ln of the total probability of the paths that
//! spell the target.
//!
//! `rig.expect` checks each element against a closure's value and error, with one more rounding to the element type.
//! `within(value, roundings, size)` allows an error of `roundings` × `f32::EPSILON` × `size`. A count of roundings that
//! no comment derives is a margin. The networks get the type's `TOLERANCE` instead, relative to the size of their
//! results.

use redroc::dnn::{Cell, CtcTarget, Float, Rnn, RnnConfig};
use redroc_tests::awkward::ORDERS;
use redroc_tests::samples::Expected;

use super::normalisation::log_softmax;
use super::within;
use crate::ctc::spells;
use crate::host::{Host, Number, Rig, indices};
use crate::rnn::{HIDDEN, INPUTS, Network, UNEVEN};

/// The class that stands for no label.
const BLANK: usize = 0;

/// `ln Σ exp`, which is −∞ for no terms.
fn log_sum(terms: &[f64]) -> f64 {
    // Starting from a finite number avoids −∞ − (−∞), a NaN, when every term is −∞.
    let largest = terms.iter().copied().fold(f64::MIN, f64::max);
    largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln()
}

/// Compares with a sum over every path.
#[test]
fn ctc_losses_and_gradients() {
    let rig = &mut Rig::new();
    // Steps × sequences × classes.
    let dims = &[4, 3, 3];
    let targets = [(&[1, 2][..], 4), (&[2, 2], 3), (&[1], 1)].map(|(labels, steps)| CtcTarget { labels, steps });
    // For each sequence, the paths through three classes that spell its target.
    let paths = targets.map(|target| {
        Vec::from_iter(indices(&vec![3; target.steps]).filter(|path| spells(path, target.labels, BLANK)))
    });

    let mut inputs = rig.awkward::<f32>(dims);
    let ordinary = rig.ordinary::<f32>(dims);
    let masked = Host::from_fn(dims, |at| if at[2] == 2 { f64::NEG_INFINITY } else { ordinary.at(at) });
    inputs.push(("a class that never occurs".into(), masked));

    for (name, x) in inputs {
        let class_axis = 2;
        let logs = log_softmax(&x, class_axis);
        // The logarithm of the total probability of those paths of a sequence that `wanted` accepts.
        let log_likelihood = |sequence: usize, wanted: &dyn Fn(&[usize]) -> bool| {
            let log_of = |path: &Vec<usize>| (0..path.len()).map(|step| logs.at(&[step, sequence, path[step]])).sum();
            log_sum(&Vec::from_iter(paths[sequence].iter().filter(|path| wanted(path)).map(log_of)))
        };
        let loss = |sequence| -log_likelihood(sequence, &|_| true);

        let mut losses = rig.output::<f32>(&[3]);
        let mut dx = rig.output(dims);
        rig.dnn.ctc_loss(&rig.upload(&x), &targets, BLANK, &mut losses.as_view_mut(), &mut dx).unwrap();
        // Each of four steps rounds a few logarithms that are no larger than the loss. The 16 here and below allows
        // four roundings for each step.
        rig.expect(("loss", &name), &losses, |at| within(loss(at[0]), 16.0, 1.0 + loss(at[0])));
        rig.expect(("dx", &name), &dx, |at| {
            let [step, sequence, class] = at.try_into().unwrap();
            if step >= targets[sequence].steps {
                return Expected::exactly(0.0);
            }
            // The share of the likelihood that comes from paths with this class at this step.
            let share = (log_likelihood(sequence, &|path| path[step] == class) + loss(sequence)).exp();
            let gradient = within(logs.at(at).exp() - share, 16.0, 1.0 + loss(sequence));
            // The gradient is the difference of two probabilities, so its allowed error is capped at 1.
            Expected { error: gradient.error.min(1.0), ..gradient }
        });
    }
}

/// With equal scores, every path is as likely, and `labels` without repeats have C(steps + labels, 2 × labels) paths.
#[test]
fn ctc_losses_of_long_targets() {
    let rig = &Rig::new();
    // Lengths around 32, 64 and 128. The labels are 1 and 2 in turn, and the five spare steps are an arbitrary few.
    for length in ORDERS {
        let labels: Vec<usize> = (0..length).map(|place| 1 + place % 2).collect();
        let steps = length + 5;
        // That binomial coefficient equals C(2 × length + 5, 5).
        let log_paths: f64 = (1..=5).map(|k| ((2 * length + k) as f64 / k as f64).ln()).sum();
        // The score is large and arbitrary. Equal scores give each of the three classes a probability of ⅓.
        let x = rig.upload(&Host::from_fn(&[steps, 1, 3], |_| 1000.1));
        let mut losses = rig.output::<f32>(&[1]);
        let mut dx = rig.output(&[steps, 1, 3]);
        let targets = [CtcTarget { labels: &labels, steps }];
        rig.dnn.ctc_loss(&x, &targets, BLANK, &mut losses.as_view_mut(), &mut dx).unwrap();
        let loss = steps as f64 * 3f64.ln() - log_paths;
        // One rounding of the loss is allowed for each time step.
        rig.expect(length, &losses, |_| within(loss, steps as f64, loss));

        // The paths that start with the blank are those of a sequence with one step less.
        let blank_share = 5.0 / (2 * length + 5) as f64;
        // The gradient of each class is its probability, ⅓, less the share of the paths that start with it.
        let first_step = [blank_share, 1.0 - blank_share, 0.0].map(|share| 1.0 / 3.0 - share);
        for (actual, expected) in rig.download(&dx).values.into_iter().zip(first_step) {
            assert!(within(expected, 16.0, loss).admits(actual, |value| value), "{length}: {actual}, not {expected}");
        }
    }
}

/// Runs a two-layer network on two sequences. One has awkward inputs, and the other's results must not change.
fn networks<T: Number + Float>(rig: &mut Rig, cell: Cell) {
    const LAYERS: usize = 2;
    /// The rows of the second sequence. In `UNEVEN`, two sequences run for two steps and the first for a third. Rows go
    /// step by step, so the first sequence has rows 0, 2 and 4.
    const AWKWARD_ROWS: [usize; 2] = [1, 3];
    let rnn = Rnn::<T>::new(&rig.dnn, RnnConfig::new(cell, INPUTS, HIDDEN).layers(LAYERS)).unwrap();
    let network = Network::new(&rnn, cell, [LAYERS, 1], UNEVEN);
    let weights = rig.random(&[rnn.weights_len()]).map(|value| value / 4.0);
    let device_weights = rig.buffer::<T>(&weights);
    let zeros = Host::from_fn(&[LAYERS, 2, HIDDEN], |_| 0.0);
    let ordinary = rig.ordinary::<T>(&[5, INPUTS]);
    let dy = rig.ordinary::<T>(&[5, HIDDEN]);

    for (name, rows) in rig.awkward::<T>(&[2, INPUTS]) {
        let is_finite = rows.values.iter().all(|value| value.is_finite());
        let has_nan = rows.values.iter().any(|value| value.is_nan());
        let x = Host::from_fn(&ordinary.dims, |at| match AWKWARD_ROWS.iter().position(|&row| row == at[0]) {
            Some(row) => rows.at(&[row, at[1]]),
            None => ordinary.at(at),
        });
        // The model takes the weights, `x` and the initial hidden and cell states, and gives `y` and the last states.
        let outputs =
            |x: &Host| network.on_host(&[weights.clone(), x.clone(), zeros.clone(), zeros.clone()])[0].clone();
        let y = outputs(&x);
        let device_x = rig.upload::<T>(&x);
        let trace = rnn.forward_training(&device_weights, UNEVEN, &device_x, None).unwrap();
        // Only a ReLU passes the size of its input on. The other cells saturate.
        // An infinite result is left out of the scale, since it must match exactly and would leave the rest no bound.
        let largest = y.values.iter().filter(|y| y.is_finite()).fold(1.0, |most, y| y.abs().max(most));
        for output in [trace.output(), &rnn.forward(&device_weights, UNEVEN, &device_x, None).unwrap()] {
            let actual = rig.download(&output.y);
            rig.expect(("y", cell, &name), &output.y, |at| {
                let is_awkward = AWKWARD_ROWS.contains(&at[0]);
                // These two cells make NaN of infinite sums that PyTorch's saturate. The manual states that limit.
                if matches!(cell, Cell::Relu | Cell::Gru) && !is_finite && is_awkward && actual.at(at).is_nan() {
                    return Expected::exactly(f64::NAN);
                }
                let size = if is_awkward { largest } else { 1.0 };
                Expected { value: y.at(at), error: T::TOLERANCE * size }
            });
        }

        let gradients = trace.backward(&rig.upload(&dy), None).unwrap();
        let dx = rig.download(&gradients.x);
        // The sequences are independent, so the first one's gradient must be what it is with no awkward rows at all.
        // `gradient` takes finite differences.
        let other_dx = ordinary.gradient(|x| outputs(x).dot(&dy));
        for at in indices(&dx.dims).filter(|at| !AWKWARD_ROWS.contains(&at[0])) {
            assert!((dx.at(&at) - other_dx.at(&at)).abs() <= T::TOLERANCE, "dx at {at:?} of {cell:?} with {name}");
        }

        // The weights' gradient sums over both sequences, so it is checked only for NaN.
        let dw: Vec<f64> = rig.stream.clone_dtoh(&gradients.weights).unwrap().into_iter().map(T::widen).collect();
        // A NaN in the input must reach that gradient, and finite input must make none. An infinity may do either.
        assert!(!has_nan || dw.iter().any(|dw| dw.is_nan()), "{cell:?} with {name}: {dw:?}");
        assert!(!is_finite || dw.iter().all(|dw| !dw.is_nan()), "{cell:?} with {name}: {dw:?}");
    }
}

#[test]
fn lstm_networks() {
    networks::<f32>(&mut Rig::new(), Cell::Lstm);
}

#[test]
fn relu_networks() {
    networks::<f32>(&mut Rig::new(), Cell::Relu);
}

#[test]
#[ignore = "slow: every cell and type"]
fn whole_sweep_of_networks() {
    let rig = &mut Rig::new();
    for cell in [Cell::Tanh, Cell::Gru, Cell::Lstm, Cell::Relu] {
        networks::<f32>(rig, cell);
        networks::<half::f16>(rig, cell);
    }
}

/// A network with `width` inputs and as many units. It has too many weights for a difference in each, so each
/// gradient is checked along a random direction, in which every element counts.
fn wide_network(rig: &mut Rig, cell: Cell, width: usize) {
    // The step of the central difference. It must be small beside the inputs, and large beside the ε of `f64`.
    const STEP: f64 = 1e-7;
    let rnn = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(cell, width, width)).unwrap();
    // One layer, in one direction.
    let network = Network::new(&rnn, cell, [1, 1], UNEVEN);
    // Small enough that the gates do not saturate.
    let weights = rig.ordinary::<f32>(&[rnn.weights_len()]).map(|value| value / 16.0);
    let x = rig.ordinary::<f32>(&[5, width]);
    let dy = rig.ordinary::<f32>(&[5, width]);
    let zeros = Host::from_fn(&[1, 2, width], |_| 0.0);
    let on_host = |weights: &Host, x: &Host| network.on_host(&[weights, x, &zeros, &zeros].map(Host::clone));

    let device_weights = rig.buffer::<f32>(&weights);
    let device_x = rig.upload::<f32>(&x);
    let trace = rnn.forward_training(&device_weights, UNEVEN, &device_x, None).unwrap();
    let [y, h, _] = on_host(&weights, &x);
    for output in [trace.output(), &rnn.forward(&device_weights, UNEVEN, &device_x, None).unwrap()] {
        rig.check(("y", cell, width), &output.y, &y);
        rig.check(("h", cell, width), &output.last.h, &h);
    }

    let gradients = trace.backward(&rig.upload(&dy), None).unwrap();
    let dx = rig.download(&gradients.x);
    let dw = rig.stream.clone_dtoh(&gradients.weights).unwrap().into_iter().map(f64::from).collect();
    let dw = Host { dims: weights.dims.clone(), values: dw };
    // Compares the slope that `gradient` gives along a random direction with a central difference of `loss`.
    let mut check_slope = |name: &str, at: &Host, gradient: &Host, loss: &dyn Fn(&Host) -> f64| {
        let direction = rig.random(&at.dims);
        let moved = |step: f64| {
            let values = at.values.iter().zip(&direction.values).map(|(value, along)| value + step * along).collect();
            loss(&Host { dims: at.dims.clone(), values })
        };
        let expected = (moved(STEP) - moved(-STEP)) / (2.0 * STEP);
        let actual = gradient.dot(&direction);
        let allowed = f32::TOLERANCE * gradient.dot(gradient).sqrt();
        let is_close = actual.is_finite() && (actual - expected).abs() <= allowed;
        assert!(is_close, "{name} of {cell:?} at {width} has the slope {actual}, not {expected}");
    };
    check_slope("dx", &x, &dx, &|x| on_host(&weights, x)[0].dot(&dy));
    check_slope("dw", &weights, &dw, &|weights| on_host(weights, &x)[0].dot(&dy));

    // Row 3 is the second sequence's last step. A NaN in its input reaches all of that row, and nothing else.
    let poisoned = Host::from_fn(&x.dims, |at| if at == [3, width - 1] { f64::NAN } else { x.at(at) });
    let output = rnn.forward(&device_weights, UNEVEN, &rig.upload(&poisoned), None).unwrap();
    rig.expect(("y beside a NaN", cell), &output.y, |at| Expected {
        value: if at[0] == 3 { f64::NAN } else { y.at(at) },
        error: f32::TOLERANCE,
    });
}

#[test]
#[ignore = "slow: each width compiles kernels"]
fn whole_sweep_of_wide_networks() {
    let rig = &mut Rig::new();
    // On both sides of 32, 64 and 128.
    for width in [31, 33, 63, 66, 127, 130] {
        for cell in [Cell::Lstm, Cell::Gru, Cell::Tanh, Cell::Relu] {
            wide_network(rig, cell, width);
        }
    }
}
