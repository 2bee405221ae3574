//! Starts a program for `cargo redroc`, so that ROCm's library names lead to the chosen device.
//!
//! This has two halves, which run in different processes. [`Environment::apply`] writes the chosen device into
//! `REDROC_START_*` variables, which pass through cargo without affecting the build. [`command`], in
//! `cargo redroc start`, reads them back, and turns them into the program's real environment.
//!
//! Where no ROCm is installed, or when `--rocm` asks for it, ROCm is *fetched*: Debian's packages are unpacked in the
//! cache into one tree, the *root*. Those libraries may need a newer glibc than the host has, so programs must run
//! under the fetched dynamic linker. [`fetched`] sees to that, for a [`program`] and for its children.

mod copy;
mod debugger;
mod fetched;
mod program;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Args;

use crate::carried;
use crate::fetch::Source;

// How `Environment` reaches `start`, through cargo or through a program that starts others.
const SOURCE: &str = "REDROC_START_FETCHED";
const LIBRARIES: &str = "REDROC_START_LIBRARIES";
const PRELOAD: &str = "REDROC_START_PRELOAD";
const SHIMS: &str = "REDROC_START_SHIMS";
/// A variable travels under this prefix, which `start` removes. So only the program sees it, and never the build.
const PROGRAM_VARIABLE_PREFIX: &str = "REDROC_START_SET_";

// What `start` tells the `hand_over` shim.
/// The fetched ROCm's `ROCM_PATH`. A child process gets that ROCm only while the two variables agree.
const CHILDREN_ROCM_PATH: &str = "REDROC_START_ROCM_PATH";
/// The program that a runner is to start, which gets the fetched ROCm even if it does not name HIP.
const REQUESTED_PROGRAM: &str = "REDROC_START_PROGRAM";

/// The `hand_over` shim leaves alone a program that has this section.
#[used]
#[unsafe(link_section = ".redroc_command")]
static COMMAND_MARK: u8 = 0;

/// The arguments of `cargo redroc start`.
#[derive(Args)]
pub struct Arguments {
    /// One word of the user's runner, which is to start the program, as a string in JSON.
    #[arg(long, hide = true, value_parser = decode_word)]
    under: Vec<OsString>,
    /// The executable of a child process that has handed itself over. PROGRAM is then only the name that it goes by.
    #[arg(long, hide = true, conflicts_with = "under")]
    child: Option<PathBuf>,
    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Arguments {
    /// The command line with which Linux would start the runner, or else the program.
    fn all_words(&self) -> Vec<OsString> {
        let mut words = [&self.under[..], &self.command[..]].concat();
        if let Some(file) = &self.child {
            words[0] = file.into();
        }
        words
    }
}

/// What a program needs around it to run on one device.
pub struct Environment {
    /// This command's own path.
    runner: PathBuf,
    /// Where ROCm comes from, unless it is installed.
    fetched: Option<Source>,
    /// Folders for the library path, with colons between them.
    libraries: OsString,
    /// The name of a library to load first, or empty.
    preload: &'static str,
    /// The folder of the shims that a fetched ROCm needs, or empty.
    shims: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    pub fn new() -> Result<Self> {
        Ok(Self {
            runner: env::current_exe()?,
            fetched: None,
            libraries: OsString::new(),
            preload: "",
            shims: PathBuf::new(),
            variables: Vec::new(),
        })
    }

    /// Appends a folder to the library path.
    pub fn add_libraries(&mut self, folder: &Path) -> Result<()> {
        check_library_folder(folder)?;
        self.libraries = join_lists(&self.libraries, folder.as_os_str());
        Ok(())
    }

    /// Loads a library first, so that it also wins over a ROCm install's own run path.
    pub fn preload(&mut self, name: &'static str) {
        self.preload = name;
    }

    /// Sets a variable for the program, and not for cargo or the compiler.
    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.push((name, value.into()));
    }

    /// Takes ROCm and glibc from Debian's packages, of which each program gets those that it needs.
    pub fn use_fetched(&mut self, source: Source) -> Result<()> {
        // Both shims are unpacked into one folder.
        carried::OWN_PATH.unpack()?;
        self.shims = carried::HAND_OVER.unpack()?;
        self.fetched = Some(source);
        check_library_folder(&self.shims)
    }

    /// Arranges for `cargo redroc start`, in `command` or any process below it, to use this environment.
    pub fn apply(self, command: &mut Command) {
        // An outer `cargo redroc` may have chosen another device.
        for (name, _) in program_variables() {
            command.env_remove(format!("{PROGRAM_VARIABLE_PREFIX}{name}"));
        }
        for (name, value) in self.variables {
            command.env(format!("{PROGRAM_VARIABLE_PREFIX}{name}"), value);
        }
        command
            .env("REDROC_RUNNER", self.runner)
            .env(SOURCE, serde_json::to_string(&self.fetched).unwrap_or_default())
            .env(LIBRARIES, self.libraries)
            .env(PRELOAD, self.preload)
            .env(SHIMS, self.shims)
            .env_remove(CHILDREN_ROCM_PATH);
    }

