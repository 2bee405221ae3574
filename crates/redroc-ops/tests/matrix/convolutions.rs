//! Tests plain, grouped, depthwise and transposed convolutions.

use half::f16;

use super::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    groups: usize,
    /// Of each group.
    channels: usize,
    filters: usize,
    /// Of the images that the window slides over.
    size: [usize; 2],
    taps: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Case {
    fn random(rig: &mut Rig, [groups, channels, filters]: [usize; 3]) -> Self {
        let mut pair = |choices: &[usize]| [pick(rig, choices), pick(rig, choices)];
        Self {
            size: pair(&[7, 8, 12]),
            taps: pair(&[1, 2, 3, 4]),
            stride: pair(&[1, 1, 2, 3]),
            padding: pair(&[0, 1, 3]),
            dilation: pair(&[1, 1, 2]),
            batch: pick(rig, &[1, 2]),
            groups,
            channels,
            filters,
        }
    }

    fn window(&self) -> Window {
        Window::new(self.taps).stride(self.stride).padding(self.padding).dilation(self.dilation)
    }

    /// The place in an image that a tap covers at a position, unless that is padding. Both count in row-major order.
    fn covered(&self, position: [usize; 2], tap: usize) -> Option<usize> {
        let tap = [tap / self.taps[1], tap % self.taps[1]];
        let [down, across] = [0, 1].map(|axis| {
            let padded = position[axis] * self.stride[axis] + tap[axis] * self.dilation[axis];
            padded.checked_sub(self.padding[axis]).filter(|&coordinate| coordinate < self.size[axis])
        });
        Some(down? * self.size[1] + across?)
    }

    fn check<T: HostElement>(&self, rig: &mut Rig) {
        let &Self { batch, groups, channels, filters, size, taps, .. } = self;
        let [down, across] = self.window().positions(size).unwrap();
        let x = rig.with_extremes::<T>(&[batch, groups * channels, size[0], size[1]], 3000);
        let weight = rig.ordinary::<T>(&[groups * filters, channels, taps[0], taps[1]]);
        let mut out = rig.output::<T>(&[batch, groups * filters, down, across]);
        let [uploaded_x, uploaded_weight] = [&x, &weight].map(|values| rig.input(values));
        conv(&rig.stream, &uploaded_x.tensor(), &uploaded_weight.tensor(), self.window(), &mut out.tensor_mut())
            .unwrap();

        let [x, weight] = [&x, &weight].map(flat);
        let taps = taps[0] * taps[1];
        let (exact, bounds) = exact_and_bounds(out.layout.shape(), |at| {
            let first_plane = (at[0] * groups + at[1] / filters) * channels;
            let places = (0..taps).filter_map(|tap| Some((tap, self.covered([at[2], at[3]], tap)?)));
            let terms = places.flat_map(|(tap, place)| (0..channels).map(move |channel| (channel, tap, place)));
            bounded_sum::<T>(terms.map(|(channel, tap, place)| {
                x[(first_plane + channel) * size[0] * size[1] + place]
                    * weight[(at[1] * channels + channel) * taps + tap]
            }))
        });
        out.assert_within(&exact, &bounds, self);
    }

    /// There must be one group.
    fn check_transposed<T: HostElement>(&self, rig: &mut Rig) {
        let &Self { batch, channels, filters, size, taps, .. } = self;
        let [down, across] = self.window().positions(size).unwrap();
        let x = rig.ordinary::<T>(&[batch, channels, down, across]);
        let weight = rig.ordinary::<T>(&[channels, filters, taps[0], taps[1]]);
        let mut out = rig.output::<T>(&[batch, filters, size[0], size[1]]);
        let [uploaded_x, uploaded_weight] = [&x, &weight].map(|values| rig.input(values));
        conv_transpose(
            &rig.stream,
            &uploaded_x.tensor(),
            &uploaded_weight.tensor(),
            self.window(),
            &mut out.tensor_mut(),
        )
        .unwrap();

        // For each place in the output, the positions and taps that cover it.
        let taps = taps[0] * taps[1];
        let mut covering = vec![Vec::new(); size[0] * size[1]];
        for (position, tap) in (0..down * across).flat_map(|position| (0..taps).map(move |tap| (position, tap))) {
            if let Some(place) = self.covered([position / across, position % across], tap) {
                covering[place].push((position, tap));
            }
        }
        let [x, weight] = [&x, &weight].map(flat);
        let (exact, bounds) = exact_and_bounds(out.layout.shape(), |at| {
            let terms = covering[at[2] * size[1] + at[3]]
                .iter()
                .flat_map(|&pair| (0..channels).map(move |channel| (channel, pair)));
            bounded_sum::<T>(terms.map(|(channel, (position, tap))| {
                x[(at[0] * channels + channel) * down * across + position]
                    * weight[(channel * filters + at[1]) * taps + tap]
            }))
        });
        out.assert_within(&exact, &bounds, self);
    }
}

