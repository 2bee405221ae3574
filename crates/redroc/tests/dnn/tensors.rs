//! Tests MIOpen's tensor arithmetic, changes of layout and reductions against the same operations on each element on
//! the host.
//!
//! A `Host` is a row-major `f64` tensor, whose `at` broadcasts along axes of size 1. The `Rig` uploads one in its
//! current `layout`, which starts as NCHW, and fills each `output` with NaN. Its `check` allows the type's tolerance
//! times the largest expected magnitude.

use redroc::dnn::{Float, Layout, Reduction, Tensor, TensorOp};

use crate::host::{Host, LAYOUTS, Number, Rig, indices, shape};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    each_operation_matches: f32, f16;
    transform_changes_the_layout: f32, f16, bf16;
    a_reduction_finds_its_indices: f32, f16;
}

/// N×C×H×W, with 120 elements. The sizes are arbitrary, but differ so that a swap of axes shows.
const DIMS: &[usize] = &[2, 4, 3, 5];

fn each_operation_matches<T: Number + Float>(rig: &mut Rig) {
    let a = rig.random(DIMS);
    let b = rig.random(&[1, 4, 1, 1]);
    let c = rig.random(DIMS);
    let functions: [fn(f64, f64) -> f64; 4] = [|a, b| a + b, |a, b| a * b, f64::min, f64::max];
    for (op, function) in [TensorOp::Add, TensorOp::Mul, TensorOp::Min, TensorOp::Max].into_iter().zip(functions) {
        let mut device_c = rig.upload::<T>(&c);
        // Each tensor comes with its factor: `c = op(2 × a, −1 × b) + 0.5 × c`. `b` is broadcast.
        rig.dnn.op_tensor(op, (2.0, &rig.upload(&a)), (-1.0, &rig.upload(&b)), (0.5, &mut device_c)).unwrap();
        rig.check(op, &device_c, &Host::from_fn(DIMS, |at| function(2.0 * a.at(at), -b.at(at)) + 0.5 * c.at(at)));
    }
    let mut device_c = rig.upload::<T>(&c);
    rig.dnn.add(-0.5, &rig.upload(&b), &mut device_c).unwrap();
    rig.dnn.scale(4.0, &mut device_c).unwrap();
    rig.check("add and scale", &device_c, &Host::from_fn(DIMS, |at| 4.0 * (c.at(at) - 0.5 * b.at(at))));
}

#[test]
fn any_set_of_axes_can_be_repeated() {
    let rig = &mut Rig::new();
    // Five axes are the most that a tensor may have, NHWC stores the channels last, and `[1]` is a single element.
    for (layout, dims) in [(Layout::Nchw, &[2, 3, 2, 3, 2][..]), (Layout::Nhwc, DIMS), (Layout::Nchw, &[1])] {
        rig.layout = layout;
        // `kept` takes every combination of 0 and 1 for the axes. `size.pow(kept)` is then the whole size for a 1, and
        // for a 0 the size 1, which is broadcast.
        for kept in indices(&vec![2; dims.len()]) {
            let reduced_dims: Vec<_> = dims.iter().zip(kept).map(|(&size, kept)| size.pow(kept as u32)).collect();
            let a = rig.random(dims);
            let b = rig.random(&reduced_dims);
            let mut c = rig.output::<f32>(dims);
            rig.dnn.op_tensor(TensorOp::Add, (1.0, &rig.upload(&a)), (1.0, &rig.upload(&b)), (0.0, &mut c)).unwrap();
            rig.check(&reduced_dims, &c, &Host::from_fn(dims, |at| a.at(at) + b.at(at)));
        }
    }
}

fn transform_changes_the_layout<T: Number>(rig: &mut Rig) {
    let x = rig.random(DIMS);
    rig.layout = Layout::Nhwc;
    let mut y = rig.output::<T>(DIMS);
    rig.layout = Layout::Nchw;
    rig.dnn.transform(&rig.upload(&x), &mut y).unwrap();
    rig.check("y", &y, &x);

    // A change of layout must keep every bit, there and back. In `f16`, a high byte of 0x7c makes a signalling NaN,
    // which arithmetic would make quiet, and one of 0 makes a subnormal, which it might flush.
    let bytes: Vec<u8> = (0..120 * size_of::<T>()).map(|at| [at as u8, 0x7c, at as u8, 0][at % 4]).collect();
    let mut x = Tensor::from_host(&rig.stream, shape(DIMS), &bytemuck::pod_collect_to_vec(&bytes)).unwrap();
    rig.dnn.transform(&x, &mut y).unwrap();
    rig.stream.memset_zeros(&mut x.as_view_mut()).unwrap();
    rig.dnn.transform(&y, &mut x).unwrap();
    assert_eq!(rig.stream.clone_dtoh(&x.as_view().reinterpret::<u8>().unwrap()).unwrap(), bytes);
}

