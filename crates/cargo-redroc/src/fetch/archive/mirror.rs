//! Chooses the copy of Debian's archive to fetch from: the one that the user names, or else apt's, or else the one
//! that the user named last.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;

use super::apt_files::AptFiles;
use crate::fetch::store::write_atomically;

/// What becomes of an index that is past its `Valid-Until` date, or dated in the future.
#[derive(Clone, Copy)]
pub enum BadDate {
    Refuse,
    /// For a mirror that the user has named, which may be a snapshot.
    Warn,
    /// Where apt's settings turn the check off.
    Accept,
}

pub struct Mirror {
    /// Without credentials, so that it may be shown and saved.
    pub url: String,
    /// `LOGIN:PASSWORD`.
    pub credentials: Option<String>,
    pub on_bad_date: BadDate,
    /// Where to save the URL once it has worked. Only the user's choice is saved.
    remember_in: Option<PathBuf>,
}

impl Mirror {
    /// Returns `None` if the machine has no mirror. `memory` is the file that remembers the user's last choice.
    pub fn choose(chosen: Option<&str>, memory: &Path, apt: &AptFiles) -> Result<Option<Self>> {
        let mut mirror = if let Some(url) = chosen.filter(|url| !url.is_empty()) {
            Self { remember_in: Some(memory.to_owned()), ..Self::at(url)? }
        } else if let Some(entry) = apt.debian_source() {
            let on_bad_date = if entry.allows_expired { BadDate::Accept } else { BadDate::Refuse };
            Self { on_bad_date, ..Self::at(&entry.url)? }
        } else if let Ok(url) = fs::read_to_string(memory) {
            Self::at(url.trim()).with_context(|| format!("{} is damaged; give --mirror again", memory.display()))?
        } else {
            return Ok(None);
        };
        mirror.credentials = mirror.credentials.or_else(|| apt.credentials(&mirror.url));
        if apt.is_off("Acquire::Check-Valid-Until") || apt.is_off("Acquire::Check-Date") {
            mirror.on_bad_date = BadDate::Accept;
        }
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
        Ok(Self { on_bad_date: BadDate::Warn, url, credentials, remember_in: None })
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
