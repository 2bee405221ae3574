//! Tests `reduce` along any set of axes, against a fold of each output's elements on the host.

use Reduction::*;

use crate::*;

/// Moves the reduced `axes` last and flattens them, so that each row holds the elements of one output.
fn rows<T: HostElement>(values: &ArrayD<T>, axes: &[usize]) -> ArrayD<T> {
    let kept = (0..values.ndim()).filter(|axis| !axes.contains(axis));
    let mut shape: Vec<usize> = kept.clone().map(|axis| values.shape()[axis]).collect();
    shape.push(axes.iter().map(|&axis| values.shape()[axis]).product());
    let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
    ArrayD::from_shape_vec(shape, values.view().permuted_axes(order).iter().copied().collect()).unwrap()
}

/// The index of the first NaN, or else of the first highest or lowest element.
fn first_extreme<T: HostElement>(row: &[T], highest: bool) -> usize {
    if let Some(nan) = row.iter().position(|x| x.f64().is_nan()) {
        return nan;
    }
    let beats = |a: T, b: T| if highest { a > b } else { a < b };
    (0..row.len()).fold(0, |best, index| if beats(row[index], row[best]) { index } else { best })
}

/// The host's result for a reduction that gives a value. Floats are reduced in `f64`, and integers wrap.
fn expected<T: HostElement>(reduction: Reduction, row: &[T]) -> T {
    let floats = row.iter().map(|x| x.f64());
    let integers = row.iter().map(|x| x.i64());
    match (reduction, T::DTYPE.is_float()) {
        (Sum, true) => T::from_f64(floats.sum()),
        (Sum, false) => T::from_i64(integers.fold(0, i64::wrapping_add)),
        (Product, true) => T::from_f64(floats.product()),
        (Product, false) => T::from_i64(integers.fold(1, i64::wrapping_mul)),
        (Mean, _) => T::from_f64(floats.sum::<f64>() / row.len() as f64),
        // `Min` and `Max`.
        _ => row[first_extreme(row, reduction == Max)],
    }
}

/// Reduces random values in `layout` along `axes`, and compares with the host.
fn check_reduction<T: HostElement>(rig: &mut Rig, reduction: Reduction, layout: Layout, axes: &[usize]) {
    let length: usize = axes.iter().map(|&axis| layout.shape()[axis]).product();
    // The last argument makes one value in that many an edge case. One such as NaN decides a row's result alone, so
    // there is only about one in every two rows.
    let mut values = rig.with_extremes::<T>(layout.shape(), 2 * length as u32 + 1);
    if reduction == Product {
        // Floats near 1 keep a long product from overflowing or vanishing. Odd integers keep it from wrapping to 0.
        values.mapv_inplace(|x| {
            if T::DTYPE.is_float() { T::from_f64(1.0 + x.f64() / 256.0) } else { T::from_i64(x.i64() | 1) }
        });
    }
    let x = rig.place(&values, layout);

    let rows = rows(&values, axes);
    let last = Axis(rows.ndim() - 1);
    let case = (reduction, &x.layout, axes);
    let mut shape = rows.shape()[..last.0].to_vec();
    // The result may keep the reduced axes, with length 1.
    if rig.rng.random() {
        axes.iter().for_each(|&axis| shape.insert(axis, 1));
    }

    // No elements have a sum, a product and a mean (NaN), but no minimum or maximum.
    if length == 0 && !matches!(reduction, Sum | Product | Mean) {
        let mut out = rig.output::<u32>(&shape);
        assert_refused(reduce(&rig.stream, reduction, &x.tensor(), axes, &mut out.tensor_mut()), &["is empty"]);
    } else if matches!(reduction, ArgMin | ArgMax) {
        let mut out = rig.output::<u32>(&shape);
        reduce(&rig.stream, reduction, &x.tensor(), axes, &mut out.tensor_mut()).unwrap();
        let wanted = rows.map_axis(last, |row| first_extreme(&row.to_vec(), reduction == ArgMax) as u32);
        out.assert_near(&wanted.into_shape_with_order(shape).unwrap(), 0.0, case);
    } else {
        let mut out = rig.output::<T>(&shape);
        reduce(&rig.stream, reduction, &x.tensor(), axes, &mut out.tensor_mut()).unwrap();
        let wanted = rows.map_axis(last, |row| expected(reduction, &row.to_vec()));
        // Each element must be within `tolerance·(1 + |expected|)`. `T::EPSILON` is the relative error of one rounding,
        // or 0 for an integer. The first term is for rounding the result. The second is for the sums in f32 or f64 on
        // the way, whose random errors grow as √length. The 2 is one rounding on the GPU and one on the host. The 32 is
        // a margin, which must cover partial sums that are larger than the result.
        let tolerance = 2.0 * T::EPSILON + 32.0 * T::EPSILON.min(f32::EPSILON.into()) * (length as f64).sqrt();
        let tolerance = if matches!(reduction, Min | Max) { 0.0 } else { tolerance };
        out.assert_near(&wanted.into_shape_with_order(shape).unwrap(), tolerance, case);
    }
}

