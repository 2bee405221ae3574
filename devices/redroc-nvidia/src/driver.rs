//! Loads NVIDIA's libraries, calls into them, and exports HIP's functions.
//!
//! HIP's handles are the driver's own, and its status codes, flags and most enums have the driver's
//! values, so most functions only pass their arguments on.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::Library;
use redroc_sys::hip::hipError_t;

/// A failure is a status code: that of the NVIDIA library in use, or of its counterpart if they agree.
pub type Result<T = ()> = std::result::Result<T, u32>;

pub const INVALID_VALUE: u32 = hipError_t::hipErrorInvalidValue.0;

pub struct Loaded {
    pub library: Option<Library>,
    /// The status of a call that cannot be made.
    pub missing: u32,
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

/// The first of these libraries on the library path or in a toolkit, and its folder in the second case.
fn find(names: &[&str]) -> Option<(Library, PathBuf)> {
    let mut folders =
        std::iter::once(PathBuf::new()).chain(toolkits().flat_map(|root| [root.join("lib64"), root.join("lib")]));
    folders.find_map(|folder| Some((names.iter().find_map(|name| load(&folder.join(name)))?, folder)))
}

fn open(names: &[&str]) -> Option<Library> {
    find(names).map(|(library, _)| library)
}

fn open_nvrtc() -> Option<Library> {
    let (library, folder) = find(&["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"])?;
    // NVRTC looks for its other half on the library path alone, unless that is loaded already.
    let files = folder.read_dir().into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.")) {
        std::mem::forget(load(&file.path()));
    }
    Some(library)
}

pub static CUDA: LazyLock<Loaded> =
    LazyLock::new(|| Loaded { library: open(&["libcuda.so.1"]), missing: hipError_t::hipErrorNoDevice.0 });

pub static NVRTC: LazyLock<Loaded> = LazyLock::new(|| Loaded {
    library: open_nvrtc(),
    missing: redroc_sys::hiprtc::hiprtcResult::HIPRTC_ERROR_INTERNAL_ERROR.0,
});

/// A maths library has no status or log that could say that it is absent, so that is printed.
fn maths_library(names: &[&str], missing: u32) -> Loaded {
    let library = open(names);
    if library.is_none() {
        eprintln!("redroc: {} was not found; install NVIDIA's CUDA toolkit, or set CUDA_PATH", names[0]);
    }
    Loaded { library, missing }
}

pub static CUBLAS: LazyLock<Loaded> = LazyLock::new(|| {
    maths_library(&["libcublas.so.13", "libcublas.so.12", "libcublas.so"], crate::blas::NOT_INITIALIZED)
});

pub static CURAND: LazyLock<Loaded> =
    LazyLock::new(|| maths_library(&["libcurand.so.10", "libcurand.so"], crate::rand::INITIALIZATION_FAILED));

/// Calls a function of one of those libraries by name. Its signature is taken from the arguments' types,
/// so it needs an `unsafe` block, and arguments of exactly the header's widths.
macro_rules! call {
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

pub fn address(loaded: &Loaded, name: &str) -> Result<usize> {
    // SAFETY: the symbol is only read as an address here.
    let symbol = loaded.library.as_ref().and_then(|library| unsafe { library.get::<*const ()>(name) }.ok());
    symbol.map(|symbol| *symbol as usize).ok_or(loaded.missing)
}

thread_local! {
    pub static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

pub fn hip_status(outcome: Result) -> hipError_t {
    let status = match outcome {
        Ok(()) => return hipError_t::hipSuccess,
        // The kinds of kernel fault that HIP has no code for.
        Err(714..=718) => hipError_t::hipErrorLaunchFailure,
        Err(status) => hipError_t(status),
    };
    LAST_ERROR.set(status.0);
    status
}

/// Exports functions with the signatures that `redroc-sys` has for them. Their bodies are unsafe
/// blocks that give a [`Result`], and rely on the caller keeping HIP's contract.
macro_rules! export {
    ($module:ident, $status:ty, $finish:expr; $(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        const _: unsafe fn($($type),*) -> std::result::Result<$status, redroc_sys::LoadError> = redroc_sys::$module::$name;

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
            $(fn $name($($arg: $type),*) { $crate::device::current()?; $body })*
        }
    };
}

/// Exports HIP functions whose counterparts in the driver take the very same arguments.
macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),* $(,)?) => $target:ident;)*) => {
        hip_functions! { $(fn $name($($arg: $type),*) { call!(CUDA.$target($($arg),*)) })* }
    };
}

/// Writes a result through a pointer that is null or valid.
///
/// # Safety
///
/// As just said.
pub unsafe fn put<T>(place: *mut T, value: T) -> Result {
    // SAFETY: the caller's promise.
    (!place.is_null()).then(|| unsafe { place.write(value) }).ok_or(INVALID_VALUE)
}
