//! Tests how `redroc::hip` allocates GPU memory: the caching and direct allocators, memory limits and pools.
//!
//! The allocator's statistics are compared with what each test knows that it holds. *The bound* is the promise that
//! buffers and cache together never take more than 1.5 times the peak of the live bytes, plus 64 MiB.
//!
//! Each test has a process of its own, through `isolated` or a `Child`, since statistics cover the whole process. An
//! empty `REDROC_ALLOCATOR` selects the default, which is the caching allocator.
//!
//! A *hit* is a request that the cache serves, and a *miss* one that goes to HIP. Counts of steps, buffers and threads
//! are arbitrary unless a comment says otherwise.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc::ErrorKind;
use redroc::hip::{AllocatorStats, DevicePtr, HipSlice};
use redroc_tests::{assert_refused, isolated};

use crate::*;

#[test]
fn a_dropped_block_is_reused_until_trimmed() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let context = context();
        let stream = stream();
        let first = stream.alloc_zeros::<u8>(1 << 20).unwrap();
        let address = first.device_ptr(&stream).unwrap();
        assert_eq!((context.allocator_stats().in_use, context.allocator_stats().cached), (1 << 20, 0));
        drop(first);
        assert_eq!((context.allocator_stats().in_use, context.allocator_stats().cached), (0, 1 << 20));
        // A request may take a whole cached block of which it needs at least 8/9.
        assert_eq!(stream.alloc_zeros::<u8>(1_000_000).unwrap().device_ptr(&stream).unwrap(), address);
        context.trim().unwrap();
        let stats = context.allocator_stats();
        assert_eq!((stats.cached, stats.peak_in_use, stats.hits, stats.misses), (0, 1 << 20, 1, 1));
    });
}

#[test]
fn the_direct_allocator_caches_nothing() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        for _ in 0..2 {
            let _buffer = stream().alloc_zeros::<u8>(1001).unwrap();
            // The size is not rounded up either.
            assert_eq!(context().allocator_stats().in_use, 1001);
        }
        let stats = context().allocator_stats();
        assert_eq!((stats.in_use, stats.cached, stats.hits, stats.misses), (0, 0, 0, 2));
    });
}

#[test]
fn an_unknown_allocator_is_refused() {
    isolated(&[("REDROC_ALLOCATOR", "fast")], || drop(assert_refused(HipContext::new(0), &["`fast`", "`direct`"])));
}

#[test]
fn the_cache_is_emptied_before_memory_runs_out() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let stream = stream();
        let free = context().memory_info().unwrap().free;
        drop(unsafe { stream.alloc::<u8>(free / 2) }.unwrap());
        assert!(context().allocator_stats().cached >= free / 2);
        // 97% of the free memory fits only once the cached half has gone back to HIP, and only if it is not rounded up
        // much.
        let _most = unsafe { stream.alloc::<u8>(free / 100 * 97) }.unwrap();
        assert_eq!(context().allocator_stats().cached, 0);
    });
}

#[test]
fn buffers_dropped_while_another_stream_uses_them_are_not_reused_early() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let producer = stream();
        let consumer = stream();
        let mut results = consumer.alloc_zeros::<u32>(200 * 64).unwrap();
        // The consumer's work starts late, so each buffer is dropped before it has been copied.
        delay(&consumer);
        for index in 0..200 {
            let mut buffer = producer.alloc_zeros::<u32>(64).unwrap();
            producer.fill(&mut buffer, index as u32).unwrap();
            consumer.memcpy_dtod(&buffer, &mut results.slice_mut(64 * index..64 * (index + 1)).unwrap()).unwrap();
        }
        assert!(consumer.clone_dtoh(&results).unwrap().into_iter().eq((0..200 * 64).map(|index| index / 64)));
        // The blocks all end up on the consumer's stream, and must not pile up there. The producer takes them back once
        // 8 are unused, so far fewer than 200 requests miss. The limit of 20 is a margin above that 8.
        assert!(context().allocator_stats().misses < 20, "{:?}", context().allocator_stats());
    });
}

const MIB: usize = 1 << 20;

/// A buffer that is never initialised, so that a large one costs nothing to fill.
fn uninitialised(stream: &Arc<HipStream>, bytes: usize) -> HipSlice<u8> {
    unsafe { stream.alloc(bytes) }.unwrap()
}

/// Follows the peak of the live bytes, and checks the allocator's bound against it.
#[derive(Default)]
struct BoundChecker {
    peak: usize,
}

impl BoundChecker {
    /// `live` is how many bytes the test has asked for and still holds.
    #[track_caller]
    fn check(&mut self, live: usize, stats: AllocatorStats) {
        self.peak = self.peak.max(live);
        assert!(stats.in_use + stats.cached <= self.peak + self.peak / 2 + 64 * MIB, "{stats:?} for {}", self.peak);
    }
}

