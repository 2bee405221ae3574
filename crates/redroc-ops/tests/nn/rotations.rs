//! Rotary position embeddings.

use crate::*;

fn pairs_are_turned<T: Host>() {
    let mut rig = Rig::new(8);
    for round in 0..48 {
        let pairing = [Pairing::Halves, Pairing::Neighbours][round % 2];
        let plain = round % 3 == 0;
        let ndim = rig.rng.random_range(0..4);
        let pairs = [1, 3, 8, 32][rig.rng.random_range(0..4)];
        let rows = rig.shape(ndim, 60);
        let shape = [&rows[..], &[2 * pairs]].concat();
        let halved = [&rows[..], &[pairs]].concat();
        let values = rig.tame::<T>(&shape);
        let tables = [0, 1].map(|_| {
            let shared = Vec::from_iter(rows.iter().map(|&len| if rig.rng.random() { len } else { 1 }).chain([pairs]));
            let first = rig.rng.random_range(0..=ndim);
            rig.tame::<T>(&shared[first..])
        });
        let [cos, sin] = tables.each_ref().map(|table| table.broadcast(&halved[..]).unwrap());

        let mut expected = values.clone();
        for (index, c) in cos.indexed_iter() {
            let s = sin[&index].f64();
            let mut first = index.clone();
            let mut second = index.clone();
            let i = index[ndim];
            (first[ndim], second[ndim]) = if pairing == Pairing::Halves { (i, i + pairs) } else { (2 * i, 2 * i + 1) };
            let a = values[&first].f64();
            let b = values[&second].f64();
            (expected[first], expected[second]) = (T::from_f64(a * c.f64() - b * s), T::from_f64(a * s + b * c.f64()));
        }

        let blank = ArrayD::from_elem(&shape[..], T::from_i64(77));
        let [x, cos, sin, mut out] = [&values, &tables[0], &tables[1], &blank]
            .map(|values| if plain { rig.dense(values) } else { rig.input(values) });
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
    let mut turn = |x, tables| rope(&rig.stream, x, tables, Pairing::Halves, out);
    assert_refused(turn(integers, [table, table]), &["floats", "i32"]);
    assert_refused(turn(table, [table, table]), &["pairs", "[2, 3]"]);
    assert_refused(turn(x, [table, integers]), &["`sin`", "i32"]);
    assert_refused(turn(x, [x, table]), &["[2, 6]", "broadcast"]);
}
