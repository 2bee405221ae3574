//! Keeps the loading of a maths library apart from compilation, since the two could deadlock inside ROCm.
//!
//! A library that holds kernels hands them to HIP as it loads. The load takes the compiler's lock while it holds the
//! dynamic linker's lock, whereas a compilation takes the same two locks the other way round. So compilations share a
//! reader-writer lock of our own, and a library's first load takes it exclusively.

use super::lock::{Rank, RwLock};
use super::process;

static COMPILER_OR_LOADER: RwLock<()> = RwLock::new(Rank::CompilerOrLoader, ());

/// Loads a maths library, and gives its path. The first load waits until no call of this crate is compiling.
#[cfg(any(feature = "blas", feature = "blaslt", feature = "fft", feature = "rand", feature = "sparse"))]
pub(crate) fn load(library: &'static redroc_sys::Library) -> crate::Result<&'static std::path::Path> {
    use super::lock::Mutex;

    static LOADED: Mutex<Vec<&str>> = Mutex::new(Rank::LoadedLibraries, Vec::new());

    super::call::check_may_use_gpu()?;
    let is_loaded = LOADED.lock().contains(&library.name());
    if !is_loaded {
        super::target_machine::check_has(library)?;
        let _exclusive = COMPILER_OR_LOADER.write();
        // An exit of the process waits for this guard, so it cannot destroy ROCm's state during the load.
        let _in_progress = process::CallInProgress::begin()?;
        library.load()?;
        // The library has registered exit handlers, which destroy its state. This crate's exit handler waits for the
        // calls and the GPU work that still use that state, so it must run before the library's handlers.
        process::handle_exit_first();
        LOADED.lock().push(library.name());
    }
    // The library is loaded by now, so this only gives its path.
    Ok(library.load()?)
}

/// Makes a call that may compile kernels. The call must not load a maths library.
pub(crate) fn compiling<R>(call: impl FnOnce() -> R) -> R {
    // A forked child may have inherited the lock while it was held. The call fails there by itself.
    if process::is_forked_child() {
        return call();
    }
    // A recursive read does not queue behind a waiting writer, so nested calls cannot deadlock.
    let _shared = COMPILER_OR_LOADER.read_recursive();
    call()
}
