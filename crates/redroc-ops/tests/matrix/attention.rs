//! Tests flash attention with each of its options, alone and together.

use std::ops::Range;

use half::f16;
use ndarray::arr1;

use super::*;
use crate::rig::UNWRITTEN;

#[derive(Clone, Debug, Default)]
struct Case {
    batch: usize,
    key_heads: usize,
    sharers: usize,
    queries: usize,
    keys: usize,
    /// Of the keys and of the values.
    widths: [usize; 2],
    scale: Option<f32>,
    cap: Option<f32>,
    before: Option<usize>,
    after: Option<usize>,
    has_bias: bool,
    has_mask: bool,
    /// The starts of the queries' sequences, and of the keys'.
    sequences: Option<[Vec<u32>; 2]>,
    /// What the values are multiplied by, if not by 1.
    value_scale: Option<f64>,
}

impl Case {
    fn plain(queries: usize, keys: usize, widths: [usize; 2]) -> Self {
        Self { batch: 1, key_heads: 1, sharers: 2, queries, keys, widths, ..Self::default() }
    }

    /// The keys that a query can see, before any mask. It is `None` for a query in no sequence.
    fn window_of(&self, query: usize) -> Option<Range<usize>> {
        let whole = [vec![0, self.queries as u32], vec![0, self.keys as u32]];
        let [queries, keys] = self.sequences.as_ref().unwrap_or(&whole);
        let number = queries.windows(2).position(|ends| (ends[0]..ends[1]).contains(&(query as u32)))?;
        let position = query as i64 + i64::from(keys[number + 1]) - i64::from(queries[number + 1]);
        let first = self.before.map_or(0, |count| position - count as i64).max(keys[number].into());
        let end = self.after.map_or(i64::MAX, |count| position + count as i64 + 1).min(keys[number + 1].into());
        Some(first as usize..end.max(first) as usize)
    }

    /// Hides whole rows, a whole stretch of keys and single scores, and leaves the first keys of most rows alone.
    fn mask(&self, rig: &mut Rig) -> ArrayD<u8> {
        ArrayD::from_shape_fn(&[self.batch, 1, self.queries, self.keys][..], |at: IxDyn| match (at[2], at[3]) {
            (3 | 70, _) | (_, 64..128) => 0,
            (_, ..64) => 2,
            _ => rig.rng.random_range(0..3),
        })
    }

