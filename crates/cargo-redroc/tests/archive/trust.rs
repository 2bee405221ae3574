//! Tests the chain of trust: the signature, name and dates of an index, and the checksums below it.

use crate::*;

const IN_RELEASE: &str = "served/debian/dists/unstable/InRelease";

fn rocm() -> Suite {
    Suite::new("unstable", [Deb::hip("7.2.1-1")])
}

/// Asserts that a fetch fails in these words and publishes nothing, and that it succeeds once the archive is mended.
#[track_caller]
fn assert_refused(machine: &Machine, parts: &[&str]) {
    fails(&mut machine.redroc("fetch"), parts);
    machine.assert_nothing_is_fetched();
    machine.publish(rocm());
    assert_eq!(machine.fetched_hip("fetch"), "7.2.1-1");
}

fn flip_a_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn an_index_that_changed_after_it_was_signed_is_refused() {
    type Change = fn(&str) -> String;
    let changes: [(Change, &str); 4] = [
        (|text| text.replace("Origin: Test", "Origin: Best"), "bad signature by key"),
        (|text| text.split("-----").nth(2).unwrap().to_owned(), "no readable OpenPGP signature"),
        (|text| format!("Suite: unstable\n\n{text}"), "no readable OpenPGP signature"),
        (|text| format!("{text}\nSuite: unstable\n"), "no readable OpenPGP signature"),
    ];
    for (change, problem) in changes {
        let machine = Machine::with([]);
        machine.write(IN_RELEASE, change(&fs::read_to_string(machine.path(IN_RELEASE)).unwrap()));
        assert_refused(&machine, &["unstable/InRelease is refused", problem]);
    }
}

#[test]
fn an_unknown_key_is_refused_until_the_user_trusts_it() {
    let machine = Machine::new();
    let rotated = Key::new();
    rocm().write(&machine.path("served/debian"), &rotated);
    fails(&mut machine.redroc("fetch"), &["no signature by a trusted key", "REDROC_KEYRING"]);
    machine.assert_nothing_is_fetched();

    let both = std::env::join_paths([machine.path("key.asc"), machine.path("new.asc")]).unwrap();
    machine.write("new.asc", "no key");
    fails(machine.redroc("fetch").env("REDROC_KEYRING", &both), &["cannot read the keys in", "new.asc"]);
    machine.write("new.asc", rotated.armoured());
    assert_eq!(hip_in(&root(machine.redroc("fetch").env("REDROC_KEYRING", &both))), "7.2.1-1");
}

#[test]
fn an_expired_or_revoked_key_is_refused() {
    for (end, problem) in [(Key::expire as fn(&mut Key), "that key has expired"), (Key::revoke, "that key is revoked")]
    {
        let mut machine = Machine::with([]);
        end(&mut machine.key);
        machine.write("key.asc", machine.key.armoured());
        fails(&mut machine.redroc("fetch"), &[problem]);
        machine.assert_nothing_is_fetched();
    }
}

#[test]
fn a_signed_index_is_refused_for_its_name_or_weak_hashes() {
    let flaws = [
        ("Suite: unstable", "Suite: testing", "the suite `testing`, not of `unstable`"),
        ("SHA256:\n", "MD5Sum:\n", "gives no SHA-256"),
        ("SHA256: ", "MD5sum: ", "libamdhip64-dev has no SHA-256"),
        ("Filename: pool", "Filename: ../pool", "points outside the archive"),
        ("Architecture: amd64", "Architecture: /../../x", "points outside the cache"),
    ];
    for (old, new, problem) in flaws {
        let machine = Machine::new();
        machine.publish(rocm().replacing(old, new));
        assert_refused(&machine, &[problem]);
    }
}

#[test]
fn a_bad_date_is_refused_from_apts_mirror_and_reported_from_the_users() {
    let flaws = [
        ("Thu, 01 Jan 2099", "Thu, 02 Jan 2020", "it expired on Thu, 02 Jan 2020"),
        ("Wed, 01 Jan 2020", "Thu, 01 Jan 2099", "in the future"),
        ("Thu, 01 Jan 2099", "soon", "cannot read its date"),
    ];
    for (old, new, problem) in flaws {
        let machine = Machine::new();
        machine.publish(rocm().replacing(old, new));
        machine.write("apt/sources.list", format!("deb {} stable main\n", machine.mirror()));
        fails(machine.redroc("fetch").env_remove("REDROC_MIRROR"), &["is refused", problem, "--mirror"]);
        machine.assert_nothing_is_fetched();

        let output = machine.redroc("fetch").output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && stderr.contains("warning") && stderr.contains(problem), "{stderr}");
    }
}

#[test]
fn an_expired_index_serves_where_apts_settings_allow_that() {
    let machine = Machine::new();
    machine.publish(rocm().replacing("Thu, 01 Jan 2099", "Thu, 02 Jan 2020"));
    machine.write("apt/sources.list", format!("deb {} stable main\n", machine.mirror()));
    machine.write("apt/apt.conf.d/10frozen", "Acquire::Check-Valid-Until \"false\";");
    root(machine.redroc("fetch").env_remove("REDROC_MIRROR"));
}

#[test]
fn a_list_of_packages_with_a_wrong_checksum_is_refused() {
    let machine = Machine::with([]);
    flip_a_bit(&machine.path("served/debian/dists/unstable/main/binary-amd64/Packages.xz"));
    assert_refused(&machine, &["Packages.xz is refused", "wrong checksum"]);
}

#[test]
fn a_package_with_a_wrong_checksum_or_size_is_refused() {
    let deb = "served/debian/pool/libamdhip64-dev_7.2.1-1.deb";
    let machine = Machine::with([]);
    flip_a_bit(&machine.path(deb));
    assert_refused(&machine, &["cannot download libamdhip64-dev 7.2.1-1", "wrong checksum"]);

    let machine = Machine::with([]);
    machine.write(deb, "short");
    assert_refused(&machine, &["cannot download libamdhip64-dev 7.2.1-1", "ends after 5 of its"]);
}
