//! Signals: 64-bit values that threads and kernels change, and wait on.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Once, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::agenda::Agenda;
use crate::agent::Agent;
use crate::exit;
use crate::ffi::{Out, Result, Status, UserData};
use crate::memory::{self, Purpose};
use crate::system::now;

/// How often a waiter looks again unasked. A plain store to a signal's value wakes nobody.
const POLL: Duration = Duration::from_millis(10);

/// `amd_signal_t`, which kernels and HIP read directly.
#[repr(C, align(64))]
pub struct Body {
    kind: AtomicU64,
    value: AtomicI64,
    /// If this is set, a kernel that changes the value stores `event` there, and interrupts.
    mailbox: AtomicU64,
    event: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
    queue: AtomicU64,
    mail: AtomicU64,
}

/// `hsa_signal_t`. Signals are recycled and never unmapped, so a stale handle does no harm.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Signal(&'static Body);

static SPARE: Mutex<Vec<Signal>> = Mutex::new(Vec::new());
static WAITERS: Mutex<Vec<(u64, Thread)>> = Mutex::new(Vec::new());
static HANDLERS: Agenda = Agenda::new("redroc signals");

impl Signal {
    pub fn new(value: i64) -> Result<Self> {
        const BATCH: usize = 1024;
        const USER_SIGNAL: u64 = 1;
        let mut spare = SPARE.lock();
        if spare.is_empty() {
            let batch = memory::allocate(BATCH * size_of::<Body>(), Agent::CPU, Purpose::Runtime)?;
            // SAFETY: the allocation is aligned, zeroed and never freed, and holds only atomics.
            let bodies: &'static [Body] = unsafe { std::slice::from_raw_parts(batch.pointer().cast(), BATCH) };
            spare.extend(bodies.iter().map(Self));
        }
        let Self(body) = spare.pop().ok_or(Status::OUT_OF_RESOURCES)?;
        body.kind.store(USER_SIGNAL, Relaxed);
        body.mailbox.store(body.mail.as_ptr() as u64, Relaxed);
        body.value.store(value, SeqCst);
        Ok(Self(body))
    }

    /// The signal that a packet names; none if the handle is zero.
    pub fn from_packet(handle: u64) -> Result<Option<Self>> {
        if handle == 0 {
            return Ok(None);
        }
        match memory::find(handle) {
            Some(block) if matches!(block.purpose, Purpose::Runtime) && handle.is_multiple_of(64) => {
                // SAFETY: the address is aligned and inside the runtime's own memory.
                Ok(Some(Self(unsafe { &*(handle as *const Body) })))
            }
            _ => Err(Status::INVALID_PACKET),
        }
    }

    pub fn destroy(self) {
        SPARE.lock().push(self);
    }

    pub fn handle(self) -> u64 {
        std::ptr::from_ref(self.0) as u64
    }

    pub fn load(self) -> i64 {
        self.0.value.load(SeqCst)
    }

    pub fn store(self, value: i64) {
        self.0.value.store(value, SeqCst);
        self.wake();
    }

    fn add(self, value: i64) {
        self.0.value.fetch_add(value, SeqCst);
        self.wake();
    }

    /// Marks the end of work that began at `start`.
    pub fn complete(self, start: u64) {
        self.0.start.store(start, Relaxed);
        self.0.end.store(now().max(start + 1), Relaxed);
        self.add(-1);
    }

    pub fn wake(self) {
        WAITERS.lock().iter().filter(|(handle, _)| *handle == self.handle()).for_each(|(_, thread)| thread.unpark());
    }

    fn times(self) -> [u64; 2] {
        [self.0.start.load(Relaxed), self.0.end.load(Relaxed)]
    }
}

/// Makes every waiter look again.
pub fn wake_all() {
    WAITERS.lock().iter().for_each(|(_, thread)| thread.unpark());
}

/// A test of a signal's value.
#[derive(Clone, Copy)]
pub struct Condition {
    pub signal: Signal,
    /// Equal, not equal, less, or greater or equal.
    pub relation: u32,
    pub operand: i64,
    pub mask: i64,
}

impl Condition {
    pub fn completed(signal: Signal) -> Self {
        Self { signal, relation: 0, operand: 0, mask: -1 }
    }

    fn holds_for(&self, value: i64) -> bool {
        match self.relation {
            0 => value & self.mask == self.operand,
            1 => value & self.mask != self.operand,
            2 => value & self.mask < self.operand,
            _ => value & self.mask >= self.operand,
        }
    }

