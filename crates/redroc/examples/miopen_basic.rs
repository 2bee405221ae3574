//! Finds the vertical edge in an image with a convolution and a ReLU.
//!
//! `cargo redroc run --features dnn --example miopen_basic`

use redroc::dnn::{Activation, Convolution, Miopen, Shape, Tensor};
use redroc::hip::HipContext;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let dnn = Miopen::new(stream.clone())?;

    // Every row is dark, then bright, then dark. Shapes are batch × channels × height × width.
    let image = [[0.0f32, 0.0, 0.0, 1.0, 1.0, 0.0]; 4];
    let sobel = [[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];
    let x = Tensor::from_host(&stream, Shape::new(&[1, 1, 4, 6])?, image.as_flattened())?;
    let w = Tensor::from_host(&stream, Shape::new(&[1, 1, 3, 3])?, sobel.as_flattened())?;

    // The Sobel filter gives the horizontal slope, and the ReLU keeps it only where the image gets brighter.
    // It has two spatial axes and no padding, so the 4×6 image gives 2×4 slopes.
    let convolution = Convolution::<2>::new();
    let shape = convolution.output_shape(x.shape(), w.shape())?;
    let mut slopes = Tensor::zeros(&stream, shape)?;
    let mut rises = Tensor::zeros(&stream, shape)?;
    dnn.convolution(convolution, &x, &w, &mut slopes)?;
    dnn.activation(Activation::Relu, &slopes, &mut rises)?;

    let rises = stream.clone_dtoh(&rises.as_view())?;
    println!("{shape}: {rises:?}");
    // A step from 0 to 1 has the slope 1 + 2 + 1, the sum of the filter's last column. The limit of 1e-4 below is a
    // margin for rounding in whichever algorithm MIOpen picks.
    let expected_row = [0.0, 4.0, 4.0, 0.0];
    for (rise, expected) in rises.iter().zip(expected_row.repeat(2)) {
        assert!((rise - expected).abs() < 1e-4);
    }
    Ok(())
}
