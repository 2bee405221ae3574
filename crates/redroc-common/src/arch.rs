//! The syntax of GPU architecture names, such as `gfx1100` or `gfx90a:sramecc+:xnack-`.
//!
//! A name is a processor, followed by feature settings that each end in `+` (on) or `-` (off). Any well-formed name
//! parses, whether or not such a GPU exists. The tests are those of `redroc::Arch`, which wraps [`ArchName`].

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// The longest name that parses.
/// The limit need only be far above any real name, which has a few dozen bytes.
const MAX_BYTES: usize = 256;

/// A parsed architecture name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArchName {
    processor: String,
    features: Vec<String>,
}

impl ArchName {
    /// The name without features, such as `gfx1100`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Settings such as `xnack-`. They are sorted, as compilers expect them.
    pub fn features(&self) -> &[String] {
        &self.features
    }
}

impl FromStr for ArchName {
    /// A message for the user.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("{} bytes are too many for a GPU architecture's name", text.len()));
        }

        let lower = text.trim().to_ascii_lowercase();
        // A whole target name has the triple in front, as in `amdgcn-amd-amdhsa--gfx90a`.
        let without_triple = lower.rsplit("--").next().unwrap_or_default();
        let mut parts = without_triple.split(':');
        let processor = parts.next().unwrap_or_default().to_owned();
        let mut features: Vec<String> = parts.map(String::from).collect();
        features.sort();

        if is_identifier(&processor) && are_distinct_settings(&features) {
            Ok(Self { processor, features })
        } else {
            Err(format!("`{text}` is not a GPU architecture such as gfx1100 or gfx90a:xnack-"))
        }
    }
}

impl fmt::Display for ArchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features.iter().try_for_each(|feature| write!(f, ":{feature}"))
    }
}

/// The names in a list such as the variable `HIP_ARCH`, where commas, semicolons or blanks separate them.
pub fn split_arch_list(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|name| !name.trim().is_empty())
}

/// Whether `name` is well formed as the name of a processor or of a feature.
fn is_identifier(name: &str) -> bool {
    let starts_with_letter = name.starts_with(|c: char| c.is_ascii_lowercase());
    starts_with_letter && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

/// Whether each setting is a feature's name followed by `+` or `-`, and no feature is set twice.
fn are_distinct_settings(settings: &[String]) -> bool {
    let mut seen = BTreeSet::new();
    settings.iter().all(|setting| {
        let Some(feature) = setting.strip_suffix(['+', '-']) else { return false };
        is_identifier(feature) && seen.insert(feature)
    })
}
