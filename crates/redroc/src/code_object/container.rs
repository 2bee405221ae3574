//! The two layouts of clang's offload bundles. `conformance` includes this file too, so it uses
//! nothing of this crate.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

pub const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED: &[u8] = b"CCOB";
const ZSTD: u64 = 1;
/// The most that a bundle may grow to.
const MAX_BYTES: u64 = 1 << 30;

/// Why a bundle cannot be read.
#[derive(Debug)]
pub enum Flaw {
    Damaged(String),
    Unsupported(&'static str),
}

fn damaged(reason: impl ToString) -> Flaw {
    Flaw::Damaged(reason.to_string())
}

/// The name of a target, and the file for it.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

/// Takes a little-endian number from the front.
fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Takes a bundle that starts with [`PLAIN`] from the front.
pub fn entries<'a>(bytes: &mut &'a [u8]) -> Result<Vec<Entry<'a>>, Flaw> {
    let mut read = || {
        let mut index = bytes.strip_prefix(PLAIN)?;
        let mut entries = Vec::new();
        let mut end = 0;
        for _ in 0..number(&mut index, 8)? {
            let mut next = || usize::try_from(number(&mut index, 8)?).ok();
            let offset = next()?;
            let len = next()?;
            let name_len = next()?;
            entries.push((index.split_off(..name_len)?, bytes.get(offset..)?.get(..len)?));
            end = end.max(offset + len);
        }
        *bytes = &bytes[end.max(bytes.len() - index.len())..];
        Some(entries)
    };
    read().ok_or_else(|| damaged("the bundle's index points beyond its end"))
}

/// Takes a bundle that starts with [`COMPRESSED`] from the front, and gives the plain one.
pub fn decompress(bytes: &mut &[u8]) -> Result<Vec<u8>, Flaw> {
    let mut next = |width: usize| number(bytes, width).ok_or_else(|| damaged("the bundle's header is cut short"));
    next(COMPRESSED.len())?;
    // The widths of the compressed and the plain size, by format version.
    let widths = match (next(2)?, next(2)?) {
        (1, ZSTD) => [0, 4],
        (2, ZSTD) => [4, 4],
        (3, ZSTD) => [8, 8],
        _ => return Err(Flaw::Unsupported("the bundle's compression is unknown; build it with --no-offload-compress")),
    };
    let _ = next(widths[0])?;
    let size = next(widths[1])?;
    let _hash = next(8)?;
    if size > MAX_BYTES {
        return Err(Flaw::Unsupported("the bundle says that it expands to over 1 GiB; build it for fewer GPUs"));
    }
    // A reader would first fill the frame's window, which can be any size.
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut *bytes).map_err(damaged)?;
    let ended = decoder.decode_blocks(bytes, BlockDecodingStrategy::UptoBytes(size as usize + 1)).map_err(damaged)?;
    let plain = decoder.collect().filter(|plain| ended && plain.len() as u64 == size);
    plain.ok_or_else(|| damaged("the bundle is not the size that its header gives"))
}
