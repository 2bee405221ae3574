//! Tests elementwise expressions (`map` and `update`) against the same functions in `f64` or wrapping `i64` on the
//! host.
//!
//! Every distinct expression compiles a kernel. To keep that cost down, [`any_of`] joins many functions into one
//! expression, and a third input picks the function for each element.

use libm::erf;

use crate::rig::sweep::{assert_each, within_roundings};
use crate::*;

/// An expression of two inputs, and what it gives for two host numbers.
type Case<N> = (fn(Expr, Expr) -> Expr, fn(N, N) -> N);

/// A comparison's result as a kernel gives it: 1 or 0.
fn truth(holds: bool) -> f64 {
    f64::from(u8::from(holds))
}

/// The operations on floats. `max` and `min` propagate NaN, unlike Rust's.
const FLOATS: &[Case<f64>] = &[
    (|x, y| x + y, |x, y| x + y),
    (|x, y| x - y, |x, y| x - y),
    (|x, y| x * y, |x, y| x * y),
    (|x, y| x / y, |x, y| x / y),
    (|x, y| x % y, |x, y| x % y),
    (|x, y| x.powf(y), f64::powf),
    (|x, y| x.max(y), |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { x.max(y) }),
    (|x, y| x.min(y), |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { x.min(y) }),
    (|x, y| x.eq(y), |x, y| truth(x == y)),
    (|x, y| x.ne(y), |x, y| truth(x != y)),
    (|x, y| x.lt(y), |x, y| truth(x < y)),
    (|x, y| x.le(y), |x, y| truth(x <= y)),
    (|x, y| x.gt(y), |x, y| truth(x > y)),
    (|x, y| x.ge(y), |x, y| truth(x >= y)),
    (|x, _| -x, |x, _| -x),
    (|x, _| x.abs(), |x, _| x.abs()),
    (|x, _| x.sign(), |x, _| if x == 0.0 { 0.0 } else { x.signum() }),
    (|x, _| x.square(), |x, _| x * x),
    (|x, _| x.relu(), |x, _| if x < 0.0 { 0.0 } else { x }),
    (|x, _| x.recip(), |x, _| x.recip()),
    (|x, _| x.sqrt(), |x, _| x.sqrt()),
    (|x, _| x.exp(), |x, _| x.exp()),
    (|x, _| x.ln(), |x, _| x.ln()),
    (|x, _| x.sin(), |x, _| x.sin()),
    (|x, _| x.cos(), |x, _| x.cos()),
    (|x, _| x.tanh(), |x, _| x.tanh()),
    (|x, _| x.erf(), |x, _| erf(x)),
    (|x, _| x.floor(), |x, _| x.floor()),
    (|x, _| x.ceil(), |x, _| x.ceil()),
    (|x, _| x.round(), |x, _| x.round()),
    (|x, _| x.sigmoid(), |x, _| 1.0 / (1.0 + (-x).exp())),
    (|x, _| x.silu(), |x, _| x / (1.0 + (-x).exp())),
    (
        |x, _| x.gelu(),
        |x, _| 0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
    ),
    (|x, _| x.gelu_erf(), |x, _| 0.5 * x * (1.0 + erf(x / std::f64::consts::SQRT_2))),
    (|x, _| x.elu(0.5), |x, _| if x > 0.0 { x } else { 0.5 * x.exp_m1() }),
    (|x, _| 1.5 * x - 2, |x, _| 1.5 * x - 2.0),
];

/// The operations on integers. They wrap, and a division by zero gives 0.
const INTEGERS: &[Case<i64>] = &[
    (|x, y| x + y, i64::wrapping_add),
    (|x, y| x - y, i64::wrapping_sub),
    (|x, y| x * y, i64::wrapping_mul),
    (|x, y| x / y, |x, y| if y == 0 { 0 } else { x.wrapping_div(y) }),
    (|x, y| x % y, |x, y| if y == 0 { 0 } else { x.wrapping_rem(y) }),
    (|x, y| x.max(y), Ord::max),
    (|x, y| x.min(y), Ord::min),
    (|x, y| x.eq(y), |x, y| (x == y).into()),
    (|x, y| x.ne(y), |x, y| (x != y).into()),
    (|x, y| x.lt(y), |x, y| (x < y).into()),
    (|x, y| x.le(y), |x, y| (x <= y).into()),
    (|x, y| x.gt(y), |x, y| (x > y).into()),
    (|x, y| x.ge(y), |x, y| (x >= y).into()),
    (|x, _| -x, |x, _| x.wrapping_neg()),
    (|x, _| x.abs(), |x, _| x.wrapping_abs()),
    (|x, _| x.sign(), |x, _| x.signum()),
    (|x, _| x.square(), |x, _| x.wrapping_mul(x)),
    (|x, _| x.relu(), |x, _| x.max(0)),
    (|x, _| 3 * x + 7, |x, _| x.wrapping_mul(3).wrapping_add(7)),
];

