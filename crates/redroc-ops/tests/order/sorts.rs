//! `sort`, `argsort` and `top_k`, against the standard library's stable sort. NaN sorts as the highest value.

use crate::*;

/// The first `k` values of each line in sorted order, and their indices in the line.
fn expected<T: HostElement>(values: &ArrayD<T>, axis: usize, order: SortOrder, k: usize) -> (ArrayD<T>, ArrayD<i64>) {
    let mut shape = values.shape().to_vec();
    shape[axis] = k;
    let mut sorted = ArrayD::from_elem(&*shape, T::from_i64(0));
    let mut indices = ArrayD::zeros(shape);

    let ascending = |a: T, b: T| a.partial_cmp(&b).unwrap_or(a.f64().is_nan().cmp(&b.f64().is_nan()));
    let lines =
        Zip::from(values.lanes(Axis(axis))).and(sorted.lanes_mut(Axis(axis))).and(indices.lanes_mut(Axis(axis)));
    lines.for_each(|line, mut sorted, mut indices| {
        let mut pairs: Vec<(T, i64)> = line.iter().copied().zip(0..).collect();
        pairs.sort_by(|a, b| if order == SortOrder::Ascending { ascending(a.0, b.0) } else { ascending(b.0, a.0) });
        for rank in 0..k {
            (sorted[rank], indices[rank]) = pairs[rank];
        }
    });
    (sorted, indices)
}

/// Equal values may differ in their bits, which shows whether they kept their order.
#[track_caller]
fn assert_same_bits<T: HostElement>(got: &rig::Uploaded<T>, wanted: &ArrayD<T>, case: impl std::fmt::Debug) {
    got.assert_near(wanted, 0.0, &case);
    let wanted_bits = wanted.iter().map(bytemuck::bytes_of);
    assert!(got.read().iter().map(bytemuck::bytes_of).eq(wanted_bits), "{case:?}");
}

/// Checks `top_k` of `x`, which holds `values`, in an order drawn at random.
fn check_top_k<T: HostElement>(rig: &mut Rig, x: &Tensor, values: &ArrayD<T>, axis: usize, k: usize) {
    let order = if rig.rng.random() { SortOrder::Ascending } else { SortOrder::Descending };
    let (sorted, indices) = expected(values, axis, order, k);
    let mut out = rig.output::<T>(sorted.shape());
    let mut out_indices = rig.output::<i64>(sorted.shape());
    top_k(&rig.stream, x, axis, order, &mut out.tensor_mut(), &mut out_indices.tensor_mut()).unwrap();
    out_indices.assert_near(&indices, 0.0, (x.layout(), axis, order, k));
    assert_same_bits(&out, &sorted, (x.layout(), axis, order, k));
}

/// Values of which half are any bits at all. The rest are small whole numbers or special, so there are many ties.
fn any_values<T: HostElement>(rig: &mut Rig, shape: &[usize]) -> ArrayD<T> {
    let from_bits = |bits: u64| bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()]);
    let common = rig.with_extremes::<T>(shape, 4).mapv(|x| T::from_f64(x.f64().round()));
    common.mapv(|x| if rig.rng.random() { from_bits(rig.rng.random()) } else { x })
}

fn every_type_is_sorted_stably<T: HostElement>() {
    let mut rig = Rig::new(T::DTYPE as u64);
    for order in [SortOrder::Ascending, SortOrder::Descending].repeat(6) {
        let (shape, axis) = shape_and_axis(&mut rig);
        let values = any_values::<T>(&mut rig, &shape);
        let (sorted, indices) = expected(&values, axis, order, shape[axis]);

        let x = rig.input(&values);
        let mut out = rig.output::<T>(&shape);
        let mut out_indices = rig.output::<u32>(&shape);
        sort(&rig.stream, &x.tensor(), axis, order, &mut out.tensor_mut()).unwrap();
        assert_same_bits(&out, &sorted, (&x.layout, axis, order));

        argsort(&rig.stream, &x.tensor(), axis, order, &mut out_indices.tensor_mut()).unwrap();
        out_indices.assert_near(&indices.mapv(|index| index as u32), 0.0, (&x.layout, axis, order));

        let k = rig.rng.random_range(0..=shape[axis]);
        check_top_k(&mut rig, &x.tensor(), &values, axis, k);
    }
}
for_types!(every_type_is_sorted_stably: u8 i16 u32 i32 i64 f16 bf16 f32 f64);

