//! The interpreter's checker, which finds what is wrong with a GPU kernel that nevertheless runs: races, overruns and
//! uses of uninitialised data.
//!
//! With the checker on, every memory access goes through a [`Checker`], which makes it in
//! [`Memory`](crate::memory::Memory) and records [`Finding`]s. `accesses` holds those loads, stores and atomics, and
//! `races` remembers which waves have used each byte of shared memory.
//!
//! Uninitialised data is followed by a [twin](crate::twin): a copy of the wave that runs each *op* (an instruction, or
//! one step of it) after the wave does, but sees every uninitialised bit inverted. Wherever the two differ, a value
//! depends on uninitialised data. Memory must be accessed only once, so an op has two passes, joined by a log:
//!
//! ```text
//! begin_op       the wave runs the op: each access is made, and logged
//! begin_replay   the twin runs the op: each access is answered from the log, and compared with it
//! end_replay
//! ```

mod accesses;
mod races;

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};

use crate::fault::{Access, Cause, Origin, Rival, Sink};
use crate::host::SHARED_APERTURE;
use crate::memory::{LaneData, LocalSizes};
use crate::wave::{LANES, Lanes};
use races::{AccessKind, RaceDetector};

/// The most accesses that one op makes: two addresses for each *half* (32 lanes) of a 64-lane wave.
const LOG_LEN: usize = 4;

/// Something wrong, and the wave and the instruction that did it.
pub(crate) struct Finding {
    /// The wave's index in its workgroup.
    pub wave: usize,
    pub pc: u64,
    pub cause: Cause,
}

/// One access by one half of a wave.
#[derive(Clone, Copy)]
struct LoggedAccess {
    addresses: Lanes<u64>,
    /// A bit for each lane that took part.
    mask: u32,
    /// For a load, what the twin is to get. For a store, what the wave stored. For an atomic, two words of the old
    /// value and then two of the new value.
    data: LaneData,
}

/// Who is running the current op.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Wave,
    Twin,
    /// A twin that was copied after the wave ran this op. The op may have overwritten the registers that held its
    /// addresses, so this twin's addresses mean nothing.
    NewTwin,
}

/// The checker's state for one host thread's workgroups of one dispatch.
pub(crate) struct Checker {
    /// The index of the running wave.
    wave: usize,
    /// The address of the running instruction.
    pc: u64,
    is_compare_and_swap: bool,
    pass: Pass,
    /// The wave's accesses in the current op.
    log: [LoggedAccess; LOG_LEN],
    /// How many accesses the current pass has made.
    accesses_made: usize,
    /// The running wave's latest load of uninitialised data, while its twin is alive.
    origin: Option<Origin>,
    /// In this op, the twin has taken another branch or address than its wave.
    twin_diverged: bool,
    declared_shared_bytes: usize,
    races: RaceDetector,
    /// The findings that have not been taken yet.
    findings: Vec<Finding>,
    /// The instruction and the kind of every finding so far.
    reported: HashSet<(u64, Discriminant<Cause>)>,
}

impl Checker {
    pub fn new(sizes: LocalSizes) -> Box<Self> {
        Box::new(Self {
            wave: 0,
            pc: 0,
            is_compare_and_swap: false,
            pass: Pass::Wave,
            log: [LoggedAccess { addresses: [0; LANES], mask: 0, data: [[0; LANES]; 4] }; LOG_LEN],
            accesses_made: 0,
            origin: None,
            twin_diverged: false,
            declared_shared_bytes: sizes.shared_bytes,
            races: RaceDetector::new(sizes.allocated_shared_bytes()),
            findings: Vec::new(),
            reported: HashSet::new(),
        })
    }

    /// Starts a wave's pass over an op. `origin` is that wave's latest load of uninitialised data, if its twin is
    /// alive.
    #[inline]
    pub fn begin_op(&mut self, wave: usize, pc: u64, origin: Option<Origin>, is_compare_and_swap: bool) {
        self.wave = wave;
        self.pc = pc;
        self.origin = origin;
        self.is_compare_and_swap = is_compare_and_swap;
        self.accesses_made = 0;
    }

    /// Whether the wave has loaded uninitialised data, in this op or an earlier one, so that its twin must run.
    #[inline]
    pub fn needs_twin(&self) -> bool {
        self.origin.is_some()
    }

    /// Starts the twin's pass over the op that the wave has just run.
    #[inline]
    pub fn begin_replay(&mut self, is_new_twin: bool) {
        self.pass = if is_new_twin { Pass::NewTwin } else { Pass::Twin };
        self.accesses_made = 0;
        self.twin_diverged = false;
    }

