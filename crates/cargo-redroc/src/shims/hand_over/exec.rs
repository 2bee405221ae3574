//! Stands in for the C library's functions that start a program, and hands over one that is linked to HIP.
//!
//! Any other program goes to the original function unchanged. `execl` and its kin are not covered, since stable Rust
//! cannot define a variadic function. `system` and `popen` start a shell, which comes through here.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use crate::c::{self, Strings};
use crate::{DEPENDENCIES, Start};

type Path = *const c_char;
type Opaque = *mut c_void;
type Exec = unsafe extern "C" fn(Path, Strings) -> c_int;
type ExecWithVariables = unsafe extern "C" fn(Path, Strings, Strings) -> c_int;
type Spawn = unsafe extern "C" fn(Opaque, Path, Opaque, Opaque, Strings, Strings) -> c_int;

/// A function that this library hides.
struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    fn address(&self) -> Opaque {
        if self.address.load(Ordering::Relaxed).is_null() {
            self.address.store(c::next_definition(self.name), Ordering::Relaxed);
        }
        self.address.load(Ordering::Relaxed)
    }
}

static EXECV: Original = Original::new(c"execv");
static EXECVE: Original = Original::new(c"execve");
static EXECVP: Original = Original::new(c"execvp");
static EXECVPE: Original = Original::new(c"execvpe");
static POSIX_SPAWN: Original = Original::new(c"posix_spawn");
static POSIX_SPAWNP: Original = Original::new(c"posix_spawnp");

/// Looking a function up takes a lock, which is not safe after a `fork`, so it is done beforehand.
pub fn look_up_originals() {
    for original in [&EXECV, &EXECVE, &EXECVP, &EXECVPE, &POSIX_SPAWN, &POSIX_SPAWNP] {
        original.address();
    }
}

/// Executes `start`, and returns only if that fails.
pub fn replace_process(start: &Start, variables: Strings) {
    // SAFETY: this is `execve`'s type, and `start` holds a path and a list of words.
    unsafe { transmute::<Opaque, ExecWithVariables>(EXECVE.address())(start.runner, start.words(), variables) };
}

/// Whether a function looks a bare name up on the `PATH`.
#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    Never,
    OnPath,
}

/// Makes the call that starts a program, with `cargo redroc start` in the program's place if it needs that.
///
/// # Safety
///
/// `path` is null or a C string.
unsafe fn redirect(
    path: Path,
    lookup: Lookup,
    words: Strings,
    variables: Strings,
    call: impl FnOnce(Path, Strings) -> c_int,
) -> c_int {
    let mut buffer = [0; c::PATH_MAX];
    let start = c::keeping_errno(|| {
        // SAFETY: the caller vouches for `path`.
        let name = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
        let is_on_path = lookup == Lookup::OnPath && !name.to_bytes().contains(&b'/');
        let program = if is_on_path { find_on_path(name, &mut buffer)? } else { name };
        Start::if_needed(program, words, variables, &[DEPENDENCIES])
    });
    match &start {
        Some(start) => call(start.runner, start.words()),
        None => call(path, words),
    }
}

fn find_on_path<'a>(name: &CStr, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    for folder in Strings::environment().value(b"PATH")?.to_bytes().split(|&byte| byte == b':') {
        // An empty entry means the current folder.
        let folder = if folder.is_empty() { b"." } else { folder };
        for (index, &byte) in folder.iter().chain(b"/").chain(name.to_bytes_with_nul()).enumerate() {
            *buffer.get_mut(index)? = byte;
        }
        if c::is_executable(CStr::from_bytes_until_nul(buffer).ok()?) {
            return CStr::from_bytes_until_nul(buffer).ok();
        }
    }
    None
}

/// Defines a function with the name and the type of an original.
macro_rules! stand_in {
    ($name:ident, $original:ident, $lookup:ident, Exec) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: Path, words: Strings) -> c_int {
            // SAFETY: the original has this function's type, and the caller vouches for the arguments.
            unsafe {
                let original = transmute::<Opaque, Exec>($original.address());
                redirect(path, Lookup::$lookup, words, Strings::environment(), |path, words| original(path, words))
            }
        }
    };
    ($name:ident, $original:ident, $lookup:ident, ExecWithVariables) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: Path, words: Strings, variables: Strings) -> c_int {
            // SAFETY: the original has this function's type, and the caller vouches for the arguments.
            unsafe {
                let original = transmute::<Opaque, ExecWithVariables>($original.address());
                redirect(path, Lookup::$lookup, words, variables, |path, words| original(path, words, variables))
            }
        }
    };
    ($name:ident, $original:ident, $lookup:ident, Spawn) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            id: Opaque,
            path: Path,
            actions: Opaque,
            attributes: Opaque,
            words: Strings,
            variables: Strings,
        ) -> c_int {
            // SAFETY: the original has this function's type, and the caller vouches for the arguments.
            unsafe {
                let original = transmute::<Opaque, Spawn>($original.address());
                let call = |path, words| original(id, path, actions, attributes, words, variables);
                redirect(path, Lookup::$lookup, words, variables, call)
            }
        }
    };
}

stand_in!(execv, EXECV, Never, Exec);
stand_in!(execvp, EXECVP, OnPath, Exec);
stand_in!(execve, EXECVE, Never, ExecWithVariables);
stand_in!(execvpe, EXECVPE, OnPath, ExecWithVariables);
stand_in!(posix_spawn, POSIX_SPAWN, Never, Spawn);
stand_in!(posix_spawnp, POSIX_SPAWNP, OnPath, Spawn);
