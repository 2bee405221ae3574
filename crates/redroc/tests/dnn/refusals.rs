//! Tests that MIOpen's safe API refuses wrong shapes and settings, with a message that names the call, the argument and
//! the value.
//!
//! Each call has one wrong argument, and the right ones are arbitrary.

use redroc::dnn::*;
use redroc_tests::assert_refused;

use crate::host::{Rig, shape};

/// A channels-first tensor of zeros.
fn zeros(rig: &Rig, dims: &[usize]) -> Tensor<f32> {
    Tensor::zeros(&rig.stream, shape(dims)).unwrap()
}

#[test]
fn shapes_and_tensors_are_checked_when_they_are_made() {
    let rig = &Rig::new();
    assert_refused(Shape::new(&[]), &["1 to 5 axes, not 0"]);
    assert_refused(Shape::new(&[1; 6]), &["not 6"]);
    assert_refused(Shape::new(&[2, 0, 3]), &["axis 1", "empty"]);
    // MIOpen's kernels index with signed 32-bit integers, so 2³¹ elements are one too many.
    assert_refused(Shape::new(&[1 << 16, 1 << 15]), &["too large"]);
    assert_refused(Shape::new(&[usize::MAX, usize::MAX]), &["too large"]);
    assert_refused(Tensor::from_host(&rig.stream, shape(&[2, 3]), &[0.0f32; 5]), &["holds 5", "2×3 tensor has 6"]);
    let channels_last = shape(&[2, 3, 4, 5]).with_layout(Layout::Nhwc);
    // The sizes stay in the order N, C, H, W, but the channels (axis 1) are contiguous. There is no axis 4.
    assert_eq!([0, 1, 2, 3, 4].map(|axis| channels_last.stride(axis)), [Some(60), Some(1), Some(15), Some(3), None]);
}

#[test]
fn settings_are_checked_against_shapes() {
    // One 5×5 image of 4 channels, and 6 filters of 3×3 that each take 4 channels.
    let x = shape(&[1, 4, 5, 5]);
    let w = shape(&[6, 4, 3, 3]);
    let plain = Convolution::<2>::new();
    let refused = |convolution: Convolution, x, parts| drop(assert_refused(convolution.output_shape(x, w), parts));
    refused(plain.stride([1, 0]), x, &["`stride[1]` is 0"]);
    refused(plain.dilation([0, 1]), x, &["`dilation[0]` is 0"]);
    refused(plain.padding([usize::MAX, 0]), x, &["`padding[0]`"]);
    // With the padding on both sides, the axis is longer than `i32::MAX`.
    refused(plain.padding([0, 1 << 30]), x, &["axis 1 is too large"]);
    refused(plain.stride([3000, 3000]), x, &["stride", "too large"]);
    refused(plain.groups(0), x, &["`groups` is 0"]);
    // The groups must divide the filters, and `x` needs a filter's 4 channels for each group.
    refused(plain.groups(4), x, &["axis 0 of `w` is 6", "4 groups"]);
    refused(plain.groups(2), x, &["`x` has 4 channels", "takes 8"]);
    // A dilated filter spans (size − 1)·dilation + 1, which must fit the padded image.
    refused(plain.dilation([1, 3]), x, &["spans 7 on spatial axis 1", "has 5"]);
    refused(plain, shape(&[4, 5, 5]), &["`x` is 4×5×5", "4 axes"]);
    refused(plain, x.with_layout(Layout::Nhwc), &["`w`", "layout of `x`", "NHWC"]);
    // The argument of `transposed` is the output padding.
    refused(plain.transposed([1, 0]), shape(&[1, 6, 2, 2]), &["`output_padding[0]` is 1"]);
    refused(plain.transposed([0, 0]).padding([0, 2]), shape(&[1, 6, 2, 2]), &["`padding[1]`", "no output"]);

    let pooling = Pooling::new(PoolingMode::Max, [2, 2]);
    // The padding may be at most half of the window.
    assert_refused(pooling.padding([0, 2]).output_shape(x), &["`padding[1]` is 2", "half"]);
    assert_refused(pooling.stride([0, 1]).output_shape(x), &["`stride[0]` is 0"]);
    assert_refused(Pooling::new(PoolingMode::Max, [6, 1]).output_shape(x), &["spans 6"]);
}

