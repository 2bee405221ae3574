//! Tests `sort`, `argsort` and `top_k` against the standard library's stable sort. NaN sorts as the highest value.
//!
//! A *line* is the elements whose indices differ only along the operation's axis, such as a row of a matrix. One
//! workgroup sorts a *tile*: 4,096 elements of up to four bytes, or 2,048 of eight. A longer line takes more passes,
//! which merge the sorted tiles.

use crate::*;

/// The first `k` values of each line in sorted order, and their indices in the line.
fn expected<T: HostElement>(values: &ArrayD<T>, axis: usize, order: SortOrder, k: usize) -> (ArrayD<T>, ArrayD<i64>) {
    let mut shape = values.shape().to_vec();
    shape[axis] = k;
    let mut sorted = ArrayD::from_elem(&*shape, T::from_i64(0));
    let mut indices = ArrayD::zeros(shape);

    // `partial_cmp` fails only with a NaN, which then ranks above every number and equal to another NaN.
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

/// Compares values, and then bits. Values that sort as equal (0 and −0, or two NaNs) may differ in their bits, which
/// shows whether they kept their order.
#[track_caller]
fn assert_same_bits<T: HostElement>(got: &rig::Uploaded<T>, wanted: &ArrayD<T>, case: impl std::fmt::Debug) {
    // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the elements in
    // the buffer must be unchanged too.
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

/// Values of which half are any bits at all. The rest are small whole numbers or extremes, so there are many ties.
fn any_values<T: HostElement>(rig: &mut Rig, shape: &[usize]) -> ArrayD<T> {
    let from_bits = |bits: u64| bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()]);
    // One in 4 of these is an extreme, such as NaN or an integer's limit.
    let common = rig.with_extremes::<T>(shape, 4).mapv(|x| T::from_f64(x.f64().round()));
    common.mapv(|x| if rig.rng.random() { from_bits(rig.rng.random()) } else { x })
}

fn every_type_is_sorted_stably<T: HostElement>() {
    let mut rig = Rig::new(T::DTYPE as u64);
    for order in [SortOrder::Ascending, SortOrder::Descending].repeat(6) {
        let (shape, axis) = shape_and_axis(&mut rig);
        let values = any_values::<T>(&mut rig, &shape);
        let (sorted, indices) = expected(&values, axis, order, shape[axis]);

        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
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
    // Each case has a shape, an axis, and the values of k to try.
    for (shape, axis, ks) in [
        // Whole tiles: one of `f32`, or two of `i64`.
        (&[4096][..], 0, &[4096][..]),
        // One element more, which is alone in its tile.
        (&[2, 4097], 1, &[4097, 4096, 1]),
        // Lines along the first axis, with an odd number of tiles, so one has no partner in a merge.
        (&[9001, 2], 0, &[9001, 1500]),
        // Several passes. If k is at most a quarter of a tile (1,024 for `f32`, 512 for `i64`), the best k of each tile
        // are sorted again instead of merged.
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
    // Row 0 ascends, row 1 descends and row 2 is constant. Each is a little over two tiles long.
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
    // -448, then the two zeros in their given order, 1, 448, and the two NaNs in their given order.
    assert_eq!(out.read().as_slice().unwrap(), [2, 3, 5, 6, 1, 0, 4]);
}

#[test]
fn many_axes_and_far_lines_are_sorted() {
    let mut rig = Rig::new(3);
    // `many_axes` is a layout of nine axes of length 2 that cannot be merged. A kernel walks at most six, so the host
    // must loop over the rest. The middle axis, 4, is sorted whole, with k = 2.
    let values = rig.ordinary::<u8>(&[2; 9]);
    let x = rig.place(&values, many_axes());
    check_top_k(&mut rig, &x.tensor(), &values, 4, 2);

    // `far_apart` uploads the two rows 2³¹ bytes apart, so the kernels need 64-bit offsets. Each row is longer than a
    // tile, and is sorted whole.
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
    // `top_k` takes k from the result's length along the axis. Here that is 4, and the axis has 3 elements.
    assert_refused(top_k(stream, &x.tensor(), 1, ascending, out, out_indices), &["[2, 3]", "fewer than 4"]);
    // Along axis 0, k = 2 fits, but the other axis differs.
    assert_refused(top_k(stream, &x.tensor(), 0, ascending, out, out_indices), &["[2, 3]", "[2, 4]"]);
    // Rows whose indices do not fit the `u32` result. Strides of 0 make them cost no memory.
    let long = Tensor::new(&x.buffer, Layout::new(&[2, 1 << 33], &[0, 0], 0).unwrap()).unwrap();
    assert_refused(top_k(stream, &long, 1, ascending, out, out_indices), &["u32", "8589934592 indices"]);
}