    fn check<T: HostElement>(&self, rig: &mut Rig) {
        let &Self { batch, key_heads, sharers, queries, keys, widths: [width, value_width], .. } = self;
        let heads = key_heads * sharers;
        let q = rig.ordinary::<T>(&[batch, heads, queries, width]);
        let k = rig.ordinary::<T>(&[batch, key_heads, keys, width]);
        let v = rig.ordinary::<f64>(&[batch, key_heads, keys, value_width]);
        let v = v.mapv(|x| T::from_f64(self.value_scale.map_or(x, |scale| x.abs() * scale)));
        let bias = rig.ordinary::<f32>(&[heads, 1, keys]).mapv(|x| if x > 3.5 { f32::NEG_INFINITY } else { x });
        let mask = self.mask(rig);

        let inputs = [&q, &k, &v].map(|values| rig.input(values));
        let uploaded_bias = rig.input(&bias);
        let uploaded_mask = rig.input(&mask);
        let starts =
            self.sequences.as_ref().map(|lists| lists.each_ref().map(|list| rig.dense(&arr1(list).into_dyn())));
        let [q_tensor, k_tensor, v_tensor] = inputs.each_ref().map(|input| input.tensor());
        let bias_tensor = uploaded_bias.tensor();
        let mask_tensor = uploaded_mask.tensor();
        let starts = starts.as_ref().map(|lists| lists.each_ref().map(|list| list.tensor()));

        let mut options = Attention::new();
        options = self.scale.map_or(options, |scale| options.scale(scale));
        options = self.cap.map_or(options, |cap| options.soft_cap(cap));
        options = self.before.map_or(options, |count| options.keys_before(count));
        options = self.after.map_or(options, |count| options.keys_after(count));
        options = if self.has_bias { options.bias(&bias_tensor) } else { options };
        options = if self.has_mask { options.mask(&mask_tensor) } else { options };
        options = starts.as_ref().map_or(options, |[queries, keys]| options.sequences(queries, keys));
        let mut out = rig.output::<T>(&[batch, heads, queries, value_width]);
        attention(&rig.stream, [&q_tensor, &k_tensor, &v_tensor], options, &mut out.tensor_mut()).unwrap();

        let [q, k, v] = [&q, &k, &v].map(flat);
        let bias = flat(&bias);
        let mask = flat(&mask);
        let scale = self.scale.map_or((width as f64).sqrt().recip(), f64::from);
        let mut exact = Vec::new();
        let mut bounds = Vec::new();
        for row in 0..batch * heads * queries {
            let [image, head, query] = [row / queries / heads, row / queries % heads, row % queries];
            let first_key = (image * key_heads + head / sharers) * keys;
            let Some(window) = self.window_of(query) else {
                exact.extend(vec![UNWRITTEN as f64; value_width]);
                bounds.extend(vec![0.0; value_width]);
                continue;
            };
            let is_seen = |&key: &usize| !self.has_mask || mask[(image * queries + query) * keys + key] != 0.0;
            let score = |key: usize| {
                let dot: f64 = (0..width).map(|i| q[row * width + i] * k[(first_key + key) * width + i]).sum();
                let capped = self.cap.map(f64::from).map_or(dot * scale, |cap| cap * (dot * scale / cap).tanh());
                (key, capped + if self.has_bias { bias[head * keys + key] } else { 0.0 })
            };
            let scores = Vec::from_iter(window.filter(is_seen).map(score).filter(|(_, score)| score.is_finite()));
            let highest = scores.iter().map(|(_, score)| *score).fold(f64::MIN, f64::max);
            let total: f64 = scores.iter().map(|(_, score)| (score - highest).exp()).sum();
            let weights = Vec::from_iter(scores.iter().map(|&(key, score)| (key, (score - highest).exp() / total)));
            // A weight is rounded to `T`, and its score is a sum in `f32` of terms that add up to about this much.
            let weight_error = T::EPSILON + 1e-6 * (4.0 * width as f64 * scale.abs()).max(4.0);
            for column in 0..value_width {
                let terms = weights.iter().map(|&(key, weight)| weight * v[(first_key + key) * value_width + column]);
                let (sum, bound) = bounded_sum::<T>(terms);
                exact.push(sum);
                // The smallest weights of `f16` are subnormal.
                bounds.push(bound / SUM_ERROR * weight_error + if T::DTYPE == DType::F16 { 2e-6 } else { 0.0 });
            }
        }
        let [exact, bounds] = [exact, bounds].map(|list| ArrayD::from_shape_vec(out.layout.shape(), list).unwrap());
        out.assert_within(&exact, &bounds, self);
    }
}

fn windows_and_sizes_are_right<T: HostElement>() {
    let mut rig = Rig::new(10);
    for _ in 0..8 {
        let lens = [&[1, 9, 33, 70][..], &[1, 17, 64, 131]].map(|lens| pick(&mut rig, lens));
        let case = Case {
            batch: pick(&mut rig, &[1, 1, 2]),
            key_heads: pick(&mut rig, &[1, 2]),
            sharers: pick(&mut rig, &[1, 1, 3]),
            scale: pick(&mut rig, &[None, None, Some(-0.3), Some(2.0)]),
            before: pick(&mut rig, &[None, Some(0), Some(20)]),
            after: pick(&mut rig, &[None, Some(0), Some(0), Some(5)]),
            ..Case::plain(lens[0], lens[1], pick(&mut rig, &[[16, 16], [5, 11]]))
        };
        case.check::<T>(&mut rig);
    }
}
for_types!(windows_and_sizes_are_right: f16 bf16 f32);

fn masks_biases_and_caps_are_right<T: HostElement>() {
    let mut rig = Rig::new(11);
    Case { has_mask: true, batch: 2, sharers: 1, ..Case::plain(140, 200, [16, 16]) }.check::<T>(&mut rig);
    let everything =
        Case { has_mask: true, has_bias: true, cap: Some(3.0), after: Some(0), ..Case::plain(37, 150, [24, 8]) };
    everything.check::<T>(&mut rig);
    Case { keys: 20, ..everything }.check::<T>(&mut rig);
}
for_types!(masks_biases_and_caps_are_right: f16 bf16 f32);

fn wide_heads_are_right<T: HostElement>() {
    let mut rig = Rig::new(12);
    for widths in [[128, 128], [256, 256]] {
        Case { sharers: 1, after: Some(0), ..Case::plain(19, 75, widths) }.check::<T>(&mut rig);
    }
}
for_types!(wide_heads_are_right: f16 f32);

fn whole_sweep_of_widths<T: HostElement>() {
    let mut rig = Rig::new(13);
    let usual = [[40, 40], [64, 64], [80, 80], [96, 33], [128, 128], [160, 160], [192, 128], [255, 130], [256, 256]];
    for widths in usual.into_iter().chain([[320, 264], [512, 512]]) {
        Case { has_mask: true, ..Case::plain(21, 150, widths) }.check::<T>(&mut rig);
    }
}
for_types!(slow whole_sweep_of_widths: f16 bf16 f32);

