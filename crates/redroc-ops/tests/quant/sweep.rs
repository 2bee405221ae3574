//! Tests products by unquantized and quantized matrices on awkward data: extreme scales, a large mean, constants, NaN
//! and infinities.
//!
//! Each element is compared with a dot product in `f64`, within a bound that follows from the magnitudes of its terms.
//! An element passes if it lies between the expected value less and plus its error, each rounded to the element type.
//! So even `Expected::exactly` allows that one rounding. An expected NaN or infinity must be matched.

use redroc_tests::samples::Expected;

use crate::dense::transposed;
use crate::quantized::Weights;
use crate::rig::sweep::{assert_each, rows_of, sum_of};
use crate::*;

// `dense_products` becomes a quick test of the first type at two lengths, and an ignored test of every type at more
// lengths.
sweep!(dense_products: bf16 f16 f32);

/// The terms of a dot product.
fn products(row: &[f64], column: &[f64]) -> Vec<f64> {
    row.iter().zip(column).map(|(x, w)| x * w).collect()
}

/// Makes each operand awkward in turn, with row-major and column-major weights.
fn dense_products<T: HostElement>(rig: &mut Rig, length: usize) {
    let x_shape = &[2, length];
    let w_shape = &[length, 8];
    let ordinary_x = rig.ordinary::<T>(x_shape);
    let ordinary_w = rig.ordinary::<T>(w_shape);
    let awkward_x = rig.awkward::<T>(x_shape).into_iter().map(|(name, x)| (name + " in x", x, ordinary_w.clone()));
    let awkward_w = rig.awkward::<T>(w_shape).into_iter().map(|(name, w)| (name + " in w", ordinary_x.clone(), w));
    for (name, x, w) in awkward_x.chain(awkward_w) {
        let rows = rows_of(&x);
        let columns = rows_of(&w.t().to_owned());
        for layout in [Layout::contiguous(w_shape).unwrap(), transposed(w_shape)] {
            let mut out = rig.output::<T>(&[2, 8]);
            matvec(&rig.stream, &rig.dense(&x).tensor(), &rig.place(&w, layout).tensor(), &mut out.tensor_mut())
                .unwrap();
            // `sum_of` expects the sum of some terms in any order. For each term it allows an error of the compute
            // type's epsilon (that of `f32`, or `f64` for an `f64` result) times the sum of the terms' magnitudes.
            assert_each(&name, &out.read(), |at| sum_of::<T>(&products(&rows[at[0]], &columns[at[1]])));
        }
    }
}

/// Expects a dot product with quantized weights. The input is rounded to bytes, which hold no infinity, so a row with
/// an infinity gives NaN, as in ggml.
fn quantized_product(row: &[f64], column: &[f64]) -> Expected {
    if !row.iter().all(|x| x.is_finite()) {
        return Expected::exactly(f64::NAN);
    }
    // Each 32 inputs are rounded to whole steps of 1/127 of their largest, so an input is off by up to 1/254 of that.
    // Their scale is an `f16`, and is off by up to 2⁻¹¹. A weight is a scaled code less an offset, and each of those
    // two may be as large as the largest of its 32 weights.
    let largest = |values: &[f64]| values.iter().fold(0.0, |most, value| value.abs().max(most));
    let blocks = row.chunks(32).zip(column.chunks(32));
    let size: f64 = blocks.map(|(inputs, weights)| 32.0 * largest(inputs) * largest(weights)).sum();
    Expected { value: products(row, column).iter().sum(), error: size * (1.0 / 254.0 + 1.0 / 2048.0) }
}

/// Multiplies each awkward row by five random columns of weights in `format`.
fn quantized_products(rig: &mut Rig, format: BlockFormat, length: usize) {
    // Random blocks on the GPU, with their decoded `values` on the host. `times` multiplies by their transpose, so each
    // stored row is a column of the product.
    let weights = Weights::new(rig, format, &[5, length]);
    let columns = rows_of(&weights.values);
    for (name, x) in rig.awkward::<f32>(&[1, length]) {
        let row = &rows_of(&x)[0];
        let out = weights.times::<f32, f32>(rig, &rig.dense(&x));
        assert_each((format, name), &out.read(), |at| quantized_product(row, &columns[at[1]]));
    }
}

#[test]
fn quantized_products_with_and_without_offsets() {
    let rig = &mut Rig::new(45);
    // Q4K subtracts an offset from each weight, and Q8_0 does not. 256 weights are one block of Q4K.
    for format in [BlockFormat::Q4K, BlockFormat::Q8_0] {
        quantized_products(rig, format, 256);
    }
}

#[test]
#[ignore = "slow: every format"]
fn whole_sweep_of_quantized_products() {
    let rig = &mut Rig::new(46);
    for &format in BlockFormat::ALL {
        for blocks in [1, 2, 5] {
            quantized_products(rig, format, blocks * format.weights());
        }
    }
}

/// Each of two rows is multiplied by both of two matrices (experts), and a NaN in one row must not reach the other. Row
/// r of the result is row r / 2 of `x` times expert `chosen[r]`.
#[test]
#[ignore = "slow: every length"]
fn whole_sweep_of_routed_products() {
    const OUTPUTS: usize = 8;
    let rig = &mut Rig::new(47);
    let chosen: [u32; 4] = [1, 0, 0, 1];
    let experts = rig.dense(&arr1(&chosen).into_dyn());
    let experts = experts.tensor();
    // The column, counted through all experts, that the result's element `at` is a product with.
    let column_of = |at: &[usize]| chosen[at[0]] as usize * OUTPUTS + at[1];
    let blank = ArrayD::<f32>::from_elem(&[4, OUTPUTS][..], UNWRITTEN as f32);

    // Unquantized experts, at lengths around 32, 64 and 128.
    for length in redroc_tests::awkward::ORDERS {
        let w = rig.ordinary::<f32>(&[2, length, OUTPUTS]);
        let columns = Vec::from_iter(w.lanes(Axis(1)).into_iter().map(|column| column.mapv(f64::from).to_vec()));
        for (name, x) in rig.awkward::<f32>(&[2, length]) {
            let rows = rows_of(&x);
            let [x, w, mut out] = [&x, &w, &blank].map(|values| rig.dense(values));
            matvec_routed(&rig.stream, &x.tensor(), &w.tensor(), Routes::new(&experts), &mut out.tensor_mut()).unwrap();
            assert_each(name, &out.read(), |at| sum_of::<f32>(&products(&rows[at[0] / 2], &columns[column_of(at)])));
        }
    }

    for format in [BlockFormat::Q4K, BlockFormat::Q8_0] {
        // Two quantized experts, each stored with one row of 256 weights for each output.
        let weights = Weights::new(rig, format, &[2, OUTPUTS, 256]);
        let columns = Vec::from_iter(weights.values.rows().into_iter().map(|column| column.mapv(f64::from).to_vec()));
        for (name, x) in rig.awkward::<f32>(&[2, 256]) {
            let rows = rows_of(&x);
            let [x, mut out] = [&x, &blank].map(|values| rig.dense(values));
            let routes = Routes::new(&experts);
            weights
                .with(|w| matvec_quantized_routed(&rig.stream, &x.tensor(), w, routes, &mut out.tensor_mut()))
                .unwrap();
            assert_each((format, name), &out.read(), |at| quantized_product(&rows[at[0] / 2], &columns[column_of(at)]));
        }
    }
}
