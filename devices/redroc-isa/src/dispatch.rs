//! Describes a launch for the emulator to run: the kernel's descriptor, and the grid that runs it.
//!
//! The caller fills in a [`Dispatch`] and gives it to a [`Runner`](crate::Runner). The descriptor's bit fields are
//! decoded here, and `launch` acts on them.

use std::array::from_fn;

use redroc_targets::ComputeUnit;

use crate::Isa;
use crate::code::Code;
use crate::wave::Mode;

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
    /// `COMPUTE_PGM_RSRC1`: the number of registers, and the floating-point mode.
    resources_1: u32,
    /// `COMPUTE_PGM_RSRC2`: which of its own coordinates each wave is given.
    resources_2: u32,
    /// The low half has a bit for each [`Property`]. The high half says which arguments are preloaded.
    properties: u32,
}

/// Something that a kernel asks for. Each variant's value is its bit in the descriptor's properties.
///
/// The first seven ask for *user registers*: scalar registers whose values all waves of the launch share.
#[derive(Clone, Copy)]
pub(crate) enum Property {
    ScratchDescriptor = 0,
    PacketAddress = 1,
    QueueAddress = 2,
    ArgumentsAddress = 3,
    DispatchId = 4,
    FlatScratchBase = 5,
    ScratchSize = 6,
    Wave32 = 10,
    DynamicStack = 11,
}

/// A scalar register whose value depends on the wave. Each variant's value is the bit of `COMPUTE_PGM_RSRC2` that
/// asks for it.
#[derive(Clone, Copy)]
pub(crate) enum SystemRegister {
    ScratchOffset = 0,
    WorkgroupX = 7,
    WorkgroupY = 8,
    WorkgroupZ = 9,
    WorkgroupInfo = 10,
}

impl KernelDescriptor {
    /// Reads the descriptor that lies at `address`.
    pub fn new(address: u64, bytes: &[u8; 64]) -> Self {
        let words: [u32; 16] = from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        // The code's distance from the descriptor. It may be negative, which the wrapping sum allows for.
        let entry_offset = u64::from(words[4]) | (u64::from(words[5]) << 32);
        Self {
            entry: address.wrapping_add(entry_offset),
            shared_bytes: words[0],
            scratch_bytes: words[1],
            argument_bytes: words[2],
            resources_1: words[12],
            resources_2: words[13],
            properties: words[14],
        }
    }

    /// Whether the kernel's stack depth is unknown, as with recursion.
    pub fn has_dynamic_stack(&self) -> bool {
        self.has(Property::DynamicStack)
    }

    /// How many vector registers each lane is given, accumulation registers included.
    pub fn vector_registers(&self, isa: Isa) -> usize {
        const WAVE32_GRANULE: usize = 8;
        let granule = if self.has(Property::Wave32) { WAVE32_GRANULE } else { isa.features().wave64_register_granule };
        // The low six bits count the registers in granules, less one.
        let granules = (self.resources_1 & 63) as usize + 1;
        granules * granule
    }

    /// How many lanes the kernel's waves have.
    pub fn lanes(&self, isa: Isa) -> usize {
        if self.has(Property::Wave32) && isa.features().has_wave32 { 32 } else { 64 }
    }

    /// How many scalar registers each wave asks for. RDNA gives every wave all of them, and ignores this.
    pub(crate) fn scalar_registers(&self) -> u32 {
        // Four bits count them in eights, less one.
        (((self.resources_1 >> 6) & 15) + 1) * 8
    }

    /// Whether a workgroup may use both compute units of one of RDNA's workgroup processors (*WGP mode*).
    pub(crate) fn spreads_over_unit_pair(&self) -> bool {
        (self.resources_1 >> 29) & 1 != 0
    }

    pub(crate) fn has(&self, property: Property) -> bool {
        (self.properties >> property as u32) & 1 != 0
    }

    pub(crate) fn wants(&self, register: SystemRegister) -> bool {
        (self.resources_2 >> register as u32) & 1 != 0
    }

