//! Tests writing by index (`scatter`, `scatter_add` and `index_add`) against a sequential loop on the host. The inputs
//! are whole numbers, so the results must match exactly.
//!
//! A *line* is the elements whose indices differ only along the operation's axis, such as a row of a matrix. The
//! kernels sort each line of indices, so that equal ones form a *run*, and one thread writes each run's result. To add
//! up a line of 64 or more, an extra kernel first sums chunks of 32 elements. From 2,048 on, a second *level* sums
//! chunks of those sums.

use half::bf16;
use ndarray::arr1;
use redroc::ErrorKind;

use crate::*;

/// Writes or adds `source` to `target` one element after another, so the last write wins. `index` gives an element's
/// position along `axis` in the target. Floats are summed in `f64`, and integers wrap.
fn expected<T: HostElement>(
    add: bool,
    target: &ArrayD<T>,
    axis: usize,
    index: impl Fn(&[usize]) -> usize,
    source: &ArrayD<T>,
) -> ArrayD<T> {
    // Each element is kept both as a float and as an integer, and the type picks one at the end.
    let mut sums = target.mapv(|x| (x.f64(), x.i64()));
    for (mut at, &x) in source.indexed_iter() {
        at[axis] = index(at.slice());
        let (float, integer) = if add { sums[&at] } else { (0.0, 0) };
        sums[&at] = (float + x.f64(), integer.wrapping_add(x.i64()));
    }
    sums.mapv(|(float, integer)| if T::DTYPE.is_float() { T::from_f64(float) } else { T::from_i64(integer) })
}

/// Random values whose floats are whole, so that no order of adding them rounds. One in `rarity` is drawn from the
/// extremes, such as NaN. Callers keep those rare in a source, since one NaN hides every other term of its sum.
fn whole_numbers<T: HostElement>(rig: &mut Rig, shape: &[usize], rarity: u32) -> ArrayD<T> {
    rig.with_extremes::<T>(shape, rarity).mapv(|x| T::from_f64(x.f64().round()))
}

/// Indices below `length`, and below 255 so that `u8`, the narrowest index type, holds them. Cubing a uniform number
/// makes low ones the most common by far, so that many elements share an index.
fn skewed_indices<I: HostElement>(rig: &mut Rig, shape: &[usize], length: usize) -> ArrayD<I> {
    ArrayD::from_shape_simple_fn(shape, || I::from_f64(rig.rng.random::<f64>().powi(3) * length.min(255) as f64))
}

/// Scatters a source of `shape` into a target whose `axis` has `length`, once for each of `adds`: `scatter_add` for
/// true, and `scatter` for false.
fn check_scatters<T: HostElement, I: HostElement>(
    rig: &mut Rig,
    shape: &[usize],
    axis: usize,
    length: usize,
    adds: &[bool],
) {
    // The target may be longer than the source along the other axes. Each is longer by 1 with a chance of one in four.
    let mut larger: Vec<usize> =
        shape.iter().map(|len| len + usize::from(rig.rng.random_range(0..4usize) == 3)).collect();
    larger[axis] = length;
    let old = whole_numbers::<T>(rig, &larger, 50);
    let values = whole_numbers::<T>(rig, shape, 5000);
    let picks = skewed_indices::<I>(rig, shape, length);
    // `input` uploads with random strides.
    let source = rig.input(&values);
    let indices = rig.input(&picks);

    for &add in adds {
        let mut target = rig.input(&old);
        let write = if add { scatter_add } else { scatter };
        write(&rig.stream, &source.tensor(), Indices::new(&indices.tensor(), axis), &mut target.tensor_mut()).unwrap();
        let wanted = expected(add, &old, axis, |at| picks[at].i64() as usize, &values);
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        target.assert_near(&wanted, 0.0, (add, &source.layout, &indices.layout, axis));
    }
}

fn every_type_is_scattered<T: HostElement>() {
    let mut rig = Rig::new(T::DTYPE as u64);
    for _ in 0..12 {
        let (mut shape, axis) = shape_and_axis(&mut rig);
        let length = rig.rng.random_range(1..12);
        // From 64 on, `scatter_add` would compile the kernel that sums chunks, once for each of these nine types.
        // `long_runs_of_one_index_are_summed` covers that kernel with two.
        shape[axis] = shape[axis].min(63);
        check_scatters::<T, u32>(&mut rig, &shape, axis, length, &[false, true]);
    }
}
for_types!(every_type_is_scattered: u8 i16 u32 i32 i64 f16 bf16 f32 f64);

