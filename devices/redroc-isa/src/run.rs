//! The emulator's scheduler: runs workgroups, by taking turns between their waves.
//!
//! One host thread runs a whole workgroup. In each round, every wave that is ready gets a *turn*, in which it runs
//! [blocks](crate::code::Block) until it ends, sleeps, reaches a barrier, or has had its share. A block is a run of
//! instructions without a branch, already translated into *ops*, each of which has a handler function to call. Once no
//! wave is ready, all that have not ended are at a barrier, and are released together.
//!
//! The [`Schedule`] chooses the order and the length of the turns. The optional *checker* of races, overruns and
//! uninitialised data finds a missing barrier under any schedule.

use crate::check::Finding;
use crate::counts::Counts;
use crate::dispatch::{Dispatch, Workgroup};
use crate::exec::{Context, Stop, measure_access};
use crate::fault::{Cause, Fault};
use crate::host::Host;
use crate::launch::start_wave;
use crate::memory::{LocalBuffers, LocalSizes};
use crate::schedule::{Schedule, Turn};
use crate::twin::Twin;
use crate::wave::Wave;

/// How many instructions run between two questions to the host about stopping.
/// The number is not derived. It trades the cost of asking against the delay in stopping.
const INSTRUCTIONS_PER_POLL: u64 = 1024;

#[derive(Clone, Copy, PartialEq)]
enum WaveState {
    Ready,
    /// Waiting at the barrier instruction with this address.
    AtBarrier(u64),
    Ended,
}

/// A wave, and what the scheduler knows of it.
struct WaveSlot {
    state: WaveState,
    wave: Box<Wave>,
    /// The checker's copy of the wave, which follows uninitialised data through the registers.
    twin: Twin,
    /// A bit for each lane that has a thread.
    thread_lanes: u64,
}

impl WaveSlot {
    fn new() -> Self {
        Self { state: WaveState::Ended, wave: Wave::new(), twin: Twin::default(), thread_lanes: 0 }
    }
}

/// One thread's means of running workgroups. It keeps its waves and buffers from one run to the next.
#[derive(Default)]
pub struct Runner {
    slots: Vec<WaveSlot>,
    buffers: LocalBuffers,
}

impl Runner {
    /// Runs the given workgroups of a dispatch, one after another, until the host cancels it.
    ///
    /// # Errors
    ///
    /// Returns the first fault that stops a wave: a bad memory access or jump, an instruction that is unknown or not
    /// implemented, a trap, or the end of the host's time limit. No further workgroup runs then. The checker's findings
    /// are not errors, and go to [`Host::finding`].
    pub fn run(
        &mut self,
        dispatch: &Dispatch,
        host: &dyn Host,
        workgroups: impl Iterator<Item = u64>,
    ) -> Result<Counts, Box<Fault>> {
        let lanes = dispatch.kernel.lanes(dispatch.code.isa);
        let max_waves = (dispatch.workgroup.iter().product::<u32>() as usize).div_ceil(lanes);
        if self.slots.len() < max_waves {
            self.slots.resize_with(max_waves, WaveSlot::new);
        }
        let sizes = LocalSizes {
            shared_bytes: dispatch.shared_bytes as usize,
            scratch_bytes: dispatch.scratch_bytes as usize,
            threads: max_waves * lanes,
        };
        let mut context = Context::new(host, sizes, dispatch.check, &mut self.buffers);

        for index in workgroups.take_while(|_| !host.cancelled()) {
            let workgroup = dispatch.workgroup_at(index);
            let slots = &mut self.slots[..workgroup.thread_count().div_ceil(lanes)];
            let schedule = Schedule::new(dispatch.scatter_seed, index);
            let outcome = run_workgroup(slots, dispatch, workgroup, schedule, &mut context);

            if let Some(checker) = &mut context.checker {
                // The workgroup's end, like a barrier, means that no later access can race with an earlier one.
                checker.synchronise();
                for finding in checker.take_findings() {
                    host.finding(locate(finding, dispatch, workgroup));
                }
            }
            outcome.map_err(|finding| Box::new(locate(finding, dispatch, workgroup)))?;
        }
        Ok(context.memory.counts)
    }
}

/// Adds the thread's coordinates and the instruction's text to a finding, which is a report of the checker's or a
/// fault.
fn locate(finding: Finding, dispatch: &Dispatch, workgroup: Workgroup) -> Fault {
    let Finding { wave, pc, cause } = finding;
    let lane = cause.lane();
    let thread = workgroup.thread_at(wave * dispatch.kernel.lanes(dispatch.code.isa) + lane);
    let instruction = dispatch.code.instruction(pc).ok().map(|decoded| decoded.to_string());
    Fault { cause, pc, instruction, workgroup: workgroup.position, thread, wave, lane }
}

