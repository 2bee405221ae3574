//! Starts a program for `cargo redroc`, so that ROCm's library names lead to the chosen device.
//!
//! This has two halves, which run in different processes. [`Environment::apply`] writes the chosen device into
//! `REDROC_START_*` variables, which pass through cargo without affecting the build. [`command`], in
//! `cargo redroc start`, reads them back, and turns them into the program's real environment.
//!
//! Where no ROCm is installed, or when `--rocm` asks for it, ROCm is *fetched*: Debian's packages are unpacked in the
//! cache into one tree, the *root*. Those libraries may need a newer glibc than the host has, so programs start through
//! the fetched dynamic linker. Its library path goes on its command line: in `LD_LIBRARY_PATH`, the newer glibc would
//! break every child process that the host's linker starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use object::read::elf::{ElfFile64, ProgramHeader};

use crate::fetch::{self, Source};

// How `Environment` reaches `start`, through cargo or through a program that starts others.
const SOURCE: &str = "REDROC_START_FETCHED";
const LIBRARIES: &str = "REDROC_START_LIBRARIES";
const PRELOAD: &str = "REDROC_START_PRELOAD";
/// A variable travels under this prefix, which `start` removes. So only the program sees it, and never the build.
const PROGRAM_VARIABLE_PREFIX: &str = "REDROC_START_SET_";

/// How many scripts in a row may name another as their interpreter, as in Linux.
const MAX_SCRIPT_DEPTH: u8 = 4;
/// How much of a script's `#!` line Linux reads.
const MAX_SHEBANG_BYTES: u64 = 256;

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
    variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    pub fn new() -> Result<Self> {
        Ok(Self {
            runner: env::current_exe()?,
            fetched: None,
            libraries: OsString::new(),
            preload: "",
            variables: Vec::new(),
        })
    }

    /// Appends a folder to the library path.
    pub fn add_libraries(&mut self, folder: &Path) -> Result<()> {
        ensure!(
            !folder.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)),
            "{} cannot be on a library path, because of its `:` or `;`",
            folder.display()
        );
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
    pub fn use_fetched(&mut self, source: Source) {
        self.fetched = Some(source);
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
            .env(PRELOAD, self.preload);
    }

    /// `cargo redroc start` in this environment. The caller adds the program and its arguments.
    pub fn start_command(self) -> Command {
        let mut command = Command::new(&self.runner);
        command.args(["start", "--"]);
        self.apply(&mut command);
        command
    }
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

