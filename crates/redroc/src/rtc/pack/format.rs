//! The bytes of a kernel pack. Users keep these files, so every version of the format must stay readable.
//!
//! ```text
//! "REDROCPK" | version: u32 | SHA-256 of the body | body
//! ```
//!
//! Numbers are little-endian. In version 1, the body has one *part* for each kernel, and a part is a `u64` length
//! followed by that many bytes. A kernel consists of parts again:
//!
//! ```text
//! key: 32 bytes | HIP's major version: u32 | its minor version: u32 | architecture | name | code object | symbols…
//! ```
//!
//! The format does not say how a key is computed. So a new setting of the compiler needs no new version: it enters the
//! key, and a key that was computed otherwise is never asked for.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{HipRelease, Key, MAX_BYTES, Pack, PackedKernel, Slot, too_large};
use crate::rtc::storage::{decode_parts, encode_parts};
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"REDROCPK";
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 32;
/// All that precedes the body.
pub(super) const HEADER_BYTES: usize = MAGIC.len() + size_of_val(&VERSION) + CHECKSUM_BYTES;

pub(super) fn encode(pack: &Pack) -> Vec<u8> {
    let body = encode_parts(pack.kernels().map(encode_kernel));
    [MAGIC, &VERSION.to_le_bytes(), &Sha256::digest(&body), &body].concat()
}

/// The bytes that a kernel adds to the body.
pub(super) fn encoded_len(kernel: &PackedKernel) -> usize {
    size_of::<u64>() + encode_kernel(kernel).len()
}

fn encode_kernel(kernel: &PackedKernel) -> Vec<u8> {
    let Slot { key, hip, arch } = &kernel.slot;
    let major = hip.major.to_le_bytes();
    let minor = hip.minor.to_le_bytes();
    let arch = arch.to_string();
    let fixed_parts = [&key.0[..], &major, &minor, arch.as_bytes(), kernel.name.as_bytes(), &kernel.code];
    encode_parts(fixed_parts.into_iter().chain(kernel.symbols.iter().map(String::as_bytes)))
}

pub(super) fn decode(bytes: &[u8]) -> Result<Pack> {
    let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
        return Err(Error::new(ErrorKind::InvalidCode, "this is not a kernel pack"));
    };
    let (version, after_version) = after_magic.split_first_chunk().ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        let message = format!(
            "the kernel pack has format {version}, but this redroc reads format {VERSION}; \
             update redroc, or record the pack again"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }

    let (checksum, body) = after_version.split_at_checked(CHECKSUM_BYTES).ok_or_else(damaged)?;
    if *checksum != *Sha256::digest(body) {
        return Err(damaged());
    }
    let mut pack = Pack::new();
    for part in decode_parts(body).ok_or_else(damaged)? {
        let kernel = decode_kernel(part).ok_or_else(damaged)?;
        pack.add_within([&Arc::new(kernel)], MAX_BYTES)?;
    }
    Ok(pack)
}

fn decode_kernel(bytes: &[u8]) -> Option<PackedKernel> {
    let parts = decode_parts(bytes)?;
    let [key, major, minor, arch, name, code, ref symbols @ ..] = parts[..] else { return None };
    let number = |bytes: &[u8]| bytes.try_into().ok().map(u32::from_le_bytes);
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    let slot = Slot {
        key: Key(key.try_into().ok()?),
        hip: HipRelease { major: number(major)?, minor: number(minor)? },
        arch: text(arch)?.parse().ok()?,
    };
    let symbols = symbols.iter().copied().map(text).collect::<Option<_>>()?;
    Some(PackedKernel { slot, name: text(name)?, code: code.to_vec(), symbols })
}

fn damaged() -> Error {
    Error::new(ErrorKind::InvalidCode, "the kernel pack is truncated or damaged; copy it again, or record it again")
}