    /// `cargo redroc start` in this environment. The caller adds the program and its arguments.
    pub fn start_command(self) -> Command {
        self.start_command_under(&[])
    }

    /// Like [`start_command`](Self::start_command), with a runner of the user's in front of the program.
    pub fn start_command_under(self, user_runner: &[String]) -> Command {
        let mut command = Command::new(&self.runner);
        command.args(start_words(user_runner));
        self.apply(&mut command);
        command
    }
}

/// The arguments with which this command starts the program that follows them, under the user's runner if there is one.
pub fn start_words(user_runner: &[String]) -> Vec<String> {
    let mut words = vec!["start".to_owned()];
    words.extend(user_runner.iter().map(|word| format!("--under={}", encode_word(word))));
    words.push("--".into());
    words
}

/// Quotes a word as JSON does, and escapes its blanks, at which cargo may split a runner.
fn encode_word(word: &str) -> String {
    let mut encoded = String::new();
    for character in serde_json::Value::from(word).to_string().chars() {
        if character.is_whitespace() {
            encoded += &format!("\\u{:04x}", u32::from(character));
        } else {
            encoded.push(character);
        }
    }
    encoded
}

fn decode_word(encoded: &str) -> serde_json::Result<OsString> {
    serde_json::from_str::<String>(encoded).map(OsString::from)
}

fn check_library_folder(folder: &Path) -> Result<()> {
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)),
        "{} cannot be on a library path, because of its `:` or `;`",
        folder.display()
    );
    Ok(())
}

/// The variables from [`Environment::set`] that this process has inherited, under their real names.
fn program_variables() -> impl Iterator<Item = (String, OsString)> {
    env::vars_os().filter_map(|(name, value)| {
        let real_name = name.to_str()?.strip_prefix(PROGRAM_VARIABLE_PREFIX)?;
        Some((real_name.to_owned(), value))
    })
}

fn var_or_empty(name: &str) -> OsString {
    env::var_os(name).unwrap_or_default()
}

/// Joins two colon-separated lists, either of which may be empty.
fn join_lists(first: &OsStr, second: &OsStr) -> OsString {
    let parts: Vec<_> = [first, second].into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(OsStr::new(":"))
}

fn plain_command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Puts the device's libraries first for the command and all that it starts, and then `further_folders`.
fn put_device_first(command: &mut Command, further_folders: &OsStr) {
    let folders = join_lists(&var_or_empty(LIBRARIES), further_folders);
    command.env("LD_LIBRARY_PATH", join_lists(&folders, &var_or_empty("LD_LIBRARY_PATH")));
    command.env("LD_PRELOAD", join_lists(&var_or_empty(PRELOAD), &var_or_empty("LD_PRELOAD")));
}

/// The command that runs a program in the environment that was applied above this process.
pub fn command(mut arguments: Arguments) -> Result<Command> {
    // nextest puts its `--debugger` in front of cargo's runner, and so two `start`s meet. One does the work of both.
    let is_this_command = |word: &OsString| env::current_exe().is_ok_and(|this| this == *word);
    if let [first, start, separator, _, ..] = &arguments.command[..]
        && start == "start"
        && separator == "--"
        && is_this_command(first)
    {
        arguments.command.drain(..3);
    }

    let source: Option<Source> = serde_json::from_slice(var_or_empty(SOURCE).as_bytes()).unwrap_or_default();
    let (mut command, fetched_root) = match &source {
        Some(source) => fetched::command(source, &arguments).map(|(command, root)| (command, Some(root)))?,
        None => {
            let mut command = plain_command(&arguments.all_words());
            put_device_first(&mut command, OsStr::new(""));
            command.env_remove(CHILDREN_ROCM_PATH);
            (command, None)
        }
    };
    // A child has inherited the variables below, and its parent may have changed some on purpose.
    if arguments.child.is_some() {
        return Ok(command);
    }

    // MIOpen records which algorithms were fastest, and a real GPU of the same architecture would reuse the emulator's
    // timings. So those go to a folder of their own.
    let is_emulated = program_variables().any(|(name, _)| name == "REDROC_EMU_GPUS");
    if is_emulated {
        let folder = fetched_root.map_or_else(redroc::cache_dir, Ok)?;
        command.env("MIOPEN_USER_DB_PATH", folder.join("miopen-emulated-timings"));
    }
    command.envs(program_variables());
    Ok(command)
}

/// A program could not be started.
#[derive(Debug)]
pub struct CannotStart {
    program: OsString,
    error: io::Error,
}

impl CannotStart {
    /// The status that a shell would give.
    pub fn exit_code(&self) -> ExitCode {
        const NOT_EXECUTABLE: u8 = 126;
        const NOT_FOUND: u8 = 127;
        ExitCode::from(if self.error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
    }
}

impl std::fmt::Display for CannotStart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot start {}: {}", self.program.display(), self.error)
    }
}

/// Replaces this process, so that signals and the exit status need no forwarding. It returns only if that fails.
pub fn exec(command: &mut Command) -> anyhow::Error {
    let error = command.exec();
    anyhow::Error::msg(CannotStart { program: command.get_program().to_owned(), error })
}
