//! Emulates the queues of HSA, the runtime beneath HIP: rings of 64-byte packets, through which HIP submits kernels and
//! barriers.
//!
//! HIP writes to a queue's memory directly. It claims a slot by advancing the write index, fills in the packet, stores
//! the packet's header last, and then stores to the *doorbell* signal. Each queue has a thread that takes the packets
//! in order: it waits for a slot's header, runs the packet, empties the slot, advances the read index, and decrements
//! the packet's completion signal. (A *signal* is HSA's 64-bit value that threads can wait on.)
//!
//! ```text
//! | QueueHeader … | packet 0 | packet 1 | … | packet size - 1 |
//! ^ the handle    ^ RING_OFFSET
//! ```
//!
//! [`packet`] decodes a packet, [`kernel`] runs a kernel on the threads of a [`crew`], and [`mod@drain`] waits for the
//! queues at exit. As on hardware, a fault in one queue ends all of the process's GPU work for good: later packets
//! complete without running.

mod crew;
mod drain;
mod kernel;
mod packet;

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redroc_isa::{PRIVATE_APERTURE, SHARED_APERTURE};
use redroc_targets::Target;

use crate::agent::{Agent, MAX_QUEUE_PACKETS};
use crate::ffi::{Out, Result, Status, UserData};
use crate::memory::{self, Allocation, Origin};
use crate::signal::{self, Condition, Signal};
use crate::{clock, exit};
use crew::Crew;
pub use drain::drain;
use packet::{Packet, Work};

/// Where the ring starts, after room for the longest form of `amd_queue_t`.
const RING_OFFSET: usize = 4096;
/// `HSA_QUEUE_FEATURE_KERNEL_DISPATCH`.
const DISPATCHES_KERNELS: u32 = 1;

/// How long HIP is left unaware of a fault. A short kernel could otherwise fault before its own launch returns, and
/// chance would decide whether the program gets the error from that launch or one just after it.
/// The time is a margin, not derived. It must cover the next few launches on a busy host.
const FAULT_LATENCY: Duration = Duration::from_millis(250);

/// `amd_queue_t`, as far as HIP and kernels read it. It starts with `hsa_queue_t`.
#[repr(C)]
struct QueueHeader {
    queue_type: u32,
    features: u32,
    ring_address: u64,
    doorbell: Signal,
    /// The number of slots in the ring.
    size: u32,
    id: u64,
    reserved: [u32; 4],
    /// How many packets HIP has claimed slots for.
    write_index: AtomicU64,
    /// The top halves of the flat addresses at which kernels reach shared memory and scratch memory.
    shared_aperture_high: u32,
    private_aperture_high: u32,
    unused: [u32; 14],
    /// How many packets have been run.
    read_index: AtomicU64,
}

const _: () = assert!(offset_of!(QueueHeader, shared_aperture_high) == 64);
const _: () = assert!(offset_of!(QueueHeader, read_index) == 128);

/// HIP's function that is told of a fault, with the queue's handle.
type ErrorCallback = extern "C" fn(Status, u64, UserData);

struct Queue {
    /// The kind of GPU that the queue belongs to.
    target: &'static Target,
    /// The header and the ring.
    memory: Arc<Allocation>,
    on_error: Option<(ErrorCallback, UserData)>,
    is_destroyed: AtomicBool,
    /// The index of the next workgroup to start, in the kernel that is running.
    next_workgroup: AtomicU64,
}

/// The position in the ring of one packet.
struct Slot<'a> {
    /// The packet's number since the queue was created.
    index: u64,
    address: u64,
    /// The packet's first 16 bits, which its writer stores last.
    packet_header: &'a AtomicU16,
}

/// A queue that has not been destroyed, and the thread that runs its packets.
struct LiveQueue {
    queue: Arc<Queue>,
    worker: JoinHandle<()>,
}

static QUEUES: Mutex<Vec<LiveQueue>> = Mutex::new(Vec::new());
/// Some queue has faulted, and HIP has been told.
static FAULTED: AtomicBool = AtomicBool::new(false);
/// The program has ended, and the work that it left made no progress.
static ABANDONED: AtomicBool = AtomicBool::new(false);

pub fn has_faulted() -> bool {
    FAULTED.load(SeqCst)
}

