//! What the emulator does when the program ends. The steps come in this order:
//!
//! 1. Before any exit handler runs, the exit is noted. An error that HIP returns after that no longer counts as
//!    having reached the program.
//! 2. Before HIP's own handlers, [`before_hip_cleanup`] lets the queued work run. If a kernel has faulted, it asks
//!    [`error_delivery`] whether the program ever got the error.
//! 3. After all handlers, [`after_all_handlers`] writes the statistics and the checker's summary. It may turn the
//!    program's success into a failure.
//!
//! The C library runs exit handlers in the reverse order of their registration. So step 3 is registered as this
//! library loads, and step 2 only after HIP has registered its own.

pub mod error_delivery;

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::ffi::report;
use crate::{check, queue, signal, stats};

/// The exit status of a program that would have succeeded, but for an unchecked fault or the findings of `--check`.
/// The number need only differ from the usual statuses of failure, such as 1 and a panic's 101.
const FAILURE_STATUS: c_int = 66;

/// The ID of the process that called `hsa_init`, as opposed to a fork of it.
static GPU_PROCESS: AtomicU32 = AtomicU32::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// A kernel faulted, and the program never got the error.
static HAS_UNCHECKED_FAULT: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// glibc's form of `atexit` whose handler is given the exit status.
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

/// Runs as the library loads, so that step 3 comes after every destructor of the program and of HIP.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        // SAFETY: the function stays loaded, since this library is never unloaded.
        unsafe { on_exit(after_all_handlers, std::ptr::null_mut()) };

        // SAFETY: these calls have no arguments.
        let is_main_thread = unsafe { libc::gettid() == libc::getpid() };
        if is_main_thread {
            thread_local!(static MAIN_THREAD: NoteExitOnDrop = const { NoteExitOnDrop });
            // The first use registers the destructor.
            MAIN_THREAD.with(|_| {});
        }
    }
    on_load
};

/// Notes a return from `main`, after which the thread's locals are destroyed before any exit handler runs.
struct NoteExitOnDrop;

impl Drop for NoteExitOnDrop {
    fn drop(&mut self) {
        note_exit();
    }
}

/// Notes a call of `exit` on any thread. This library is preloaded, so its `exit` hides the C library's.
#[unsafe(no_mangle)]
extern "C" fn exit(status: c_int) -> ! {
    note_exit();
    // SAFETY: this library needs the C library, so there is a next `exit`, and it has this signature.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"exit".as_ptr());
        std::mem::transmute::<*mut c_void, extern "C" fn(c_int) -> !>(next)(status)
    }
}

/// Step 1.
fn note_exit() {
    // The child of a `vfork` shares this memory, and its exit is not the parent's.
    if is_gpu_process() {
        HAS_BEGUN.store(true, SeqCst);
    }
}

/// Whether the program has returned from `main` or called `exit`.
pub fn has_begun() -> bool {
    HAS_BEGUN.load(SeqCst)
}

/// Whether the exit has begun, and a kernel has faulted.
pub fn has_begun_after_fault() -> bool {
    has_begun() && queue::has_faulted()
}

/// Makes this process the one whose exit runs the steps.
pub fn set_gpu_process() {
    GPU_PROCESS.store(std::process::id(), SeqCst);
}

/// False in a forked child, which has none of the GPU's threads, and may have inherited locks that stay locked.
fn is_gpu_process() -> bool {
    GPU_PROCESS.load(SeqCst) == std::process::id()
}

/// Registers step 2, so that it runs before the clean-up that HIP has registered so far.
///
/// This is called when HIP adds its first callback on an HSA signal. In some programs that first happens during the
/// clean-up itself, which is too late, so this is also called when HIP creates its first queue.
pub fn run_before_hip_cleanup() {
    // SAFETY: the function stays loaded, since this library is never unloaded.
    unsafe { libc::atexit(before_hip_cleanup) };
}

/// Step 2. Later faults do not count: they come from other threads' kernels, whose memory the exit takes away.
extern "C" fn before_hip_cleanup() {
    static DRAIN: Once = Once::new();
    if !is_gpu_process() {
        return;
    }
    note_exit();

    DRAIN.call_once(|| {
        queue::drain();
        // This is reported here and not in step 3, since some of ROCm's handlers abort after a fault.
        if queue::has_faulted() && !error_delivery::program_got_error() {
            report(format_args!("a kernel faulted, as reported above, and the program never checked for it"));
            HAS_UNCHECKED_FAULT.store(true, SeqCst);
        }
    });
    // HIP's clean-up frees what its callbacks on HSA signals may still use. So this waits for the callbacks that are
    // ready, and makes each later free wait for them too.
    signal::start_yielding_to_handlers();
}

/// Step 3.
extern "C" fn after_all_handlers(status: c_int, _data: *mut c_void) {
    if !is_gpu_process() {
        return;
    }
    stats::write_reports();
    let finding_count = check::finish(queue::has_faulted());

    let has_failed = finding_count > 0 || HAS_UNCHECKED_FAULT.load(SeqCst);
    if has_failed && status == 0 {
        // SAFETY: null stands for all streams, and nothing is left to run but their flushing.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(FAILURE_STATUS);
        }
    }
}
