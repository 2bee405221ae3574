//! What the emulator has to say when the program ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{check, stats};

/// The exit status of a program that would have succeeded, but for the checker's findings.
const FINDINGS: c_int = 66;

/// The process that started the GPU, as opposed to a fork of it.
static OWNER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

/// Runs as the library loads, so that `finish` comes after every destructor of the program and of HIP.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER: extern "C" fn() = {
    extern "C" fn register() {
        // SAFETY: the function stays loaded, since this library is never unloaded.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
    }
    register
};

pub fn arm() {
    OWNER.store(std::process::id(), Relaxed);
}

extern "C" fn finish(status: c_int, _: *mut c_void) {
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    stats::finish();
    if !check::finish() && status == 0 {
        // SAFETY: null stands for all streams, and nothing is left to run but their flushing.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(FINDINGS);
        }
    }
}
