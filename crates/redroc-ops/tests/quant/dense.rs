//! Tests `matvec` and `matvec_routed` on unquantized weights, against `ndarray`'s products in `f64`. `x` is m × k, and
//! the weights are k × n.

use half::{bf16, f16};

use super::*;

/// A layout whose matrices are column-major: contiguous along the last axis but one.
pub fn transposed(shape: &[usize]) -> Layout {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    let last = shape.len() - 1;
    order.swap(last - 1, last);
    // Lay out the shape with its last two axes swapped, and then swap them back, which keeps their strides.
    let swapped: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
    Layout::contiguous(&swapped).unwrap().permute(&order).unwrap()
}

/// Multiplies a batch `x` by `w`, and compares with the host. `w` has one matrix, or one for each of `x`'s.
fn check_product<T: HostElement>(rig: &Rig, x: Uploaded<T>, w: Uploaded<T>, mut out: Uploaded<T>) {
    matvec(&rig.stream, &x.tensor(), &w.tensor(), &mut out.tensor_mut()).unwrap();

    let rows = x.read();
    let matrices = w.read();
    // This download only supplies an array of the right shape. The loop overwrites every element.
    let mut expected = out.read();
    for (i, mut product) in expected.outer_iter_mut().enumerate() {
        // The remainder is 0 if the batch shares one matrix, and otherwise `i`.
        let matrix = matrices.index_axis(Axis(0), i % matrices.shape()[0]);
        product.assign(&f64_matrix(rows.index_axis(Axis(0), i)).dot(&f64_matrix(matrix)).mapv(T::from_f64));
    }

    // Each element must be within `tolerance·(1 + |expected|)`. The tolerance is the result's own rounding
    // (`T::EPSILON`), and an allowance for thousands of terms summed in `f32`. The 2 counts a rounding on the GPU and
    // one on the host. 5e-4 is a margin, not a derived bound, and must cover 9,000 products of inputs within ±4.
    out.assert_near(&expected, 2.0 * T::EPSILON + 5e-4, (&x.layout, &w.layout));
}

/// Checks contiguous operands whose lengths suit 16-byte loads, for each number of rows m, with row-major and
/// column-major weights.
fn check_aligned<T: HostElement>(rows: &[usize]) {
    let mut rig = Rig::new(1);
    // The layout of threads follows from k and n. The comments count elements as 16-bit floats, 8 to a load.
    // - k = 2048: long columns of weights.
    // - k = 64: a batch of three small matrices.
    // - k = 8: each column is a single load.
    // - k = 9000: very long columns, and each row of weights is a single load.
    // - k = 136: both k and n are one load past a power of two.
    for (batch, k, n) in [(1, 2048, 24), (3, 64, 40), (2, 8, 520), (1, 9000, 8), (2, 136, 264)] {
        for (&m, is_column_major) in rows.iter().flat_map(|m| [(m, true), (m, false)]) {
            // With several rows, the whole batch shares one matrix.
            let shape = [if m == 1 { batch } else { 1 }, k, n];
            let layout = if is_column_major { transposed(&shape) } else { Layout::contiguous(&shape).unwrap() };
            let x = rig.ordinary::<T>(&[batch, m, k]);
            let w = rig.ordinary(&shape);
            let out = rig.output(&[batch, m, n]);
            check_product(&rig, rig.dense(&x), rig.place(&w, layout), out);
        }
    }
}

#[test]
fn aligned_matrices_multiply_in_both_orientations() {
    // The arguments are values of m. An `x` of one row has a kernel of its own. Otherwise the kernel multiplies four
    // rows in each pass over the weights, so 2 rows are a partial pass, and 7 are a whole and a partial one.
    check_aligned::<bf16>(&[1, 2, 7]);
    check_aligned::<f16>(&[1]);
    check_aligned::<f32>(&[1]);
}

#[test]
fn any_strides_and_lengths_will_do() {
    let mut rig = Rig::new(2);
    for _ in 0..60 {
        // `batch` is drawn from the first list, and `m` from the second.
        let [batch, m] = [[1, 2, 3, 3], [0, 1, 3, 5]].map(|lengths| *lengths.choose(&mut rig.rng).unwrap());
        // Two random lengths whose product is at most 3,000. Either may be 0.
        let [k, n] = rig.shape(2, 3000)[..] else { unreachable!() };
        // Half the time each product of the batch has its own matrix. Otherwise one matrix is broadcast to all.
        let matrices = if rig.rng.random() { batch } else { 1 };
        let x = rig.ordinary::<bf16>(&[batch, m, k]);
        let w = rig.ordinary(&[matrices, k, n]);
        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
        let x = rig.input(&x);
        let w = rig.input(&w);
        let out = rig.output(&[batch, m, n]);
        check_product(&rig, x, w, out);
    }
}

