//! Tests that candle's small copies, which share launches, behave as if each ran at once.
//!
//! Small copies are held back until the stream's next other work. The test runs seeded random sequences of copies on
//! the GPU and on candle's CPU backend, and compares the tensors that result.
//!
//! `Tensor::cat` and `slice_set` make such copies. `a.slice_set(&b, 1, start)` writes `b` into `a` from column `start`.
//!
//! The test is a program of its own, since all tests of a process share one stream. Once any code asks for the
//! underlying HIP stream, it could enqueue work unseen, so no copy is held back from then on.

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
        // Only copies in whole, aligned units of 16 bytes (four elements) are held back. The width 3 is not one.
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
                let many = Tensor::cat(&vec![tensors[b].clone(); 11], 1)?;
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
fn copies_keep_their_order_and_taking_the_stream_enqueues_them() -> Result<()> {
    let device = candle_rocm::device(0)?;
    for seed in 0..20 {
        assert_eq!(shuffle(&device, seed)?, shuffle(&Device::Cpu, seed)?, "seed {seed}");
    }

    // `__compile_loaded` lists the kernels that the process has used. `copy_rows` is the one for held copies.
    let arch = redroc::hip::HipContext::new(0).unwrap().properties().arch.clone();
    let used = redroc_ops::__compile_loaded(&arch).unwrap();
    assert!(used.iter().any(|(name, _)| name.starts_with("copy_rows")), "no copy was held back");

    // A download on the HIP stream itself must see `cat`'s copies. In the first round they are held back until `hip()`
    // hands out the stream. In the second the stream is already out, so they must not be held at all.
    let x = Tensor::arange(0u32, 8, &device)?.reshape((2, 4))?;
    let mut stream = None;
    for _ in 0..2 {
        let joined = Tensor::cat(&[&x, &x], 1)?;
        // The rest reads `joined` through `redroc` alone, since a download through candle would enqueue the held
        // copies.
        let (storage, _) = joined.storage_and_layout();
        let candle_rocm::Storage::Cuda(storage) = &*storage else { panic!("it is on the GPU") };
        let slice = storage.as_cuda_slice::<u32>()?;
        let hip = stream.get_or_insert_with(|| slice.stream().hip().clone());
        let address = candle_rocm::cuda::cudarc::driver::DevicePtr::device_ptr(slice, slice.stream()).0;
        // SAFETY: `joined` holds these elements, and outlives the copy.
        let raw =
            unsafe { redroc::hip::HipSlice::<u32>::borrow_raw(hip, redroc::hip::DeviceAddress(address as usize), 16) };
        assert_eq!(hip.clone_dtoh(&raw).unwrap(), [0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7]);
    }

    // candle's stream refuses a capture, since a graph could not own its buffers. Another stream allows one.
    let stream = stream.unwrap();
    assert!(stream.capture(|| Ok(())).is_err_and(|error| error.to_string().contains("candle's")));
    stream.context().default_stream().capture(|| Ok(())).unwrap();
    Ok(())
}