/// The reductions that run on `T` by default: all for f32 and i32, and otherwise a sum, a minimum or maximum, and an
/// index. Each costs a compilation, so the rest are in ignored tests.
fn reductions<T: HostElement>() -> &'static [Reduction] {
    match T::DTYPE {
        DType::F32 => &[Sum, Product, Mean, Min, Max, ArgMin, ArgMax],
        DType::I32 => &[Sum, Product, Min, Max, ArgMin, ArgMax],
        DType::U8 | DType::I64 | DType::BF16 => &[Sum, Min, ArgMax],
        _ => &[Sum, Max, ArgMin],
    }
}

/// Checks each reduction on 50 random shapes, layouts and sets of axes.
fn check_random<T: HostElement>(reductions: impl IntoIterator<Item = Reduction>) {
    let mut rig = Rig::new(8);
    for reduction in reductions {
        for _ in 0..50 {
            // From 0 to 4 axes, with random strides.
            let shape = any_shape(&mut rig, 0);
            let axes: Vec<usize> = (0..shape.len()).filter(|_| rig.rng.random()).collect();
            let layout = rig.layout(&shape);
            check_reduction::<T>(&mut rig, reduction, layout, &axes);
        }
    }
}

fn any_axes_of_any_layout_reduce<T: HostElement>() {
    check_random::<T>(reductions::<T>().iter().copied());
}
for_types!(any_axes_of_any_layout_reduce: u8 u32 i32 i64 f16 bf16 f32 f64);

fn the_remaining_types_reduce<T: HostElement>() {
    let all = if T::DTYPE.is_float() { reductions::<f32>() } else { reductions::<i32>() };
    check_random::<T>(all.iter().copied().filter(|reduction| !reductions::<T>().contains(reduction)));
}
for_types!(slow the_remaining_types_reduce: u8 u32 i64 f16 bf16 f64);

fn long_reductions_split_among_blocks<T: HostElement>() {
    let mut rig = Rig::new(9);
    for reduction in [Sum, ArgMax] {
        // With few outputs, workgroups share each one, as long as every thread still makes 16 loads. The cases are:
        // - 2 × 140,003: misaligned rows, long enough for two workgroups of 256 threads even at 16 `u8`s a load;
        // - 1,100 × 256: columns that are read several at a time;
        // - 9,001 × 3: three columns, which are read singly.
        for (shape, axis, offset) in [([2, 140_003], 1, 1), ([1100, 256], 0, 0), ([9001, 3], 0, 0)] {
            check_reduction::<T>(
                &mut rig,
                reduction,
                Layout::new(&shape, &[shape[1] as isize, 1], offset).unwrap(),
                &[axis],
            );
        }
    }
}
for_types!(long_reductions_split_among_blocks: u8 bf16 f32);

#[test]
fn more_axes_than_one_launch_walks_reduce() {
    for reduction in [Sum, ArgMax] {
        // `many_axes` is a layout of nine axes of length 2 that cannot be merged. A kernel walks at most six. With
        // eight axes kept, the host must loop over the rest. With eight reduced, it must first copy the input so that
        // they merge.
        check_reduction::<f32>(&mut Rig::new(10), reduction, many_axes(), &[3]);
        check_reduction::<f32>(&mut Rig::new(10), reduction, many_axes(), &[0, 1, 2, 3, 5, 6, 7, 8]);
    }
}

#[test]
fn a_wider_output_widens_the_sum() {
    let mut rig = Rig::new(0);
    let x = rig.dense(&ArrayD::from_elem(&[1000][..], 200u8));
    // A reduction computes in a type that holds both its input and its output, so this sum does not wrap as a `u8`.
    let mut out = rig.output::<i64>(&[]);
    reduce(&rig.stream, Sum, &x.tensor(), &[0], &mut out.tensor_mut()).unwrap();
    assert_eq!(out.read()[[]], 200_000);
}

#[test]
fn unsuitable_reductions_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<u8>(&[2, 3]);
    let mut out = rig.output::<u8>(&[2]);
    let mut run = |reduction, axes: &[usize]| reduce(&rig.stream, reduction, &x.tensor(), axes, &mut out.tensor_mut());
    assert_refused(run(Sum, &[2]), &["no axis 2"]);
    assert_refused(run(Sum, &[1, 1]), &["twice"]);
    assert_refused(run(Sum, &[0]), &["[2, 3]", "[3]", "[2]"]);
    assert_refused(run(Mean, &[1]), &["floats"]);
    assert_refused(run(ArgMax, &[1]), &["u32", "u8"]);
}
