//! Tests what packages become in the cache, and that none can reach outside it.

use std::os::unix::fs::MetadataExt;

use crate::*;

#[test]
fn files_links_and_dependencies_arrive_in_each_compression() {
    let debs = [("gz", ".gz"), ("zst", ".zst"), ("plain", "")].map(|(name, compression)| {
        let mut deb = Deb::new(name, "1:2+b1").file(&format!("./lib/{name}"), name.as_bytes());
        deb.compression = compression;
        deb
    });
    // `base` sorts first, so the others' `lib` is merged through its link.
    let base = Deb::new("base", "1")
        .depending_on("gz, zst (>= 1:2), absent | plain")
        .file("./usr/lib/file", b"text")
        .hard_link("./usr/lib/hard", "./usr/lib/file")
        .symlink("./usr/bin/relative", "../lib/file")
        .symlink("./usr/bin/absolute", "/usr/lib/file")
        .symlink("./lib", "usr/lib");
    let machine = Machine::with(debs.into_iter().chain([base, Deb::new("unwanted", "1").file("unwanted", b"")]));
    let root = root(&mut machine.redroc("fetch --deb base"));

    for name in ["gz", "zst", "plain"] {
        assert_eq!(fs::read_to_string(root.join("usr/lib").join(name)).unwrap(), name);
    }
    let file = root.join("usr/lib/file").metadata().unwrap();
    assert_eq!(file.mode() & 0o700, 0o700);
    for link in ["usr/lib/hard", "usr/bin/relative", "usr/bin/absolute"] {
        assert_eq!(root.join(link).metadata().unwrap().ino(), file.ino(), "{link}");
    }
    assert!(!root.join("unwanted").exists());
    fails(&mut machine.redroc("fetch --deb absent"), &["unstable cannot supply", "no package absent"]);
}

/// Asserts that a fetch of the package `bad` fails in these words, and changes neither the folder `outside` nor the
/// current root. `debs` gets the absolute path of `outside`, which has the file `secret`.
#[track_caller]
fn assert_confined(debs: impl Fn(&str) -> Vec<Deb>, parts: &[&str]) {
    let machine = Machine::with([]);
    let current = root(&mut machine.redroc("fetch")).canonicalize().unwrap();
    machine.write("outside/secret", "kept");
    let outside = machine.path("outside");
    machine.publish(Suite::new("unstable", debs(outside.to_str().unwrap()).into_iter().chain([Deb::hip("7.2.1-1")])));

    fails(&mut machine.redroc("fetch --deb bad"), parts);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(outside.join("secret")).unwrap(), "kept");
    assert_eq!(outside.join("secret").metadata().unwrap().nlink(), 1);
    assert_eq!(root(&mut machine.redroc("--offline fetch")).canonicalize().unwrap(), current);
    assert!(!machine.path("cache/rocm/7.2/scratch").exists());
}

fn bad() -> Deb {
    Deb::new("bad", "1")
}

/// Leads to `outside` from `cache/rocm/7.2/scratch/NAME/new`, where packages and roots are put together.
const UP: &str = "../../../../../../outside";

#[test]
fn a_path_cannot_point_outside() {
    let refusal = ["cannot unpack bad 1", "points outside the package"];
    assert_confined(|_| vec![bad().file(&format!("{UP}/new"), b"x")], &refusal);
    assert_confined(|outside| vec![bad().file(&format!("{outside}/new"), b"x")], &refusal);
    assert_confined(|_| vec![bad().entry(tar::EntryType::Fifo, "pipe", "", &[])], &["pipe: it is neither a file"]);
}

#[test]
fn a_symbolic_link_cannot_point_outside() {
    let refusal = ["cannot unpack bad 1", "may point outside the root"];
    assert_confined(|_| vec![bad().symlink("link", UP)], &refusal);
    assert_confined(|_| vec![bad().symlink("link", &format!("/{UP}"))], &refusal);
    // By its spelling alone, the second link stays inside.
    assert_confined(|_| vec![bad().symlink("here", ".").symlink("link", "here/..")], &refusal);
}

