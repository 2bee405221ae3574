//! Tests the operators, functions and fused expressions of GPU arrays against `ndarray`'s operators and Rust's float
//! functions.
//!
//! `redroc-ops` tests the kernels for every type. These tests cover what `Array` builds on them.
//!
//! `a` and `b` are on the host, and `x` and `y` are their copies on the GPU, to which `rig.pair` and `rig.array` give
//! random strides. The random values include edge cases, and NaN matches NaN. `assert_near` allows an error below
//! `tolerance·(1 + |wanted|)`. Seeds, sizes and numbers of rounds are arbitrary unless a comment explains them.

use half::bf16;
use ndarray::arr1;

use crate::*;

/// Two shapes that broadcast together. Each is one common shape without up to half of its axes at the front, and with a
/// quarter of the other lengths set to 1.
fn shapes(rig: &mut Rig) -> [Vec<usize>; 2] {
    // A shape of 0 to 4 axes.
    let shape = rig.any_shape(0);
    [(); 2].map(|()| {
        let dropped = rig.rng.random_range(0..=shape.len()) / 2;
        shape[dropped..].iter().map(|&len| if rig.rng.random_ratio(1, 4) { 1 } else { len }).collect()
    })
}

/// One contiguous row on the host and on the GPU. Other layouts would compile more kernels for each function.
fn row(rig: &mut Rig) -> (ArrayD<f32>, Array<f32>) {
    // 99 small values, of which one in 8 is an edge case such as NaN or an infinity.
    let values = rig.with_extremes(&[99], 8);
    let array = Array::from_ndarray(&rig.stream, &values).unwrap();
    (values, array)
}

#[test]
fn operators_broadcast_both_sides() -> Result<()> {
    let mut rig = Rig::new(1);
    for _ in 0..40 {
        let [(a, x), (b, y)] = shapes(&mut rig).map(|shape| rig.pair::<f32>(&shape));
        let wanted = &a - &b;
        assert_same(&(&x - &y)?, &wanted);
        assert_same(&(x.view() - y.view())?, &wanted);
        let owned = (x - y)?;
        assert_same(&owned, &wanted);
        // The result is contiguous, whatever the layout of the operands that it consumed.
        assert!(owned.as_buffer().is_some());
    }
    Ok(())
}

#[test]
fn each_operator_takes_arrays_and_scalars_and_works_in_place() -> Result<()> {
    let mut rig = Rig::new(2);
    let (a, x) = row(&mut rig);
    let (b, y) = row(&mut rig);
    // The tolerance is two units in the last place of an `f32`.
    macro_rules! check {
        ($($operator:tt $in_place:ident),*) => {$(
            let mut z = x.to_owned()?;
            z.$in_place(&y)?;
            assert_near(&z, &(&a $operator &b), 2e-7);
            assert_near(&(&x $operator &y)?, &(&a $operator &b), 2e-7);
        )*};
    }
    check!(+ add_in_place, - sub_in_place, * mul_in_place, / div_in_place, % rem_in_place);
    assert_same(&(&x - 1.5)?, &(&a - 1.5));
    assert_same(&(1.5 - &x)?, &(1.5 - &a));
    assert_same(&(-&x)?, &-&a);

    // An operator reuses the buffer of an owned array on its left, if that is row-major, fills its buffer and has the
    // result's shape.
    let address = |x: &Array<f32>| x.as_buffer().unwrap().address();
    let before = address(&x);
    let reused = ((x - 1.5)? + &y)?;
    assert_same(&reused, &(a - 1.5 + b));
    assert_eq!(address(&reused), before);

    let bytes = Array::from_slice(&rig.stream, [3], &[0u8, 3, 200])?;
    // A division by zero gives 0, and 200 × 2 wraps to 144.
    assert_eq!((100 / (&bytes * 2)?)?.to_vec()?, [0, 16, 0]);
    Ok(())
}

