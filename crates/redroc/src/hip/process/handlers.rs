//! The handlers that glibc runs on `exit` and `fork`. They set the flags of the *gate* in the [parent module](super): a
//! check in every call into ROCm, which counts the call, and refuses it once the exit has begun. Another flag makes
//! every call fail in a forked child.
//!
//! Exit handlers run newest first, and ours must run before those of ROCm, which destroy what other threads' calls are
//! using. Each library registers some as it loads, so ours is registered again after each load. A library may register
//! more at any later call, though. So when the main thread exits, ours is registered once more by a thread-local's
//! destructor, since such destructors run before all exit handlers.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::{
    CALLS_INSIDE, HAS_WAITED_FOR_GPUS, IS_EXITING, IS_FORKED_CHILD, OWN_CALLS_INSIDE, PASSES_CLOSED_GATE,
    is_forked_child,
};
use crate::hip::HipContext;

/// How long an exit waits for calls and GPU work together, so that an endless kernel cannot hold up the exit. The three
/// times here are arbitrary. This one must let ordinary work finish.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// The pause between two looks at whether the calls or the GPU work have ended.
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// How long after the deadline the exit gives up on the thread that waits for the GPUs, if that is stuck in HIP.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

unsafe extern "C" {
    /// Like `atexit`, but the handler is told the exit status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Makes our exit handler run before all that have been registered so far.
pub(crate) fn handle_exit_first() {
    static KEEP_LOADED: Once = Once::new();
    KEEP_LOADED.call_once(keep_this_code_loaded);
    // SAFETY: the handler ignores its argument, and its code stays loaded.
    unsafe { on_exit(at_exit, null_mut()) };
}

/// If this crate is part of a plug-in, stops that from being unloaded while `on_exit` points into it.
fn keep_this_code_loaded() {
    // SAFETY: `Dl_info` is plain data, which `dladdr` fills with a C string if it succeeds. With `RTLD_NOLOAD`,
    // `dlopen` only changes the flags of a library that is already loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(at_exit as *const c_void, &raw mut info) != 0 {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// Makes the children of later forks refuse to use the GPU.
pub(crate) fn handle_fork() {
    extern "C" fn in_child() {
        IS_FORKED_CHILD.store(true, SeqCst);
    }

    static IS_REGISTERED: Once = Once::new();
    IS_REGISTERED.call_once(|| {
        // SAFETY: the handler only stores to an atomic, which is safe between `fork` and `exec`.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
}

/// Registers the exit handler again when it is dropped. It lives in a thread-local of the main thread.
struct RegisterOnDrop;

impl Drop for RegisterOnDrop {
    fn drop(&mut self) {
        // A forked child's own handlers are to run before the one that it inherited from us.
        if !is_forked_child() {
            handle_exit_first();
        }
    }
}

/// Gives the main thread its [`RegisterOnDrop`]. It runs as the program loads, since the main thread may never call
/// this crate.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = {
    extern "C" fn watch_main_thread() {
        thread_local!(static REGISTER_AT_EXIT: RegisterOnDrop = const { RegisterOnDrop });
        // SAFETY: these calls have no arguments. glibc has a `gettid` function only since 2.30.
        let is_main_thread = unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
        if is_main_thread {
            // The first use of a thread-local registers its destructor.
            REGISTER_AT_EXIT.with(|_| {});
        }
    }
    watch_main_thread
};

/// Closes the gate, and waits for other threads' calls and for the GPUs.
extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if is_forked_child() {
        // HIP 6.4's own handlers would hang, since its threads are not in this process.
        exit_without_handlers(status);
    }
    // Setting this closes the gate. The handler is registered many times, and only its first run has work to do.
    if IS_EXITING.swap(true, SeqCst) {
        return;
    }
    PASSES_CLOSED_GATE.set(true);

    let deadline = Instant::now() + LONGEST_WAIT;
    // `CALLS_INSIDE` counts the calls of all threads, this one's included. A library may have called `exit` from within
    // one of this thread's own calls.
    let own_calls = OWN_CALLS_INSIDE.get();
    let others_have_left = || poll_until(deadline, || CALLS_INSIDE.load(SeqCst) == own_calls);
    if others_have_left() && own_calls == 0 {
        wait_for_gpus(deadline);
    }
    // Asked again, since the thread that waits for the GPUs may now be stuck inside a call of its own.
    if !others_have_left() {
        // ROCm's handlers would destroy what another thread is still using.
        exit_without_handlers(status);
    }
    // The threads that the gate has refused sleep until this is set.
    HAS_WAITED_FOR_GPUS.store(true, SeqCst);
}

/// Waits for `condition`, and tells whether it came true before the deadline.
fn poll_until(deadline: Instant, condition: impl Fn() -> bool) -> bool {
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}

/// Waits until every stream is idle. A new thread asks HIP, since HIP's thread-locals on the exiting thread have been
/// destroyed.
fn wait_for_gpus(deadline: Instant) {
    let streams = HipContext::all_streams();
    if streams.is_empty() {
        return;
    }

    // Nothing is sent: dropping `finish` is the signal.
    let (finish, finished) = channel::<()>();
    let wait = move || {
        PASSES_CLOSED_GATE.set(true);
        poll_until(deadline, || !streams.iter().any(|stream| stream.is_running_work()));
        // Dropping a stream would wait for it without a limit.
        std::mem::forget(streams);
        drop(finish);
        // If this thread ended, the destructors of HIP's thread-locals would run here while the exiting thread runs
        // HIP's exit handlers. So it never ends.
        loop {
            std::thread::park();
        }
    };
    if std::thread::Builder::new().name("redroc exit".into()).spawn(wait).is_ok() {
        let _ = finished.recv_timeout(deadline.saturating_duration_since(Instant::now()) + GRACE_PERIOD);
    }
}

/// Flushes C's output, and ends the process without running the remaining exit handlers.
fn exit_without_handlers(status: c_int) -> ! {
    // SAFETY: null stands for all of C's output streams, and `_exit` takes any status.
    unsafe {
        libc::fflush(null_mut());
        libc::_exit(status)
    }
}
