//! All that an emulated instruction's handler can reach outside its wave: memory, the host, and a place to leave a
//! fault.
//!
//! This is the one place where memory meets the *checker*, the optional mode that reports races, overruns and uses of
//! uninitialised data. Handlers make their accesses through a [`Context`], which passes each to the [`Checker`] if
//! there is one, and straight to [`Memory`] if not. Only the fast path in `load_store::direct` goes round this, and
//! only when there is no checker.

use super::op::{OpResult, Stop};
use crate::check::Checker;
use crate::fault::Cause;
use crate::host::Host;
use crate::memory::{AccessResult, LaneAddresses, LaneData, LaneUpdate, LocalBuffers, LocalSizes, Memory};
use crate::wave::Lanes;

/// The surroundings of one host thread's workgroups of one dispatch.
pub(crate) struct Context<'a> {
    pub host: &'a dyn Host,
    pub memory: Memory<'a>,
    pub checker: Option<Box<Checker>>,
    /// The cause of the latest [`Stop::Fault`].
    fault: Option<Cause>,
    /// What the host's clock said when it was last read.
    latest_time: u64,
}

impl<'a> Context<'a> {
    /// `check` turns the checker on.
    pub fn new(host: &'a dyn Host, sizes: LocalSizes, check: bool, buffers: &'a mut LocalBuffers) -> Self {
        Self {
            host,
            memory: Memory::new(host, sizes, check, buffers),
            checker: check.then(|| Checker::new(sizes)),
            fault: None,
            latest_time: 0,
        }
    }

    /// Records why the wave must stop, and returns the error for its handler to return.
    #[cold]
    pub fn fault(&mut self, cause: Cause) -> Stop {
        self.fault = Some(cause);
        Stop::Fault
    }

    /// The cause of the [`Stop::Fault`] that a handler has just returned.
    pub fn take_fault(&mut self) -> Cause {
        // `fault` always records a cause first, so the fallback only avoids a panic.
        self.fault.take().unwrap_or(Cause::Trap)
    }

    /// The host's clock. The checker *replays* each op on the wave's *twin*, a copy that sees every uninitialised bit
    /// inverted. The two must differ only where such bits matter, so the twin gets the time that the wave got.
    pub fn clock(&mut self) -> u64 {
        let is_twin = self.checker.as_ref().is_some_and(|checker| checker.is_replaying());
        if !is_twin {
            self.latest_time = self.host.clock();
        }
        self.latest_time
    }

    /// Loads `BYTES` bytes per lane.
    #[inline(always)]
    pub fn load<const BYTES: usize>(&mut self, lanes: &LaneAddresses, data: &mut LaneData) -> OpResult {
        let result = match &mut self.checker {
            Some(checker) => checker.load::<BYTES>(&mut self.memory, lanes, data),
            None => self.memory.load::<BYTES>(lanes, data),
        };
        self.stop_on_fault(result)
    }

    /// Stores `BYTES` bytes per lane.
    #[inline(always)]
    pub fn store<const BYTES: usize>(&mut self, lanes: &LaneAddresses, data: &LaneData) -> OpResult {
        let result = match &mut self.checker {
            Some(checker) => checker.store::<BYTES>(&mut self.memory, lanes, data),
            None => self.memory.store::<BYTES>(lanes, data),
        };
        self.stop_on_fault(result)
    }

    /// Atomically replaces each lane's 4 or 8 bytes, and returns what they held.
    #[inline(always)]
    pub fn update<const BYTES: usize>(
        &mut self,
        lanes: &LaneAddresses,
        update: LaneUpdate,
    ) -> Result<Lanes<u64>, Stop> {
        let result = match &mut self.checker {
            Some(checker) => checker.update::<BYTES>(&mut self.memory, lanes, update),
            None => self.memory.update::<BYTES>(lanes, update),
        };
        self.stop_on_fault(result)
    }

    /// Loads words for the wave as a whole.
    pub fn load_scalar(&mut self, address: u64, words: &mut [u32]) -> OpResult {
        let result = match &mut self.checker {
            Some(checker) => checker.load_scalar(&mut self.memory, address, words),
            // The dropped result says where the words came from, which only the checker needs.
            None => self.memory.load_scalar(address, words).map(|_| ()),
        };
        self.stop_on_fault(result)
    }

    #[inline(always)]
    fn stop_on_fault<T>(&mut self, result: AccessResult<T>) -> Result<T, Stop> {
        result.map_err(|cause| self.fault(*cause))
    }
}
