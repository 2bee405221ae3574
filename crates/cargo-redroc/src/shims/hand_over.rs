//! A library that gives a fetched ROCm to the child processes that need it.
//!
//! `cargo redroc start` names it in `LD_AUDIT`, so the dynamic linker of every process below runs [`hand_over`] before
//! it loads any of the program's libraries. If the executable names HIP or hipRTC, the process becomes
//! `cargo redroc start`, which runs the same program through the fetched linker. In any other process the library is
//! unloaded again, and leaves no trace.
//!
//! It runs under whichever glibc a child has, and so links to none: [`linux`] has the little that it needs.

#![no_std]

#[path = "linux.rs"]
mod linux;

use core::ffi::{CStr, c_char, c_int, c_uint};
use core::slice;

type Strings = *const *const c_char;

/// Text that is in a program that uses HIP or hipRTC, each with the offset of `hip` in it.
const HIP_NAMES: [(&[u8], usize); 2] = [(b"amdhip64", 3), (b"hiprtc", 0)];
/// The section by which any build of `cargo redroc` is known. It names HIP, but chooses its own ROCm.
const COMMAND_SECTION: &[u8] = b".redroc_command";
const VALGRIND_LAUNCHERS: [&[u8]; 2] = [b"/valgrind", b"/valgrind.bin"];
const THIS_LIBRARY: &[u8] = b"/libredroc_hand_over.so";
const PATH_MAX: usize = 4096;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings, Strings) = constructor;

/// Declines to audit, at which the dynamic linker unloads the library.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(_: c_uint) -> c_uint {
    0
}

unsafe extern "C" fn constructor(count: c_int, words: Strings, variables: Strings) {
    // SAFETY: glibc calls a constructor with the process's arguments and environment.
    unsafe { hand_over(slice::from_raw_parts(words, count as usize), variables) };
}

/// Becomes `cargo redroc start` if this program needs it. If it does not, or a step fails, this returns.
///
/// # Safety
///
/// `words` holds C strings, and `variables` is an array of C strings that ends with a null pointer.
unsafe fn hand_over(words: &[*const c_char], variables: Strings) -> Option<()> {
    // SAFETY: the caller vouches for `variables`.
    let variable = |name: &[u8]| unsafe { find_variable(variables, name).map(|value| CStr::from_ptr(value)) };
    // Under the fetched linker this is the linker's own path. It does not name HIP, so nothing is handed over twice.
    let mut buffer = [0; PATH_MAX];
    let path = linux::read_link(c"/proc/self/exe", &mut buffer)?;
    // With any library in `LD_AUDIT`, glibc frees a block at exit that valgrind never saw allocated, and reports.
    if VALGRIND_LAUNCHERS.iter().any(|name| path.to_bytes().ends_with(name)) {
        // SAFETY: the caller vouches for `variables`.
        return unsafe { leave_audit_list(variables) };
    }

    let rocm = variable(b"REDROC_START_ROCM_PATH=")?;
    // A parent that changes or removes `ROCM_PATH` wants its child to have another ROCm, or none.
    if variable(b"ROCM_PATH=")? != rocm {
        return None;
    }
    let is_requested = variable(b"REDROC_START_PROGRAM=") == Some(path);
    if !needs_fetched_linker(&Elf(linux::MappedFile::open(path)?.bytes()), rocm, is_requested) {
        return None;
    }
    let start = [variable(b"REDROC_RUNNER=")?, c"start", c"--child", path, c"--"];
    // SAFETY: the caller vouches for `words` and `variables`.
    unsafe { linux::execute(&start, words, variables) }
}

/// The value of the variable whose entry starts with `prefix`.
///
/// # Safety
///
/// `variables` is an array of C strings that ends with a null pointer.
unsafe fn find_variable(mut variables: Strings, prefix: &[u8]) -> Option<*const c_char> {
    // SAFETY: the loop stops at the null pointer. A comparison stops at the first difference, which is a string's
    // final zero at the latest, since `prefix` has none.
    unsafe {
        while !variables.read().is_null() {
            let entry = variables.read();
            if prefix.iter().enumerate().all(|(index, &byte)| entry.add(index).read() as u8 == byte) {
                return Some(entry.add(prefix.len()));
            }
            variables = variables.add(1);
        }
    }
    None
}