fn indices_of_every_type_scatter<I: HostElement>() {
    let axis = 1;
    // More than a `u8` holds, so the check of an index's range must not be made in the index's own type.
    let target_length = 300;
    let scatter_only = &[false];
    check_scatters::<f32, I>(&mut Rig::new(1), &[3, 40, 5], axis, target_length, scatter_only);
}
for_types!(indices_of_every_type_scatter: u8 i16 i32 i64);

fn long_runs_of_one_index_are_summed<T: HostElement>() {
    let mut rig = Rig::new(2);
    // The target's `length` is tiny, so the runs are long. By the length of their lines, the cases have:
    // - 9000: two levels of sums, and more indices than the 4,096 that one workgroup sorts;
    // - 2048: the shortest line with two levels, all of it one run;
    // - 700: one level, in three lines along the last axis;
    // - 130: one level, in ten lines along the first axis.
    for (shape, axis, length) in [(&[9000][..], 0, 4), (&[2048], 0, 1), (&[3, 700], 1, 3), (&[130, 2, 5], 0, 2)] {
        check_scatters::<T, u32>(&mut rig, shape, axis, length, &[false, true]);
    }
}
for_types!(long_runs_of_one_index_are_summed: u8 f32);

fn slices_are_added<T: HostElement>() {
    let mut rig = Rig::new(3);
    // The target's length along the indexed axis.
    let length = 7;
    for case in 0..24 {
        // The first two cases are an embedding's gradient: contiguous rows of 32, which are moved 16 bytes at a time
        // and added along axis 0. Case 0 has 300 rows, enough for a level of sums. Case 1 has one, so nothing is
        // sorted.
        let is_gradient = case < 2;
        let rows = if case == 0 { 300 } else { 1 };
        let (mut shape, axis) = if is_gradient { (vec![rows, 32], 0) } else { shape_and_axis(&mut rig) };
        let values = whole_numbers::<T>(&mut rig, &shape, 5000);
        let picks = skewed_indices::<u32>(&mut rig, &[shape[axis]], length);
        shape[axis] = length;
        let old = whole_numbers::<T>(&mut rig, &shape, 50);

        let [source, mut target] =
            [&values, &old].map(|host| if is_gradient { rig.dense(host) } else { rig.input(host) });
        let list = rig.input(&picks);
        index_add(&rig.stream, &source.tensor(), Indices::new(&list.tensor(), axis), &mut target.tensor_mut()).unwrap();
        // `true` adds, where `false` would overwrite.
        let wanted = expected(true, &old, axis, |at| picks[at[axis]] as usize, &values);
        target.assert_near(&wanted, 0.0, (&source.layout, axis));
    }
}
for_types!(slices_are_added: bf16 f32);

fn the_remaining_types_add_slices<T: HostElement>() {
    slices_are_added::<T>();
}
for_types!(slow the_remaining_types_add_slices: u8 u32 i32 i64 f16 f64);

#[test]
fn a_histogram_of_half_floats_counts_past_their_precision() {
    let rig = Rig::new(0);
    // The source is a single 1, broadcast to every index. One index in three is 0, and the rest are 1. A count kept in
    // bf16 would stop at 256, but the kernel sums in `f32` and rounds once.
    let picks = rig.dense(&ArrayD::from_shape_fn(vec![3072], |at| (at[0] % 3).min(1) as u32));
    let one = rig.dense(&ndarray::arr0(bf16::ONE).into_dyn());
    let mut counts = rig.dense(&ArrayD::<bf16>::default(vec![3]));
    scatter_add(&rig.stream, &one.tensor(), Indices::new(&picks.tensor(), 0), &mut counts.tensor_mut()).unwrap();
    assert_eq!(counts.read().mapv(bf16::to_f32), arr1(&[1024.0, 2048.0, 0.0]).into_dyn());
}

#[test]
fn rows_that_share_an_index_are_written_whole() {
    let mut rig = Rig::new(4);
    let values = rig.ordinary::<f32>(&[5, 8]);
    // Rows 0 and 2 of the target are written twice, and row 1 is never written.
    let picks = [2u32, 0, 2, 3, 0];
    let old = rig.ordinary::<f32>(&[4, 8]);
    let source = rig.dense(&values);
    let list = rig.dense(&arr1(&picks).into_dyn());
    let mut target = rig.dense(&old);

    // A stride of 0 repeats each row's index along the row.
    let spread = Tensor::new(&list.buffer, Layout::new(&[5, 8], &[1, 0], 0).unwrap()).unwrap();
    scatter(&rig.stream, &source.tensor(), Indices::new(&spread, 0), &mut target.tensor_mut()).unwrap();
    target.assert_near(&expected(false, &old, 0, |at| picks[at[0]] as usize, &values), 0.0, ());
}

