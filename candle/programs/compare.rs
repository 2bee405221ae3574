//! What the programs with a model share: tiny random weights, and the comparison of a GPU's result with the CPU's.

use std::hash::{DefaultHasher, Hash, Hasher};

use candle_core::{DType, Device, Result, Shape, Tensor, bail};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};

/// Makes up every tensor that a model asks for. The same name gives the same values on each device.
struct RandomWeights;

/// Values from −1 to 1 on the CPU, which depend only on the name and the shape.
pub fn random(name: &str, shape: impl Into<Shape>) -> Result<Tensor> {
    let shape = shape.into();
    let value = |index: usize| {
        let mut hasher = DefaultHasher::new();
        (name, index).hash(&mut hasher);
        (hasher.finish() % 2001) as f32 / 1000.0 - 1.0
    };
    Tensor::from_vec((0..shape.elem_count()).map(value).collect(), shape, &Device::Cpu)
}

impl SimpleBackend for RandomWeights {
    fn get(&self, shape: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        // These keep a signal at about its size: a vector is near one, and a matrix has the variance 1 / fan-in.
        let (scale, centre) = match shape.dims() {
            [] | [_] if name.ends_with("bias") => (0.1, 0.0),
            [] | [_] => (0.3, 1.0),
            [rows, ..] => ((3.0 * *rows as f64 / shape.elem_count() as f64).sqrt(), 0.0),
        };
        random(name, shape)?.affine(scale, centre)?.to_dtype(dtype)?.to_device(device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        bail!("{name} has no shape to make up")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

pub fn weights(dtype: DType, device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(RandomWeights), dtype, device.clone())
}

/// Runs `model` on both devices. No element may differ by more than `tolerance` times the result's largest.
pub fn check(name: &str, tolerance: f32, model: impl Fn(&Device) -> Result<Tensor>) -> Result<()> {
    let run = |device: Device| model(&device)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>();
    let expected = run(Device::Cpu)?;
    let found = run(Device::new_cuda(0)?)?;

    let largest = expected.iter().map(|x| x.abs()).fold(0.0, f32::max);
    let errors: Vec<f32> = found.iter().zip(&expected).map(|(a, b)| (a - b).abs() / largest).collect();
    let worst = errors.iter().copied().fold(0.0, f32::max);
    // A NaN fails the comparison, and so does a result of zeros, whose errors are NaN.
    if found.is_empty() || found.len() != expected.len() || !errors.iter().all(|&error| error <= tolerance) {
        bail!("{name} differs from the CPU's, by {worst} or by a NaN:\n{found:?}\n{expected:?}");
    }
    println!("{name} matches the CPU: {} values, within {worst:.1e} of the largest", found.len());
    Ok(())
}
