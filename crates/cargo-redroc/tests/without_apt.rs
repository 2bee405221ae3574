//! Tests a new user's first run on a Linux that has no apt, dpkg or Debian keyring, and another glibc than this one.
//!
//! That Linux is a folder with two packages of another Debian suite, the command, and this test program. The command
//! runs there as `nobody`, and downloads HIP from the real archive. If this process is not root, that is `nobody` of a
//! user namespace.

use std::ffi::CStr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use redroc::hip::{HipContext, LaunchConfig};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-redroc");
/// What the folder takes from this machine, where that has it, in order to reach the mirror.
const NETWORK_FILES: [&str; 3] = ["etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"];

/// Makes the mounts in the folder, which is `$0`, and then runs its arguments.
const MOUNT: &str = r#"set -e
mount --rbind /proc "$0/proc"
mount --bind /dev/null "$0/dev/null"
exec "$@""#;

/// Asserts that a command ends with this status, and returns all that it printed.
#[track_caller]
fn ends_with(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    printed
}

struct Linux {
    folder: tempfile::TempDir,
    /// The mirror that the real machine fetches from.
    mirror: String,
    glibc: String,
}

impl Linux {
    /// Takes glibc from the suite that has this release of ROCm.
    fn from_suite_of(release: &str) -> Self {
        let cache = tempfile::tempdir().unwrap();
        let mut fetch = Command::new(PROGRAM);
        let printed = ends_with(0, fetch.args(["--rocm", release, "fetch"]).env("REDROC_CACHE_DIR", cache.path()));
        let (_, after) = printed.split_once("Debian's archive at ").unwrap();
        let mirror = env::var("REDROC_MIRROR").unwrap_or_else(|_| after.lines().next().unwrap().to_owned());

        let packages = fs::read_dir(cache.path().join("rocm").join(release).join("packages")).unwrap();
        let packages: Vec<PathBuf> = packages.map(|entry| entry.unwrap().path()).collect();
        let name_of = |package: &Path| package.file_name().unwrap().to_str().unwrap().to_owned();
        let package = |start: &str| packages.iter().find(|package| name_of(package).starts_with(start)).unwrap();
        let glibc = name_of(package("libc6_")).split(['_', '-']).nth(1).unwrap().to_owned();

        let linux = Self { folder: tempfile::tempdir().unwrap(), mirror, glibc };
        let trees = ["libc6_", "libgcc-s1_"].map(|start| package(start).join("usr"));
        ends_with(0, Command::new("cp").arg("-a").args(trees).arg(linux.folder.path()));
        linux.furnish();
        linux
    }

    fn furnish(&self) {
        let top = self.folder.path();
        for folder in ["dev", "etc/ssl/certs", "home", "proc", "tmp"] {
            fs::create_dir_all(top.join(folder)).unwrap();
        }
        for folder in ["lib", "lib64"] {
            symlink(format!("usr/{folder}"), top.join(folder)).unwrap();
        }
        fs::write(top.join("dev/null"), "").unwrap();
        for file in NETWORK_FILES.iter().filter(|file| Path::new("/").join(file).exists()) {
            fs::copy(Path::new("/").join(file), top.join(file)).unwrap();
        }
        fs::copy(PROGRAM, top.join("cargo-redroc")).unwrap();
        fs::copy(env::current_exe().unwrap(), top.join("tests")).unwrap();

        ends_with(0, Command::new("chmod").args(["-R", "a+rX"]).arg(top));
        for folder in ["home", "tmp"] {
            fs::set_permissions(top.join(folder), fs::Permissions::from_mode(0o777)).unwrap();
        }
    }

    /// Runs blank-separated words as `nobody`, with the folder as the whole file system.
    fn command(&self, words: &str) -> Command {
        // SAFETY: the call takes nothing, and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        let proxies = env::vars().filter(|(name, _)| name.to_ascii_lowercase().ends_with("_proxy"));
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", "/home").envs(proxies);
        command.args((!is_root).then_some("--map-root-user"));
        command.args(["--mount", "sh", "-c", MOUNT]).arg(self.folder.path());

        let as_nobody =
            if is_root { ["--setuid=65534", "--setgid=65534"] } else { ["--map-user=65534", "--map-group=65534"] };
        command.arg("unshare").args(as_nobody).arg("--root").arg(self.folder.path()).args(words.split(' '));
        command
    }
}

#[test]
fn the_first_run_and_a_gpu_test_pass() {
    // SAFETY: the call takes nothing, and returns a static C string.
    let own_glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str().unwrap();
    let mut candidates = ["5.7", "6.4"].into_iter().map(Linux::from_suite_of);
    let linux = candidates.find(|linux| linux.glibc != own_glibc).expect("no suite has another glibc");
    let banner = ends_with(0, &mut linux.command("/usr/lib/x86_64-linux-gnu/libc.so.6"));
    assert!(banner.contains(&format!("version {}", linux.glibc)), "{banner}");
    println!("this machine has glibc {own_glibc}, and the test's has {}", linux.glibc);

    let gpu_test = "exec -- /tests --ignored --exact a_kernel_runs_for_an_ordinary_user";
    let refusal = ends_with(1, &mut linux.command(&format!("/cargo-redroc {gpu_test}")));
    assert!(refusal.contains("--mirror"), "{refusal}");

    let first_run = ends_with(0, &mut linux.command(&format!("/cargo-redroc --mirror {} {gpu_test}", linux.mirror)));
    for part in ["downloading", "emulating gfx1100 under fetched ROCm", "1 passed"] {
        assert!(first_run.contains(part), "{first_run}");
    }

    // The mirror is remembered.
    ends_with(0, &mut linux.command("/cargo-redroc fetch --deb hello"));
    let offline = ends_with(0, &mut linux.command(&format!("/cargo-redroc --offline {gpu_test}")));
    assert!(offline.contains("1 passed"), "{offline}");
}

const SOURCE: &str = r#"extern "C" __global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }"#;

#[test]
#[ignore = "the other test runs this one inside its own file system"]
fn a_kernel_runs_for_an_ordinary_user() -> redroc::Result<()> {
    // SAFETY: the call takes nothing, and cannot fail.
    assert_ne!(unsafe { libc::geteuid() }, 0);
    for absent in ["/etc/apt", "/usr/bin", "/usr/share/keyrings", "/var/lib/dpkg"] {
        assert!(!Path::new(absent).exists(), "{absent}");
    }

    let context = HipContext::new(0)?;
    let square = context.load_module(&redroc::rtc::compile(SOURCE)?)?.load_function("square")?;
    let stream = context.default_stream();
    let values = Vec::from_iter(-32..32i32);
    let mut x = stream.clone_htod(&values)?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: each of the 64 threads touches its own element of `x`.
    unsafe { stream.launch_builder(&square).arg(&mut x).launch(config) }?;
    assert_eq!(stream.clone_dtoh(&x)?, Vec::from_iter(values.iter().map(|x| x * x)));
    Ok(())
}
