//! A launch, and the registers that its waves start with.

use std::array::from_fn;

use crate::code::Code;
use crate::decode::{EXEC, Isa, Operand};
use crate::exec::{Memory, SCRATCH_DESCRIPTOR, Step};
use crate::wave::{Kind, Mode, Wave};

/// A kernel whose first arguments arrive in registers starts this much further on.
const PRELOAD_SKIP: u64 = 256;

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

    /// How many vector registers each lane is given, accumulation registers included.
    pub fn vector_registers(&self, isa: Isa) -> usize {
        ((self.resources[0] & 63) as usize + 1) * if isa.is_cdna() || self.has(10) { 8 } else { 4 }
    }

    /// How many lanes its waves have.
    pub fn lanes(&self, isa: Isa) -> usize {
        if self.has(10) && !isa.is_cdna() { 32 } else { 64 }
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
    /// Whether the checker watches it.
    pub check: bool,
}

/// What workgroups have done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Instructions, each counted once for its whole wave.
    pub instructions: u64,
    /// Bytes that lanes loaded, outside shared and scratch memory.
    pub bytes_read: u64,
    /// Bytes that they stored there.
    pub bytes_written: u64,
    /// Bytes that whole waves loaded: arguments, constants, and other values that all lanes share.
    pub scalar_bytes_read: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.scalar_bytes_read += other.scalar_bytes_read;
    }
}

impl Dispatch<'_> {
    pub(crate) fn counts(&self) -> [u32; 3] {
        from_fn(|axis| self.grid[axis].div_ceil(self.workgroup[axis]))
    }

    /// The number of workgroups.
    pub fn workgroups(&self) -> u64 {
        self.counts().into_iter().fold(1, |total, count| total.saturating_mul(count.into()))
    }
}

/// The coordinates of the `index`th cell of a box, x first.
pub(crate) fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// Sets the registers that a wave starts with. The others keep what they held, as on hardware.
pub(crate) fn start(
    wave: &mut Wave,
    index: usize,
    dispatch: &Dispatch,
    (workgroup, size): ([u32; 3], [u32; 3]),
    memory: &mut Memory,
) -> Step {
    let kernel = &dispatch.kernel;
    let isa = dispatch.code.isa;
    let lanes = kernel.lanes(isa);
    let threads = size.iter().product::<u32>() as usize;
    (wave.index, wave.wide, wave.mode, wave.pc) = (index, lanes == 64, kernel.mode(), kernel.entry);
    wave.set_scalar(Operand::Scalar(EXEC), Kind::U64, u64::MAX >> (64 - lanes.min(threads - index * lanes)));

    // By their bits in the properties. Flat addresses reach scratch memory whatever its base is said to be.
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
    if kernel.has(0) {
        wave.scalars[..4].copy_from_slice(&SCRATCH_DESCRIPTOR);
    }
    let preloaded = (kernel.properties >> 16 & 31) as usize;
    let skipped = u64::from(kernel.properties >> 23);
    if preloaded != 0 && isa.is_cdna() {
        for (index, word) in (skipped..).zip(wave.scalars[next.into()..][..preloaded].chunks_mut(1)) {
            memory.load_scalar(dispatch.arguments.wrapping_add(4 * index), word)?;
        }
        wave.pc = wave.pc.wrapping_add(PRELOAD_SKIP);
    }
    let summary = u32::from(index == 0) << 31
        | if isa.is_cdna() { 0 } else { (index as u32) << 20 }
        | threads.div_ceil(lanes) as u32;
    // The last is the wave's offset in scratch memory, where each has an address space to itself.
    let system = [(7, workgroup[0]), (8, workgroup[1]), (9, workgroup[2]), (10, summary), (0, 0)].into_iter();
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
    Ok(())
}
