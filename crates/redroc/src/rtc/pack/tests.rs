//! Tests a pack's format, its bounds and its choice of kernel, with made-up code and no ROCm.

use redroc_tests::{assert_refused, survives_damage, within_budget};
use sha2::{Digest, Sha256};

use super::*;
use crate::rtc::Compiler;
use crate::rtc::job::Job;

const HIP_7_2: HipRelease = HipRelease { major: 7, minor: 2 };
const KEY: Key = Key([7; 32]);

fn arch(name: &str) -> Arch {
    name.parse().unwrap()
}

fn kernel(arch_name: &str, hip: HipRelease) -> PackedKernel {
    let slot = Slot { key: KEY, hip, arch: arch(arch_name) };
    PackedKernel { slot, name: "k<1>".into(), code: b"code".into(), symbols: vec!["_Z1k".into()] }
}

fn pack_of(kernels: impl IntoIterator<Item = PackedKernel>) -> Pack {
    let mut pack = Pack::new();
    pack.add_within(&Vec::from_iter(kernels.into_iter().map(Arc::new)), MAX_BYTES).unwrap();
    pack
}

/// A whole pack in version 1. Users have such files, so these bytes must never be edited to suit the code.
const VERSION_1: &[u8] = b"REDROCPK\x01\0\0\0\
    \x60\x17\xdd\x86\x47\x82\x4e\x98\x67\xf1\x0a\xfb\x3a\xc5\x09\x1e\
    \x4c\x0b\x5b\x6d\x2f\x98\xc4\xc6\x9f\xeb\x18\x85\x5a\x93\x8b\x09\
    \x72\0\0\0\0\0\0\0\
    \x20\0\0\0\0\0\0\0\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\
    \x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\x07\
    \x04\0\0\0\0\0\0\0\x07\0\0\0\
    \x04\0\0\0\0\0\0\0\x02\0\0\0\
    \x06\0\0\0\0\0\0\0gfx90a\
    \x04\0\0\0\0\0\0\0k<1>\
    \x04\0\0\0\0\0\0\0code\
    \x04\0\0\0\0\0\0\0_Z1k";

#[test]
fn version_1_is_read_and_written() {
    let pack = Pack::from_bytes(VERSION_1).unwrap();
    let found = pack.best_match(KEY, &arch("gfx90a"), HIP_7_2).unwrap();
    assert_eq!((found.name(), &found.code[..], &found.symbols[..]), ("k<1>", &b"code"[..], &["_Z1k".to_owned()][..]));
    assert_eq!(pack_of([kernel("gfx90a", HIP_7_2)]).to_bytes(), VERSION_1);
}

#[test]
fn other_files_and_later_formats_are_told_from_damage() {
    assert_eq!(assert_refused(Pack::from_bytes(b""), &["not a kernel pack"]).kind(), ErrorKind::InvalidCode);
    let later = Pack::from_bytes(b"REDROCPK\x02\0\0\0");
    assert_eq!(assert_refused(later, &["format 2", "update redroc"]).kind(), ErrorKind::Unsupported);
    for len in b"REDROCPK".len()..VERSION_1.len() {
        assert_eq!(assert_refused(Pack::from_bytes(&VERSION_1[..len]), &["truncated"]).kind(), ErrorKind::InvalidCode);
    }
}

#[test]
fn a_damaged_pack_is_never_accepted() {
    let whole = pack_of([kernel("gfx90a:xnack-", HIP_7_2), kernel("gfx1100", HIP_7_2)]).to_bytes();
    survives_damage(&whole, 1000, |bytes| Pack::from_bytes(bytes).inspect(|_| assert_eq!(bytes, whole)).is_ok());
    // The body is checked even where the checksum is right.
    survives_damage(&whole[format::HEADER_BYTES..], 1000, |body| {
        Pack::from_bytes(&[b"REDROCPK\x01\0\0\0", &Sha256::digest(body)[..], body].concat()).is_ok()
    });
}

#[test]
fn a_file_is_replaced_whole_and_its_failures_name_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kernels.pack");
    assert_eq!(assert_refused(Pack::read(&path), &["cannot read", "kernels.pack"]).kind(), ErrorKind::Io);
    assert_refused(Pack::read(folder.path()), &["not a regular file"]);
    assert_refused(Pack::new().write(folder.path()), &["cannot write", "not a regular file"]);
    assert_refused(Pack::new().write(path.join("in/no/folder")), &["cannot write", "in/no/folder"]);

    for pack in [pack_of([kernel("gfx90a", HIP_7_2)]), Pack::new()] {
        pack.write(&path).unwrap();
        assert_eq!(Pack::read(&path).unwrap().to_bytes(), pack.to_bytes());
    }
    fs::File::options().write(true).open(&path).unwrap().set_len(MAX_BYTES as u64 + 1).unwrap();
    assert_refused(within_budget(|| Pack::read(&path)), &["kernels.pack", "1 GiB"]);
}

