//! Tests MIOpen's convolutions, their gradients, and fusion, against a direct sum of products on the host.
//!
//! The sizes are small and arbitrary, as images × channels × spatial axes for `x` and `y`, and filters × channels per
//! group × spatial axes for `w`. A backward pass must give the gradient of `y · dy`, which `Host::gradient` finds by
//! finite differences.
//!
//! The `Rig` uploads row-major `f64` tensors in its current `layout`, which starts as NCHW, and fills each `output`
//! with NaN. Its `check` allows the type's tolerance times the largest expected magnitude.

use redroc::ErrorKind;
use redroc::dnn::{Activation, Convolution, Float, FusedConvolution, Layout};
use redroc_tests::{assert_refused, isolated};

use crate::host::{Host, LAYOUTS, Number, Rig, indices, shape};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    all_passes_match_in_both_layouts: f32, f16, bf16;
    the_bias_gradient_sums_each_channel: f32, f16;
    a_fusion_matches_or_is_reported_as_unsupported: f32, f16, bf16;
}

/// The settings of a convolution with `D` spatial axes.
#[derive(Clone, Copy, Debug)]
pub struct Case<const D: usize> {
    pub padding: [usize; D],
    pub stride: [usize; D],
    pub dilation: [usize; D],
    pub groups: usize,
    /// The output padding, if the convolution is transposed.
    pub transposed: Option<[usize; D]>,
}

/// Keeps an image's size under a 3×3 filter.
pub const PADDED: Case<2> = Case { padding: [1, 1], stride: [1, 1], dilation: [1, 1], groups: 1, transposed: None };
/// Has groups, and differs between its two axes in every setting, so that a swap of the axes shows.
pub const UNEVEN: Case<2> = Case { padding: [2, 0], stride: [1, 2], dilation: [2, 1], groups: 2, transposed: None };

impl<const D: usize> Case<D> {
    /// The same settings, as the API takes them.
    pub fn convolution(&self) -> Convolution<D> {
        let plain = Convolution::new().padding(self.padding).stride(self.stride);
        let plain = plain.dilation(self.dilation).groups(self.groups);
        self.transposed.map_or(plain, |extra| plain.transposed(extra))
    }

    /// The forward pass, as a sum over every product.
    ///
    /// A convolution joins an *image* to a *feature map*, which is the side that the stride shrinks. The image is `x`,
    /// unless the convolution is transposed. Each pair of a place in the map and a *tap* (one weight of the filter)
    /// gives one place in the image, and so one product.
    pub fn on_host(&self, x: &Host, w: &Host, y_dims: &[usize]) -> Host {
        let mut y = Host::from_fn(y_dims, |_| 0.0);
        let is_transposed = self.transposed.is_some();
        let (image_dims, map_dims) = if is_transposed { (y_dims, &x.dims[..]) } else { (&x.dims[..], y_dims) };
        let taps: Vec<_> = indices(&w.dims[1..]).collect();

        for in_map in indices(map_dims) {
            // An index is [image, channel, spatial axes…], and a tap is [channel within the group, spatial axes…].
            let filter = in_map[1];
            let group = filter / (map_dims[1] / self.groups);
            let mut in_image = in_map.clone();
            for (tap_number, tap) in taps.iter().enumerate() {
                in_image[1] = group * w.dims[1] + tap[0];
                for axis in 0..D {
                    let padded = in_map[axis + 2] * self.stride[axis] + tap[axis + 1] * self.dilation[axis];
                    // A place in the leading padding wraps round, and so fails the test of bounds below.
                    in_image[axis + 2] = padded.wrapping_sub(self.padding[axis]);
                }
                if in_image.iter().zip(image_dims).all(|(at, size)| at < size) {
                    let (from, to) = if is_transposed { (&in_map, &in_image) } else { (&in_image, &in_map) };
                    let to = y.offset(to);
                    y.values[to] += x.at(from) * w.values[filter * taps.len() + tap_number];
                }
            }
        }
        y
    }

    /// Checks the forward pass and both backward passes on random tensors with the sizes `x`, `w` and `y`.
    pub fn check<T: Number>(&self, rig: &mut Rig, x: &[usize], w: &[usize], y: &[usize]) {
        let x = rig.random(x);
        let w = rig.random(w);
        let dy = rig.random(y);
        let convolution = self.convolution();
        let device_x = rig.upload::<T>(&x);
        let device_w = rig.upload(&w);
        let device_dy = rig.upload(&dy);
        let mut device_y = rig.output(y);
        let mut dx = rig.output(&x.dims);
        let mut dw = rig.output(&w.dims);

        rig.dnn.convolution(convolution, &device_x, &device_w, &mut device_y).unwrap();
        rig.dnn.convolution_backward_data(convolution, &device_w, &device_dy, &mut dx).unwrap();
        rig.dnn.convolution_backward_weights(convolution, &device_x, &device_dy, &mut dw).unwrap();

        rig.check(("y", self), &device_y, &self.on_host(&x, &w, y));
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
        // `x` and `y` swap sizes. The stride of 2 maps widths of both 4 and 5 to 2, and the output padding picks 5.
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
        // One search for each of the three passes, and none in the second round, which uses a clone.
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
        let dy = rig.random(dims);
        // The bias has one value for each of the four channels, and as many axes as `dy`.
        let bias = &[1, 4, 1, 1][..dims.len()];
        let mut db = rig.output::<T>(bias);
        rig.dnn.bias_backward(&rig.upload(&dy), &mut db).unwrap();
        // `reduce` applies the sum across the axes on which `bias` has size 1.
        rig.check(dims, &db, &dy.reduce(bias, |values| values.iter().sum()));
    }
}

