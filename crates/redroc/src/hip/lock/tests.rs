//! Tests what a debug build's check of the order of locks allows and refuses. No GPU is needed.
//!
//! A thread may wait for a lock only if its rank is above all that the thread holds; otherwise a debug build panics.
//! The ranks used here rise in this order: `OpenContext`, `CaptureCount`, `StreamCapture`, `StreamQueue`,
//! `AllocatorCache`. `drop(x.lock())` takes a lock only to run the check.

use super::{Mutex, Rank, RwLock, with_empty_record};

fn queue() -> Mutex<()> {
    Mutex::new(Rank::StreamQueue, ())
}

fn cache() -> Mutex<()> {
    Mutex::new(Rank::AllocatorCache, ())
}

#[test]
fn locks_in_order_may_be_released_in_any_order() {
    let queue = queue();
    let cache = cache();
    let queue_guard = queue.lock();
    let cache_guard = cache.lock();
    drop(queue_guard);
    drop(cache_guard);
    drop(queue.lock());
}

#[test]
#[should_panic(expected = "rank StreamQueue is taken out of order, while one of rank AllocatorCache is held")]
fn a_wrong_order_is_caught() {
    let cache = cache();
    let _held = cache.lock();
    drop(queue().lock());
}

#[test]
#[should_panic(expected = "out of order")]
fn two_locks_of_one_rank_are_caught() {
    let queues = [queue(), queue()];
    let _held = queues[0].lock();
    drop(queues[1].lock());
}

#[test]
fn locks_of_one_rank_may_be_taken_at_rising_addresses() {
    let queues = [queue(), queue(), queue()];
    // An array's elements have rising addresses. The second round shows that releasing them cleared the thread's record
    // of held ranks.
    for _ in 0..2 {
        drop(queues.each_ref().map(Mutex::lock_in_address_order));
    }
}

#[test]
#[should_panic(expected = "out of order")]
fn falling_addresses_are_caught() {
    let queues = [queue(), queue()];
    let _held = queues[1].lock_in_address_order();
    drop(queues[0].lock_in_address_order());
}

#[test]
#[should_panic(expected = "out of order")]
fn a_rank_is_held_until_its_last_lock_is_released() {
    let queues = [queue(), queue()];
    let [first, _second] = queues.each_ref().map(Mutex::lock_in_address_order);
    // `_second` is still held, so the rank stays in the record, and only `lock_in_address_order` could add another of
    // that rank.
    drop(first);
    drop(queues[0].lock());
}

#[test]
fn a_lock_may_be_tried_in_any_order() {
    let cache = cache();
    let _held = cache.lock();
    // `try_lock` never waits, so it cannot deadlock and its order is not checked.
    assert!(queue().try_lock().is_some());
}

#[test]
#[should_panic(expected = "out of order")]
fn a_tried_lock_counts_as_held() {
    let cache = cache();
    let _held = cache.try_lock();
    drop(queue().lock());
}

#[test]
fn recursive_reads_may_nest() {
    let count = RwLock::new(Rank::CaptureCount, 7);
    let outer = count.read_recursive();
    assert_eq!(*count.read_recursive(), *outer);
}

#[test]
#[should_panic(expected = "out of order")]
fn a_write_under_a_read_is_caught_before_it_blocks() {
    let count = RwLock::new(Rank::CaptureCount, ());
    let _held = count.read_recursive();
    drop(count.write());
}

#[test]
fn an_unrecorded_read_restricts_nothing_after_it() {
    let capturing = RwLock::new(Rank::StreamCapture, ());
    // `OpenContext` ranks below `StreamCapture`, so it would be refused if this read were recorded.
    let _held = capturing.read_unrecorded();
    drop(Mutex::new(Rank::OpenContext, ()).lock());
}

#[test]
#[should_panic(expected = "out of order")]
fn an_unrecorded_read_is_itself_checked() {
    let queue = queue();
    let _held = queue.lock();
    drop(RwLock::new(Rank::StreamCapture, ()).read_unrecorded());
}

#[test]
#[should_panic(expected = "rank StreamQueue is taken out of order")]
fn an_empty_record_lasts_only_for_its_body() {
    let cache = cache();
    let _held = cache.lock();
    // Inside the body the cache's lock is forgotten, so a low rank passes. Afterwards it counts again.
    with_empty_record(|| drop(Mutex::new(Rank::OpenContext, ()).lock()));
    drop(queue().lock());
}

#[test]
fn code_that_runs_inside_a_call_into_rocm_may_take_any_lock() {
    let cache = cache();
    let _held = cache.lock();
    let call = || {
        drop(queue().lock());
        Ok(redroc_sys::hip::hipError_t::hipSuccess)
    };
    // Every call into ROCm goes through `check_once`, which empties the record. The closure stands for a call in which
    // ROCm exits, and so runs the thread's destructors.
    crate::hip::call::check_once("a call that exits", call).unwrap();
}
