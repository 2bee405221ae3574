//! The address space of an emulated kernel: checks addresses, turns them into host pointers, and moves bytes.
//!
//! Shared and scratch memory have their own [apertures](crate::host) in the one flat address space: ranges of 4 GiB
//! above all of the host's addresses. So every access goes through the same check, and instructions differ only in how
//! they form their addresses.
//!
//! ```text
//! LaneAddresses  ──►  Window                              ──►  Location
//! one address         the host's region, shared memory or      one lane's bytes, to read,
//! for each lane       scratch memory that holds an address     write or update
//! ```
//!
//! [`Memory::for_each_lane`] goes from left to right. The loads, stores and atomics here are built on it, and so are
//! those of the optional *checker* of races, overruns and uninitialised data. The checker's *shadow* has a bit for each
//! bit of memory, which is set if that bit is initialised. This module provides the shadow's bytes, but gives them no
//! meaning. Without the checker, most loads and stores take a shorter way, through a [`Span`].

mod lanes;
mod span;
mod untorn;
mod window;

use std::marker::PhantomData;

pub(crate) use lanes::{LaneAddresses, LaneData, lane_bytes, set_lane_bytes, transpose};
pub(crate) use span::{Base, Span};
pub(crate) use window::Location;

use crate::counts::Counts;
use crate::fault::{Access, Cause};
use crate::host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
use crate::wave::{LANES, Lanes, lanes_where, set_bits};
use window::Window;

/// The hardware hands out shared memory in units of this size.
pub(crate) const SHARED_GRANULE: usize = 512;
/// How many regions are remembered, to spare asking the host.
/// The number affects only speed. It should cover the buffers that a usual kernel uses.
const CACHED_REGIONS: usize = 16;
/// The bits of an address that are an offset into an aperture.
pub(crate) const APERTURE_OFFSET: u64 = 0xffff_ffff;

/// The outcome of an access. The cause of a fault is boxed, so that success returns in a register.
pub(crate) type AccessResult<T = ()> = Result<T, Box<Cause>>;

/// What an atomic does: from a lane's number and the value in memory, it gives the value to store.
pub(crate) type LaneUpdate<'a> = &'a dyn Fn(usize, u64) -> u64;

/// The sizes of a workgroup's *local* memory, which is its shared memory and its threads' scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct LocalSizes {
    /// The shared memory that the launch declares.
    pub shared_bytes: usize,
    /// The scratch memory of one thread.
    pub scratch_bytes: usize,
    pub threads: usize,
}

impl LocalSizes {
    /// The shared memory that a workgroup really gets.
    pub fn allocated_shared_bytes(self) -> usize {
        self.shared_bytes.next_multiple_of(SHARED_GRANULE)
    }
}

/// The storage behind local memory, which a host thread keeps from one dispatch to the next.
#[derive(Default)]
pub(crate) struct LocalBuffers {
    pub shared: Vec<u64>,
    pub scratch: Vec<u64>,
}

/// The memory that one host thread's workgroups of one dispatch can reach.
pub(crate) struct Memory<'a> {
    host: &'a dyn Host,
    pub counts: Counts,
    shared: Window,
    scratch: Window,
    /// The regions that the host gave most lately, newest first. Holding them keeps their memory mapped.
    regions: Vec<Region>,
    /// `shared` and `scratch` point into these buffers.
    buffers: PhantomData<&'a mut LocalBuffers>,
}

impl<'a> Memory<'a> {
    /// Lays local memory out in `buffers`, growing them if need be. If `shadowed`, it gets shadow bytes too.
    pub fn new(host: &'a dyn Host, sizes: LocalSizes, shadowed: bool, buffers: &'a mut LocalBuffers) -> Self {
        Self {
            host,
            counts: Counts::default(),
            // Shared memory has one copy, and scratch memory has one for each thread.
            shared: Window::local(&mut buffers.shared, SHARED_APERTURE, sizes.allocated_shared_bytes(), 1, shadowed),
            scratch: Window::local(
                &mut buffers.scratch,
                PRIVATE_APERTURE,
                sizes.scratch_bytes,
                sizes.threads,
                shadowed,
            ),
            regions: Vec::new(),
            buffers: PhantomData,
        }
    }