fn lines_of_many_tiles_are_merged<T: HostElement>() {
    let mut rig = Rig::new(1);
    for (shape, axis, ks) in [
        (&[4096][..], 0, &[4096][..]),
        (&[2, 4097], 1, &[4097, 4096, 1]),
        (&[9001, 2], 0, &[9001, 1500]),
        (&[21_000], 0, &[21_000, 9000, 1024, 512, 50]),
    ] {
        let values = any_values::<T>(&mut rig, shape);
        let x = rig.input(&values);
        for &k in ks {
            check_top_k(&mut rig, &x.tensor(), &values, axis, k);
        }
    }
}
for_types!(lines_of_many_tiles_are_merged: f32 i64);

#[test]
fn ordered_reversed_and_constant_lines_are_sorted() {
    let mut rig = Rig::new(2);
    let values = ArrayD::from_shape_fn(&[3, 8200][..], |at| [at[1] as u32, !(at[1] as u32), u32::MAX][at[0]]);
    let x = rig.dense(&values);
    check_top_k(&mut rig, &x.tensor(), &values, 1, 8200);
}

#[test]
fn eight_bit_floats_are_sorted() {
    let rig = Rig::new(0);
    // NaN, 448, -448, 0, -NaN, -0, 1
    let x = rig.dense(&ndarray::arr1(&[0x7fu8, 0x7e, 0xfe, 0, 0xff, 0x80, 0x38]).into_dyn());
    let mut out = rig.dense(&ArrayD::<i32>::zeros(vec![7]));
    let floats = Tensor::from_bytes(&x.buffer, DType::F8E4M3, x.layout.clone()).unwrap();
    argsort(&rig.stream, &floats, 0, SortOrder::Ascending, &mut out.tensor_mut()).unwrap();
    assert_eq!(out.read().as_slice().unwrap(), [2, 3, 5, 6, 1, 0, 4]);
}

#[test]
fn many_axes_and_far_lines_are_sorted() {
    let mut rig = Rig::new(3);
    let values = rig.ordinary::<u8>(&[2; 9]);
    let x = rig.place(&values, many_axes());
    check_top_k(&mut rig, &x.tensor(), &values, 4, 2);

    let values = rig.ordinary::<u8>(&[2, 5000]);
    let (buffer, layout) = far_apart(&rig, &values);
    check_top_k(&mut rig, &Tensor::new(&buffer, layout).unwrap(), &values, 1, 5000);
}

#[test]
fn unsuitable_results_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[2, 3]);
    let mut out = rig.output::<f32>(&[2, 4]);
    let mut out_indices = rig.output::<u32>(&[2, 4]);
    let out = &mut out.tensor_mut();
    let out_indices = &mut out_indices.tensor_mut();
    let stream = &rig.stream;
    let ascending = SortOrder::Ascending;

    assert_refused(sort(stream, &x.tensor(), 2, ascending, out), &["no axis 2"]);
    assert_refused(sort(stream, &x.tensor(), 1, ascending, out), &["[2, 3]", "[2, 4]"]);
    assert_refused(sort(stream, &x.tensor(), 1, ascending, out_indices), &["u32", "f32"]);
    assert_refused(argsort(stream, &x.tensor(), 1, ascending, out), &["f32", "u32, i32 or i64"]);
    assert_refused(top_k(stream, &x.tensor(), 1, ascending, out, out_indices), &["[2, 3]", "fewer than 4"]);
    assert_refused(top_k(stream, &x.tensor(), 0, ascending, out, out_indices), &["[2, 3]", "[2, 4]"]);
    let long = Tensor::new(&x.buffer, Layout::new(&[2, 1 << 33], &[0, 0], 0).unwrap()).unwrap();
    assert_refused(top_k(stream, &long, 1, ascending, out, out_indices), &["u32", "8589934592 indices"]);
}
