//! Tests `cargo redroc fetch` against Debian's real archive. Each test starts with an empty cache of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::*;

/// The command with these arguments, and with `cache` as its cache folder.
pub fn with_cache(cache: &Path, arguments: &str) -> Command {
    let mut command = redroc(arguments);
    command.env("REDROC_CACHE_DIR", cache);
    command
}

/// Starts a fetch, and kills it a moment after it says that it has begun a phase.
fn interrupt(cache: &Path, phase: &str) {
    let mut child = with_cache(cache, "fetch").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(phase) && line.contains(" MB")), "the fetch never began {phase}");
    // The pause is to let the phase get under way, but not finish. Its exact length is arbitrary.
    std::thread::sleep(std::time::Duration::from_millis(100));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn interrupted_and_concurrent_fetches_leave_a_whole_rocm() {
    let folder = tempfile::tempdir().unwrap();
    let cache = &folder.path().join("my cache");
    for phase in ["downloading", "unpacking"] {
        interrupt(cache, phase);
        fails(&mut with_cache(cache, "--offline fetch"), &["not in the cache", "--offline"]);
    }

    // Two fetches at once. `hello` is a small Debian package that has nothing to do with ROCm.
    let fetches = ["fetch hip", "fetch --deb hello"]
        .map(|arguments| with_cache(cache, arguments).stdout(Stdio::piped()).spawn().unwrap());
    for fetch in fetches {
        let output = fetch.wait_with_output().unwrap();
        assert!(output.status.success());
        assert!(Path::new(text(&output.stdout).lines().last().unwrap()).join("usr/include/hip/hiprtc.h").exists());
    }
    let root = succeeds(&mut with_cache(cache, "--offline fetch --deb hello"));
    let run = || with_cache(cache, "--offline --device emulator --rocm 7.2 exec --");
    assert_eq!(succeeds(run().arg(Path::new(root.trim()).join("usr/bin/hello"))), "Hello, world!\n");
    // `plain_hip` builds a C program that runs a HIP kernel and checks its results.
    assert_eq!(succeeds(run().arg(&plain_hip().path)), "the cubes are right\n");

    // These two checks share this test's cache, so that ROCm is downloaded only once.
    damaged_libraries_are_fetched_again(cache, Path::new(root.trim()));
    a_program_gets_the_libraries_that_it_names(cache);
}

/// The cache has HIP but no rocFFT, until a program that opens rocFFT is started: the command fetches each ROCm library
/// whose file name is among a program's strings.
fn a_program_gets_the_libraries_that_it_names(cache: &Path) {
    fails(&mut with_cache(cache, "--offline fetch rocfft"), &["not in the cache"]);
    let source = "#include <dlfcn.h>\nint main() { return !dlopen(\"librocfft.so\", RTLD_NOW); }";
    let program = redroc_tests::build("cc", source, "-ldl", "program");
    succeeds(with_cache(cache, "--device emulator --rocm 7.2 exec --").arg(&program.path));
}

/// Two programs start at once on a cache that has one library cut short, and another gone with its package.
fn damaged_libraries_are_fetched_again(cache: &Path, root: &Path) {
    let libraries = root.join("usr/lib/x86_64-linux-gnu");
    let hip = std::fs::File::options().write(true).open(libraries.join("libamdhip64.so.7")).unwrap();
    // Any length short of the whole library will do.
    hip.set_len(100_000).unwrap();
    std::fs::remove_file(libraries.join("libhiprtc.so.7").canonicalize().unwrap()).unwrap();
    let packages = std::fs::read_dir(cache.join("rocm/7.2/packages")).unwrap().map(|entry| entry.unwrap().path());
    for package in packages.filter(|package| package.to_string_lossy().contains("/libhiprtc7_")) {
        std::fs::remove_dir_all(package).unwrap();
    }

    let program = plain_hip();
    let start = |_| {
        let mut command = with_cache(cache, "--device emulator --rocm 7.2 exec --");
        command.arg(&program.path).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let outputs = [0, 1].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| text(&output.stdout) == "the cubes are right\n"), "{outputs:?}");
    // One of the two fetches both damaged packages again, while the other waits for the cache's lock.
    let downloads = outputs.iter().filter(|output| text(&output.stderr).contains("downloading 2 packages"));
    assert_eq!(downloads.count(), 1, "{outputs:?}");
}

#[test]
fn what_cannot_be_fetched_is_explained() {
    let cache = tempfile::tempdir().unwrap();
    let fetch = |arguments: &str| with_cache(cache.path(), arguments);
    fails(&mut fetch("fetch rocblast"), &["no library `rocblast`", "rocblas,"]);
    fails(&mut fetch("fetch --deb=-oDebug=1"), &["not a Debian package name"]);
    // A mirror that is an empty folder.
    fails(
        fetch("--mirror").arg(format!("file:{}", cache.path().display())).arg("fetch"),
        &["no suite of file:", "has ROCm 7.2"],
    );
}

#[test]
fn a_release_that_no_suite_has_is_not_replaced_by_another() {
    let cache = tempfile::tempdir().unwrap();
    let output = fails(&mut with_cache(cache.path(), "--rocm 4.1 fetch"), &["has ROCm 4.1", "unstable has "]);
    assert!(output.stdout.is_empty() && !cache.path().join("rocm/4.1/root").exists());
}
