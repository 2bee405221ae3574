//! Chooses the copy of Debian's archive to fetch from: the one that the user names, or else apt's, or else the one
//! that the user named last.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;

use super::apt_files::AptFiles;
use crate::fetch::store::write_atomically;

/// Set to `1`, this accepts an index that is past its `Valid-Until` date.
pub const ALLOW_EXPIRED_VARIABLE: &str = "REDROC_ALLOW_EXPIRED";

pub struct Mirror {
    /// Without credentials, so that it may be shown and saved.
    pub url: String,
    /// `LOGIN:PASSWORD`.
    pub credentials: Option<String>,
    /// Whether an index may be past its `Valid-Until` date, or dated in the future.
    pub allows_any_date: bool,
    /// Where to save the URL once it has worked. Only the user's choice is saved.
    remember_in: Option<PathBuf>,
}

impl Mirror {
    /// Returns `None` if the machine has no mirror. `memory` is the file that remembers the user's last choice.
    pub fn choose(chosen: Option<&str>, memory: &Path, apt: &AptFiles) -> Result<Option<Self>> {
        let mut mirror = if let Some(url) = chosen.filter(|url| !url.is_empty()) {
            Self { remember_in: Some(memory.to_owned()), ..Self::at(url)? }
        } else if let Some(entry) = apt.debian_source() {
            Self { allows_any_date: entry.allows_expired, ..Self::at(&entry.url)? }
        } else if let Ok(url) = fs::read_to_string(memory) {
            Self::at(url.trim()).with_context(|| format!("{} is damaged; give --mirror again", memory.display()))?
        } else {
            return Ok(None);
        };
        mirror.credentials = mirror.credentials.or_else(|| apt.credentials(&mirror.url));
        mirror.allows_any_date |= env::var_os(ALLOW_EXPIRED_VARIABLE).is_some_and(|value| value == "1")
            || apt.is_off("Acquire::Check-Valid-Until")
            || apt.is_off("Acquire::Check-Date");
        Ok(Some(mirror))
    }

    fn at(url: &str) -> Result<Self> {
        let url = match url.strip_prefix("mirror+file:") {
            Some(list) => first_in_list(list)?,
            None => url.to_owned(),
        };
        let (url, credentials) = split_credentials(url.trim_end_matches('/'));
        let has_known_scheme = ["http://", "https://", "file:"].iter().any(|scheme| url.starts_with(scheme));
        ensure!(
            has_known_scheme && !url.contains(char::is_whitespace),
            "the mirror `{url}` is not a URL that starts with http://, https:// or file:"
        );
        Ok(Self { allows_any_date: is_snapshot(&url), url, credentials, remember_in: None })
    }

    /// The folder that a `file:` URL names.
    pub fn folder(&self) -> Option<PathBuf> {
        self.url.strip_prefix("file:").map(|path| PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()))
    }

    /// Saves the user's choice for later runs. A failure is only a warning, since this run can go on.
    pub fn remember(&self) {
        if let Some(file) = &self.remember_in
            && let Err(error) = write_atomically(file, self.url.as_bytes())
        {
            eprintln!("redroc: warning: cannot remember the mirror in {}: {error}", file.display());
        }
    }
}

/// The first URL in one of apt's lists of mirrors.
fn first_in_list(file: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read the list of mirrors {file}"))?;
    let mut urls = text.lines().filter_map(|line| line.split_whitespace().next());
    Ok(urls.find(|url| !url.starts_with('#')).with_context(|| format!("{file} lists no mirror"))?.to_owned())
}

/// Takes the `LOGIN:PASSWORD@` out of a URL.
fn split_credentials(url: &str) -> (String, Option<String>) {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some((credentials, _)) = rest.split('/').next().unwrap_or_default().rsplit_once('@')
    {
        let bare = format!("{scheme}://{}", &rest[credentials.len() + 1..]);
        let colon = if credentials.contains(':') { "" } else { ":" };
        return (bare, Some(format!("{}{colon}", percent_decode_str(credentials).decode_utf8_lossy())));
    }
    (url.to_owned(), None)
}

/// Whether an archive is frozen by design: a local copy, or one with a date in its path, such as `20260131` or
/// `20260131T120000Z`.
fn is_snapshot(url: &str) -> bool {
    let is_date = |part: &str| {
        let shape = part.replace(|c: char| c.is_ascii_digit(), "0");
        ["00000000", "00000000T000000Z", "0000-00-00"].contains(&shape.as_str())
    };
    url.starts_with("file:") || url.split('/').any(is_date)
}