/// A routed product has several matrices of weights, the *experts*, and one *slot* of work for each row of the result.
/// Slot s computes `out[r] = scale · x[r / slots_per_row] · w[expert of slot s]`.
///
/// `Mixture` draws each slot's expert, a permutation `order` and a scale for each result row. With
/// `ordered_and_scaled`, r is `order[s]` and the scale is that of row r. Without it, r is s and the scale is 1.
#[test]
fn each_row_takes_its_expert() {
    let mut rig = Rig::new(3);
    for (ordered_and_scaled, slots_per_row) in [(false, 2), (true, 1), (true, 3)] {
        // Five rows, and four experts of 72 × 37.
        let x = rig.ordinary::<bf16>(&[5, 72]);
        let w = rig.ordinary::<bf16>(&[4, 72, 37]);
        let mixture = Mixture::new(&mut rig, 4, 5 * slots_per_row);
        let mut out = rig.output::<bf16>(&[5 * slots_per_row as usize, 37]);

        let rows = rig.dense(&x);
        let matrices = rig.place(&w, transposed(w.shape()));
        mixture
            .route(ordered_and_scaled, |routes| {
                matvec_routed(&rig.stream, &rows.tensor(), &matrices.tensor(), routes, &mut out.tensor_mut())
            })
            .unwrap();

        let experts: Vec<_> = w.outer_iter().map(f64_matrix).collect();
        // The tolerance is two roundings of bf16, each of about 2⁻⁸: one on the GPU and one on the host.
        out.assert_near(
            &mixture.expected(ordered_and_scaled, f64_matrix(x.view()).view(), &experts),
            8e-3,
            (ordered_and_scaled, slots_per_row),
        );
    }
}

#[test]
fn an_expert_out_of_range_is_reported() {
    let mut rig = Rig::new(4);
    let x = rig.ordinary::<bf16>(&[1, 8]);
    let w = rig.ordinary::<bf16>(&[2, 8, 3]);
    let x = rig.dense(&x);
    let w = rig.place(&w, transposed(w.shape()));
    let mut out = rig.output::<bf16>(&[1, 3]);
    // Expert 2 is one past the last. The launch succeeds, and the kernel reports the bad index at the next
    // synchronisation. The result must still hold the marker that `output` filled it with, `UNWRITTEN`.
    let experts = rig.dense(&arr1(&[2u32]).into_dyn());
    matvec_routed(&rig.stream, &x.tensor(), &w.tensor(), Routes::new(&experts.tensor()), &mut out.tensor_mut())
        .unwrap();
    assert!(rig.stream.synchronize().unwrap_err().to_string().contains("out of range"));
    assert!(out.read().iter().all(|x| x.f64() == UNWRITTEN as f64));
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let mut rig = Rig::new(5);
    // Multiplies tensors of the given shapes. Their values do not matter, so `output` makes the inputs too.
    let mut product = |x: &[usize], w: &[usize], out: &[usize]| {
        let x = rig.output::<f32>(x);
        let w = rig.output::<f32>(w);
        let mut out = rig.output::<f32>(out);
        matvec(&rig.stream, &x.tensor(), &w.tensor(), &mut out.tensor_mut())
    };
    // `x` has only one axis.
    assert_refused(product(&[4], &[4, 2], &[1, 2]), &["not a matrix's"]);
    // k is 4 in `x`, but 3 in `w`.
    assert_refused(product(&[1, 4], &[3, 2], &[1, 2]), &["have no product"]);
    // m is 1 in `x`, but 2 in `out`.
    assert_refused(product(&[1, 4], &[4, 2], &[2, 2]), &["`out` has 2"]);
    // The batch is 3 in `x`, but 2 in `out`.
    assert_refused(product(&[3, 1, 4], &[4, 2], &[2, 1, 2]), &["cannot be broadcast"]);
    // The kernels do not take `f64`.
    let x = rig.output::<f64>(&[1, 1]);
    let mut out = rig.output::<f64>(&[1, 1]);
    assert_refused(matvec(&rig.stream, &x.tensor(), &x.tensor(), &mut out.tensor_mut()), &["f16, bf16 or f32"]);
}
