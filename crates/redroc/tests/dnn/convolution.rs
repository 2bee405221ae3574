//! Convolutions, their gradients, and fusion.

use redroc::ErrorKind;
use redroc::dnn::{Activation, Convolution, Float, FusedConvolution, Layout};
use redroc_tests::assert_refused;

use crate::host::{Host, LAYOUTS, Number, Rig, indices, shape};

for_types! {
    all_passes_match_in_both_layouts: f32, f16, bf16;
    the_bias_gradient_sums_each_channel: f32, f16;
}

#[derive(Clone, Copy, Debug)]
pub struct Case<const D: usize> {
    pub padding: [usize; D],
    pub stride: [usize; D],
    pub dilation: [usize; D],
    pub groups: usize,
    pub transposed: Option<[usize; D]>,
}

const PADDED: Case<2> = Case { padding: [1, 1], stride: [1, 1], dilation: [1, 1], groups: 1, transposed: None };
const UNEVEN: Case<2> = Case { padding: [2, 0], stride: [1, 2], dilation: [2, 1], groups: 2, transposed: None };

impl<const D: usize> Case<D> {
    pub fn convolution(&self) -> Convolution<D> {
        let plain = Convolution::new().padding(self.padding).stride(self.stride);
        let plain = plain.dilation(self.dilation).groups(self.groups);
        self.transposed.map_or(plain, |extra| plain.transposed(extra))
    }

    /// Visits each product: a place on the side that the stride shrinks, and a tap of the filter.
    fn on_host(&self, x: &Host, w: &Host, y_dims: &[usize]) -> Host {
        let mut y = Host::from_fn(y_dims, |_| 0.0);
        let (large, small) = if self.transposed.is_some() { (y_dims, &x.dims[..]) } else { (&x.dims[..], y_dims) };
        let taps: Vec<_> = indices(&w.dims[1..]).collect();
        for near in indices(small) {
            let mut far = near.clone();
            for (number, tap) in taps.iter().enumerate() {
                far[1] = near[1] / (small[1] / self.groups) * w.dims[1] + tap[0];
                for axis in 0..D {
                    let padded = near[axis + 2] * self.stride[axis] + tap[axis + 1] * self.dilation[axis];
                    far[axis + 2] = padded.wrapping_sub(self.padding[axis]);
                }
                if far.iter().zip(large).all(|(at, size)| at < size) {
                    let (from, to) = if self.transposed.is_some() { (&near, &far) } else { (&far, &near) };
                    let to = y.offset(to);
                    y.values[to] += x.at(from) * w.values[near[1] * taps.len() + number];
                }
            }
        }
        y
    }

    pub fn check<T: Number>(&self, rig: &mut Rig, x: &[usize], w: &[usize], y: &[usize]) {
        let (x, w, dy, convolution) = (rig.random(x), rig.random(w), rig.random(y), self.convolution());
        let (gx, gw, gdy) = (rig.upload::<T>(&x), rig.upload(&w), rig.upload(&dy));
        let (mut gy, mut dx, mut dw) = (rig.output(y), rig.output(&x.dims), rig.output(&w.dims));
        rig.dnn.convolution(&convolution, &gx, &gw, &mut gy).unwrap();
        rig.dnn.convolution_backward_data(&convolution, &gw, &gdy, &mut dx).unwrap();
        rig.dnn.convolution_backward_weights(&convolution, &gx, &gdy, &mut dw).unwrap();
        rig.check(("y", self), &gy, &self.on_host(&x, &w, y));
        rig.check(("dx", self), &dx, &x.gradient(|x| self.on_host(x, &w, y).dot(&dy)));
        rig.check(("dw", self), &dw, &w.gradient(|w| self.on_host(&x, w, y).dot(&dy)));
    }
}

fn all_passes_match_in_both_layouts<T: Number>(rig: &mut Rig) {
    for layout in LAYOUTS {
        rig.layout = layout;
        UNEVEN.check::<T>(rig, &[2, 4, 3, 5], &[6, 2, 3, 2], &[2, 6, 3, 2]);
    }
}

#[test]
fn a_transposed_convolution_is_the_adjoint() {
    let rig = &mut Rig::new();
    for layout in LAYOUTS {
        rig.layout = layout;
        Case { transposed: Some([0, 1]), ..UNEVEN }.check::<f32>(rig, &[2, 6, 3, 2], &[6, 2, 3, 2], &[2, 4, 3, 5]);
    }
}