#[test]
fn nothing_is_written_through_an_earlier_link() {
    let through = ["cannot unpack bad 1", "leads through `link`"];
    assert_confined(|outside| vec![bad().symlink("link", outside).file("link/new", b"x")], &through);
    let over = |outside: &str| vec![bad().symlink("link", &format!("{outside}/secret")).file("link", b"x")];
    assert_confined(over, &["cannot unpack bad 1", "link: File exists"]);
}

#[test]
fn a_hard_link_cannot_point_outside() {
    let refusal = ["cannot unpack bad 1", "the hard link to", "points outside"];
    assert_confined(|_| vec![bad().hard_link("hard", &format!("{UP}/secret"))], &refusal);
    assert_confined(|outside| vec![bad().hard_link("hard", &format!("{outside}/secret"))], &refusal);
    assert_confined(|outside| vec![bad().symlink("link", outside).hard_link("hard", "link/secret")], &refusal);
    // A second name for this link would lie in a folder that is less deep.
    assert_confined(|_| vec![bad().symlink("a/link", "..").hard_link("hard", "a/link")], &refusal);
}

#[test]
fn two_packages_cannot_point_outside_together() {
    // Each is harmless alone. Merged, the first one's link would put the second one's at the top of the root.
    let first = Deb::new("a", "1").symlink("1/2/3/4/5/6", "/");
    let second = bad().depending_on("a").symlink("1/2/3/4/5/6/link", UP);
    assert_confined(|_| vec![first.clone(), second.clone()], &["cannot place bad", "may point outside the root"]);
}

#[test]
fn another_packages_absolute_link_leads_into_the_root() {
    let machine = Machine::new();
    machine.write("outside/secret", "kept");
    let outside = machine.path("outside").to_str().unwrap().to_owned();
    let first = Deb::new("a", "1").symlink("link", &outside).symlink("fetched.json", &format!("{outside}/secret"));
    let second = bad().depending_on("a, z").file("link/new", b"x");
    // The host's files must not be listed as this package's, which the root would then seem to have lost.
    let third = Deb::new("z", "1").symlink("usr/lib/x86_64-linux-gnu", &outside);
    machine.publish(Suite::new("unstable", [Deb::hip("7.2.1-1"), first, second, third]));

    let root = root(&mut machine.redroc("fetch --deb bad"));
    assert!(!root.join("link/secret").exists() && !machine.path("outside/new").exists());
    assert_eq!(fs::read_to_string(machine.path("outside/secret")).unwrap(), "kept");
    succeeds(&mut machine.redroc("--offline fetch --deb bad"), &[]);
}

#[test]
fn a_cache_of_the_first_release_gains_a_library_and_downloads_nothing_twice() {
    let machine =
        Machine::with([Deb::new("librocfft-dev", "1").depending_on("zlib1g"), Deb::new("zlib1g", "1:1.3+b1")]);
    // That release named packages as apt does, and kept no paths, checksums or lists of files.
    let packages = serde_json::json!([
        { "name": HIP, "version": "7.2.1-1", "file": "libamdhip64-dev_7.2.1-1_amd64.deb", "size": 1 },
        { "name": "zlib1g", "version": "1:1.3+b1", "file": "zlib1g_1%3a1.3+b1_amd64.deb", "size": 1 },
    ]);
    let record = serde_json::json!({ "suite": "unstable", "requested": [HIP], "packages": packages });
    machine.write("cache/rocm/7.2/roots/0/fetched.json", record.to_string());
    machine.write("cache/rocm/7.2/packages/zlib1g_1%3a1.3+b1_amd64.deb/zlib", "");
    for tree in ["roots/0", "packages/libamdhip64-dev_7.2.1-1_amd64.deb"] {
        machine.write(&format!("cache/rocm/7.2/{tree}/{HIP_FILE}"), "old copy");
    }
    std::os::unix::fs::symlink("roots/0", machine.path("cache/rocm/7.2/root")).unwrap();

    assert_eq!(machine.fetched_hip("fetch"), "old copy");
    assert!(machine.server.take_requests("/").is_empty());
    assert_eq!(machine.fetched_hip("fetch rocfft"), "old copy");
    let downloads = machine.server.take_requests("pool/");
    assert_eq!(Vec::from_iter(downloads.iter().map(|request| &request.target)), ["/debian/pool/librocfft-dev_1.deb"]);
}