    /// How many scalar registers come before the first [`SystemRegister`].
    pub(crate) fn user_register_count(&self) -> usize {
        ((self.resources_2 >> 1) & 31) as usize
    }

    /// How many of a thread's coordinates the kernel reads: x; x and y; or all three.
    pub(crate) fn thread_dimensions(&self) -> u32 {
        ((self.resources_2 >> 11) & 3).min(2) + 1
    }

    /// How many words of the arguments are to be loaded into scalar registers.
    pub(crate) fn preloaded_words(&self) -> usize {
        ((self.properties >> 16) & 31) as usize
    }

    /// The index, among the words of the arguments, of the first word that is preloaded.
    pub(crate) fn first_preloaded_word(&self) -> u64 {
        (self.properties >> 23).into()
    }

    /// The floating-point mode that waves start in.
    pub(crate) fn initial_mode(&self) -> Mode {
        let rounding_and_denormals = (self.resources_1 >> 12) & 0xff;
        // This bit makes the `clamp` modifier turn NaN into zero, and bit 23 selects IEEE 754's signalling NaNs.
        let dx10_clamp = (self.resources_1 >> 21) & 1;
        let ieee = (self.resources_1 >> 23) & 1;
        let saturates = (self.resources_1 >> 26) & 1;
        let flags = (dx10_clamp << Mode::DX10_CLAMP) | (ieee << Mode::IEEE) | (saturates << Mode::FP16_OVERFLOW);
        Mode(rounding_and_denormals | flags)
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
    /// Bytes of shared memory per workgroup, static and dynamic.
    pub shared_bytes: u32,
    /// Bytes of scratch memory per thread.
    pub scratch_bytes: u32,
    /// The address of the arguments.
    pub arguments: u64,
    /// The address of the packet that asked for the launch.
    pub packet: u64,
    /// The address of the queue that held the packet.
    pub queue: u64,
    /// The packet's position in the queue.
    pub id: u64,
    /// Whether the checker, which reports races, overruns and uses of uninitialised data, watches the launch.
    pub check: bool,
    /// If set, all of the [`Counts`](crate::Counts) are worked out, for a GPU with compute units like this one.
    pub measure: Option<&'a ComputeUnit>,
    /// If set, the seed of a schedule that lets a workgroup's waves run far apart. Otherwise they keep in step.
    pub scatter_seed: Option<u64>,
}

impl Dispatch<'_> {
    /// The number of workgroups.
    pub fn workgroups(&self) -> u64 {
        self.workgroups_per_axis().into_iter().fold(1, |total, count| total.saturating_mul(count.into()))
    }

    fn workgroups_per_axis(&self) -> [u32; 3] {
        from_fn(|axis| self.grid[axis].div_ceil(self.workgroup[axis]))
    }

    /// The `index`th workgroup of the grid, counting along x first.
    pub(crate) fn workgroup_at(&self, index: u64) -> Workgroup {
        let position = coordinates(index, self.workgroups_per_axis());
        let size = from_fn(|axis| {
            let threads_left = self.grid[axis] - position[axis] * self.workgroup[axis];
            self.workgroup[axis].min(threads_left)
        });
        Workgroup { position, size }
    }
}

/// One workgroup of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Workgroup {
    /// The workgroup's index in the grid, along each axis.
    pub position: [u32; 3],
    /// Its threads along each axis, which are fewer than usual at the grid's edge.
    pub size: [u32; 3],
}

impl Workgroup {
    pub fn thread_count(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    /// The coordinates of the workgroup's `index`th thread.
    pub fn thread_at(&self, index: usize) -> [u32; 3] {
        coordinates(index as u64, self.size)
    }
}

/// The coordinates of the `index`th cell of a box, counting along x first.
fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let width = u64::from(size[0]);
    let height = u64::from(size[1]);
    [index % width, index / width % height, index / width / height].map(|coordinate| coordinate as u32)
}
