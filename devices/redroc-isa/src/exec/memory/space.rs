//! Checks addresses, and turns them into host pointers. Every access that a kernel makes goes
//! through here.
//!
//! Shared and scratch memory have their places in the one flat address space, so that each kind of
//! instruction differs only in how it forms its addresses.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use crate::dispatch::Dispatch;
use crate::exec::{Step, Stop};
use crate::fault::{Access, Cause};
use crate::host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
use crate::wave::{LANES, Lanes, Wave, set_bits};

/// The hardware hands out shared memory in units of this size.
const SHARED_GRANULE: usize = 512;
/// How many regions are remembered, to spare asking the host.
const REMEMBERED: usize = 16;

/// A range of device addresses, all of which may be accessed.
#[derive(Clone, Copy)]
struct Window {
    start: u64,
    len: u64,
    host: *mut u8,
    /// In scratch memory, the distance between threads' copies of an address.
    stride: usize,
}

impl Window {
    const EMPTY: Self = Self { start: 0, len: 0, host: std::ptr::null_mut(), stride: 0 };

    fn over(buffer: &mut Vec<u64>, start: u64, len: usize, copies: usize) -> Self {
        let stride = len.next_multiple_of(8);
        if buffer.len() < stride / 8 * copies {
            // Not `resize`, which would touch every page.
            *buffer = vec![0; stride / 8 * copies];
        }
        let stride = if start == PRIVATE_APERTURE { stride } else { 0 };
        Self { start, len: len as u64, host: buffer.as_mut_ptr().cast(), stride }
    }

    fn of(region: &Region) -> Self {
        let range = &region.range;
        let host = std::ptr::with_exposed_provenance_mut(range.start as usize);
        Self { start: range.start, len: range.end - range.start, host, stride: 0 }
    }

    /// How many bytes lie from `address` to the end.
    #[inline(always)]
    fn room(&self, address: u64) -> u64 {
        self.len.saturating_sub(address.wrapping_sub(self.start))
    }

    #[inline(always)]
    fn pointer(&self, address: u64, thread: usize) -> *mut u8 {
        self.host.wrapping_add(address.wrapping_sub(self.start) as usize).wrapping_add(thread * self.stride)
    }
}

/// The memory that one thread's workgroups of one dispatch can reach.
pub(crate) struct Memory<'a> {
    pub host: &'a dyn Host,
    shared: Window,
    scratch: Window,
    regions: Vec<Region>,
    fault: Option<Cause>,
    buffers: PhantomData<&'a mut [u64]>,
}