/// How many operations share a kernel, so that few are compiled: the integer cases take one, and the float cases two.
const CASES_PER_KERNEL: usize = 19;

/// One expression for all the cases. Input 2 is the index of the case to apply to inputs 0 and 1.
fn any_of<N>(cases: &[Case<N>]) -> Expr {
    let [x, y, which] = [0, 1, 2].map(Expr::input);
    // A case's `.0` builds its expression, and its `.1` is the host's function.
    let mut expr = cases[0].0(x.clone(), y.clone());
    for (index, (on_device, _)) in cases.iter().enumerate().skip(1) {
        // `select` takes its last operand where the condition is zero, which is where `which == index`.
        expr = Expr::select(which.clone() - index as i32, expr, on_device(x.clone(), y.clone()));
    }
    expr
}

/// Every function, with each awkward first input beside each awkward second one. Awkward values have extreme scales or
/// a large mean, or are constants, NaN or infinities.
fn awkward_operands<T: HostElement>(rig: &mut Rig) {
    let mut awkward = || -> Vec<T> { rig.awkward::<T>(&[3]).into_iter().flat_map(|(_, values)| values).collect() };
    let firsts = awkward();
    let seconds = awkward();

    for cases in FLOATS.chunks(CASES_PER_KERNEL) {
        let shape = &[firsts.len(), seconds.len()][..];
        let x = rig.dense(&ArrayD::from_shape_fn(shape, |at| firsts[at[0]]));
        let y = rig.dense(&ArrayD::from_shape_fn(shape, |at| seconds[at[1]]));
        for (index, (on_device, on_host)) in cases.iter().enumerate() {
            let picks = rig.dense(&ArrayD::from_elem(shape, index as u8));
            let mut out = rig.dense(&ArrayD::from_elem(shape, T::from_i64(UNWRITTEN)));
            map(&rig.stream, &any_of(cases), &[&x.tensor(), &y.tensor(), &picks.tensor()], &mut out.tensor_mut())
                .unwrap();

            let name = format!("{:?}", on_device(Expr::input(0), Expr::input(1)));
            // GELU and subtraction take differences of terms as large as their input, so their error scales with the
            // input. An expression's debug text names its operations, which tells those cases apart.
            let cancels = name.contains("Gelu") || name.contains("Sub");
            // An element passes if it lies between the expected value less and plus its error, each rounded to the
            // element type. So even `Expected::exactly` allows that one rounding. An expected NaN or infinity must be
            // matched.
            assert_each(&name, &out.read(), |at| {
                let first = firsts[at[0]].f64();
                let value = on_host(first, seconds[at[1]].f64());
                // The error allowed is 16 epsilons of the compute type (`f32`, or `f64` for an `f64` result), times the
                // last argument. 16 is a margin, not a derived bound. It must cover the GPU's maths functions, and
                // formulas that chain several of them.
                within_roundings::<T>(value, 16.0, value.abs() + if cancels { first.abs() } else { 0.0 })
            });
        }
    }
}

#[test]
#[ignore = "slow: every function and type"]
fn whole_sweep_of_functions() {
    let rig = &mut Rig::new(46);
    awkward_operands::<f32>(rig);
    awkward_operands::<half::bf16>(rig);
    awkward_operands::<f64>(rig);
}

