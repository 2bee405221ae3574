//! Keeps several tensors in one buffer, and combines, reorders and reduces them.
//!
//! `cargo redroc run --features dnn --example multi_tensor`

use redroc::dnn::{Layout, Miopen, Reduction, Shape, Tensor, TensorOp};
use redroc::hip::HipContext;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let dnn = Miopen::new(stream.clone())?;

    // An image of two channels, and then a gain for each channel.
    let buffer = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0, 100.0])?;
    let shape = Shape::new(&[1, 2, 2, 2])?;
    let per_channel = Shape::new(&[1, 2, 1, 1])?;
    let image = Tensor::new(buffer.slice(..8)?, shape)?;
    let gains = Tensor::new(buffer.slice(8..)?, per_channel)?;

    // planar = (1 × image) × (1 × gains) + 0 × planar. Each gain is broadcast over its channel.
    let mut planar = Tensor::zeros(&stream, shape)?;
    dnn.op_tensor(TensorOp::Mul, (1.0, &image), (1.0, &gains), (0.0, &mut planar))?;

    // In NHWC, the channels of each pixel lie together.
    let mut interleaved = Tensor::zeros(&stream, shape.with_layout(Layout::Nhwc))?;
    dnn.transform(&planar, &mut interleaved)?;
    let pixels = stream.clone_dtoh(&interleaved.as_view())?;
    println!("{}: {pixels:?}", interleaved.shape());
    assert_eq!(pixels, [10.0, 500.0, 20.0, 600.0, 30.0, 700.0, 40.0, 800.0]);

    // The reduction runs over each axis on which the output has size 1.
    let mut sums = Tensor::zeros(&stream, per_channel)?;
    dnn.reduce(Reduction::Sum, &interleaved, &mut sums)?;
    let sums = stream.clone_dtoh(&sums.as_view())?;
    println!("sum of each channel: {sums:?}");
    assert_eq!(sums, [100.0, 2600.0]);
    Ok(())
}
