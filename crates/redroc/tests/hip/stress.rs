//! Eight threads, four streams and two GPUs, against a model on the host.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc::hip::HipSlice;
use redroc_tests::Child;

use crate::*;

const LEN: [usize; 3] = [1, 300, 5000];

/// A buffer, and what it must hold.
struct Modelled {
    gpu: usize,
    buffer: HipSlice<u32>,
    model: Vec<u32>,
}

fn work(seed: u64, streams: &[Arc<HipStream>], shared: &[Mutex<Option<Modelled>>], constant: &HipSlice<u32>) {
    let mut rng = SmallRng::seed_from_u64(seed);
    for _ in 0..250 {
        let stream = &streams[rng.random_range(0..streams.len())];
        let value = rng.random::<u32>();
        let gpu = stream.context().ordinal();
        let mut slot = shared[rng.random_range(0..shared.len())].lock().unwrap();
        let Some(it) = slot.as_mut() else {
            let len = LEN[rng.random_range(0..LEN.len())];
            *slot = Some(Modelled { gpu, buffer: stream.alloc_zeros(len).unwrap(), model: vec![0; len] });
            continue;
        };
        match rng.random_range(0..12) {
            0..6 if it.gpu == gpu => {
                affine(stream, &mut it.buffer, 3, value).unwrap();
                it.model.iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(value));
            }
            // The old buffer is dropped with the copy in flight.
            0..7 => (it.buffer, it.gpu) = (stream.clone_dtod(&it.buffer).unwrap(), gpu),
            // All threads read this one at once, with no lock of the test's around it.
            7 | 8 => {
                let from = rng.random_range(0..constant.len());
                let to = rng.random_range(0..it.model.len());
                stream
                    .memcpy_dtod(&constant.slice(from..=from).unwrap(), &mut it.buffer.slice_mut(to..=to).unwrap())
                    .unwrap();
                it.model[to] = from as u32;
            }
            9 => {
                it.model[0] = value;
                stream.memcpy_htod(&[value], &mut it.buffer.slice_mut(..1).unwrap()).unwrap();
            }
            choice => {
                assert!(stream.clone_dtoh(&it.buffer).unwrap() == it.model, "a buffer differs from its model");
                slot.take_if(|_| choice == 10);
            }
        }
    }
}

fn stress() {
    let contexts = [context(), HipContext::new(1).expect("two GPUs: use `cargo redroc --gpus 2`")];
    let streams: Vec<_> = (0..4).map(|index| contexts[index % 2].new_stream().unwrap()).collect();
    let constant = streams[0].clone_htod(&(0..1000).collect::<Vec<u32>>()).unwrap();
    let levels = || {
        // HIP 5 keeps the buffers of each stream's latest command, so let that be a marker.
        streams.iter().for_each(|stream| stream.record_event().unwrap().synchronize().unwrap());
        contexts.each_ref().map(|context| {
            context.synchronize().and_then(|()| context.trim()).unwrap();
            (context.allocator_stats().in_use, context.allocator_stats().cached, context.memory_info().unwrap().free)
        })
    };
    // HIP keeps what its first launch and copy on each stream allocate. These buffers stay to the end,
    // since HIP may free one only after the first levels were read.
    let mut first: Vec<_> = streams.iter().map(|stream| stream.clone_dtod(&constant).unwrap()).collect();
    streams.iter().zip(&mut first).for_each(|(stream, buffer)| affine(stream, buffer, 1, 0).unwrap());
    let before = levels();

    let shared: Vec<_> = (0..12).map(|_| Mutex::new(None)).collect();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let streams = &streams;
            let shared = &shared;
            let constant = &constant;
            scope.spawn(move || work(seed, streams, shared, constant));
        }
    });
    for it in shared.into_iter().filter_map(|slot| slot.into_inner().unwrap()) {
        assert!(streams[0].clone_dtoh(&it.buffer).unwrap() == it.model, "a buffer differs from its model");
    }
    // HIP 6 lets go of a finished command's buffers on a thread of its own, a moment after the wait for it returns.
    let pause = || std::thread::sleep(std::time::Duration::from_millis(20));
    (0..500).take_while(|_| levels() != before).for_each(|_| pause());
    assert_eq!(levels(), before);
}

#[test]
fn random_work_matches_the_model_and_frees_all_its_memory() {
    for allocator in ["caching", "direct"] {
        Child::new(allocator).env("REDROC_ALLOCATOR", allocator).env("REDROC_EMU_DELAY_US", "300").run(stress);
    }
}
