//! GPU architecture names.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::Error;

const MAX_BYTES: usize = 256;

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
    processor: String,
    /// Each ends in `+` or `-`. Sorted, as compilers expect them.
    features: Vec<String>,
}

impl Arch {
    /// The name without features, such as `gfx1100`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Whether code built for this architecture runs on a GPU of the other.
    pub fn runs_on(&self, gpu: &Self) -> bool {
        (self.processor == gpu.processor || self.covers(&gpu.processor))
            && self.features.iter().all(|feature| gpu.features.contains(feature))
    }

    /// Whether this is the generic target of the processor's family.
    fn covers(&self, processor: &str) -> bool {
        let family = self.processor.strip_suffix("-generic").and_then(|family| family.strip_prefix("gfx"));
        let (Some(family), Some(number)) = (family, processor.strip_prefix("gfx")) else { return false };
        // The last two characters are the minor version and the stepping.
        let (major, rest) = number.split_at(number.len().saturating_sub(2));
        match (family, family.split_once('-')) {
            ("9", _) => major == "9" && rest.starts_with('0') && !["08", "0a"].contains(&rest),
            ("9-4", _) => ["942", "950"].contains(&number),
            ("12", _) => major == "12" && rest.starts_with('0'),
            (_, Some((family_major, minor))) => major == family_major && rest.starts_with(minor),
            _ => major == family,
        }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::invalid(format!("{} bytes are too many for a GPU architecture's name", text.len())));
        }
        let lower = text.trim().to_ascii_lowercase();
        // A whole target name has the triple in front.
        let mut parts = lower.rsplit("--").next().unwrap_or_default().split(':');
        let processor = parts.next().unwrap_or_default().to_owned();
        let mut features: Vec<String> = parts.map(String::from).collect();
        features.sort();

        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let names: Option<BTreeSet<&str>> =
            features.iter().map(|feature| feature.strip_suffix(['+', '-']).filter(|name| is_name(name))).collect();
        if is_name(&processor) && names.is_some_and(|names| names.len() == features.len()) {
            Ok(Self { processor, features })
        } else {
            Err(Error::invalid(format!("`{text}` is not a GPU architecture such as gfx1100 or gfx90a:xnack-")))
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features.iter().try_for_each(|feature| write!(f, ":{feature}"))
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
            redroc_tests::survives_damage(whole.as_bytes(), 3000, |bytes| {
                let Ok(parsed) = String::from_utf8_lossy(bytes).parse::<Arch>() else { return false };
                assert!(parsed == arch(&parsed.to_string()) && parsed.runs_on(&parsed));
                // Any answer will do.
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