impl Queue {
    fn new(
        target: &'static Target,
        size: u32,
        queue_type: u32,
        on_error: Option<(ErrorCallback, UserData)>,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let ring_bytes = size as usize * size_of::<Packet>();
        let memory = memory::allocate(RING_OFFSET + ring_bytes, Agent::CPU, Origin::Runtime)?;
        // The doorbell holds the index of the latest packet, so it starts at −1.
        let header = QueueHeader {
            queue_type,
            features: DISPATCHES_KERNELS,
            ring_address: memory.range.start + RING_OFFSET as u64,
            doorbell: Signal::new(-1)?,
            size,
            id: NEXT_ID.fetch_add(1, SeqCst),
            reserved: [0; 4],
            write_index: AtomicU64::new(0),
            shared_aperture_high: (SHARED_APERTURE >> 32) as u32,
            private_aperture_high: (PRIVATE_APERTURE >> 32) as u32,
            unused: [0; 14],
            read_index: AtomicU64::new(0),
        };
        // SAFETY: the allocation is new, aligned and longer than the header.
        unsafe { memory.pointer().cast::<QueueHeader>().write(header) };

        let queue =
            Self { target, memory, on_error, is_destroyed: AtomicBool::new(false), next_workgroup: AtomicU64::new(0) };
        for index in 0..u64::from(size) {
            queue.slot(index).packet_header.store(packet::EMPTY, Release);
        }
        Ok(queue)
    }

    /// HIP's `hsa_queue_t*`: the address of the header.
    fn handle(&self) -> u64 {
        self.memory.range.start
    }

    fn header(&self) -> &QueueHeader {
        // SAFETY: `new` wrote the header, and only its atomics change.
        unsafe { &*self.memory.pointer().cast() }
    }