/// MIOpen's search times its algorithms and keeps the fastest. The direct kernels may win every time and leave the GEMM
/// ones unchecked, so a child process turns all others off, and has an empty database of earlier searches.
#[test]
fn the_gemm_algorithms_match_and_a_lack_of_any_is_reported() {
    let database = tempfile::tempdir().unwrap();
    let other_algorithms =
        ["MIOPEN_DEBUG_CONV_DIRECT", "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM", "MIOPEN_DEBUG_CONV_WINOGRAD"];
    let mut variables =
        vec![("MIOPEN_USER_DB_PATH", database.path().to_str().unwrap()), ("REDROC_ALLOCATOR", "direct")];
    variables.extend(other_algorithms.map(|name| (name, "0")));
    isolated(&variables, || {
        let rig = &mut Rig::new();
        UNEVEN.check::<f32>(rig, &[2, 4, 3, 5], &[6, 2, 3, 2], &[2, 6, 3, 2]);
        // A 1×1 filter with a stride of 2.
        let strided = Case { padding: [0, 0], stride: [2, 2], ..PADDED };
        strided.check::<f32>(rig, &[2, 3, 4, 4], &[2, 3, 1, 1], &[2, 2, 2, 2]);

        // The GEMM algorithms have no NHWC form.
        rig.layout = Layout::Nhwc;
        let x = rig.output::<f32>(&[1, 2, 4, 4]);
        let w = rig.output(&[2, 2, 3, 3]);
        let mut y = rig.output(&[1, 2, 4, 4]);
        assert_refused(rig.dnn.convolution(PADDED.convolution(), &x, &w, &mut y), &["convolution: ", "MIOpen"]);
    });
}

/// Debian leaves out the fused kernels that are in assembly or in Composable Kernel. What is left
/// covers only `f32`, and only on older GPUs.
fn a_fusion_matches_or_is_reported_as_unsupported<T: Number>(rig: &mut Rig) {
    let x = rig.random(&[1, 2, 4, 4]);
    let w = rig.random(&[2, 2, 3, 3]);
    let bias = rig.random(&[1, 2, 1, 1]);
    let plain = PADDED.on_host(&x, &w, &x.dims);
    let padded = PADDED.convolution();
    let grouped =
        FusedConvolution::<T>::new(&rig.dnn, padded.groups(2), shape(&x.dims), shape(&[2, 1, 3, 3]), Activation::Relu);
    assert_eq!(assert_refused(grouped, &["grouped"]).kind(), ErrorKind::Unsupported);

    // A fusion runs the convolution, the bias and the activation together. `slope` is the activation's below zero.
    for (activation, slope) in [(Activation::Relu, 0.0), (Activation::LeakyRelu { slope: 0.25 }, 0.25)] {
        match FusedConvolution::<T>::new(&rig.dnn, padded, shape(&x.dims), shape(&w.dims), activation) {
            Ok(fused) => {
                let mut y = rig.output(fused.output_shape().dims());
                let device_x = rig.upload(&x);
                let device_w = rig.upload(&w);
                let device_bias = rig.upload(&bias);
                assert_refused(
                    fused.run(&device_x, &device_x, &device_bias, &mut y),
                    &["FusedConvolution::run: `w` is 1×2×4×4"],
                );
                fused.run(&device_x, &device_w, &device_bias, &mut y).unwrap();
                // The fusion is dropped before its result has been waited for.
                drop(fused);
                // `at` broadcasts the bias along its axes of size 1.
                let sum = Host::from_fn(&x.dims, |index| plain.at(index) + bias.at(index));
                rig.check(activation, &y, &sum.map(|value| value.max(slope * value)));
            }
            refused => {
                let on_gfx90a = rig.dnn.stream().context().properties().arch.processor() == "gfx90a";
                // gfx90a is one of those older GPUs, so there `f32` must not be refused.
                assert!(!(on_gfx90a && size_of::<T>() == 4), "{refused:?}");
                let error = assert_refused(refused, &["FusedConvolution::new: miopenCompileFusionPlan", "no kernel"]);
                assert_eq!(error.kind(), ErrorKind::Unsupported);
            }
        }
    }
}
