//! Times a step of training: the forward and backward passes of a multi-layer perceptron, and AdamW's update.
//!
//! Most of its operations are small and elementwise. `pytorch.py` times the same step.

use candle_core::{DType, Module, Result, Tensor};
use candle_nn::{AdamW, Linear, Optimizer, VarBuilder, VarMap};

use crate::{Bench, record};

const NAME: &str = "training/adamw";
// `pytorch.py` has the same numbers.
const LAYERS: usize = 8;
const WIDTH: usize = 1024;
const BATCH: usize = 512;
const LEARNING_RATE: f64 = 1e-4;
const STEPS_PER_RUN: usize = 3;
const RUNS: usize = 5;

/// With `--tiny`, the width and the batch are divided by this.
const TINY_DIVISOR: usize = 64;

/// Takes the measurement if the filters ask for it, and returns the number of measurements.
pub fn run(bench: &Bench) -> Result<usize> {
    if !bench.wants(NAME) {
        return Ok(0);
    }
    let divisor = if bench.tiny { TINY_DIVISOR } else { 1 };
    let width = WIDTH / divisor;
    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &bench.device);
    let layers: Vec<Linear> =
        (0..LAYERS).map(|layer| candle_nn::linear(width, width, builder.pp(layer))).collect::<Result<_>>()?;
    let mut optimiser = AdamW::new_lr(variables.all_vars(), LEARNING_RATE)?;
    let x = Tensor::randn(0f32, 1.0, (BATCH / divisor, width), &bench.device)?;

    let mut train = || {
        for _ in 0..STEPS_PER_RUN {
            let y = layers.iter().try_fold(x.clone(), |x, layer| layer.forward(&x)?.gelu())?;
            optimiser.backward_step(&y.sqr()?.mean_all()?)?;
        }
        Ok(())
    };
    // The first run only warms up.
    train()?;
    let seconds = bench.median_seconds(RUNS, train)?;
    // The weights are not seeded, so there is no result to compare.
    record::print_figure(NAME, STEPS_PER_RUN as f64 / seconds, "steps/s");
    Ok(1)
}