/// Runs a workgroup until all its waves have ended, one has faulted, or the host cancels the launch.
fn run_workgroup(
    slots: &mut [WaveSlot],
    dispatch: &Dispatch,
    workgroup: Workgroup,
    mut schedule: Schedule,
    context: &mut Context,
) -> Result<(), Finding> {
    context.memory.mark_local_uninitialised();
    for (index, slot) in slots.iter_mut().enumerate() {
        if start_wave(&mut slot.wave, index, dispatch, workgroup, context).is_err() {
            return Err(Finding { wave: index, pc: dispatch.kernel.entry, cause: context.take_fault() });
        }
        slot.state = WaveState::Ready;
        slot.thread_lanes = slot.wave.exec();
        // The slot may still have the twin of an earlier workgroup's wave.
        slot.twin.stop();
    }

    let mut next_poll = 0;
    loop {
        if context.memory.counts.instructions >= next_poll {
            next_poll = context.memory.counts.instructions + INSTRUCTIONS_PER_POLL;
            if context.host.cancelled() {
                return Ok(());
            }
            if let Some(WaveSlot { wave, .. }) = slots.iter().find(|slot| slot.state == WaveState::Ready)
                && context.host.overdue()
            {
                return Err(Finding { wave: wave.index, pc: wave.pc, cause: Cause::Overdue });
            }
        }

        schedule.arrange(slots);
        for slot in slots.iter_mut().filter(|slot| slot.state == WaveState::Ready) {
            let turn = schedule.next_turn();
            slot.state = match (dispatch.check, dispatch.measure.is_some()) {
                (false, false) => take_turn::<false, false>(slot, turn, dispatch, context),
                (false, true) => take_turn::<false, true>(slot, turn, dispatch, context),
                (true, false) => take_turn::<true, false>(slot, turn, dispatch, context),
                (true, true) => take_turn::<true, true>(slot, turn, dispatch, context),
            }?;
        }

        if slots.iter().all(|slot| slot.state == WaveState::Ended) {
            return Ok(());
        }
        // A barrier waits only for the waves that have not ended.
        if slots.iter().all(|slot| slot.state != WaveState::Ready) {
            release_barrier(slots, context);
        }
    }
}

fn release_barrier(slots: &mut [WaveSlot], context: &mut Context) {
    if let Some(checker) = &mut context.checker {
        checker.synchronise();
        if let Some(finding) = thread_missing_barrier(slots) {
            checker.add(finding);
        }
    }
    for slot in slots.iter_mut().filter(|slot| slot.state != WaveState::Ended) {
        slot.state = WaveState::Ready;
    }
}

/// Finds the first thread that is not at the barrier where the first waiting wave is.
fn thread_missing_barrier(slots: &[WaveSlot]) -> Option<Finding> {
    let pc = slots.iter().find_map(|slot| match slot.state {
        WaveState::AtBarrier(pc) => Some(pc),
        _ => None,
    })?;
    for slot in slots {
        // `exec` is the mask of active lanes.
        let present = if slot.state == WaveState::AtBarrier(pc) { slot.wave.exec() } else { 0 };
        let absent = slot.thread_lanes & !present;
        if absent != 0 {
            let cause = Cause::Barrier(absent.trailing_zeros() as usize);
            return Some(Finding { wave: slot.wave.index, pc, cause });
        }
    }
    None
}

/// Runs one turn of a wave, and returns the state that it is left in. This is the interpreter's inner loop, so
/// `CHECK` and `MEASURE` are constants: a run without the checker or the statistics pays nothing for them.
fn take_turn<const CHECK: bool, const MEASURE: bool>(
    slot: &mut WaveSlot,
    turn: Turn,
    dispatch: &Dispatch,
    context: &mut Context,
) -> Result<WaveState, Finding> {
    let wave = &mut *slot.wave;
    let vector_registers = dispatch.kernel.vector_registers(dispatch.code.isa);
    for blocks_run in 0..turn.max_blocks {
        let Some(block) = dispatch.code.block(wave.pc) else {
            return Err(Finding { wave: wave.index, pc: wave.pc, cause: Cause::Jump });
        };
        let needs_own_turn = block.starts_with_store && turn.isolates_stores;
        if needs_own_turn && blocks_run != 0 {
            break;
        }

        // The program counter moves on first, so that only a taken branch has to change it.
        wave.pc = block.end;
        context.memory.counts.instructions += block.instructions;
        if MEASURE {
            context.memory.counts.matrix_instructions += block.matrix_instructions;
        }
        for op in &block.ops {
            if MEASURE && let Some(unit) = dispatch.measure {
                measure_access(wave, op, unit, context);
            }
            let result = if CHECK {
                slot.twin.run_op(wave, op, context, vector_registers)
            } else {
                (op.handler)(wave, op, context)
            };
            match result {
                Ok(()) => {}
                Err(Stop::Yield) => return Ok(WaveState::Ready),
                Err(Stop::Barrier) => return Ok(WaveState::AtBarrier(op.pc)),
                Err(Stop::End) => return Ok(WaveState::Ended),
                Err(Stop::Fault) => return Err(Finding { wave: wave.index, pc: op.pc, cause: context.take_fault() }),
            }
        }

        // The block stops short of an instruction that could not be translated, which faults only once it is reached.
        if let Some(cause) = &block.fault_at_end {
            return Err(Finding { wave: wave.index, pc: block.end, cause: cause.clone() });
        }
        if needs_own_turn {
            break;
        }
    }
    Ok(WaveState::Ready)
}
