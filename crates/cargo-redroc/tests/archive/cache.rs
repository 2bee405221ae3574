//! Tests `cargo redroc cache list` and `prune`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use crate::*;

const OLD_PACKAGE: &str = "cache/rocm/7.2/packages/libamdhip64-dev_7.2.1-1_amd64.deb";

/// Supersedes the current root, by fetching a further package after HIP has had an update.
fn move_on(machine: &Machine) {
    machine.publish(Suite::new("unstable", [Deb::hip("7.2.2-1"), Deb::new("hello", "1")]));
    assert_eq!(hip_in(&root(machine.redroc("fetch --deb hello").current_dir(machine.path("apt")))), "7.2.2-1");
}

#[test]
fn pruning_removes_what_is_superseded_and_keeps_the_rest() {
    let machine = Machine::with([]);
    assert_eq!(succeeds(&mut machine.redroc("cache prune"), &[]), "freed 0 B\n");
    let old_root = root(&mut machine.redroc("fetch")).canonicalize().unwrap();
    move_on(&machine);
    machine.write("cache/rocm/7.2/downloads/unfinished.deb", vec![1; 3_000_000]);
    machine.write("cache/kernels/one", "");
    let listing = succeeds(&mut machine.redroc("cache list"), &[]);
    for part in ["ROCm 7.2: 3.", "superseded: 1 packages", "current: 2 packages from unstable, for hello", "kernels: "]
    {
        assert!(listing.contains(part), "{listing}");
    }

    assert!(succeeds(&mut machine.redroc("cache prune"), &[]).starts_with("freed 3."));
    assert!(!old_root.exists() && !machine.path(OLD_PACKAGE).exists() && machine.path("cache/kernels/one").exists());
    succeeds(&mut machine.redroc("--rocm 6.4 cache prune --all"), &[]);
    assert_eq!(machine.fetched_hip("--offline fetch --deb hello"), "7.2.2-1");

    succeeds(&mut machine.redroc("cache prune --all"), &[]);
    machine.assert_nothing_is_fetched();
    assert!(!succeeds(&mut machine.redroc("cache list"), &[]).contains("ROCm"));
    assert_eq!(machine.fetched_hip("fetch"), "7.2.2-1");
}

#[test]
fn a_locked_root_stays_until_its_lock_file_changes_or_goes() {
    let renew = |machine: &Machine| drop(succeeds(&mut machine.redroc("lock"), &[]));
    let delete = |machine: &Machine| fs::remove_file(machine.path("project/redroc.lock")).unwrap();
    for change in [renew, delete] {
        let machine = Machine::with([]);
        succeeds(&mut machine.redroc("lock"), &[]);
        root(&mut machine.redroc("fetch"));
        move_on(&machine);
        succeeds(machine.redroc("cache prune").current_dir(machine.path("apt")), &[]);
        assert!(succeeds(&mut machine.redroc("cache list"), &[]).contains("locked by "));
        assert_eq!(machine.fetched_hip("--offline fetch"), "7.2.1-1");

        change(&machine);
        succeeds(&mut machine.redroc("cache prune"), &[]);
        assert!(!machine.path(OLD_PACKAGE).exists());
    }
}

#[test]
fn a_root_stays_while_a_program_runs_from_it() {
    let machine = Machine::with([Deb::new("cat", "1").file("cat", &fs::read("/bin/cat").unwrap())]);
    let running = root(&mut machine.redroc("fetch --deb cat")).canonicalize().unwrap();
    let mut cat = Command::new(running.join("cat")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // Its echo shows that it has started.
    cat.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    cat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    succeeds(&mut machine.redroc("cache prune --all"), &["which a running program uses"]);
    assert_eq!(machine.fetched_hip("--offline fetch"), "7.2.1-1");
    // Waiting closes its input, which ends it.
    cat.wait().unwrap();
    succeeds(&mut machine.redroc("cache prune --all"), &[]);
    assert!(!running.exists());
}

#[test]
fn pruning_waits_for_a_fetch() {
    let machine = Machine::new();
    machine.write("cache/rocm/7.2/downloads/under-way.deb", "");
    let fetchs_lock = fs::File::create(machine.path("cache/rocm/7.2/lock")).unwrap();
    fetchs_lock.lock().unwrap();

    let mut prune = machine.redroc("cache prune").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(prune.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(first_line.contains("waiting") && machine.path("cache/rocm/7.2/downloads/under-way.deb").exists());
    fetchs_lock.unlock().unwrap();
    assert!(prune.wait().unwrap().success());
    assert!(!machine.path("cache/rocm/7.2/downloads").exists());
}