    /// Ends the twin's pass. Returns the wave's latest load of uninitialised data, or `None` if the twin has diverged
    /// and must stop: one report is enough for all that would follow from it.
    #[inline]
    pub fn end_replay(&mut self) -> Option<Origin> {
        self.pass = Pass::Wave;
        if self.twin_diverged { None } else { self.origin }
    }

    /// Whether a twin is running.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.pass != Pass::Wave
    }

    /// Records a finding, unless its instruction has one of that kind already.
    #[cold]
    pub fn add(&mut self, finding: Finding) {
        if self.reported.insert((finding.pc, discriminant(&finding.cause))) {
            self.findings.push(finding);
        }
    }

    /// Removes the findings recorded so far, and returns them.
    pub fn take_findings(&mut self) -> impl Iterator<Item = Finding> {
        self.findings.drain(..)
    }

    /// To be called when all waves have met at a barrier, or ended. No later access can race with an earlier one.
    pub fn synchronise(&mut self) {
        for finding in self.races.synchronise() {
            self.add(finding);
        }
    }

    /// Reports that uninitialised data has reached `sink`, in this lane of the running wave.
    #[cold]
    pub fn report_uninitialised(&mut self, sink: Sink, lane: usize) {
        // After another branch or address the twin no longer follows its wave. After a store to the host it still does.
        self.twin_diverged |= sink != Sink::Host;
        if let Some(origin) = self.origin {
            self.report(Cause::Uninitialised { sink, origin, lane });
        }
    }

    /// Records a finding against the running wave and instruction.
    fn report(&mut self, cause: Cause) {
        self.add(Finding { wave: self.wave, pc: self.pc, cause });
    }

    fn note_uninitialised_load(&mut self, address: u64) {
        self.origin = Some(Origin { address, pc: self.pc });
    }

    /// Logs an access of the wave's, and returns the entry's data for the caller to fill in.
    #[inline(always)]
    fn log_access(&mut self, addresses: &Lanes<u64>, mask: u32) -> &mut LaneData {
        let entry = &mut self.log[self.accesses_made % LOG_LEN];
        self.accesses_made += 1;
        entry.addresses = *addresses;
        entry.mask = mask;
        &mut entry.data
    }

    /// Returns what the wave logged for the access that its twin is making. If the twin's lanes or addresses are not
    /// the wave's, they depend on uninitialised data, and that is reported.
    #[inline(always)]
    fn replay_access(&mut self, addresses: &Lanes<u64>, mask: u32, first_lane: usize) -> &LoggedAccess {
        let index = self.accesses_made % LOG_LEN;
        self.accesses_made += 1;

        let logged = &self.log[index];
        if self.pass == Pass::Twin && (logged.mask != mask || logged.addresses != *addresses) {
            let differs = |&lane: &usize| {
                let only_one_accesses = ((logged.mask ^ mask) >> lane) & 1 != 0;
                let has_moved = (mask >> lane) & 1 != 0 && logged.addresses[lane] != addresses[lane];
                only_one_accesses || has_moved
            };
            if let Some(lane) = (0..LANES).find(differs) {
                self.report_uninitialised(Sink::Address, first_lane + lane);
            }
        }
        &self.log[index]
    }

    /// Checks one lane's access to shared memory for overruns and races. `access` describes it, for a report.
    #[inline(always)]
    fn check_shared_access<const BYTES: usize>(
        &mut self,
        offset: usize,
        kind: AccessKind,
        access: impl Fn() -> Access,
    ) {
        if offset + BYTES > self.declared_shared_bytes {
            return self.report(Cause::SharedRange(as_shared_offset(access()), self.declared_shared_bytes));
        }
        if let Some(rival) = self.races.record::<BYTES>(self.wave, offset, kind) {
            let cause = Cause::Race(as_shared_offset(access()), rival);
            let finding = Finding { wave: self.wave, pc: self.pc, cause };
            // A plain read that races with an atomic is held back, since it may be the start of a compare-and-swap
            // loop.
            if let Some(finding) = self.races.defer_if_excusable(offset, finding) {
                self.add(finding);
            }
        }
    }

    /// Reports a store to shared memory that another lane of the same instruction has overwritten.
    fn report_overwritten_store(&mut self, access: Access) {
        self.report(Cause::Race(as_shared_offset(access), Rival::Neighbour));
    }
}

/// Replaces the flat address of an access to shared memory with its offset there, as reports give it.
fn as_shared_offset(access: Access) -> Access {
    Access { address: access.address - SHARED_APERTURE, ..access }
}
