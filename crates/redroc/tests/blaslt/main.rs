//! hipBLASLt, through the real library, against plain loops on the host.

mod case;
mod failures;
mod handles;
mod products;
mod shapes;

use std::sync::Arc;

use redroc::blaslt::HipBlasLt;
use redroc::hip::{HipContext, HipStream};

fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}

fn handle() -> HipBlasLt {
    HipBlasLt::new(&stream()).unwrap()
}

/// Beside Debian's HIP 6, the compiler's cache mixes up hipBLASLt's kernel files.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn turn_the_cache_off() {
        let hip = redroc::sys::hip::LIBRARY.find().ok().and_then(|path| path.canonicalize().ok());
        if hip.is_some_and(|path| path.to_string_lossy().contains("libamdhip64.so.6")) {
            // SAFETY: there is only one thread before `main`.
            unsafe { std::env::set_var("AMD_COMGR_CACHE", "0") };
        }
    }
    turn_the_cache_off
};