#[test]
fn buffers_that_grow_stay_within_the_bound() {
    for steps in [400, 4000] {
        redroc_tests::Child::new(&steps.to_string()).env("REDROC_ALLOCATOR", "").run(|| {
            let stream = stream();
            let free_at_first = context().memory_info().unwrap().free;
            let mut bound = BoundChecker::default();
            // A layer is one of 64 buffers, each of which is replaced at every step by one that is 4 KiB larger.
            let mut layers: Vec<_> = (0..64).map(|_| uninitialised(&stream, 1)).collect();
            for step in 1..=steps {
                for layer in &mut layers {
                    *layer = uninitialised(&stream, step * 4096);
                }
                // While a layer is replaced, its old and its new buffer are both live.
                bound.check(65 * step * 4096, context().allocator_stats());
            }
            let stats = context().allocator_stats();
            println!("{stats:?}");
            // Each of the 64 layers misses fewer than 70 times, however many steps there are. The 70 is a margin, which
            // must cover the times that a growing buffer outgrows the cached blocks.
            assert!(stats.misses < 64 * 70, "{stats:?}");
            // The driver agrees, but for its rounding of each allocation, for which 256 MiB is a margin.
            let taken = free_at_first - context().memory_info().unwrap().free;
            assert!(taken <= stats.in_use + stats.cached + 256 * MIB, "{taken} for {stats:?}");
        });
    }
}

#[test]
fn random_sizes_stay_within_the_bound() {
    for steps in [1000, 10_000] {
        redroc_tests::Child::new(&steps.to_string()).env("REDROC_ALLOCATOR", "").run(|| {
            let streams = [stream(), stream()];
            let mut rng = SmallRng::seed_from_u64(7);
            let mut bound = BoundChecker::default();
            let mut slots: Vec<_> = (0..40).map(|_| uninitialised(&streams[0], 0)).collect();
            for _ in 0..steps {
                let stream = &streams[rng.random_range(0..2)];
                // From 1 KiB to 128 MiB, spread evenly over the powers of two.
                let bytes = rng.random_range(10.0..27.0f64).exp2() as usize;
                let new = uninitialised(stream, bytes);
                bound.check(new.len() + slots.iter().map(HipSlice::len).sum::<usize>(), context().allocator_stats());
                slots[rng.random_range(0..40)] = new;
            }
            println!("{:?} for a peak of {}", context().allocator_stats(), bound.peak);
        });
    }
}

#[test]
fn threads_that_miss_at_once_stay_within_the_bound() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let stream = stream();
        let start = std::sync::Barrier::new(8);
        let allocate = || {
            start.wait();
            uninitialised(&stream, 512 * MIB)
        };
        for _ in 0..20 {
            context().trim().unwrap();
            // Split blocks may total only about 3/8 of the peak, so this cached block cannot be split and every thread
            // misses. The eight buffers together are as large again, so the bound holds only if it is released.
            drop(uninitialised(&stream, 4096 * MIB));
            let _live = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(allocate)).map(|t| t.join().unwrap()));
            // The peak of the live bytes is 4096 MiB, both for the single block and for the eight buffers.
            BoundChecker::default().check(4096 * MIB, context().allocator_stats());
        }
    });
}

#[test]
fn pinned_memory_has_the_same_bound() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let stream = stream();
        let mut bound = BoundChecker::default();
        for step in 1..=40 {
            let buffer = stream.alloc_pinned::<u8>(step * MIB).unwrap();
            bound.check(buffer.len(), context().pinned_allocator_stats());
        }
        assert!(context().pinned_allocator_stats().cached > 0);
    });
}

#[test]
fn parts_of_one_allocation_keep_their_own_contents_across_streams() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let streams = [stream(), stream(), stream()];
        // This leaves one cached block, which the buffers below are split from.
        drop(uninitialised(&streams[0], 16 * MIB));
        let mut rng = SmallRng::seed_from_u64(3);
        let mut slots: Vec<Option<(u8, HipSlice<u8>)>> = (0..5).map(|_| None).collect();
        for value in 0..60 {
            let stream = &streams[rng.random_range(0..3)];
            // 1 MiB is the smallest request that splits a block, and a block may be up to 16 times the request.
            let mut buffer = uninitialised(stream, rng.random_range(MIB..2 * MIB));
            stream.fill(&mut buffer, value).unwrap();
            if let Some((expected, mut old)) = slots[rng.random_range(0..5)].replace((value, buffer)) {
                assert!(stream.clone_dtoh(&old).unwrap() == vec![expected; old.len()]);
                // The old buffer is dropped with this fill still to come, which must not reach the block's next owner.
                stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(3))).unwrap();
                stream.fill(&mut old, 255).unwrap();
            }
        }
        // Over half of the 60 requests must come from the cache, or the test shows little about reuse.
        assert!(context().allocator_stats().hits > 30, "{:?}", context().allocator_stats());
    });
}

