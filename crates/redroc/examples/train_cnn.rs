//! Trains a tiny network to tell horizontal bars from vertical ones.
//!
//! The layers are a convolution with a bias, a ReLU, a maximum over each whole channel, a dense layer
//! (as a 1×1 convolution) and a log-softmax.

use redroc::dnn::{Activation, Convolution, Miopen, Pooling, PoolingMode, Shape, Softmax, Tensor};
use redroc::hip::HipContext;

const SIDE: usize = 4;
/// One for each row, and then one for each column.
const IMAGES: usize = 2 * SIDE;
const FEATURES: usize = 4;
const RATE: f32 = 0.5;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let dnn = Miopen::new(stream.clone())?;
    let tensor = |dims: [usize; 4], value: &dyn Fn(usize) -> f32| {
        let shape = Shape::new(&dims)?;
        Tensor::from_host(&stream, shape, &(0..shape.len()).map(value).collect::<Vec<_>>())
    };
    // Room for a value and for its gradient.
    let pair = |dims| Ok::<_, redroc::Error>((tensor(dims, &|_| 0.0)?, tensor(dims, &|_| 0.0)?));

    let class = |image: usize| image / SIDE;
    let images = tensor([IMAGES, 1, SIDE, SIDE], &|index| {
        let image = index / (SIDE * SIDE);
        let place = [index / SIDE % SIDE, index % SIDE];
        f32::from(place[class(image)] == image % SIDE)
    })?;
    // The loss is the mean of the right classes' log-probabilities, negated, so its gradient is fixed.
    let dlogs = tensor([IMAGES, 2, 1, 1], &|index| -f32::from(index % 2 == class(index / 2)) / IMAGES as f32)?;

    let scattered = |index: usize| (index as f32 * 2.4).sin() / 2.0;
    let mut filters = tensor([FEATURES, 1, 3, 3], &scattered)?;
    let mut dense = tensor([2, FEATURES, 1, 1], &scattered)?;
    let mut dfilters = Tensor::zeros(&stream, filters.shape())?;
    let mut ddense = Tensor::zeros(&stream, dense.shape())?;
    let (mut bias, mut dbias) = pair([1, FEATURES, 1, 1])?;
    let (mut maps, mut dmaps) = pair([IMAGES, FEATURES, SIDE, SIDE])?;
    let (mut active, mut dactive) = pair([IMAGES, FEATURES, SIDE, SIDE])?;
    let (mut peaks, mut dpeaks) = pair([IMAGES, FEATURES, 1, 1])?;
    let (mut scores, mut dscores) = pair([IMAGES, 2, 1, 1])?;
    let mut logs = Tensor::zeros(&stream, scores.shape())?;

    let padded = Convolution::new().padding([1, 1]);
    let plain = Convolution::<2>::new();
    let pooling = Pooling::new(PoolingMode::Max, [SIDE, SIDE]);
    let softmax = Softmax::LogAlong(1);
    let mut losses = Vec::new();
    for step in 0..20 {
        dnn.convolution(padded, &images, &filters, &mut maps)?;
        dnn.add(1.0, &bias, &mut maps)?;
        dnn.activation(Activation::Relu, &maps, &mut active)?;
        let pooled = dnn.pooling_training(pooling, &active, &mut peaks)?;
        dnn.convolution(plain, &peaks, &dense, &mut scores)?;
        dnn.softmax(softmax, &scores, &mut logs)?;

        let on_host = stream.clone_dtoh(&logs.as_view())?;
        let loss = -(0..IMAGES).map(|image| on_host[2 * image + class(image)]).sum::<f32>() / IMAGES as f32;
        println!("step {step:2}: loss {loss:.4}");
        losses.push(loss);

        dnn.softmax_backward(softmax, &logs, &dlogs, &mut dscores)?;
        dnn.convolution_backward_weights(plain, &peaks, &dscores, &mut ddense)?;
        dnn.convolution_backward_data(plain, &dense, &dscores, &mut dpeaks)?;
        dnn.pooling_backward(&pooled, &dpeaks, &mut dactive)?;
        dnn.activation_backward(Activation::Relu, &maps, &active, &dactive, &mut dmaps)?;
        dnn.bias_backward(&dmaps, &mut dbias)?;
        dnn.convolution_backward_weights(padded, &images, &dmaps, &mut dfilters)?;
        for (weights, gradient) in [(&mut filters, &dfilters), (&mut bias, &dbias), (&mut dense, &ddense)] {
            dnn.add(-RATE, gradient, weights)?;
        }
    }
    assert!(losses[losses.len() - 1] < losses[0] / 4.0, "the loss did not fall");
    Ok(())
}
