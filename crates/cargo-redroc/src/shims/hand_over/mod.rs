//! A library that gives a fetched ROCm to the child processes that need it.
//!
//! `cargo redroc start` names it in `LD_PRELOAD`, so every process below loads it. To *hand over* a program is to
//! execute `cargo redroc start` in its place, which then runs it through the fetched dynamic linker.
//!
//! | A program that | Is handed over by |
//! | --- | --- |
//! | Opens HIP or hipRTC while it runs | Itself, in this library's [`constructor`], however it was started |
//! | Is linked to one, and so would fail before any constructor | Its parent, in the functions of [`exec`] |
//!
//! Those functions may be called between `fork` and `exec`, so nothing here uses the heap or takes a lock.
//!
//! `LD_AUDIT` would serve both kinds of program, but it makes glibc set thread-local storage up early. Programs whose
//! libraries need much of that, such as rustc, then do not start.

#![no_std]

mod c;
mod elf;
mod exec;

use core::ffi::{CStr, c_char, c_int};

use c::{Mapping, Strings};
use elf::Elf;

/// Text that is in a program that uses HIP or hipRTC.
const HIP_NAMES: [&[u8]; 2] = [b"amdhip64", b"hiprtc"];
/// The section by which any build of `cargo redroc` is known. It names HIP, but chooses its own ROCm.
const COMMAND_SECTION: &[u8] = b".redroc_command";
/// The section with the names of a program's dependencies.
const DEPENDENCIES: &[u8] = b".dynstr";
const STRING_CONSTANTS: &[u8] = b".rodata";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = constructor;

/// AddressSanitizer asks this for its settings. It would otherwise refuse to start after any preloaded library.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

unsafe extern "C" fn constructor(_: c_int, words: *const *const c_char) {
    c::keeping_errno(|| {
        exec::look_up_originals();
        // musl passes a constructor nothing.
        if c::is_glibc() {
            // SAFETY: glibc passes it the process's arguments.
            hand_over_this_process(unsafe { Strings::new(words) });
        }
    });
}

/// Returns if this program needs no fetched ROCm, or a step fails.
fn hand_over_this_process(words: Strings) -> Option<()> {
    let variables = Strings::environment();
    // Executing another program would take this one out of valgrind's sight without a word.
    if c::contains(variables.value(b"LD_PRELOAD").unwrap_or_default().to_bytes(), b"vgpreload_core") {
        return None;
    }
    // Under the fetched linker this is the linker's own path. It does not name HIP, so nothing is handed over twice.
    let mut buffer = [0; c::PATH_MAX];
    let program = c::read_link(c"/proc/self/exe", &mut buffer)?;
    let start = Start::if_needed(program, words, variables, &[DEPENDENCIES, STRING_CONSTANTS])?;
    exec::replace_process(&start, variables);
    None
}

/// The command line of `cargo redroc start` for one program.
struct Start {
    runner: *const c_char,
    /// An array of C strings that ends with a null pointer.
    words: Mapping,
}

impl Start {
    /// The command line, if a program that is to have these variables names HIP in one of these sections.
    fn if_needed(program: &CStr, words: Strings, variables: Strings, sections: &[&[u8]]) -> Option<Self> {
        let rocm = variables.value(b"REDROC_START_ROCM_PATH")?;
        // A parent that changes or removes `ROCM_PATH` wants its child to have another ROCm, or none.
        if variables.value(b"ROCM_PATH")? != rocm {
            return None;
        }
        let file = Mapping::of_executable(program)?;
        let elf = Elf::parse(file.bytes())?;
        // A static program has no linker, and a copy that was made for a debugger has the fetched one already.
        if elf.section(b".interp")?.starts_with(rocm.to_bytes()) || elf.section(COMMAND_SECTION).is_some() {
            return None;
        }

        let is_requested = variables.value(b"REDROC_START_PROGRAM") == Some(program);
        let names_hip = |text| HIP_NAMES.iter().any(|name| c::contains(text, name));
        if !is_requested && !sections.iter().filter_map(|name| elf.section(name)).any(names_hip) {
            return None;
        }
        let runner = variables.value(b"REDROC_RUNNER")?;
        let first_words = [runner, c"start", c"--child", program, c"--"];
        Some(Self { runner: runner.as_ptr(), words: Mapping::of_strings(first_words.into_iter().chain(words.iter()))? })
    }

    fn words(&self) -> Strings {
        // SAFETY: `if_needed` made this array, and its strings last until the call that starts the program returns.
        unsafe { Strings::new(self.words.bytes().as_ptr().cast()) }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    c::abort()
}
