//! Tests MIOpen's reductions and the gradient of a bias on awkward data: extreme scales, a large mean, constants, NaN
//! and infinities.
//!
//! A *group* is the elements that reduce to one result, and `reduced_dims` has a 1 on each axis that is reduced. The
//! reference is the same reduction of each group in `f64`. `rig.expect` checks each result against that value and its
//! error, with one more rounding to the element type.

use redroc::dnn::{Float, Reduction};
use redroc_tests::samples::Expected;

use super::{sum_of_sizes, within};
use crate::host::{Host, Number, Rig};

// Makes tests that call each function with several lengths. Types after the `|` run only in an ignored, slow test.
sweeps! {
    reductions: f32 | f16;
}

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    bias_gradients: f32, f16;
}

/// The reductions that add up their values.
const SUMS: [Reduction; 4] = [Reduction::Sum, Reduction::Mean, Reduction::Norm1, Reduction::Norm2];
/// The reductions that choose one element, and so can report its index.
const CHOICES: [Reduction; 3] = [Reduction::Min, Reduction::Max, Reduction::AbsMax];

/// The place of the first NaN, or else of the first extreme.
fn chosen(reduction: Reduction, values: &[f64]) -> usize {
    let rank = |place: usize| match reduction {
        Reduction::Min => -values[place],
        Reduction::Max => values[place],
        _ => values[place].abs(),
    };
    let extreme = (0..values.len()).fold(0, |best, place| if rank(place) > rank(best) { place } else { best });
    values.iter().position(|value| value.is_nan()).unwrap_or(extreme)
}

/// The expected result for one group of values.
fn reduced(reduction: Reduction, values: &[f64]) -> Expected {
    let count = values.len() as f64;
    // `within` allows `roundings` × `f32::EPSILON` × its last argument. No thread adds more than 64 terms in `f32`,
    // each with half a rounding. The added 1 is a margin for the last step, such as a division or a square root.
    let roundings = count.min(64.0) / 2.0 + 1.0;
    let relative = |value| within(value, roundings, value);
    match reduction {
        Reduction::Sum => within(values.iter().sum(), roundings, sum_of_sizes(values)),
        Reduction::Mean => within(values.iter().sum::<f64>() / count, roundings, sum_of_sizes(values) / count),
        Reduction::Product => relative(values.iter().product()),
        Reduction::Norm1 => relative(sum_of_sizes(values)),
        Reduction::Norm2 => relative(values.iter().map(|value| value * value).sum::<f64>().sqrt()),
        Reduction::AbsMax => Expected::exactly(values[chosen(reduction, values)].abs()),
        _ => Expected::exactly(values[chosen(reduction, values)]),
    }
}

/// Checks each of `reductions` from `x` to `reduced_dims`, and the indices of those that choose an element.
fn check<T: Number + Float>(rig: &Rig, reductions: &[Reduction], name: &str, x: &Host, reduced_dims: &[usize]) {
    // The groups come in the row-major order of their results.
    let groups = x.groups(reduced_dims);
    // Only its `offset` is used, which turns a result's index into the number of its group.
    let result = Host::from_fn(reduced_dims, |_| 0.0);
    let device_x = rig.upload::<T>(x);
    for &reduction in reductions {
        let expected = |at: &[usize]| reduced(reduction, &groups[result.offset(at)]);
        let mut y = rig.output(reduced_dims);
        rig.dnn.reduce(reduction, &device_x, &mut y).unwrap();
        rig.expect((reduction, name), &y, expected);
        if CHOICES.contains(&reduction) {
            let mut y = rig.output(reduced_dims);
            let mut places = rig.stream.alloc_zeros(groups.len()).unwrap();
            rig.dnn.reduce_with_indices(reduction, &device_x, &mut y, &mut places).unwrap();
            rig.expect((reduction, "with indices", name), &y, expected);
            let wanted: Vec<u32> = groups.iter().map(|group| chosen(reduction, group) as u32).collect();
            assert_eq!(rig.stream.clone_dtoh(&places).unwrap(), wanted, "{reduction:?} of {name}");
        }
    }
}

fn reductions<T: Number + Float>(rig: &mut Rig, length: usize) {
    // The kernel arranges its threads in one way for the contiguous axis, and in another for a strided one.
    for (dims, reduced_dims) in [([3, length], [3, 1]), ([length, 3], [1, 3])] {
        for (name, x) in rig.awkward::<T>(&dims) {
            check::<T>(rig, &[&SUMS[..], &CHOICES, &[Reduction::Product]].concat(), &name, &x, &reduced_dims);
        }
    }
}

#[test]
fn groups_that_several_blocks_share_are_reduced() {
    let rig = &mut Rig::new();
    // A thread takes up to 64 values. A contiguous group has 256 threads and a strided one here 16, so a group of more
    // than 16,384 or 1024 values is split among workgroups.
    for (dims, reduced_dims) in [([2, 17_000], [2, 1]), ([1100, 17], [1, 17])] {
        // The squares of these overflow `f32`.
        let mut x = rig.ordinary::<f32>(&dims).map(|value| value * 2f64.powi(100));
        *x.values.last_mut().unwrap() = f64::NAN;
        check::<f32>(rig, &[&SUMS[..], &CHOICES].concat(), "large values and a NaN", &x, &reduced_dims);
    }
}

fn bias_gradients<T: Number + Float>(rig: &mut Rig) {
    let reduced_dims = &[1, 4, 1, 1];
    for (name, dy) in rig.awkward::<T>(&[2, 4, 3, 5]) {
        let mut db = rig.output::<T>(reduced_dims);
        rig.dnn.bias_backward(&rig.upload(&dy), &mut db).unwrap();
        let channels = dy.groups(reduced_dims);
        rig.expect(name, &db, |at| reduced(Reduction::Sum, &channels[at[1]]));
    }
}
