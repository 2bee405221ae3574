//! Clang's offload bundles, which `hipcc --genco` writes: one code object per architecture.

use std::io::Read;

use super::{CodeObject, damaged};
use crate::{Arch, Error, ErrorKind, Result};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ZSTD: u64 = 1;
/// The most that a bundle may grow to.
const MAX_BYTES: u64 = 4 << 30;

/// Reads a code object, or from a bundle the one that suits a GPU best.
pub(crate) fn select(bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    match bytes.strip_prefix(COMPRESSED) {
        Some(rest) => select_plain(&decompress(rest)?, gpu),
        None => select_plain(bytes, gpu),
    }
}

fn select_plain(bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    if !bytes.starts_with(PLAIN) {
        return CodeObject::parse(bytes);
    }
    let entries = entries(bytes).ok_or_else(|| damaged("the bundle's index points beyond its end"))?;
    let Some(code) = best(&entries, gpu) else {
        let names: Vec<String> = entries.iter().map(|(arch, _)| arch.to_string()).collect();
        let message = format!(
            "the bundle has code for [{}], but this GPU is {gpu}; add --offload-arch={}",
            names.join(", "),
            gpu.processor()
        );
        return Err(Error::new(ErrorKind::InvalidCode, message));
    };
    CodeObject::parse(code)
}

/// The code that suits a GPU best: its own before its family's, and then with the most features.
pub(crate) fn best<'a>(entries: &[(Arch, &'a [u8])], gpu: &Arch) -> Option<&'a [u8]> {
    let usable = entries.iter().filter(|(arch, _)| arch.runs_on(gpu));
    usable.max_by_key(|(arch, _)| (arch.processor() == gpu.processor(), arch.to_string().len())).map(|entry| entry.1)
}

/// Takes a little-endian number from the front.
fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn entries(bundle: &[u8]) -> Option<Vec<(Arch, &[u8])>> {
    let mut index = &bundle[PLAIN.len()..];
    let mut entries = Vec::new();
    for _ in 0..number(&mut index, 8)? {
        let mut next = || usize::try_from(number(&mut index, 8)?).ok();
        let (offset, len, name_len) = (next()?, next()?, next()?);
        let (name, code) = (String::from_utf8_lossy(index.split_off(..name_len)?), bundle.get(offset..)?.get(..len)?);
        let arch = name.split_once("amdgcn-amd-amdhsa").and_then(|(_, arch)| arch.trim_start_matches('-').parse().ok());
        entries.extend(arch.map(|arch| (arch, code)));
    }
    Some(entries)
}

fn decompress(mut bytes: &[u8]) -> Result<Vec<u8>> {
    let mut next = |width: usize| number(&mut bytes, width).ok_or_else(|| damaged("the bundle's header is cut short"));
    // The widths of the compressed and the plain size, by format version.
    let widths = match (next(2)?, next(2)?) {
        (1, ZSTD) => [0, 4],
        (2, ZSTD) => [4, 4],
        (3, ZSTD) => [8, 8],
        _ => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the bundle's compression is unknown; build it with --no-offload-compress",
            ));
        }
    };
    let (_, size, _hash) = (next(widths[0])?, next(widths[1])?, next(8)?);
    let mut plain = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(bytes).map_err(damaged)?;
    decoder.take(size.min(MAX_BYTES)).read_to_end(&mut plain).map_err(damaged)?;
    if plain.len() as u64 == size {
        Ok(plain)
    } else {
        Err(damaged("the bundle is not the size that its header gives"))
    }
}
