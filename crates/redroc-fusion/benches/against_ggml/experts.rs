//! The cases of a mixture of experts in a prompt. Each is set beside a dense product of the same arithmetic.

use std::fmt;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::Result;
use redroc::hip::HipContext;
use redroc_ops::{BlockFormat, DType, Layout, Multiplier, Quantized, Routes, Tensor, TensorMut};

const TOKENS: usize = 512;
/// The experts, how many each token takes, and their `n` and `k`. They are those of Qwen3 30B, of DeepSeek V2 Lite, and
/// of Mixtral with an eighth of its `n`.
const SHAPES: [[usize; 4]; 3] = [[128, 8, 768, 2048], [64, 6, 1408, 2048], [8, 2, 1792, 4096]];

#[derive(Clone, Copy)]
pub struct Mixture {
    /// With none, the weights and the activations are `f16`.
    format: Option<BlockFormat>,
    shape: [usize; 4],
}

pub fn mixtures() -> impl Iterator<Item = Mixture> {
    [Some(BlockFormat::Q4K), None].into_iter().flat_map(|format| SHAPES.map(|shape| Mixture { format, shape }))
}

impl fmt::Display for Mixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [experts, chosen, n, k] = self.shape;
        let weights = self.format.map_or("f16".to_owned(), |format| format.to_string());
        write!(f, "{weights} experts, {chosen} of {experts} of {n}×{k}, for {TOKENS} tokens")
    }
}

impl Mixture {
    /// Unless it `is_routed`, all rows take the first expert, in a plain product.
    pub fn run(self, is_routed: bool) -> Result<()> {
        let [experts, chosen, n, k] = self.shape;
        let rows = TOKENS * chosen;
        let stream = HipContext::new(0)?.new_stream()?;
        let multiplier = Multiplier::new(stream.clone());
        let dtype = if self.format.is_some() { DType::F32 } else { DType::F16 };

        // The seed is arbitrary.
        let mut rng = SmallRng::seed_from_u64(1);
        let choices = stream.clone_htod(&Vec::from_iter((0..rows).map(|_| rng.random_range(0..experts as u32))))?;
        let choices = Tensor::new(&choices, Layout::contiguous(&[rows])?)?;
        let routes = Routes::new(&choices);

        let x = stream.alloc_zeros::<u8>(rows * k * dtype.size())?;
        let x = Tensor::from_bytes(&x, dtype, Layout::contiguous(&[rows, k])?)?;
        let mut out = stream.alloc_zeros::<u8>(rows * n * dtype.size())?;
        let out = &mut TensorMut::from_bytes(&mut out, dtype, Layout::contiguous(&[rows, n])?)?;
        let w = stream.alloc_zeros::<u8>(experts * n * k * DType::F16.size())?;
        let floats = Layout::contiguous(&[experts, n, k])?.permute(&[0, 2, 1])?;
        match (self.format, is_routed) {
            (Some(format), true) => {
                multiplier.matmul_quantized_routed(&x, &Quantized::new(&w, format, &[experts, n, k])?, routes, out)
            }
            (Some(format), false) => multiplier.matmul_quantized(&x, &Quantized::new(&w, format, &[n, k])?, out),
            (None, true) => multiplier.matmul_routed(&x, &Tensor::from_bytes(&w, dtype, floats)?, routes, out),
            (None, false) => multiplier.matmul(&x, &Tensor::from_bytes(&w, dtype, floats.index_axis(0, 0)?)?, out),
        }?;
        stream.synchronize()
    }
}
