//! Starts a program so that ROCm's library names lead to the chosen device.
//!
//! Fetched libraries may need a newer glibc than the host has, so programs start through the
//! fetched dynamic linker. Its library path goes on its command line: in `LD_LIBRARY_PATH`, the
//! newer glibc would break every child process that the host's linker starts.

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
/// Variables with this prefix reach the program without it, and so never affect a build.
const FOR_PROGRAM: &str = "REDROC_START_SET_";

/// What a program needs around it to run on one device.
pub struct Environment {
    this: PathBuf,
    /// Where ROCm comes from, unless it is installed.
    fetched: Option<Source>,
    libraries: OsString,
    preload: &'static str,
    variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    pub fn new() -> Result<Self> {
        Ok(Self {
            this: env::current_exe()?,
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
        self.libraries = joined(&self.libraries, folder.as_os_str());
        Ok(())
    }

    /// Loads a library first, so that it also wins over a ROCm install's own run path.
    pub fn preload(&mut self, name: &'static str) {
        self.preload = name;
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.push((name, value.into()));
    }

    /// Takes ROCm and glibc from Debian's packages, of which each program gets those that it needs.
    pub fn use_fetched(&mut self, source: Source) {
        self.fetched = Some(source);
    }

    /// Arranges for `cargo redroc start`, in `command` or any process below it, to use this environment.
    pub fn apply(self, command: &mut Command) -> &mut Command {
        for (name, _) in for_program() {
            command.env_remove(format!("{FOR_PROGRAM}{name}"));
        }
        command
            .envs(self.variables.into_iter().map(|(name, value)| (format!("{FOR_PROGRAM}{name}"), value)))
            .env("REDROC_RUNNER", self.this)
            .env(SOURCE, serde_json::to_string(&self.fetched).unwrap_or_default())
            .env(LIBRARIES, self.libraries)
            .env(PRELOAD, self.preload)
    }
}

fn for_program() -> impl Iterator<Item = (String, OsString)> {
    env::vars_os().filter_map(|(name, value)| Some((name.to_str()?.strip_prefix(FOR_PROGRAM)?.to_owned(), value)))
}

fn joined(first: &OsStr, second: &OsStr) -> OsString {
    let parts: Vec<_> = [first, second].into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(OsStr::new(":"))
}

/// The command that runs `words` in the environment that was applied above this process.
pub fn command(words: &[OsString]) -> Result<Command> {
    let var = |name: &str| env::var_os(name).unwrap_or_default();
    let mut libraries = var(LIBRARIES);
    let preload = var(PRELOAD);
    let fetched: Option<Source> = serde_json::from_slice(var(SOURCE).as_bytes()).unwrap_or_default();

    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    let mut fetched_folder = None;
    match (fetched, dynamic_program(words.to_vec(), 4)) {
        (None, _) => {
            command.env("LD_LIBRARY_PATH", joined(&libraries, &var("LD_LIBRARY_PATH")));
            command.env("LD_PRELOAD", joined(&preload, &var("LD_PRELOAD")));
        }
        (Some(source), Some((program, words))) => {
            // A name in a program is no proof that it will be loaded, so the program starts regardless,
            // and reports for itself a library that it misses.
            let needed = fetch::needed_by(&program);
            let root = fetch::fetch(&source, &needed, &[]).or_else(|error| {
                eprintln!("redroc: warning: {error:#}");
                fetch::fetch(&source, &[], &[])
            });
            // Not through the link, which a later fetch moves while the program runs.
            let root = root?.canonicalize()?.join("usr");
            let folder = root.join("lib/x86_64-linux-gnu");
            // Debian keeps the host's BLAS and LAPACK in folders of their own, and links them on installing.
            for inside in ["", "blas", "lapack", "openblas-pthread", "blis-openmp"] {
                libraries = joined(&libraries, folder.join(inside).as_os_str());
            }
            libraries = joined(&libraries, &var("LD_LIBRARY_PATH"));
            command = Command::new(folder.join("ld-linux-x86-64.so.2"));
            command.arg("--library-path").arg(libraries);
            if !preload.is_empty() {
                command.arg("--preload").arg(preload);
            }
            command.arg("--argv0").arg(&words[0]).arg(program).args(&words[1..]);
            // rocFFT's helper process could not start under this linker.
            command.env("ROCFFT_RTC_PROCESS", "0");
            // Debian's MIOpen leaves out its assembly kernels. The last is a fused one that the others miss.
            command.env("MIOPEN_DEBUG_CONV_WINOGRAD", "0");
            command.env("MIOPEN_DEBUG_GCN_ASM_KERNELS", "0");
            command.env("MIOPEN_DEBUG_AMD_WINOGRAD_RXS_F2X3_G1", "0");
            if env::var_os("MIOPEN_CUSTOM_CACHE_DIR").is_none() {
                command.env("MIOPEN_CUSTOM_CACHE_DIR", root.with_file_name("miopen-kernels"));
            }
            fetched_folder = root.parent().map(Path::to_owned);
            // rocFFT keeps the kernels that it compiles only if it is told where.
            if env::var_os("ROCFFT_RTC_CACHE_PATH").is_none() {
                command.env("ROCFFT_RTC_CACHE_PATH", root.with_file_name("rocfft-kernels.db"));
            }
            // The compiler beside Debian's 6.4 confuses the libraries' compressed bundles in its cache.
            if source.release == "6.4" && !needed.is_empty() {
                command.env("AMD_COMGR_CACHE", "0");
            }
            command.env("ROCM_PATH", root);
        }
        (Some(_), None) => {}
    }
    // MIOpen records which algorithms were fastest, and an emulated GPU must not speak for a real one.
    if for_program().any(|(name, _)| name == "REDROC_EMU_GPUS") {
        let folder = fetched_folder.map_or_else(redroc::cache_dir, Ok)?;
        command.env("MIOPEN_USER_DB_PATH", folder.join("miopen-emulated-timings"));
    }
    command.envs(for_program());
    Ok(command)
}

/// The dynamically linked file that running `words` comes down to, and its arguments. `None` leaves
/// the matter to the kernel: a static program, or one that cannot run at all.
fn dynamic_program(words: Vec<OsString>, scripts_left: u8) -> Option<(PathBuf, Vec<OsString>)> {
    let path = executable(words.first()?)?;
    let mut head = Vec::new();
    File::open(&path).ok()?.take(256).read_to_end(&mut head).ok()?;
    let Some(script) = head.strip_prefix(b"#!") else {
        let file = object::ReadCache::new(File::open(&path).ok()?);
        let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
        let dynamic =
            elf.elf_program_headers().iter().any(|header| header.p_type(elf.endian()) == object::elf::PT_INTERP);
        // The linker takes `$ORIGIN` from the path that it is given, where the kernel resolves links.
        return dynamic.then_some((path.canonicalize().ok()?, words));
    };

    let line = std::str::from_utf8(script.split(|&byte| byte == b'\n').next()?).ok()?.trim();
    let interpreter = match line.split_once([' ', '\t']).map(|(program, argument)| (program, argument.trim())) {
        // `env` would start the real interpreter with the host's linker.
        Some((env, name)) if env.ends_with("/env") && !name.contains([' ', '=']) => vec![name],
        Some((program, argument)) => vec![program, argument],
        None => vec![line],
    };
    let words = interpreter.into_iter().map(Into::into).chain([path.into()]).chain(words.into_iter().skip(1));
    dynamic_program(words.collect(), scripts_left.checked_sub(1)?)
}

/// Looks a program up as a shell does.
fn executable(name: &OsStr) -> Option<PathBuf> {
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
pub struct CannotStart(OsString, io::Error);

impl CannotStart {
    /// The status that a shell would give.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.1.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

impl std::fmt::Display for CannotStart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot start {}: {}", self.0.display(), self.1)
    }
}

/// Replaces this process, so that signals and the exit status need no forwarding.
pub fn become_(command: &mut Command) -> anyhow::Error {
    let error = command.exec();
    anyhow::Error::msg(CannotStart(command.get_program().to_owned(), error))
}
