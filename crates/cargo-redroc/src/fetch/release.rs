//! Names releases of ROCm, and keeps track of the one that is taken when Debian no longer has the default.

use std::cmp::Reverse;
use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u8,
    pub minor: u8,
}

impl Version {
    /// Parses `X.Y`.
    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }

    /// The release that a package's version, such as `7.2.4-1` or `1:7.2~rc1-1`, belongs to.
    pub fn of_package(version: &str) -> Option<Self> {
        let without_epoch = version.split_once(':').map_or(version, |(_, rest)| rest);
        let mut numbers = without_epoch.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
    }

    /// Orders releases by nearness to another. Those of its major version come first, and the newer wins a tie.
    pub fn distance_from(self, other: Self) -> impl Ord {
        let number = |version: Self| 1000 * u32::from(version.major) + u32::from(version.minor);
        (number(self).abs_diff(number(other)), Reverse(self))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The release in use, as the text `X.Y`. It is the wanted one until a fetch takes a substitute.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Release {
    wanted: String,
    substitute: OnceLock<String>,
}

impl Release {
    /// Switches to another release. Only the first call has an effect.
    pub(super) fn substitute(&self, version: Version) {
        self.substitute.get_or_init(|| version.to_string());
    }
}

impl Deref for Release {
    type Target = str;

    fn deref(&self) -> &str {
        self.substitute.get().unwrap_or(&self.wanted)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self)
    }
}

impl From<String> for Release {
    fn from(wanted: String) -> Self {
        Self { wanted, substitute: OnceLock::new() }
    }
}

impl From<Release> for String {
    fn from(release: Release) -> Self {
        release.to_string()
    }
}
