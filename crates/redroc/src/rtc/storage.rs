//! What the disk cache and kernel packs share: how a list of byte strings is laid out, and how a file is written.

use std::io::{self, Write};
use std::path::Path;

/// Joins parts, each after its length as a little-endian `u64`. So different lists of parts never give the same bytes.
pub(super) fn encode_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend_from_slice(&(part.as_ref().len() as u64).to_le_bytes());
        bytes.extend_from_slice(part.as_ref());
    }
    bytes
}

/// Undoes [`encode_parts`]. It gives `None` unless the last part ends where the bytes do.
pub(super) fn decode_parts(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while !bytes.is_empty() {
        let (len, after_len) = bytes.split_first_chunk()?;
        let len = usize::try_from(u64::from_le_bytes(*len)).ok()?;
        let (part, rest) = after_len.split_at_checked(len)?;
        parts.push(part);
        bytes = rest;
    }
    Some(parts)
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Creates or replaces a file by one rename, so that a reader never sees a part of it.
///
/// Other users may read it, as far as the umask allows: an image is often built by one user and run by another.
pub(super) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let builder = &mut tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));

    let mut file = builder.tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(&path)?;
    Ok(())
}
