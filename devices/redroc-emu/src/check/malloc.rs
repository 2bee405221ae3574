//! Wraps the C library's `malloc`, to zero each new block while the emulator's checker (`cargo redroc --check`) is on.
//!
//! At exit, the checker follows pointers through the heap, and reports as leaked the GPU memory that none leads to. A
//! recycled block still holds the pointers of its earlier owners, which would make nearly everything seem reachable.
//! This library is preloaded, so the whole process calls the functions here. Each passes the call on to the C library,
//! and then zeroes the bytes that are new.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

/// A larger block is not cleared. It mostly has fresh pages, which are zero already and take no memory until written.
/// The limit is not derived. It must exceed the usual size of a recycled block that holds pointers.
const MAX_CLEARED_BYTES: usize = 1 << 20;

static CLEARS_BLOCKS: AtomicBool = AtomicBool::new(false);

/// Runs as the library loads, which is before the program's first allocation.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        CLEARS_BLOCKS.store(crate::settings::wants_checker(), Relaxed);
    }
    on_load
};

/// The C library's function that one of this library's hides. It is looked up on first use.
struct NextFunction {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl NextFunction {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// # Safety
    ///
    /// `F` must be the function's pointer type.
    unsafe fn get<F: Copy>(&self) -> F {
        let mut address = self.address.load(Relaxed);
        if address.is_null() {
            // SAFETY: the name is a C string. The C library has it, and a lookup that succeeds allocates nothing.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
            // If this library was loaded as another's dependency, the C library may come before it. The name's first
            // definition in the process is then not this library's.
            if address.is_null() {
                // SAFETY: as above.
                address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, self.name.as_ptr()) };
            }
            self.address.store(address, Relaxed);
        }
        // SAFETY: the caller names the type.
        unsafe { std::mem::transmute_copy(&address) }
    }
}

/// How many bytes a block has, or zero if blocks are not being cleared.
///
/// # Safety
///
/// The block must be null or live.
unsafe fn size_if_clearing(block: *mut c_void) -> usize {
    // SAFETY: the caller promises that the block is null or live.
    if CLEARS_BLOCKS.load(Relaxed) { unsafe { libc::malloc_usable_size(block) } } else { 0 }
}

/// Zeroes a block from the offset `start` to its end, if blocks are being cleared.
///
/// # Safety
///
/// The block must be null, or live with nothing in use from `start` on.
unsafe fn clear_from(block: *mut c_void, start: usize) {
    // SAFETY: a null block has no size, and the caller promises that the rest of a live one is unused.
    unsafe {
        let size = size_if_clearing(block);
        if start < size && size <= MAX_CLEARED_BYTES {
            block.byte_add(start).cast::<u8>().write_bytes(0, size - start);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    type Malloc = unsafe extern "C" fn(usize) -> *mut c_void;
    static NEXT: NextFunction = NextFunction::new(c"malloc");
    // SAFETY: the type is `malloc`'s, and the block is new.
    unsafe {
        let block = NEXT.get::<Malloc>()(size);
        clear_from(block, 0);
        block
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old_block: *mut c_void, size: usize) -> *mut c_void {
    type Realloc = unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void;
    static NEXT: NextFunction = NextFunction::new(c"realloc");
    // SAFETY: the type is `realloc`'s, the caller passes a live block, and only the bytes that it gains are cleared.
    unsafe {
        let old_size = size_if_clearing(old_block);
        let block = NEXT.get::<Realloc>()(old_block, size);
        clear_from(block, old_size);
        block
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    type PosixMemalign = unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int;
    static NEXT: NextFunction = NextFunction::new(c"posix_memalign");
    // SAFETY: the type is `posix_memalign`'s, which on success has written a new block's address.
    unsafe {
        let status = NEXT.get::<PosixMemalign>()(result, alignment, size);
        if status == 0 {
            clear_from(*result, 0);
        }
        status
    }
}