#[test]
fn a_volume_can_be_convolved() {
    let rig = &mut Rig::new();
    let case = Case { padding: [1, 0, 1], stride: [2, 1, 1], dilation: [1, 1, 2], groups: 1, transposed: None };
    for layout in LAYOUTS {
        rig.layout = layout;
        case.check::<f32>(rig, &[1, 2, 3, 3, 3], &[3, 2, 2, 2, 2], &[1, 3, 2, 2, 3]);
    }
}

#[test]
fn each_problem_is_searched_once() {
    let rig = &mut Rig::new();
    for _ in 0..2 {
        PADDED.check::<f32>(rig, &[1, 2, 4, 4], &[2, 2, 3, 3], &[1, 2, 4, 4]);
        assert_eq!(rig.dnn.searches(), 3);
        rig.dnn = rig.dnn.clone();
    }
    // The same shapes with other settings are another problem.
    Case { padding: [2, 2], dilation: [2, 2], ..PADDED }.check::<f32>(rig, &[1, 2, 4, 4], &[2, 2, 3, 3], &[1, 2, 4, 4]);
    assert_eq!(rig.dnn.searches(), 6);
}

fn the_bias_gradient_sums_each_channel<T: Number + Float>(rig: &mut Rig) {
    for (layout, dims) in [(Layout::Nchw, &[2, 4, 3, 5][..]), (Layout::Nhwc, &[2, 4, 3, 5]), (Layout::Nchw, &[3, 4])] {
        rig.layout = layout;
        let (dy, bias) = (rig.random(dims), &[1, 4, 1, 1][..dims.len()]);
        let mut db = rig.output::<T>(bias);
        rig.dnn.bias_backward(&rig.upload(&dy), &mut db).unwrap();
        rig.check(dims, &db, &dy.reduce(bias, |values| values.iter().sum()));
    }
}

#[test]
fn a_fused_convolution_adds_its_bias_and_activates() {
    let rig = &mut Rig::new();
    let (x, w, bias) = (rig.random(&[1, 2, 4, 4]), rig.random(&[2, 2, 3, 3]), rig.random(&[1, 2, 1, 1]));
    let plain = PADDED.on_host(&x, &w, &x.dims);
    for (activation, slope) in [(Activation::Relu, 0.0), (Activation::LeakyRelu { slope: 0.25 }, 0.25)] {
        let fused = FusedConvolution::new(&rig.dnn, &PADDED.convolution(), shape(&x.dims), shape(&w.dims), activation);
        let fused = fused.unwrap();
        let mut y = rig.output::<f32>(fused.output_shape().dims());
        let (gx, gw, gbias) = (rig.upload(&x), rig.upload(&w), rig.upload(&bias));
        assert_refused(fused.run(&gx, &gx, &gbias, &mut y), &["FusedConvolution::run: `w` is 1×2×4×4", "2×2×3×3"]);
        fused.run(&gx, &gw, &gbias, &mut y).unwrap();
        drop(fused);
        let sum = Host::from_fn(&x.dims, |index| plain.at(index) + bias.at(index));
        rig.check(activation, &y, &sum.map(|value| value.max(slope * value)));
    }
}

#[test]
fn what_cannot_be_fused_is_reported() {
    let Rig { dnn, .. } = &Rig::new();
    let (x, w, padded) = (shape(&[1, 2, 4, 4]), shape(&[2, 2, 3, 3]), PADDED.convolution());
    let grouped = FusedConvolution::<f32>::new(dnn, &padded.groups(2), x, shape(&[2, 1, 3, 3]), Activation::Relu);
    assert_eq!(assert_refused(grouped, &["grouped"]).kind(), ErrorKind::Unsupported);
    // The kernels for these are in assembly or in Composable Kernel, both of which Debian leaves out.
    let half = FusedConvolution::<half::f16>::new(dnn, &padded, x, w, Activation::Relu).map(drop);
    let brain = FusedConvolution::<half::bf16>::new(dnn, &padded, x, w, Activation::Relu).map(drop);
    for result in [half, brain] {
        assert_eq!(assert_refused(result, &["miopenCompileFusionPlan", "no kernel"]).kind(), ErrorKind::Unsupported);
    }
}
