//! Memory accesses under the checker. A wave's access is made and logged; its twin's is answered from the log.

use super::space::{Memory, Place};
use super::targets::{Data, Targets, bytes_of, lanes_where, set_bytes, transpose};
use crate::check::{Checker, Use};
use crate::exec::{Step, Stop};
use crate::fault::{Access, Cause, Sink};
use crate::host::SHARED_APERTURE;
use crate::wave::{LANES, Lanes, each, set_bits};

/// A mask of the first `bytes` bytes.
#[inline(always)]
fn first(bytes: usize) -> u128 {
    u128::MAX.checked_shr(128 - 8 * bytes as u32).unwrap_or(0)
}

/// The bits of a place that nothing has initialised.
#[inline(always)]
fn unknown<const BYTES: usize>(place: Place) -> u128 {
    place.shadow().map_or(0, |shadow| !u128::from_le_bytes(shadow.read::<BYTES>()) & first(place.valid.min(BYTES)))
}

/// Records which bits of a place are unknown. Memory with no shadow is the host's.
#[inline(always)]
fn mark<const BYTES: usize>(checker: &mut Checker, place: Place, unknown: u128, access: impl Fn() -> Access) {
    match place.shadow() {
        Some(shadow) => shadow.write::<BYTES>((!unknown).to_le_bytes()),
        None if unknown & first(place.valid) != 0 => checker.uninitialised(Sink::Host, access().lane),
        None => {}
    }
}

/// Applies the rules for shared memory, and for loads that run over an end.
#[inline(always)]
fn watch<const BYTES: usize>(checker: &mut Checker, lanes: &Targets, lane: usize, place: Place, how: Use) {
    let access = || lanes.access(lane, BYTES, how != Use::Read);
    match lanes.addresses[lane] ^ SHARED_APERTURE {
        offset @ ..=0xffff_ffff => checker.shared::<BYTES>(offset as usize, how, access),
        _ if place.valid < BYTES && lanes.clipped >> lane & 1 == 0 && lanes.addresses[lane] < SHARED_APERTURE => {
            checker.find(Cause::Straddle(access()))
        }
        _ => {}
    }
}

