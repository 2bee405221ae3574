//! Makes the command that runs a program under a fetched ROCm, and so under the fetched dynamic linker.
//!
//! | Started | How it gets that linker |
//! | --- | --- |
//! | Directly | The linker is executed, and loads the program. The `own_path` shim corrects `/proc/self/exe`. |
//! | By a runner or another parent | The `hand_over` shim turns the new process into `start`, which does the above. |
//! | By a [`debugger`](super::debugger) | The debugger is given a [copy](super::copy) that names the linker. |
//!
//! The fetched folders are never in `LD_LIBRARY_PATH` as they are, since their glibc would break every child process
//! that the host's linker starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::copy::ProgramCopy;
use super::debugger::{Debugger, Session};
use super::program::DynamicProgram;
use super::{
    Arguments, CHILDREN_ROCM_PATH, LIBRARIES, PRELOAD, REQUESTED_PROGRAM, SHIMS, join_lists, put_device_first,
    var_or_empty,
};
use crate::fetch::{self, Source};
use crate::{carried, hipconfig};

pub const LINKER: &str = "ld-linux-x86-64.so.2";
/// Where libraries are, within a root's library folder. Debian keeps the host's BLAS and LAPACK in folders of their
/// own, and links them on installing.
pub const LIBRARY_SUBFOLDERS: [&str; 5] = ["", "blas", "lapack", "openblas-pthread", "blis-openmp"];
/// The package with the symbols of the fetched glibc.
const GLIBC_SYMBOLS: &str = "libc6-dbg";

/// Returns the command, and the root that it uses.
pub fn command(source: &Source, arguments: &Arguments) -> Result<(Command, PathBuf)> {
    let words = arguments.all_words();
    if let Some(session) = Session::find(arguments) {
        return under_debugger(source, &session, words);
    }

    let program = match &arguments.child {
        Some(file) => DynamicProgram::at(file, arguments.command.clone()),
        None => DynamicProgram::resolve(&arguments.command),
    };
    let rocm = Rocm::for_program(source, program.as_ref(), &[])?;
    let mut command = match &program {
        Some(program) if arguments.under.is_empty() => under_linker(program, &rocm.root),
        // Linux starts a runner, and a program that does not resolve: that one is static or cannot run at all.
        _ => super::plain_command(&words),
    };
    rocm.configure(&mut command);
    if let Some(program) = &program {
        hipconfig::offer_to_program(&mut command, source, &rocm.root, &program.file);
    }
    match program {
        Some(program) if !arguments.under.is_empty() => {
            command.env(REQUESTED_PROGRAM, program.file);
        }
        // Otherwise the shim would hand the same program over again, without end.
        None if arguments.child.is_some() => {
            command.env_remove(CHILDREN_ROCM_PATH);
        }
        _ => {}
    }
    Ok((command, rocm.root))
}

/// The command that has the dynamic linker in a fetched root load a program.
fn under_linker(program: &DynamicProgram, root: &Path) -> Command {
    let folder = root.join(fetch::LIBRARY_FOLDER);
    let mut library_path = join_lists(&var_or_empty(LIBRARIES), &var_or_empty(SHIMS));
    for subfolder in LIBRARY_SUBFOLDERS {
        library_path = join_lists(&library_path, folder.join(subfolder).as_os_str());
    }
    library_path = join_lists(&library_path, &var_or_empty("LD_LIBRARY_PATH"));

    let mut command = Command::new(folder.join(LINKER));
    command.arg("--library-path").arg(library_path);
    command.arg("--preload").arg(join_lists(&var_or_empty(PRELOAD), carried::OWN_PATH.file_name().as_ref()));
    command.arg("--argv0").arg(&program.words[0]).arg(&program.file).args(&program.words[1..]);
    command
}

