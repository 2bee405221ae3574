//! Reads clang's offload bundles, which hold one file of GPU code for each target. A bundle is *plain* (uncompressed)
//! or compressed, and all its numbers are little-endian.
//!
//! ```text
//! plain:       magic, count: u64, count × (offset: u64, length: u64, name's length: u64, name), files
//! compressed:  magic, version: u16, method: u16, total size, plain size, hash: u64, a compressed plain bundle
//! ```
//!
//! A file's offset counts from the magic. The widths of the two sizes depend on the version.
//!
//! The readers take `&mut &[u8]`, and advance it past what they read.
//!
//! The `conformance` crate includes this file too, so it uses nothing else of this crate.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The magic bytes of a plain bundle.
pub const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// The magic bytes of a compressed bundle.
pub const COMPRESSED: &[u8] = b"CCOB";
/// The only method of compression that is supported, by its number in the header's `method` field.
const ZSTD: u64 = 1;
/// The most that a compressed bundle may expand to. 1 GiB is a chosen limit, which keeps a damaged header from
/// exhausting memory.
const MAX_BYTES: u64 = 1 << 30;

/// Why a bundle cannot be read.
#[derive(Debug)]
pub enum Flaw {
    /// With the reason, to follow a sentence that says that the bundle is damaged.
    Damaged(String),
    /// With a whole message.
    Unsupported(&'static str),
}

fn damaged(reason: impl ToString) -> Flaw {
    Flaw::Damaged(reason.to_string())
}

/// The name of a target, and the file for it.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

/// Takes a little-endian number of `width` bytes from the front.
fn take_number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    let digits = bytes.split_off(..width)?;
    Some(digits.iter().rev().fold(0, |value, &byte| (value << 8) | u64::from(byte)))
}

/// Takes an offset or a length of a plain bundle's index from the front.
fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    take_number(bytes, size_of::<u64>())?.try_into().ok()
}

/// Takes a bundle that starts with [`PLAIN`] from the front of `bytes`, and gives its entries.
pub fn entries<'a>(bytes: &mut &'a [u8]) -> Result<Vec<Entry<'a>>, Flaw> {
    let (entries, bundle_len) = read_index(bytes).ok_or_else(|| damaged("the bundle's index points beyond its end"))?;
    *bytes = &bytes[bundle_len..];
    Ok(entries)
}

/// The entries of the plain bundle at the start of `bytes`, and that bundle's length.
fn read_index(bytes: &[u8]) -> Option<(Vec<Entry<'_>>, usize)> {
    let mut unread = bytes.strip_prefix(PLAIN)?;
    let count = take_number(&mut unread, size_of::<u64>())?;

    let mut entries = Vec::new();
    let mut files_end = 0;
    for _ in 0..count {
        let offset = take_size(&mut unread)?;
        let len = take_size(&mut unread)?;
        let name_len = take_size(&mut unread)?;
        let name = unread.split_off(..name_len)?;
        let file = bytes.get(offset..)?.get(..len)?;
        entries.push((name, file));
        files_end = files_end.max(offset + len);
    }

    let index_end = bytes.len() - unread.len();
    Some((entries, files_end.max(index_end)))
}

/// Takes a compressed bundle's header from the front, and gives the size of the plain bundle.
fn take_compressed_header(bytes: &mut &[u8]) -> Result<u64, Flaw> {
    let mut take = |width: usize| take_number(bytes, width).ok_or_else(|| damaged("the bundle's header is cut short"));
    let _magic = take(COMPRESSED.len())?;
    let version = take(size_of::<u16>())?;
    let method = take(size_of::<u16>())?;
    // The widths are in bytes. Version 1 has no total size.
    let (total_size_width, plain_size_width) = match (version, method) {
        (1, ZSTD) => (0, 4),
        (2, ZSTD) => (4, 4),
        (3, ZSTD) => (8, 8),
        _ => return Err(Flaw::Unsupported("the bundle's compression is unknown; build it with --no-offload-compress")),
    };
    let _total_size = take(total_size_width)?;
    let plain_size = take(plain_size_width)?;
    let _hash = take(size_of::<u64>())?;
    Ok(plain_size)
}

/// Takes a bundle that starts with [`COMPRESSED`] from the front of `bytes`, and gives the plain bundle inside it.
pub fn decompress(bytes: &mut &[u8]) -> Result<Vec<u8>, Flaw> {
    let plain_size = take_compressed_header(bytes)?;
    if plain_size > MAX_BYTES {
        return Err(Flaw::Unsupported("the bundle says that it expands to over 1 GiB; build it for fewer GPUs"));
    }

    // This decodes by blocks, and stops once the output is too long. A streaming reader would first fill the frame's
    // window, which can be any size.
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut *bytes).map_err(damaged)?;
    // One byte more than the header gives is enough to tell that the output is too long.
    let stop = BlockDecodingStrategy::UptoBytes(plain_size as usize + 1);
    let frame_ended = decoder.decode_blocks(bytes, stop).map_err(damaged)?;
    match decoder.collect() {
        Some(plain) if frame_ended && plain.len() as u64 == plain_size => Ok(plain),
        _ => Err(damaged("the bundle is not the size that its header gives")),
    }
}
