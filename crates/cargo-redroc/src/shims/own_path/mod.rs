//! A library that `cargo redroc start` preloads into a program that it runs through the fetched dynamic linker.
//!
//! Linux takes that linker for the process's executable, so the link `/proc/self/exe` names it. This library answers
//! `readlink` with the program's path instead. `std::env::current_exe` then works, and a program can run itself again.

#![no_std]

use core::ffi::{CStr, c_char, c_int, c_ulong};

/// The entry of the auxiliary vector in which the dynamic linker leaves the path of the program that it loaded.
const AT_EXECFN: c_ulong = 31;
const AT_FDCWD: c_int = -100;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    safe fn getauxval(entry: c_ulong) -> c_ulong;
    fn readlinkat(folder: c_int, path: *const c_char, buffer: *mut c_char, size: usize) -> isize;
}

/// Stands in for the C library's function.
///
/// # Safety
///
/// `path` is null or a C string, and `buffer` has room for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn readlink(path: *const c_char, buffer: *mut c_char, size: usize) -> isize {
    // SAFETY: the caller vouches for `path`.
    let asks_for_program = !path.is_null() && unsafe { CStr::from_ptr(path) } == c"/proc/self/exe";
    if !asks_for_program || buffer.is_null() || size == 0 {
        // SAFETY: the arguments are the caller's own.
        return unsafe { readlinkat(AT_FDCWD, path, buffer, size) };
    }
    // SAFETY: Linux gives every process this entry, which points to a C string that is never freed.
    let program = unsafe { CStr::from_ptr(getauxval(AT_EXECFN) as *const c_char) };
    let length = program.count_bytes().min(size);
    // SAFETY: `length` is within both the string and the buffer.
    unsafe { buffer.copy_from(program.as_ptr(), length) };
    length as isize
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
