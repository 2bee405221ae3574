//! Tests that the parsers of GPU code objects and their bundles cope with damaged input. No GPU is needed.

use redroc_tests::{Child, Metered, assert_refused, survives_damage, within_budget};

use super::{CodeObject, bundle, container};
use crate::{Arch, ErrorKind, Result};

// Counts allocations, so that `within_budget` can fail if its closure takes more than a few megabytes.
#[global_allocator]
static ALLOCATOR: Metered = Metered;

// Two of clang's offload bundles, plain and compressed with zstd. A bundle holds a code object (an ELF file) for each
// of several GPU architectures.
const PLAIN: &[u8] = include_bytes!("../../tests/hip/fixtures/plain.hipfb");
const COMPRESSED: &[u8] = include_bytes!("../../tests/hip/fixtures/compressed.hipfb");

// Offsets and sizes in a 64-bit ELF file.
const SECTION_TABLE_OFFSET_FIELD: usize = 40;
const SECTION_COUNT_FIELD: usize = 60;
const SECTION_HEADER_BYTES: usize = 64;
const SECTION_TYPE_FIELD: usize = 4;
const SECTION_TYPE_NOTE: u8 = 7;

/// Parses a code object, or the entry of a bundle that suits gfx1100.
fn select(bytes: &[u8]) -> Result<CodeObject> {
    bundle::select(bytes, &"gfx1100".parse::<Arch>()?)
}

/// Whether the bytes are accepted. If they are not, the error must be of a kind that blames them.
fn accepts(bytes: &[u8]) -> bool {
    let kind = select(bytes).map_err(|error| error.kind());
    assert!(matches!(kind, Ok(_) | Err(ErrorKind::InvalidCode | ErrorKind::Unsupported)), "{kind:?}");
    kind.is_ok()
}

fn find(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

/// The little-endian number of eight bytes at an offset.
fn word(bytes: &[u8], at: usize) -> usize {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize
}

#[test]
fn damaged_objects_and_bundles_are_errors() {
    // `accepts` gets the whole input, which it must accept, and then this many randomly damaged copies, on which it
    // must not panic. The numbers are arbitrary.
    survives_damage(select(PLAIN).unwrap().as_bytes(), 3000, accepts);
    survives_damage(PLAIN, 1000, accepts);
    survives_damage(COMPRESSED, 500, accepts);
}

#[test]
fn the_advice_has_the_gpus_features_if_the_bundle_has_its_processor() {
    // The entry's name keeps its length, and now asks for a feature.
    let mut bundle = PLAIN.to_vec();
    let name = find(&bundle, b"hipv4-amdgcn-amd-amdhsa--gfx90a");
    let renamed = b"amdgcn-amd-amdhsa--gfx90a:xnak+";
    bundle[name..name + renamed.len()].copy_from_slice(renamed);
    let advice = |gpu: &str| bundle::select(&bundle, &gpu.parse().unwrap()).unwrap_err().to_string();
    assert!(advice("gfx90a:xnak-").ends_with("--offload-arch=gfx90a:xnak-"));
    assert!(advice("gfx908:xnack-").ends_with("--offload-arch=gfx908"));
}

#[test]
fn a_stand_ins_code_is_taken_from_a_bundle_only_with_the_checks_skipped() {
    let select = || bundle::select(PLAIN, &"gfx1103".parse().unwrap());
    Child::bare("checked").run(|| drop(assert_refused(select(), &["--offload-arch=gfx1103", "REDROC_SKIP_CHECKS=1"])));
    Child::bare("skipped").env("REDROC_SKIP_CHECKS", "1").run(|| {
        assert_eq!(select().unwrap().arch().unwrap().processor(), "gfx1102");
    });
}

#[test]
fn damaged_metadata_is_an_error() {
    let whole = select(PLAIN).unwrap().as_bytes().to_vec();
    // Before its name, a note has three fields of 4 bytes: the name's length, the contents' length and a type. So the
    // contents' length is 8 bytes before the name, and the contents follow the name, which is padded to 8 bytes.
    let name = find(&whole, b"AMDGPU\0");
    let note = name + 8..name + 8 + (word(&whole, name - 8) as u32) as usize;
    survives_damage(&whole[note.clone()], 3000, |damaged| {
        // Only the note's contents are damaged. They go back in at their old length, so the ELF tables stay valid.
        let mut bytes = whole.clone();
        let mut damaged = damaged.to_vec();
        damaged.resize(note.len(), 0);
        bytes[note.clone()].copy_from_slice(&damaged);
        accepts(&bytes)
    });
}

#[test]
fn one_note_is_not_read_for_each_of_many_sections() {
    let mut bytes = select(PLAIN).unwrap().as_bytes().to_vec();
    let table = word(&bytes, SECTION_TABLE_OFFSET_FIELD);
    // The field has two bytes, so the cast drops the other six.
    let count = word(&bytes, SECTION_COUNT_FIELD) as u16;
    // End the file with the section table, so that more headers can be appended to the table.
    bytes.truncate(table + SECTION_HEADER_BYTES * usize::from(count));

    let mut headers = bytes[table..].chunks(SECTION_HEADER_BYTES);
    let note_header = headers.find(|header| header[SECTION_TYPE_FIELD] == SECTION_TYPE_NOTE).unwrap();
    // The parser refuses notes that add up to more bytes than the file has. 5000 is an arbitrary number that is enough.
    let copies = note_header.repeat(5000);
    bytes.extend(copies);
    bytes[SECTION_COUNT_FIELD..][..2].copy_from_slice(&(count + 5000).to_le_bytes());
    assert_refused(within_budget(|| select(&bytes)), &["notes overlap"]);
}

#[test]
fn a_bundle_expands_no_further_than_it_says_or_than_the_limit() {
    // A zstd frame with a window of 2 TiB, and a gigabyte in blocks of one repeated byte.
    let frame_header: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd, 0, 0xf8];
    // Each block's three bytes of header say "repeat the next byte 128 KiB times", and that byte is an arbitrary 7.
    let blocks = [2, 0, 0x10, 7].repeat(8192);
    // An empty block that is marked as the last.
    let last_block = [1, 0, 0];
    let frame = [frame_header, &blocks, &last_block].concat();

    // A bundle must expand to exactly the size in its header, and that may be at most 1 GiB. The first size here is far
    // less than the frame holds, and the second is one byte over the limit.
    for (size, cause) in [(100u64, "not the size"), ((1 << 30) + 1, "over 1 GiB")] {
        // Version 3 and zstd, the total size, the plain size, and the hash.
        let bytes = [container::COMPRESSED, &[3, 0, 1, 0], &[0; 8], &size.to_le_bytes(), &[0; 8], &frame].concat();
        assert_refused(within_budget(|| select(&bytes)), &[cause]);
    }
}

#[test]
fn reading_a_bundle_leaves_what_follows_it() {
    let joined = [COMPRESSED, PLAIN, b"rest"].concat();
    let mut rest = &joined[..];
    assert!(container::decompress(&mut rest).unwrap().starts_with(container::PLAIN));
    assert!(container::entries(&mut rest).unwrap().len() > 1);
    assert_eq!(rest, b"rest");
}
