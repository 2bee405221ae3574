//! Makes an emulated wave's loads, stores and atomics in place of [`Memory`] while the *checker* is on: the optional
//! mode that reports races, overruns and uses of uninitialised data.
//!
//! Each has two passes. A wave's access is made, checked and logged. The wave may have a [twin](crate::twin): a copy
//! that sees every uninitialised bit inverted, so that the two differ where such bits matter. The twin's access is then
//! answered from the log, and changes only the *shadow*, whose bits are set where memory's bits are initialised.
//!
//! | | The wave | Its twin |
//! | --- | --- | --- |
//! | Load | Gets the value. | Gets the value with its uninitialised bits inverted. |
//! | Store | Writes the value, and marks it initialised. | Marks the bits in which it differs as uninitialised. |
//! | Atomic | Updates the value. | Does as for a load of the old value and a store of the new one. |
//!
//! An access covers 32 lanes, whose addresses and active mask are a `LaneAddresses`. A lane's value, and a mask of its
//! bits, are held in a `u128`.

use super::Checker;
use super::races::AccessKind;
use crate::fault::{Access, Cause, Sink};
use crate::host::SHARED_APERTURE;
use crate::memory::{
    APERTURE_OFFSET, AccessResult, LaneAddresses, LaneData, LaneUpdate, Location, Memory, lane_bytes, set_lane_bytes,
    transpose,
};
use crate::wave::{LANES, Lanes, lanes_where, per_lane, set_bits};

/// A mask of a value's low `bytes` bytes.
#[inline(always)]
fn low_bytes_mask(bytes: usize) -> u128 {
    u128::MAX.checked_shr(128 - 8 * bytes as u32).unwrap_or(0)
}

/// One lane's value. `data` has up to four words for each lane, indexed by word and then by lane.
#[inline(always)]
fn lane_value(data: &LaneData, lane: usize) -> u128 {
    u128::from_le_bytes(lane_bytes(data, lane))
}

#[inline(always)]
fn value_at<const BYTES: usize>(location: Location) -> u128 {
    u128::from_le_bytes(location.read::<BYTES>())
}

/// A mask of the bits at a location that nothing has initialised. Memory without a shadow has none. A location's
/// `existing_bytes` may be fewer than `BYTES`; the rest read as zero and ignore writes.
#[inline(always)]
fn uninitialised_bits<const BYTES: usize>(location: Location) -> u128 {
    match location.shadow() {
        Some(shadow) => !value_at::<BYTES>(shadow) & low_bytes_mask(location.existing_bytes().min(BYTES)),
        None => 0,
    }
}

impl Checker {
    /// Loads `BYTES` bytes per lane.
    #[inline(never)]
    pub fn load<const BYTES: usize>(
        &mut self,
        memory: &mut Memory,
        lanes: &LaneAddresses,
        data: &mut LaneData,
    ) -> AccessResult {
        let words = BYTES.div_ceil(4);
        if self.is_replaying() {
            let logged = self.replay_access(&lanes.addresses, lanes.mask, lanes.first_lane);
            data[..words].copy_from_slice(&logged.data[..words]);
            return Ok(());
        }

        memory.counts.bytes_read += lanes.global_bytes(BYTES);
        // Each lane's bytes. `transpose` later rearranges them by word, into `data`.
        let mut rows = [[0; 16]; LANES];
        let mut uninitialised_lanes = 0u32;
        // Each lane's uninitialised bits. It is filled with zeros only once some lane has any.
        let mut uninitialised: Option<LaneData> = None;
        let mut previous_address = u64::MAX;
        // Visits each active lane's location, or fails with a fault. The boolean says whether the access writes.
        memory.for_each_lane(
            lanes,
            BYTES,
            false,
            #[inline(always)]
            |lane, location| {
                rows[lane] = location.read::<BYTES>();
                let bits = uninitialised_bits::<BYTES>(location);
                if bits != 0 {
                    uninitialised_lanes |= 1 << lane;
                    set_lane_bytes::<BYTES>(uninitialised.get_or_insert([[0; LANES]; 4]), lane, bits.to_le_bytes());
                }
                // Neighbouring lanes often read one address, which needs checking only once.
                if lanes.addresses[lane] != previous_address {
                    previous_address = lanes.addresses[lane];
                    self.check_lane::<BYTES>(lanes, lane, location, AccessKind::Read);
                }
            },
        )?;
        transpose::<BYTES>(&rows, data);

        if let Some(uninitialised) = &uninitialised
            && let Some(lane) = set_bits(uninitialised_lanes.into()).next()
        {
            let first_byte = lane_value(uninitialised, lane).trailing_zeros() / 8;
            self.note_uninitialised_load(lanes.addresses[lane] + u64::from(first_byte));
        }
        let twin_data = self.log_access(&lanes.addresses, lanes.mask);
        for word in 0..words {
            twin_data[word] = match &uninitialised {
                Some(uninitialised) => per_lane(|lane| data[word][lane] ^ uninitialised[word][lane]),
                None => data[word],
            };
        }
        Ok(())
    }

