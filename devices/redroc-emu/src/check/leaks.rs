//! Reports leaks when a program exits on the emulator: memory that it asked HIP for, never gave back, and can no longer
//! reach.
//!
//! HIP takes its memory from the emulator's pools. Under the checker (`cargo redroc --check`), each such allocation
//! remembers the call stack that made it. At exit, those that are left pass through three filters:
//!
//! 1. HIP's own memory comes from the same pools. Only allocations made inside `hipMalloc` and its kin are kept.
//! 2. [`reachable`] drops the allocations that a static or a thread-local still leads to.
//! 3. Suppressions, the rules that silence known findings, drop those with a matching function on their stack.

use std::borrow::Cow;
use std::ffi::CStr;

use backtrace::{BacktraceFrame, BacktraceSymbol};

use super::reachable;
use crate::ffi::report;
use crate::hip_call::{self, HipCall};
use crate::memory::{self, Allocation, Origin};
use crate::settings::{FindingKind, SETTINGS};

/// How many lines of a leak's stack are printed.
/// The number only keeps a report short.
const MAX_STACK_LINES: usize = 16;
/// Parts of the stack lines that are not printed: those of Rust's standard library, and of redroc's own wrappers.
const HIDDEN_STACK_LINES: [&str; 3] = ["(/rustc/", "redroc_sys::", "redroc::hip::"];

pub fn report_all() {
    let mut unfreed = memory::all();
    unfreed.retain(|allocation| allocating_call(allocation).is_some());
    if unfreed.is_empty() {
        return;
    }

    let leaked = reachable::unreachable_among(unfreed.clone()).unwrap_or_else(|error| {
        report(format_args!("memory that statics still hold counts as leaked, since /proc cannot be read: {error}"));
        unfreed
    });
    for allocation in leaked {
        let Some(call) = allocating_call(&allocation) else { continue };
        let Some(stack_lines) = stack_unless_suppressed(call.callers) else { continue };
        super::add_finding(FindingKind::Leak, || leak_message(&allocation, &call.function, &stack_lines));
    }
}

/// The HIP call by which the program made an allocation, if the allocation is the program's to free.
fn allocating_call(allocation: &Allocation) -> Option<HipCall<'_>> {
    let Origin::Pool { stack: Some(stack), .. } = &allocation.origin else { return None };
    let call = HipCall::find(stack)?;
    let allocates = ["Malloc", "Alloc"].iter().any(|part| call.function.contains(part));
    // HIP's memory pools and graphs keep the memory that they take, even after the program has freed it.
    let is_kept_by_hip = ["Async", "Graph"].iter().any(|part| call.function.contains(part));
    (allocates && !is_kept_by_hip).then_some(call)
}

/// A line for each function from HIP's caller outwards.
///
/// Returns `None` if a suppression matches one of the lines, or the library that called HIP.
fn stack_unless_suppressed(callers: &[BacktraceFrame]) -> Option<Vec<String>> {
    let is_suppressed = |text: &str| SETTINGS.suppressions.covers(FindingKind::Leak, text);
    if callers.first().is_some_and(|caller| is_suppressed(&module_path(caller))) {
        return None;
    }
    let lines: Vec<String> = callers.iter().flat_map(frame_lines).collect();
    if lines.iter().any(|line| is_suppressed(line)) { None } else { Some(lines) }
}

/// A line for a frame's function and for each that is inlined there, or else just the path of its module.
fn frame_lines(frame: &BacktraceFrame) -> Vec<String> {
    let mut frame = frame.clone();
    frame.resolve();
    let lines: Vec<String> = frame.symbols().iter().filter_map(|symbol| symbol_line(symbol, &frame)).collect();
    if lines.is_empty() { vec![module_path(&frame).into_owned()] } else { lines }
}

/// `FUNCTION (FILE:LINE)`, or `FUNCTION (MODULE)` without debug information.
fn symbol_line(symbol: &BacktraceSymbol, frame: &BacktraceFrame) -> Option<String> {
    let name = hip_call::caller_name(symbol)?;
    Some(match (symbol.filename(), symbol.lineno()) {
        (Some(file), Some(line)) => format!("{name} ({}:{line})", file.display()),
        _ => format!("{name} ({})", module_path(frame)),
    })
}

/// The path of the program or library that holds a frame's code; empty if that is unknown.
fn module_path(frame: &BacktraceFrame) -> Cow<'static, str> {
    // SAFETY: the struct is valid as zeros. Its name lives as long as the module, and none is unloaded at exit.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(frame.ip(), &mut info) == 0 || info.dli_fname.is_null() {
            return Cow::default();
        }
        CStr::from_ptr(info.dli_fname).to_string_lossy()
    }
}

fn leak_message(allocation: &Allocation, hip_function: &str, stack_lines: &[String]) -> String {
    let mut message = format!(
        "the {}-byte allocation at {:#x} was never freed\n  it came from {hip_function}",
        allocation.size(),
        allocation.range.start
    );
    let is_shown = |line: &&String| !HIDDEN_STACK_LINES.iter().any(|part| line.contains(part));
    for line in stack_lines.iter().filter(is_shown).take(MAX_STACK_LINES) {
        message += &format!("\n    in {line}");
    }
    message
}
