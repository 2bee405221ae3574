//! Tests `resize` against the definitions of nearest and bilinear resampling, written out for each output element.
//! Images are `[batch, channels, height, width]`.

use crate::*;

fn nearest_repeats_and_drops_elements<T: HostElement>() {
    let mut rig = Rig::new(5);
    for _ in 0..30 {
        // Each length is drawn from 1 to the limit given here.
        let old = lengths(&mut rig, [2, 3, 9, 12]);
        let [height, width] = lengths(&mut rig, [14, 20]);
        // One value in 20 is an edge case, such as NaN or an integer's limit.
        let values = rig.with_extremes::<T>(&old, 20);
        let source_position =
            |position: usize, old: usize, new: usize| (position as f64 * (old as f64 / new as f64)) as usize;

        let expected = ArrayD::from_shape_fn(&[old[0], old[1], height, width][..], |at| {
            values[[at[0], at[1], source_position(at[2], old[2], height), source_position(at[3], old[3], width)]]
        });

        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
        let x = rig.input(&values);
        let mut out = rig.output::<T>(expected.shape());
        resize(&rig.stream, &x.tensor(), Resampling::Nearest, &mut out.tensor_mut()).unwrap();
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        out.assert_near(&expected, 0.0, &x.layout);
    }
}
for_types!(nearest_repeats_and_drops_elements: u8 f32);

fn bilinear_weighs_elements_by_their_distance<T: HostElement>() {
    let mut rig = Rig::new(6);
    for round in 0..30 {
        let old = lengths(&mut rig, [2, 3, 6, 8]);
        let new = lengths(&mut rig, [10, 14]);
        // Each axis has an explicit scale half the time. Otherwise its scale is the ratio of the lengths.
        let scales = [0, 1].map(|_| rig.rng.random_bool(0.5).then(|| rig.rng.random_range(0.3..3.0)));
        let resampling =
            if round % 3 == 0 { Resampling::BilinearAlignCorners } else { Resampling::Bilinear { scales } };

        // The weight of old position `from` in new position `to` along an axis (0 is down, 1 is across). It falls
        // from 1 to 0 over one element's distance from where the new position lies in the old image.
        let weight = |axis: usize, to: usize, from: usize| {
            let to = to as f64;
            let old = old[2 + axis] as f64;
            let new = new[axis] as f64;
            let position = match resampling {
                Resampling::BilinearAlignCorners if new == 1.0 => 0.0,
                Resampling::BilinearAlignCorners => to * (old - 1.0) / (new - 1.0),
                _ => (to + 0.5) / scales[axis].unwrap_or(new / old) - 0.5,
            };
            (1.0 - (position.clamp(0.0, old - 1.0) - from as f64).abs()).max(0.0)
        };

        let values = rig.ordinary::<T>(&old);
        let expected = ArrayD::from_shape_fn(&[old[0], old[1], new[0], new[1]][..], |at| {
            let term = |(y, x)| values[[at[0], at[1], y, x]].f64() * weight(0, at[2], y) * weight(1, at[3], x);
            T::from_f64(ndarray::indices([old[2], old[3]]).into_iter().map(term).sum())
        });

        let x = rig.input(&values);
        let mut out = rig.output::<T>(expected.shape());
        resize(&rig.stream, &x.tensor(), resampling, &mut out.tensor_mut()).unwrap();
        // Each element must be within `tolerance·(1 + |expected|)`. `tolerance(n)` allows for rounding the result, and
        // for a sum of n terms within ±16 in at least `f32`. Four elements are mixed, each with a weight that has its
        // own rounding, so 8 counts four terms and four weights.
        out.assert_near(&expected, tolerance::<T>(8), (resampling, &x.layout));
    }
}
for_types!(bilinear_weighs_elements_by_their_distance: f16 f32 f64);

#[test]
fn a_mix_of_integers_is_truncated_and_keeps_flat_areas() {
    let mut rig = Rig::new(0);
    let x = rig.dense(&ndarray::array![[[[0u8, 255, 255]]]].into_dyn());
    let mut out = rig.output::<u8>(&[1, 1, 1, 15]);
    resize(&rig.stream, &x.tensor(), Resampling::BilinearAlignCorners, &mut out.tensor_mut()).unwrap();
    // The old pixels land on positions 0, 7 and 14, so the result climbs to 255 in seven steps and stays there.
    assert_eq!(Vec::from_iter(out.read()), Vec::from_iter((0..15).map(|place| (255 * place / 7).min(255) as u8)));
}

#[test]
fn unsuitable_images_and_scales_are_refused() {
    let mut rig = Rig::new(0);
    let [x, empty, other, mut out] =
        [[1, 2, 3, 3], [1, 2, 0, 3], [1, 3, 3, 3], [1, 2, 4, 4]].map(|shape| rig.output::<f32>(&shape));
    let out = &mut out.tensor_mut();
    let stream = &rig.stream;
    assert_refused(resize(stream, &empty.tensor(), Resampling::Nearest, out), &["no element"]);
    // `other` has three channels, so the error names the three-channel shape that `out` would need.
    assert_refused(resize(stream, &other.tensor(), Resampling::Nearest, out), &["[1, 3, 4, 4]"]);
    for scale in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_refused(
            resize(stream, &x.tensor(), Resampling::Bilinear { scales: [None, Some(scale)] }, out),
            &["scales"],
        );
    }
}
