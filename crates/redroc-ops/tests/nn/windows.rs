//! Tests the operations that slide a window over images: `unfold`, `fold`, `conv_transpose` and pooling.
//!
//! The host references all rest on [`Case::covered`], which says which element of the image lies under each tap (one
//! element of the window) at each position of the window.

use crate::*;

/// A window and the images that it slides over. Each pair is `[down, across]`.
#[derive(Debug)]
struct Case {
    /// `[batch, channels, height, width]`.
    image: [usize; 4],
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    /// How many positions the window takes along each axis.
    positions: [usize; 2],
}

impl Case {
    /// Draws cases until the window fits the image. A quarter are sequences (images of height 1), and one in 20 has no
    /// channels.
    fn new(rig: &mut Rig) -> Self {
        loop {
            // Each length is drawn from 1 to the limit given here.
            let mut image = lengths(rig, [2, 4, 9, 14]);
            let mut size = lengths(rig, [3, 4]);
            let stride = lengths(rig, [3, 3]);
            let dilation = lengths(rig, [2, 3]);
            // From 0 to 2.
            let mut padding = lengths(rig, [3, 3]).map(|n| n - 1);
            if rig.rng.random_ratio(1, 4) {
                image[2] = 1;
                size[0] = 1;
                padding[0] = 0;
            }
            // One time in 20 this multiplies the channels by 0.
            image[1] *= usize::from(rig.rng.random_ratio(19, 20));

            let positions = [0, 1].map(|axis| {
                let last_tap = (size[axis] - 1) * dilation[axis];
                let padded_length = image[2 + axis] + 2 * padding[axis];
                (0..).step_by(stride[axis]).take_while(|start| start + last_tap < padded_length).count()
            });
            if !positions.contains(&0) {
                return Self { image, size, stride, padding, dilation, positions };
            }
        }
    }

    fn window(&self) -> Window {
        Window::new(self.size).stride(self.stride).padding(self.padding).dilation(self.dilation)
    }

    /// The shape of the unfolded images: `[batch, positions down, positions across, channels, taps down, taps across]`.
    fn patches(&self) -> [usize; 6] {
        [self.image[0], self.positions[0], self.positions[1], self.image[1], self.size[0], self.size[1]]
    }

    /// The index in the images of an element of the patches, or `None` if the element is padding.
    fn covered(&self, [batch, down, across, channel, i, j]: [usize; 6]) -> Option<[usize; 4]> {
        let coordinate = |axis: usize, position: usize, tap: usize| {
            let padded = position * self.stride[axis] + tap * self.dilation[axis];
            padded.checked_sub(self.padding[axis]).filter(|&coordinate| coordinate < self.image[2 + axis])
        };
        Some([batch, channel, coordinate(0, down, i)?, coordinate(1, across, j)?])
    }

    /// The reference for operations that sum patches back into images. It adds `term` of each element of the patches
    /// to the pixel that the element covers. First it grows the images by up to two rows and columns, because those
    /// operations allow an output that is larger than the positions need.
    fn spread<T: HostElement>(&mut self, rig: &mut Rig, term: impl Fn([usize; 6]) -> f64) -> ArrayD<T> {
        self.image[2] += rig.rng.random_range(0..3);
        self.image[3] += rig.rng.random_range(0..3);

        let mut sums = ArrayD::<f64>::zeros(&self.image[..]);
        for index in ndarray::indices(&self.patches()[..]).into_iter().map(|index| coordinates(&index)) {
            if let Some(pixel) = self.covered(index) {
                sums[&pixel[..]] += term(index);
            }
        }
        sums.mapv(|sum| if T::DTYPE.is_float() { T::from_f64(sum) } else { T::from_i64(sum as i64) })
    }
}