fn convolutions_are_right<T: HostElement>() {
    let mut rig = Rig::new(20);
    // The last three have so small groups that they go to the direct kernel.
    for counts in [[1, 3, 9], [1, 16, 40], [1, 21, 5], [3, 4, 6], [5, 1, 1], [4, 1, 2], [2, 3, 2]] {
        Case::random(&mut rig, counts).check::<T>(&mut rig);
    }
}
for_types!(convolutions_are_right: f16 bf16 f32);

fn transposed_convolutions_are_right<T: HostElement>() {
    let mut rig = Rig::new(21);
    for counts in [[1, 8, 1], [1, 11, 6], [1, 16, 12], [1, 9, 3], [1, 8, 7], [1, 8, 2]] {
        Case::random(&mut rig, counts).check_transposed::<T>(&mut rig);
    }
}
for_types!(transposed_convolutions_are_right: f16 f32);

fn whole_sweep_of_windows<T: HostElement>() {
    let mut rig = Rig::new(22);
    for _ in 0..40 {
        let counts = [&[1, 1, 3][..], &[1, 3, 8, 19], &[1, 2, 7, 33, 130]].map(|counts| pick(&mut rig, counts));
        let case = Case::random(&mut rig, counts);
        case.check::<T>(&mut rig);
        Case { groups: 1, ..case }.check_transposed::<T>(&mut rig);
    }
}
for_types!(slow whole_sweep_of_windows: f16 f32);

#[test]
fn bad_convolutions_are_refused_and_empty_ones_are_zero() {
    let rig = Rig::new(23);
    let run = |x: &[usize], weight: &[usize], window: Window, out: &[usize]| {
        let mut out = rig.dense(&ArrayD::from_elem(out, f16::ONE));
        conv(
            &rig.stream,
            &zeros::<f16>(&rig, x).tensor(),
            &zeros::<f16>(&rig, weight).tensor(),
            window,
            &mut out.tensor_mut(),
        )?;
        Ok::<_, redroc::Error>(out.read())
    };
    let one = Window::new([1, 1]);
    assert_refused(run(&[1, 5, 2, 2], &[4, 2, 1, 1], one, &[1, 4, 2, 2]), &["equal groups"]);
    assert_refused(run(&[1, 4, 2, 2], &[3, 2, 1, 1], one, &[1, 3, 2, 2]), &["equal groups"]);
    assert_refused(run(&[1, 2, 2, 2], &[3, 2, 1, 2], one, &[1, 3, 2, 2]), &["`weight` has the shape"]);
    assert_refused(run(&[1, 2, 2, 2], &[3, 2, 1, 1], one, &[1, 3, 2, 1]), &["`out` has the shape"]);
    let huge = one.padding([1 << 30, 0]).stride([1 << 30, 1]);
    assert_refused(run(&[1, 1, 1, 1], &[1, 1, 1, 1], huge, &[1, 1, 3, 1]), &["too large"]);
    assert_eq!(flat(&run(&[1, 0, 1, 2], &[1, 0, 1, 1], one, &[1, 1, 1, 2]).unwrap()), [0.0; 2]);
}
