//! Tests downloads that break off, and a disk that fills up.

use crate::server::Fault::{CutAfter, IgnoreRange, StallAfter, Status};
use crate::*;

const LEN: usize = 100_000;

fn offsets(machine: &Machine) -> Vec<usize> {
    machine.server.take_requests("pool/large").iter().map(|request| request.offset).collect()
}

#[track_caller]
fn assert_fetches_the_large_package(machine: &Machine) {
    let root = root(&mut machine.redroc("fetch --deb large"));
    assert_eq!(root.join("large").metadata().unwrap().len(), LEN as u64);
}

#[test]
fn a_cut_or_silent_connection_is_resumed() {
    let machine = Machine::with([Deb::large("large", LEN)]);
    machine.write("apt/apt.conf", "Acquire::http::Timeout 2;");
    machine.server.inject("unstable/InRelease", &[CutAfter(100), IgnoreRange]);
    machine.server.inject("Packages.xz", &[CutAfter(20)]);
    machine.server.inject("pool/large", &[CutAfter(1000), Status(503), StallAfter(2000)]);
    assert_fetches_the_large_package(&machine);
    assert_eq!(offsets(&machine), [0, 1000, 1000, 3000]);
}

#[test]
fn a_server_that_cannot_resume_sends_the_package_again() {
    let machine = Machine::with([Deb::large("large", LEN)]);
    machine.server.inject("pool/large", &[CutAfter(1000), IgnoreRange]);
    assert_fetches_the_large_package(&machine);
    assert_eq!(offsets(&machine), [0, 1000]);
}

#[test]
fn retries_have_a_limit_and_the_next_run_resumes() {
    let machine = Machine::with([Deb::large("large", LEN)]);
    machine.server.inject("pool/large", &[CutAfter(1000); 5]);
    fails(&mut machine.redroc("fetch --deb large"), &["cannot download large 1", "failed 5 times"]);
    machine.assert_nothing_is_fetched();
    assert_fetches_the_large_package(&machine);
    assert_eq!(offsets(&machine), [0, 1000, 2000, 3000, 4000, 5000]);
}

#[test]
fn a_damaged_start_of_a_download_is_thrown_away() {
    let machine = Machine::with([Deb::large("large", LEN)]);
    machine.write("cache/rocm/7.2/downloads/large_1_amd64.deb", [0; 500]);
    assert_fetches_the_large_package(&machine);
    assert_eq!(offsets(&machine), [500, 0]);
}

#[test]
fn a_refusal_is_not_tried_again() {
    let machine = Machine::with([Deb::large("large", LEN)]);
    machine.server.inject("pool/large", &[Status(403)]);
    fails(&mut machine.redroc("fetch --deb large"), &["cannot download large 1", "HTTP status 403"]);
    assert_eq!(offsets(&machine), [0]);
}

/// Makes the cache a small file system and fills it up, for a fetch of the package `$1` by the command `$0`.
const ON_A_FULL_DISK: &str = r#"set -e
mount -t tmpfs -o size=8m none "$REDROC_CACHE_DIR"
"$0" fetch >/dev/null
head -c 7500k /dev/zero >"$REDROC_CACHE_DIR/filler"
"$0" fetch --deb "$1" || echo "status $?"
cat "$("$0" --offline fetch)/$2"; echo
"$0" --offline fetch --deb "$1" || echo "status $?"
rm "$REDROC_CACHE_DIR/filler"
wc -c <"$("$0" fetch --deb "$1")/$1""#;

#[test]
fn a_full_disk_is_named_and_leaves_the_earlier_root_whole() {
    // The first package is too large to download, and the second only once it is expanded.
    let len = 2_000_000;
    let machine = Machine::with([Deb::large("large", len), Deb::new("zeros", "1").file("zeros", &vec![0; len])]);
    for (package, step) in [("large", "cannot download large 1"), ("zeros", "cannot unpack zeros 1")] {
        let mut command = machine.program("unshare");
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.args(["--map-root-user", "--mount", "sh", "-c", ON_A_FULL_DISK, PROGRAM, package, HIP_FILE]);
        let output = succeeds(&mut command, &[step, "No space left on device"]);
        assert_eq!(output, format!("status 1\n7.2.1-1\nstatus 1\n{len}\n"));
    }
}