fn unfolding_copies_each_patch<T: HostElement>() {
    let mut rig = Rig::new(1);
    for _ in 0..30 {
        let case = Case::new(&mut rig);
        // One value in 20 is an edge case, such as NaN or an integer's limit.
        let values = rig.with_extremes::<T>(&case.image, 20);
        let expected = ArrayD::from_shape_fn(&case.patches()[..], |index| {
            case.covered(coordinates(&index)).map_or(T::from_i64(0), |pixel| values[&pixel[..]])
        });

        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
        let x = rig.input(&values);
        let mut out = rig.output::<T>(expected.shape());
        unfold(&rig.stream, &x.tensor(), case.window(), &mut out.tensor_mut()).unwrap();
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        out.assert_near(&expected, 0.0, (&case, &x.layout));
    }
}
for_types!(unfolding_copies_each_patch: u8 bf16 f32 f64);

fn folding_sums_the_patches<T: HostElement>() {
    let mut rig = Rig::new(2);
    for _ in 0..30 {
        let mut case = Case::new(&mut rig);
        let values = rig.ordinary::<T>(&case.patches());
        let expected = case.spread::<T>(&mut rig, |index| values[&index[..]].f64());

        let patches = rig.input(&values);
        let mut out = rig.output::<T>(expected.shape());
        fold(&rig.stream, &patches.tensor(), case.window(), &mut out.tensor_mut()).unwrap();
        // Each element must be within `tolerance·(1 + |expected|)`. `tolerance(n)` allows for rounding the result, and
        // for a sum of n terms within ±16 in at least `f32`. A window has at most 3 × 4 taps, so at most 12 terms reach
        // a pixel.
        out.assert_near(&expected, tolerance::<T>(12), (&case, &patches.layout));
    }
}
for_types!(folding_sums_the_patches: u32 f16 f32);

fn a_transposed_convolution_spreads_each_element<T: HostElement>() {
    let mut rig = Rig::new(3);
    for _ in 0..30 {
        let mut case = Case::new(&mut rig);
        let input_channels = rig.rng.random_range(0..7);
        let values = rig.ordinary::<T>(&[case.image[0], input_channels, case.positions[0], case.positions[1]]);
        let filters = rig.ordinary::<T>(&[input_channels, case.image[1], case.size[0], case.size[1]]);
        let expected = case.spread::<T>(&mut rig, |[batch, down, across, channel, i, j]| {
            (0..input_channels)
                .map(|c| values[[batch, c, down, across]].f64() * filters[[c, channel, i, j]].f64())
                .sum()
        });

        let x = rig.input(&values);
        let weight = rig.input(&filters);
        let mut out = rig.output::<T>(expected.shape());
        conv_transpose(&rig.stream, &x.tensor(), &weight.tensor(), case.window(), &mut out.tensor_mut()).unwrap();
        // Up to 3 × 4 taps reach a pixel from each input channel.
        out.assert_near(&expected, tolerance::<T>(12 * input_channels), (&case, &x.layout, &weight.layout));
    }
}
for_types!(a_transposed_convolution_spreads_each_element: u8 bf16 f32 f64);

#[test]
fn a_huge_window_takes_no_time_over_its_padding() {
    let mut rig = Rig::new(4);
    let values = rig.with_extremes::<f32>(&[1; 4], 40);
    let x = rig.input(&values);
    let mut out = rig.output::<f32>(&[1; 4]);
    // A window's numbers must be below 2³¹. This is the largest window allowed, centred on the one pixel. A kernel that
    // visited every tap would never finish.
    let window = Window::new([(1 << 31) - 1; 2]).padding([(1 << 30) - 1; 2]);
    max_pool(&rig.stream, &x.tensor(), window, &mut out.tensor_mut()).unwrap();
    out.assert_near(&values, 0.0, window);
}

