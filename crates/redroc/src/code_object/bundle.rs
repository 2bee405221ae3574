//! Clang's offload bundles, which `hipcc --genco` writes: one code object per architecture.

use super::container::{self, COMPRESSED, Flaw, PLAIN};
use super::{CodeObject, damaged};
use crate::{Arch, Error, ErrorKind, Result};

fn error(flaw: Flaw) -> Error {
    match flaw {
        Flaw::Damaged(reason) => damaged(reason),
        Flaw::Unsupported(message) => Error::new(ErrorKind::Unsupported, message),
    }
}

/// Reads a code object, or from a bundle the one that suits a GPU best.
pub(crate) fn select(mut bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    match bytes.starts_with(COMPRESSED) {
        true => select_plain(&container::decompress(&mut bytes).map_err(error)?, gpu),
        false => select_plain(bytes, gpu),
    }
}

fn select_plain(mut bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    if !bytes.starts_with(PLAIN) {
        return CodeObject::parse(bytes);
    }
    let entries = container::entries(&mut bytes).map_err(error)?;
    let entries: Vec<_> = entries.into_iter().filter_map(|(name, code)| Some((arch_of(name)?, code))).collect();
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

/// None for an entry that is not for an AMD GPU.
fn arch_of(name: &[u8]) -> Option<Arch> {
    str::from_utf8(name).ok()?.split_once("amdgcn-amd-amdhsa")?.1.trim_start_matches('-').parse().ok()
}