/// The debugger's command, with a copy of the program in the program's place.
fn under_debugger(source: &Source, session: &Session, mut words: Vec<OsString>) -> Result<(Command, PathBuf)> {
    let is_valgrind = session.debugger == Debugger::Valgrind;
    let packages = Vec::from_iter(is_valgrind.then(|| GLIBC_SYMBOLS.to_owned()));
    let rocm = Rocm::for_program(source, Some(&session.program), &packages)?;
    let copy = ProgramCopy::get(&session.program.file, &rocm.root)?;

    words[session.program_index] = copy.file().into();
    let option = match session.debugger {
        // gdb would otherwise come upon the fetched glibc's thread library, and refuse it in a warning of ten lines.
        Debugger::Gdb => Some("--init-eval-command=set libthread-db-search-path $sdir".into()),
        Debugger::Valgrind => {
            Some(OsString::from_iter(["--extra-debuginfo-path=".into(), copy.symbols_folder().into_os_string()]))
        }
        Debugger::Other => None,
    };
    if let Some(option) = option {
        words.insert(session.debugger_index + 1, option);
    }
    let mut command = super::plain_command(&words);
    put_device_first(&mut command, &copy.library_path()?);
    rocm.configure(&mut command);
    hipconfig::offer_to_program(&mut command, source, &rocm.root, &session.program.file);
    Ok((command, rocm.root))
}

/// A fetched ROCm with all that one program needs.
struct Rocm<'a> {
    release: &'a str,
    /// The folder that holds `usr`.
    root: PathBuf,
    may_use_maths_libraries: bool,
}

impl<'a> Rocm<'a> {
    /// Fetches HIP, the libraries that the program names, and these packages.
    fn for_program(source: &'a Source, program: Option<&DynamicProgram>, packages: &[String]) -> Result<Self> {
        let mut libraries = program.map(|program| fetch::needed_by(&program.file)).unwrap_or_default();
        source.drop_optional(&mut libraries);
        // A name in a program is no proof that the library will be loaded, so the program starts regardless,
        // and reports for itself a library that it misses.
        let link = fetch::fetch(source, &libraries, packages).or_else(|error| {
            eprintln!("redroc: warning: {error:#}");
            fetch::fetch(source, &[], &[])
        })?;
        // This command has no library fetched for it, but its self-test uses those that are there.
        let is_this_command = program.is_some_and(|program| env::current_exe().is_ok_and(|this| this == program.file));
        Ok(Self {
            release: &source.release,
            // The link is resolved, since a later fetch may move it while the program runs.
            root: link.canonicalize()?,
            may_use_maths_libraries: is_this_command || !libraries.is_empty(),
        })
    }

    /// Sets the variables that lead the program, and the processes below it, to this ROCm.
    fn configure(&self, command: &mut Command) {
        let rocm_path = self.root.join("usr");
        command.env("ROCM_PATH", &rocm_path).env(CHILDREN_ROCM_PATH, &rocm_path).env_remove(REQUESTED_PROGRAM);
        preload_hand_over(command);
        configure_libraries(command, &self.root, self.release, self.may_use_maths_libraries);
    }
}

/// Adds the `hand_over` shim to the command's `LD_PRELOAD`, in place of any earlier one.
fn preload_hand_over(command: &mut Command) {
    let name = carried::HAND_OVER.file_name();
    let mut list = OsString::new();
    for library in variable_of(command, "LD_PRELOAD").as_bytes().split(|byte| b": ".contains(byte)) {
        if !library.ends_with(name.as_bytes()) {
            list = join_lists(&list, OsStr::from_bytes(library));
        }
    }

    let folder = PathBuf::from(var_or_empty(SHIMS));
    let mut shim = folder.join(name);
    // A blank ends an entry of `LD_PRELOAD`, but not one of the library path.
    if folder.as_os_str().as_bytes().contains(&b' ') {
        command.env("LD_LIBRARY_PATH", join_lists(&variable_of(command, "LD_LIBRARY_PATH"), folder.as_os_str()));
        shim = name.into();
    }
    command.env("LD_PRELOAD", join_lists(&list, shim.as_os_str()));
}

/// The value that a variable will have in the command.
fn variable_of(command: &Command, name: &str) -> OsString {
    let set = command.get_envs().find(|(key, _)| *key == name);
    set.map_or_else(|| var_or_empty(name), |(_, value)| value.unwrap_or_default().to_owned())
}

/// Sets the variables that Debian's ROCm needs in order to work from the cache.
fn configure_libraries(command: &mut Command, root: &Path, release: &str, names_libraries: bool) {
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
