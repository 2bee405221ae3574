//! Tests rotations, resizing, windows and scatters on the awkward data of the [sweep](crate::sweep): extreme scales, a
//! large mean, constants, NaN and infinities.
//!
//! For each element of a result, at index `at`, the host lists the terms that it is the sum of. `sum_of` expects the
//! sum of some terms in any order. For each term it allows an error of the compute type's epsilon (that of `f32`, or
//! `f64` for an `f64` result) times the sum of the terms' magnitudes.
//!
//! An element passes if it lies between the expected value less and plus its error, each rounded to the element type.
//! So even `Expected::exactly` allows that one rounding. An expected NaN or infinity must be matched.

use redroc_tests::samples::Expected;

use crate::rig::sweep::*;
use crate::sweep::run;
use crate::*;

// Each function becomes a quick test of the first type at two lengths, and an ignored test of every type at more
// lengths.
sweep!(resizes: f32 f16 f64);
sweep!(rotations: f32 f16 bf16 f64);
sweep!(windows: f32 f16 bf16 f64);

fn resizes<T: HostElement>(rig: &mut Rig, length: usize) {
    let centred = Resampling::Bilinear { scales: [None; 2] };
    // Each case has the new height and width of a 2 × `length` image. Each ratio is a power of two, so a weight that
    // should be zero is exactly that.
    let cases = [
        // The same size.
        (centred, [2, length]),
        // Doubled.
        (centred, [4, 2 * length]),
        // Half as high.
        (centred, [1, length]),
        // A new pixel between each two old ones.
        (Resampling::BilinearAlignCorners, [3, 2 * length - 1]),
    ];

    for (name, x) in rig.awkward::<T>(&[1, 1, 2, length]) {
        for (resampling, new) in cases {
            // The old positions along an axis that the new position `to` is mixed from, with their weights.
            let neighbours = |axis: usize, to: usize| -> Vec<(usize, f64)> {
                let old = x.shape()[2 + axis] as f64;
                let position = match resampling {
                    Resampling::BilinearAlignCorners => to as f64 * (old - 1.0) / (new[axis] - 1) as f64,
                    _ => ((to as f64 + 0.5) * old / new[axis] as f64 - 0.5).clamp(0.0, old - 1.0),
                };
                let weighted =
                    [position as usize, position as usize + 1].map(|from| (from, 1.0 - (position - from as f64).abs()));
                weighted.into_iter().filter(|&(_, weight)| weight > 0.0).collect()
            };

            // `run` uploads `x`, applies the operation, and downloads a result of the given shape.
            let y: ArrayD<T> = run(rig, &x, &[1, 1, new[0], new[1]], |x, out| resize(&rig.stream, x, resampling, out));
            assert_each((resampling, &name), &y, |at| {
                let mut terms: Vec<f64> = Vec::new();
                for (row, row_weight) in neighbours(0, at[2]) {
                    for (column, weight) in neighbours(1, at[3]) {
                        terms.push(x[[0, 0, row, column]].f64() * row_weight * weight);
                    }
                }
                sum_of::<T>(&terms)
            });
        }

        let y: ArrayD<T> =
            run(rig, &x, &[1, 1, 1, 2 * length], |x, out| resize(&rig.stream, x, Resampling::Nearest, out));
        assert_each(("nearest", &name), &y, |at| Expected::exactly(x[[0, 0, 0, at[3] / 2]].f64()));
    }
}

/// The first row has the angle 0, whose sine makes NaN of an infinity, as it does in the formula.
fn rotations<T: HostElement>(rig: &mut Rig, pairs: usize) {
    let angles = ArrayD::from_shape_fn(&[2, pairs][..], |at| (at[0] * (1 + at[1])) as f64);
    let cos = angles.mapv(|angle| T::from_f64(angle.cos()));
    let sin = angles.mapv(|angle| T::from_f64(angle.sin()));
    let tables = [rig.dense(&cos), rig.dense(&sin)];

    for (name, x) in rig.awkward::<T>(&[2, 2 * pairs]) {
        for pairing in [Pairing::Halves, Pairing::Neighbours] {
            let y: ArrayD<T> = run(rig, &x, x.shape(), |x, out| {
                rope(&rig.stream, x, [&tables[0].tensor(), &tables[1].tensor()], pairing, out)
            });
            assert_each((pairing, &name), &y, |at| {
                let [row, column] = at.try_into().unwrap();
                // The number of this column's pair, and the pair's other column.
                let (pair, partner) = match pairing {
                    Pairing::Halves => (column % pairs, (column + pairs) % (2 * pairs)),
                    // `Neighbours`.
                    _ => (column / 2, column ^ 1),
                };
                // A pair (a, b) becomes (a·cos − b·sin, b·cos + a·sin), so the first element subtracts its partner.
                let sign = if column < partner { -1.0 } else { 1.0 };
                let own = x[at].f64() * cos[[row, pair]].f64();
                sum_of::<T>(&[own, sign * x[[row, partner]].f64() * sin[[row, pair]].f64()])
            });
        }
    }
}

