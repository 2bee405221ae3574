//! Emulates the signals of HSA, the runtime beneath HIP. They are no kin of POSIX's, but 64-bit values that host
//! threads, queues and kernels change, and wait on.
//!
//! Signals order all work. HIP gives each kernel or copy a *completion signal*, which is decremented when the work
//! ends, and stores to a queue's *doorbell* signal when it has added packets.
//!
//! This file has the signal itself. [`wait`] puts a thread to sleep until a [`Condition`] holds, [`jobs`] runs work
//! on a thread of its own once conditions hold, and [`handlers`] uses that to call HIP back.
//!
//! The suffixes `relaxed`, `scacquire` and `screlease` name HSA's memory orders. Every access to a value is
//! sequentially consistent here, which satisfies them all.

mod handlers;
mod jobs;
mod wait;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::agent::Agent;
use crate::clock;
use crate::ffi::{Out, Result, Status};
use crate::memory::{self, Origin};
pub use handlers::{start_yielding_to_handlers, yield_to_handlers_at_exit};
pub use jobs::JobThread;
pub use wait::{Condition, wait_until, wake_all};

/// `amd_signal_t`, which kernels and HIP read directly.
#[repr(C, align(64))]
struct SignalData {
    kind: AtomicU64,
    value: AtomicI64,
    /// If this is set, a kernel that changes the value stores `event_id` at this address, and interrupts the host.
    mailbox_address: AtomicU64,
    event_id: AtomicU64,
    /// When the work that last completed this signal began and ended.
    start_time: AtomicU64,
    end_time: AtomicU64,
    queue: AtomicU64,
    /// What `mailbox_address` points to. The emulator needs only the interrupt, and never reads this.
    mailbox: AtomicU64,
}

/// `hsa_signal_t`. Signals are recycled and never unmapped, so a stale handle does no harm.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Signal {
    data: &'static SignalData,
}

/// Signals that are ready for reuse.
static FREE_SIGNALS: Mutex<Vec<Signal>> = Mutex::new(Vec::new());

/// Makes a batch of signals, in memory that kernels can reach.
fn allocate_batch() -> Result<impl Iterator<Item = Signal>> {
    // The size of a batch is arbitrary.
    const COUNT: usize = 1024;
    let allocation = memory::allocate(COUNT * size_of::<SignalData>(), Agent::CPU, Origin::Runtime)?;
    // SAFETY: the allocation is aligned, zeroed and never freed, and holds only atomics.
    let batch: &'static [SignalData] = unsafe { std::slice::from_raw_parts(allocation.pointer().cast(), COUNT) };
    Ok(batch.iter().map(|data| Signal { data }))
}

impl Signal {
    pub fn new(value: i64) -> Result<Self> {
        /// `AMD_SIGNAL_KIND_USER`.
        const USER_KIND: u64 = 1;

        let mut free_signals = FREE_SIGNALS.lock();
        if free_signals.is_empty() {
            free_signals.extend(allocate_batch()?);
        }
        let Self { data } = free_signals.pop().ok_or(Status::OUT_OF_RESOURCES)?;

        data.kind.store(USER_KIND, Relaxed);
        data.mailbox_address.store(data.mailbox.as_ptr() as u64, Relaxed);
        data.value.store(value, SeqCst);
        Ok(Self { data })
    }

    /// The signal that a packet names; none if the handle is zero. Fails if the handle cannot be a signal's.
    pub fn from_packet(handle: u64) -> Result<Option<Self>> {
        if handle == 0 {
            return Ok(None);
        }
        let is_aligned = handle.is_multiple_of(align_of::<SignalData>() as u64);
        match memory::find(handle) {
            Some(allocation) if is_aligned && matches!(allocation.origin, Origin::Runtime) => {
                // SAFETY: the address is aligned and inside the runtime's own memory.
                Ok(Some(Self { data: unsafe { &*(handle as *const SignalData) } }))
            }
            _ => Err(Status::INVALID_PACKET),
        }
    }

    pub fn destroy(self) {
        FREE_SIGNALS.lock().push(self);
    }

    fn handle(self) -> u64 {
        std::ptr::from_ref(self.data) as u64
    }

    fn load(self) -> i64 {
        self.data.value.load(SeqCst)
    }

    fn store(self, value: i64) {
        self.data.value.store(value, SeqCst);
        wait::wake_waiters_of(self);
    }

    fn add(self, value: i64) {
        self.data.value.fetch_add(value, SeqCst);
        wait::wake_waiters_of(self);
    }

    /// Records that work which began at `start_time` has ended, and decrements the value.
    pub fn complete(self, start_time: u64) {
        self.data.start_time.store(start_time, Relaxed);
        // The end is at least a tick after the start, so that no work seems to take no time.
        self.data.end_time.store(clock::now().max(start_time + 1), Relaxed);
        self.add(-1);
    }

    fn start_and_end_times(self) -> [u64; 2] {
        [self.data.start_time.load(Relaxed), self.data.end_time.load(Relaxed)]
    }
}

/// Returns a signal's value to HIP. During the exit, it first waits for HIP's callbacks that are ready to run: once HIP
/// sees its work done, it frees objects that those callbacks still use.
fn return_to_hip(value: i64) -> i64 {
    yield_to_handlers_at_exit();
    value
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_wait_scacquire(
    signal: Signal,
    relation: u32,
    operand: i64,
    timeout_ns: u64,
    _spin_or_block: u32,
) -> i64 {
    let condition = Condition::new(signal, relation, operand);
    let start = Instant::now();
    loop {
        let value = signal.load();
        let time_left = Duration::from_nanos(timeout_ns).saturating_sub(start.elapsed());
        if condition.holds_for(value) || time_left.is_zero() {
            return return_to_hip(value);
        }
        // This sleeps even when HIP asks it to spin, since spinning would take a core from the emulated GPU.
        wait::sleep([signal], time_left, || condition.holds());
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_relaxed(signal: Signal) -> i64 {
    return_to_hip(signal.load())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_scacquire(signal: Signal) -> i64 {
    return_to_hip(signal.load())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_relaxed(signal: Signal, value: i64) {
    signal.store(value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_screlease(signal: Signal, value: i64) {
    signal.store(value);
}

/// Stores a value without waking the signal's waiters.
#[unsafe(no_mangle)]
extern "C" fn hsa_signal_silent_store_relaxed(signal: Signal, value: i64) {
    signal.data.value.store(value, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_add_relaxed(signal: Signal, value: i64) {
    signal.add(value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_subtract_relaxed(signal: Signal, value: i64) {
    signal.add(value.wrapping_neg());
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_signal_create(value: i64, _consumer_count: u32, _consumers: usize, signal: Out<Signal>) {
        signal.set(Signal::new(value)?)
    }

    fn hsa_amd_signal_create(value: i64, _consumer_count: u32, _consumers: usize, _flags: u64, signal: Out<Signal>) {
        signal.set(Signal::new(value)?)
    }

    fn hsa_signal_destroy(signal: Option<Signal>) {
        signal.ok_or(Status::INVALID_ARGUMENT)?.destroy();
        Ok(())
    }

    fn hsa_amd_signal_value_pointer(signal: Signal, pointer: Out<*mut i64>) {
        pointer.set(signal.data.value.as_ptr())
    }

    fn hsa_amd_profiling_get_dispatch_time(_agent: Agent, signal: Signal, times: Out<[u64; 2]>) {
        times.set(signal.start_and_end_times())
    }

    fn hsa_amd_profiling_get_async_copy_time(signal: Signal, times: Out<[u64; 2]>) {
        times.set(signal.start_and_end_times())
    }
}