#[test]
fn errors_name_the_call_and_the_argument() {
    let rig = &Rig::new();
    let dnn = &rig.dnn;
    let x = &zeros(rig, &[2, 4, 3, 5]);
    let y = &mut zeros(rig, &[2, 4, 3, 5]);
    let w = &zeros(rig, &[4, 4, 1, 1]);
    let other = &mut zeros(rig, &[2, 4, 3, 4]);
    let plain = Convolution::<2>::new();

    assert_refused(dnn.convolution(plain, x, w, other), &["convolution: `y` is 2×4×3×4", "call for 2×4×3×5"]);
    assert_refused(dnn.convolution_backward_data(plain, w, other, y), &["convolution_backward_data: `dy`"]);
    assert_refused(dnn.bias_backward(x, other), &["bias_backward: `db`", "1×4×1×1"]);
    assert_refused(dnn.activation(Activation::ClippedRelu { ceiling: f32::NAN }, x, y), &["`ceiling` is NaN"]);
    assert_refused(dnn.softmax(Softmax::Along(4), x, y), &["softmax: ", "no axis 4"]);
    assert_refused(dnn.dropout(f32::NAN, 0, x, y), &["dropout: `probability` is NaN"]);
    assert_refused(dnn.add(1.0, other, y), &["add: axis 3 of `x` is 4", "5 or 1"]);
    let channels_last = Tensor::new(x.as_view(), x.shape().with_layout(Layout::Nhwc)).unwrap();
    assert_refused(dnn.add(1.0, &channels_last, y), &["add: `x`", "layout"]);
    assert_refused(dnn.transform(x, other), &["transform: `y`"]);
    assert_refused(dnn.reduce(Reduction::Sum, x, other), &["reduce: axis 3 of `y`"]);
    let indices = &mut rig.stream.alloc_zeros(3).unwrap();
    assert_refused(dnn.reduce_with_indices(Reduction::Sum, x, y, indices), &["`Sum` chooses no element"]);
    assert_refused(dnn.reduce_with_indices(Reduction::Max, x, y, indices), &["`indices` has 3", "120"]);

    let lrn = Lrn::new(LrnRegion::AcrossChannels, 3).alpha(0.5).beta(0.75).k(2.0);
    assert_refused(dnn.lrn(Lrn::new(LrnRegion::AcrossChannels, 2), x, y), &["lrn: `size` is 2", "odd"]);
    assert_refused(dnn.lrn(Lrn::new(LrnRegion::AcrossChannels, usize::MAX), x, y), &["at most"]);
    assert_refused(dnn.lrn(lrn.k(0.0), x, y), &["`k` is 0"]);

    let norm = BatchNorm::default();
    let running = &mut RunningStatistics::new(&rig.stream, 4).unwrap();
    let four = &rig.stream.alloc_zeros(4).unwrap();
    let three = &rig.stream.alloc_zeros(3).unwrap();
    // The pair is the scale and the bias. Each needs a value for each of the four channels of `x`.
    assert_refused(dnn.batch_norm(norm, x, (four, three), running, y), &["batch_norm: `bias` has 3", "4"]);
    assert_refused(dnn.batch_norm(norm.epsilon(0.0), x, (four, four), running, y), &["`epsilon`"]);
    // A batch of one leaves each channel a single value to take statistics over.
    let one = &zeros(rig, &[1, 4]);
    let out = &mut zeros(rig, &[1, 4]);
    assert_refused(dnn.batch_norm_training(norm, one, (four, four), running, out), &["one value"]);
    running.variance = rig.stream.alloc_zeros(1).unwrap();
    assert_refused(dnn.batch_norm_training(norm, x, (four, four), running, y), &["`running.variance` has 1"]);

    let mask = dnn.dropout(0.5, 0, x, y).unwrap();
    assert_refused(dnn.dropout_backward(&mask, x, other), &["dropout_backward: `dx`"]);
    let state = dnn.pooling_training(Pooling::new(PoolingMode::Max, [1, 2]).stride([1, 1]), x, other).unwrap();
    assert_refused(dnn.pooling_backward(&state, x, y), &["pooling_backward: `dy`", "2×4×3×4"]);
}

