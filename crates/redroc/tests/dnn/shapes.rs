//! Tests MIOpen's routines with seeded arbitrary shapes. Right ones must match the host references of the other
//! modules, and wrong ones must be refused. Allocations are exact here, so a stray access is a fault.
//!
//! The `check` functions of the other modules run one routine forward and backward on random tensors, and compare both
//! with the host. LRN is local response normalisation, and CTC the connectionist temporal classification loss.
//!
//! The `Rig` uploads row-major `f64` tensors in its current `layout`, which starts as NCHW. Its `check` allows the
//! type's tolerance times the largest expected magnitude.

use rand::Rng;
use rand::seq::IndexedRandom;
use redroc::dnn::*;
use redroc::hip::HipSlice;
use redroc::{ErrorKind, Result};
use redroc_tests::isolated;

use crate::convolution::Case;
use crate::elementwise::check_softmax;
use crate::host::{Host, LAYOUTS, Rig, shape};
use crate::normalisation::{check_batch_norm, check_lrn};
use crate::pooling;

/// The variables of a child process whose buffers are neither cached nor rounded up.
const EXACT: &[(&str, &str)] = &[("REDROC_ALLOCATOR", "direct")];
/// The arbitrary N×C×H×W shape that the other modules use too, so that its kernels are compiled once.
const DIMS: &[usize] = &[2, 4, 3, 5];

