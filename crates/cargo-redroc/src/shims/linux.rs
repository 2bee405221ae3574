//! What [`hand_over`](super) needs in place of a C library: a few system calls of Linux on x86-64, and the memory
//! functions that compiled Rust calls.

use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_char};
use core::slice;

const OPEN: usize = 2;
const CLOSE: usize = 3;
const LSEEK: usize = 8;
const MMAP: usize = 9;
const MUNMAP: usize = 11;
const EXECVE: usize = 59;
const READLINK: usize = 89;

const O_RDONLY: usize = 0;
const SEEK_END: usize = 2;
const PROT_READ: usize = 1;
const PROT_WRITE: usize = 2;
const MAP_PRIVATE: usize = 2;
const MAP_ANONYMOUS: usize = 0x20;

/// Makes a system call, and returns its result unless it fails.
///
/// # Safety
///
/// The arguments must be valid for that call.
unsafe fn call(number: usize, arguments: [usize; 6]) -> Option<usize> {
    let result: isize;
    // SAFETY: these are the registers that Linux reads and overwrites, and the caller vouches for their values.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result.try_into().ok()
}

/// The target of a symbolic link, if it fits in `buffer`, which must hold zeros.
pub fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    // SAFETY: the pointers are to a C string, and to a buffer of the length given.
    unsafe { call(READLINK, [link.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len(), 0, 0, 0]) }?;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// A whole file, mapped for reading.
pub struct MappedFile {
    address: usize,
    length: usize,
}

impl MappedFile {
    pub fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the only pointer is to a C string, the mapping is a new one, and the descriptor is this function's.
        unsafe {
            let file = call(OPEN, [path.as_ptr() as usize, O_RDONLY, 0, 0, 0, 0])?;
            let length = call(LSEEK, [file, 0, SEEK_END, 0, 0, 0]).unwrap_or(0);
            let address = call(MMAP, [0, length, PROT_READ, MAP_PRIVATE, file, 0]);
            call(CLOSE, [file, 0, 0, 0, 0, 0]);
            Some(Self { address: address?, length })
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable, has this length, and lasts as long as `self`.
        unsafe { slice::from_raw_parts(self.address as *const u8, self.length) }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: no slice of the mapping outlives `self`.
        unsafe { call(MUNMAP, [self.address, self.length, 0, 0, 0, 0]) };
    }
}

/// Replaces this process with the program `first[0]`, whose arguments are `first` and then `rest`. It returns only if
/// that fails.
///
/// # Safety
///
/// `rest` holds C strings, and `variables` is an array of C strings that ends with a null pointer.
pub unsafe fn execute(first: &[&CStr], rest: &[*const c_char], variables: *const *const c_char) -> Option<()> {
    let program = first.first()?;
    // New memory holds zeros, so the extra entry is the null pointer that ends the list.
    let bytes = (first.len() + rest.len() + 1) * size_of::<usize>();
    // SAFETY: the mapping is a new one.
    let list = unsafe { call(MMAP, [0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, usize::MAX, 0]) }?;
    for (index, word) in first.iter().map(|word| word.as_ptr()).chain(rest.iter().copied()).enumerate() {
        // SAFETY: the list has room for every word.
        unsafe { (list as *mut *const c_char).add(index).write(word) };
    }
    // SAFETY: both lists hold C strings, and end with a null pointer.
    unsafe { call(EXECVE, [program.as_ptr() as usize, list, variables as usize, 0, 0, 0]) }.map(drop)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: this instruction only stops the process.
    unsafe { asm!("ud2", options(noreturn)) }
}

// These are in assembly because the compiler would turn a loop in Rust back into a call of the same function.
global_asm!(
    ".globl memcpy, memset, memcmp, bcmp, strlen",
    ".hidden memcpy, memset, memcmp, bcmp, strlen",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "bcmp:",
    "memcmp: xor eax, eax; mov rcx, rdx; repe cmpsb; seta al; sbb eax, 0; ret",
    "strlen: xor eax, eax; mov rcx, -1; repne scasb; mov rax, -2; sub rax, rcx; ret",
);
