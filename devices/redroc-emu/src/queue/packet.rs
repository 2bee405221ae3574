//! The 64-byte packets that queues hold.

use crate::agent::{MAX_WORKGROUP, SHARED_MEMORY};
use crate::ffi::{Result, Status, report};
use crate::signal::{Condition, Signal};

// A packet's type is its first byte.
const VENDOR: u16 = 0;
pub const EMPTY: u16 = 1;
const KERNEL: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;
/// A vendor packet's third byte, for a barrier on a signal's value.
const BARRIER_VALUE: u16 = 2;

/// The most scratch memory that the hardware gives a thread.
const MAX_SCRATCH: u32 = 256 << 10;

#[repr(C)]
pub struct Packet([u64; 8]);

pub enum Work {
    Kernel(Launch),
    Barrier { conditions: Vec<Condition>, needs_all: bool },
}

pub struct Launch {
    pub workgroup: [u32; 3],
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub shared_bytes: u32,
    pub descriptor: u64,
    pub arguments: u64,
}

impl Packet {
    fn short(&self, index: usize) -> u16 {
        (self.0[index / 4] >> (16 * (index % 4))) as u16
    }

    fn word(&self, index: usize) -> u32 {
        (self.0[index / 2] >> (32 * (index % 2))) as u32
    }

    pub fn completion(&self) -> Result<Option<Signal>> {
        Signal::from_packet(self.0[7])
    }

    pub fn work(&self) -> Result<Work> {
        let work = match self.short(0) & 0xff {
            KERNEL => self.launch().map(Work::Kernel),
            kind @ (BARRIER_AND | BARRIER_OR) => {
                let signals = self.0[1..6].iter().filter_map(|&handle| Signal::from_packet(handle).transpose());
                let conditions: Result<_> = signals.map(|signal| signal.map(Condition::completed)).collect();
                conditions.map(|conditions| Work::Barrier { conditions, needs_all: kind == BARRIER_AND })
            }
            VENDOR if self.short(1) & 0xff == BARRIER_VALUE => Signal::from_packet(self.0[1]).map(|signal| {
                let condition = signal.map(|signal| Condition {
                    signal,
                    relation: self.word(8),
                    operand: self.0[2] as i64,
                    mask: self.0[3] as i64,
                });
                Work::Barrier { conditions: condition.into_iter().collect(), needs_all: true }
            }),
            _ => Err(Status::INVALID_PACKET),
        };
        work.inspect_err(|_| report(format_args!("a queue holds an invalid packet: {:016x?}", self.0)))
    }

    fn launch(&self) -> Result<Launch> {
        let used = |axis: usize, size: u32| if axis < usize::from(self.short(1) & 3) { size } else { size.max(1) };
        let launch = Launch {
            workgroup: [0, 1, 2].map(|axis| used(axis, self.short(2 + axis).into())),
            grid: [0, 1, 2].map(|axis| used(axis, self.word(3 + axis))),
            scratch_bytes: self.word(6),
            shared_bytes: self.word(7),
            descriptor: self.0[4],
            arguments: self.0[5],
        };
        let threads: u64 = launch.workgroup.into_iter().map(u64::from).product();
        let fits = (1..=MAX_WORKGROUP.into()).contains(&threads)
            && launch.shared_bytes <= SHARED_MEMORY
            && launch.scratch_bytes <= MAX_SCRATCH;
        if fits { Ok(launch) } else { Err(Status::INVALID_PACKET) }
    }
}