/// Each round compiles kernels, so there are few. `REDROC_TEST_ROUNDS` asks for more.
fn rounds(usual: usize) -> usize {
    std::env::var("REDROC_TEST_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// Routines that are called together, forward and backward.
#[derive(Clone, Copy, Debug)]
enum Family {
    Activation,
    Softmax,
    Dropout,
    Pooling,
    Lrn,
    TensorOperations,
    BatchNorm,
    Convolution,
    Ctc,
    Rnn(Cell),
}

const FAMILIES: [Family; 12] = [
    Family::Activation,
    Family::Softmax,
    Family::Dropout,
    Family::Pooling,
    Family::Lrn,
    Family::TensorOperations,
    Family::BatchNorm,
    Family::Convolution,
    Family::Ctc,
    Family::Rnn(Cell::Relu),
    Family::Rnn(Cell::Lstm),
    Family::Rnn(Cell::Gru),
];

/// Makes arguments that are right, but for at most one size, rank or buffer length, which it *spoils*.
struct Spoiler<'a> {
    rig: &'a mut Rig,
    /// How many choices are left before the wrong one.
    countdown: usize,
    /// Whether the wrong choice has been made.
    spoiled: bool,
}

impl Spoiler<'_> {
    /// Counts one choice, and says whether it is the one to get wrong.
    fn is_due(&mut self) -> bool {
        // After the wrong choice the count wraps round, so no later choice is wrong.
        self.countdown = self.countdown.wrapping_sub(1);
        self.spoiled |= self.countdown == 0;
        self.countdown == 0
    }

    /// The right size, or a wrong one if that is due. It is never wrong by being 1, which some calls broadcast.
    fn size(&mut self, right: usize) -> usize {
        // Empty, one too large, one too small (or an arbitrary 7 where that would be 1 or 0), and two beyond
        // `i32::MAX`.
        let wrong = [0, right + 1, if right > 2 { right - 1 } else { 7 }, 1 << 31, usize::MAX];
        if self.is_due() { *wrong.choose(&mut self.rig.rng).unwrap() } else { right }
    }

    /// A buffer of `len` zeros, or of one fewer if that is due.
    fn buffer(&mut self, len: usize) -> Result<HipSlice<f32>> {
        let short = self.is_due();
        self.rig.stream.alloc_zeros(len - usize::from(short))
    }

    /// A tensor of zeros. Each size, the rank and the buffer's length count as one choice each.
    fn tensor(&mut self, dims: &[usize]) -> Result<Tensor<f32>> {
        let mut dims: Vec<_> = dims.iter().map(|&size| self.size(size)).collect();
        if self.is_due() {
            // One axis too many.
            dims.push(2);
        }
        let shape = Shape::new(&dims)?;
        Tensor::new(self.buffer(shape.len())?, shape)
    }

    /// Runs one family, forward and backward. Each size is tied to another, so any wrong one is an error.
    fn run(&mut self, family: Family) -> Result<()> {
        let dnn = self.rig.dnn.clone();
        let x = self.tensor(DIMS)?;
        let mut y = self.tensor(DIMS)?;
        // Not every family uses both `x` and `y`. This call compares their shapes, so a wrong size in either is caught.
        dnn.activation(Activation::Relu, &x, &mut y)?;
        let mut tensor = |dims: &[usize]| self.tensor(dims);
        match family {
            Family::Activation => {
                dnn.activation_backward(Activation::Relu, &x, &tensor(DIMS)?, &tensor(DIMS)?, &mut tensor(DIMS)?)
            }
            Family::Softmax => {
                dnn.softmax(Softmax::Along(1), &x, &mut tensor(DIMS)?)?;
                dnn.softmax_backward(Softmax::Along(1), &y, &tensor(DIMS)?, &mut tensor(DIMS)?)
            }
            Family::Dropout => {
                // The probability and the seed are arbitrary.
                let mask = dnn.dropout(0.5, 1, &x, &mut tensor(DIMS)?)?;
                dnn.dropout_backward(&mask, &tensor(DIMS)?, &mut tensor(DIMS)?)
            }
            Family::Pooling => {
                let pooling = Pooling::new(PoolingMode::Max, [3, 2]).stride([1, 2]).padding([1, 0]);
                let state = dnn.pooling_training(pooling, &x, &mut tensor(&[2, 4, 3, 2])?)?;
                dnn.pooling_backward(&state, &tensor(&[2, 4, 3, 2])?, &mut tensor(DIMS)?)
            }
            Family::Lrn => [LrnRegion::AcrossChannels, LrnRegion::WithinChannel].into_iter().try_for_each(|region| {
                let lrn = Lrn::new(region, 3).alpha(0.5).beta(0.75).k(2.0);
                let state = dnn.lrn_training(lrn, &x, &mut tensor(DIMS)?)?;
                dnn.lrn_backward(&state, &tensor(DIMS)?, &tensor(DIMS)?, &tensor(DIMS)?, &mut tensor(DIMS)?)
            }),
            Family::TensorOperations => {
                dnn.op_tensor(TensorOp::Add, (1.0, &tensor(DIMS)?), (1.0, &tensor(&[1, 4, 1, 1])?), (0.0, &mut y))?;
                dnn.bias_backward(&x, &mut tensor(&[1, 4, 1, 1])?)?;
                dnn.reduce(Reduction::Sum, &x, &mut tensor(&[1, 4, 1, 1])?)
            }
            Family::BatchNorm => {
                let norm = BatchNorm::default();
                // Each buffer has an element for each of the four channels of `DIMS`.
                let scale = self.buffer(4)?;
                let mut running = RunningStatistics { mean: self.buffer(4)?, variance: self.buffer(4)? };
                let state = dnn.batch_norm_training(norm, &x, (&scale, &self.buffer(4)?), &mut running, &mut y)?;
                dnn.batch_norm(norm, &x, (&self.buffer(4)?, &scale), &running, &mut self.tensor(DIMS)?)?;
                let gradients = (&mut self.buffer(4)?, &mut self.buffer(4)?);
                dnn.batch_norm_backward(&state, &x, &scale, &self.tensor(DIMS)?, &mut self.tensor(DIMS)?, gradients)
            }
            Family::Convolution => {
                let convolution = Convolution::new().padding([2, 0]).stride([1, 2]).dilation([2, 1]).groups(2);
                let w = Tensor::zeros(dnn.stream(), shape(&[6, 2, 3, 2]))?;
                dnn.convolution(convolution, &x, &w, &mut tensor(&[2, 6, 3, 2])?)?;
                dnn.convolution_backward_data(convolution, &w, &tensor(&[2, 6, 3, 2])?, &mut y)
            }
            Family::Ctc => {
                let targets =
                    [(&[1, 2][..], 4), (&[2, 2], 3), (&[1], 1)].map(|(labels, steps)| CtcTarget { labels, steps });
                // Steps × sequences × classes. Class 0 is the blank, and each sequence has one loss.
                let x = tensor(&[4, 3, 3])?;
                let mut dx = tensor(&[4, 3, 3])?;
                dnn.ctc_loss(&x, &targets, 0, &mut self.buffer(3)?, &mut dx)
            }
            Family::Rnn(cell) => {
                // 3 inputs and 2 units. A state is layers × sequences × units, and `x` and `dy` have a row for each of
                // the 2 + 2 + 1 sequence steps in `batches`.
                let rnn = Rnn::new(&dnn, RnnConfig::new(cell, 3, 2).layers(2))?;
                let c = if cell == Cell::Lstm { Some(tensor(&[2, 2, 2])?) } else { None };
                let state = Hidden { h: tensor(&[2, 2, 2])?, c };
                let x = tensor(&[5, 3])?;
                let dy = tensor(&[5, 2])?;
                let weights = self.buffer(rnn.weights_len())?;
                let batches = [2, 2, 1].map(|batch| self.size(batch));
                let trace = rnn.forward_training(&weights, &batches, &x, Some(&state))?;
                trace.backward(&dy, Some(&state)).map(drop)
            }
        }
    }
}

