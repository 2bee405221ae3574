//! Starts a workgroup's waves, and takes turns between them.

use std::array::from_fn;

use crate::code::Code;
use crate::decode::{EXEC, Operand};
use crate::exec::{Memory, Stop};
use crate::fault::{Cause, Fault};
use crate::host::Host;
use crate::wave::{Kind, Mode, Wave};

/// How many blocks a wave runs before the others get a turn, in case it is waiting for one of them.
const TURN: usize = 4096;

/// The 64 bytes that tell the hardware how to start a kernel.
#[derive(Clone, Copy, Debug)]
pub struct KernelDescriptor {
    /// The first instruction's address.
    pub entry: u64,
    /// Bytes of shared memory that the kernel declares.
    pub shared_bytes: u32,
    /// Bytes of scratch memory per thread, without any dynamic stack.
    pub scratch_bytes: u32,
    /// Bytes of arguments.
    pub argument_bytes: u32,
    resources: [u32; 2],
    properties: u32,
}

impl KernelDescriptor {
    /// Reads the descriptor that lies at `address`.
    pub fn new(address: u64, bytes: &[u8; 64]) -> Self {
        let word: [u32; 16] = from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        Self {
            entry: address.wrapping_add(u64::from(word[4]) | u64::from(word[5]) << 32),
            shared_bytes: word[0],
            scratch_bytes: word[1],
            argument_bytes: word[2],
            resources: [word[12], word[13]],
            properties: word[14],
        }
    }

    /// Whether the kernel's stack depth is unknown, as with recursion.
    pub fn has_dynamic_stack(&self) -> bool {
        self.has(11)
    }

    fn has(&self, property: u32) -> bool {
        self.properties >> property & 1 != 0
    }

    fn lanes(&self) -> usize {
        if self.has(10) { 32 } else { 64 }
    }

    fn mode(&self) -> Mode {
        let settings = self.resources[0];
        Mode(settings >> 12 & 0xff | (settings >> 21 & 1) << 8 | (settings >> 23 & 1) << 9)
    }
}

/// One launch of a kernel.
pub struct Dispatch<'a> {
    /// The code that holds the kernel and all that it calls.
    pub code: &'a Code,
    /// How the kernel starts.
    pub kernel: KernelDescriptor,
    /// Threads in each dimension. The last workgroup of a dimension may be partial.
    pub grid: [u32; 3],
    /// Threads per workgroup in each dimension: none zero, and at most 1,024 in all.
    pub workgroup: [u32; 3],
    /// Shared memory per workgroup, static and dynamic.
    pub shared_bytes: u32,
    /// Scratch memory per thread.
    pub scratch_bytes: u32,
    /// The address of the arguments.
    pub arguments: u64,
    /// The address of the packet that asked for the launch.
    pub packet: u64,
    /// The address of the queue that held the packet.
    pub queue: u64,
    /// The packet's position in the queue.
    pub id: u64,
}

impl Dispatch<'_> {
    fn counts(&self) -> [u32; 3] {
        from_fn(|axis| self.grid[axis].div_ceil(self.workgroup[axis]))
    }

    /// The number of workgroups.
    pub fn workgroups(&self) -> u64 {
        self.counts().into_iter().fold(1, |total, count| total.saturating_mul(count.into()))
    }
}

/// The coordinates of the `index`th cell of a box, x first.
fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    AtBarrier,
    Ended,
}

/// One thread's means of running workgroups. It keeps its buffers from one to the next.
#[derive(Default)]
pub struct Runner {
    waves: Vec<(State, Box<Wave>)>,
    shared: Vec<u64>,
    scratch: Vec<u64>,
}

impl Runner {
    /// Runs the given workgroups of a dispatch, one after another, until the host cancels it.
    pub fn run(
        &mut self,
        dispatch: &Dispatch,
        host: &dyn Host,
        workgroups: impl Iterator<Item = u64>,
    ) -> Result<(), Box<Fault>> {
        let lanes = dispatch.kernel.lanes();
        let most_waves = (dispatch.workgroup.iter().product::<u32>() as usize).div_ceil(lanes);
        if self.waves.len() < most_waves {
            self.waves.resize_with(most_waves, || (State::Ended, Wave::new()));
        }
        let mut memory = Memory::new(host, dispatch, most_waves * lanes, &mut self.shared, &mut self.scratch);

        for index in workgroups.take_while(|_| !host.cancelled()) {
            let workgroup = coordinates(index, dispatch.counts());
            let size: [u32; 3] = from_fn(|axis| {
                dispatch.workgroup[axis].min(dispatch.grid[axis] - workgroup[axis] * dispatch.workgroup[axis])
            });
            let waves = &mut self.waves[..(size.iter().product::<u32>() as usize).div_ceil(lanes)];
            for (index, (state, wave)) in waves.iter_mut().enumerate() {
                *state = State::Ready;
                start(wave, index, dispatch, workgroup, size);
            }
            take_turns(waves, dispatch.code, &mut memory).map_err(|(wave, pc, cause)| {
                let thread = wave * lanes + cause.access().map_or(0, |access| access.lane);
                let instruction = dispatch.code.instruction(pc).ok().map(|decoded| decoded.to_string());
                Box::new(Fault { cause, pc, instruction, workgroup, thread: coordinates(thread as u64, size) })
            })?;
        }
        Ok(())
    }
}

