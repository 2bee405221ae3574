//! Tests what damage `cargo redroc` notices and mends with no network, in a small cache that is laid out as redroc
//! 0.1.0 left it.
//!
//! The cache has unpacked *packages*, and a *root* that programs run from, whose files are hard links into them. Each
//! test damages a cache, and runs `--offline fetch`.
//!
//! Damage is found by comparing files with a list of each package's files and sizes, but redroc 0.1.0 kept no such
//! lists. The first fetch writes them, unless it sees damage that shows without one: a truncated ELF file, or a link to
//! a lost library. A file that only the root has lost is restored from its package; other damage needs a download.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::fetch::with_cache;
use crate::*;

const LIBRARY: &str = "libsome.so.1.0";
const TABLE: &str = "table.dat";

/// A cache with one package, which has a library, a symbolic link to it, and a data file.
struct Cache {
    folder: tempfile::TempDir,
    /// The folder of libraries in the unpacked package, and in the root.
    package: PathBuf,
    root: PathBuf,
}

impl Cache {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("rocm/7.2");
        let package = store.join("packages/some.deb/usr/lib/x86_64-linux-gnu");
        let root = store.join("roots/0/usr/lib/x86_64-linux-gnu");

        for libraries in [&package, &root] {
            fs::create_dir_all(libraries).unwrap();
            symlink(LIBRARY, libraries.join("libsome.so.1")).unwrap();
        }
        // An empty C source compiles to a real ELF library.
        fs::copy(&redroc_tests::build("cc", "", "-shared", LIBRARY).path, package.join(LIBRARY)).unwrap();
        // Any bytes will do: only the size is ever compared.
        fs::write(package.join(TABLE), [7; 5000]).unwrap();
        for name in [LIBRARY, TABLE] {
            fs::hard_link(package.join(name), root.join(name)).unwrap();
        }

        // The root's record. HIP's package counts as requested already, so a plain `fetch` finds nothing missing.
        let record = serde_json::json!({
            "suite": "experimental",
            "requested": ["libamdhip64-dev"],
            "packages": [{ "name": "some", "version": "1", "file": "some.deb", "size": 1 }],
        });
        fs::write(store.join("roots/0/fetched.json"), record.to_string()).unwrap();
        symlink("roots/0", store.join("root")).unwrap();
        Self { folder, package, root }
    }

    fn fetch_offline(&self) -> Command {
        with_cache(self.folder.path(), "--offline fetch")
    }

    /// Cuts a file short. The package's copy is the same file, so that is damaged too.
    fn truncate(&self, name: &str, len: u64) {
        File::options().write(true).open(self.root.join(name)).unwrap().set_len(len).unwrap();
    }

    /// Asserts that an offline fetch fails, and names this file as damaged.
    #[track_caller]
    fn assert_needs_the_network_for(&self, name: &str) {
        fails(&mut self.fetch_offline(), &[name, "is missing or damaged", "--offline forbids"]);
    }
}

#[test]
fn a_whole_cache_is_used_as_it_is() {
    let cache = Cache::new();
    // The first run writes the lists, and the second checks against them.
    for _ in 0..2 {
        let output = cache.fetch_offline().output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    // The root's hard links keep the files alive, so losing the unpacked packages is no damage.
    let without_packages = Cache::new();
    fs::remove_dir_all(without_packages.folder.path().join("rocm/7.2/packages")).unwrap();
    succeeds(&mut without_packages.fetch_offline());
}

#[test]
fn damage_from_before_the_cache_had_lists_is_noticed() {
    // 0 bytes is an empty file, and 30 ends within the 64-byte ELF header. 4096 keeps the header, but loses the table
    // of sections at the file's end.
    for len in [0, 30, 4096] {
        let cache = Cache::new();
        cache.truncate(LIBRARY, len);
        cache.assert_needs_the_network_for(LIBRARY);
    }
    let cache = Cache::new();
    // With the library gone from both trees, only the dangling link to it shows the damage.
    for libraries in [&cache.package, &cache.root] {
        fs::remove_file(libraries.join(LIBRARY)).unwrap();
    }
    cache.assert_needs_the_network_for("libsome.so.1");
}

#[test]
fn later_damage_to_any_file_beside_the_libraries_is_noticed() {
    let cache = Cache::new();
    succeeds(&mut cache.fetch_offline());
    // One byte short. The file is no ELF file, so only the list that the fetch above wrote can show that.
    cache.truncate(TABLE, 4999);
    cache.assert_needs_the_network_for(TABLE);
}

#[test]
fn a_file_that_only_the_root_has_lost_is_restored_without_the_network() {
    for name in [LIBRARY, "libsome.so.1"] {
        let cache = Cache::new();
        fs::remove_file(cache.root.join(name)).unwrap();
        // A restored root is named by a hash of its packages. So the first round replaces `roots/0` by a new folder,
        // and the second must replace a folder of the same name.
        for _ in 0..2 {
            let root = PathBuf::from(succeeds(&mut cache.fetch_offline()).trim());
            let libraries = root.join("usr/lib/x86_64-linux-gnu");
            let restored = fs::read(libraries.join("libsome.so.1")).unwrap();
            assert!(restored == fs::read(cache.package.join(LIBRARY)).unwrap());
            fs::remove_file(libraries.join(name)).unwrap();
        }
    }
}
