//! What a stack says about the HIP call that it is in. HSA's own calls do not tell.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use backtrace::{Backtrace, BacktraceFrame, BacktraceSymbol};

use crate::modules::{self, Segment};

pub const LIBRARY: &str = "libamdhip64";

/// Where HIP is loaded. It is first used once HIP has called this library.
pub static SEGMENTS: LazyLock<Vec<Segment>> = LazyLock::new(|| {
    modules::loaded().into_iter().filter(|module| module.is_named(LIBRARY)).flat_map(|module| module.segments).collect()
});

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void;
}

/// Whether an address is in HIP's code or static data.
pub fn contains(address: usize) -> bool {
    SEGMENTS.iter().any(|segment| segment.range.contains(&address))
}

/// A call of one of the functions in HIP's headers.
pub struct Call<'a> {
    pub function: String,
    /// From the function that called HIP outwards.
    pub callers: &'a [BacktraceFrame],
}

impl<'a> Call<'a> {
    /// None on HIP's own threads, and during its start-up.
    pub fn on(stack: &'a Backtrace) -> Option<Self> {
        let is_hip = |frame: &BacktraceFrame| contains(frame.ip().addr());
        // HIP's start-up runs under the C library's `pthread_once`, which ends the first run of HIP's frames.
        let frames = &stack.frames()[stack.frames().iter().position(is_hip)?..];
        let (within, callers) = frames.split_at(frames.iter().position(|frame| !is_hip(frame))?);
        let function = within.iter().rev().take(2).find_map(function_name)?;
        Some(Self { function, callers })
    }
}

/// The name of the HIP function that a frame is in. Its symbol is hidden, but it has its own name for
/// logging, and is the only one of HIP's interface to load that text's address.
///
/// HIP could tell a profiler instead, but with one listening it reads streams that have been destroyed.
fn function_name(frame: &BacktraceFrame) -> Option<String> {
    let start = frame.symbol_address().cast::<u8>();
    // SAFETY: this call only compares the address with the unwinding tables.
    let inside =
        |at: usize| unsafe { _Unwind_FindEnclosingFunction(start.wrapping_add(at + 7).cast()) } == start.cast();
    (0..).take_while(|&at| inside(at)).find_map(|at| {
        // SAFETY: these bytes are part of the function's code.
        let [0x48 | 0x4c, 0x8d, operands, offset @ ..] = (unsafe { start.add(at).cast::<[u8; 7]>().read() }) else {
            return None;
        };
        // `lea` from the instruction's own address.
        let text = start.wrapping_add(at + 7).wrapping_offset(i32::from_le_bytes(offset) as isize);
        if operands & 0xc7 != 0x05 || !contains(text.addr()) || !contains(text.addr().wrapping_add(63)) {
            return None;
        }
        // SAFETY: both ends of these bytes are in the library's loaded segments.
        let bytes = unsafe { text.cast::<[u8; 64]>().read() };
        let name = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        let is_identifier = name.trim_end_matches("_spt").chars().all(|c| c.is_ascii_alphanumeric());
        (name.starts_with("hip") && is_identifier).then(|| name.to_owned())
    })
}

/// A caller's name as its source has it, in Rust or in C++.
pub fn caller_name(symbol: &BacktraceSymbol) -> Option<String> {
    let name = format!("{:#}", symbol.name()?);
    Some(if name.starts_with("_Z") { crate::loader::demangle(&name) } else { name })
}