#[test]
fn each_method_computes_its_function() -> Result<()> {
    type Case = (fn(&Array<f32>) -> Result<Array<f32>>, fn(f32) -> f32);
    /// The error function, as an integral by the midpoint rule.
    fn erf(x: f32) -> f32 {
        let x = f64::from(x.clamp(-6.0, 6.0));
        let steps = 2000.0;
        let area: f64 = (0..2000).map(|step| (-(x * (f64::from(step) + 0.5) / steps).powi(2)).exp() * x / steps).sum();
        (area * std::f64::consts::FRAC_2_SQRT_PI) as f32
    }

    let cases: [Case; 21] = [
        (Array::abs, f32::abs),
        (Array::sign, |x| if x == 0.0 { x } else { x.signum() }),
        (Array::square, |x| x * x),
        (Array::relu, |x| x.clamp(0.0, f32::INFINITY)),
        (Array::recip, f32::recip),
        (Array::sqrt, f32::sqrt),
        (Array::exp, f32::exp),
        (Array::ln, f32::ln),
        (Array::sin, f32::sin),
        (Array::cos, f32::cos),
        (Array::tanh, f32::tanh),
        (Array::erf, erf),
        (Array::floor, f32::floor),
        (Array::ceil, f32::ceil),
        (Array::round, f32::round),
        (Array::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        (Array::silu, |x| x / (1.0 + (-x).exp())),
        // 0.7978846 is √(2/π).
        (Array::gelu, |x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.powi(3))).tanh())),
        (Array::gelu_erf, |x| 0.5 * x * (1.0 + erf(x / 2f32.sqrt()))),
        (|x| x.powf(3.0), |x| x.powi(3)),
        (|x| x.clamp(-1.0, 2.0), |x| x.clamp(-1.0, 2.0)),
    ];

    let (a, x) = row(&mut Rig::new(3));
    // 1e-5 is about 80 times `f32::EPSILON`. It is a margin for the GPU's maths library, which is not the host's.
    for (method, function) in cases {
        assert_near(&method(&x)?, &a.mapv(function), 1e-5);
    }
    assert_same(&x.maximum(1.0)?, &a.mapv(|x| x.clamp(1.0, f32::INFINITY)));
    assert_same(&x.minimum(1.0)?, &a.mapv(|x| x.clamp(f32::NEG_INFINITY, 1.0)));
    Ok(())
}

#[test]
fn comparisons_give_masks_that_select() -> Result<()> {
    let mut rig = Rig::new(4);
    let (a, x) = row(&mut rig);
    // `with_extremes` draws exactly 2.5 at times, so equality is tried too.
    let masks = [x.eq(2.5)?, x.ne(2.5)?, x.lt(2.5)?, x.le(2.5)?, x.gt(2.5)?, x.ge(2.5)?];
    for (mask, holds) in masks.iter().zip([f32::eq, f32::ne, f32::lt, f32::le, f32::gt, f32::ge]) {
        assert_same(mask, &a.map(|x| holds(x, &2.5).into()));
        assert_same(&mask.select(&x, 7.0)?, &a.mapv(|x| if holds(&x, &2.5) { x } else { 7.0 }));
    }
    // The condition is an `f32` array. No float holds this integer, so it must not pass through the condition's type.
    assert_same(&x.select(i64::MAX - 1, 0)?, &a.mapv(|x| if x != 0.0 { i64::MAX - 1 } else { 0 }));
    Ok(())
}

#[test]
fn casts_convert_as_rust_does() -> Result<()> {
    let (a, x) = row(&mut Rig::new(5));
    assert_same(&x.cast::<u8>()?, &a.mapv(|x| x as u8));
    assert_same(&x.cast::<bf16>()?.cast::<f64>()?, &a.mapv(|x| bf16::from_f32(x).to_f64()));
    Ok(())
}

#[test]
fn expressions_fuse_arrays_of_any_types() -> Result<()> {
    let mut rig = Rig::new(6);
    for _ in 0..10 {
        let [left, right] = shapes(&mut rig);
        let (a, x) = rig.pair::<f64>(&left);
        let (b, y) = rig.pair::<i16>(&right);
        let mut wanted = a.mapv(f64::tanh) * 3.0 - b.mapv(f64::from);
        let fused = Array::<f64>::fuse([&x, &y.view()], |[x, y]| x.tanh() * 3.0 - y)?;
        // 1e-14 is about 45 times `f64::EPSILON`: a margin for the GPU's `tanh`, and for a fused multiply-add.
        assert_near(&fused, &wanted, 1e-14);

        let mut target = rig.array(&wanted);
        // `update` overwrites `target`. Its closure gets the target's own element, and then those of the listed arrays.
        target.update([&y, &x], |own, [y, x]| (own - y) / x)?;
        Zip::from(&mut wanted)
            .and_broadcast(&b)
            .and_broadcast(&a)
            .for_each(|own, &y, x| *own = (*own - f64::from(y)) / x);
        assert_near(&target, &wanted, 1e-14);
    }
    Ok(())
}

#[test]
fn a_shape_error_names_both_shapes() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let mut x = Array::<f32>::zeros(stream, [2, 3])?;
    let y = Array::zeros(stream, [4, 1])?;
    let both = &["[2, 3]", "[4, 1]"];
    assert_refused(&x + &y, both);
    assert_refused(x.to_owned()? * &y, both);
    assert_refused(x.lt(&y), both);
    assert_refused(x.add_in_place(&y), both);
    assert_refused(x.assign(&y), both);
    assert_refused(Array::<f32>::fuse([&x, &x.insert_axis(0)?, &y], |[x, ..]| x), both);
    assert_refused(Array::<f32>::fuse([], |[]| 1.into()), &["at least one"]);
    // Eight arrays, where a fused expression takes at most seven.
    assert_refused(Array::<f32>::fuse([&x as _; 8], |[x, ..]| x), &["7 inputs"]);
    assert_refused(Array::from_ndarray(stream, &arr1(&[1, 2]))?.map(Expr::exp), &["floats", "i32"]);
    Ok(())
}
