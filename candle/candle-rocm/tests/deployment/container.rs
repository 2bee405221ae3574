//! A container without Docker: a folder that becomes a program's whole, read-only file system.
//!
//! The image has the libraries that this process has loaded in order to open the emulated GPU, and so neither hipRTC
//! nor a maths library. Beside it there are only `/proc`, `/dev/null` and a small `/tmp` in memory. The program runs
//! as `nobody`. If this process is not root, that is `nobody` of a user namespace.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where Debian's dynamic linker and redroc both look for libraries.
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const LINKER: &str = "ld-linux-x86-64.so.2";
/// Other tests of this process may have loaded these.
const LEFT_OUT: [&str; 5] = ["hiprtc", "rocblas", "hipblas", "rocrand", "hiprand"];

/// Makes the mounts in the image, which is `$0`, and then runs its arguments.
const MOUNT: &str = r#"set -e
mount --bind "$0" "$0"
mount -o remount,bind,ro "$0"
mount --rbind /proc "$0/proc"
mount --bind /dev/null "$0/dev/null"
mount -t tmpfs -o size=16m none "$0/tmp"
exec "$@""#;

pub struct Container {
    image: tempfile::TempDir,
}

impl Container {
    pub fn new() -> Self {
        let container = Self { image: tempfile::tempdir().unwrap() };
        for folder in ["", "dev", "lib64", "proc", "tmp", "usr", "usr/lib", LIBRARIES] {
            fs::create_dir_all(container.path(folder)).unwrap();
            open_to_all(&container.path(folder));
        }
        fs::write(container.path("dev/null"), "").unwrap();
        symlink(format!("/{LIBRARIES}/{LINKER}"), container.path("lib64").join(LINKER)).unwrap();

        for library in loaded_libraries() {
            let name = library.file_name().unwrap().to_str().unwrap();
            if !LEFT_OUT.iter().any(|word| name.contains(word)) {
                container.add_library(&library);
            }
        }
        container
    }

    /// The host's path of a file in the image.
    pub fn path(&self, name: &str) -> PathBuf {
        self.image.path().join(name)
    }

    /// Copies a file into the image.
    pub fn add(&self, file: &Path, name: &str) {
        fs::copy(file, self.path(name)).unwrap_or_else(|error| panic!("cannot copy {}: {error}", file.display()));
        open_to_all(&self.path(name));
    }

    /// Copies a library, with the links to it that lie beside it.
    fn add_library(&self, library: &Path) {
        let name = library.file_name().unwrap();
        self.add(library, &format!("{LIBRARIES}/{}", name.display()));
        for entry in fs::read_dir(library.parent().unwrap()).unwrap().map(Result::unwrap) {
            if entry.path().is_symlink() && entry.path().canonicalize().is_ok_and(|target| target == library) {
                symlink(name, self.path(LIBRARIES).join(entry.file_name())).unwrap();
            }
        }
    }

    /// A command that runs a program of the image on an emulated GPU, with no other variable of ROCm's or redroc's.
    pub fn command(&self, gpu: &str, program: &str) -> Command {
        // SAFETY: the call takes nothing, and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("REDROC_EMU_GPUS", gpu);
        command.args((!is_root).then_some("--map-root-user"));
        command.args(["--mount", "sh", "-c", MOUNT]).arg(self.image.path());

        let as_nobody =
            if is_root { ["--setuid=65534", "--setgid=65534"] } else { ["--map-user=65534", "--map-group=65534"] };
        command.arg("unshare").args(as_nobody).arg("--root").arg(self.image.path()).arg(program);
        command
    }
}

fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Opens the GPU, and lists the shared libraries that this process then has.
fn loaded_libraries() -> BTreeSet<PathBuf> {
    candle_rocm::device(0).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    files.filter(|file| file.contains(".so")).map(PathBuf::from).collect()
}