    /// Stores `BYTES` bytes per lane.
    #[inline(never)]
    pub fn store<const BYTES: usize>(
        &mut self,
        memory: &mut Memory,
        lanes: &LaneAddresses,
        data: &LaneData,
    ) -> AccessResult {
        if self.is_replaying() {
            return self.replay_store::<BYTES>(memory, lanes, data);
        }

        let words = BYTES.div_ceil(4);
        memory.counts.bytes_written += lanes.global_bytes(BYTES);
        self.log_access(&lanes.addresses, lanes.mask)[..words].copy_from_slice(&data[..words]);
        let value = |lane: usize| lane_value(data, lane) & low_bytes_mask(BYTES);
        memory.for_each_lane(
            lanes,
            BYTES,
            true,
            #[inline(always)]
            |lane, location| {
                // Global memory is below `SHARED_APERTURE`. Races are not looked for there, so its old value need not
                // be read.
                let is_global = lanes.addresses[lane] < SHARED_APERTURE;
                // Storing the value that is there already cannot race, as no order of the accesses could change the
                // result.
                let is_rewrite = !is_global
                    && value_at::<BYTES>(location) == value(lane)
                    && uninitialised_bits::<BYTES>(location) == 0;
                let kind = if is_rewrite { AccessKind::Rewrite } else { AccessKind::Write };
                self.check_lane::<BYTES>(lanes, lane, location, kind);

                // The shadow comes first, so that no other thread sees the value without it.
                self.set_uninitialised_bits::<BYTES>(location, 0, || lanes.access(lane, BYTES, true));
                location.write::<BYTES>(value(lane).to_le_bytes());
            },
        )?;

        // A lane whose value is not in shared memory has lost to another lane of this very instruction.
        // Clearing an address's offset bits leaves the start of its aperture, the range of one kind of memory.
        let is_shared = |lane: usize| lanes.addresses[lane] & !APERTURE_OFFSET == SHARED_APERTURE;
        let shared_lanes = LaneAddresses { mask: lanes.mask & lanes_where(is_shared), ..*lanes };
        memory.for_each_lane(&shared_lanes, BYTES, true, |lane, location| {
            if location.existing_bytes() == BYTES && value_at::<BYTES>(location) != value(lane) {
                self.report_overwritten_store(lanes.access(lane, BYTES, true));
            }
        })
    }

    /// Marks as uninitialised the bits in which the twin's `data` differs from what the wave has stored.
    #[inline(always)]
    fn replay_store<const BYTES: usize>(
        &mut self,
        memory: &mut Memory,
        lanes: &LaneAddresses,
        data: &LaneData,
    ) -> AccessResult {
        let words = BYTES.div_ceil(4);
        let logged = self.replay_access(&lanes.addresses, lanes.mask, lanes.first_lane);
        let differences: LaneData =
            std::array::from_fn(|word| per_lane(|lane| logged.data[word][lane] ^ data[word][lane]));
        let differing_lanes = lanes_where(|lane| differences[..words].iter().any(|word| word[lane] != 0));

        let lanes = LaneAddresses { addresses: logged.addresses, mask: logged.mask & differing_lanes, ..*lanes };
        memory.for_each_lane(&lanes, BYTES, true, |lane, location| {
            let bits = lane_value(&differences, lane);
            self.set_uninitialised_bits::<BYTES>(location, bits, || lanes.access(lane, BYTES, true));
        })
    }

    /// Atomically replaces each lane's 4 or 8 bytes, and returns what they held.
    pub fn update<const BYTES: usize>(
        &mut self,
        memory: &mut Memory,
        lanes: &LaneAddresses,
        update: LaneUpdate,
    ) -> AccessResult<Lanes<u64>> {
        if self.is_replaying() {
            return self.replay_update::<BYTES>(memory, lanes, update);
        }

        let old = memory.update::<BYTES>(lanes, update)?;
        let new = per_lane(|lane| update(lane, old[lane]));
        let low_words = |values: &Lanes<u64>| values.map(|value| value as u32);
        let high_words = |values: &Lanes<u64>| values.map(|value| (value >> 32) as u32);
        *self.log_access(&lanes.addresses, lanes.mask) =
            [low_words(&old), high_words(&old), low_words(&new), high_words(&new)];

        let kind = if self.is_compare_and_swap { AccessKind::CompareAndSwap } else { AccessKind::Atomic };
        memory.for_each_lane(lanes, BYTES, true, |lane, location| {
            if uninitialised_bits::<BYTES>(location) != 0 {
                self.note_uninitialised_load(lanes.addresses[lane]);
            }
            self.check_lane::<BYTES>(lanes, lane, location, kind);
        })?;
        Ok(old)
    }

