//! Runs the moves and programs that write some values, in as few launches as they allow.

use redroc::Result;
use redroc::hip::DeviceAddress;
use redroc_ops::__batch::{CopyBatch, RowCopy};
use redroc_ops::__fused::{MAX_JOBS, Program, jobs};
use smallvec::{SmallVec, smallvec};

use super::{Outcome, Outcomes, RoomMemory, Runner, Written, address_of, layout_of};
use crate::graph::Graph;
use crate::rules::writes::{Memory, Move, Write};
use crate::strided::Cuts;
use crate::{Kind, Operand, Operation};

impl Runner {
    pub(super) fn run_writes(&mut self, graph: &Graph, writes: &[Write]) -> Result<Outcomes> {
        // All memory is allocated before anything is changed in place.
        let mut outcomes = Outcomes::new();
        for write in writes {
            outcomes.push(self.outcome_of(graph, write)?);
        }
        for chain in writes.iter().flat_map(|write| &write.jobs) {
            self.add_new_values(graph, chain, &mut outcomes)?;
        }

        let mut programs = SmallVec::<[Program; MAX_JOBS]>::new();
        for (write, outcome) in writes.iter().zip(&outcomes) {
            let target = outcome.address(graph);
            self.run_moves(graph, &write.moves, target)?;
            programs.extend(
                write.jobs.iter().map(|chain| chain.program(|place| address_of(place, graph, &outcomes, target))),
            );
        }
        if !programs.is_empty() {
            // SAFETY: the programs read views of stored values. Each writes its own part of memory that no other value
            // can see.
            unsafe { self.launch(jobs(&programs)) }?;
        }
        Ok(outcomes)
    }

    fn outcome_of(&self, graph: &Graph, write: &Write) -> Result<Outcome> {
        let written = match write.memory {
            Memory::New => Written::New(self.spare_or_new(graph, graph[write.value].bytes)?),
            Memory::TakenFrom(base) => Written::Over(base),
            Memory::Room(Some(id), room, dtype) => Written::InRoom { memory: RoomMemory::Existing(id), room, dtype },
            Memory::Room(None, room, dtype) => Written::InRoom {
                memory: RoomMemory::New(self.launcher.alloc(room.rows * room.pitch_bytes)?),
                room,
                dtype,
            },
        };
        Ok(Outcome { value: write.value, written, growth: write.growth })
    }

    /// Makes the moves in order. Where there are many, the small and aligned ones share launches.
    fn run_moves(&mut self, graph: &Graph, moves: &[Move], target: DeviceAddress) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        self.launcher.wait_until_sent()?;
        let mut batch = CopyBatch::default();
        for Move { source, target: place } in moves {
            let mut cuts = Cuts::new(place.len());
            cuts.add_those_of(place);
            cuts.add_those_of(&source.strided);
            let shape = cuts.shape();
            let operand = |address, strides: Option<_>| -> Result<Operand> {
                let strides: crate::strided::PerAxis = strides.expect("the rule has checked that one shape fits both");
                Ok(Operand { address, dtype: source.dtype, layout: layout_of(&shape, &strides)? })
            };
            let from = operand(graph.address_of(source), source.strided.strides_over(&shape))?;
            let to = operand(DeviceAddress(target.0 + place.offset * source.dtype.size()), place.strides_over(&shape))?;

            // Only a concatenation has over two moves, and those do not overlap, so their order is free.
            match row_copy(&from, &to).filter(|_| moves.len() > 2) {
                Some(copy) => {
                    while !batch.add(copy) {
                        // SAFETY: each copy reads a view of a stored value, and writes within the target.
                        unsafe { batch.launch(&self.stream) }?;
                    }
                }
                // SAFETY: as above.
                None => unsafe { self.run_now(&Operation { kind: Kind::Copy, inputs: smallvec![from], output: to }) }?,
            }
        }
        // SAFETY: as above.
        if batch.is_empty() { Ok(()) } else { unsafe { batch.launch(&self.stream) } }
    }
}

/// The copy in the form that can share a launch, if it is of small, aligned rows.
fn row_copy(from: &Operand, to: &Operand) -> Option<RowCopy> {
    let size = from.dtype.size();
    let (rows, columns) = match *from.layout.shape() {
        [columns] => (1, columns),
        [rows, columns] => (rows, columns),
        _ => return None,
    };
    let side = |operand: &Operand| match *operand.layout.strides() {
        [1] => Some((operand.address, columns * size)),
        [pitch, 1] => Some((operand.address, pitch as usize * size)),
        _ => None,
    };
    RowCopy::new(side(from)?, side(to)?, rows, columns * size)
}