impl<'a> Memory<'a> {
    pub fn new(
        host: &'a dyn Host,
        dispatch: &Dispatch,
        threads: usize,
        shared: &'a mut Vec<u64>,
        scratch: &'a mut Vec<u64>,
    ) -> Self {
        Self {
            host,
            shared: Window::over(
                shared,
                SHARED_APERTURE,
                (dispatch.shared_bytes as usize).next_multiple_of(SHARED_GRANULE),
                1,
            ),
            scratch: Window::over(scratch, PRIVATE_APERTURE, dispatch.scratch_bytes as usize, threads),
            regions: Vec::new(),
            fault: None,
            buffers: PhantomData,
        }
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

    /// Decides about an access that is not wholly inside one window. Returns how many of its first
    /// bytes are; the rest read as zero and ignore writes.
    #[cold]
    fn partial(&mut self, window: Window, access: Access) -> Result<usize, Stop> {
        let room = window.room(access.address).min(access.bytes as u64) as usize;
        // Compilers widen a load as far as its alignment makes safe, and scalar loads further.
        let widened = !access.write
            && room > 0
            && (access.address.is_multiple_of(4) || access.address.is_multiple_of(access.bytes as u64));
        let cause = match window.start {
            SHARED_APERTURE => return Ok(room),
            _ if widened => return Ok(room),
            PRIVATE_APERTURE => {
                Cause::Scratch(Access { address: access.address - PRIVATE_APERTURE, ..access }, window.len as usize)
            }
            _ => Cause::OutOfBounds(access),
        };
        Err(self.fault(cause))
    }

    /// Calls `visit` with the lane, the pointer and the count of accessible bytes for each lane.
    #[inline(always)]
    fn each_lane(
        &mut self,
        lanes: &Targets,
        bytes: usize,
        write: bool,
        mut visit: impl FnMut(usize, *mut u8, usize),
    ) -> Step {
        let mut window = Window::EMPTY;
        for lane in set_bits(lanes.mask.into()) {
            let (lane, mut valid) = (lane % LANES, bytes);
            let address = lanes.addresses[lane];
            if window.room(address) < bytes as u64 {
                window = self.window(address);
                if window.room(address) < bytes as u64 {
                    valid = self.partial(window, Access { address, bytes, write, lane: lanes.first_lane + lane })?;
                }
            }
            visit(lane, window.pointer(address, lanes.first_thread + lane), valid);
        }
        Ok(())
    }

    /// Loads `BYTES` bytes per lane into words, the last of them zero-extended.
    #[inline(always)]
    pub(super) fn load<const BYTES: usize>(&mut self, lanes: &Targets, words: &mut [Lanes; 4]) -> Step {
        self.each_lane(lanes, BYTES, false, |lane, pointer, valid| {
            let mut bytes = [[0; 4]; 4];
            // SAFETY: `valid` bytes are accessible at `pointer`, and at most `BYTES` are taken.
            unsafe { copy::<BYTES>(pointer, bytes.as_flattened_mut()[..BYTES].as_mut_ptr(), valid) };
            for word in 0..BYTES.div_ceil(4) {
                words[word][lane] = u32::from_le_bytes(bytes[word]);
            }
        })
    }

    #[inline(always)]
    pub(super) fn store<const BYTES: usize>(&mut self, lanes: &Targets, words: &[Lanes; 4]) -> Step {
        self.each_lane(lanes, BYTES, true, |lane, pointer, valid| {
            let bytes = [0, 1, 2, 3].map(|word| words[word][lane].to_le_bytes());
            // SAFETY: `valid` bytes are writable at `pointer`, and at most `BYTES` are given.
            unsafe { copy::<BYTES>(bytes.as_flattened()[..BYTES].as_ptr(), pointer, valid) };
        })
    }

    /// Replaces each lane's 4 or 8 bytes, lowest lane first, and returns what they held.
    pub(super) fn update(
        &mut self,
        lanes: &Targets,
        bytes: usize,
        change: impl Fn(usize, u64) -> u64,
    ) -> Result<Lanes<u64>, Stop> {
        if let Some(lane) =
            set_bits(lanes.mask.into()).find(|&lane| !lanes.addresses[lane].is_multiple_of(bytes as u64))
        {
            let access = Access { address: lanes.addresses[lane], bytes, write: true, lane: lanes.first_lane + lane };
            return Err(self.fault(Cause::Misaligned(access)));
        }
        let mut old = [0; LANES];
        self.each_lane(lanes, bytes, true, |lane, pointer, valid| {
            old[lane] = match valid {
                // SAFETY: the bytes are writable, and every window keeps its addresses' alignment.
                4 if bytes == 4 => unsafe { AtomicU32::from_ptr(pointer.cast()) }
                    .update(SeqCst, SeqCst, |old| change(lane, old.into()) as u32)
                    .into(),
                // SAFETY: as above.
                8 => unsafe { AtomicU64::from_ptr(pointer.cast()) }.update(SeqCst, SeqCst, |old| change(lane, old)),
                _ => 0,
            };
        })?;
        Ok(old)
    }

    /// Loads words for the wave as a whole.
    pub(super) fn load_scalar(&mut self, address: u64, words: &mut [u32]) -> Step {
        let (window, bytes) = (self.window(address), size_of_val(words));
        let valid = match window.room(address) >= bytes as u64 {
            true => bytes,
            false => self.partial(window, Access { address, bytes, write: false, lane: 0 })?,
        };
        words.fill(0);
        // SAFETY: `valid` bytes are accessible at the pointer, and `words` has at least as many.
        unsafe { window.pointer(address, 0).copy_to(words.as_mut_ptr().cast(), valid) };
        Ok(())
    }
}

/// The addresses that the lanes of one half access.
#[derive(Clone, Copy)]
pub(super) struct Targets {
    pub addresses: Lanes<u64>,
    pub mask: u32,
    first_lane: usize,
    first_thread: usize,
}

impl Targets {
    #[inline(always)]
    pub fn new(wave: &Wave, half: usize, addresses: Lanes<u64>) -> Self {
        Self {
            addresses,
            mask: wave.active(half),
            first_lane: LANES * half,
            first_thread: wave.index * wave.lanes() + LANES * half,
        }
    }
}

/// Copies `valid` bytes; in one move if that is all `BYTES`, so that an aligned word is never torn
/// when workgroups on two threads race for it.
///
/// # Safety
///
/// `valid` must be at most `BYTES`, and both pointers valid for that many bytes.
#[inline(always)]
unsafe fn copy<const BYTES: usize>(from: *const u8, to: *mut u8, valid: usize) {
    if valid == BYTES {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(to, BYTES) }
    } else {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to(to, valid) }
    }
}