/// Takes this library off the front of `LD_AUDIT`, for the programs that this process starts.
///
/// # Safety
///
/// `variables` is the process's own environment, which nothing else is reading.
unsafe fn leave_audit_list(variables: Strings) -> Option<()> {
    // SAFETY: the value is a C string in the process's initial stack, which is writable.
    let list = unsafe {
        let value = find_variable(variables, b"LD_AUDIT=")?;
        slice::from_raw_parts_mut(value as *mut u8, CStr::from_ptr(value).count_bytes())
    };
    // The dynamic linker skips empty entries.
    let first = list.split_mut(|&byte| byte == b':').next()?;
    first.ends_with(THIS_LIBRARY).then(|| first.fill(b':'))
}

fn needs_fetched_linker(program: &Elf, rocm: &CStr, is_requested: bool) -> bool {
    // A copy that was made for a debugger has the fetched linker already.
    let has_fetched_linker = program.section(b".interp").is_some_and(|linker| linker.starts_with(rocm.to_bytes()));
    if has_fetched_linker || program.section(COMMAND_SECTION).is_some() {
        return false;
    }
    // `.dynstr` has the names of the program's dependencies, and `.rodata` its string constants.
    is_requested || [b".dynstr", b".rodata"].iter().filter_map(|name| program.section(*name)).any(names_hip)
}

/// Every child is searched, so blocks are first tested for `hip` in a loop without branches, which is vectorised.
fn names_hip(text: &[u8]) -> bool {
    const BLOCK: usize = 64;
    let name_is_around =
        |hip: usize| HIP_NAMES.iter().any(|&(name, offset)| hip >= offset && text[hip - offset..].starts_with(name));
    (0..text.len()).step_by(BLOCK).any(|start| {
        let may_match = text[start..].first_chunk::<{ BLOCK + 2 }>().is_none_or(|block| {
            let is_hip = |at: usize| (block[at] == b'h') & (block[at + 1] == b'i') & (block[at + 2] == b'p');
            (0..BLOCK).fold(false, |found, at| found | is_hip(at))
        });
        may_match && (start..text.len().min(start + BLOCK)).any(|at| text[at] == b'h' && name_is_around(at))
    })
}

/// The bytes of a 64-bit ELF file.
struct Elf<'a>(&'a [u8]);

impl Elf<'_> {
    // The offsets of fields in the file's header, and then in a section's.
    const E_SHOFF: usize = 40;
    const E_SHNUM: usize = 60;
    const E_SHSTRNDX: usize = 62;
    const SH_NAME: usize = 0;
    const SH_OFFSET: usize = 24;
    const SH_SIZE: usize = 32;
    const SECTION_HEADER_BYTES: usize = 64;

    fn section(&self, name: &[u8]) -> Option<&[u8]> {
        let names = self.contents(self.header(field::<2>(self.0, Self::E_SHSTRNDX)?)?)?;
        for index in 0..field::<2>(self.0, Self::E_SHNUM)? {
            let header = self.header(index)?;
            let its_name = names.get(field::<4>(header, Self::SH_NAME)?..)?.split(|&byte| byte == 0).next()?;
            if its_name == name {
                return self.contents(header);
            }
        }
        None
    }

    fn header(&self, index: usize) -> Option<&[u8]> {
        self.0.get(field::<8>(self.0, Self::E_SHOFF)?..)?.get(index * Self::SECTION_HEADER_BYTES..)
    }

    fn contents(&self, header: &[u8]) -> Option<&[u8]> {
        self.0.get(field::<8>(header, Self::SH_OFFSET)?..)?.get(..field::<8>(header, Self::SH_SIZE)?)
    }
}

/// The little-endian number of `BYTES` bytes at an offset.
fn field<const BYTES: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let field = bytes.get(offset..)?.first_chunk::<BYTES>()?;
    Some(field.iter().rev().fold(0, |value, &byte| (value << 8) | usize::from(byte)))
}