fn pooling_finds_the_highest_and_the_mean<T: HostElement>() {
    let mut rig = Rig::new(4);
    for _ in 0..30 {
        let case = Case::new(&mut rig);
        let values = rig.with_extremes::<T>(&case.image, 40);
        let shape = [case.image[0], case.image[1], case.positions[0], case.positions[1]];

        // For each output, the values under the window, without the padding.
        let covered = ArrayD::from_shape_fn(&shape[..], |index| {
            let [batch, channel, down, across] = coordinates(&index);
            let taps = ndarray::indices(case.size);
            let pixels = taps.into_iter().filter_map(|(i, j)| case.covered([batch, down, across, channel, i, j]));
            Vec::from_iter(pixels.map(|pixel| values[&pixel[..]].f64()))
        });

        let x = rig.input(&values);
        let mut out = rig.output::<T>(&shape);

        // A window with a NaN has NaN as its maximum. Once `a` is NaN, no `b` compares above it, so it stays.
        let higher = |a: f64, &b: &f64| if b > a || b.is_nan() { b } else { a };
        let highest = covered.map(|all| T::from_f64(all.iter().fold(f64::NEG_INFINITY, higher)));
        max_pool(&rig.stream, &x.tensor(), case.window(), &mut out.tensor_mut()).unwrap();
        out.assert_near(&highest, 0.0, (&case, &x.layout));

        // Padding counts as zeros, so the divisor is always the window's size.
        let means = covered.map(|all| T::from_f64(all.iter().sum::<f64>() / (case.size[0] * case.size[1]) as f64));
        avg_pool(&rig.stream, &x.tensor(), case.window(), &mut out.tensor_mut()).unwrap();
        out.assert_near(&means, tolerance::<T>(1), (&case, &x.layout));
    }
}
for_types!(pooling_finds_the_highest_and_the_mean: u8 i32 bf16 f32);

#[test]
fn coordinates_may_need_more_than_32_bits() {
    let mut rig = Rig::new(0);
    // The largest stride and padding allowed.
    let far = (1 << 31) - 1;
    let x = rig.dense(&ArrayD::from_elem(&[1; 4][..], 5f32));
    let mut out = rig.output::<f32>(&[1, 1, 1, 3]);
    // The three positions are the padding before the image, its one pixel, and the padding after it.
    let window = Window::new([1, 1]).stride([1, far]).padding([0, far]);
    avg_pool(&rig.stream, &x.tensor(), window, &mut out.tensor_mut()).unwrap();
    assert_eq!(Vec::from_iter(out.read()), [0.0, 5.0, 0.0]);
}

#[test]
fn unsuitable_windows_and_shapes_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[2, 2, 3, 3]);
    let flat = rig.output::<f32>(&[4]);
    let mut out = rig.output::<f32>(&[2, 2, 4, 4]);
    let x = &x.tensor();
    let flat = &flat.tensor();
    let out = &mut out.tensor_mut();
    let stream = &rig.stream;
    let window = Window::new([3, 3]);

    assert_refused(max_pool(stream, flat, window, out), &["4 axes", "[4]"]);
    assert_refused(max_pool(stream, x, window, out), &["[2, 2, 4, 4]", "[2, 2, 1, 1]"]);
    assert_refused(avg_pool(stream, x, window.stride([1, 0]), out), &["cannot be 0"]);
    assert_refused(avg_pool(stream, x, window.dilation([2, 1]), out), &["does not fit", "3×3"]);
    assert_refused(unfold(stream, x, window.padding([usize::MAX, 0]), out), &["below 2³¹"]);
    assert_refused(unfold(stream, x, window, out), &["[2, 1, 1, 2, 3, 3]"]);
    assert_refused(fold(stream, x, window, out), &["6 axes"]);
    // `x` serves as the weight too. Its filters are 3 × 3, which is not this window's size.
    assert_refused(conv_transpose(stream, x, x, Window::new([2, 2]), out), &["`weight`", "[2, 2, 2, 2]"]);
    // A 3 × 3 window has 2 × 2 positions on the 4 × 4 output, too few for the 3 × 3 elements of `x`.
    assert_refused(conv_transpose(stream, x, x, window, out), &["[2, 2] positions", "[3, 3]"]);
    assert_refused(window.padding([1, 1]).positions([usize::MAX, 3]), &["does not fit"]);
}
