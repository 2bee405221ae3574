//! Chooses the AMD GPU architectures that a crate's kernels are built for.
//!
//! [`ArchName`] parses the names. It accepts any well-formed one, so this module adds the checks that the linker
//! needs: the processor must be AMD's, and each feature one that LLVM has.

use redroc_common::ArchName;

use crate::Result;

/// The feature settings that a target may have, with `+` for on and `-` for off. `xnack` is the retrying of memory
/// accesses after a page fault, and `sramecc` is error correction for on-chip memory.
const FEATURES: [&str; 4] = ["xnack+", "xnack-", "sramecc+", "sramecc-"];

/// The targets that `hip_arch`, the value of the variable `HIP_ARCH`, lists, or `defaults` if it lists none. The result
/// is sorted, and has no repeats.
pub fn list(hip_arch: &str, defaults: &[&str]) -> Result<Vec<ArchName>> {
    let chosen: Vec<&str> = redroc_common::split_arch_list(hip_arch).collect();
    let names = if chosen.is_empty() { defaults } else { &chosen };

    let mut targets = names.iter().map(|name| parse(name)).collect::<Result<Vec<_>>>()?;
    targets.sort();
    targets.dedup();
    Ok(targets)
}

fn parse(name: &str) -> Result<ArchName> {
    match name.parse() {
        Ok(target) if can_link(&target) => Ok(target),
        _ => Err(format!("`{name}` is not a GPU architecture such as gfx1100 or gfx90a:xnack-").into()),
    }
}

fn can_link(target: &ArchName) -> bool {
    let is_amd = target.processor().starts_with("gfx");
    is_amd && target.features().iter().all(|feature| FEATURES.contains(&feature.as_str()))
}

#[cfg(test)]
mod tests {
    use super::list;

    #[test]
    fn hip_arch_replaces_the_defaults() {
        let names = |hip_arch| Vec::from_iter(list(hip_arch, &["gfx1030"]).unwrap().iter().map(ToString::to_string));
        // Commas, semicolons and blanks all separate names, so a blank alone lists none. Case is ignored.
        assert_eq!(names(" "), ["gfx1030"]);
        assert_eq!(names("GFX90a:xnack-; gfx11-generic,gfx11-generic"), ["gfx11-generic", "gfx90a:xnack-"]);
    }

    #[test]
    fn the_defaults_have_the_gpus_that_no_other_code_serves() {
        let defaults = list("", crate::DEFAULT_TARGETS).unwrap();
        for processor in ["gfx906", "gfx1030", "gfx1103", "gfx1150"] {
            assert!(defaults.iter().any(|target| target.processor() == processor), "{processor}");
        }
    }

    #[test]
    fn a_name_that_cannot_be_linked_is_an_error_that_quotes_it() {
        for bad in ["1100", "gfx90a:", "gfx90a:xnack", "gfx/../x", "sm_90", "gfx90a:future+"] {
            assert!(list(bad, &[]).unwrap_err().to_string().contains(bad));
        }
    }
}