impl Memory<'_> {
    #[inline(always)]
    fn with_checker<R: Default>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Checker) -> Result<R, Stop>,
    ) -> Result<R, Stop> {
        let Some(mut checker) = self.checker.take() else { return Ok(R::default()) };
        let outcome = work(self, &mut checker);
        self.checker = Some(checker);
        outcome
    }

    #[inline(never)]
    pub(super) fn load_checked<const BYTES: usize>(&mut self, lanes: &Targets, data: &mut Data) -> Step {
        let words = BYTES.div_ceil(4);
        self.with_checker(|memory, checker| {
            if checker.is_replaying() {
                let logged = &checker.replay(&lanes.addresses, lanes.mask, lanes.first_lane).data;
                data[..words].copy_from_slice(&logged[..words]);
                return Ok(());
            }
            memory.counts.bytes_read += lanes.global_bytes(BYTES);
            let mut rows = [[0; 16]; LANES];
            let mut poisoned = 0u32;
            let mut latest = u64::MAX;
            let mut unknowns: Option<Data> = None;
            memory.each_lane(
                lanes,
                BYTES,
                false,
                #[inline(always)]
                |lane, place| {
                    rows[lane] = place.read::<BYTES>();
                    let unknown = unknown::<BYTES>(place);
                    if unknown != 0 {
                        poisoned |= 1 << lane;
                        set_bytes::<BYTES>(unknowns.get_or_insert([[0; LANES]; 4]), lane, unknown.to_le_bytes());
                    }
                    // Lanes side by side often read one place.
                    if std::mem::replace(&mut latest, lanes.addresses[lane]) != lanes.addresses[lane] {
                        watch::<BYTES>(checker, lanes, lane, place, Use::Read);
                    }
                },
            )?;
            transpose::<BYTES>(&rows, data);
            if let Some(lane) = set_bits(poisoned.into()).next() {
                let bits = unknowns.as_ref().map_or(0, |unknowns| u128::from_le_bytes(bytes_of(unknowns, lane)));
                checker.loaded_unknown(lanes.addresses[lane] + u64::from(bits.trailing_zeros() / 8));
            }
            let logged = &mut checker.log(&lanes.addresses, lanes.mask).data;
            for word in 0..words {
                logged[word] = unknowns
                    .as_ref()
                    .map_or(data[word], |unknowns| each(|lane| data[word][lane] ^ unknowns[word][lane]));
            }
            Ok(())
        })
    }

    #[inline(never)]
    pub(super) fn store_checked<const BYTES: usize>(&mut self, lanes: &Targets, data: &Data) -> Step {
        let words = BYTES.div_ceil(4);
        self.with_checker(|memory, checker| {
            if checker.is_replaying() {
                let entry = checker.replay(&lanes.addresses, lanes.mask, lanes.first_lane);
                let differences: Data =
                    std::array::from_fn(|word| each(|lane| entry.data[word][lane] ^ data[word][lane]));
                let differing = lanes_where(|lane| differences[..words].iter().any(|word| word[lane] != 0));
                let lanes = Targets { addresses: entry.addresses, mask: entry.mask & differing, ..*lanes };
                return memory.each_lane(&lanes, BYTES, true, |lane, place| {
                    let unknown = u128::from_le_bytes(bytes_of(&differences, lane));
                    mark::<BYTES>(checker, place, unknown, || lanes.access(lane, BYTES, true));
                });
            }
            memory.counts.bytes_written += lanes.global_bytes(BYTES);
            checker.log(&lanes.addresses, lanes.mask).data[..words].copy_from_slice(&data[..words]);
            let value = |lane: usize| u128::from_le_bytes(bytes_of(data, lane)) & first(BYTES);
            memory.each_lane(
                lanes,
                BYTES,
                true,
                #[inline(always)]
                |lane, place| {
                    let changes = lanes.addresses[lane] < SHARED_APERTURE
                        || u128::from_le_bytes(place.read::<BYTES>()) != value(lane)
                        || unknown::<BYTES>(place) != 0;
                    watch::<BYTES>(checker, lanes, lane, place, if changes { Use::Write } else { Use::Rewrite });
                    // The shadow first, so that no other thread sees the value without it.
                    mark::<BYTES>(checker, place, 0, || lanes.access(lane, BYTES, true));
                    place.write::<BYTES>(value(lane).to_le_bytes());
                },
            )?;
            // A lane whose value is not there has lost to another lane of this very instruction.
            let shared = lanes.mask & lanes_where(|lane| lanes.addresses[lane] >> 32 == SHARED_APERTURE >> 32);
            memory.each_lane(&Targets { mask: shared, ..*lanes }, BYTES, true, |lane, place| {
                if place.valid == BYTES && u128::from_le_bytes(place.read::<BYTES>()) != value(lane) {
                    checker.lost_to_neighbour(lanes.access(lane, BYTES, true));
                }
            })
        })
    }

    /// Follows an atomic that has been made.
    pub(super) fn check_update<const BYTES: usize>(
        &mut self,
        lanes: &Targets,
        old: &Lanes<u64>,
        change: &dyn Fn(usize, u64) -> u64,
    ) -> Step {
        self.with_checker(|memory, checker| {
            let new = each(|lane| change(lane, old[lane]));
            checker.log(&lanes.addresses, lanes.mask).data = [(old, 0), (old, 32), (&new, 0), (&new, 32)]
                .map(|(values, low)| values.map(|value| (value >> low) as u32));
            memory.each_lane(lanes, BYTES, true, |lane, place| {
                if unknown::<BYTES>(place) != 0 {
                    checker.loaded_unknown(lanes.addresses[lane]);
                }
                watch::<BYTES>(checker, lanes, lane, place, if checker.swaps { Use::Swap } else { Use::Atomic });
            })
        })
    }

    /// The shadow is read only now, lane by lane, since several lanes may change one place.
    pub(super) fn replay_update<const BYTES: usize>(
        &mut self,
        lanes: &Targets,
        change: &dyn Fn(usize, u64) -> u64,
    ) -> Result<Lanes<u64>, Stop> {
        self.with_checker(|memory, checker| {
            let entry = *checker.replay(&lanes.addresses, lanes.mask, lanes.first_lane);
            let lanes = Targets { addresses: entry.addresses, mask: entry.mask, ..*lanes };
            let mut olds = [0; LANES];
            memory.each_lane(&lanes, BYTES, true, |lane, place| {
                let both = u128::from_le_bytes(bytes_of(&entry.data, lane));
                let before = unknown::<BYTES>(place);
                olds[lane] = (both ^ before) as u64;
                let after = u128::from(change(lane, olds[lane]) ^ (both >> 64) as u64) & first(BYTES);
                if after != before {
                    mark::<BYTES>(checker, place, after, || lanes.access(lane, BYTES, true));
                }
            })?;
            Ok(olds)
        })
    }

    /// Compilers widen scalar loads freely, so what lies past an end counts only if it is used.
    pub(super) fn load_scalar_checked(&mut self, access: Access, words: &mut [u32]) -> Step {
        self.with_checker(|memory, checker| {
            let addresses = [access.address; LANES];
            if checker.is_replaying() {
                words.copy_from_slice(&checker.replay(&addresses, 1, 0).data[0][..words.len()]);
                return Ok(());
            }
            memory.counts.scalar_bytes_read += access.bytes as u64;
            let place = memory.place(access, 0)?;
            let mut known = [0; 16];
            place.read_words(words);
            match place.shadow() {
                Some(shadow) => shadow.read_words(&mut known),
                None => known = std::array::from_fn(|word| first(place.valid.saturating_sub(4 * word).min(4)) as u32),
            }
            if known[..words.len()].iter().any(|&word| word != u32::MAX) {
                checker.loaded_unknown(access.address);
            }
            let logged = &mut checker.log(&addresses, 1).data[0];
            logged.iter_mut().zip(words).zip(known).for_each(|((twin, word), known)| *twin = *word ^ !known);
            Ok(())
        })
    }
}