#[test]
fn one_wrong_size_or_short_buffer_is_always_refused() {
    isolated(EXACT, || {
        let rig = &mut Rig::new();
        for family in FAMILIES {
            // Each choice is spoiled in turn, until there is none left and the calls succeed.
            for countdown in 1.. {
                let mut spoiler = Spoiler { rig, countdown, spoiled: false };
                let result = spoiler.run(family);
                if !spoiler.spoiled {
                    result.unwrap();
                    break;
                }
                let kind = result.map_err(|error| error.kind());
                assert_eq!(kind, Err(ErrorKind::InvalidArgument), "family {family:?}, choice {countdown}");
            }
            rig.stream.synchronize().unwrap();
        }
    });
}

#[test]
fn any_settings_give_a_shape_or_an_error() {
    let rng = &mut Rig::new().rng;
    // Mostly small, and now and then a size at which some arithmetic overflows.
    let mut size = || match rng.random_range(0..16) {
        0 => *[0, 1 << 15, 1 << 30, (1 << 31) - 1, 1 << 31, usize::MAX].choose(rng).unwrap(),
        _ => rng.random_range(1..4),
    };
    let mut accepted = 0;
    for _ in 0..50_000 {
        let [padding, stride, dilation, extra] = [(); 4].map(|()| [size(), size()]);
        let x = Shape::new(&[(); 4].map(|()| size()));
        let w = Shape::new(&[(); 4].map(|()| size()));
        let groups = size();
        let (Ok(x), Ok(w)) = (x, w) else { continue };

        // The two calls whose results are ignored must only not panic.
        // `dilation` serves here as an arbitrary window.
        let _ = Pooling::new(PoolingMode::Max, dilation).stride(stride).padding(padding).output_shape(x);
        // A transposed convolution must lead to a shape from which the plain one leads back.
        let plain = Convolution::new().padding(padding).stride(stride).dilation(dilation).groups(groups);
        let _ = plain.output_shape(x, w);
        if let Ok(y) = plain.transposed(extra.map(|extra| extra.saturating_sub(1))).output_shape(x, w) {
            assert_eq!(plain.output_shape(y, w).unwrap(), x);
            accepted += 1;
        }
    }
    // Enough settings were valid for the round trip to mean something.
    // The 100, like the 50,000 tries, is arbitrary.
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn arbitrary_convolutions_are_right_and_stay_in_bounds() {
    isolated(EXACT, || {
        let rig = &mut Rig::new();
        let mut checked = 0;
        while checked < rounds(8) {
            // Two numbers, each of which is `least` or one more.
            let mut pair = |least| [(); 2].map(|()| rig.rng.random_range(least..least + 2));
            // The array has the least value of each setting.
            let [padding, stride, dilation, extra] = [0, 1, 1, 0].map(&mut pair);
            // `n` images of `h`×`w`. Each group has `c` channels and `k` filters of `r`×`s`.
            let [[groups, n], [c, k], [r, s], [h, w]] = [1, 1, 1, 2].map(&mut pair);
            // Every fourth convolution is transposed, with `extra` as its output padding.
            let transposed = (checked % 4 == 3).then_some(extra);
            let case = Case { padding, stride, dilation, groups, transposed };
            let x = [n, groups * if transposed.is_some() { k } else { c }, h, w];
            let w = [k * groups, c, r, s];
            if let Ok(y) = case.convolution().output_shape(shape(&x), shape(&w)) {
                // Channels come last in the second of every three, and first otherwise.
                rig.layout = LAYOUTS[checked % 3 % 2];
                case.check::<f32>(rig, &x, &w, y.dims());
                checked += 1;
            }
        }
    });
}

/// Calls `check` with the number of each round and an arbitrary N×C×H×W shape. The sizes reach past the tiles of
/// MIOpen's kernels.
fn for_arbitrary_shapes(check: impl Fn(&mut Rig, usize, [usize; 4])) {
    isolated(EXACT, || {
        let rig = &mut Rig::new();
        for round in 0..rounds(3) {
            let sizes_of_each_axis = [&[2, 3][..], &[1, 3, 4], &[1, 2, 5, 9, 18], &[1, 3, 8, 17, 35]];
            let dims = sizes_of_each_axis.map(|sizes| *sizes.choose(&mut rig.rng).unwrap());
            rig.layout = *LAYOUTS.choose(&mut rig.rng).unwrap();
            check(rig, round, dims);
        }
    });
}

#[test]
fn arbitrary_poolings_are_right_and_stay_in_bounds() {
    for_arbitrary_shapes(|rig, round, dims| {
        // Axes 2 and 3 are the height and width. A window fits its image, and the padding is at most half a window.
        let window = [2, 3].map(|axis| rig.rng.random_range(1..=dims[axis].min(4)));
        let stride = [(); 2].map(|()| rig.rng.random_range(1..=3));
        let padding = window.map(|size| rig.rng.random_range(0..=size / 2));
        let mode = pooling::MODES[round % 3];
        let y = Pooling::new(mode, window).stride(stride).padding(padding).output_shape(shape(&dims)).unwrap();
        pooling::check::<f32, 2>(rig, mode, [window, stride, padding], &dims, y.dims());
    });
}

#[test]
fn arbitrary_lrns_are_right_and_stay_in_bounds() {
    for_arbitrary_shapes(|rig, round, dims @ [_, c, h, w]| {
        // The two regions take turns, each with the largest window to try. The size is an odd number up to that.
        let (region, most) = [(LrnRegion::AcrossChannels, c), (LrnRegion::WithinChannel, h.min(w).min(5))][round % 2];
        let size = 2 * rig.rng.random_range(0..most.div_ceil(2)) + 1;
        check_lrn::<f32>(rig, region, size, &dims);
    });
}

#[test]
fn arbitrary_batch_norms_are_right_and_stay_in_bounds() {
    for_arbitrary_shapes(|rig, round, dims @ [_, c, h, w]| match round % 3 {
        2 => check_batch_norm::<f32>(rig, BatchNormMode::PerActivation, &dims, &[1, c, h, w]),
        _ => check_batch_norm::<f32>(rig, BatchNormMode::Spatial, &dims, &[1, c, 1, 1]),
    });
}

#[test]
fn arbitrary_softmaxes_are_right_and_stay_in_bounds() {
    // The axis counts down from the last, and every third round takes the logarithm.
    for_arbitrary_shapes(|rig, round, dims| check_softmax::<f32>(rig, 3 - round % 4, round % 3 == 0, &dims));
}

#[test]
fn arbitrary_tensor_operations_are_right_and_stay_in_bounds() {
    for_arbitrary_shapes(|rig, _, dims| {
        let broadcast_dims = dims.map(|size| if rig.rng.random() { size } else { 1 });
        let x = rig.random(&broadcast_dims);
        let y = rig.random(&dims);
        let bias = [1, dims[1], 1, 1];
        let mut device_y = rig.upload::<f32>(&y);
        let mut db = rig.output(&bias);
        rig.dnn.add(2.0, &rig.upload(&x), &mut device_y).unwrap();
        rig.dnn.scale(-0.5, &mut device_y).unwrap();
        rig.dnn.bias_backward(&device_y, &mut db).unwrap();
        // −0.5 · (y + 2x), where `at` broadcasts `x` along its axes of size 1.
        let expected = Host::from_fn(&dims, |at| -0.5 * y.at(at) - x.at(at));
        rig.check((dims, broadcast_dims), &device_y, &expected);
        rig.check(("db", dims), &db, &expected.reduce(&bias, |values| values.iter().sum()));
    });
}

/// The 300 channels, and the 9,900 elements of the whole sum, each outnumber a workgroup's 256 threads.
#[test]
fn long_axes_are_right_and_stay_in_bounds() {
    isolated(EXACT, || {
        let rig = &mut Rig::new();
        let x = rig.random(&[3, 300, 1, 11]);
        let bias = [1, 300, 1, 1];
        let mut device_x = rig.upload::<f32>(&x);
        let mut db = rig.output(&bias);
        let mut sum = rig.output(&[1; 4]);
        rig.dnn.bias_backward(&device_x, &mut db).unwrap();
        rig.dnn.reduce(Reduction::Sum, &device_x, &mut sum).unwrap();
        rig.dnn.add(1.0, &sum, &mut device_x).unwrap();
        let total: f64 = x.values.iter().sum();
        rig.check("db", &db, &x.reduce(&bias, |values| values.iter().sum()));
        rig.check("x and its sum", &device_x, &x.map(|x| x + total));
    });
}

#[test]
fn settings_far_larger_than_the_image_are_right_and_stay_in_bounds() {
    isolated(EXACT, || {
        let rig = &mut Rig::new();
        let case = Case { padding: [40, 1], stride: [40, 40], dilation: [40, 1], groups: 1, transposed: None };
        case.check::<f32>(rig, &[1, 2, 3, 3], &[2, 2, 2, 2], &[1, 2, 2, 1]);
        // A stride so large that only the first window fits. The three pairs are the window, stride and padding.
        for (mode, stride) in [(PoolingMode::Max, 1 << 20), (PoolingMode::AverageWithoutPadding, 1 << 30)] {
            pooling::check::<f32, 2>(rig, mode, [[2, 2], [stride; 2], [0, 0]], &[1, 2, 3, 3], &[1, 2, 1, 1]);
        }
    });
}