#[test]
fn ctc_targets_are_refused_with_their_position() {
    let rig = &Rig::new();
    // Steps × sequences × classes.
    let x = zeros(rig, &[4, 2, 3]);
    let mut dx = zeros(rig, &[4, 2, 3]);
    let mut losses = rig.stream.alloc_zeros(2).unwrap();
    // The first target is valid. The second has these labels and this number of steps, and `blank` is the class that
    // stands for no label.
    let mut refused = |labels, steps, blank, parts| {
        let targets = [CtcTarget { labels: &[1], steps: 4 }, CtcTarget { labels, steps }];
        assert_refused(rig.dnn.ctc_loss(&x, &targets, blank, &mut losses, &mut dx), parts);
    };
    refused(&[1, 3], 4, 0, &["ctc_loss: `targets[1].labels[1]` is 3", "3 classes"]);
    refused(&[0], 4, 0, &["`targets[1].labels[0]` is the blank"]);
    refused(&[], 4, 0, &["`targets[1]` has no labels"]);
    refused(&[1], 5, 0, &["`targets[1].steps` is 5", "4 time steps"]);
    // A repeated label needs a step for a blank between.
    refused(&[2, 2], 2, 0, &["`targets[1].steps` is 2", "need 3"]);
    refused(&[1], 4, 3, &["`blank` is 3", "0 to 2"]);
    assert_refused(rig.dnn.ctc_loss(&x, &[], 0, &mut losses, &mut dx), &["`targets` has 0"]);
}

#[test]
fn recurrent_networks_check_their_sizes() {
    let rig = &Rig::new();
    // 3 inputs and 2 units.
    let config = RnnConfig::new(Cell::Lstm, 3, 2);
    let new = |config| Rnn::<f32>::new(&rig.dnn, config);
    assert_refused(new(config.layers(0)), &["Rnn::new: `layers` is 0"]);
    assert_refused(new(RnnConfig::new(Cell::Gru, 3, 1 << 16)), &["too large"]);
    assert_refused(new(config.without_bias()).unwrap().bias(0, 0), &["no biases"]);
    let rnn = new(config.layers(2)).unwrap();
    assert_refused(rnn.matrix(2, 0), &["Rnn::matrix: `layer` is 2"]);
    // An LSTM's layer has eight biases: two for each of its four gates.
    assert_refused(rnn.bias(0, 8), &["Rnn::bias: `index` is 8"]);

    let w = &rig.stream.alloc_zeros(rnn.weights_len()).unwrap();
    // The right `batches` is [2, 2, 1], the sequences still running at each step. `x` has a row for each of the five.
    let x = &zeros(rig, &[5, 3]);
    assert_refused(rnn.forward(&w.slice(1..).unwrap(), &[2, 2, 1], x, None), &["Rnn::forward: `weights`"]);
    assert_refused(rnn.forward(w, &[], x, None), &["`batches` is empty"]);
    assert_refused(rnn.forward(w, &[2, 3], x, None), &["`batches[1]` is 3", "1 to 2"]);
    assert_refused(rnn.forward(w, &[5, 0], x, None), &["`batches[1]` is 0"]);
    assert_refused(rnn.forward(w, &[2, 2], x, None), &["`x` is 5×3", "4×3"]);
    // A state is layers × sequences × units.
    let mut state = Hidden { h: zeros(rig, &[2, 2, 2]), c: None };
    assert_refused(rnn.forward(w, &[2, 2, 1], x, Some(&state)), &["`initial.c` must be given"]);
    state.c = Some(zeros(rig, &[2, 1, 2]));
    assert_refused(rnn.forward(w, &[2, 2, 1], x, Some(&state)), &["`initial.c` is 2×1×2"]);
    let trace = rnn.forward_training(w, &[2, 2, 1], x, None).unwrap();
    assert_refused(trace.backward(x, None), &["RnnTrace::backward: `dy` is 5×3", "5×2"]);
}
