//! Checks addresses, and turns them into host pointers. Every access that a kernel makes goes
//! through here.
//!
//! Shared and scratch memory have their places in the one flat address space, so that each kind of
//! instruction differs only in how it forms its addresses.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::targets::{Data, Targets, bytes_of, lanes_where, set_bytes, transpose};
use super::untorn;
use crate::check::Checker;
use crate::dispatch::{Counts, Dispatch};
use crate::exec::{Step, Stop};
use crate::fault::{Access, Cause};
use crate::host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
use crate::wave::{LANES, Lanes, set_bits};

/// The hardware hands out shared memory in units of this size.
const SHARED_GRANULE: usize = 512;
/// How many regions are remembered, to spare asking the host.
const REMEMBERED: usize = 16;

/// A range of device addresses, all of which may be accessed.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: u64,
    len: u64,
    host: *mut u8,
    /// From each byte to its shadow, whose bits are set where the byte's are initialised. Zero if it has none.
    shadow: isize,
    /// In scratch memory, the distance between threads' copies of an address.
    stride: usize,
}

impl Window {
    const EMPTY: Self = Self { start: 0, len: 0, host: std::ptr::null_mut(), shadow: 0, stride: 0 };

    fn over(buffer: &mut Vec<u64>, start: u64, len: usize, copies: usize, shadowed: bool) -> Self {
        let stride = len.next_multiple_of(8);
        let shadow = if shadowed { stride * copies } else { 0 };
        if 8 * buffer.len() < stride * copies + shadow {
            // Not `resize`, which would touch every page.
            *buffer = vec![0; (stride * copies + shadow) / 8];
        }
        let stride = if start == PRIVATE_APERTURE { stride } else { 0 };
        Self { start, len: len as u64, host: buffer.as_mut_ptr().cast(), shadow: shadow as isize, stride }
    }

    fn of(region: &Region) -> Self {
        let range = &region.range;
        let host = std::ptr::with_exposed_provenance_mut(range.start as usize);
        let shadow = region.shadow.map_or(0, |shadow| shadow.wrapping_sub(range.start) as isize);
        Self { start: range.start, len: range.end - range.start, host, shadow, stride: 0 }
    }

    /// How many bytes lie from `address` to the end.
    #[inline(always)]
    fn room(&self, address: u64) -> u64 {
        self.len.saturating_sub(address.wrapping_sub(self.start))
    }

    #[inline(always)]
    fn place(&self, address: u64, thread: usize, valid: usize) -> Place {
        let pointer = self.host.wrapping_add(address.wrapping_sub(self.start) as usize);
        Place { pointer: pointer.wrapping_add(thread * self.stride), valid, shadow: self.shadow }
    }
}

/// Bytes that may be read and written, and their shadow. It is valid during the visit that it is given to.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pointer: *mut u8,
    /// How many of the bytes that were asked for exist. The rest read as zero and ignore writes.
    pub valid: usize,
    shadow: isize,
}

impl Place {
    #[inline(always)]
    pub fn shadow(self) -> Option<Self> {
        (self.shadow != 0).then(|| Self { pointer: self.pointer.wrapping_offset(self.shadow), shadow: 0, ..self })
    }

    /// Reads up to `BYTES` bytes, without tearing them.
    #[inline(always)]
    pub fn read<const BYTES: usize>(self) -> [u8; 16] {
        let mut bytes = [0; 16];
        match self.valid >= BYTES {
            // SAFETY: that many bytes are accessible.
            true => unsafe { untorn::read(self.pointer, &mut bytes[..BYTES]) },
            false => bytes = self.read_clipped(),
        }
        bytes
    }

    #[inline(never)]
    fn read_clipped(self) -> [u8; 16] {
        let mut bytes = [0; 16];
        // SAFETY: `valid` bytes are accessible.
        unsafe { untorn::read(self.pointer, &mut bytes[..self.valid]) };
        bytes
    }

    /// Writes up to `BYTES` bytes, without tearing them.
    #[inline(always)]
    pub fn write<const BYTES: usize>(self, bytes: [u8; 16]) {
        match self.valid >= BYTES {
            // SAFETY: that many bytes are writable.
            true => unsafe { untorn::write(self.pointer, &bytes[..BYTES]) },
            false => self.write_clipped(bytes),
        }
    }

    #[inline(never)]
    fn write_clipped(self, bytes: [u8; 16]) {
        // SAFETY: `valid` bytes are writable.
        unsafe { untorn::write(self.pointer, &bytes[..self.valid]) };
    }

