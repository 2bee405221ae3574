//! Keeps the loading of a library apart from the compiler.
//!
//! A library that holds kernels hands them to HIP as it loads. That takes the compiler's lock under the
//! dynamic linker's, while a compilation takes the same two the other way round.

use parking_lot::RwLock;

static LOCK: RwLock<()> = RwLock::new(());

/// Loads a maths library, the first time at a moment when no thread of ours compiles.
#[cfg(any(feature = "blas", feature = "blaslt", feature = "fft", feature = "rand", feature = "sparse"))]
pub(crate) fn load(library: &'static redroc_sys::Library) -> crate::Result<&'static std::path::Path> {
    static TRIED: parking_lot::Mutex<Vec<&str>> = parking_lot::Mutex::new(Vec::new());
    super::stream::refuse_in_callback()?;
    if !TRIED.lock().contains(&library.name()) {
        let _alone = LOCK.write();
        let _in_progress = super::process::CallInProgress::begin()?;
        library.load()?;
        super::process::handle_exit_first();
        TRIED.lock().push(library.name());
    }
    Ok(library.load()?)
}

/// Makes a call that may compile kernels. It must not load a maths library.
pub(crate) fn compiling<R>(call: impl FnOnce() -> R) -> R {
    // A forked child may have inherited the lock. The call fails there by itself.
    let _shared = (!super::process::is_forked_child()).then(|| LOCK.read_recursive());
    call()
}
