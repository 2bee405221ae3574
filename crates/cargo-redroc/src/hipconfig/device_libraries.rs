//! Fetches ROCm's device libraries for a program that compiles kernels with cubecl's own LLVM.
//!
//! These are the bitcode files, such as `ocml.bc`, that hold a kernel's maths functions. hipRTC has them built in, so
//! HIP comes without them. From release 0.11, cubecl links them itself, from the folder that [`VARIABLE`] names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, ensure};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

use crate::fetch::{self, Source};

const VARIABLE: &str = "CUBECL_ROCM_DEVICE_LIB_PATH";
/// cubecl reads this one next.
const ROCMS_VARIABLE: &str = "HIP_DEVICE_LIB_PATH";

/// Points the program at the libraries, if its executable names [`VARIABLE`] and the user has not chosen others.
///
/// # Errors
///
/// Fails if the libraries are wanted, and the release has none or they cannot be fetched.
pub fn offer(command: &mut Command, source: &Source, root: &Path, executable: &Path) -> Result<()> {
    let user_has_chosen = [VARIABLE, ROCMS_VARIABLE].iter().any(|name| env::var_os(name).is_some());
    let is_this_command = env::current_exe().is_ok_and(|this| this == executable);
    if user_has_chosen || is_this_command || !names_variable(executable) {
        return Ok(());
    }
    let folder = fetch_libraries(source, root)
        .with_context(|| format!("cubecl will lack the device libraries of ROCm {}", source.release))?;
    command.env(VARIABLE, folder);
    Ok(())
}

fn names_variable(executable: &Path) -> bool {
    let Ok(file) = File::open(executable).map(object::ReadCache::new) else { return false };
    let Ok(elf) = ElfFile64::<object::Endianness, _>::parse(&file) else { return false };
    let constants = elf.section_by_name(".rodata").and_then(|section| section.data().ok());
    constants.is_some_and(|bytes| memchr::memmem::find(bytes, VARIABLE.as_bytes()).is_some())
}

/// Debian has a package of the libraries for each LLVM. This takes the one for the LLVM that hipRTC uses.
fn fetch_libraries(source: &Source, root: &Path) -> Result<PathBuf> {
    let llvm = llvm_version(root)?.context("it does not show which LLVM it uses")?;
    let package = format!("rocm-device-libs-{llvm}");
    let root = fetch::fetch(source, &[], std::slice::from_ref(&package))?.canonicalize()?;
    let folder = root.join(format!("usr/lib/llvm-{llvm}/lib/clang/{llvm}/amdgcn/bitcode"));
    ensure!(folder.is_dir(), "{package} has no folder {}", folder.display());
    Ok(folder)
}

/// The highest `N` among the root's folders `usr/lib/llvm-N`.
fn llvm_version(root: &Path) -> io::Result<Option<u32>> {
    let names = fs::read_dir(root.join("usr/lib"))?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.strip_prefix("llvm-")?.parse().ok()).max())
}
