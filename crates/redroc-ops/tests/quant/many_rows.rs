//! Tests the tiled kernel's products of many rows: by quantized weights, and by experts.
//!
//! The activations are [`exact_rows`], which neither rounding to bytes nor to `bf16` changes. So what error there is
//! comes from rounding each weight to `bf16`, on a GPU with matrix cores.

use half::{bf16, f16};
use redroc_ops::BlockFormat::*;

use super::quantized::{Weights, exact_rows};
use super::*;

/// The bound on a sum's error, relative to the root of the sum of its terms' squares. A weight's rounding is within
/// 2⁻⁸, and has a standard deviation of under 2⁻⁹.
const WEIGHT_ERROR: f64 = 0.01;

type Product = fn(&Multiplier, &Tensor, &Quantized, &mut TensorMut) -> redroc::Result<()>;

fn check<X: HostElement, Out: HostElement>(rig: &mut Rig, format: BlockFormat, sizes: [usize; 3]) {
    check_product::<X, Out>(rig, Multiplier::matmul_quantized, format, sizes);
}

fn check_product<X: HostElement, Out: HostElement>(
    rig: &mut Rig,
    product: Product,
    format: BlockFormat,
    [m, k, n]: [usize; 3],
) {
    let weights = Weights::new(rig, format, &[n, k]);
    let x = exact_rows::<X>(rig, m, k);
    let uploaded = rig.input(&x);
    let mut out = rig.output::<Out>(&[m, n]);
    let multiplier = Multiplier::new(rig.stream.clone());
    weights.with(|w| product(&multiplier, &uploaded.tensor(), w, &mut out.tensor_mut())).unwrap();

    let x = f64_matrix(x.view());
    let w = f64_matrix(weights.values.view()).reversed_axes();
    let bounds = x.pow2().dot(&w.pow2()).sqrt() * WEIGHT_ERROR;
    out.assert_within(&x.dot(&w).into_dyn(), &bounds.into_dyn(), (format, m, k, n));
}

#[test]
fn every_format_multiplies_many_rows() {
    let mut rig = Rig::new(40);
    for &format in BlockFormat::ALL {
        // Three blocks of 32 are no whole number of steps.
        let k = if format.weights() == 32 { 96 } else { 512 };
        check::<f32, f32>(&mut rig, format, [13, k, 37]);
    }
}

#[test]
fn any_sizes_and_types_multiply() {
    let mut rig = Rig::new(41);
    check::<f16, f16>(&mut rig, Q4_0, [30, 32, 70]);
    check::<bf16, bf16>(&mut rig, Q6K, [61, 256, 24]);
    // So long a k is split, and so many rows take several blocks.
    check::<f32, f32>(&mut rig, Q4K, [9, 2304, 19]);
    check::<f32, f32>(&mut rig, Q8_0, [300, 64, 9]);
    // These have a few rows, and nothing to add up.
    check::<f32, f32>(&mut rig, Q8_0, [5, 64, 9]);
    check::<f32, f32>(&mut rig, Q8_0, [20, 0, 9]);
}

/// Some GPUs dequantize so many weights for so many rows, and give them to a library. The host checks a few rows.
#[test]
fn many_rows_multiply_a_large_matrix() {
    let mut rig = Rig::new(45);
    let [repeats, k, n] = [130, 512, 2050];
    let weights = Weights::new(&mut rig, Q8_0, &[n, k]);
    let two_rows = exact_rows::<f32>(&mut rig, 2, k);
    let x = rig.stream.clone_htod(&two_rows.as_slice().unwrap().repeat(repeats)).unwrap();
    let x = Tensor::new(&x, Layout::contiguous(&[2 * repeats, k]).unwrap()).unwrap();
    let mut all = rig.stream.alloc_zeros::<f32>(2 * repeats * n).unwrap();
    let mut out = TensorMut::new(&mut all, Layout::contiguous(&[2 * repeats, n]).unwrap()).unwrap();
    weights.with(|w| Multiplier::new(rig.stream.clone()).matmul_quantized(&x, w, &mut out)).unwrap();

    let x = f64_matrix(two_rows.view());
    let w = f64_matrix(weights.values.view()).reversed_axes();
    let exact = x.dot(&w).into_dyn();
    let bounds = (x.pow2().dot(&w.pow2()).sqrt() * WEIGHT_ERROR).into_dyn();
    for pair in rig.stream.clone_dtoh(&all).unwrap().chunks(2 * n).step_by(43) {
        rig.dense(&ArrayD::from_shape_vec(&[2, n][..], pair.to_vec()).unwrap()).assert_within(&exact, &bounds, "");
    }
}

/// As `bf16` these weights have just over the 32 MiB of one strip.
#[test]
#[ignore = "slow; the full tier runs it"]
fn weights_are_dequantized_in_strips() {
    check_product::<f32, f32>(&mut Rig::new(46), Multiplier::__matmul_dequantized, Q8_0, [9, 2048, 8300]);
}

