//! GPU architecture names, such as `gfx1100` or `gfx90a:sramecc+:xnack-`.
//!
//! A name is a processor, then any features, each turned on (`+`) or off (`-`): `sramecc` is error correction in
//! on-chip memory, and `xnack` is the retry of an access after a page fault. `ArchName`, from `redroc-common`, parses
//! and normalises a name. The same name describes a GPU and the target that code was compiled for, and
//! [`Arch::runs_on`] matches the two.

use std::fmt;
use std::str::FromStr;

use redroc_common::ArchName;

use crate::Error;

/// A GPU architecture: a processor, and the settings of any features that matter to its code.
///
/// Any well-formed name of up to 256 bytes parses, so GPUs newer than this crate work too.
///
/// ```
/// let arch: redroc::Arch = "gfx90a:sramecc+:xnack-".parse()?;
/// assert_eq!(arch.processor(), "gfx90a");
/// assert!("gfx90a".parse::<redroc::Arch>()?.runs_on(&arch));
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    name: ArchName,
}

impl Arch {
    /// The name without features, such as `gfx1100`.
    pub fn processor(&self) -> &str {
        self.name.processor()
    }

    /// Whether code built for this architecture runs on `gpu`.
    ///
    /// The processor must be the GPU's, or the generic target of its family, such as `gfx11-generic`. The GPU must also
    /// have each feature setting that the code names; code that leaves a feature out runs with either setting.
    pub fn runs_on(&self, gpu: &Self) -> bool {
        let processor_matches = self.processor() == gpu.processor() || self.is_generic_target_of(gpu.processor());
        processor_matches && self.name.features().iter().all(|feature| gpu.name.features().contains(feature))
    }

    /// Whether this is the generic target of the family that `processor` belongs to.
    ///
    /// A generic target is named `gfxMAJOR-generic` or `gfxMAJOR-MINOR-generic`, and usually covers every processor
    /// with those version numbers. The families 9, 9-4 and 12 cover only some of them.
    fn is_generic_target_of(&self, processor: &str) -> bool {
        let family = self.processor().strip_suffix("-generic").and_then(|family| family.strip_prefix("gfx"));
        let Some(family) = family else { return false };
        let Some(version) = processor.strip_prefix("gfx") else { return false };

        // The minor version and the stepping have one character each: `1103` is 11.0.3, and `90a` is 9.0.a.
        let (major, minor_and_stepping) = version.split_at(version.len().saturating_sub(2));
        let has_minor = |minor: &str| minor_and_stepping.starts_with(minor);
        match family {
            "9" => major == "9" && has_minor("0") && !["908", "90a"].contains(&version),
            "9-4" => ["942", "950"].contains(&version),
            "12" => major == "12" && has_minor("0"),
            _ => match family.split_once('-') {
                Some((family_major, family_minor)) => major == family_major && has_minor(family_minor),
                None => major == family,
            },
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.parse::<ArchName>().map_err(Error::invalid)?;
        Ok(Self { name })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arch({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        text.parse().unwrap()
    }

    #[test]
    fn any_well_formed_name_parses() {
        // Each text, and the normal form in which it prints.
        for (text, clean) in [
            ("gfx908:xnack-:sramecc+", "gfx908:sramecc+:xnack-"),
            ("gfx90a", "gfx90a"),
            ("gfx11-generic", "gfx11-generic"),
            (" GFX1100 ", "gfx1100"),
            ("gfx1999:future+", "gfx1999:future+"),
            ("amdgcn-amd-amdhsa--gfx90a:xnack-", "gfx90a:xnack-"),
        ] {
            assert_eq!(arch(text).to_string(), clean);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in
            ["", "1100", "gfx 1100", "gfx90a:xnack", "gfx90a:", "gfx1100,gfx90a", "gfxé", "gfx90a:xnack+:xnack-"]
        {
            assert!(text.parse::<Arch>().unwrap_err().to_string().contains("not a GPU architecture"), "{text}");
        }
    }

    #[test]
    #[cfg(feature = "hip")]
    fn a_damaged_name_is_an_error_or_prints_as_it_parses() {
        redroc_tests::assert_refused("g".repeat(257).parse::<Arch>(), &["257 bytes"]);
        for whole in ["amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx10-3-generic"] {
            // The closure gets the whole name and then 3000 (an arbitrary number) randomly damaged copies, and must not
            // panic. It returns whether the name parsed, which the whole name must.
            redroc_tests::survives_damage(whole.as_bytes(), 3000, |bytes| {
                let Ok(parsed) = String::from_utf8_lossy(bytes).parse::<Arch>() else { return false };
                assert!(parsed == arch(&parsed.to_string()) && parsed.runs_on(&parsed));
                // Either answer is right; neither call may panic.
                let _ = (arch(whole).runs_on(&parsed), parsed.runs_on(&arch("gfx1030")));
                true
            });
        }
    }

    #[test]
    fn code_runs_on_its_own_processor_or_family_with_matching_features() {
        for (code, gpu, runs) in [
            ("gfx1100", "gfx1101", false),
            ("gfx90a", "gfx90a:sramecc+:xnack-", true),
            ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true),
            ("gfx90a:xnack+", "gfx90a:sramecc+:xnack-", false),
            ("gfx11-generic", "gfx1151", true),
            ("gfx11-generic", "gfx1201", false),
            ("gfx10-3-generic", "gfx1030", true),
            ("gfx10-3-generic", "gfx1010", false),
            ("gfx9-generic", "gfx906", true),
            ("gfx9-generic", "gfx90a", false),
            ("gfx9-4-generic", "gfx950", true),
        ] {
            assert_eq!(arch(code).runs_on(&arch(gpu)), runs, "{code} on {gpu}");
        }
    }
}
