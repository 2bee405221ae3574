//! Finds out whether the program gets a kernel's fault as an error from HIP.
//!
//! Once HIP 7 knows of a fault, each of its functions returns the error at once, with no call into HSA. It does
//! record the error in a thread-local, though, through `__tls_get_addr`. So after a fault, and only then, HIP's
//! import of that function is pointed here, where the stack shows which function is failing, and for whom.
//!
//! An error does not count where programs throw it away as a rule: from a call that releases something, from
//! the launch behind `<<<…>>>`, in a destructor, or during the exit.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use backtrace::{Backtrace, BacktraceFrame};

use crate::hip::{self, Call};

const PAGE: usize = 4096;
/// Parts of the names of the HIP functions whose errors do not count.
const UNCHECKED_FUNCTIONS: [&str; 6] = ["Free", "Destroy", "Unload", "Unregister", "Release", "hipLaunchKernel"];
/// Parts of the names of destructors, in Rust and in C++.
const DESTRUCTORS: [&str; 5] = ["drop_in_place", "drop_glue", "drop_slow", "Drop>::drop", "::~"];

static HAS_THE_ERROR: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __tls_get_addr(variable: *mut c_void) -> *mut c_void;
}

pub fn program_has_the_error() -> bool {
    HAS_THE_ERROR.load(SeqCst)
}

/// Starts to watch HIP's calls. It must come before HIP is told of the fault.
pub fn watch() {
    static REDIRECT: Once = Once::new();
    REDIRECT.call_once(|| {
        // Where calls cannot be watched, only a fault that comes during the exit is known to be unchecked.
        if !super::has_begun() && !redirect_import() {
            HAS_THE_ERROR.store(true, SeqCst);
        }
    });
}

/// Replaces `__tls_get_addr` in HIP's global offset table, and returns whether it was there.
fn redirect_import() -> bool {
    let data = hip::SEGMENTS.iter().filter(|segment| segment.is_writable);
    let words = data.flat_map(|segment| (segment.range.start.next_multiple_of(8)..segment.range.end - 7).step_by(8));
    let mut is_redirected = false;
    for address in words {
        let pointer: *mut usize = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the word is aligned and in a loaded segment.
        if unsafe { pointer.read_volatile() } != __tls_get_addr as *const () as usize {
            continue;
        }
        let page = pointer.map_addr(|address| address & !(PAGE - 1));
        // SAFETY: the page holds data, which the dynamic linker made read-only after filling it in. The new
        // function does all that the old one does.
        unsafe {
            if libc::mprotect(page.cast(), PAGE, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                AtomicUsize::from_ptr(pointer).store(on_thread_local as *const () as usize, SeqCst);
                is_redirected = true;
            }
        }
    }
    is_redirected
}

unsafe extern "C" fn on_thread_local(variable: *mut c_void) -> *mut c_void {
    if !program_has_the_error() && !super::has_begun() && super::is_owner() {
        let stack = Backtrace::new_unresolved();
        if Call::on(&stack).is_some_and(|call| error_counts(&call)) {
            HAS_THE_ERROR.store(true, SeqCst);
        }
    }
    // SAFETY: HIP meant the argument for this function.
    unsafe { __tls_get_addr(variable) }
}

fn error_counts(call: &Call) -> bool {
    !UNCHECKED_FUNCTIONS.iter().any(|part| call.function.contains(part)) && !call.callers.iter().any(is_destructor)
}

fn is_destructor(frame: &BacktraceFrame) -> bool {
    let mut frame = frame.clone();
    frame.resolve();
    let mut names = frame.symbols().iter().filter_map(hip::caller_name);
    names.any(|name| DESTRUCTORS.iter().any(|part| name.contains(part)))
}
