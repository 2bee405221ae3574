//! Follows uninitialised data through a wave's registers, for the emulator's [checker](crate::check).
//!
//! When a wave first loads uninitialised data, it is copied. From then on the copy, its *twin*, runs each *op* (an
//! instruction, or one step of it) after the wave does, but loads every uninitialised bit inverted. Wherever the two
//! differ, a value depends on uninitialised data, so no operation needs a rule of its own. A difference is reported
//! once it reaches a branch, which is tested here, or an address or the host's memory, which the checker tests.
//!
//! Comparisons, minima and maxima could hide a difference: the wave and its twin may well agree on `x > 7` while
//! other values of `x` would not. So their results are made to differ whenever their sources do.

use crate::decode::{ACCUMULATORS, Operand, Role, Size};
use crate::exec::{Context, Op, OpClass, OpResult, Stop};
use crate::fault::{Origin, Sink};
use crate::wave::{DataType, FIRST_TEMPORARY, LANES, Wave, lanes_where, per_lane};

/// A wave as it would be if all uninitialised bits were inverted.
#[derive(Default)]
pub(crate) struct Twin {
    /// Allocated on first need, and kept for later twins.
    wave: Option<Box<Wave>>,
    /// The latest load of uninitialised data. Without one, the twin would equal the wave, and does not run.
    origin: Option<Origin>,
}

impl Twin {
    /// Stops the twin, until the wave next loads uninitialised data.
    pub fn stop(&mut self) {
        self.origin = None;
    }

    /// Runs an op on `wave`, and on its twin if need be. `vector_registers` is how many the kernel uses.
    #[inline(always)]
    pub fn run_op(&mut self, wave: &mut Wave, op: &Op, context: &mut Context, vector_registers: usize) -> OpResult {
        // Only a memory access can start the twin, so until then other ops bypass the checker.
        if self.origin.is_none() && !matches!(op.class, OpClass::Memory | OpClass::CompareAndSwap) {
            return (op.handler)(wave, op, context);
        }
        self.run_checked(wave, op, context, vector_registers)
    }

    fn run_checked(&mut self, wave: &mut Wave, op: &Op, context: &mut Context, vector_registers: usize) -> OpResult {
        let Some(checker) = &mut context.checker else { return (op.handler)(wave, op, context) };
        checker.begin_op(wave.index, op.pc, self.origin, op.class == OpClass::CompareAndSwap);

        // The sources are compared before the op can overwrite them.
        let is_running = self.origin.is_some();
        let tainted_lanes = match &self.wave {
            Some(twin) if is_running => lanes_with_differing_sources(wave, twin, op),
            _ => 0,
        };
        let pc_before = wave.pc;

        // The wave's pass. The handler borrows all of `context`, so the checker is looked up again after each pass.
        let result = (op.handler)(wave, op, context);
        let Some(checker) = &mut context.checker else { return result };
        if !checker.needs_twin() || matches!(result, Err(Stop::Fault)) {
            return result;
        }

        // The twin's pass. Its result is dropped, since the twin stops only where the wave does.
        let twin = self.wave.get_or_insert_with(Wave::new);
        if !is_running {
            copy_registers(wave, twin, vector_registers);
        }
        twin.pc = pc_before;
        // The argument says that the twin was copied only now, after the wave ran this op.
        checker.begin_replay(!is_running);
        let _ = (op.handler)(twin, op, context);
        if tainted_lanes != 0 {
            force_different_result(wave, twin, op, tainted_lanes);
        }

        let Some(checker) = &mut context.checker else { return result };
        let differing_lanes = twin.exec() ^ wave.exec();
        if twin.pc != wave.pc || differing_lanes != 0 {
            // If only the program counters differ, this is lane 0.
            let lane = differing_lanes.trailing_zeros() as usize % 64;
            checker.report_uninitialised(Sink::Branch, lane);
        }
        self.origin = checker.end_replay();
        result
    }
}