    /// Clears the shadow of local memory, if it has one, since a workgroup finds that memory uninitialised.
    pub fn mark_local_uninitialised(&mut self) {
        for window in [self.shared, self.scratch] {
            // SAFETY: both are local windows, whose buffers are borrowed for as long as `self` lives.
            unsafe { window.clear_local_shadow() };
        }
    }

    /// The window that holds an address, or an empty window. It is valid until the next call.
    #[inline(always)]
    fn window(&mut self, address: u64) -> Window {
        match address & !APERTURE_OFFSET {
            SHARED_APERTURE => self.shared,
            PRIVATE_APERTURE => self.scratch,
            _ => match self.regions.iter().find(|region| region.range.contains(&address)) {
                Some(region) => Window::of_region(region),
                None => self.ask_host(address),
            },
        }
    }

    #[cold]
    fn ask_host(&mut self, address: u64) -> Window {
        let Some(region) = self.host.region(address) else { return Window::EMPTY };
        self.regions.truncate(CACHED_REGIONS - 1);
        self.regions.insert(0, region);
        Window::of_region(&self.regions[0])
    }

    /// Checks one access by the workgroup's `thread`th thread. The location is valid until the next access.
    ///
    /// Two kinds of access may run past an end without a fault, and then get only the bytes that exist: any access to
    /// shared memory, and a load that a compiler may have widened to more bytes than the source asked for.
    #[inline]
    pub fn locate(&mut self, access: Access, thread: usize) -> AccessResult<Location> {
        let window = self.window(access.address);
        let existing_bytes = window.bytes_from(access.address).min(access.bytes as u64) as usize;
        if existing_bytes == access.bytes || window.start == SHARED_APERTURE || may_be_widened(access, existing_bytes) {
            return Ok(window.location(access.address, thread, existing_bytes));
        }
        Err(out_of_bounds(access, window))
    }

    /// Checks an access of `bytes` bytes by each lane, and calls `visit` with the lane and its location, lowest
    /// lane first. The location is valid during that call.
    ///
    /// Nearly always, all lanes lie wholly inside the first lane's window. That is tested for all lanes at once.
    #[inline(always)]
    pub fn for_each_lane(
        &mut self,
        lanes: &LaneAddresses,
        bytes: usize,
        write: bool,
        mut visit: impl FnMut(usize, Location),
    ) -> AccessResult {
        if lanes.mask == 0 {
            return Ok(());
        }
        let window = self.window(lanes.first_address());
        // The last offset at which a whole access fits. A window that is too small, or a lane whose access a buffer's
        // bounds cut short (`clipped`), takes the slow path.
        let Some(last_offset) = window.len.checked_sub(bytes as u64).filter(|_| lanes.clipped == 0) else {
            return self.for_each_lane_separately(lanes, bytes, write, &mut visit);
        };

        // An address below the window wraps round to a huge offset, so one comparison tests both ends.
        let is_outside = |lane: usize| lanes.addresses[lane].wrapping_sub(window.start) > last_offset;
        let location = |lane: usize| window.location(lanes.addresses[lane], lanes.first_thread + lane, bytes);
        let mut any_outside = false;
        for lane in 0..LANES {
            any_outside |= is_outside(lane);
        }

        if lanes.mask == u32::MAX && !any_outside {
            for lane in 0..LANES {
                visit(lane, location(lane));
            }
        } else if lanes.mask & lanes_where(is_outside) == 0 {
            for lane in set_bits(lanes.mask.into()) {
                // `% LANES` changes nothing, but spares the bounds checks.
                visit(lane % LANES, location(lane % LANES));
            }
        } else {
            return self.for_each_lane_separately(lanes, bytes, write, &mut visit);
        }
        Ok(())
    }

