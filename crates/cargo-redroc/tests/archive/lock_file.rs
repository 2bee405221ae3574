//! Tests `cargo redroc lock`, and fetching what `redroc.lock` pins.

use crate::*;

const LOCK: &str = "project/redroc.lock";

/// A machine whose project has pinned HIP 7.2.1, and whose archive has since moved on to 7.2.2.
fn locked() -> Machine {
    let fft = Deb::new("librocfft-dev", "1").depending_on("zlib1g");
    let others = [fft, Deb::new("zlib1g", "1").file("zlib", b""), Deb::new("hello", "1").file("hello", b"")];
    let machine = Machine::with(others.clone());
    let printed = succeeds(&mut machine.redroc("lock"), &["pinned 3 packages of ROCm 7.2", "leaving out rocblas"]);
    assert_eq!(Path::new(printed.trim()), machine.path(LOCK));
    assert!(machine.server.take_requests("pool/").is_empty());
    machine.publish(Suite::new("unstable", others.into_iter().chain([Deb::hip("7.2.2-1")])));
    machine
}

#[test]
fn a_project_gets_the_pinned_packages_that_it_needs() {
    let machine = locked();
    fs::create_dir(machine.path("project/member")).unwrap();
    let from_below = root(machine.redroc("fetch").current_dir(machine.path("project/member")));
    assert_eq!(hip_in(&from_below), "7.2.1-1");
    assert_eq!(machine.server.take_requests("/").len(), 1, "no index, and no package but HIP");
    assert!(root(&mut machine.redroc("fetch rocfft")).join("zlib").exists());

    // Outside the project, the same cache gives today's version.
    assert_eq!(hip_in(&root(machine.redroc("fetch").current_dir(machine.path("apt")))), "7.2.2-1");
    assert_eq!(machine.fetched_hip("--offline fetch"), "7.2.1-1");

    // Another checkout needs no network for what is unpacked.
    machine.write("other/redroc.lock", fs::read(machine.path(LOCK)).unwrap());
    assert_eq!(hip_in(&root(machine.redroc("--offline fetch rocfft").current_dir(machine.path("other")))), "7.2.1-1");
}

#[test]
fn a_package_that_the_archive_has_dropped_is_named_with_a_remedy_that_works() {
    let machine = locked();
    fails(&mut machine.redroc("--offline fetch"), &["libamdhip64-dev 7.2.1-1", "not in the cache"]);
    fs::remove_file(machine.path("served/debian/pool/libamdhip64-dev_7.2.1-1.deb")).unwrap();
    fails(&mut machine.redroc("fetch"), &["libamdhip64-dev 7.2.1-1", "`cargo redroc lock`", "snapshot", debian::DATE]);
    succeeds(&mut machine.redroc("lock"), &[]);
    assert_eq!(machine.fetched_hip("fetch"), "7.2.2-1");
}

#[test]
fn a_further_package_must_be_pinned_and_then_stays_so() {
    let machine = locked();
    fails(&mut machine.redroc("fetch --deb hello"), &["does not list hello", "lock --deb hello"]);
    succeeds(&mut machine.redroc("lock --deb hello"), &[]);
    let first = fs::read(machine.path(LOCK)).unwrap();
    succeeds(&mut machine.redroc("lock"), &[]);
    fails(&mut machine.redroc("lock --deb absent"), &["no package absent"]);
    fails(&mut machine.redroc("--offline lock"), &["--offline forbids"]);
    assert_eq!(fs::read(machine.path(LOCK)).unwrap(), first);
    assert!(root(&mut machine.redroc("fetch --deb hello")).join("hello").exists());
}

#[test]
fn the_pinned_release_is_used_unless_another_is_asked_for() {
    let machine = Machine::with([]);
    machine.publish(Suite::new("trixie", [Deb::hip("5.7.1-6")]));
    succeeds(&mut machine.redroc("--rocm 5.7 lock"), &[]);
    succeeds(&mut machine.redroc("lock"), &["of ROCm 5.7"]);
    assert_eq!(machine.fetched_hip("fetch"), "5.7.1-6");
    let root = succeeds(&mut machine.redroc("--rocm 7.2 fetch"), &["pins ROCm 5.7, so --rocm 7.2 does not use it"]);
    assert_eq!(hip_in(Path::new(root.trim())), "7.2.1-1");
}

#[test]
fn the_pinned_checksum_holds_against_the_archive_and_the_cache() {
    let machine = locked();
    machine.publish(Suite::new("unstable", [Deb::new(HIP, "7.2.1-1").file(HIP_FILE, b"changed")]));
    assert_eq!(hip_in(&root(machine.redroc("fetch").current_dir(machine.path("apt")))), "changed");
    fails(&mut machine.redroc("fetch"), &["cannot download libamdhip64-dev 7.2.1-1"]);
    machine.publish(Suite::new("unstable", [Deb::hip("7.2.1-1")]));
    assert_eq!(machine.fetched_hip("fetch"), "7.2.1-1");
}

#[test]
fn a_damaged_or_newer_lock_file_is_an_error_and_is_left_alone() {
    let machine = locked();
    let whole = fs::read_to_string(machine.path(LOCK)).unwrap();
    let flaws = [
        (whole[..whole.len() / 2].to_owned(), "redroc.lock is damaged"),
        (whole.replace("\"format\": 1", "\"format\": 2"), "has format 2"),
        (whole.replace("\"rocm\": \"7.2", "\"rocm\": \"../7.2"), "no release of ROCm"),
        (whole.replace("\"file\": \"", "\"file\": \"../"), "points outside the cache"),
        (whole.replace("\"path\": \"", "\"path\": \"../"), "points outside the archive"),
        (whole.replace("\"sha256\"", "\"md5\""), "has no SHA-256"),
    ];
    for (text, problem) in flaws {
        machine.write(LOCK, &text);
        fails(&mut machine.redroc("fetch"), &[problem]);
        fails(&mut machine.redroc("lock"), &[problem]);
        assert_eq!(fs::read_to_string(machine.path(LOCK)).unwrap(), text);
    }
}

#[test]
fn format_1_stays_readable() {
    let machine = Machine::with([]);
    let deb = fs::read(machine.path("served/debian/pool/libamdhip64-dev_7.2.1-1.deb")).unwrap();
    let package = serde_json::json!({
        "name": HIP, "version": "7.2.1-1", "file": "libamdhip64-dev_7.2.1-1_amd64.deb", "size": deb.len(),
        "path": "pool/libamdhip64-dev_7.2.1-1.deb", "sha256": debian::sha256(&deb),
    });
    let lock = serde_json::json!({
        "format": 1, "rocm": "7.2", "suite": "unstable", "date": debian::DATE, "extra": [], "packages": [package],
        "depends": {},
    });
    machine.write(LOCK, lock.to_string());
    fs::remove_dir_all(machine.path("served/debian/dists")).unwrap();
    assert_eq!(machine.fetched_hip("fetch"), "7.2.1-1");
}
