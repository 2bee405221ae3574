//! Runs workgroups, by taking turns between their waves.
//!
//! A wave gives way before and after each run of stores. Hardware keeps a workgroup's waves nearly in step, so
//! a missing barrier seldom shows there, and AMD's own libraries miss some. The checker finds them either way.

use std::array::from_fn;

use crate::check::{Finding, Twin};
use crate::dispatch::{Counts, Dispatch, coordinates, start};
use crate::exec::{Buffers, Memory, Stop};
use crate::fault::{Cause, Fault};
use crate::host::Host;
use crate::wave::Wave;

/// How many blocks a wave runs before the others get a turn, in case it is waiting for one of them.
const TURN: usize = 4096;
/// How many instructions run between two questions to the host about stopping.
const POLL: u64 = 1024;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    /// At the barrier with this address.
    AtBarrier(u64),
    Ended,
}

struct Member {
    state: State,
    wave: Box<Wave>,
    twin: Twin,
    /// The lanes that have a thread.
    lanes: u64,
}

/// One thread's means of running workgroups. It keeps its buffers from one to the next.
#[derive(Default)]
pub struct Runner {
    members: Vec<Member>,
    buffers: Buffers,
}

impl Runner {
    /// Runs the given workgroups of a dispatch, one after another, until the host cancels it.
    pub fn run(
        &mut self,
        dispatch: &Dispatch,
        host: &dyn Host,
        workgroups: impl Iterator<Item = u64>,
    ) -> Result<Counts, Box<Fault>> {
        let lanes = dispatch.kernel.lanes(dispatch.code.isa);
        let most_waves = (dispatch.workgroup.iter().product::<u32>() as usize).div_ceil(lanes);
        if self.members.len() < most_waves {
            let member = || Member { state: State::Ended, wave: Wave::new(), twin: Twin::default(), lanes: 0 };
            self.members.resize_with(most_waves, member);
        }
        let mut memory = Memory::new(host, dispatch, most_waves * lanes, &mut self.buffers);

        for index in workgroups.take_while(|_| !host.cancelled()) {
            let workgroup = coordinates(index, dispatch.counts());
            let size: [u32; 3] = from_fn(|axis| {
                dispatch.workgroup[axis].min(dispatch.grid[axis] - workgroup[axis] * dispatch.workgroup[axis])
            });
            let members = &mut self.members[..(size.iter().product::<u32>() as usize).div_ceil(lanes)];
            let outcome = run_workgroup(members, dispatch, (workgroup, size), &mut memory);

            let locate = |(wave, pc, cause): Finding| {
                let lane = cause.lane();
                let instruction = dispatch.code.instruction(pc).ok().map(|decoded| decoded.to_string());
                let thread = coordinates((wave * lanes + lane) as u64, size);
                Fault { cause, pc, instruction, workgroup, thread, wave, lane }
            };
            if let Some(checker) = &mut memory.checker {
                checker.synchronise();
                checker.findings.drain(..).for_each(|finding| host.finding(locate(finding)));
            }
            outcome.map_err(|finding| Box::new(locate(finding)))?;
        }
        Ok(memory.counts)
    }
}

fn run_workgroup(
    members: &mut [Member],
    dispatch: &Dispatch,
    place: ([u32; 3], [u32; 3]),
    memory: &mut Memory,
) -> Result<(), Finding> {
    memory.forget_contents();
    for (index, member) in members.iter_mut().enumerate() {
        start(&mut member.wave, index, dispatch, place, memory)
            .map_err(|_| (index, dispatch.kernel.entry, memory.take_fault()))?;
        (member.state, member.lanes) = (State::Ready, member.wave.exec());
        member.twin.end();
    }
    let mut next_poll = 0;
    loop {
        if memory.counts.instructions >= next_poll {
            next_poll = memory.counts.instructions + POLL;
            match members.iter().find(|member| member.state == State::Ready) {
                _ if memory.host.cancelled() => return Ok(()),
                Some(Member { wave, .. }) if memory.host.overdue() => {
                    return Err((wave.index, wave.pc, Cause::Overdue));
                }
                _ => {}
            }
        }
        for member in members.iter_mut().filter(|member| member.state == State::Ready) {
            let state = if dispatch.check {
                turn::<true>(member, dispatch, memory)
            } else {
                turn::<false>(member, dispatch, memory)
            };
            member.state = state.map_err(|(pc, cause)| (member.wave.index, pc, cause))?;
        }
        if members.iter().all(|member| member.state == State::Ended) {
            return Ok(());
        }
        // A barrier waits only for the waves that have not ended.
        if members.iter().all(|member| member.state != State::Ready) {
            if let Some(checker) = &mut memory.checker {
                checker.synchronise();
                absentee(members).into_iter().for_each(|finding| checker.add(finding));
            }
            members
                .iter_mut()
                .filter(|member| member.state != State::Ended)
                .for_each(|member| member.state = State::Ready);
        }
    }
}

/// A thread that is not at the barrier where the first waiting wave is.
fn absentee(members: &[Member]) -> Option<Finding> {
    let pc = members.iter().find_map(|member| if let State::AtBarrier(pc) = member.state { Some(pc) } else { None })?;
    members.iter().find_map(|member| {
        let absent = member.lanes & if member.state == State::AtBarrier(pc) { !member.wave.exec() } else { u64::MAX };
        (absent != 0).then(|| (member.wave.index, pc, Cause::Barrier(absent.trailing_zeros() as usize)))
    })
}

fn turn<const CHECK: bool>(
    member: &mut Member,
    dispatch: &Dispatch,
    memory: &mut Memory,
) -> Result<State, (u64, Cause)> {
    let wave = &mut *member.wave;
    let registers = dispatch.kernel.vector_registers(dispatch.code.isa);
    for count in 0..TURN {
        let block = dispatch.code.block(wave.pc).ok_or((wave.pc, Cause::Jump))?;
        if block.stores && count != 0 {
            break;
        }
        wave.pc = block.end;
        memory.counts.instructions += block.instructions;
        for op in &block.ops {
            match if CHECK { member.twin.step(wave, op, memory, registers) } else { (op.handler)(wave, op, memory) } {
                Ok(()) => {}
                Err(Stop::Yield) => return Ok(State::Ready),
                Err(Stop::Barrier) => return Ok(State::AtBarrier(op.pc)),
                Err(Stop::End) => return Ok(State::Ended),
                Err(Stop::Fault) => return Err((op.pc, memory.take_fault())),
            }
        }
        if let Some(cause) = &block.invalid {
            return Err((block.end, cause.clone()));
        }
        if block.stores {
            break;
        }
    }
    Ok(State::Ready)
}
