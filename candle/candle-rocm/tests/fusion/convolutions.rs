//! Runs convolutions with what networks put around them, and compares them with the CPU's `f64`. On the emulator, it
//! counts their launches.

use candle_nn::{BatchNorm, GroupNorm, Module, ModuleT};
use candle_rocm::{DType, Result, Tensor, Var};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use redroc_tests::{Child, KernelCounts};

use crate::gpu;
use crate::patterns::{agrees, sample};

const CHANNELS: usize = 16;

/// A convolution, a batch norm, the input added back, and an activation.
fn residual_block([x, weight, statistics]: [Tensor; 3]) -> Result<Tensor> {
    let [mean, deviation, scale, bias] = [0, 1, 2, 3].map(|row| statistics.get(row).unwrap());
    let norm = BatchNorm::new(CHANNELS, mean, deviation, scale, bias, 1e-3)?;
    (norm.forward_t(&x.conv2d(&weight, 1, 1, 1, 1)?, false)? + x)?.relu()
}

/// With over 65,536 elements the images count as large, and other rules apply to them.
fn block_operands(side: usize) -> [Tensor; 3] {
    let statistics = sample(&[4, CHANNELS]).affine(0.5, 1.0).unwrap();
    [sample(&[2, CHANNELS, side, side]), (sample(&[CHANNELS, CHANNELS, 3, 3]) / 12.0).unwrap(), statistics]
}

fn group_norm_and_silu([x, parameters]: [Tensor; 2]) -> Result<Tensor> {
    GroupNorm::new(parameters.get(0)?, parameters.get(1)?, 64, 32, 1e-5)?.forward(&x)?.silu()
}

/// The mean is far from 0, which a variance must not suffer from.
fn group_norm_operands() -> [Tensor; 2] {
    [(sample(&[2, 64, 24, 24]) + 5.0).unwrap(), sample(&[2, 64])]
}

#[test]
fn norms_and_activations_follow_a_convolution() {
    agrees(DType::F32, block_operands(7), 32.0, residual_block);
    agrees(DType::F16, block_operands(48), 8.0, residual_block);
    agrees(DType::F16, group_norm_operands(), 8.0, group_norm_and_silu);
}

#[test]
fn groups_of_any_size_are_right() {
    // The seed is arbitrary.
    let rng = &mut SmallRng::seed_from_u64(1);
    // The batch, the groups, and each group's channels and filters. Sixty groups are more values than wait for a
    // launch.
    for [batch, groups, channels, filters] in
        [[2, 60, 1, 1], [1, 5, 1, 1], [1, 3, 1, 2], [2, 2, 8, 5], [3, 4, 3, 1], [2, 1, 5, 1]]
    {
        // The second leaves one position.
        for [side, padding] in [[rng.random_range(4..9), 1], [3, 0]] {
            let stride = *[1, 2].choose(rng).unwrap();
            let x = sample(&[batch, groups * channels, side, side]);
            let weight = sample(&[groups * filters, channels, 3, 3]);
            agrees(DType::F32, [x, weight], 16.0, |[x, weight]| x.conv2d(&weight, padding, stride, 1, groups)?.tanh());
        }
    }
    let operands = [sample(&[2, 6, 19]), sample(&[6, 1, 4])];
    agrees(DType::BF16, operands, 4.0, |[x, weight]| x.conv1d(&weight, 3, 1, 1, 6)?.narrow(2, 0, 19)?.silu());
}

