//! Recognises a command line that runs a program under a debugger or valgrind.
//!
//! Such a tool reads the executable that it is given, and expects that file to be the process's own. It cannot follow a
//! program that a dynamic linker loads by name, and so is given a [copy](super::copy).

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Arguments;
use super::program::{DynamicProgram, find_executable};

/// The debuggers' options, without their dashes, whose value is a command that a program may share its name with.
const COMMAND_OPTIONS: [&str; 6] = ["ex", "iex", "eval-command", "init-eval-command", "o", "one-line"];

#[derive(Clone, Copy, PartialEq)]
pub enum Debugger {
    Gdb,
    Valgrind,
    Other,
}

impl Debugger {
    fn named(word: &OsStr) -> Option<Self> {
        match Path::new(word).file_name()?.to_str()? {
            "valgrind" => Some(Self::Valgrind),
            "gdb" | "rust-gdb" => Some(Self::Gdb),
            "cgdb" | "gdbserver" | "lldb" | "rust-lldb" => Some(Self::Other),
            _ => None,
        }
    }
}

/// A debugger and its program. The indexes are into [`Arguments::all_words`].
pub struct Session {
    pub debugger: Debugger,
    pub debugger_index: usize,
    pub program: DynamicProgram,
    pub program_index: usize,
}

impl Session {
    /// Looks for a debugger anywhere in the user's runner, or else as the program that is to be started.
    pub fn find(arguments: &Arguments) -> Option<Self> {
        let words = arguments.all_words();
        let runner_length = arguments.under.len();
        let mut debuggers = words[..=runner_length].iter().map(|word| Debugger::named(word)).enumerate();
        let (debugger_index, debugger) = debuggers.find_map(|(index, debugger)| Some((index, debugger?)))?;

        let candidates = if debugger_index < runner_length {
            runner_length..runner_length + 1
        } else {
            debugger_index + 1..words.len()
        };
        let mut operands = candidates.filter(|&index| !is_command_option(&words[index - 1]));
        operands.find_map(|program_index| {
            let program = executable_named(&words[program_index])?;
            Some(Self { debugger, debugger_index, program, program_index })
        })
    }
}

fn is_command_option(word: &OsStr) -> bool {
    let name = word.to_str().and_then(|word| word.strip_prefix('-'));
    name.is_some_and(|name| COMMAND_OPTIONS.contains(&name.trim_start_matches('-')))
}

/// Looks a program up as gdb does: in the current folder, and then on the `PATH`.
fn executable_named(word: &OsString) -> Option<DynamicProgram> {
    let at = |path: &Path| DynamicProgram::at(path, vec![word.clone()]);
    at(word.as_ref()).or_else(|| at(&find_executable(word)?))
}
