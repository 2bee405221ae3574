//! Queues: rings of packets, each served in order by a thread of its own.

mod drain;
mod kernel;
mod packet;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redroc_isa::{PRIVATE_APERTURE, Runner, SHARED_APERTURE};

use crate::agent::{Agent, MAX_QUEUE};
use crate::exit;
use crate::ffi::{Out, Result, Status, UserData};
use crate::memory::{self, Allocation, Purpose};
use crate::settings::SETTINGS;
use crate::signal::{self, Signal};
use crate::system::now;
pub use drain::drain;
use packet::{Packet, Work};

/// `amd_queue_t`, as far as HIP and kernels read it. It starts with `hsa_queue_t`.
#[repr(C)]
struct Header {
    kind: u32,
    features: u32,
    ring: u64,
    doorbell: Signal,
    size: u32,
    id: u64,
    reserved: [u32; 4],
    write_index: AtomicU64,
    /// The top halves of the shared and the private aperture.
    apertures: [u32; 2],
    unused: [u32; 14],
    read_index: AtomicU64,
}

const _: () = assert!(std::mem::offset_of!(Header, apertures) == 64 && std::mem::offset_of!(Header, read_index) == 128);
/// Where the ring starts, after room for the longest form of `amd_queue_t`.
const RING: usize = 4096;

type ErrorCallback = extern "C" fn(Status, u64, UserData);

struct Queue {
    memory: Arc<Allocation>,
    on_error: Option<(ErrorCallback, UserData)>,
    closed: AtomicBool,
    /// Of the kernel that is running.
    next_workgroup: AtomicU64,
}

static QUEUES: Mutex<Vec<(Arc<Queue>, JoinHandle<()>)>> = Mutex::new(Vec::new());
/// As on hardware, a fault ends all of the process's GPU work for good.
static FAULTED: AtomicBool = AtomicBool::new(false);
/// The program has ended, and its work would not.
static ABANDONED: AtomicBool = AtomicBool::new(false);

/// How long HIP is left unaware of a fault. A short kernel could otherwise fault before its own launch returns, and
/// chance would decide whether the program gets the error from that launch or one just after it.
const FAULT_LATENCY: Duration = Duration::from_millis(250);

pub fn has_faulted() -> bool {
    FAULTED.load(SeqCst)
}

/// Waits for a random time of up to `REDROC_EMU_DELAY_US`, to bring out missing synchronisation.
pub fn dawdle() {
    if SETTINGS.delay > 0 {
        thread::sleep(Duration::from_micros(RandomState::new().hash_one(()) % SETTINGS.delay));
    }
}