/// Only with enough heads to fill the GPU does a wave take two tiles of queries.
#[test]
fn the_largest_blocks_are_right() {
    let mut rig = Rig::new(14);
    let sharers = rig.stream.context().properties().multiprocessors as usize;
    Case { sharers, before: Some(3), after: Some(0), ..Case::plain(100, 130, [16, 2]) }.check::<f16>(&mut rig);
}

#[test]
fn a_result_near_the_end_of_the_range_does_not_overflow() {
    let case = Case { value_scale: Some(8e37), scale: Some(0.05), ..Case::plain(9, 300, [16, 16]) };
    case.check::<half::bf16>(&mut Rig::new(15));
    case.check::<f32>(&mut Rig::new(15));
}

#[test]
fn the_largest_cap_is_like_none() {
    Case { cap: Some(f32::MAX), ..Case::plain(9, 40, [16, 16]) }.check::<f16>(&mut Rig::new(19));
}

#[test]
fn sequences_attend_only_to_themselves() {
    let mut rig = Rig::new(16);
    // Among them are one with no queries, one with no keys, and one that is far longer than the average.
    let sequences = Some([vec![2, 5, 5, 9, 10, 11, 12, 170], vec![0, 40, 50, 50, 51, 53, 54, 160]]);
    for after in [None, Some(0)] {
        Case { sequences: sequences.clone(), after, ..Case::plain(173, 161, [16, 16]) }.check::<f16>(&mut rig);
    }
    Case::plain(3, 0, [5, 40]).check::<f16>(&mut rig);
    Case::plain(0, 3, [16, 16]).check::<f16>(&mut rig);
}

#[test]
fn a_bad_sequence_is_reported() {
    let rig = Rig::new(17);
    let x = zeros::<f16>(&rig, &[1, 1, 8, 16]);
    let x = x.tensor();
    let mut out = zeros::<f16>(&rig, &[1, 1, 8, 16]);
    for bad in [[0, 9], [5, 2], [u32::MAX, u32::MAX]] {
        let [good, bad] = [[0, 8], bad].map(|list| rig.dense(&arr1(&list).into_dyn()));
        for [queries, keys] in [[good.tensor(), bad.tensor()], [bad.tensor(), good.tensor()]] {
            attention(&rig.stream, [&x; 3], Attention::new().sequences(&queries, &keys), &mut out.tensor_mut())
                .unwrap();
            assert_refused(rig.stream.synchronize(), &["a sequence ended"]);
        }
    }
}

#[test]
fn bad_attentions_are_refused() {
    let rig = Rig::new(18);
    let run = |[q, k, v, out]: [&[usize]; 4], options: Attention| {
        let [q, k, v, mut out] = [q, k, v, out].map(|shape| zeros::<f16>(&rig, shape));
        attention(&rig.stream, [&q.tensor(), &k.tensor(), &v.tensor()], options, &mut out.tensor_mut())
    };
    let good: &[usize] = &[1, 2, 3, 4];
    let plain = Attention::new();
    assert_refused(run([&[2, 3, 4], good, good, good], plain), &["4 axes"]);
    assert_refused(run([good, &[1, 2, 3, 5], good, good], plain), &["`k` has the shape"]);
    assert_refused(run([good, good, good, &[1, 2, 4, 4]], plain), &["`out` has the shape"]);
    assert_refused(run([&[1, 3, 3, 4], good, good, &[1, 3, 3, 4]], plain), &["cannot share"]);
    assert_refused(run([&[1, 1, 1, 513]; 4], plain), &["from 1 to 512"]);
    assert_refused(run([good; 4], plain.soft_cap(0.0)), &["positive"]);
    assert_refused(run([good; 4], plain.scale(f32::NAN)), &["finite"]);
    assert_refused(run([good; 4], plain.scale(f32::MAX)), &["below 10³⁸"]);
    assert_refused(run([good; 4], plain.soft_cap(1e-40)), &["below 10³⁸"]);

    let floats = zeros::<f32>(&rig, &[2]);
    let starts = zeros::<u32>(&rig, &[2]);
    let [floats, starts] = [floats.tensor(), starts.tensor()];
    assert_refused(run([good; 4], plain.bias(&floats)), &["broadcast"]);
    assert_refused(run([good; 4], plain.mask(&floats)), &["must hold u8"]);
    assert_refused(run([good; 4], plain.sequences(&starts, &floats)), &["must hold u32"]);
}