    /// The slow path of [`Self::for_each_lane`], for lanes that are in different windows or not wholly inside theirs.
    #[inline(never)]
    fn for_each_lane_separately(
        &mut self,
        lanes: &LaneAddresses,
        bytes: usize,
        write: bool,
        visit: &mut dyn FnMut(usize, Location),
    ) -> AccessResult {
        for lane in set_bits(lanes.mask.into()) {
            let bytes = if lanes.is_clipped(lane) { lanes.clipped_bytes[lane].into() } else { bytes };
            let location = self.locate(lanes.access(lane, bytes, write), lanes.first_thread + lane)?;
            visit(lane, location);
        }
        Ok(())
    }

    /// Loads `BYTES` bytes per lane. Lanes that access nothing keep their data.
    /// Wide loads by all lanes are gathered lane by lane and then transposed, which moves four words at a time.
    #[inline(always)]
    pub fn load<const BYTES: usize>(&mut self, lanes: &LaneAddresses, data: &mut LaneData) -> AccessResult {
        self.counts.bytes_read += lanes.global_bytes(BYTES);
        // `false` says that the access is no write.
        if BYTES <= 4 || lanes.mask != u32::MAX {
            return self.for_each_lane(lanes, BYTES, false, |lane, location| {
                set_lane_bytes::<BYTES>(data, lane, location.read::<BYTES>());
            });
        }

        let mut rows = [[0; 16]; LANES];
        self.for_each_lane(lanes, BYTES, false, |lane, location| rows[lane] = location.read::<BYTES>())?;
        transpose::<BYTES>(&rows, data);
        Ok(())
    }

    /// Stores `BYTES` bytes per lane.
    #[inline(always)]
    pub fn store<const BYTES: usize>(&mut self, lanes: &LaneAddresses, data: &LaneData) -> AccessResult {
        self.counts.bytes_written += lanes.global_bytes(BYTES);
        self.for_each_lane(lanes, BYTES, true, |lane, location| location.write::<BYTES>(lane_bytes(data, lane)))
    }

    /// Atomically replaces each lane's 4 or 8 bytes, and returns what they held.
    pub fn update<const BYTES: usize>(
        &mut self,
        lanes: &LaneAddresses,
        update: LaneUpdate,
    ) -> AccessResult<Lanes<u64>> {
        let misaligned = lanes.mask & lanes_where(|lane| !lanes.addresses[lane].is_multiple_of(BYTES as u64));
        if let Some(lane) = set_bits(misaligned.into()).next() {
            return Err(Box::new(Cause::Misaligned(lanes.access(lane, BYTES, true))));
        }

        self.counts.bytes_read += lanes.global_bytes(BYTES);
        self.counts.bytes_written += lanes.global_bytes(BYTES);
        let mut old_values = [0; LANES];
        self.for_each_lane(lanes, BYTES, true, |lane, location| {
            old_values[lane] = location.update::<BYTES>(|old| update(lane, old));
        })?;
        Ok(old_values)
    }

    /// Loads words for the wave as a whole, and returns where from. The location is valid until the next access.
    #[inline]
    pub fn load_scalar(&mut self, address: u64, words: &mut [u32]) -> AccessResult<Location> {
        let access = Access { address, bytes: size_of_val(words), write: false, lane: 0 };
        self.counts.scalar_bytes_read += access.bytes as u64;
        let location = self.locate(access, 0)?;
        location.read_words(words);
        Ok(location)
    }
}

/// Whether an access of which only the first `existing_bytes` exist may be a load that a compiler has widened.
/// Compilers widen a load as far as its alignment makes safe, and scalar loads further.
#[inline]
fn may_be_widened(access: Access, existing_bytes: usize) -> bool {
    let is_aligned = || access.address.is_multiple_of(4) || access.address.is_multiple_of(access.bytes as u64);
    !access.write && existing_bytes > 0 && is_aligned()
}

/// The fault of an access that does not fit in `window`.
#[cold]
fn out_of_bounds(access: Access, window: Window) -> Box<Cause> {
    Box::new(if window.start == PRIVATE_APERTURE {
        Cause::Scratch(Access { address: access.address - PRIVATE_APERTURE, ..access }, window.len as usize)
    } else {
        Cause::OutOfBounds(access)
    })
}
