//! Memory that the program asked HIP for, never gave back, and can no longer reach.
//!
//! HIP's own memory comes from the same pools. What tells the two apart is the HIP function at the
//! bottom of the stack that allocated.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use backtrace::{Backtrace, BacktraceFrame};

use super::reachable;
use crate::ffi::report;
use crate::hip::{self, Call};
use crate::memory::{self, Allocation, Purpose};
use crate::settings::SETTINGS;

const MOST_FRAMES: usize = 16;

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

/// The HIP call by which the program made an allocation, if it is the program's to free.
fn request(allocation: &Allocation) -> Option<Call<'_>> {
    let Purpose::Pool(_, _, Some(stack)) = &allocation.purpose else { return None };
    let call = Call::on(stack)?;
    let allocates = ["Malloc", "Alloc"].iter().any(|part| call.function.contains(part));
    // What a memory pool or a graph takes, it keeps.
    let is_kept = ["Async", "Graph"].iter().any(|part| call.function.contains(part));
    (allocates && !is_kept).then_some(call)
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
            Some(hip::caller_name(symbol)? + &place.unwrap_or_else(|| format!(" ({})", file(frame))))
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
    let unfreed: Vec<Arc<Allocation>> = memory::all().into_iter().filter(|each| request(each).is_some()).collect();
    if unfreed.is_empty() {
        return;
    }
    let lost = reachable::lost(unfreed.clone()).unwrap_or_else(|error| {
        report(format_args!("memory that statics still hold counts as leaked, since /proc cannot be read: {error}"));
        unfreed
    });
    for allocation in lost {
        let Some(Call { function, callers: frames }) = request(&allocation) else { continue };
        let Some(callers) = callers(frames) else { continue };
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
