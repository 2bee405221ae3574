//! Finds out whether the program gets an emulated kernel's fault as an error from HIP. If it never does, the emulator's
//! exit handler turns a successful exit status into a failure.
//!
//! Once HIP 7 knows of a fault, each of its functions returns the error at once, with no call into the emulator. It
//! does record the error in a thread-local, though, through `__tls_get_addr`. So after a fault, and only then, HIP's
//! import of that function is pointed at [`tls_get_addr_hook`], where the stack shows which function is failing, and
//! for whom.
//!
//! An error does not count where programs throw it away as a rule: from a call that releases something, from
//! the launch behind `<<<…>>>`, in a destructor, or during the exit.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use backtrace::{Backtrace, BacktraceFrame};

use crate::hip_call::{self, HIP_SEGMENTS, HipCall};
use crate::memory::PAGE;

const WORD: usize = size_of::<usize>();
/// Parts of the names of the HIP functions whose errors do not count.
const UNCHECKED_FUNCTIONS: [&str; 6] = ["Free", "Destroy", "Unload", "Unregister", "Release", "hipLaunchKernel"];
/// Parts of the names of destructors, in Rust and in C++.
const DESTRUCTORS: [&str; 5] = ["drop_in_place", "drop_glue", "drop_slow", "Drop>::drop", "::~"];

static PROGRAM_GOT_ERROR: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __tls_get_addr(variable: *mut c_void) -> *mut c_void;
}

pub fn program_got_error() -> bool {
    PROGRAM_GOT_ERROR.load(SeqCst)
}

/// Starts to watch HIP's calls. This must come before HIP is told of the fault, or the first error could pass unseen.
pub fn watch_hip_calls() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // Once the program is exiting no error counts, so there is nothing to watch.
        if super::has_begun() {
            return;
        }
        // Where calls cannot be watched, the program gets the benefit of the doubt.
        if !install_hook() {
            PROGRAM_GOT_ERROR.store(true, SeqCst);
        }
    });
}

/// Replaces `__tls_get_addr` in HIP's global offset table, and returns whether that worked.
///
/// The entry is found by its value: any word of HIP's data that holds the function's address is replaced.
fn install_hook() -> bool {
    let mut is_installed = false;
    for segment in HIP_SEGMENTS.iter().filter(|segment| segment.is_writable) {
        let first_word = segment.range.start.next_multiple_of(WORD);
        let last_word = segment.range.end - WORD;
        for address in (first_word..=last_word).step_by(WORD) {
            let entry: *mut usize = std::ptr::with_exposed_provenance_mut(address);
            // SAFETY: the word is aligned and in a loaded segment.
            if unsafe { entry.read_volatile() } != __tls_get_addr as *const () as usize {
                continue;
            }

            let page = entry.map_addr(|address| address & !(PAGE - 1));
            // SAFETY: the page holds data, which the dynamic linker made read-only after filling it in. The hook
            // does all that the function it replaces does.
            unsafe {
                if libc::mprotect(page.cast(), PAGE, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                    AtomicUsize::from_ptr(entry).store(tls_get_addr_hook as *const () as usize, SeqCst);
                    is_installed = true;
                }
            }
        }
    }
    is_installed
}

/// Notes whether the HIP call in progress gives the program the error, and then does what HIP asked for.
unsafe extern "C" fn tls_get_addr_hook(variable: *mut c_void) -> *mut c_void {
    if !program_got_error() && !super::has_begun() && super::is_gpu_process() {
        let stack = Backtrace::new_unresolved();
        if HipCall::find(&stack).is_some_and(|call| error_counts(&call)) {
            PROGRAM_GOT_ERROR.store(true, SeqCst);
        }
    }
    // SAFETY: HIP meant the argument for this function.
    unsafe { __tls_get_addr(variable) }
}

/// Whether a program can be expected to look at this call's result.
fn error_counts(call: &HipCall) -> bool {
    let is_usually_unchecked = UNCHECKED_FUNCTIONS.iter().any(|part| call.function.contains(part));
    !is_usually_unchecked && !call.callers.iter().any(is_destructor)
}

fn is_destructor(frame: &BacktraceFrame) -> bool {
    let mut frame = frame.clone();
    frame.resolve();
    let mut names = frame.symbols().iter().filter_map(hip_call::caller_name);
    names.any(|name| DESTRUCTORS.iter().any(|part| name.contains(part)))
}
