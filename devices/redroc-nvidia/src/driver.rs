//! Loads NVIDIA's libraries, and has the macros with which the other modules call them and export HIP's functions over
//! them.
//!
//! HIP's handles are those of CUDA's driver, and its status codes, flags and most enums have the driver's values, so
//! most functions only pass their arguments on.
//!
//! Nothing of NVIDIA's is needed to build. Each library is a static here that loads on first use, and
//! `call!(CUDA.cuInit(0u32))` looks a function up in one. The exporting macros build on each other:
//!
//! | Macro | Exports |
//! | --- | --- |
//! | `export!` | Functions of any AMD library, from bodies that give a [`Result`] |
//! | `hip_functions!` | HIP functions that need the thread to have a current device |
//! | `forward!` | Such HIP functions whose body is one driver call with the same arguments |

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::Library;
use redroc_sys::hip::hipError_t;

/// A failure is a status code of the NVIDIA library in use. Where AMD's library has the same numbers, as HIP and hipRTC
/// do, AMD's names for them are used.
pub type Result<T = ()> = std::result::Result<T, u32>;

pub const INVALID_VALUE: u32 = hipError_t::hipErrorInvalidValue.0;

/// `CUDA_ERROR_HARDWARE_STACK_ERROR` to `CUDA_ERROR_INVALID_PC`: the kinds of kernel fault that HIP has no code for.
const CUDA_ONLY_FAULTS: std::ops::RangeInclusive<u32> = 714..=718;

pub struct NvidiaLibrary {
    /// `None` if the library is not installed.
    pub library: Option<Library>,
    /// The status of a call whose library or function is missing.
    pub missing_status: u32,
}

/// Where a CUDA toolkit may be.
pub fn toolkits() -> impl Iterator<Item = PathBuf> {
    ["CUDA_PATH", "CUDA_HOME"]
        .into_iter()
        .filter_map(std::env::var_os)
        .map(PathBuf::from)
        .chain(["/usr/local/cuda".into()])
}

fn load(path: &Path) -> Option<Library> {
    // SAFETY: NVIDIA's initialisers have no preconditions.
    unsafe { Library::new(path) }.ok()
}

/// Loads the first of these libraries on the library path or in a toolkit. Also returns the toolkit's folder that holds
/// it, or an empty path if it came from the library path.
fn find(names: &[&str]) -> Option<(Library, PathBuf)> {
    // A name with no folder has the dynamic linker search the library path.
    let mut folders = vec![PathBuf::new()];
    folders.extend(toolkits().flat_map(|root| [root.join("lib64"), root.join("lib")]));

    for folder in folders {
        if let Some(library) = names.iter().find_map(|name| load(&folder.join(name))) {
            return Some((library, folder));
        }
    }
    None
}

fn open(names: &[&str]) -> Option<Library> {
    find(names).map(|(library, _)| library)
}

fn open_nvrtc() -> Option<Library> {
    let (library, folder) = find(&["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"])?;
    // NVRTC looks for `libnvrtc-builtins` on the library path alone, and would miss a toolkit's copy. So that copy is
    // loaded here and never unloaded, and NVRTC then finds it already in the process.
    let files = folder.read_dir().into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.")) {
        std::mem::forget(load(&file.path()));
    }
    Some(library)
}

pub static CUDA: LazyLock<NvidiaLibrary> = LazyLock::new(|| NvidiaLibrary {
    library: open(&["libcuda.so.1"]),
    missing_status: hipError_t::hipErrorNoDevice.0,
});

/// NVIDIA's run-time compiler.
pub static NVRTC: LazyLock<NvidiaLibrary> = LazyLock::new(|| NvidiaLibrary {
    library: open_nvrtc(),
    missing_status: redroc_sys::hiprtc::hiprtcResult::HIPRTC_ERROR_INTERNAL_ERROR.0,
});

/// A maths library has no status or log that could say that it is absent, so that is printed.
fn maths_library(names: &[&str], missing_status: u32) -> NvidiaLibrary {
    let library = open(names);
    if library.is_none() {
        eprintln!("redroc: {} was not found; install NVIDIA's CUDA toolkit, or set CUDA_PATH", names[0]);
    }
    NvidiaLibrary { library, missing_status }
}

