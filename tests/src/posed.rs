//! Makes the emulator pose as an installed ROCm, so that `cargo redroc` takes the path that it takes on an AMD GPU.
//!
//! The install is a folder of links to a fetched ROCm, in which the HSA runtime is the emulator. Its script `enter`
//! runs a program on a machine that has this install: `ROCM_PATH` and `LD_LIBRARY_PATH` lead to it, as AMD's guide has
//! users set them. Debian's ROCm may need a newer glibc than the host has. So the script also mounts the fetched glibc
//! over the host's, in a user and a mount namespace that only the program and its children see.
//!
//! A program that is linked in there may need that glibc, so build outside.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The libraries' folder, in a fetched ROCm's `usr` and in the install.
const LIBRARIES: &str = "lib/x86_64-linux-gnu";
/// The folder of the host's glibc.
const HOST_LIBRARIES: &str = "/lib/x86_64-linux-gnu";
/// The files of glibc that must all be of one release.
const GLIBC: [&str; 5] = ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libmvec.so.1", "libresolv.so.2"];
const HSA_RUNTIME: &str = "libhsa-runtime64.so";

/// One `mount` makes all the mounts, since no program could start between two of them.
const ENTER: &str = r#"#!/bin/sh
# Runs a program on a machine where this folder is the installed ROCm, and its GPUs are emulated.
export ROCM_PATH="$(dirname "$(realpath "$0")")"
export REDROC_EMU_GPUS="${REDROC_EMU_GPUS:-gfx1100,gfx1100}"
# The emulator's timings must not choose MIOpen's algorithms for a real GPU, nor its compiled kernels fill the home.
export MIOPEN_USER_DB_PATH="$ROCM_PATH/miopen" MIOPEN_CUSTOM_CACHE_DIR="$ROCM_PATH/miopen"
# docs/dnn.md has users of Debian's MIOpen set these.
export MIOPEN_DEBUG_CONV_WINOGRAD=0 MIOPEN_DEBUG_GCN_ASM_KERNELS=0 MIOPEN_DEBUG_AMD_WINOGRAD_RXS_F2X3_G1=0
exec unshare -Urm sh -c 'mount --all --fstab "$ROCM_PATH/fstab" &&
    LD_LIBRARY_PATH="$ROCM_PATH/lib/x86_64-linux-gnu" exec "$@"' sh "$@"
"#;

/// A folder that looks like an installed ROCm.
pub struct PosedRocm {
    folder: PathBuf,
}

impl PosedRocm {
    /// Makes the install in `folder`, in place of an earlier one. `cargo_redroc` is the path of that command, which
    /// supplies the emulator and fetches the whole of ROCm `release` if need be.
    ///
    /// Panics if that fails, or if `folder` holds something else.
    pub fn create(folder: &Path, cargo_redroc: &Path, release: &str) -> Self {
        let ask = |arguments: &str| {
            let mut command = Command::new(cargo_redroc);
            command.args(["--rocm", release]).args(arguments.split(' '));
            let output = command.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            PathBuf::from(String::from_utf8(output.stdout).unwrap().lines().last().unwrap())
        };
        let fetched = ask("fetch all").canonicalize().unwrap().join("usr");
        // This variable lists the folders that the command puts in front of ROCm's, and the emulator's is the only one.
        let emulator = ask("--device emulator exec -- printenv REDROC_START_LIBRARIES");

        let install = Self { folder: std::path::absolute(folder).unwrap() };
        install.clear();
        install.link_entries(&fetched, "", &|name| name != "lib");
        install.link_entries(&fetched.join("lib"), "lib", &|name| !LIBRARIES.ends_with(name));
        install.link_entries(&fetched.join(LIBRARIES), LIBRARIES, &|name| !name.starts_with(HSA_RUNTIME));
        install.link_entries(&emulator, LIBRARIES, &|name| name.starts_with(HSA_RUNTIME));
        fs::write(install.folder.join("fstab"), glibc_mounts(&fetched.join(LIBRARIES))).unwrap();
        install
    }

    /// The folder of the install's libraries, where a test may add some or take some away.
    pub fn libraries(&self) -> PathBuf {
        self.folder.join(LIBRARIES)
    }

    /// A command that runs its further arguments as a program, on a machine that has this install.
    pub fn launcher(&self) -> Command {
        // The shell reads the script. Executing it would fail while another thread's child still has it open to write.
        let mut command = Command::new("sh");
        command.arg(self.folder.join("enter"));
        command
    }

    /// Leaves the folder empty but for the script, by which a later call knows that it may do the same.
    fn clear(&self) {
        let script = self.folder.join("enter");
        if script.is_file() && self.libraries().is_dir() {
            fs::remove_dir_all(&self.folder).unwrap();
        }
        let is_empty = fs::read_dir(&self.folder).map_or(true, |mut entries| entries.next().is_none());
        assert!(is_empty, "{} is neither empty nor a posed ROCm", self.folder.display());
        fs::create_dir_all(self.libraries()).unwrap();
        fs::write(&script, ENTER).unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Links the wanted entries of `source` into a folder of the install.
    fn link_entries(&self, source: &Path, folder: &str, is_wanted: &dyn Fn(&str) -> bool) {
        for entry in fs::read_dir(source).unwrap() {
            let entry = entry.unwrap();
            if is_wanted(&entry.file_name().to_string_lossy()) {
                symlink(entry.path(), self.folder.join(folder).join(entry.file_name())).unwrap();
            }
        }
    }
}

/// The lines of an `fstab` that mount the glibc in this folder over the host's.
fn glibc_mounts(libraries: &Path) -> String {
    let mut table = String::new();
    for name in GLIBC {
        // Blanks separate the fields, so one in a path is written in octal.
        let source = libraries.join(name).to_string_lossy().replace(' ', "\\040");
        writeln!(table, "{source} {HOST_LIBRARIES}/{name} none bind").unwrap();
    }
    table
}
