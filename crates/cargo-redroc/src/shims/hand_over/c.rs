//! The parts of the C library that the shim uses, behind safe functions. Its constants are those of Linux on x86-64.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::{ptr, slice};

pub const PATH_MAX: usize = 4096;
const AT_FDCWD: c_int = -100;
const X_OK: c_int = 1;
const O_NONBLOCK: c_int = 0o4000;
const O_CLOEXEC: c_int = 0o2000000;
const SEEK_END: c_int = 2;
const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const MAP_PRIVATE: c_int = 2;
const MAP_ANONYMOUS: c_int = 0x20;
const MAP_FAILED: *mut c_void = usize::MAX as _;
const RTLD_NEXT: *mut c_void = usize::MAX as _;

// Before glibc 2.34, `dlsym` has a library of its own.
#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

#[link(name = "c")]
unsafe extern "C" {
    static mut environ: *const *const c_char;
    pub safe fn abort() -> !;
    safe fn __errno_location() -> *mut c_int;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn close(file: c_int) -> c_int;
    fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
    fn mmap(at: *mut c_void, length: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
    fn munmap(at: *mut c_void, length: usize) -> c_int;
    fn memmem(text: *const u8, text_length: usize, part: *const u8, part_length: usize) -> *const u8;
    fn readlinkat(folder: c_int, path: *const c_char, buffer: *mut u8, size: usize) -> isize;
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to this thread's `errno`.
    let before = unsafe { __errno_location().read() };
    let result = work();
    // SAFETY: as above.
    unsafe { __errno_location().write(before) };
    result
}

/// The address of a function in the libraries that come after this one, or null.
pub fn next_definition(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }
}

pub fn is_glibc() -> bool {
    !next_definition(c"gnu_get_libc_version").is_null()
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    // SAFETY: each pointer comes with its slice's length.
    !unsafe { memmem(text.as_ptr(), text.len(), part.as_ptr(), part.len()) }.is_null()
}

pub fn is_executable(path: &CStr) -> bool {
    // SAFETY: the path is a C string.
    unsafe { access(path.as_ptr(), X_OK) == 0 }
}

/// The target of a link, if it fits in `buffer`. This avoids `readlink`, which the `own_path` shim replaces.
pub fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    // SAFETY: the pointers are to a C string, and to a buffer of the length given.
    let length = unsafe { readlinkat(AT_FDCWD, link.as_ptr(), buffer.as_mut_ptr(), buffer.len()) };
    *buffer.get_mut(usize::try_from(length).ok()?)? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// A program's arguments or variables.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Strings(*const *const c_char);

impl Strings {
    /// # Safety
    ///
    /// `array` is null, or holds C strings and then a null pointer. They outlive all use of the result.
    pub unsafe fn new(array: *const *const c_char) -> Self {
        Self(array)
    }

    pub fn environment() -> Self {
        // SAFETY: as for `getenv`, the program must not change its environment while another thread reads it.
        unsafe { Self::new(environ) }
    }

    pub fn iter<'a>(self) -> impl Iterator<Item = &'a CStr> + Clone {
        let indexes = if self.0.is_null() { 0..0 } else { 0..usize::MAX };
        // SAFETY: this stops at the null pointer that ends the array.
        let entries =
            indexes.map(move |index| unsafe { self.0.add(index).read() }).take_while(|entry| !entry.is_null());
        // SAFETY: the entries before that are C strings.
        entries.map(|entry| unsafe { CStr::from_ptr(entry) })
    }

    /// The value of a variable.
    pub fn value<'a>(self, name: &[u8]) -> Option<&'a CStr> {
        let value = self.iter().find_map(|entry| entry.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"="))?;
        CStr::from_bytes_with_nul(value).ok()
    }
}

/// Memory from `mmap`.
pub struct Mapping {
    address: *mut c_void,
    length: usize,
}

impl Mapping {
    /// The whole of a file that this user may execute.
    pub fn of_executable(path: &CStr) -> Option<Self> {
        if !is_executable(path) {
            return None;
        }
        // SAFETY: the path is a C string. Without `O_NONBLOCK`, a named pipe would wait for a writer.
        let file = unsafe { open(path.as_ptr(), O_NONBLOCK | O_CLOEXEC) };
        if file < 0 {
            return None;
        }
        // SAFETY: the descriptor is this function's own.
        let length = unsafe { lseek(file, 0, SEEK_END) };
        let mapping = usize::try_from(length).ok().and_then(|length| Self::new(length, PROT_READ, MAP_PRIVATE, file));
        // SAFETY: as above.
        unsafe { close(file) };
        mapping
    }

    /// An array of these strings' addresses, and then a null pointer.
    pub fn of_strings<'a>(strings: impl Iterator<Item = &'a CStr> + Clone) -> Option<Self> {
        let count = strings.clone().count();
        let bytes = (count + 1) * size_of::<*const c_char>();
        let array = Self::new(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)?;
        for (index, string) in strings.take(count).enumerate() {
            // SAFETY: the array has room for `count` entries, and one more that stays zero.
            unsafe { array.address.cast::<*const c_char>().add(index).write(string.as_ptr()) };
        }
        Some(array)
    }

    fn new(length: usize, protection: c_int, flags: c_int, file: c_int) -> Option<Self> {
        // SAFETY: a mapping with no fixed address replaces nothing.
        let address = unsafe { mmap(ptr::null_mut(), length, protection, flags, file, 0) };
        (address != MAP_FAILED).then(|| Self { address, length })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable, has this length, and lasts as long as `self`.
        unsafe { slice::from_raw_parts(self.address.cast(), self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no slice of the mapping outlives `self`.
        unsafe { munmap(self.address, self.length) };
    }
}
