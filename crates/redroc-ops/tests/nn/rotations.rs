//! These are tests of `redroc-ops`, a library of tensor operations on the GPU.
//!
//! Rotary position embeddings (`rope`), against a rotation of each pair of elements on the host.
//!
//! The last axis holds the pairs. `Rig` holds a stream and a random generator, whose seed (the argument of `Rig::new`)
//! is arbitrary. `shape(ndim, n)` draws a shape of at most n elements, and `ordinary` draws floats within ±4 or
//! integers within ±100. `input` uploads values with random strides, and `dense` contiguously. `output` makes a tensor
//! with random strides, filled with a marker value. `tolerance(n)` allows for a sum of n products.
//!
//! `for_types!` makes a test of a generic function for each listed type. `assert_refused` expects an error whose text
//! has the given parts. Sizes and numbers of rounds are arbitrary unless a comment explains them.
//!
//! `assert_near(expected, tolerance, label)` downloads a tensor, and wants the same shape and each element within
//! `tolerance·(1 + |expected|)`. A tolerance of 0 means equal, though −0 matches 0. NaN matches NaN, and an infinity
//! only itself. It also asserts that the gaps between the tensor's elements in its buffer are unchanged. `tolerance(n)`
//! is two roundings to the element type, plus 16·n roundings of the sum's type, which is at least `f32`. A rounding is
//! a relative error of half the type's machine epsilon, and 16 is the largest product of two values within ±4.

use crate::*;

fn pairs_are_turned<T: HostElement>() {
    let mut rig = Rig::new(8);
    for round in 0..48 {
        let pairing = [Pairing::Halves, Pairing::Neighbours][round % 2];
        let contiguous = round % 3 == 0;
        let ndim = rig.rng.random_range(0..4);
        // 8 and 32 pairs allow 16-byte accesses in every type. 1 and 3 never do.
        let pairs = [1, 3, 8, 32][rig.rng.random_range(0..4)];
        let rows = rig.shape(ndim, 60);
        let shape = [&rows[..], &[2 * pairs]].concat();
        let pairs_shape = [&rows[..], &[pairs]].concat();
        let values = rig.ordinary::<T>(&shape);
        // The tables of cosines and sines. Each broadcasts: it may lack leading axes, and have length 1 in others.
        let tables = [0, 1].map(|_| {
            let shared = Vec::from_iter(rows.iter().map(|&len| if rig.rng.random() { len } else { 1 }).chain([pairs]));
            let first = rig.rng.random_range(0..=ndim);
            rig.ordinary::<T>(&shared[first..])
        });
        let [cos, sin] = tables.each_ref().map(|table| table.broadcast(&pairs_shape[..]).unwrap());

        let mut expected = values.clone();
        for (index, cosine) in cos.indexed_iter() {
            let cosine = cosine.f64();
            let sine = sin[&index].f64();

            // `ndim` counts only the leading axes, so axis `ndim` is the last one, which holds the pairs.
            let pair = index[ndim];
            let mut first = index.clone();
            let mut second = index.clone();
            (first[ndim], second[ndim]) =
                if pairing == Pairing::Halves { (pair, pair + pairs) } else { (2 * pair, 2 * pair + 1) };

            let a = values[&first].f64();
            let b = values[&second].f64();
            expected[first] = T::from_f64(a * cosine - b * sine);
            expected[second] = T::from_f64(a * sine + b * cosine);
        }

        // `UNWRITTEN` is a marker value, which shows an element that the kernel misses.
        let blank = ArrayD::from_elem(&shape[..], T::from_i64(UNWRITTEN));
        let [x, cos, sin, mut out] = [&values, &tables[0], &tables[1], &blank]
            .map(|values| if contiguous { rig.dense(values) } else { rig.input(values) });
        rope(&rig.stream, &x.tensor(), [&cos.tensor(), &sin.tensor()], pairing, &mut out.tensor_mut()).unwrap();
        out.assert_near(&expected, tolerance::<T>(2), (pairing, &x.layout, &cos.layout, &sin.layout));
    }
}
for_types!(pairs_are_turned: f16 bf16 f32 f64);

#[test]
fn unsuitable_rows_and_tables_are_refused() {
    let mut rig = Rig::new(0);
    let [x, table, mut out] = [[2, 6], [2, 3], [2, 6]].map(|shape| rig.output::<f32>(&shape));
    let integers = rig.output::<i32>(&[2, 3]);
    let x = &x.tensor();
    let table = &table.tensor();
    let integers = &integers.tensor();
    let out = &mut out.tensor_mut();

    let mut rotate = |x, tables| rope(&rig.stream, x, tables, Pairing::Halves, out);
    assert_refused(rotate(integers, [table, table]), &["floats", "i32"]);
    assert_refused(rotate(table, [table, table]), &["pairs", "[2, 3]"]);
    assert_refused(rotate(x, [table, integers]), &["`sin`", "i32"]);
    assert_refused(rotate(x, [x, table]), &["[2, 6]", "broadcast"]);
}