#[test]
fn tensors_can_share_a_buffer() {
    let rig = &mut Rig::new();
    // Two tensors of 120 elements, and one element between them.
    let values = rig.random(&[241]);
    let mut buffer = rig.buffer::<f32>(&values);
    let (first, mut rest) = buffer.split_at_mut(120).unwrap();
    let mut y = Tensor::new(rest.slice_mut(1..).unwrap(), shape(DIMS)).unwrap();
    rig.dnn.add(1.0, &Tensor::new(first, shape(DIMS)).unwrap(), &mut y).unwrap();
    // Elements 121 to 240 gain elements 0 to 119. Element 120 lies between the two tensors.
    let added = |at: usize| at.checked_sub(121).map_or(0.0, |from| values.at(&[from]));
    let expected = Host::from_fn(&[241], |at| values.at(at) + added(at[0]));
    // Random values are odd sixteenths within ±2, whose sums are exact, so the tolerance is 0.
    rig.check_values("the whole buffer", &buffer, &expected.values, 0.0);
}

#[test]
fn each_reduction_matches() {
    let rig = &mut Rig::new();
    let x = rig.random(DIMS);
    let on_host = |reduction, values: &[f64]| match reduction {
        Reduction::Sum => values.iter().sum(),
        Reduction::Product => values.iter().product(),
        Reduction::Mean => values.iter().sum::<f64>() / values.len() as f64,
        Reduction::Min => values.iter().fold(f64::MAX, |least, value| least.min(*value)),
        Reduction::Max => values.iter().fold(f64::MIN, |most, value| most.max(*value)),
        Reduction::AbsMax => values.iter().fold(0.0, |most, value| value.abs().max(most)),
        Reduction::Norm1 => values.iter().map(|value| value.abs()).sum(),
        _ => values.iter().map(|value| value * value).sum::<f64>().sqrt(),
    };
    // Each reduction with its result's sizes. It runs over the axes that are 1 there, which for `AbsMax` are none.
    let cases = [
        (Reduction::Sum, [1, 4, 1, 1]),
        (Reduction::Product, [2, 1, 3, 5]),
        (Reduction::Mean, [1, 1, 1, 1]),
        (Reduction::Min, [2, 4, 1, 5]),
        (Reduction::Max, [2, 4, 1, 1]),
        (Reduction::AbsMax, [2, 4, 3, 5]),
        (Reduction::Norm1, [1, 4, 3, 5]),
        (Reduction::Norm2, [2, 1, 1, 5]),
    ];
    for ((reduction, reduced_dims), layout) in cases.into_iter().zip(LAYOUTS.into_iter().cycle()) {
        rig.layout = layout;
        let mut y = rig.output::<f32>(&reduced_dims);
        rig.dnn.reduce(reduction, &rig.upload(&x), &mut y).unwrap();
        rig.check(reduction, &y, &x.reduce(&reduced_dims, |values| on_host(reduction, values)));
    }
}

fn a_reduction_finds_its_indices<T: Number + Float>(rig: &mut Rig) {
    let x = rig.random(DIMS);
    let reduced_dims = [1, 4, 1, 1];
    let mut y = rig.output::<T>(&reduced_dims);
    let mut places = rig.stream.alloc_zeros(4).unwrap();
    rig.dnn.reduce_with_indices(Reduction::Max, &rig.upload(&x), &mut y, &mut places).unwrap();
    let largest = x.reduce(&reduced_dims, |values| values.iter().copied().fold(f64::MIN, f64::max));
    rig.check("y", &y, &largest);
    // A reduction of the same shapes, but with no indices, must work after one with them.
    rig.dnn.reduce(Reduction::Sum, &rig.upload(&x), &mut y).unwrap();
    rig.check("without indices", &y, &x.reduce(&reduced_dims, |values| values.iter().sum()));

    // A group is the elements that reduce to one result: here, one channel. Each index counts within its own group, and
    // must lead to the largest value.
    let places = rig.stream.clone_dtoh(&places).unwrap();
    let found: Vec<_> =
        x.groups(&reduced_dims).iter().zip(places).map(|(group, place)| group[place as usize]).collect();
    assert_eq!(found, largest.values);
}
