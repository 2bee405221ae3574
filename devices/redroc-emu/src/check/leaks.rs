//! Memory that the program asked HIP for, and never gave back.
//!
//! HIP's own memory comes from the same pools. What tells the two apart is the HIP function at the
//! bottom of the stack that allocated.

use std::ffi::{CStr, c_void};

use backtrace::{Backtrace, BacktraceFrame};

use crate::memory::{self, Purpose};
use crate::settings::SETTINGS;

const HIP: &str = "libamdhip64";
const MOST_FRAMES: usize = 16;

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void;
}

/// The stack of an allocation, if the checker is on.
pub fn stack() -> Option<Backtrace> {
    SETTINGS.check.then(Backtrace::new_unresolved)
}

/// The file that holds some code.
fn module(address: *mut c_void) -> Option<&'static CStr> {
    // SAFETY: the struct is valid as zeros, and its name lives as long as the module, and none is unloaded at exit.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    }
}

fn is_hip(address: *mut c_void) -> bool {
    module(address).is_some_and(|name| name.to_string_lossy().contains(HIP))
}

/// The name of the HIP function that a frame is in. Its symbol is hidden, but it has its own name for
/// logging, and is the only one of HIP's interface to load that text's address.
///
/// HIP could tell a profiler instead, but with one listening it reads streams that have been destroyed.
fn hip_function(frame: &BacktraceFrame) -> Option<String> {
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
        if operands & 0xc7 != 0x05 || !is_hip(text.cast()) || !is_hip(text.wrapping_add(63).cast()) {
            return None;
        }
        // SAFETY: both ends of these bytes are in the library's loaded segments.
        let bytes = unsafe { text.cast::<[u8; 64]>().read() };
        let name = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        (name.starts_with("hip") && name.chars().all(|c| c.is_ascii_alphanumeric())).then(|| name.to_owned())
    })
}

/// The HIP function by which the program made an allocation, and the frames outside it.
fn request(stack: &Backtrace) -> Option<(String, &[BacktraceFrame])> {
    // HIP's start-up runs under the C library's `pthread_once`, which ends the first run of HIP's frames.
    let frames = &stack.frames()[stack.frames().iter().position(|frame| is_hip(frame.ip()))?..];
    let (within, outside) = frames.split_at(frames.iter().position(|frame| !is_hip(frame.ip()))?);
    let function = within.iter().rev().take(2).find_map(hip_function)?;
    // What a memory pool or a graph takes, it keeps.
    let allocates = ["Malloc", "Alloc"].iter().any(|part| function.contains(part));
    (allocates && !function.contains("Async") && !function.contains("Graph")).then_some((function, outside))
}

/// The functions from HIP's caller outwards, or nothing if the leak is suppressed.
fn callers(frames: &[BacktraceFrame]) -> Option<Vec<String>> {
    let mut frames = frames.to_vec();
    let file = |frame: &BacktraceFrame| module(frame.ip()).map(CStr::to_string_lossy).unwrap_or_default();
    if frames.first().is_some_and(|caller| SETTINGS.suppressions.covers("leak", &file(caller))) {
        return None;
    }
    let mut lines = Vec::new();
    for frame in &mut frames {
        frame.resolve();
        let named = frame.symbols().iter().filter_map(|symbol| {
            let place =
                symbol.filename().zip(symbol.lineno()).map(|(file, line)| format!(" ({}:{line})", file.display()));
            let name = symbol.name()?;
            let rust = format!("{name:#}");
            Some(
                if rust.starts_with("_Z") { crate::loader::demangle(&rust) } else { rust }
                    + &place.unwrap_or_else(|| format!(" ({})", file(frame))),
            )
        });
        let before = lines.len();
        lines.extend(named);
        if lines.len() == before {
            lines.push(file(frame).into_owned());
        }
    }
    (!lines.iter().any(|line| SETTINGS.suppressions.covers("leak", line))).then_some(lines)
}

pub fn report_all() {
    for allocation in memory::all() {
        let Purpose::Pool(_, _, Some(stack)) = &allocation.purpose else { continue };
        let Some((function, callers)) =
            request(stack).and_then(|(function, frames)| Some((function, callers(frames)?)))
        else {
            continue;
        };
        super::tell("leak", || {
            let shown = callers
                .iter()
                .filter(|line| !["(/rustc/", "redroc_sys::", "redroc::hip::"].iter().any(|part| line.contains(part)))
                .take(MOST_FRAMES);
            let range = &allocation.range;
            format!(
                "the {}-byte allocation at {:#x} was never freed\n  it came from {}{}",
                range.end - range.start,
                range.start,
                function,
                shown.map(|line| format!("\n    in {line}")).collect::<String>()
            )
        });
    }
}