#[test]
fn parts_that_are_no_groups_are_not_taken_for_them() {
    let operands = || [sample(&[2, 6, 5, 5]), sample(&[6, 2, 3, 3])];
    // The first channel and the first filter of each of three parts.
    for firsts in
        [[[0, 0], [4, 4], [2, 2]], [[0, 0], [0, 2], [0, 4]], [[0, 0], [2, 2], [3, 4]], [[0, 0], [2, 0], [4, 0]]]
    {
        agrees(DType::F32, operands(), 16.0, |[x, weight]| {
            let part = |[channel, filter]: [usize; 2]| {
                x.narrow(1, channel, 2)?.conv2d(&weight.narrow(0, filter, 2)?, 1, 1, 1, 1)
            };
            Tensor::cat(&firsts.into_iter().map(part).collect::<Result<Vec<_>>>()?, 1)
        });
    }
    // These are groups, but are joined along the batch and along the height.
    for axis in [0, 2] {
        agrees(DType::F32, operands(), 16.0, |[x, weight]| {
            let part = |first: usize| x.narrow(1, first, 2)?.conv2d(&weight.narrow(0, first, 2)?, 1, 1, 1, 1);
            Tensor::cat(&[part(0)?, part(2)?, part(4)?], axis)
        });
    }
}

#[test]
fn results_on_the_way_stay_readable_and_gradients_pass() {
    agrees(DType::F32, block_operands(7), 32.0, |[x, weight, _]| {
        let convolved = x.conv2d(&weight, 1, 1, 1, 1)?;
        let activated = convolved.silu()?;
        let transposed = convolved.transpose(2, 3)?.contiguous()?;
        Tensor::cat(&[&activated.sqr()?, &transposed, &activated, &convolved.mean_keepdim(2)?], 2)
    });
    agrees(DType::F32, block_operands(7), 64.0, |[x, weight, statistics]| {
        let [x, weight] = [Var::from_tensor(&x)?, Var::from_tensor(&weight)?];
        let gradients = residual_block([(*x).clone(), (*weight).clone(), statistics])?.sqr()?.sum_all()?.backward()?;
        Tensor::cat(&[&x, &weight].map(|variable| gradients.get(variable).unwrap().flatten_all().unwrap()), 0)
    });
}

#[test]
fn an_image_may_be_broadcast_to_more_bytes_than_an_address_has() {
    let one = Tensor::ones((1, 1, 1, 1), DType::F32, &gpu()).unwrap();
    let image = one.broadcast_as((1, 1, 1 << 31, 1 << 31)).unwrap();
    let result = image.conv2d(&one, 0, 1 << 30, 1, 1).unwrap();
    assert_eq!(result.flatten_all().unwrap().to_vec1::<f32>().unwrap(), [1.0; 4]);
}

/// The kernels that run a layer in `f16`, or `None` in a child process.
fn kernels_of<const N: usize>(
    name: &str,
    operands: [Tensor; N],
    layer: impl Fn([Tensor; N]) -> Result<Tensor>,
) -> Option<Vec<KernelCounts>> {
    Child::new(name).count(|| {
        let device = gpu();
        let _result = layer(operands.map(|x| x.to_dtype(DType::F16).unwrap().to_device(&device).unwrap())).unwrap();
        device.synchronize().unwrap();
    })
}

#[test]
fn emulated_layers_make_few_launches_and_move_few_bytes() {
    let launches = |kernels: &[KernelCounts]| kernels.iter().map(|kernel| kernel.launches).sum::<u64>();
    let depthwise = [sample(&[2, 320, 8, 8]), sample(&[320, 1, 3, 3])];
    if let Some(kernels) = kernels_of("depthwise", depthwise, |[x, weight]| x.conv2d(&weight, 1, 1, 1, 320)) {
        assert_eq!(launches(&kernels), 1, "{kernels:#?}");
    }
    // Two put the channels of the images and of the filters last, and one may take the root of the variances.
    if let Some(kernels) = kernels_of("block", block_operands(48), residual_block) {
        assert!(launches(&kernels) <= 4, "{kernels:#?}");
    }
    // The images are read for the mean, for the variance and for the result, which is written.
    let operands = group_norm_operands();
    let image_bytes = 2 * operands[0].elem_count() as u64;
    if let Some(kernels) = kernels_of("group norm", operands, group_norm_and_silu) {
        let bytes: u64 = kernels.iter().map(|kernel| kernel.bytes_moved).sum();
        assert!(launches(&kernels) <= 5 && bytes < 6 * image_bytes, "{bytes} of {image_bytes}: {kernels:#?}");
    }
}