/// The command that runs `words` in the environment that was applied above this process.
pub fn command(words: &[OsString]) -> Result<Command> {
    let fetched: Option<Source> = serde_json::from_slice(var_or_empty(SOURCE).as_bytes()).unwrap_or_default();

    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    let mut fetched_root = None;
    if let Some(source) = fetched {
        // A program that does not resolve is static or cannot run at all, and is left for Linux to start or refuse.
        if let Some(program) = DynamicProgram::resolve(words.to_vec(), MAX_SCRIPT_DEPTH) {
            let mut needed = fetch::needed_by(&program.file);
            source.drop_optional(&mut needed);
            let root = fetch_root(&source, &needed)?;
            command = program.under_fetched_linker(&root);
            // This command has no library fetched for it, but its self-test uses those that are there.
            let is_this_command = env::current_exe().is_ok_and(|this| this == program.file);
            configure_fetched_rocm(&mut command, &root, &source.release, is_this_command || !needed.is_empty());
            fetched_root = Some(root);
        }
    } else {
        command.env("LD_LIBRARY_PATH", join_lists(&var_or_empty(LIBRARIES), &var_or_empty("LD_LIBRARY_PATH")));
        command.env("LD_PRELOAD", join_lists(&var_or_empty(PRELOAD), &var_or_empty("LD_PRELOAD")));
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

/// Fetches HIP and the libraries that a program names, and returns the folder that holds their `usr`.
fn fetch_root(source: &Source, libraries: &[String]) -> Result<PathBuf> {
    // A name in a program is no proof that the library will be loaded, so the program starts regardless,
    // and reports for itself a library that it misses.
    let link = fetch::fetch(source, libraries, &[]).or_else(|error| {
        eprintln!("redroc: warning: {error:#}");
        fetch::fetch(source, &[], &[])
    })?;
    // The link is resolved, since a later fetch may move it while the program runs.
    Ok(link.canonicalize()?)
}

/// Sets the variables that Debian's ROCm needs in order to work from the cache.
fn configure_fetched_rocm(command: &mut Command, root: &Path, release: &str, names_libraries: bool) {
    command.env("ROCM_PATH", root.join("usr"));

    // rocFFT is to compile kernels in this process. Its helper program would start with the host's dynamic linker,
    // which cannot load the fetched libraries.
    command.env("ROCFFT_RTC_PROCESS", "0");
    // rocFFT keeps the kernels that it compiles only if it is told where.
    if env::var_os("ROCFFT_RTC_CACHE_PATH").is_none() {
        command.env("ROCFFT_RTC_CACHE_PATH", root.join("rocfft-kernels.db"));
    }

    // Debian's MIOpen leaves out its assembly kernels, so these variables keep it from choosing them. The last is for a
    // fused kernel that the first two do not cover.
    command.env("MIOPEN_DEBUG_CONV_WINOGRAD", "0");
    command.env("MIOPEN_DEBUG_GCN_ASM_KERNELS", "0");
    command.env("MIOPEN_DEBUG_AMD_WINOGRAD_RXS_F2X3_G1", "0");
    if env::var_os("MIOPEN_CUSTOM_CACHE_DIR").is_none() {
        command.env("MIOPEN_CUSTOM_CACHE_DIR", root.join("miopen-kernels"));
    }

    // In Debian's 6.4, the cache of the compiler library (comgr) mixes up the compressed bundles of kernels that maths
    // libraries hold. So it is turned off for a program that names such a library.
    if release == "6.4" && names_libraries {
        command.env("AMD_COMGR_CACHE", "0");
    }
}

/// A dynamically linked executable, and the command line that it is to get.
struct DynamicProgram {
    file: PathBuf,
    /// The program's own name, and then its arguments.
    words: Vec<OsString>,
}

impl DynamicProgram {
    /// The executable that running `words` comes down to, after following scripts to their interpreters.
    /// Returns `None` for a static program, or one that cannot run at all.
    fn resolve(words: Vec<OsString>, scripts_left: u8) -> Option<Self> {
        let path = find_executable(words.first()?)?;
        let mut head = Vec::new();
        File::open(&path).ok()?.take(MAX_SHEBANG_BYTES).read_to_end(&mut head).ok()?;

        if let Some(script) = head.strip_prefix(b"#!") {
            let first_line = script.split(|&byte| byte == b'\n').next()?;
            let mut interpreter_words = interpreter(std::str::from_utf8(first_line).ok()?.trim());
            interpreter_words.push(path.into());
            interpreter_words.extend(words.into_iter().skip(1));
            return Self::resolve(interpreter_words, scripts_left.checked_sub(1)?);
        }

        let file = object::ReadCache::new(File::open(&path).ok()?);
        let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
        // Only a dynamically linked program has a `PT_INTERP` segment, which names its dynamic linker.
        let mut segment_types = elf.elf_program_headers().iter().map(|header| header.p_type(elf.endian()));
        if !segment_types.any(|kind| kind == object::elf::PT_INTERP) {
            return None;
        }
        // The linker takes `$ORIGIN` from the path that it is given, whereas the kernel resolves links first.
        Some(Self { file: path.canonicalize().ok()?, words })
    }

    /// The command that has the dynamic linker in a fetched root load this program.
    fn under_fetched_linker(&self, root: &Path) -> Command {
        let folder = root.join(fetch::LIBRARY_FOLDER);
        let mut library_path = var_or_empty(LIBRARIES);
        // Debian keeps the host's BLAS and LAPACK in folders of their own, and links them on installing.
        for subfolder in ["", "blas", "lapack", "openblas-pthread", "blis-openmp"] {
            library_path = join_lists(&library_path, folder.join(subfolder).as_os_str());
        }
        library_path = join_lists(&library_path, &var_or_empty("LD_LIBRARY_PATH"));

        let mut command = Command::new(folder.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(library_path);
        let preload = var_or_empty(PRELOAD);
        if !preload.is_empty() {
            command.arg("--preload").arg(preload);
        }
        command.arg("--argv0").arg(&self.words[0]).arg(&self.file).args(&self.words[1..]);
        command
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
fn find_executable(name: &OsStr) -> Option<PathBuf> {
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if name.as_bytes().contains(&b'/') {
        Some(name.into()).filter(runs)
    } else {
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
    }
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
