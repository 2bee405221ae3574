//! Loads NVIDIA's libraries, calls into them, and exports HIP's functions.
//!
//! HIP's handles are the driver's own, and its status codes, flags and most enums have the driver's
//! values, so most functions only pass their arguments on.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::LazyLock;

use libloading::Library;
use redroc_sys::hip::hipError_t;

/// A failure is a status code: the driver's or HIP's, or else NVRTC's or hipRTC's.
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

fn open(names: &[&str]) -> Option<Library> {
    let folders =
        std::iter::once(PathBuf::new()).chain(toolkits().flat_map(|root| [root.join("lib64"), root.join("lib")]));
    // SAFETY: NVIDIA's initialisers have no preconditions.
    folders
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
        .find_map(|path| unsafe { Library::new(&path) }.ok())
}

pub static CUDA: LazyLock<Loaded> =
    LazyLock::new(|| Loaded { library: open(&["libcuda.so.1"]), missing: hipError_t::hipErrorNoDevice.0 });

pub static NVRTC: LazyLock<Loaded> = LazyLock::new(|| Loaded {
    library: open(&["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]),
    missing: redroc_sys::hiprtc::hiprtcResult::HIPRTC_ERROR_INTERNAL_ERROR.0,
});

/// Calls a function of `CUDA` or `NVRTC` by name. Its signature is taken from the arguments' types,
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