pub static CUBLAS: LazyLock<NvidiaLibrary> = LazyLock::new(|| {
    maths_library(&["libcublas.so.13", "libcublas.so.12", "libcublas.so"], crate::blas::NOT_INITIALIZED)
});

pub static CURAND: LazyLock<NvidiaLibrary> =
    LazyLock::new(|| maths_library(&["libcurand.so.10", "libcurand.so"], crate::rand::INITIALIZATION_FAILED));

/// Calls a function of one of the four libraries above by name. Its signature is taken from the arguments' types, so it
/// needs an `unsafe` block, and arguments of exactly the header's widths.
macro_rules! call {
    // Gives one `_` for each argument, so that the compiler infers the function pointer's parameter types.
    (@type $argument:expr) => { _ };
    ($library:ident.$name:ident($($argument:expr),*)) => {{
        static ADDRESS: std::sync::LazyLock<$crate::driver::Result<usize>> =
            std::sync::LazyLock::new(|| $crate::driver::address(&$crate::driver::$library, stringify!($name)));
        ADDRESS.and_then(|address| {
            #[allow(clippy::missing_transmute_annotations)]
            let function: unsafe extern "C" fn($(call!(@type $argument)),*) -> u32 = std::mem::transmute(address);
            match function($($argument),*) {
                0 => Ok(()),
                status => Err(status),
            }
        })
    }};
}

/// Looks a function up, for `call!`.
pub fn address(nvidia: &NvidiaLibrary, name: &str) -> Result<usize> {
    // SAFETY: the symbol is only read as an address here.
    let symbol = nvidia.library.as_ref().and_then(|library| unsafe { library.get::<*const ()>(name) }.ok());
    symbol.map(|symbol| *symbol as usize).ok_or(nvidia.missing_status)
}

thread_local! {
    /// What `hipGetLastError` returns.
    pub static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

/// Turns the driver's outcome into HIP's status, and records a failure as the thread's last error.
pub fn hip_status(outcome: Result) -> hipError_t {
    let status = match outcome {
        Ok(()) => return hipError_t::hipSuccess,
        Err(status) if CUDA_ONLY_FAULTS.contains(&status) => hipError_t::hipErrorLaunchFailure,
        Err(status) => hipError_t(status),
    };
    LAST_ERROR.set(status.0);
    status
}

/// Exports functions with the signatures that `redroc-sys` has for them. Their bodies are unsafe
/// blocks that give a [`Result`], and rely on the caller keeping HIP's contract.
///
/// The first line names the module of `redroc-sys`, its status type, and the function that turns a `Result` into one.
macro_rules! export {
    ($module:ident, $status:ty, $finish:expr; $(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        // This compiles only if the signature is the binding's.
        const _: unsafe fn($($type),*) -> std::result::Result<$status, redroc_sys::LoadError> =
            redroc_sys::$module::$name;

        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $status {
            // SAFETY: the caller keeps HIP's contract, which is the driver's for the same arguments.
            let body = || -> $crate::driver::Result { unsafe { $body } };
            $finish(body())
        }
    )*};
}

/// Exports HIP functions, which first make sure that the thread has a current device.
macro_rules! hip_functions {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {
        export! {
            hip, redroc_sys::hip::hipError_t, $crate::driver::hip_status;
            $(fn $name($($arg: $type),*) { $crate::device::ensure_current()?; $body })*
        }
    };
}

/// Exports HIP functions whose counterparts in the driver take the very same arguments.
macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),* $(,)?) => $target:ident;)*) => {
        hip_functions! { $(fn $name($($arg: $type),*) { call!(CUDA.$target($($arg),*)) })* }
    };
}

/// Writes to an output parameter, or fails if it is null.
///
/// # Safety
///
/// `place` must be null, or valid for writing a `T`.
pub unsafe fn write_result<T>(place: *mut T, value: T) -> Result {
    if place.is_null() {
        return Err(INVALID_VALUE);
    }
    // SAFETY: the pointer is not null, so the caller promises that it is valid.
    unsafe { place.write(value) };
    Ok(())
}