/// Windows of three taps (elements) that overlap by one, along a sequence with one element of padding at each end. So
/// tap t at position p covers column 2p + t − 1.
fn windows<T: HostElement>(rig: &mut Rig, positions: usize) {
    const CHANNELS: usize = 5;
    let window = Window::new([1, 3]).stride([1, 2]).padding([0, 1]);
    let width = 2 * positions;
    let image = &[1, 1, 1, width];
    // The axes are batch, positions down and across, channels, and taps down and across.
    let patches = &[1, 1, positions, 1, 1, 3];
    // The positions and taps that cover a column.
    let covering = |column: usize| {
        // Only the positions column / 2 and column / 2 + 1 can reach the column.
        let near = (column / 2..positions).take(2).flat_map(|position| (0..3).map(move |tap| (position, tap)));
        near.filter(move |(position, tap)| 2 * position + tap == column + 1)
    };

    for (name, x) in rig.awkward::<T>(image) {
        let y: ArrayD<T> = run(rig, &x, patches, |x, out| unfold(&rig.stream, x, window, out));
        assert_each(("unfold", &name), &y, |at| {
            // `at[2]` is the position and `at[5]` the tap. Column −1 is padding, which gives 0.
            Expected::exactly((2 * at[2] + at[5]).checked_sub(1).map_or(0.0, |column| x[[0, 0, 0, column]].f64()))
        });
    }

    for (name, x) in rig.awkward::<T>(patches) {
        let y: ArrayD<T> = run(rig, &x, image, |x, out| fold(&rig.stream, x, window, out));
        assert_each(("fold", &name), &y, |at| {
            sum_of::<T>(&Vec::from_iter(covering(at[3]).map(|(position, tap)| x[[0, 0, position, 0, 0, tap]].f64())))
        });
    }

    let check_conv_transpose = |rig: &Rig, what: (&str, &str), x: &ArrayD<T>, weight: &ArrayD<T>| {
        let y: ArrayD<T> =
            run(rig, x, image, |x, out| conv_transpose(&rig.stream, x, &rig.dense(weight).tensor(), window, out));
        assert_each(what, &y, |at| {
            let products = covering(at[3]).flat_map(|(position, tap)| {
                (0..CHANNELS)
                    .map(move |channel| x[[0, channel, 0, position]].f64() * weight[[channel, 0, 0, tap]].f64())
            });
            sum_of::<T>(&Vec::from_iter(products))
        });
    };

    let ordinary_x = rig.ordinary::<T>(&[1, CHANNELS, 1, positions]);
    let ordinary_weight = rig.ordinary::<T>(&[CHANNELS, 1, 1, 3]);
    for (name, x) in rig.awkward::<T>(ordinary_x.shape()) {
        check_conv_transpose(rig, ("conv_transpose's x", &name), &x, &ordinary_weight);
    }
    for (name, weight) in rig.awkward::<T>(ordinary_weight.shape()) {
        check_conv_transpose(rig, ("conv_transpose's weight", &name), &ordinary_x, &weight);
    }
}

/// Scatters into four elements. Every eighth index cycles through 0, 1 and 2, and the rest are 1. So at the greater
/// lengths element 1 has enough terms for the kernel that first sums chunks of 32. No index names element 3.
fn scatters<T: HostElement>(rig: &mut Rig, length: usize) {
    type Write = fn(&std::sync::Arc<redroc::hip::HipStream>, &Tensor, Indices, &mut TensorMut) -> redroc::Result<()>;
    let writes: [(&str, Write); 3] = [("scatter", scatter), ("scatter_add", scatter_add), ("index_add", index_add)];
    let picks = ArrayD::from_shape_fn(&[length][..], |at| if at[0] % 8 == 0 { at[0] as u32 / 8 % 3 } else { 1 });
    let device_picks = rig.dense(&picks);
    let ordinary = rig.ordinary::<T>(&[4]);
    let targets = rig.awkward::<T>(&[4]);

    // Each awkward source is written to an ordinary target, and to a target with the same kind of awkward data.
    for ((name, source), (_, awkward)) in rig.awkward::<T>(&[length]).into_iter().zip(targets) {
        let device_source = rig.dense(&source);
        for old in [&ordinary, &awkward] {
            for (operation, write) in writes {
                let mut target = rig.dense(old);
                let list = device_picks.tensor();
                write(&rig.stream, &device_source.tensor(), Indices::new(&list, 0), &mut target.tensor_mut()).unwrap();
                assert_each((operation, &name), &target.read(), |at| {
                    let named = (0..length).filter(|&index| picks[index] as usize == at[0]);
                    let mut terms = vec![old[at].f64()];
                    terms.extend(named.map(|index| source[index].f64()));
                    // Of several writes to one element, `scatter` keeps the last.
                    if operation == "scatter" { Expected::exactly(terms[terms.len() - 1]) } else { sum_of::<T>(&terms) }
                });
            }
        }
    }
}

#[test]
#[ignore = "slow: each type compiles several kernels"]
fn whole_sweep_of_scatters() {
    let rig = &mut Rig::new(45);
    // Lengths around 32, 64 and 128.
    for length in redroc_tests::awkward::ORDERS {
        scatters::<f32>(rig, length);
        scatters::<half::f16>(rig, length);
        scatters::<f64>(rig, length);
    }
}
