//! The checker: finds what is wrong with a kernel that nevertheless runs.
//!
//! Uninitialised data is followed by a twin. When a wave first loads some, it is copied, and from then
//! on the copy runs each step too, but sees every uninitialised bit inverted. Wherever the two differ, a
//! value depends on uninitialised data, so no operation needs a rule of its own.

mod races;
mod twin;

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};

pub(crate) use races::Use;
pub(crate) use twin::Twin;

use crate::fault::{Access, Cause, Origin, Sink};
use crate::host::SHARED_APERTURE;
use crate::wave::{LANES, Lanes};
use races::Races;

/// One access by one half of a wave.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub addresses: Lanes<u64>,
    pub mask: u32,
    /// What the twin loads; what the wave stored; or an atomic's old and new values.
    pub data: [Lanes; 4],
}

/// Something wrong, and the wave and the instruction that did it.
pub(crate) type Finding = (usize, u64, Cause);

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Wave,
    Twin,
    /// The twin was copied after the wave's step, which may have overwritten the addresses.
    NewTwin,
}

pub(crate) struct Checker {
    /// Who is running.
    wave: usize,
    pc: u64,
    /// The step is a compare-and-swap.
    pub swaps: bool,
    pass: Pass,
    /// The accesses of the current step: two halves, of two addresses each.
    log: [Entry; 4],
    next: usize,
    /// The running wave's latest load of uninitialised data, while its twin is alive.
    origin: Option<Origin>,
    /// The twin has gone another way than its wave.
    parted: bool,
    declared_shared: usize,
    races: Races,
    pub findings: Vec<Finding>,
    seen: HashSet<(u64, Discriminant<Cause>)>,
}

impl Checker {
    pub fn new(declared_shared: usize, allocated_shared: usize) -> Box<Self> {
        Box::new(Self {
            wave: 0,
            pc: 0,
            swaps: false,
            pass: Pass::Wave,
            log: [Entry { addresses: [0; LANES], mask: 0, data: [[0; LANES]; 4] }; 4],
            next: 0,
            origin: None,
            parted: false,
            declared_shared,
            races: Races::new(allocated_shared),
            findings: Vec::new(),
            seen: HashSet::new(),
        })
    }

    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.pass != Pass::Wave
    }

    /// Records a finding, once for each instruction and kind.
    #[cold]
    pub fn add(&mut self, finding: Finding) {
        if self.seen.insert((finding.1, discriminant(&finding.2))) {
            self.findings.push(finding);
        }
    }

    pub fn find(&mut self, cause: Cause) {
        self.add((self.wave, self.pc, cause));
    }

    pub fn loaded_unknown(&mut self, address: u64) {
        self.origin = Some(Origin { address, pc: self.pc });
    }

    #[cold]
    pub fn uninitialised(&mut self, sink: Sink, lane: usize) {
        self.parted |= sink != Sink::Host;
        if let Some(origin) = self.origin {
            self.find(Cause::Uninitialised { sink, origin, lane });
        }
    }

    /// The next entry of the log, for its data to be filled in.
    #[inline(always)]
    pub fn log(&mut self, addresses: &Lanes<u64>, mask: u32) -> &mut Entry {
        self.next += 1;
        let entry = &mut self.log[(self.next - 1) % 4];
        (entry.addresses, entry.mask) = (*addresses, mask);
        entry
    }

    /// What the wave logged for the access that its twin now makes.
    #[inline(always)]
    pub fn replay(&mut self, addresses: &Lanes<u64>, mask: u32, first_lane: usize) -> &Entry {
        self.next += 1;
        let entry = &self.log[(self.next - 1) % 4];
        if self.pass == Pass::Twin && (entry.mask != mask || entry.addresses != *addresses) {
            let moved = |lane: usize| mask >> lane & 1 != 0 && entry.addresses[lane] != addresses[lane];
            if let Some(lane) = (0..LANES).find(|&lane| (entry.mask ^ mask) >> lane & 1 != 0 || moved(lane)) {
                self.uninitialised(Sink::Address, first_lane + lane);
            }
        }
        &self.log[(self.next - 1) % 4]
    }

    /// Follows one lane's access to shared memory.
    #[inline(always)]
    pub fn shared<const BYTES: usize>(&mut self, offset: usize, how: Use, access: impl Fn() -> Access) {
        if offset + BYTES > self.declared_shared {
            return self.find(Cause::SharedRange(in_shared(access()), self.declared_shared));
        }
        if let Some(rival) = self.races.access::<BYTES>(self.wave, offset, how) {
            let finding = (self.wave, self.pc, Cause::Race(in_shared(access()), rival));
            if let Some(finding) = self.races.unless_excusable(offset, finding) {
                self.add(finding);
            }
        }
    }

    pub fn lost_to_neighbour(&mut self, access: Access) {
        self.find(Cause::Race(in_shared(access), crate::fault::Rival::Neighbour));
    }

    /// All waves have met at a barrier, or ended.
    pub fn synchronise(&mut self) {
        for finding in self.races.synchronise() {
            self.add(finding);
        }
    }
}

fn in_shared(access: Access) -> Access {
    Access { address: access.address - SHARED_APERTURE, ..access }
}
