//! Decodes and validates the 64-byte packets that HIP writes to an emulated GPU's queues. Their format is the
//! Architected Queuing Language (AQL) of HSA, the runtime beneath HIP.
//!
//! Every packet starts with a 16-bit header, whose low byte is its type, and ends with its completion *signal*: a
//! counter that the host can wait on, which is decremented when the packet is done. The bytes between depend on the
//! type, and are named by the offsets below.

use crate::agent::{MAX_SHARED_BYTES, MAX_WORKGROUP_THREADS};
use crate::ffi::{Result, Status, report};
use crate::signal::{Condition, Signal};

// `hsa_packet_type_t`.
const VENDOR_SPECIFIC: u16 = 0;
/// The type of a slot that holds no packet, which HSA calls invalid.
pub const EMPTY: u16 = 1;
const KERNEL_DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;

/// The byte offset of the completion signal, in every type of packet.
const COMPLETION_SIGNAL: usize = 56;

/// The most scratch memory that the hardware gives a thread.
const MAX_SCRATCH_BYTES: u32 = 256 << 10;

/// The type in a packet's header.
pub fn packet_type(header: u16) -> u16 {
    header & 0xff
}

#[repr(C)]
pub struct Packet([u64; 8]);

/// What a packet asks for.
pub enum Work {
    Kernel(Launch),
    /// Holds up the queue until all of the conditions have held, or any one of them.
    Barrier {
        conditions: Vec<Condition>,
        needs_all: bool,
    },
}

pub struct Launch {
    /// Threads per workgroup, in each dimension.
    pub workgroup: [u32; 3],
    /// Threads, and not workgroups, in each dimension.
    pub grid: [u32; 3],
    /// Scratch memory per thread.
    pub scratch_bytes: u32,
    /// Shared memory per workgroup.
    pub shared_bytes: u32,
    /// The address of the kernel's descriptor, which stands for the kernel.
    pub descriptor: u64,
    /// The address of the kernel's arguments.
    pub arguments: u64,
}

impl Packet {
    /// The bits from a byte offset to the end of the 64-bit word that it is in. No field crosses such a word.
    fn u64_at(&self, offset: usize) -> u64 {
        self.0[offset / 8] >> (8 * (offset % 8))
    }

    fn u32_at(&self, offset: usize) -> u32 {
        self.u64_at(offset) as u32
    }

    fn u16_at(&self, offset: usize) -> u16 {
        self.u64_at(offset) as u16
    }

    fn signal_at(&self, offset: usize) -> Result<Option<Signal>> {
        Signal::from_packet(self.u64_at(offset))
    }

    pub fn completion_signal(&self) -> Result<Option<Signal>> {
        self.signal_at(COMPLETION_SIGNAL)
    }

    /// Fails, with a report, if the type is unknown, a signal is not one, or a launch is beyond the GPU's limits.
    pub fn decode(&self) -> Result<Work> {
        let work = match packet_type(self.u16_at(0)) {
            KERNEL_DISPATCH => self.kernel_dispatch(),
            BARRIER_AND => self.barrier(true),
            BARRIER_OR => self.barrier(false),
            VENDOR_SPECIFIC => self.barrier_value(),
            _ => Err(Status::INVALID_PACKET),
        };
        work.inspect_err(|_| report(format_args!("a queue holds an invalid packet: {:016x?}", self.0)))
    }

    /// Reads an `hsa_kernel_dispatch_packet_t`.
    fn kernel_dispatch(&self) -> Result<Work> {
        const SETUP: usize = 2;
        const WORKGROUP_SIZES: usize = 4;
        const GRID_SIZES: usize = 12;
        const PRIVATE_SEGMENT_SIZE: usize = 24;
        const GROUP_SEGMENT_SIZE: usize = 28;
        const KERNEL_OBJECT: usize = 32;
        const KERNARG_ADDRESS: usize = 40;

        let mut launch = Launch {
            workgroup: [0, 1, 2].map(|axis| self.u16_at(WORKGROUP_SIZES + 2 * axis).into()),
            grid: [0, 1, 2].map(|axis| self.u32_at(GRID_SIZES + 4 * axis)),
            scratch_bytes: self.u32_at(PRIVATE_SEGMENT_SIZE),
            shared_bytes: self.u32_at(GROUP_SEGMENT_SIZE),
            descriptor: self.u64_at(KERNEL_OBJECT),
            arguments: self.u64_at(KERNARG_ADDRESS),
        };

        // The low two bits of the setup field are the number of dimensions. In one that the launch does not use, a size
        // of zero counts as one.
        let dimensions = usize::from(self.u16_at(SETUP) & 0b11);
        for axis in dimensions..3 {
            launch.workgroup[axis] = launch.workgroup[axis].max(1);
            launch.grid[axis] = launch.grid[axis].max(1);
        }

        let threads: u64 = launch.workgroup.into_iter().map(u64::from).product();
        let fits_gpu = (1..=MAX_WORKGROUP_THREADS.into()).contains(&threads)
            && launch.shared_bytes <= MAX_SHARED_BYTES
            && launch.scratch_bytes <= MAX_SCRATCH_BYTES;
        if fits_gpu { Ok(Work::Kernel(launch)) } else { Err(Status::INVALID_PACKET) }
    }

    /// Reads an `hsa_barrier_and_packet_t` or `hsa_barrier_or_packet_t`, which waits for signals to reach zero.
    fn barrier(&self, needs_all: bool) -> Result<Work> {
        const DEPENDENCY_SIGNALS: [usize; 5] = [8, 16, 24, 32, 40];

        let mut conditions = Vec::new();
        for offset in DEPENDENCY_SIGNALS {
            if let Some(signal) = self.signal_at(offset)? {
                conditions.push(Condition::completed(signal));
            }
        }
        Ok(Work::Barrier { conditions, needs_all })
    }

    /// Reads an `hsa_amd_barrier_value_packet_t`, which waits for any condition on one signal. It is the only
    /// vendor-specific packet that the emulator has.
    fn barrier_value(&self) -> Result<Work> {
        const FORMAT: usize = 2;
        const SIGNAL: usize = 8;
        const OPERAND: usize = 16;
        const MASK: usize = 24;
        const RELATION: usize = 32;
        const BARRIER_VALUE_FORMAT: u8 = 2;

        if self.u16_at(FORMAT) as u8 != BARRIER_VALUE_FORMAT {
            return Err(Status::INVALID_PACKET);
        }
        let condition = self.signal_at(SIGNAL)?.map(|signal| Condition {
            signal,
            relation: self.u32_at(RELATION),
            operand: self.u64_at(OPERAND) as i64,
            mask: self.u64_at(MASK) as i64,
        });
        Ok(Work::Barrier { conditions: condition.into_iter().collect(), needs_all: true })
    }
}
