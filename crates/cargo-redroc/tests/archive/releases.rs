//! Tests which release is taken as Debian's suites move on.

use crate::server::Fault;
use crate::*;

/// A machine whose archive has no ROCm 7.2.
fn moved_on() -> Machine {
    let machine = Machine::new();
    for (suite, version) in [("experimental", "8.1.0-1"), ("unstable", "7.4.0-1"), ("trixie", "5.7.1-6")] {
        machine.publish(Suite::new(suite, [Deb::hip(version), Deb::new("hello", "1").file("hello", b"")]));
    }
    machine
}

#[test]
fn the_nearest_release_stands_in_for_the_default_and_stays() {
    let machine = moved_on();
    let mut first_run = machine.redroc("--device emulator exec -- /nowhere");
    let said = ["no longer has ROCm 7.2; taking the nearest, 7.4, from unstable", "under fetched ROCm 7.4"];
    ends_with(127, &mut first_run, &said);

    machine.server.take_requests("/");
    assert_eq!(machine.fetched_hip("--offline fetch"), "7.4.0-1");
    assert_eq!(machine.fetched_hip("fetch"), "7.4.0-1");
    assert!(machine.server.take_requests("/").is_empty());

    machine.publish(Suite::new("testing", [Deb::hip("7.2.1-1")]));
    assert_eq!(machine.fetched_hip("fetch --deb hello"), "7.4.0-1");
    assert_eq!(machine.fetched_hip("--rocm 7.2 fetch"), "7.2.1-1");
}

#[test]
fn an_explicit_release_is_exact() {
    let machine = moved_on();
    fails(&mut machine.redroc("--rocm 7.2 fetch"), &["has ROCm 7.2", "unstable has 7.4.0-1", "testing is not there"]);
    machine.assert_nothing_is_fetched();
    assert_eq!(machine.fetched_hip("--rocm 8.1 fetch"), "8.1.0-1");
}

#[test]
fn a_suite_that_cannot_be_read_is_no_reason_to_take_another_release() {
    let machine = moved_on();
    machine.server.inject("testing/InRelease", &[Fault::Status(403)]);
    fails(&mut machine.redroc("fetch"), &["no usable suite", "testing: cannot download", "403"]);
    machine.assert_nothing_is_fetched();
}

#[test]
fn a_release_in_the_cache_is_not_given_up_for_a_further_package() {
    let machine = Machine::with([]);
    assert_eq!(machine.fetched_hip("fetch"), "7.2.1-1");
    machine.publish(Suite::new("unstable", [Deb::hip("7.4.0-1"), Deb::new("hello", "1")]));
    fails(&mut machine.redroc("fetch --deb hello"), &["has ROCm 7.2", "--rocm"]);
    assert_eq!(machine.fetched_hip("fetch"), "7.2.1-1");
}
