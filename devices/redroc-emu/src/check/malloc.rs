//! Clears the blocks of `malloc` under the checker.
//!
//! A new block is full of the pointers of its earlier owners, through which the search for pointers would reach
//! nearly everything. This library is preloaded, which puts its functions in front of the C library's.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

/// A larger block is not cleared, since it mostly has new pages, which clearing would make take up memory.
const LARGEST_CLEARED: usize = 1 << 20;

static CLEARS_BLOCKS: AtomicBool = AtomicBool::new(false);

/// Runs as the library loads, which is before the program's first allocation.
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        CLEARS_BLOCKS.store(crate::settings::wants_checker(), Relaxed);
    }
    start
};

/// The function of some name that this library's own hides.
struct Hidden {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Hidden {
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
            self.address.store(address, Relaxed);
        }
        // SAFETY: the caller names the type.
        unsafe { std::mem::transmute_copy(&address) }
    }
}

/// How many bytes a live block has, if blocks are being cleared.
///
/// # Safety
///
/// The block must be null or live.
unsafe fn size_if_clearing(block: *mut c_void) -> usize {
    // SAFETY: as the caller promises.
    if CLEARS_BLOCKS.load(Relaxed) { unsafe { libc::malloc_usable_size(block) } } else { 0 }
}

/// # Safety
///
/// The block must be null, or live with nothing in use after its first `kept` bytes.
unsafe fn clear(block: *mut c_void, kept: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        let size = size_if_clearing(block);
        if kept < size && size <= LARGEST_CLEARED {
            block.byte_add(kept).cast::<u8>().write_bytes(0, size - kept);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    static NEXT: Hidden = Hidden::new(c"malloc");
    // SAFETY: that is its type, and the block is new.
    unsafe {
        let block = NEXT.get::<unsafe extern "C" fn(usize) -> *mut c_void>()(size);
        clear(block, 0);
        block
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut c_void, size: usize) -> *mut c_void {
    static NEXT: Hidden = Hidden::new(c"realloc");
    // SAFETY: that is its type, the caller passes a live block, and only what that has gained is cleared.
    unsafe {
        let old_size = size_if_clearing(old);
        let block = NEXT.get::<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>()(old, size);
        clear(block, old_size);
        block
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    static NEXT: Hidden = Hidden::new(c"posix_memalign");
    // SAFETY: that is its type, and on success it has written a new block's address.
    unsafe {
        let status =
            NEXT.get::<unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int>()(result, alignment, size);
        if status == 0 {
            clear(*result, 0);
        }
        status
    }
}
