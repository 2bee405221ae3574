//! Runs random work from eight threads on four streams and two GPUs, against a *model* of each buffer: a `Vec` of what
//! it must hold.
//!
//! The threads share twelve slots. Each step takes a random slot and stream, and does the same to the slot's buffer and
//! to its model, with no waiting between streams beyond what redroc adds. At the end every buffer must equal its model,
//! and each GPU's memory must be back where it began. The counts of threads, slots and steps are arbitrary.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc::hip::HipSlice;
use redroc_tests::Child;

use crate::*;

/// The lengths that a new buffer may have: one element, and two and twenty of `affine`'s blocks of 256.
const LENGTHS: [usize; 3] = [1, 300, 5000];

/// A buffer, and what it must hold.
struct Modelled {
    /// The ordinal of the GPU that holds the buffer.
    gpu: usize,
    buffer: HipSlice<u32>,
    model: Vec<u32>,
}

/// One thread's random steps. Each element of `constant` is its own index.
fn take_random_steps(
    seed: u64,
    streams: &[Arc<HipStream>],
    shared: &[Mutex<Option<Modelled>>],
    constant: &HipSlice<u32>,
) {
    let mut rng = SmallRng::seed_from_u64(seed);
    for _ in 0..250 {
        let stream = &streams[rng.random_range(0..streams.len())];
        let value = rng.random::<u32>();
        let gpu = stream.context().ordinal();
        let mut slot = shared[rng.random_range(0..shared.len())].lock().unwrap();
        let Some(entry) = slot.as_mut() else {
            let len = LENGTHS[rng.random_range(0..LENGTHS.len())];
            *slot = Some(Modelled { gpu, buffer: stream.alloc_zeros(len).unwrap(), model: vec![0; len] });
            continue;
        };
        match rng.random_range(0..12) {
            // A kernel needs the buffer on its stream's GPU. Otherwise the next arm copies the buffer there.
            0..6 if entry.gpu == gpu => {
                affine(stream, &mut entry.buffer, 3, value).unwrap();
                entry.model.iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(value));
            }
            // The old buffer is dropped with the copy in flight.
            0..7 => {
                entry.buffer = stream.clone_dtod(&entry.buffer).unwrap();
                entry.gpu = gpu;
            }
            // All threads read `constant` at once, with no lock of the test's around it.
            7 | 8 => {
                let from = rng.random_range(0..constant.len());
                let to = rng.random_range(0..entry.model.len());
                stream
                    .memcpy_dtod(&constant.slice(from..=from).unwrap(), &mut entry.buffer.slice_mut(to..=to).unwrap())
                    .unwrap();
                entry.model[to] = from as u32;
            }
            // An upload of one element.
            9 => {
                entry.model[0] = value;
                stream.memcpy_htod(&[value], &mut entry.buffer.slice_mut(..1).unwrap()).unwrap();
            }
            // 10 and 11 check the buffer, and 10 then drops it.
            choice => {
                assert!(stream.clone_dtoh(&entry.buffer).unwrap() == entry.model, "a buffer differs from its model");
                if choice == 10 {
                    *slot = None;
                }
            }
        }
    }
}

/// Runs the threads, and then checks the buffers and the memory.
fn stress() {
    let contexts = [context(), HipContext::new(1).expect("two GPUs: use `cargo redroc --gpus 2`")];
    let streams: Vec<_> = (0..4).map(|index| contexts[index % 2].new_stream().unwrap()).collect();
    let constant = streams[0].clone_htod(&(0..1000).collect::<Vec<u32>>()).unwrap();
    // For each GPU once it is idle and trimmed: the bytes in use, cached, and free.
    let levels = || {
        // HIP 5 does not free the buffers of a stream's latest command. An event has no buffers, so recording one as
        // the latest command frees them.
        streams.iter().for_each(|stream| stream.record_event().unwrap().synchronize().unwrap());
        contexts.each_ref().map(|context| {
            context.synchronize().and_then(|()| context.trim()).unwrap();
            (context.allocator_stats().in_use, context.allocator_stats().cached, context.memory_info().unwrap().free)
        })
    };
    // HIP keeps what its first launch and copy on each stream allocate, so those come before the first levels are read.
    // Their buffers stay to the end: HIP frees a dropped one late, which would change the levels afterwards.
    let mut first: Vec<_> = streams.iter().map(|stream| stream.clone_dtod(&constant).unwrap()).collect();
    streams.iter().zip(&mut first).for_each(|(stream, buffer)| affine(stream, buffer, 1, 0).unwrap());
    let before = levels();

    let shared: Vec<_> = (0..12).map(|_| Mutex::new(None)).collect();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let streams = &streams;
            let shared = &shared;
            let constant = &constant;
            scope.spawn(move || take_random_steps(seed, streams, shared, constant));
        }
    });
    for entry in shared.into_iter().filter_map(|slot| slot.into_inner().unwrap()) {
        assert!(streams[0].clone_dtoh(&entry.buffer).unwrap() == entry.model, "a buffer differs from its model");
    }
    // HIP 6 lets go of a finished command's buffers on a thread of its own, a moment after the wait for that command
    // returns. So this polls for up to 10 seconds, a generous margin.
    for _ in 0..500 {
        if levels() == before {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(levels(), before);
}

#[test]
fn random_work_matches_the_model_and_frees_all_its_memory() {
    for allocator in ["caching", "direct"] {
        // The emulator adds random delays, so that the streams overtake each other. `caching` reuses freed blocks, and
        // `direct` gives each back to HIP. Each child process starts this test again, runs `stress` for the allocator
        // that it is named after, and skips the other round.
        Child::new(allocator).env("REDROC_ALLOCATOR", allocator).env("REDROC_EMU_DELAY_US", "300").run(stress);
    }
}
