//! Runs a step on a wave and on its twin.

use super::Pass;
use crate::decode::{ACCUMULATORS, Operand, Role};
use crate::exec::{Class, Memory, Op, Step, Stop};
use crate::fault::{Origin, Sink};
use crate::wave::{Kind, LANES, TEMPORARIES, Wave, each};

/// A wave as it would be if all uninitialised bits were inverted.
#[derive(Default)]
pub(crate) struct Twin {
    wave: Option<Box<Wave>>,
    /// The latest load of uninitialised data. Without one, the twin would be the wave over again, and does not run.
    origin: Option<Origin>,
}

impl Twin {
    pub fn end(&mut self) {
        self.origin = None;
    }

    /// `registers` is how many vector registers the kernel uses.
    #[inline(always)]
    pub fn step(&mut self, wave: &mut Wave, op: &Op, memory: &mut Memory, registers: usize) -> Step {
        if self.origin.is_none() && !matches!(op.class, Class::Memory | Class::CompareAndSwap) {
            return (op.handler)(wave, op, memory);
        }
        self.step_both(wave, op, memory, registers)
    }

    fn step_both(&mut self, wave: &mut Wave, op: &Op, memory: &mut Memory, registers: usize) -> Step {
        let Some(checker) = &mut memory.checker else { return (op.handler)(wave, op, memory) };
        (checker.wave, checker.pc, checker.origin, checker.next) = (wave.index, op.pc, self.origin, 0);
        checker.swaps = op.class == Class::CompareAndSwap;
        let twin = self.wave.as_deref().filter(|_| self.origin.is_some());
        let doubtful = twin.map_or(0, |twin| doubtful_lanes(wave, twin, op));
        let pc = wave.pc;

        let step = (op.handler)(wave, op, memory);
        let Some(checker) = memory.checker.as_mut().filter(|checker| checker.origin.is_some()) else { return step };
        if let Err(Stop::Fault) = step {
            return step;
        }
        let twin = self.wave.get_or_insert_with(Wave::new);
        if self.origin.is_none() {
            copy(wave, twin, registers);
        }
        checker.pass = if self.origin.is_some() { Pass::Twin } else { Pass::NewTwin };
        (checker.next, checker.parted, twin.pc) = (0, false, pc);
        // It stops only where the wave does.
        let _ = (op.handler)(twin, op, memory);
        if doubtful != 0 {
            contradict(wave, twin, op, doubtful);
        }

        let Some(checker) = &mut memory.checker else { return step };
        if twin.pc != wave.pc || twin.exec() != wave.exec() {
            checker.uninitialised(Sink::Branch, (twin.exec() ^ wave.exec()).trailing_zeros() as usize % 64);
        }
        // One report is enough for all that would follow from it.
        (checker.pass, self.origin) = (Pass::Wave, checker.origin.filter(|_| !checker.parted));
        step
    }
}

fn copy(wave: &Wave, twin: &mut Wave, registers: usize) {
    let count = registers.min(ACCUMULATORS.into());
    let accumulators = usize::from(ACCUMULATORS);
    let temporaries = if let Operand::Vector(first) = TEMPORARIES[0] { usize::from(first) } else { 0 };
    for half in wave.halves() {
        let from = &wave.vectors[half];
        let to = &mut twin.vectors[half];
        for range in [0..count, accumulators..accumulators + count * usize::from(wave.wide), temporaries..from.len()] {
            to[range.clone()].copy_from_slice(&from[range]);
        }
    }
    (twin.scalars, twin.scc, twin.wide, twin.mode, twin.index) =
        (wave.scalars, wave.scc, wave.wide, wave.mode, wave.index);
}

/// The bits of a 32-bit register that an operand of this many bits takes.
fn part(op: &Op, role: Role, bits: u8) -> u32 {
    match bits {
        16 => 0xffff << (16 * u32::from(role.of(op.modifiers.op_sel))),
        _ => u32::MAX,
    }
}

/// The active lanes in which a comparison or a choice has a source that is uninitialised. The wave
/// and its twin may well agree on `x > 7` while other values of `x` would not.
fn doubtful_lanes(wave: &Wave, twin: &Wave, op: &Op) -> u64 {
    let bits = match op.class {
        Class::Comparison(bits) | Class::Choice(bits) => bits,
        Class::ScalarComparison => {
            let kind = if op.opcode.name.ends_with("64") { Kind::U64 } else { Kind::B32 };
            let differs = |&operand: &Operand| wave.scalar(operand, kind) != twin.scalar(operand, kind);
            return op.operands.iter().any(differs).into();
        }
        _ => return 0,
    };
    let mut lanes = 0;
    for role in [Role::A, Role::B, Role::C] {
        let double = op.sizes[role as usize] == crate::decode::Size::Words(2);
        for (half, word) in wave.halves().flat_map(|half| (0..1 + usize::from(double)).map(move |word| (half, word))) {
            let kind = if double { Kind::U64 } else { Kind::B32 };
            let ours = wave.word(op.operand(role), word, half, kind);
            let theirs = twin.word(op.operand(role), word, half, kind);
            if ours != theirs {
                let differs = |lane: usize| (ours[lane] ^ theirs[lane]) & part(op, role, bits) != 0;
                lanes |= (0..LANES).fold(0, |mask, lane| mask | u64::from(differs(lane)) << lane) << (LANES * half);
            }
        }
    }
    lanes & wave.exec()
}

/// Makes the twin's result differ from the wave's in these lanes.
fn contradict(wave: &Wave, twin: &mut Wave, op: &Op, lanes: u64) {
    let dst = op.operand(Role::Dst);
    match op.class {
        Class::Choice(bits) => {
            for (half, word) in
                wave.halves().flat_map(|half| (0..usize::from(bits).div_ceil(32)).map(move |word| (half, word)))
            {
                let ours = wave.word(dst, word, half, Kind::B32);
                let theirs = twin.word(dst, word, half, Kind::B32);
                let flip = part(op, Role::Dst, bits);
                let inverted = each(|lane| !ours[lane] & flip | theirs[lane] & !flip);
                twin.set_word(dst, word, half, (lanes >> (LANES * half)) as u32, &inverted);
            }
        }
        Class::Comparison(_) => twin.set_mask(dst, wave.mask(dst) ^ lanes),
        _ => twin.scc = !wave.scc,
    }
}
