//! Tests cumulative sums, products, minima and maxima against a sequential scan on the host. The inputs are chosen so
//! that the results must match exactly.

use half::bf16;

use crate::*;

/// The host's scan, in `f64` for floats and in wrapping `i64` for integers. `kind` indexes a table of functions, which
/// is in the order of `Scan`'s variants: `Sum`, `Product`, `Min`, `Max`.
fn expected<T: HostElement, Out: HostElement>(kind: Scan, values: &ArrayD<T>, axis: usize) -> ArrayD<Out> {
    if !Out::DTYPE.is_float() {
        let merge = [i64::wrapping_add, i64::wrapping_mul, i64::min, i64::max][kind as usize];
        let mut all = values.mapv(T::i64);
        all.accumulate_axis_inplace(Axis(axis), |&before, x| *x = merge(before, *x));
        return all.mapv(Out::from_i64);
    }

    let merge = [|a, b| a + b, |a, b| a * b, f64::min, f64::max][kind as usize];
    let mut all = values.mapv(T::f64);
    all.accumulate_axis_inplace(Axis(axis), |&a, x| {
        // A NaN spreads to every later result. Rust's `min` and `max` alone would drop it.
        *x = if a.is_nan() || x.is_nan() { f64::NAN } else { merge(a, *x) }
    });
    all.mapv(Out::from_f64)
}

/// Values for which no order of work rounds before the result does: floats are quarters, or ±1 in a product. A
/// product's integers are odd, so that it never wraps to 0. One value in `rarity` is an extreme, such as NaN.
fn exact_values<T: HostElement>(rig: &mut Rig, kind: Scan, shape: &[usize], rarity: u32) -> ArrayD<T> {
    rig.with_extremes::<T>(shape, rarity).mapv(|x| match (T::DTYPE.is_float(), kind) {
        (false, Scan::Product) => T::from_i64(x.i64() | 1),
        (false, _) => x,
        (true, Scan::Product) if x.f64().is_normal() => T::from_f64(x.f64().signum()),
        (true, _) => T::from_f64((x.f64() * 4.0).round() / 4.0),
    })
}

/// Scans `x`, which holds `values`, into a random layout, and compares with the host.
fn check_scan<T: HostElement, Out: HostElement>(
    rig: &mut Rig,
    kind: Scan,
    x: &Tensor,
    values: &ArrayD<T>,
    axis: usize,
) {
    let mut out = rig.output::<Out>(values.shape());
    scan(&rig.stream, kind, x, axis, &mut out.tensor_mut()).unwrap();
    // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the elements in
    // the buffer must be unchanged too.
    out.assert_near(&expected(kind, values, axis), 0.0, (kind, x.layout(), axis));
}

/// Checks a scan on 20 random shapes, layouts and axes.
fn check_random<T: HostElement, Out: HostElement>(kind: Scan) {
    // Each type and kind of scan gets a seed of its own, since there are fewer than 16 types.
    let mut rig = Rig::new(T::DTYPE as u64 + 16 * kind as u64);
    for _ in 0..20 {
        let (shape, axis) = shape_and_axis(&mut rig);
        let values = exact_values::<T>(&mut rig, kind, &shape, 200);
        let x = rig.input(&values);
        check_scan::<T, Out>(&mut rig, kind, &x.tensor(), &values, axis);
    }
}

fn every_type_is_summed<T: HostElement>() {
    check_random::<T, T>(Scan::Sum);
}
for_types!(every_type_is_summed: u8 i16 u32 i32 i64 f16 bf16 f32 f64);

fn products_and_extremes_accumulate<T: HostElement>() {
    [Scan::Product, Scan::Min, Scan::Max].into_iter().for_each(check_random::<T, T>);
}
for_types!(products_and_extremes_accumulate: i32 f32);

fn the_remaining_types_accumulate<T: HostElement>() {
    products_and_extremes_accumulate::<T>();
}
for_types!(slow the_remaining_types_accumulate: u8 u32 i64 f16 bf16 f64);

#[test]
fn a_wider_result_does_not_wrap() {
    // A scan computes in a type that holds both its input and its output.
    check_random::<u8, i64>(Scan::Sum);
}

#[test]
fn long_lines_are_split_among_blocks() {
    let mut rig = Rig::new(1);
    // A line (the elements along the axis) is split among workgroups once it is eight times as long as what its threads
    // take in one step. That step is less where adjacent columns share a workgroup. No length is a multiple of it:
    // - lines of 70,001 and 20,000 are contiguous, and have steps of 2,048;
    // - lines of 1,500 are 33 adjacent columns, and have steps of 64;
    // - lines of 9,000 are 3 adjacent columns, and have steps of 512.
    for (shape, axis) in [(&[70_001][..], 0), (&[2, 20_000], 1), (&[1500, 33], 0), (&[9000, 3], 0)] {
        // In effect no extremes, since every sum after a NaN would be NaN.
        let values = exact_values::<bf16>(&mut rig, Scan::Sum, shape, u32::MAX);
        let x = rig.dense(&values);
        check_scan::<bf16, bf16>(&mut rig, Scan::Sum, &x.tensor(), &values, axis);

        let values = exact_values::<f32>(&mut rig, Scan::Max, shape, 10_000);
        let x = rig.input(&values);
        check_scan::<f32, f32>(&mut rig, Scan::Max, &x.tensor(), &values, axis);
    }
}

#[test]
fn many_axes_and_far_lines_are_scanned() {
    let mut rig = Rig::new(2);
    // `many_axes` is a layout of nine axes of length 2 that cannot be merged. A kernel walks at most six, so the host
    // must loop over the rest. The scan is along the middle one.
    let values = rig.ordinary::<u8>(&[2; 9]);
    let x = rig.place(&values, many_axes());
    check_scan::<u8, u8>(&mut rig, Scan::Sum, &x.tensor(), &values, 4);

    // `far_apart` uploads the two rows 2³¹ bytes apart, so the kernels need 64-bit offsets. A row of 16,384 or more is
    // also split among workgroups.
    let values = rig.ordinary::<u8>(&[2, 17_000]);
    let (buffer, layout) = far_apart(&rig, &values);
    check_scan::<u8, u8>(&mut rig, Scan::Sum, &Tensor::new(&buffer, layout).unwrap(), &values, 1);
}

#[test]
fn a_wrong_axis_or_shape_is_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[2, 3]);
    let mut out = rig.output::<f32>(&[3, 2]);
    assert_refused(scan(&rig.stream, Scan::Sum, &x.tensor(), 2, &mut out.tensor_mut()), &["no axis 2"]);
    assert_refused(scan(&rig.stream, Scan::Sum, &x.tensor(), 0, &mut out.tensor_mut()), &["[2, 3]", "[3, 2]"]);
}
