//! Tests `matmul` of GPU arrays against `ndarray`'s products of each pair of matrices.
//!
//! The left matrices are m × k, and the right ones k × n. Seeds, sizes and numbers of rounds are arbitrary unless a
//! comment explains them.

use ndarray::Ix2;

use crate::*;

/// `ndarray`'s product at each index of the broadcast batch.
fn expected(a: &ArrayD<f64>, b: &ArrayD<f64>, batch: &[usize], [m, k, n]: [usize; 3]) -> ArrayD<f64> {
    let [a, b] = [(a, [m, k]), (b, [k, n])].map(|(x, matrix)| x.broadcast([batch, &matrix].concat()).unwrap());
    let mut values = Vec::new();
    for index in ndarray::indices(batch) {
        let [a, b] = [&a, &b].map(|x| {
            let matrix = index.slice().iter().fold(x.view(), |x, &index| x.index_axis_move(Axis(0), index));
            matrix.into_dimensionality::<Ix2>().unwrap()
        });
        values.extend(a.dot(&b).iter());
    }
    ArrayD::from_shape_vec([batch, &[m, n]].concat(), values).unwrap()
}

fn batches_of_any_layout_are_multiplied<T: HostElement + Float>() {
    let mut rig = Rig::new(T::DTYPE as u64);
    // The batch axes of the left operand, of the right one, and of the result.
    let batches: [[&[usize]; 3]; 7] = [
        [&[], &[], &[]],
        [&[3], &[3], &[3]],
        [&[2, 2], &[], &[2, 2]],
        [&[1], &[3], &[3]],
        [&[2, 1], &[3], &[2, 3]],
        [&[2, 2], &[2, 2], &[2, 2]],
        [&[0], &[], &[0]],
    ];
    // `f32` goes through the table four times, with new sizes and layouts, and the other types once.
    for [left, right, batch] in batches.repeat(if size_of::<T>() == 4 { 4 } else { 1 }) {
        let [m, k, n] = [(); 3].map(|()| *[1, 2, 5, 8, 17].choose(&mut rig.rng).unwrap());
        let a = rig.ordinary::<T>(&[left, &[m, k]].concat());
        let b = rig.ordinary::<T>(&[right, &[k, n]].concat());
        let wanted = expected(&a.mapv(T::f64), &b.mapv(T::f64), batch, [m, k, n]).mapv(T::from_f64);
        // An allowance for the sums, which are in `f64` for `f64` and otherwise in `f32`. `T::EPSILON` is the relative
        // error of one rounding to `T`, which both results go through.
        // The allowance is a margin, not a derived bound: about 450 times the epsilon of `f64`, or 170 times that of
        // `f32`. It must cover a sum of up to 17 products that may cancel.
        let sum_error = if size_of::<T>() == 8 { 1e-13 } else { 2e-5 };
        // `rig.array` uploads with random strides. The tolerance is scaled by `1 + |wanted|`.
        assert_near(&rig.array(&a).matmul(&rig.array(&b)).unwrap(), &wanted, 2.0 * T::EPSILON + sum_error);
    }
}
for_types!(batches_of_any_layout_are_multiplied: f16 bf16 f32 f64);

#[test]
fn vectors_repeats_and_empty_sums_are_multiplied() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let a = ndarray::array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let u = ndarray::arr1(&[2.0, -1.0]);
    let v = ndarray::arr1(&[1.0, 0.5, 2.0]);
    let x = Array::from_ndarray(stream, &a)?;
    let left = Array::from_ndarray(stream, &u)?;
    let right = Array::from_ndarray(stream, &v)?;

    assert_same(&x.matmul(&right)?, &a.dot(&v));
    assert_same(&left.matmul(&x)?, &u.dot(&a));
    assert_same(&right.matmul(&right)?, &ndarray::arr0(v.dot(&v)));
    assert_same(&x.matmul(&right.broadcast([3, 3])?)?, &a.dot(&v.broadcast([3, 3]).unwrap()));
    // With an inner length of 0, each result is a sum of no terms.
    let none = x.slice(s![.., ..0])?;
    assert_same(&none.matmul(&none.t())?, &ndarray::Array2::zeros([2, 2]));
    Ok(())
}

#[test]
fn transposed_and_padded_views_are_not_copied() {
    // `matmul` reads an operand in place if its rows or its columns have a stride of 1 and do not overlap, and no axis
    // runs backwards. A copy would load one of `redroc-ops`'s kernels, which `kernel_stats` counts for the whole
    // process. `isolated` runs this in a child process, where no other test adds to the count.
    redroc_tests::isolated(&[], || {
        let mut rig = Rig::new(1);
        let a = rig.ordinary::<f32>(&[2, 5, 6]);
        let x = Array::from_ndarray(&rig.stream, &a).unwrap();
        // Some of the columns, so there is a gap after each row. rocBLAS reads five by its leading dimension. Three
        // make a thin product, whose one kernel is the matrix-vector product.
        for (columns, kernels) in [(5, 0), (3, 1)] {
            let part = x.slice(s![.., 1.., ..columns]).unwrap();
            let product = part.permute([0, 2, 1]).unwrap().matmul(&part).unwrap();
            let stats = redroc_ops::kernel_stats();
            assert_eq!(stats.compiled + stats.cached, kernels);

            let part = a.slice(s![.., 1.., ..columns]).mapv(f64::from).into_dyn();
            let wanted = expected(&part.clone().permuted_axes(vec![0, 2, 1]), &part, &[2], [columns, 4, columns]);
            // A margin for sums of four products in `f32`.
            assert_near(&product, &wanted.mapv(|x| x as f32), 1e-5);
        }
    });
}

#[test]
fn shapes_that_do_not_multiply_are_named() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let product = |a: &[usize], b: &[usize]| Array::<f32>::zeros(stream, a)?.matmul(&Array::zeros(stream, b)?);
    assert_refused(product(&[2, 3], &[4, 5]), &["[2, 3]", "[4, 5]", "inner"]);
    assert_refused(product(&[2, 1, 1], &[3, 1, 1]), &["[2, 1, 1]", "[3, 1, 1]", "batches"]);
    assert_refused(product(&[], &[1]), &["[]", "[1]", "one axis"]);
    Ok(())
}
