//! Binds `rocblas_internal_get_arch_name`, a C++ function that rocBLAS exports and that no public header declares.

use std::ffi::c_int;
use std::mem::{MaybeUninit, transmute};

use super::LIBRARY;
use crate::library::Symbol;

// The tag `cxx11` in each mangled name says that the result is a `CppString`. Later releases take the device's number.
static OF_CURRENT_DEVICE: Symbol = Symbol::new(&LIBRARY, "_Z30rocblas_internal_get_arch_nameB5cxx11v");
static OF_DEVICE: Symbol = Symbol::new(&LIBRARY, "_Z30rocblas_internal_get_arch_nameB5cxx11i");

/// libstdc++'s `std::string`. Text of up to 15 bytes lies in `inline`, so a processor's name leaves nothing to free.
#[repr(C)]
struct CppString {
    text: *const u8,
    len: usize,
    inline: MaybeUninit<[u8; 16]>,
}

/// The processor whose kernels rocBLAS loads for a device, or `None` if this rocBLAS cannot be asked.
///
/// # Safety
///
/// `device` must be the thread's current HIP device.
#[doc(hidden)]
pub unsafe fn __arch_name(device: c_int) -> Option<String> {
    // Only in this ABI is the place for a C++ result passed like a first argument.
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return None;
    }
    let mut name = MaybeUninit::<CppString>::uninit();
    if let Ok(address) = OF_DEVICE.address() {
        // SAFETY: the mangled name gives this signature, and `name` has room for the result.
        unsafe { transmute::<usize, unsafe extern "C" fn(*mut CppString, c_int)>(address)(name.as_mut_ptr(), device) };
    } else {
        let address = OF_CURRENT_DEVICE.address().ok()?;
        // SAFETY: as above.
        unsafe { transmute::<usize, unsafe extern "C" fn(*mut CppString)>(address)(name.as_mut_ptr()) };
    }
    // SAFETY: the call has constructed the string, which has not moved since, so its pointer is good for its length.
    let text = unsafe {
        let CppString { text, len, .. } = *name.as_ptr();
        std::slice::from_raw_parts(text, len)
    };
    String::from_utf8(text.to_vec()).ok()
}
