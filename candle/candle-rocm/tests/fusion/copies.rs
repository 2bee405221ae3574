//! Tests that candle's copies, which are deferred, folded and batched, behave as if each ran at once.
//!
//! `Tensor::cat` and `slice_set` make such copies. `a.slice_set(&b, 1, start)` writes `b` into `a` from column `start`.

use candle_rocm::{DType, Device, Result, Tensor};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// Joins, overwrites, replaces and drops four tensors of 3 × 32, mostly with no other work between. Returns their final
/// contents.
fn shuffle(device: &Device, seed: u64) -> Result<Vec<Vec<Vec<u32>>>> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let fresh = |first: u32| Tensor::from_iter(first..first + 96, device)?.reshape((3, 32));
    let mut tensors = (0..4).map(|index| fresh(100 * index)).collect::<Result<Vec<_>>>()?;

    // The number of steps is arbitrary.
    for _ in 0..40 {
        let a = rng.random_range(0..4);
        let b = rng.random_range(0..4);
        // Only copies in whole, aligned units of 16 bytes (four elements) share a launch. The width 3 is not one.
        let width = [4, 8, 16, 3][rng.random_range(0..4)];
        let start = 4 * rng.random_range(0..4);
        // A contiguous tensor of the first `width` columns of one of the four.
        let part = |index: usize, width: usize| tensors[index].narrow(1, 0, width)?.contiguous();

        match rng.random_range(0..5) {
            // Two independent copies into a new tensor, which replaces a source.
            0 => tensors[a] = Tensor::cat(&[part(a, width)?, part(b, 32 - width)?], 1)?,
            // Two writes that may overlap, so that their order matters.
            1 => {
                let first = part(a, width)?;
                let second = part(b, 8)?;
                tensors[b].slice_set(&first, 1, start)?;
                tensors[b].slice_set(&second, 1, 8)?;
            }
            // More copies than the eight that share a launch, and then copies that read their results.
            2 => {
                let many = Tensor::cat(&Vec::from_iter((0..11).map(|index| &tensors[(b + index) % 4])), 1)?;
                tensors[a] = Tensor::cat(&[&many, &many], 1)?.narrow(1, 32 * start + 4, 32)?.contiguous()?;
            }
            // One tensor overwrites another.
            _ if a != b => tensors[a].slice_set(&tensors[b], 1, 0)?,
            // A kernel, which must see every copy before it.
            _ => tensors[a] = tensors[a].add(&Tensor::ones((3, 32), DType::U32, device)?)?,
        }
    }
    tensors.iter().map(Tensor::to_vec2).collect()
}

#[test]
fn copies_keep_their_order() -> Result<()> {
    let device = crate::gpu();
    for seed in 0..20 {
        assert_eq!(shuffle(&device, seed)?, shuffle(&Device::Cpu, seed)?, "seed {seed}");
    }
    Ok(())
}
