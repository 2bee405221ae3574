//! Trains a tiny network to tell horizontal bars from vertical ones, by gradient descent.
//!
//! The layers are a convolution with a bias, a ReLU, a maximum over each whole channel, a dense layer
//! (as a 1×1 convolution) and a log-softmax.
//!
//! `cargo redroc run --features dnn --example train_cnn`

use std::sync::Arc;

use redroc::Result;
use redroc::dnn::{Activation, Convolution, Miopen, Pooling, PoolingMode, Shape, Softmax, Tensor};
use redroc::hip::{HipContext, HipStream};

/// The height and the width of an image.
const SIDE: usize = 4;
/// One image with a bar in each row, and then one with a bar in each column.
const IMAGES: usize = 2 * SIDE;
const CLASSES: usize = 2;
/// The class of the images with a horizontal bar. Class 1 has the vertical bars.
const HORIZONTAL: usize = 0;
/// The number of filters in the convolution.
const FEATURES: usize = 4;
const LEARNING_RATE: f32 = 0.5;
const STEPS: usize = 20;

fn class_of(image: usize) -> usize {
    image / SIDE
}

/// Element `index` of the batch of images: 1 on an image's bar, and 0 elsewhere.
fn pixel(index: usize) -> f32 {
    let image = index / (SIDE * SIDE);
    let row = index / SIDE % SIDE;
    let column = index % SIDE;
    let across_bar = if class_of(image) == HORIZONTAL { row } else { column };
    f32::from(across_bar == image % SIDE)
}

/// The loss: the mean of the right classes' log-probabilities, negated.
fn loss(log_probs: &[f32]) -> f32 {
    let sum: f32 = (0..IMAGES).map(|image| log_probs[image * CLASSES + class_of(image)]).sum();
    -sum / IMAGES as f32
}

/// The derivative of the loss by element `index` of the log-probabilities. The loss is linear, so this never changes.
fn loss_gradient(index: usize) -> f32 {
    let is_right_class = index % CLASSES == class_of(index / CLASSES);
    -f32::from(is_right_class) / IMAGES as f32
}

/// A fixed but irregular first value for weight `index`, so that every run gives the same result. The step of 2.4
/// radians and the amplitude of a half are arbitrary.
fn initial_weight(index: usize) -> f32 {
    (index as f32 * 2.4).sin() / 2.0
}

/// Uploads a tensor whose elements are `element(0)`, `element(1)` and so on.
fn tensor_from_fn(stream: &Arc<HipStream>, dims: [usize; 4], element: fn(usize) -> f32) -> Result<Tensor<f32>> {
    let shape = Shape::new(&dims)?;
    let elements: Vec<f32> = (0..shape.len()).map(element).collect();
    Tensor::from_host(stream, shape, &elements)
}

/// A weight or a layer's output, with the gradient of the loss with respect to it.
struct Variable {
    value: Tensor<f32>,
    gradient: Tensor<f32>,
}

impl Variable {
    fn from_fn(stream: &Arc<HipStream>, dims: [usize; 4], element: fn(usize) -> f32) -> Result<Self> {
        let value = tensor_from_fn(stream, dims, element)?;
        let gradient = Tensor::zeros(stream, value.shape())?;
        Ok(Self { value, gradient })
    }

    fn zeros(stream: &Arc<HipStream>, dims: [usize; 4]) -> Result<Self> {
        Self::from_fn(stream, dims, |_| 0.0)
    }
}

fn main() -> Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let dnn = Miopen::new(stream.clone())?;

    let images = tensor_from_fn(&stream, [IMAGES, 1, SIDE, SIDE], pixel)?;
    let log_probs_gradient = tensor_from_fn(&stream, [IMAGES, CLASSES, 1, 1], loss_gradient)?;

    // The weights. A convolution's are outputs × inputs × height × width.
    let mut filters = Variable::from_fn(&stream, [FEATURES, 1, 3, 3], initial_weight)?;
    let mut bias = Variable::zeros(&stream, [1, FEATURES, 1, 1])?;
    let mut dense = Variable::from_fn(&stream, [CLASSES, FEATURES, 1, 1], initial_weight)?;

    // The output of each layer, as images × channels × height × width.
    let mut maps = Variable::zeros(&stream, [IMAGES, FEATURES, SIDE, SIDE])?;
    let mut relu = Variable::zeros(&stream, [IMAGES, FEATURES, SIDE, SIDE])?;
    let mut peaks = Variable::zeros(&stream, [IMAGES, FEATURES, 1, 1])?;
    let mut scores = Variable::zeros(&stream, [IMAGES, CLASSES, 1, 1])?;
    let mut log_probs = Tensor::zeros(&stream, scores.value.shape())?;

    let padded = Convolution::new().padding([1, 1]);
    let pointwise = Convolution::<2>::new();
    let pooling = Pooling::new(PoolingMode::Max, [SIDE, SIDE]);
    let class_axis = 1;
    let log_softmax = Softmax::LogAlong(class_axis);

    let mut losses = Vec::new();
    for step in 0..STEPS {
        // The forward pass.
        dnn.convolution(padded, &images, &filters.value, &mut maps.value)?;
        // `add(alpha, x, y)` is y += alpha × x, and repeats `x` along its axes of size 1.
        dnn.add(1.0, &bias.value, &mut maps.value)?;
        dnn.activation(Activation::Relu, &maps.value, &mut relu.value)?;
        // The state records where each maximum was, for the backward pass.
        let pooling_state = dnn.pooling_training(pooling, &relu.value, &mut peaks.value)?;
        dnn.convolution(pointwise, &peaks.value, &dense.value, &mut scores.value)?;
        dnn.softmax(log_softmax, &scores.value, &mut log_probs)?;

        let loss = loss(&stream.clone_dtoh(&log_probs.as_view())?);
        println!("step {step:2}: loss {loss:.4}");
        losses.push(loss);

        // The backward pass, through the same layers in reverse.
        dnn.softmax_backward(log_softmax, &log_probs, &log_probs_gradient, &mut scores.gradient)?;
        dnn.convolution_backward_weights(pointwise, &peaks.value, &scores.gradient, &mut dense.gradient)?;
        dnn.convolution_backward_data(pointwise, &dense.value, &scores.gradient, &mut peaks.gradient)?;
        dnn.pooling_backward(&pooling_state, &peaks.gradient, &mut relu.gradient)?;
        dnn.activation_backward(Activation::Relu, &maps.value, &relu.value, &relu.gradient, &mut maps.gradient)?;
        dnn.bias_backward(&maps.gradient, &mut bias.gradient)?;
        dnn.convolution_backward_weights(padded, &images, &maps.gradient, &mut filters.gradient)?;

        // The step of gradient descent: value −= LEARNING_RATE × gradient.
        for weights in [&mut filters, &mut bias, &mut dense] {
            dnn.add(-LEARNING_RATE, &weights.gradient, &mut weights.value)?;
        }
    }

    // A quarter is an arbitrary threshold, which shows that the network has learnt.
    assert!(losses[STEPS - 1] < losses[0] / 4.0, "the loss did not fall");
    Ok(())
}
