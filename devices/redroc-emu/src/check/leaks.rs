//! Memory that the program asked HIP for, and never gave back.
//!
//! HIP's own memory comes from the same pools. To tell the two apart, the emulator listens where a
//! profiler would, and learns which HIP function each thread has last entered.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use backtrace::Backtrace;

use crate::memory::{self, Purpose};
use crate::settings::SETTINGS;

const HIP: &str = "libamdhip64";
const MOST_FRAMES: usize = 16;

type Listener = extern "C" fn(u32, u32, *mut c_void) -> c_int;
type Namer = unsafe extern "C" fn(u32) -> *const c_char;

static NAMER: OnceLock<Option<Namer>> = OnceLock::new();

thread_local! {
    static LATEST_CALL: Cell<Option<u32>> = const { Cell::new(None) };
}

/// The call that made an allocation for the program.
pub struct Request {
    function: String,
    stack: Backtrace,
}

/// The file that holds some code.
fn module(address: *mut c_void) -> Option<&'static CStr> {
    // SAFETY: the struct is valid as zeros, and its name lives as long as the module, which has code on our stack.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    }
}

fn is_hip(address: *mut c_void) -> bool {
    module(address).is_some_and(|name| name.to_string_lossy().contains(HIP))
}

/// Starts listening to the HIP that has called the emulator, if one has.
pub fn listen() {
    extern "C" fn listener(domain: u32, function: u32, _: *mut c_void) -> c_int {
        const HIP_API: u32 = 3;
        const NOT_TRACED: c_int = -1;
        if domain == HIP_API {
            LATEST_CALL.set(Some(function));
        }
        NOT_TRACED
    }
    NAMER.get_or_init(|| {
        let hip = Backtrace::new_unresolved().frames().iter().map(|frame| frame.ip()).find(|&ip| is_hip(ip))?;
        // SAFETY: the library is loaded, stays so through this handle, and has these types for these functions.
        unsafe {
            let library = libc::dlopen(module(hip)?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let find = |name: &CStr| Some(libc::dlsym(library, name.as_ptr())).filter(|found| !found.is_null());
            let register: extern "C" fn(Listener) = std::mem::transmute(find(c"hipRegisterTracerCallback")?);
            register(listener);
            Some(std::mem::transmute::<*mut c_void, Namer>(find(c"hipApiName")?))
        }
    });
}

/// Describes the running call, if it is one by which a program allocates.
pub fn request() -> Option<Request> {
    // SAFETY: HIP gives a static string for any number.
    let function = unsafe { CStr::from_ptr((*NAMER.get()?)?(LATEST_CALL.get()?)) }.to_string_lossy();
    let allocates = ["Malloc", "Alloc"].iter().any(|part| function.contains(part));
    // What a memory pool takes, it keeps.
    (allocates && !function.contains("Async") && !function.contains("Graph"))
        .then(|| Request { function: function.into_owned(), stack: Backtrace::new_unresolved() })
}

/// The functions from HIP's caller outwards, or nothing if the leak is suppressed.
fn callers(request: &Request) -> Option<Vec<String>> {
    let frames = request.stack.frames();
    let mut frames = frames[frames.iter().rposition(|frame| is_hip(frame.ip())).map_or(0, |last| last + 1)..].to_vec();
    let file = |frame: &backtrace::BacktraceFrame| module(frame.ip()).map(CStr::to_string_lossy).unwrap_or_default();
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
                if rust.starts_with("_Z") { crate::loader::demangle(&rust) } else { rust } + &place.unwrap_or_default(),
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
        let Purpose::Pool(_, _, Some(request)) = &allocation.purpose else { continue };
        let Some(callers) = callers(request) else { continue };
        super::tell("leak", || {
            let shown = callers.iter().filter(|line| !line.contains("(/rustc/")).take(MOST_FRAMES);
            let range = &allocation.range;
            format!(
                "the {}-byte allocation at {:#x} was never freed\n  it came from {}{}",
                range.end - range.start,
                range.start,
                request.function,
                shown.map(|line| format!("\n    in {line}")).collect::<String>()
            )
        });
    }
}