/// Makes `twin` a copy of `wave`, leaving out the vector registers that the kernel does not use.
fn copy_registers(wave: &Wave, twin: &mut Wave, vector_registers: usize) {
    let first_accumulator = usize::from(ACCUMULATORS);
    let used = vector_registers.min(first_accumulator);
    // Only 64-lane waves can have accumulation registers.
    let used_accumulators = if wave.is_wave64 { used } else { 0 };
    for half in wave.halves() {
        let from = &wave.vectors[half];
        let to = &mut twin.vectors[half];
        let accumulators = first_accumulator..first_accumulator + used_accumulators;
        let temporaries = usize::from(FIRST_TEMPORARY)..from.len();
        for range in [0..used, accumulators, temporaries] {
            to[range.clone()].copy_from_slice(&from[range]);
        }
    }

    twin.scalars = wave.scalars;
    twin.scc = wave.scc;
    twin.is_wave64 = wave.is_wave64;
    twin.mode = wave.mode;
    twin.index = wave.index;
}

/// A mask of the bits that an operand of `bits` bits takes in each of its registers. `role` says which source or
/// destination it is, and its bit of `op_sel` picks the high 16 bits.
fn operand_mask(op: &Op, role: Role, bits: u8) -> u32 {
    match bits {
        16 if role.is_set_in(op.modifiers.op_sel) => 0xffff_0000,
        16 => 0xffff,
        _ => u32::MAX,
    }
}

/// For a comparison, minimum, maximum or median, the active lanes in which a source differs between the wave and its
/// twin. A scalar comparison counts as lane 0's, and any other op has no such lanes.
fn lanes_with_differing_sources(wave: &Wave, twin: &Wave, op: &Op) -> u64 {
    let bits = match op.class {
        OpClass::Comparison { bits } | OpClass::Selection { bits } => bits,
        OpClass::ScalarComparison { bits } => {
            let data_type = if bits == 64 { DataType::U64 } else { DataType::B32 };
            // Shifting up drops the bits above a 16-bit value.
            let value = |of: &Wave, operand: Operand| of.scalar(operand, data_type) << (64 - bits);
            let differs = |&operand: &Operand| value(wave, operand) != value(twin, operand);
            return op.operands.iter().any(differs).into();
        }
        _ => return 0,
    };

    let mut lanes = 0;
    for role in Role::SOURCES {
        let is_64_bit = op.size(role) == Size::Words(2);
        let data_type = if is_64_bit { DataType::U64 } else { DataType::B32 };
        for half in wave.halves() {
            for word in 0..1 + usize::from(is_64_bit) {
                // The raw bits of the source's `word`th register, in the 32 lanes of this half of the wave.
                let in_wave = wave.word(op.operand(role), word, half, data_type);
                let in_twin = twin.word(op.operand(role), word, half, data_type);
                if in_wave != in_twin {
                    let mask = operand_mask(op, role, bits);
                    let differing = lanes_where(|lane| (in_wave[lane] ^ in_twin[lane]) & mask != 0);
                    lanes |= u64::from(differing) << (LANES * half);
                }
            }
        }
    }
    lanes & wave.exec()
}

/// Makes the twin's result the inverse of the wave's in these lanes.
fn force_different_result(wave: &Wave, twin: &mut Wave, op: &Op, lanes: u64) {
    let dst = op.operand(Role::Dst);
    match op.class {
        OpClass::Selection { bits } => {
            let mask = operand_mask(op, Role::Dst, bits);
            for half in wave.halves() {
                for word in 0..usize::from(bits).div_ceil(32) {
                    let in_wave = wave.word(dst, word, half, DataType::B32);
                    let in_twin = twin.word(dst, word, half, DataType::B32);
                    let inverted = per_lane(|lane| !in_wave[lane] & mask | in_twin[lane] & !mask);
                    twin.set_word(dst, word, half, (lanes >> (LANES * half)) as u32, &inverted);
                }
            }
        }
        OpClass::Comparison { .. } => twin.set_lane_mask(dst, wave.lane_mask(dst) ^ lanes),
        // A scalar comparison, whose result is the scalar condition code.
        _ => twin.scc = !wave.scc,
    }
}