    /// Reads as many of the words as exist, and clears the rest.
    pub fn read_words(self, words: &mut [u32]) {
        words.fill(0);
        let len = self.valid.min(size_of_val(words));
        // SAFETY: `words` has that many bytes, and any bits are valid in them.
        let bytes = unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) };
        // SAFETY: `valid` bytes are accessible.
        unsafe { untorn::read(self.pointer, bytes) };
    }

    /// Replaces 4 or 8 bytes, and returns what they held.
    pub fn update<const BYTES: usize>(self, change: impl Fn(u64) -> u64) -> u64 {
        match self.valid {
            _ if !self.pointer.addr().is_multiple_of(BYTES) => 0,
            // SAFETY: the bytes are writable and aligned.
            4 if BYTES == 4 => unsafe { AtomicU32::from_ptr(self.pointer.cast()) }
                .update(SeqCst, SeqCst, |old| change(old.into()) as u32)
                .into(),
            // SAFETY: as above.
            8 => unsafe { AtomicU64::from_ptr(self.pointer.cast()) }.update(SeqCst, SeqCst, change),
            _ => 0,
        }
    }
}

/// What a thread keeps from one dispatch to the next.
#[derive(Default)]
pub(crate) struct Buffers {
    pub(in crate::exec) shared: Vec<u64>,
    pub(in crate::exec) scratch: Vec<u64>,
}

/// The memory that one thread's workgroups of one dispatch can reach.
pub(crate) struct Memory<'a> {
    pub host: &'a dyn Host,
    pub counts: Counts,
    pub checker: Option<Box<Checker>>,
    shared: Window,
    scratch: Window,
    regions: Vec<Region>,
    fault: Option<Cause>,
    time: u64,
    buffers: PhantomData<&'a mut Buffers>,
}

impl<'a> Memory<'a> {
    pub fn new(host: &'a dyn Host, dispatch: &Dispatch, threads: usize, buffers: &'a mut Buffers) -> Self {
        let shared_bytes = (dispatch.shared_bytes as usize).next_multiple_of(SHARED_GRANULE);
        let check = dispatch.check;
        Self {
            host,
            counts: Counts::default(),
            checker: check.then(|| Checker::new(dispatch.shared_bytes as usize, shared_bytes)),
            shared: Window::over(&mut buffers.shared, SHARED_APERTURE, shared_bytes, 1, check),
            scratch: Window::over(
                &mut buffers.scratch,
                PRIVATE_APERTURE,
                dispatch.scratch_bytes as usize,
                threads,
                check,
            ),
            regions: Vec::new(),
            fault: None,
            time: 0,
            buffers: PhantomData,
        }
    }

    /// Marks shared and scratch memory as uninitialised, as a workgroup finds them.
    pub fn forget_contents(&mut self) {
        for window in [self.shared, self.scratch] {
            // SAFETY: the buffer has as many bytes of shadow as lie before them, or none.
            unsafe { window.host.offset(window.shadow).write_bytes(0, window.shadow as usize) };
        }
    }

    /// The workgroup's shared memory; none of it if the checker must see each access.
    #[inline(always)]
    pub(super) fn unwatched_shared(&mut self) -> &mut [u8] {
        let len = if self.checker.is_some() { 0 } else { self.shared.len as usize };
        // SAFETY: the window lies over a buffer that is borrowed for as long as this value lives.
        unsafe { std::slice::from_raw_parts_mut(self.shared.host, len) }
    }

    /// Records why the wave must stop.
    #[cold]
    pub fn fault(&mut self, cause: Cause) -> Stop {
        self.fault = Some(cause);
        Stop::Fault
    }

    pub fn take_fault(&mut self) -> Cause {
        self.fault.take().unwrap_or(Cause::Trap)
    }

    /// The host's clock. A wave's twin is told what the wave was.
    pub fn clock(&mut self) -> u64 {
        if !self.checker.as_ref().is_some_and(|checker| checker.is_replaying()) {
            self.time = self.host.clock();
        }
        self.time
    }

    /// The window that holds an address. It is valid until the next call.
    #[inline]
    fn window(&mut self, address: u64) -> Window {
        match address & !0xffff_ffff {
            SHARED_APERTURE => self.shared,
            PRIVATE_APERTURE => self.scratch,
            _ => match self.regions.iter().find(|region| region.range.contains(&address)) {
                Some(region) => Window::of(region),
                None => self.ask_host(address),
            },
        }
    }

    #[cold]
    fn ask_host(&mut self, address: u64) -> Window {
        let Some(region) = self.host.region(address) else { return Window::EMPTY };
        self.regions.truncate(REMEMBERED - 1);
        self.regions.insert(0, region);
        Window::of(&self.regions[0])
    }

    /// The place of one access, of which only the first bytes may exist.
    #[inline]
    pub(super) fn place(&mut self, access: Access, thread: usize) -> Result<Place, Stop> {
        let window = self.window(access.address);
        let room = window.room(access.address).min(access.bytes as u64) as usize;
        // Compilers widen a load as far as its alignment makes safe, and scalar loads further.
        let widened = || {
            !access.write
                && room > 0
                && (access.address.is_multiple_of(4) || access.address.is_multiple_of(access.bytes as u64))
        };
        let cause = match window.start {
            _ if room == access.bytes || window.start == SHARED_APERTURE || widened() => {
                return Ok(window.place(access.address, thread, room));
            }
            PRIVATE_APERTURE => {
                Cause::Scratch(Access { address: access.address - PRIVATE_APERTURE, ..access }, window.len as usize)
            }
            _ => Cause::OutOfBounds(access),
        };
        Err(self.fault(cause))
    }

