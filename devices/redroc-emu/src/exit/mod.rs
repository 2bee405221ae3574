//! What the emulator does when the program ends. The steps come in this order:
//!
//! 1. Before any exit handler runs, the exit is noted. From then on, an error no longer reaches the program proper.
//! 2. Before HIP's own handlers, [`before_hip_ends`] lets the queued work run, and learns of its faults.
//! 3. After all handlers, [`finish`] reports, and may turn the program's success into a failure.

pub mod receipt;

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::ffi::report;
use crate::{check, queue, signal, stats};

/// The exit status of a program that would have succeeded, but for an unchecked fault or the checker's findings.
const FAILURE: c_int = 66;

/// The process that started the GPU, as opposed to a fork of it.
static OWNER: AtomicU32 = AtomicU32::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static HAS_UNCHECKED_FAULT: AtomicBool = AtomicBool::new(false);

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
        // SAFETY: these calls have no arguments.
        if unsafe { libc::gettid() == libc::getpid() } {
            thread_local!(static MAIN_THREAD: NoteExitOnDrop = const { NoteExitOnDrop });
            MAIN_THREAD.with(|_| {});
        }
    }
    register
};

/// Notes a return from `main`, after which the thread's locals are destroyed before any exit handler runs.
struct NoteExitOnDrop;

impl Drop for NoteExitOnDrop {
    fn drop(&mut self) {
        note_exit();
    }
}

/// Notes a call of `exit` on any thread. This library is preloaded, so it comes before the C library.
#[unsafe(no_mangle)]
extern "C" fn exit(status: c_int) -> ! {
    note_exit();
    // SAFETY: this library needs the C library, so there is a next `exit`, and it has this signature.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"exit".as_ptr());
        std::mem::transmute::<*mut c_void, extern "C" fn(c_int) -> !>(next)(status)
    }
}

fn note_exit() {
    // The child of a `vfork` shares this memory.
    if is_owner() {
        HAS_BEGUN.store(true, SeqCst);
    }
}

pub fn has_begun() -> bool {
    HAS_BEGUN.load(SeqCst)
}

pub fn arm() {
    OWNER.store(std::process::id(), SeqCst);
}

/// A forked child has none of the GPU's threads, and may have inherited locks that stay locked.
fn is_owner() -> bool {
    OWNER.load(SeqCst) == std::process::id()
}

/// Runs [`before_hip_ends`] before the clean-up that HIP has registered so far. That is asked with the first queue,
/// since the first signal handler may come only during the clean-up, and again with the first signal handler.
pub fn precede_hips_handlers() {
    // SAFETY: the function stays loaded, since this library is never unloaded.
    unsafe { libc::atexit(before_hip_ends) };
}

/// Later faults do not count: they come from other threads' kernels, whose memory the exit takes away.
extern "C" fn before_hip_ends() {
    static DRAIN: Once = Once::new();
    if !is_owner() {
        return;
    }
    note_exit();
    DRAIN.call_once(|| {
        queue::drain();
        // Said here, since some of ROCm's handlers abort after a fault.
        if queue::has_faulted() && !receipt::program_has_the_error() {
            report(format_args!("a kernel faulted, as reported above, and the program never checked for it"));
            HAS_UNCHECKED_FAULT.store(true, SeqCst);
        }
    });
    signal::let_handlers_go_first();
}

extern "C" fn finish(status: c_int, _: *mut c_void) {
    if !is_owner() {
        return;
    }
    stats::finish();
    let is_clean = check::finish() && !HAS_UNCHECKED_FAULT.load(SeqCst);
    if !is_clean && status == 0 {
        // SAFETY: null stands for all streams, and nothing is left to run but their flushing.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(FAILURE);
        }
    }
}