    /// The twin's atomic. The shadow is read only in this pass, lane by lane, since several lanes may change one
    /// address.
    fn replay_update<const BYTES: usize>(
        &mut self,
        memory: &mut Memory,
        lanes: &LaneAddresses,
        update: LaneUpdate,
    ) -> AccessResult<Lanes<u64>> {
        let logged = *self.replay_access(&lanes.addresses, lanes.mask, lanes.first_lane);
        let lanes = LaneAddresses { addresses: logged.addresses, mask: logged.mask, ..*lanes };
        let mut twin_old = [0; LANES];
        memory.for_each_lane(&lanes, BYTES, true, |lane, location| {
            // `update` logged the wave's old value in the low 64 bits, and its new value in the high 64.
            let old_and_new = lane_value(&logged.data, lane);
            let wave_old = old_and_new as u64;
            let wave_new = (old_and_new >> 64) as u64;

            let uninitialised_before = uninitialised_bits::<BYTES>(location);
            twin_old[lane] = wave_old ^ uninitialised_before as u64;
            let twin_new = update(lane, twin_old[lane]);
            let uninitialised_after = u128::from(twin_new ^ wave_new) & low_bytes_mask(BYTES);
            if uninitialised_after != uninitialised_before {
                self.set_uninitialised_bits::<BYTES>(location, uninitialised_after, || lanes.access(lane, BYTES, true));
            }
        })?;
        Ok(twin_old)
    }

    /// Loads up to 16 words for the wave as a whole. The log keeps them where lanes' first words would be.
    ///
    /// Compilers widen scalar loads freely, so bytes past an allocation's end are no finding. They count as
    /// uninitialised, and so are reported only if they are used.
    pub fn load_scalar(&mut self, memory: &mut Memory, address: u64, words: &mut [u32]) -> AccessResult {
        let addresses = [address; LANES];
        if self.is_replaying() {
            // A scalar load is logged as an access by lane 0 alone: the mask is 1, and the first lane is 0.
            let logged = self.replay_access(&addresses, 1, 0);
            words.copy_from_slice(&logged.data[0][..words.len()]);
            return Ok(());
        }

        let location = memory.load_scalar(address, words)?;
        let mut initialised = [0; 16];
        match location.shadow() {
            Some(shadow) => shadow.read_words(&mut initialised),
            None => {
                for (word, bits) in initialised.iter_mut().enumerate() {
                    let existing_bytes = location.existing_bytes().saturating_sub(4 * word).min(4);
                    *bits = low_bytes_mask(existing_bytes) as u32;
                }
            }
        }
        if initialised[..words.len()].iter().any(|&bits| bits != u32::MAX) {
            self.note_uninitialised_load(address);
        }

        let twin_words = &mut self.log_access(&addresses, 1)[0];
        for (index, word) in words.iter().enumerate() {
            // The twin gets the word with its uninitialised bits inverted.
            twin_words[index] = word ^ !initialised[index];
        }
        Ok(())
    }

    /// Checks one lane's access: in shared memory for overruns and races, and in global memory for a load that runs
    /// over the end of its allocation.
    #[inline(always)]
    fn check_lane<const BYTES: usize>(
        &mut self,
        lanes: &LaneAddresses,
        lane: usize,
        location: Location,
        kind: AccessKind,
    ) {
        let access = || lanes.access(lane, BYTES, kind != AccessKind::Read);
        let address = lanes.addresses[lane];
        // For an address in shared memory, the XOR clears the high bit that marks it so. Any other keeps a high bit.
        let shared_offset = address ^ SHARED_APERTURE;
        if shared_offset <= APERTURE_OFFSET {
            self.check_shared_access::<BYTES>(shared_offset as usize, kind, access);
        } else if location.existing_bytes() < BYTES && !lanes.is_clipped(lane) && address < SHARED_APERTURE {
            // A clipped lane was cut short on purpose, by the bounds in a buffer descriptor, and is no finding.
            self.report(Cause::Straddle(access()));
        }
    }

    /// Records that just these `bits` of a location are uninitialised. Memory without a shadow is the host's, so any
    /// such bits are reported at once. `access` describes the store, for that report.
    #[inline(always)]
    fn set_uninitialised_bits<const BYTES: usize>(
        &mut self,
        location: Location,
        bits: u128,
        access: impl Fn() -> Access,
    ) {
        if let Some(shadow) = location.shadow() {
            shadow.write::<BYTES>((!bits).to_le_bytes());
        } else if bits & low_bytes_mask(location.existing_bytes()) != 0 {
            self.report_uninitialised(Sink::Host, access().lane);
        }
    }
}
