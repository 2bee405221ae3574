//! Finds out, from a call stack, which HIP function the program is in and who called it.
//!
//! HIP's calls into the emulator do not say on whose behalf it makes them. The search for leaks needs to know whether
//! an allocation came from `hipMalloc`, and the exit handler needs to know which function returned a fault's error. A
//! stack looks like this:
//!
//! ```text
//! the emulator <- HIP's internals <- hipMalloc <- the program's function <- … <- main
//!                                    function     callers
//! ```
//!
//! HIP's profiler callbacks would also name each call, but are not used: while one is registered, HIP reads streams
//! that have been destroyed.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use backtrace::{Backtrace, BacktraceFrame, BacktraceSymbol};

use crate::demangle::demangle;
use crate::modules::{self, Segment};

/// The start of the name of HIP's file.
pub const HIP_LIBRARY: &str = "libamdhip64";

/// Where HIP is loaded. It is first used once HIP has called this library.
pub static HIP_SEGMENTS: LazyLock<Vec<Segment>> = LazyLock::new(|| {
    let hip = modules::loaded().into_iter().filter(|module| module.file_name_starts_with(HIP_LIBRARY));
    hip.flat_map(|module| module.segments).collect()
});

/// The length of `lea REGISTER, [rip + OFFSET]`, by which x86-64 code takes the address of a string.
const LEA_BYTES: usize = 7;
/// The longest name of a HIP function that is recognised, with its NUL.
/// It must cover the names of the functions that allocate memory or return a fault's error.
const MAX_NAME_BYTES: usize = 64;

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void;
}

/// A call of one of the functions in HIP's headers.
pub struct HipCall<'a> {
    /// The function's name, such as `hipMalloc`.
    pub function: String,
    /// The frames from the function that called HIP outwards.
    pub callers: &'a [BacktraceFrame],
}

impl<'a> HipCall<'a> {
    /// The innermost such call on a stack. There is none on HIP's own threads, or during its start-up.
    pub fn find(stack: &'a Backtrace) -> Option<Self> {
        let is_hip_frame = |frame: &BacktraceFrame| is_in_hip(frame.ip().addr());

        // Take the innermost unbroken run of HIP's frames. HIP's start-up runs under the C library's `pthread_once`,
        // whose frame ends that run before the public function, so no name is found for it.
        let first_hip_frame = stack.frames().iter().position(is_hip_frame)?;
        let frames = &stack.frames()[first_hip_frame..];
        let hip_frame_count = frames.iter().position(|frame| !is_hip_frame(frame))?;
        let (hip_frames, callers) = frames.split_at(hip_frame_count);

        // The public function is where the program entered HIP. The outermost frame is tried first, and if that logs no
        // name, the one that it calls.
        let function = hip_frames.iter().rev().take(2).find_map(api_function_name)?;
        Some(Self { function, callers })
    }
}

/// A caller's name as its source has it, in Rust or in C++.
pub fn caller_name(symbol: &BacktraceSymbol) -> Option<String> {
    // `backtrace` demangles Rust's symbols itself, and `{:#}` leaves out their hashes.
    Some(demangle(&format!("{:#}", symbol.name()?)))
}

/// Whether an address is in HIP's code or static data.
fn is_in_hip(address: usize) -> bool {
    HIP_SEGMENTS.iter().any(|segment| segment.range.contains(&address))
}

/// The name of the HIP function that a frame is in.
///
/// The function's symbol is hidden. But each function of HIP's interface logs its own name, and is the only one of
/// them to load that string's address. So this searches the function's code for a `lea` of such a string.
fn api_function_name(frame: &BacktraceFrame) -> Option<String> {
    let function = frame.symbol_address().cast::<u8>();
    if function.is_null() {
        return None;
    }

    // No symbol gives the function's length, so the unwinder is asked whether each address still belongs to it.
    let is_in_function = |address: *mut u8| {
        // SAFETY: this call only compares the address with the unwinding tables.
        let enclosing = unsafe { _Unwind_FindEnclosingFunction(address.cast()) };
        enclosing == function.cast()
    };

    // Instructions differ in length, so every byte is tried as the start of one.
    let mut instruction = function;
    while is_in_function(instruction.wrapping_add(LEA_BYTES)) {
        // SAFETY: these bytes are part of the function's code.
        let bytes = unsafe { instruction.cast::<[u8; LEA_BYTES]>().read() };
        if let Some(offset) = rip_relative_lea_offset(bytes)
            && let Some(name) = api_name_at(instruction.wrapping_add(LEA_BYTES).wrapping_offset(offset))
        {
            return Some(name);
        }
        instruction = instruction.wrapping_add(1);
    }
    None
}

/// If the bytes are `lea REGISTER, [rip + OFFSET]`, returns the offset, which counts from the instruction's end.
fn rip_relative_lea_offset(bytes: [u8; LEA_BYTES]) -> Option<isize> {
    // The prefixes of a 64-bit operation on one of the first eight registers, and on one of the other eight.
    const REX_W: u8 = 0x48;
    const REX_WR: u8 = 0x4c;
    const LEA: u8 = 0x8d;
    // The bits of the ModR/M byte that give the form of the address, and their value for `[rip + OFFSET]`.
    const ADDRESS_FORM_MASK: u8 = 0xc7;
    const RIP_RELATIVE: u8 = 0x05;

    let [REX_W | REX_WR, LEA, mod_rm, offset @ ..] = bytes else { return None };
    (mod_rm & ADDRESS_FORM_MASK == RIP_RELATIVE).then(|| i32::from_le_bytes(offset) as isize)
}

/// The string at an address, if it is in HIP and looks like `hipMalloc` or `hipMemcpy_spt`.
fn api_name_at(address: *const u8) -> Option<String> {
    if !is_in_hip(address.addr()) || !is_in_hip(address.addr().wrapping_add(MAX_NAME_BYTES - 1)) {
        return None;
    }
    // SAFETY: both ends of these bytes are in the library's loaded segments.
    let bytes = unsafe { address.cast::<[u8; MAX_NAME_BYTES]>().read() };
    let name = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;

    // The suffix marks the forms that use a default stream per thread.
    let is_identifier = name.trim_end_matches("_spt").chars().all(|c| c.is_ascii_alphanumeric());
    (name.starts_with("hip") && is_identifier).then(|| name.to_owned())
}