#[test]
fn merging_gives_the_same_bytes_in_any_order() {
    let mut first = pack_of([kernel("gfx90a", HIP_7_2), kernel("gfx1100", HIP_7_2)]);
    let mut second = pack_of([kernel("gfx1201", HIP_7_2), kernel("gfx90a", HIP_7_2)]);
    first.merge(&second).unwrap();
    second.merge(&first).unwrap();
    assert_eq!(first.kernels().len(), 3);
    assert_eq!(first.to_bytes(), second.to_bytes());
    assert_eq!(format::HEADER_BYTES + first.kernel_bytes, first.to_bytes().len());
}

#[test]
fn a_full_recording_keeps_what_it_has_and_notes_a_bounded_number_of_the_rest() {
    let mut recording = Recording::default();
    for minor in 2..200 {
        recording.add(&Arc::new(kernel("gfx90a", HipRelease { major: 7, minor })), None, VERSION_1.len());
    }
    assert_eq!(recording.pack.to_bytes(), VERSION_1);
    assert_eq!(recording.left_out.len(), 100);
    assert!(recording.left_out.contains("`k<1>` for gfx90a under HIP 7.3 is left out, since the pack is full"));
}

#[test]
fn only_code_that_suits_the_gpu_and_the_hip_is_served() {
    let hip = |major, minor| HipRelease { major, minor };
    let pack = pack_of([
        kernel("gfx90a:xnack-", HIP_7_2),
        kernel("gfx942", HIP_7_2),
        kernel("gfx11-generic", HIP_7_2),
        kernel("gfx1100", hip(7, 0)),
        kernel("gfx1100", hip(7, 1)),
    ]);
    for (target, runtime, expected) in [
        ("gfx90a:sramecc+:xnack-", HIP_7_2, Some("gfx90a:xnack- under HIP 7.2")),
        ("gfx90a:sramecc+:xnack+", HIP_7_2, None),
        ("gfx90a", HIP_7_2, None),
        ("gfx942:xnack+", hip(7, 3), Some("gfx942 under HIP 7.2")),
        ("gfx942", hip(7, 1), None),
        ("gfx942", hip(6, 4), None),
        ("gfx942", hip(8, 2), None),
        ("gfx1100", HIP_7_2, Some("gfx1100 under HIP 7.1")),
        ("gfx1100", hip(7, 0), Some("gfx1100 under HIP 7.0")),
        ("gfx1151", HIP_7_2, Some("gfx11-generic under HIP 7.2")),
        ("gfx1201", HIP_7_2, None),
    ] {
        let found = pack.best_match(KEY, &arch(target), runtime);
        let found = found.map(|kernel| format!("{} under {}", kernel.slot.arch, kernel.slot.hip));
        assert_eq!(found.as_deref(), expected, "{target} under {runtime}");
    }
    assert!(pack.best_match(Key([8; 32]), &arch("gfx942"), HIP_7_2).is_none());
}

#[test]
fn a_key_covers_what_changes_the_code_and_nothing_of_the_machine() {
    let key = |settings: Compiler, target: &str, source: &str| {
        Key::of(&settings, &Job::new(&settings, &arch(target), source.as_bytes()).unwrap())
    };
    let usual = || Compiler::new().header("hip/mine.h", "a");
    let keys = [
        key(usual(), "gfx1100", ""),
        key(usual(), "gfx1100", "int x;"),
        key(usual().header("hip/mine.h", "b"), "gfx1100", ""),
        key(usual().define("X", 1), "gfx1100", ""),
        key(usual().name("other.hip"), "gfx1100", ""),
        key(usual().name_expression("k<1>"), "gfx1100", ""),
    ];
    assert_eq!(std::collections::BTreeSet::from(keys).len(), keys.len());
    assert!(key(usual().cache(false).option("--offload-arch=gfx90a"), "gfx90a", "") == keys[0]);

    // The text of this header holds the install's path.
    let mut elsewhere = Job::new(&usual(), &arch("gfx1100"), b"").unwrap();
    let header = elsewhere.headers.iter_mut().find(|header| header.name == c"hip/hip_bf16.h").unwrap();
    header.text = c"#include \"/another/install/amd_hip_bf16.h\"".into();
    assert!(Key::of(&usual(), &elsewhere) == keys[0]);
}