impl Queue {
    fn new(size: u32, kind: u32, on_error: Option<(ErrorCallback, UserData)>) -> Result<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let memory = memory::allocate(RING + size as usize * size_of::<Packet>(), Agent::CPU, Purpose::Runtime)?;
        let header = Header {
            kind,
            features: 1,
            ring: memory.range.start + RING as u64,
            doorbell: Signal::new(-1)?,
            size,
            id: IDS.fetch_add(1, SeqCst),
            reserved: [0; 4],
            write_index: AtomicU64::new(0),
            apertures: [SHARED_APERTURE, PRIVATE_APERTURE].map(|base| (base >> 32) as u32),
            unused: [0; 14],
            read_index: AtomicU64::new(0),
        };
        // SAFETY: the allocation is new, aligned and longer than the header.
        unsafe { memory.pointer().cast::<Header>().write(header) };
        let queue = Self { memory, on_error, closed: AtomicBool::new(false), next_workgroup: AtomicU64::new(0) };
        (0..size).for_each(|index| queue.slot(index.into()).1.store(packet::EMPTY, Release));
        Ok(queue)
    }

    fn header(&self) -> &Header {
        // SAFETY: `new` wrote it, and only its atomics change.
        unsafe { &*self.memory.pointer().cast() }
    }

    /// A packet's address, and its first 16 bits, which its writer stores last.
    fn slot(&self, index: u64) -> (u64, &AtomicU16) {
        let address = self.header().ring + index % u64::from(self.header().size) * size_of::<Packet>() as u64;
        // SAFETY: the address is inside the ring, and aligned.
        (address, unsafe { AtomicU16::from_ptr(address as *mut u16) })
    }

    fn stopped(&self) -> bool {
        self.closed.load(SeqCst) || FAULTED.load(SeqCst) || ABANDONED.load(SeqCst)
    }

    fn serve(&self) {
        let header = self.header();
        let mut runners = Vec::new();
        for index in 0.. {
            let (address, format) = self.slot(index);
            signal::wait(&[header.doorbell], || {
                self.closed.load(SeqCst) || format.load(Acquire) & 0xff != packet::EMPTY
            });
            if self.closed.load(SeqCst) {
                return;
            }
            // SAFETY: the slot is inside the ring, and its writer has finished with it.
            let packet = unsafe { (address as *const Packet).read() };
            let start = self.execute(&packet, address, index, &mut runners).unwrap_or_else(|status| {
                self.fail(status);
                now()
            });
            format.store(packet::EMPTY, Release);
            header.read_index.store(index + 1, SeqCst);
            // Also after a fault, so that nobody waits for ever.
            if let Ok(Some(signal)) = packet.completion() {
                signal.complete(start);
            }
        }
    }

    /// Returns when the work proper began.
    fn execute(&self, packet: &Packet, address: u64, index: u64, runners: &mut Vec<Runner>) -> Result<u64> {
        match packet.work()? {
            Work::Kernel(launch) => {
                dawdle();
                let start = now();
                kernel::run(self, &launch, address, index, runners).map(|()| start)
            }
            Work::Barrier { mut conditions, needs_all } => {
                let signals: Vec<Signal> = conditions.iter().map(|condition| condition.signal).collect();
                let enough = if needs_all { 0 } else { conditions.len().saturating_sub(1) };
                while conditions.len() > enough && !self.stopped() {
                    signal::wait(&signals, || self.stopped() || conditions.iter().any(signal::Condition::holds));
                    conditions.retain(|condition| !condition.holds());
                }
                Ok(now())
            }
        }
    }

    fn fail(&self, status: Status) {
        let faulted_at = Instant::now();
        while faulted_at.elapsed() < FAULT_LATENCY && !exit::has_begun() {
            thread::sleep(Duration::from_millis(1));
        }
        exit::receipt::watch();
        // HIP must know first: waiters go on as soon as the flag is set.
        match self.on_error {
            Some((callback, data)) => callback(status, self.memory.range.start, data),
            None => std::process::abort(),
        }
        FAULTED.store(true, SeqCst);
        signal::wake_all();
    }
}

status_functions! {
    fn hsa_queue_create(
        agent: Agent, size: u32, kind: u32, on_error: Option<ErrorCallback>, data: UserData, _: u32, _: u32, result: Out<u64>,
    ) {
        static AT_EXIT: std::sync::Once = std::sync::Once::new();
        AT_EXIT.call_once(exit::precede_hips_handlers);
        agent.gpu()?;
        if !size.is_power_of_two() || size > MAX_QUEUE {
            return Err(Status::INVALID_ARGUMENT);
        }
        let queue = Arc::new(Queue::new(size, kind, on_error.map(|callback| (callback, data)))?);
        result.set(queue.memory.range.start)?;
        let served = queue.clone();
        let thread = thread::Builder::new().name("redroc queue".into()).spawn(move || served.serve());
        QUEUES.lock().push((queue, thread.map_err(|_| Status::OUT_OF_RESOURCES)?));
        Ok(())
    }

    fn hsa_queue_destroy(address: u64) {
        signal::give_way_at_exit();
        let found = QUEUES.lock().extract_if(.., |(queue, _)| queue.memory.range.start == address).next();
        let (queue, thread) = found.ok_or(Status::INVALID_ARGUMENT)?;
        queue.closed.store(true, SeqCst);
        thread.thread().unpark();
        if thread.thread().id() != thread::current().id() && thread.join().is_ok() {
            queue.header().doorbell.destroy();
        }
        memory::free(address).map(drop)
    }

    // The host schedules the queues' threads, and timestamps are always recorded.
    fn hsa_amd_queue_set_priority(_: &Header, _: u32) {
        Ok(())
    }

    fn hsa_amd_queue_cu_set_mask(_: &Header, _: u32, _: usize) {
        Ok(())
    }

    fn hsa_amd_profiling_set_profiler_enabled(_: &Header, _: i32) {
        Ok(())
    }

    fn hsa_amd_agent_set_async_scratch_limit(_: Agent, _: usize) {
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_add_write_index_screlease(queue: &Header, count: u64) -> u64 {
    queue.write_index.fetch_add(count, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_write_index_relaxed(queue: &Header) -> u64 {
    queue.write_index.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_relaxed(queue: &Header) -> u64 {
    queue.read_index.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_scacquire(queue: &Header) -> u64 {
    queue.read_index.load(SeqCst)
}