    pub fn holds(&self) -> bool {
        self.holds_for(self.signal.load())
    }
}

/// Sleeps, unless `ready` already, until one of the signals may have changed.
pub fn sleep(signals: impl IntoIterator<Item = Signal>, limit: Duration, ready: impl FnOnce() -> bool) {
    let this = thread::current();
    WAITERS.lock().extend(signals.into_iter().map(|signal| (signal.handle(), this.clone())));
    if !ready() {
        thread::park_timeout(limit.min(POLL));
    }
    WAITERS.lock().retain(|(_, thread)| thread.id() != this.id());
}

/// Returns once `ready` does, which the signals' changes may bring about.
pub fn wait(signals: &[Signal], ready: impl Fn() -> bool) {
    while !ready() {
        sleep(signals.iter().copied(), POLL, &ready);
    }
}

/// Once the process is exiting, the time until which it may be kept waiting for handlers.
static EXITING: OnceLock<Instant> = OnceLock::new();

/// At exit HIP frees its devices as soon as it sees their work done, without waiting for its own
/// handlers of the same signals. They lose that race far more often on a few busy cores than on
/// hardware, so from then on they go first, whenever HIP looks at a signal or frees something.
pub fn give_way_at_exit() {
    if let Some(&deadline) = EXITING.get() {
        HANDLERS.settle(deadline);
    }
}

fn seen(value: i64) -> i64 {
    give_way_at_exit();
    value
}

/// Starts what [`give_way_at_exit`] describes.
pub fn let_handlers_go_first() {
    HANDLERS.settle(*EXITING.get_or_init(|| Instant::now() + Duration::from_secs(5)));
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_wait_scacquire(signal: Signal, relation: u32, operand: i64, nanoseconds: u64, _: u32) -> i64 {
    let condition = Condition { signal, relation, operand, mask: -1 };
    let start = Instant::now();
    loop {
        let value = signal.load();
        let left = Duration::from_nanos(nanoseconds).saturating_sub(start.elapsed());
        if condition.holds_for(value) || left.is_zero() {
            return seen(value);
        }
        // Even when asked to spin: the cores are the GPU.
        sleep([signal], left, || condition.holds());
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_relaxed(signal: Signal) -> i64 {
    seen(signal.load())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_scacquire(signal: Signal) -> i64 {
    seen(signal.load())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_relaxed(signal: Signal, value: i64) {
    signal.store(value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_screlease(signal: Signal, value: i64) {
    signal.store(value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_silent_store_relaxed(signal: Signal, value: i64) {
    signal.0.value.store(value, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_add_relaxed(signal: Signal, value: i64) {
    signal.add(value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_subtract_relaxed(signal: Signal, value: i64) {
    signal.add(value.wrapping_neg());
}

/// Calls a handler when the condition holds, and again for as long as it asks.
fn arm(condition: Condition, handler: extern "C" fn(i64, UserData) -> bool, data: UserData) -> Result {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(exit::precede_hips_handlers);
    HANDLERS.add(vec![condition], move || {
        if handler(condition.signal.load(), data) {
            // The agenda's thread exists, since this runs on it.
            let _ = arm(condition, handler, data);
        }
    })
}

status_functions! {
    fn hsa_signal_create(value: i64, _: u32, _: usize, signal: Out<Signal>) {
        signal.set(Signal::new(value)?)
    }

    fn hsa_amd_signal_create(value: i64, _: u32, _: usize, _: u64, signal: Out<Signal>) {
        signal.set(Signal::new(value)?)
    }

    fn hsa_signal_destroy(signal: Option<&'static Body>) {
        signal.map(|body| Signal(body).destroy()).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_amd_signal_value_pointer(signal: Signal, pointer: Out<*mut i64>) {
        pointer.set(signal.0.value.as_ptr())
    }

    fn hsa_amd_signal_async_handler(
        signal: Signal, relation: u32, operand: i64, handler: extern "C" fn(i64, UserData) -> bool, data: UserData,
    ) {
        arm(Condition { signal, relation, operand, mask: -1 }, handler, data)
    }

    fn hsa_amd_profiling_get_dispatch_time(_: Agent, signal: Signal, times: Out<[u64; 2]>) {
        times.set(signal.times())
    }

    fn hsa_amd_profiling_get_async_copy_time(signal: Signal, times: Out<[u64; 2]>) {
        times.set(signal.times())
    }
}