/// Sets the registers that a wave starts with. The others keep what they held, as on hardware.
fn start(wave: &mut Wave, index: usize, dispatch: &Dispatch, workgroup: [u32; 3], size: [u32; 3]) {
    let kernel = &dispatch.kernel;
    let (lanes, threads) = (kernel.lanes(), size.iter().product::<u32>() as usize);
    (wave.index, wave.wide, wave.mode, wave.pc) = (index, lanes == 64, kernel.mode(), kernel.entry);
    wave.set_scalar(Operand::Scalar(EXEC), Kind::U64, u64::MAX >> (64 - lanes.min(threads - index * lanes)));

    // By their bits in the properties. The two scratch descriptors have no use on RDNA 3.
    let user = [
        (4, 0),
        (2, dispatch.packet),
        (2, dispatch.queue),
        (2, dispatch.arguments),
        (2, dispatch.id),
        (2, 0),
        (1, dispatch.scratch_bytes.into()),
    ];
    let mut next = 0;
    for (_, (words, value)) in (0..).zip(user).filter(|(property, _)| kernel.has(*property)) {
        wave.set_scalar(Operand::Scalar(next), Kind::U64, value);
        next += words;
    }
    let summary = u32::from(index == 0) << 31 | (index as u32) << 20 | threads.div_ceil(lanes) as u32;
    let system = (7..).zip([workgroup[0], workgroup[1], workgroup[2], summary]);
    let wanted = system.filter(|(bit, _)| kernel.resources[1] >> bit & 1 != 0);
    for (register, (_, value)) in wave.scalars[(kernel.resources[1] >> 1 & 31) as usize..].iter_mut().zip(wanted) {
        *register = value;
    }

    // v0 holds the thread's coordinates, ten bits each, as far as the kernel asks for them.
    let kept = [0x3ff, 0xf_ffff, u32::MAX, u32::MAX][(kernel.resources[1] >> 11 & 3) as usize];
    let [mut x, mut y, mut z] = coordinates((index * lanes) as u64, size);
    for lane in 0..lanes {
        wave.vectors[lane / 32][0][lane % 32] = (x | y << 10 | z << 20) & kept;
        x += 1;
        if x == size[0] {
            (x, y, z) = if y + 1 == size[1] { (0, 0, z + 1) } else { (0, y + 1, z) };
        }
    }
}

/// Runs a workgroup to its end, or returns the wave, the address and the cause of a fault.
fn take_turns(waves: &mut [(State, Box<Wave>)], code: &Code, memory: &mut Memory) -> Result<(), (usize, u64, Cause)> {
    while !memory.host.cancelled() {
        for (state, wave) in waves.iter_mut().filter(|(state, _)| *state == State::Ready) {
            *state = turn(wave, code, memory).map_err(|(pc, cause)| (wave.index, pc, cause))?;
        }
        if waves.iter().all(|(state, _)| *state == State::Ended) {
            break;
        }
        // A barrier waits only for the waves that have not ended.
        if waves.iter().all(|(state, _)| *state != State::Ready) {
            waves
                .iter_mut()
                .filter(|(state, _)| *state == State::AtBarrier)
                .for_each(|(state, _)| *state = State::Ready);
        }
    }
    Ok(())
}

fn turn(wave: &mut Wave, code: &Code, memory: &mut Memory) -> Result<State, (u64, Cause)> {
    for _ in 0..TURN {
        let block = code.block(wave.pc).ok_or((wave.pc, Cause::Jump))?;
        wave.pc = block.end;
        for op in &block.ops {
            match (op.handler)(wave, op, memory) {
                Ok(()) => {}
                Err(Stop::Yield) => return Ok(State::Ready),
                Err(Stop::Barrier) => return Ok(State::AtBarrier),
                Err(Stop::End) => return Ok(State::Ended),
                Err(Stop::Fault) => return Err((op.pc, memory.take_fault())),
            }
        }
        if let Some(cause) = &block.invalid {
            return Err((block.end, cause.clone()));
        }
    }
    Ok(State::Ready)
}
