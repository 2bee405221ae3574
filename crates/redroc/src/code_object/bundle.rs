//! Chooses the code for a GPU from one of clang's offload bundles, which `hipcc --genco` writes.
//!
//! A bundle holds a code object, an ELF file of GPU machine code, for each of several architectures. It may be
//! compressed, and its first bytes tell whether it is. [`container`] reads both layouts.

use super::container::{self, COMPRESSED, Flaw, PLAIN};
use super::{CodeObject, damaged};
use crate::{Arch, Error, ErrorKind, Result, install_checks};

fn flaw_to_error(flaw: Flaw) -> Error {
    match flaw {
        Flaw::Damaged(reason) => damaged(reason),
        Flaw::Unsupported(message) => Error::new(ErrorKind::Unsupported, message),
    }
}

/// Reads a code object, or from a bundle the one that suits a GPU best.
pub(crate) fn select(mut bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    if bytes.starts_with(COMPRESSED) {
        let decompressed = container::decompress(&mut bytes).map_err(flaw_to_error)?;
        return select_uncompressed(&decompressed, gpu);
    }
    select_uncompressed(bytes, gpu)
}

/// The architectures that the bundle at the start of `bytes` has code for.
#[cfg(any(feature = "rand", feature = "solver", feature = "sparse"))]
pub(crate) fn architectures(mut bytes: &[u8]) -> Result<Vec<Arch>> {
    if bytes.starts_with(COMPRESSED) {
        return uncompressed_architectures(&container::decompress(&mut bytes).map_err(flaw_to_error)?);
    }
    uncompressed_architectures(bytes)
}

#[cfg(any(feature = "rand", feature = "solver", feature = "sparse"))]
fn uncompressed_architectures(mut bytes: &[u8]) -> Result<Vec<Arch>> {
    let entries = container::entries(&mut bytes).map_err(flaw_to_error)?;
    Ok(entries.into_iter().filter_map(|(target, _)| arch_of_target(target)).collect())
}

fn select_uncompressed(mut bytes: &[u8], gpu: &Arch) -> Result<CodeObject> {
    if !bytes.starts_with(PLAIN) {
        // Not a bundle, so it should be a single code object.
        return CodeObject::parse(bytes);
    }

    let mut entries = Vec::new();
    for (target, code) in container::entries(&mut bytes).map_err(flaw_to_error)? {
        if let Some(arch) = arch_of_target(target) {
            entries.push((arch, code));
        }
    }

    if let Some(code) = best_match(&entries, gpu) {
        return CodeObject::parse(code);
    }

    // Code for the right processor was refused for its features, so the advice must name the GPU's.
    let has_processor = entries.iter().any(|(arch, _)| arch.processor() == gpu.processor());
    let wanted = if has_processor { gpu.to_string() } else { gpu.processor().into() };
    let names: Vec<String> = entries.iter().map(|(arch, _)| arch.to_string()).collect();
    let names = names.join(", ");
    let message = format!("the bundle has code for [{names}], but this GPU is {gpu}; add --offload-arch={wanted}");
    stand_in_or_refuse(&entries, gpu, Error::new(ErrorKind::InvalidCode, message))
}

/// For a GPU that no entry matches. Some builds of HIP load a stand-in's code, such as gfx1010's on a gfx1012, so a
/// user who skips the checks gets that code. Otherwise the result is `refusal`.
pub(crate) fn stand_in_or_refuse(entries: &[(Arch, &[u8])], gpu: &Arch, refusal: Error) -> Result<CodeObject> {
    let entry_for = |processor: &&str| entries.iter().find(|(arch, _)| arch.processor() == *processor);
    let Some((_, code)) = redroc_common::stand_ins(gpu.processor()).iter().find_map(entry_for) else {
        return Err(refusal);
    };
    install_checks::refuse(refusal.kind(), refusal)?;
    CodeObject::parse(code)
}

/// The code that suits a GPU best, if any runs on it.
///
/// Code for the GPU's own processor beats code for its family. Among equals, the code that names the most features
/// wins.
pub(crate) fn best_match<'a>(entries: &[(Arch, &'a [u8])], gpu: &Arch) -> Option<&'a [u8]> {
    let score = |arch: &Arch| {
        let is_own_processor = arch.processor() == gpu.processor();
        // Each feature, such as `:xnack-`, makes the name longer.
        (is_own_processor, arch.to_string().len())
    };
    let usable = entries.iter().filter(|(arch, _)| arch.runs_on(gpu));
    let (_, code) = usable.max_by_key(|(arch, _)| score(arch))?;
    Some(code)
}

/// The architecture in an entry's name, such as `hipv4-amdgcn-amd-amdhsa--gfx1100`. An entry that is not for an AMD
/// GPU has none.
fn arch_of_target(target: &[u8]) -> Option<Arch> {
    let (_, arch) = str::from_utf8(target).ok()?.split_once("amdgcn-amd-amdhsa")?;
    arch.trim_start_matches('-').parse().ok()
}
