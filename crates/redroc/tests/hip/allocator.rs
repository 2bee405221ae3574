use redroc::hip::DevicePtr;
use redroc_tests::{assert_refused, isolated};

use crate::*;

#[test]
fn a_dropped_block_is_reused_until_trimmed() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let (context, stream) = (context(), stream());
        let first = stream.alloc_zeros::<u8>(1 << 20).unwrap();
        let address = first.device_ptr(&stream).unwrap();
        assert_eq!((context.allocator_stats().in_use, context.allocator_stats().cached), (1 << 20, 0));
        drop(first);
        assert_eq!((context.allocator_stats().in_use, context.allocator_stats().cached), (0, 1 << 20));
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
        let (stream, free) = (stream(), context().memory_info().unwrap().free);
        drop(unsafe { stream.alloc::<u8>(free / 2) }.unwrap());
        assert!(context().allocator_stats().cached >= free / 2);
        // Rounded up to its size class, this would not fit either.
        let _most = unsafe { stream.alloc::<u8>(free / 100 * 97) }.unwrap();
        assert_eq!(context().allocator_stats().cached, 0);
    });
}

#[test]
fn buffers_dropped_while_another_stream_uses_them_are_not_reused_early() {
    isolated(&[("REDROC_ALLOCATOR", "")], || {
        let (producer, consumer) = (stream(), stream());
        let mut results = consumer.alloc_zeros::<u32>(200 * 64).unwrap();
        delay(&consumer);
        for index in 0..200 {
            let mut buffer = producer.alloc_zeros::<u32>(64).unwrap();
            producer.fill(&mut buffer, index as u32).unwrap();
            consumer.memcpy_dtod(&buffer, &mut results.slice_mut(64 * index..64 * (index + 1)).unwrap()).unwrap();
        }
        assert!(consumer.clone_dtoh(&results).unwrap().into_iter().eq((0..200 * 64).map(|index| index / 64)));
        // The blocks all end up on the consumer's stream, and must not pile up there.
        assert!(context().allocator_stats().misses < 20, "{:?}", context().allocator_stats());
    });
}

#[test]
fn a_pool_serves_buffers_in_stream_order() {
    isolated(&[], || {
        let (first, second) = (stream(), stream());
        let pool = unsafe { context().new_pool(usize::MAX) }.unwrap();
        for round in 0..3 {
            let mut buffer = pool.alloc_zeros::<u32>(&first, 100_000).unwrap();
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
