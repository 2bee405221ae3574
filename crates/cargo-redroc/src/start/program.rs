//! Finds the executable that a command line comes down to, as a shell and Linux would between them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile64, ProgramHeader};

/// How many scripts in a row may name another as their interpreter, as in Linux.
const MAX_SCRIPT_DEPTH: u8 = 4;
/// How much of a script's `#!` line Linux reads.
const MAX_SHEBANG_BYTES: u64 = 256;

/// A dynamically linked executable, and the command line that it is to get.
pub struct DynamicProgram {
    pub file: PathBuf,
    /// The program's own name, and then its arguments.
    pub words: Vec<OsString>,
}

impl DynamicProgram {
    /// The executable that running `words` comes down to, after following scripts to their interpreters.
    /// Returns `None` for a static program, or one that cannot run at all.
    pub fn resolve(words: &[OsString]) -> Option<Self> {
        Self::follow_scripts(words.to_vec(), MAX_SCRIPT_DEPTH)
    }

    fn follow_scripts(words: Vec<OsString>, scripts_left: u8) -> Option<Self> {
        let path = find_executable(words.first()?)?;
        let mut head = Vec::new();
        File::open(&path).ok()?.take(MAX_SHEBANG_BYTES).read_to_end(&mut head).ok()?;

        if let Some(script) = head.strip_prefix(b"#!") {
            let first_line = script.split(|&byte| byte == b'\n').next()?;
            let mut interpreter_words = interpreter(std::str::from_utf8(first_line).ok()?.trim());
            interpreter_words.push(path.into());
            interpreter_words.extend(words.into_iter().skip(1));
            return Self::follow_scripts(interpreter_words, scripts_left.checked_sub(1)?);
        }
        Self::at(&path, words)
    }

    /// The program in this file, if it is a dynamically linked executable.
    pub fn at(path: &Path, words: Vec<OsString>) -> Option<Self> {
        // Opening a named pipe would wait for a writer.
        if !path.is_file() {
            return None;
        }
        let file = object::ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
        // Only a dynamically linked program has a `PT_INTERP` segment, which names its dynamic linker.
        let mut segment_types = elf.elf_program_headers().iter().map(|header| header.p_type(elf.endian()));
        if !segment_types.any(|kind| kind == object::elf::PT_INTERP) {
            return None;
        }
        // The linker takes `$ORIGIN` from the path that it is given, whereas the kernel resolves links first.
        Some(Self { file: path.canonicalize().ok()?, words })
    }
}

/// The program that a script's `#!` line names, and its argument if it has one.
fn interpreter(line: &str) -> Vec<OsString> {
    let Some((program, argument)) = line.split_once([' ', '\t']) else { return vec![line.into()] };
    let argument = argument.trim();
    // A plain `env NAME` is skipped, since `env` would start the real interpreter with the host's linker.
    if program.ends_with("/env") && !argument.contains([' ', '=']) {
        return vec![argument.into()];
    }
    vec![program.into(), argument.into()]
}

/// Looks a program up as a shell does.
pub fn find_executable(name: &OsStr) -> Option<PathBuf> {
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if name.as_bytes().contains(&b'/') {
        Some(name.into()).filter(runs)
    } else {
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
    }
}