#[test]
fn the_cache_keeps_few_streams_alive_and_none_after_a_trim() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        drop(uninitialised(&stream(), 32 * MIB));
        // This buffer is split from the 32 MiB block that the line above left in the cache.
        let _part = uninitialised(&context().default_stream(), 2 * MIB);
        let used_once = |index: usize| {
            let stream = stream();
            // Requests are rounded up to 512 bytes, so each stream asks for another size.
            drop(uninitialised(&stream, MIB + index * 512));
            Arc::downgrade(&stream)
        };
        let streams: Vec<_> = (0..100).map(used_once).collect();
        let alive = || streams.iter().filter(|stream| stream.strong_count() > 0).count();
        // Cached memory keeps its last stream alive. Beyond 16 streams, the cache lets go of the streams that were
        // dropped. The 20 is a margin above that 16.
        assert!(alive() <= 20, "{}", alive());
        context().trim().unwrap();
        // A trim cannot free the rest of the first block, since `_part` still uses 2 MiB of it.
        assert_eq!((alive(), context().allocator_stats().cached), (0, 30 * MIB));
    });
}

#[test]
fn a_limit_bounds_buffers_and_cache_together() {
    for allocator in ["caching", "direct"] {
        let child = redroc_tests::Child::new(allocator).env("REDROC_ALLOCATOR", allocator);
        child.env("REDROC_MEMORY_LIMIT", " 100 MiB").env("REDROC_PINNED_MEMORY_LIMIT", "1MB").run(|| {
            let stream = stream();
            // The bytes that the allocator has from HIP: live buffers and cache together.
            let held = || context().allocator_stats().in_use + context().allocator_stats().cached;
            let kept = stream.clone_htod(&[7u8; 512]).unwrap();
            // The 70 MiB and the 99 MiB each fit the limit only if the cache gives up the block before.
            for megabytes in [60, 70, 99, 30] {
                drop(uninitialised(&stream, megabytes * MIB));
                assert!(held() <= 100 * MIB);
            }
            // This is the whole limit, but `kept` already takes 512 bytes of it.
            let error = assert_refused(unsafe { stream.alloc::<u8>(100 * MIB) }, &["limit is 104857600"]);
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            // The pinned limit of "1MB" is 10⁶ bytes, which is less than 1 MiB.
            assert_refused(stream.alloc_pinned::<u8>(MIB), &["limit is 1000000"]);

            context().set_memory_limit(None).unwrap();
            context().set_pinned_memory_limit(Some(MIB)).unwrap();
            drop((uninitialised(&stream, 200 * MIB), stream.alloc_pinned::<u8>(MIB).unwrap()));
            let over_the_limit = uninitialised(&stream, 300 * MIB);
            context().set_memory_limit(Some(0)).unwrap();
            drop(over_the_limit);
            // With a limit of zero nothing is cached, but `kept` is not taken away.
            assert_eq!(held(), 512);
            assert_eq!(stream.clone_dtoh(&kept).unwrap(), [7; 512]);
        });
    }
}

#[test]
fn a_limit_that_is_no_size_is_refused() {
    isolated(&[("REDROC_MEMORY_LIMIT", "plenty")], || {
        assert_refused(HipContext::new(0), &["REDROC_MEMORY_LIMIT", "`plenty`", "12GiB"]);
    });
}

#[test]
fn a_pool_serves_buffers_in_stream_order() {
    isolated(&[], || {
        let first = stream();
        let second = stream();
        // The argument is how many freed bytes the pool may keep.
        let pool = unsafe { context().new_pool(usize::MAX) }.unwrap();
        for round in 0..3 {
            let mut buffer = pool.alloc_zeros::<u32>(&first, 100_000).unwrap();
            // Enqueues `buffer = buffer * 1 + round`.
            affine(&second, &mut buffer, 1, round).unwrap();
            assert!(first.clone_dtoh(&buffer).unwrap() == [round; 100_000]);
        }
        context().synchronize().unwrap();
        assert!(pool.reserved_bytes().unwrap() >= 400_000);
        pool.trim().unwrap();

        let outliving = pool.alloc_zeros::<u32>(&first, 2).unwrap();
        drop(pool);
        assert_eq!(first.clone_dtoh(&outliving).unwrap(), [0, 0]);
    });
}