#[test]
fn many_axes_and_far_lines_are_scattered() {
    let mut rig = Rig::new(5);
    // Adds `source`, which holds `values`, along axis 1 to a target of the same shape. Every index is 0 or 1.
    let mut check = |source: &Tensor, values: &ArrayD<u8>| {
        let picks = skewed_indices::<u32>(&mut rig, values.shape(), 2);
        let old = rig.ordinary::<u8>(values.shape());
        let indices = rig.input(&picks);
        let mut target = rig.input(&old);
        scatter_add(&rig.stream, source, Indices::new(&indices.tensor(), 1), &mut target.tensor_mut()).unwrap();
        target.assert_near(&expected(true, &old, 1, |at| picks[at] as usize, values), 0.0, source.layout());
    };

    let mut rig = Rig::new(6);
    // `many_axes` is a layout of nine axes of length 2 that cannot be merged. A kernel walks at most six, so the host
    // must loop over the rest.
    let values = rig.ordinary::<u8>(&[2; 9]);
    check(&rig.place(&values, many_axes()).tensor(), &values);

    // `far_apart` uploads the two rows 2³¹ bytes apart, so the kernels need 64-bit offsets. Rows of 200 are long enough
    // for the kernel that sums chunks to run too.
    let values = rig.ordinary::<u8>(&[2, 200]);
    let (buffer, layout) = far_apart(&rig, &values);
    check(&Tensor::new(&buffer, layout).unwrap(), &values);
}

#[test]
fn an_index_out_of_range_is_an_error_and_the_rest_is_written() {
    let rig = Rig::new(0);
    let source = rig.dense(&arr1(&[1.0f32, 2.0]).into_dyn());
    for write in [scatter, scatter_add, index_add] {
        // Into a target of `length` zeros, writes 1.0 at `index`, which must be skipped, and 2.0 at index 1. Gives the
        // result of the next wait, which is where a bad index is reported. With `padded`, the index type's maximum
        // means "no element", and is no error.
        let run = |length: usize, index: i64, padded: bool| {
            let list = rig.dense(&arr1(&[index, 1]).into_dyn());
            let mut target = rig.dense(&ArrayD::<f32>::zeros(vec![length]));
            let list = list.tensor();
            let indices = if padded { Indices::new(&list, 0).padded() } else { Indices::new(&list, 0) };
            write(&rig.stream, &source.tensor(), indices, &mut target.tensor_mut()).unwrap();
            let outcome = rig.stream.synchronize();
            assert_eq!(target.read().as_slice().unwrap(), &[0.0, 2.0, 0.0][..length]);
            outcome
        };

        let plain = false;
        let padded = true;
        // Just past the end, negative, 0 if cut to 32 bits, and the type's limits.
        for index in [3, -1, 1 << 32, i64::MIN, i64::MAX] {
            assert_eq!(assert_refused(run(3, index, plain), &["out of range"]).kind(), ErrorKind::Fault);
        }
        // An empty target has no valid index.
        assert_refused(run(0, 0, plain), &["out of range"]);
        // Padding excuses only the maximum.
        assert_refused(run(3, 3, padded), &["out of range"]);
        run(3, i64::MAX, padded).unwrap();
    }
}

#[test]
fn unsuitable_operands_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[3, 2]);
    let list = rig.output::<u32>(&[3, 3]);
    let mut target = rig.output::<f32>(&[2, 3]);
    let x = &x.tensor();
    let list = &list.tensor();
    let target = &mut target.tensor_mut();
    let stream = &rig.stream;

    // The indices are floats.
    assert_refused(scatter(stream, x, Indices::new(x, 0), target), &["integers", "f32"]);
    // The target has no such axis.
    assert_refused(scatter(stream, x, Indices::new(list, 2), target), &["no axis 2"]);
    // The indices have more rows than the target.
    assert_refused(scatter(stream, x, Indices::new(list, 1), target), &["[3, 3]", "[2, 3]"]);
    // The source does not have the shape of the indices.
    assert_refused(scatter_add(stream, x, Indices::new(list, 0), target), &["[3, 2]", "[3, 3]"]);
    // The source has another type than the target.
    assert_refused(scatter_add(stream, list, Indices::new(list, 0), target), &["`source`", "u32", "f32"]);
    // The indices are a matrix, and `index_add` needs a list.
    assert_refused(index_add(stream, x, Indices::new(list, 0), target), &["one axis"]);
}