#[test]
fn what_is_not_finite_reaches_only_its_own_results() {
    let rig = Rig::new(42);
    // Two rows of one block. The second's scale is the NaN that has every bit set.
    let blocks = [[0x00, 0x3c], [0xff, 0x7f]].map(|scale: [u8; 2]| [&scale[..], &[1; 32]].concat()).concat();
    let blocks = rig.stream.clone_htod(&blocks).unwrap();
    let mut x = ArrayD::from_elem(&[9, 32][..], 127.0 * 2f32.powi(100));
    x[[4, 7]] = f32::INFINITY;
    let mut out = rig.dense(&ArrayD::<f32>::zeros(&[9, 2][..]));
    let w = Quantized::new(&blocks, Q8_0, &[2, 32]).unwrap();
    Multiplier::new(rig.stream.clone()).matmul_quantized(&rig.dense(&x).tensor(), &w, &mut out.tensor_mut()).unwrap();

    let mut exact = ArrayD::from_elem(&[9, 2][..], 32.0 * 127.0 * 2f64.powi(100));
    exact.index_axis_mut(Axis(0), 4).fill(f64::NAN);
    exact.index_axis_mut(Axis(1), 1).fill(f64::NAN);
    out.assert_within(&exact, &(&exact * 1e-6), "");
}

/// The experts, the rows of `x`, and the rows of the result for each of those. The last has so few that each is a
/// matrix-vector product.
const MIXTURES: [(u32, usize, usize); 4] = [(3, 20, 2), (7, 45, 1), (2, 50, 3), (5, 3, 2)];

#[test]
fn experts_multiply_their_own_rows() {
    let mut rig = Rig::new(43);
    let multiplier = Multiplier::new(rig.stream.clone());
    let [k, n] = [64, 21];
    for (round, (experts, rows, share)) in MIXTURES.into_iter().enumerate() {
        let is_ordered = round != 1;
        let mixture = Mixture::new(&mut rig, experts, (rows * share) as u32);
        let x = exact_rows::<f16>(&mut rig, rows, k);
        let uploaded = rig.input(&x);
        let x = f64_matrix(x.view());

        let w = rig.ordinary::<f16>(&[experts as usize, k, n]);
        let uploaded_w = rig.input(&w);
        let mut out = rig.output::<f16>(&[rows * share, n]);
        let product = |routes: Routes| {
            multiplier.matmul_routed(&uploaded.tensor(), &uploaded_w.tensor(), routes, &mut out.tensor_mut())
        };
        mixture.route(is_ordered, product).unwrap();
        let matrices = Vec::from_iter(w.outer_iter().map(f64_matrix));
        out.assert_near(&mixture.expected(is_ordered, x.view(), &matrices), 2.0 * f16::EPSILON.to_f64(), round);

        let weights = Weights::new(&mut rig, Q4_1, &[experts as usize, n, k]);
        let mut out = rig.output::<f32>(&[rows * share, n]);
        let product = |routes: Routes| {
            weights.with(|w| multiplier.matmul_quantized_routed(&uploaded.tensor(), w, routes, &mut out.tensor_mut()))
        };
        mixture.route(is_ordered, product).unwrap();
        let matrices = Vec::from_iter(weights.values.outer_iter().map(|w| f64_matrix(w).reversed_axes()));
        let squares = Vec::from_iter(matrices.iter().map(|w| w.pow2()));
        // The scales are within ±1, so their magnitudes bound their squares.
        let bounds = mixture.expected::<f64>(is_ordered, x.pow2().view(), &squares).abs().sqrt() * WEIGHT_ERROR;
        out.assert_within(&mixture.expected(is_ordered, x.view(), &matrices), &bounds, round);
    }
}

#[test]
fn a_route_out_of_range_is_reported_and_left_out() {
    let rig = Rig::new(44);
    let ones = |shape: &[usize]| rig.dense(&ArrayD::from_elem(shape, f16::ONE));
    // All other rows have the middle expert, so the first and the last have none.
    let mut experts = arr1(&[1u32; 40]).into_dyn();
    experts[[17]] = 3;
    let experts = rig.dense(&experts);
    let mut out = ones(&[40, 21]);
    let multiplier = Multiplier::new(rig.stream.clone());
    let [x, w] = [ones(&[40, 64]), ones(&[3, 64, 21])];
    multiplier.matmul_routed(&x.tensor(), &w.tensor(), Routes::new(&experts.tensor()), &mut out.tensor_mut()).unwrap();
    assert_refused(rig.stream.synchronize(), &["out of range"]);

    let mut expected = ArrayD::from_elem(&[40, 21][..], f16::from_f32(64.0));
    expected.index_axis_mut(Axis(0), 17).fill(f16::ONE);
    out.assert_near(&expected, 0.0, "");
}
