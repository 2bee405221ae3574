//! Tests rotary position embeddings (`rope`) against a rotation of each pair of elements on the host. The last axis
//! holds the pairs.

use crate::*;

fn pairs_are_turned<T: HostElement>() {
    let mut rig = Rig::new(8);
    for round in 0..48 {
        let pairing = [Pairing::Halves, Pairing::Neighbours][round % 2];
        let contiguous = round % 3 == 0;
        let ndim = rig.rng.random_range(0..4);
        // 8 and 32 pairs allow 16-byte accesses in every type. 1 and 3 never do.
        let pairs = [1, 3, 8, 32][rig.rng.random_range(0..4)];
        // The leading axes, which make at most 60 rows.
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
        // `dense` uploads contiguously, and `input` with random strides.
        let [x, cos, sin, mut out] = [&values, &tables[0], &tables[1], &blank]
            .map(|values| if contiguous { rig.dense(values) } else { rig.input(values) });
        rope(&rig.stream, &x.tensor(), [&cos.tensor(), &sin.tensor()], pairing, &mut out.tensor_mut()).unwrap();
        // Each element must be within `tolerance·(1 + |expected|)`, and NaN matches NaN. The gaps between the elements
        // in the buffer must be unchanged too. `tolerance(n)` allows for rounding the result, and for a sum of n terms
        // within ±16 in at least `f32`. The inputs are within ±4.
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