    /// Calls `visit` with each lane and its place, lowest lane first.
    #[inline(always)]
    pub(super) fn each_lane(
        &mut self,
        lanes: &Targets,
        bytes: usize,
        write: bool,
        mut visit: impl FnMut(usize, Place),
    ) -> Step {
        if lanes.mask == 0 {
            return Ok(());
        }
        let window = self.window(lanes.addresses[lanes.mask.trailing_zeros() as usize % LANES]);
        let Some(last) = window.len.checked_sub(bytes as u64).filter(|_| lanes.clipped == 0) else {
            return self.each_lane_apart(lanes, bytes, write, &mut visit);
        };
        let outside = |lane: usize| lanes.addresses[lane].wrapping_sub(window.start) > last;
        let place = |lane: usize| window.place(lanes.addresses[lane], lanes.first_thread + lane, bytes);
        let mut any_outside = false;
        for lane in 0..LANES {
            any_outside |= outside(lane);
        }
        if lanes.mask == u32::MAX && !any_outside {
            for lane in 0..LANES {
                visit(lane, place(lane));
            }
        } else if lanes.mask & lanes_where(outside) == 0 {
            for lane in set_bits(lanes.mask.into()) {
                visit(lane % LANES, place(lane % LANES));
            }
        } else {
            return self.each_lane_apart(lanes, bytes, write, &mut visit);
        }
        Ok(())
    }

    /// For lanes that are in different windows, or not wholly inside theirs.
    #[inline(never)]
    fn each_lane_apart(
        &mut self,
        lanes: &Targets,
        bytes: usize,
        write: bool,
        visit: &mut dyn FnMut(usize, Place),
    ) -> Step {
        for lane in set_bits(lanes.mask.into()) {
            let bytes = if lanes.clipped >> lane & 1 != 0 { lanes.room[lane].into() } else { bytes };
            visit(lane, self.place(lanes.access(lane, bytes, write), lanes.first_thread + lane)?);
        }
        Ok(())
    }

    /// Loads `BYTES` bytes per lane. Lanes that access nothing keep their data.
    #[inline(always)]
    pub(super) fn load<const BYTES: usize>(&mut self, lanes: &Targets, data: &mut Data) -> Step {
        if self.checker.is_some() {
            return self.load_checked::<BYTES>(lanes, data);
        }
        self.counts.bytes_read += lanes.global_bytes(BYTES);
        if BYTES <= 4 || lanes.mask != u32::MAX {
            return self
                .each_lane(lanes, BYTES, false, |lane, place| set_bytes::<BYTES>(data, lane, place.read::<BYTES>()));
        }
        let mut rows = [[0; 16]; LANES];
        self.each_lane(lanes, BYTES, false, |lane, place| rows[lane] = place.read::<BYTES>())?;
        transpose::<BYTES>(&rows, data);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store<const BYTES: usize>(&mut self, lanes: &Targets, data: &Data) -> Step {
        if self.checker.is_some() {
            return self.store_checked::<BYTES>(lanes, data);
        }
        self.counts.bytes_written += lanes.global_bytes(BYTES);
        self.each_lane(lanes, BYTES, true, |lane, place| place.write::<BYTES>(bytes_of(data, lane)))
    }

    /// Replaces each lane's 4 or 8 bytes, and returns what they held.
    pub(super) fn update<const BYTES: usize>(
        &mut self,
        lanes: &Targets,
        change: &dyn Fn(usize, u64) -> u64,
    ) -> Result<Lanes<u64>, Stop> {
        if self.checker.as_ref().is_some_and(|checker| checker.is_replaying()) {
            return self.replay_update::<BYTES>(lanes, change);
        }
        let misaligned = lanes.mask & lanes_where(|lane| !lanes.addresses[lane].is_multiple_of(BYTES as u64));
        if let Some(lane) = set_bits(misaligned.into()).next() {
            return Err(self.fault(Cause::Misaligned(lanes.access(lane, BYTES, true))));
        }
        self.counts.bytes_read += lanes.global_bytes(BYTES);
        self.counts.bytes_written += lanes.global_bytes(BYTES);
        let mut old = [0; LANES];
        self.each_lane(lanes, BYTES, true, |lane, place| old[lane] = place.update::<BYTES>(|old| change(lane, old)))?;
        self.check_update::<BYTES>(lanes, &old, change).map(|()| old)
    }

    /// Loads words for the wave as a whole.
    pub fn load_scalar(&mut self, address: u64, words: &mut [u32]) -> Step {
        let access = Access { address, bytes: size_of_val(words), write: false, lane: 0 };
        if self.checker.is_some() {
            return self.load_scalar_checked(access, words);
        }
        self.counts.scalar_bytes_read += access.bytes as u64;
        self.place(access, 0).map(|place| place.read_words(words))
    }
}