    fn slot(&self, index: u64) -> Slot<'_> {
        let position = index % u64::from(self.header().size);
        let address = self.header().ring_address + position * size_of::<Packet>() as u64;
        // SAFETY: the address is inside the ring, and aligned.
        let packet_header = unsafe { AtomicU16::from_ptr(address as *mut u16) };
        Slot { index, address, packet_header }
    }

    /// Whether kernels and barriers are to end at once, and later ones to be skipped.
    fn is_stopped(&self) -> bool {
        self.is_destroyed.load(SeqCst) || FAULTED.load(SeqCst) || ABANDONED.load(SeqCst)
    }

    /// The body of the queue's thread. It returns when the queue is destroyed.
    fn run_packets(&self) {
        let header = self.header();
        let mut crew = Crew::default();

        for index in 0.. {
            let slot = self.slot(index);
            let has_packet = || packet::packet_type(slot.packet_header.load(Acquire)) != packet::EMPTY;
            signal::wait_until(&[header.doorbell], || self.is_destroyed.load(SeqCst) || has_packet());
            if self.is_destroyed.load(SeqCst) {
                return;
            }

            // SAFETY: the slot is inside the ring, and its writer has finished with it.
            let packet = unsafe { (slot.address as *const Packet).read() };
            let start_time = self.execute(&packet, &slot, &mut crew).unwrap_or_else(|status| {
                self.raise_fault(status);
                clock::now()
            });

            slot.packet_header.store(packet::EMPTY, Release);
            header.read_index.store(index + 1, SeqCst);
            // The signal is completed even after a fault, so that nobody waits for ever.
            if let Ok(Some(signal)) = packet.completion_signal() {
                signal.complete(start_time);
            }
        }
    }

    /// Runs one packet, and returns the start time that profiling reports: after any delay or wait.
    fn execute(&self, packet: &Packet, slot: &Slot, crew: &mut Crew) -> Result<u64> {
        match packet.decode()? {
            Work::Kernel(launch) => {
                clock::random_delay();
                let start_time = clock::now();
                kernel::run(self, &launch, slot, crew)?;
                Ok(start_time)
            }
            Work::Barrier { conditions, needs_all } => {
                self.wait_at_barrier(conditions, needs_all);
                Ok(clock::now())
            }
        }
    }

    /// Blocks until each of the conditions has held, or without `needs_all` until any has.
    fn wait_at_barrier(&self, mut unmet: Vec<Condition>, needs_all: bool) {
        let signals: Vec<Signal> = unmet.iter().map(|condition| condition.signal).collect();
        // Without `needs_all`, the wait ends as soon as one condition has been struck off, so all the others may stay.
        let may_stay_unmet = if needs_all { 0 } else { unmet.len().saturating_sub(1) };
        while unmet.len() > may_stay_unmet && !self.is_stopped() {
            signal::wait_until(&signals, || self.is_stopped() || unmet.iter().any(Condition::holds));
            unmet.retain(|condition| !condition.holds());
        }
    }

    /// Tells HIP of a fault, after [`FAULT_LATENCY`] or at exit, and then stops all queues.
    fn raise_fault(&self, status: Status) {
        let faulted_at = Instant::now();
        while faulted_at.elapsed() < FAULT_LATENCY && !exit::has_begun() {
            thread::sleep(Duration::from_millis(1));
        }

        // From here on, note whether HIP returns the error to the program. If it never does, the exit status fails.
        exit::error_delivery::watch_hip_calls();
        // HIP must be told before `FAULTED` is set. The flag makes all queues complete their packets unrun, and a
        // thread that was waiting for one would otherwise see success.
        match self.on_error {
            Some((callback, data)) => callback(status, self.handle(), data),
            None => std::process::abort(),
        }
        FAULTED.store(true, SeqCst);
        signal::wake_all();
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_queue_create(
        agent: Agent, size: u32, queue_type: u32, on_error: Option<ErrorCallback>, data: UserData,
        _scratch_bytes: u32, _shared_bytes: u32, handle: Out<u64>,
    ) {
        // Exit handlers run in reverse order. One that is registered now, after HIP's, can finish the queued work
        // before HIP cleans up.
        static FIRST_QUEUE: Once = Once::new();
        FIRST_QUEUE.call_once(exit::run_before_hip_cleanup);

        // Only GPUs have queues.
        let target = agent.gpu()?.target;
        if !size.is_power_of_two() || size > MAX_QUEUE_PACKETS {
            return Err(Status::INVALID_ARGUMENT);
        }
        let queue = Arc::new(Queue::new(target, size, queue_type, on_error.map(|callback| (callback, data)))?);
        handle.set(queue.handle())?;

        let workers_queue = queue.clone();
        let spawned = thread::Builder::new().name("redroc queue".into()).spawn(move || workers_queue.run_packets());
        let worker = spawned.map_err(|_| Status::OUT_OF_RESOURCES)?;
        QUEUES.lock().push(LiveQueue { queue, worker });
        Ok(())
    }

    fn hsa_queue_destroy(handle: u64) {
        // At exit HIP destroys queues without waiting for its own callbacks on finished work, which run on another
        // thread and may still use what is being freed. During the exit only, this waits for those that are ready.
        signal::yield_to_handlers_at_exit();
        let removed = QUEUES.lock().extract_if(.., |live| live.queue.handle() == handle).next();
        let LiveQueue { queue, worker } = removed.ok_or(Status::INVALID_ARGUMENT)?;

        queue.is_destroyed.store(true, SeqCst);
        // Wakes the queue's thread from any wait on a signal, so that it sees the flag.
        worker.thread().unpark();
        // The error callback runs on the queue's own thread, which cannot wait for itself. The doorbell is
        // recycled only once that thread has ended.
        let is_own_thread = worker.thread().id() == thread::current().id();
        if !is_own_thread && worker.join().is_ok() {
            queue.header().doorbell.destroy();
        }
        memory::free(handle).map(drop)
    }

    // These settings have no effect: Linux schedules the queues' threads, timestamps are always recorded, and the
    // emulator has no pool of scratch memory to limit.
    fn hsa_amd_queue_set_priority(_queue: &QueueHeader, _priority: u32) {
        Ok(())
    }

    fn hsa_amd_queue_cu_set_mask(_queue: &QueueHeader, _mask_bits: u32, _mask: usize) {
        Ok(())
    }

    fn hsa_amd_profiling_set_profiler_enabled(_queue: &QueueHeader, _enable: i32) {
        Ok(())
    }

    fn hsa_amd_agent_set_async_scratch_limit(_agent: Agent, _limit: usize) {
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_add_write_index_screlease(queue: &QueueHeader, count: u64) -> u64 {
    queue.write_index.fetch_add(count, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_write_index_relaxed(queue: &QueueHeader) -> u64 {
    queue.write_index.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_relaxed(queue: &QueueHeader) -> u64 {
    queue.read_index.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_scacquire(queue: &QueueHeader) -> u64 {
    queue.read_index.load(SeqCst)
}