/// Runs a random case on each element of random tensors. The host computes in `N`, to which `widen` converts.
fn check_cases<T: HostElement, N: Copy>(cases: &[Case<N>], widen: fn(T) -> N, narrow: fn(N) -> T) {
    let mut rig = Rig::new(5);
    for cases in cases.chunks(CASES_PER_KERNEL) {
        let expr = any_of(cases);
        for _ in 0..25 {
            // From 0 to 4 axes. One value in 5 is an edge case, such as NaN or an integer's limit.
            let shape = any_shape(&mut rig, 0);
            let a = rig.with_extremes::<T>(&shape, 5);
            let b = rig.with_extremes::<T>(&shape, 5);
            let picks = a.mapv(|_| rig.rng.random_range(0..cases.len() as u8));
            let expected = Zip::from(&a)
                .and(&b)
                .and(&picks)
                .map_collect(|&a, &b, &pick| narrow(cases[pick as usize].1(widen(a), widen(b))));

            // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed
            // element.
            let a = rig.input(&a);
            let b = rig.input(&b);
            let picks = rig.input(&picks);

            let mut out = rig.output::<T>(&shape);
            map(&rig.stream, &expr, &[&a.tensor(), &b.tensor(), &picks.tensor()], &mut out.tensor_mut()).unwrap();
            // A 16-bit result is computed in `f32`, so little but its own rounding shows: one on the GPU and one on the
            // host. For wider types, 16 is a margin for the error of the GPU's maths functions.
            let roundings = if size_of::<T>() == 2 { 2.0 } else { 16.0 };
            // Each element must be within `tolerance·(1 + |expected|)`, and NaN matches NaN. The gaps between the
            // elements in the buffer must be unchanged too.
            out.assert_near(&expected, roundings * T::EPSILON, (&a.layout, &b.layout));
        }
    }
}

fn every_operation_agrees_with_the_host<T: HostElement>() {
    if T::DTYPE.is_float() {
        check_cases(FLOATS, T::f64, T::from_f64)
    } else {
        check_cases(INTEGERS, T::i64, T::from_i64)
    }
}
for_types!(every_operation_agrees_with_the_host: u8 i16 u32 i32 i64 f16 bf16 f32 f64);

fn inputs_broadcast_and_the_target_updates_in_place<T: HostElement>() {
    let mut rig = Rig::new(6);
    for _ in 0..60 {
        let shape = any_shape(&mut rig, 0);
        // A shape that broadcasts to `shape`: it lacks up to half of the axes, at the front, and others may be 1.
        let skipped = rig.rng.random_range(0..=shape.len()) / 2;
        let small: Vec<usize> = shape[skipped..].iter().map(|&len| if rig.rng.random() { len } else { 1 }).collect();
        let a = rig.ordinary::<T>(&shape);
        let b = rig.ordinary::<T>(&small);
        let expected = Zip::from(&a).and_broadcast(&b).map_collect(|a, b| match T::DTYPE.is_float() {
            true => T::from_f64(a.f64() - b.f64()),
            false => T::from_i64(a.i64() - b.i64()),
        });

        let mut target = rig.input(&a);
        let b = rig.input(&b);
        update(&rig.stream, &(Expr::input(0) - Expr::input(1)), &[&b.tensor()], &mut target.tensor_mut()).unwrap();
        target.assert_near(&expected, 0.0, &b.layout);
    }
}
for_types!(inputs_broadcast_and_the_target_updates_in_place: u8 i64 bf16 f32);

#[test]
fn unsuitable_expressions_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<u8>(&[2, 3]);
    let mut out = rig.output::<u8>(&[2, 3]);
    let x = x.tensor();

    let first = || Expr::input(0);
    let mut run = |expr: Expr, inputs: &[&Tensor]| map(&rig.stream, &expr, inputs, &mut out.tensor_mut());
    assert_refused(run(Expr::input(1), &[&x]), &["input 1", "1 inputs"]);
    // The kernel has nine operands, of which the output and a loop's position take two. That leaves seven inputs.
    assert_refused(run(first(), &[&x; 8]), &["7 inputs, not 8"]);
    assert_refused(run(first().sqrt(), &[&x]), &["Sqrt", "u8"]);
    assert_refused(run(first() + 0.5, &[&x]), &["0.5", "no integer"]);
    assert_refused(run(first() + 256, &[&x]), &["256", "u8"]);
    // One constant more than an expression may have.
    assert_refused(run((0..33).fold(first(), |sum, _| sum + 1), &[&x]), &["32 constants"]);
    // Each step doubles the expression, so it must be refused without visiting all its parts.
    assert_refused(run((0..99).fold(first(), |sum, _| sum.clone() + sum), &[&x]), &["128 parts"]);
    let mut other = rig.output::<u8>(&[3, 2]);
    assert_refused(map(&rig.stream, &first(), &[&x], &mut other.tensor_mut()), &["[2, 3]", "[3, 2]"]);
    assert_refused(fill(&rig.stream, 1.0f32, &mut other.tensor_mut()), &["f32", "u8"]);
}
