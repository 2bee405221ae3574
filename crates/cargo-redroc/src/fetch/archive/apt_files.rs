//! Reads apt's files, where the machine has them: its settings, its sources and its credentials. No apt is run.
//!
//! A file that is missing or unreadable counts as empty, and what cannot be understood in one is passed over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::index::field;

/// One archive in apt's sources.
pub struct SourceEntry {
    pub url: String,
    /// Whether the entry has `check-valid-until=no`.
    pub allows_expired: bool,
    suite_count: usize,
    has_main: bool,
    signed_by: Option<String>,
}

impl SourceEntry {
    /// Other publishers call their folder `debian` too, but they name keys of their own.
    fn is_debians(&self) -> bool {
        let has_debians_name = ["/debian", "/debian.list"].iter().any(|end| self.url.ends_with(end));
        let has_debians_keys = self.signed_by.as_ref().is_none_or(|keys| keys.contains("debian-archive"));
        has_debians_name && has_debians_keys && self.has_main
    }
}

pub struct AptFiles {
    /// `/etc/apt`, unless the file that `APT_CONFIG` names sets `Dir::Etc`.
    folder: PathBuf,
    /// By their full names in lower case, such as `acquire::http::proxy`.
    settings: HashMap<String, String>,
}

impl AptFiles {
    pub fn read() -> Self {
        let mut settings = HashMap::new();
        if let Some(text) = env::var_os("APT_CONFIG").and_then(|file| fs::read_to_string(file).ok()) {
            parse_settings(&text, &mut settings);
        }
        let folder = Path::new("/").join(settings.get("dir::etc").map_or("etc/apt", String::as_str));
        for text in texts(&folder, "apt.conf", &["", "conf"]) {
            parse_settings(&text, &mut settings);
        }
        Self { folder, settings }
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(&name.to_ascii_lowercase()).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is_off(&self, name: &str) -> bool {
        self.setting(name).is_some_and(means_no)
    }

    /// The entry for Debian's own archive. Of several, it is the one whose URL has the most suites.
    pub fn debian_source(&self) -> Option<SourceEntry> {
        let mut entries = Vec::new();
        for text in texts(&self.folder, "sources.list", &["list", "sources"]) {
            entries.extend(text.lines().filter_map(one_line_entry));
            entries.extend(text.split("\n\n").flat_map(stanza_entries));
        }
        entries.retain(SourceEntry::is_debians);
        let suites_at = |url: &str| -> usize {
            entries.iter().filter(|entry| entry.url == url).map(|entry| entry.suite_count).sum()
        };
        let best = (0..entries.len()).rev().max_by_key(|&place| suites_at(&entries[place].url))?;
        Some(entries.swap_remove(best))
    }

    /// The `LOGIN:PASSWORD` that `auth.conf` has for a URL.
    pub fn credentials(&self, url: &str) -> Option<String> {
        texts(&self.folder, "auth.conf", &["conf"]).iter().find_map(|text| credentials_in(text, url))
    }
}

/// The texts of the files in `NAME.d` that have one of these extensions, in order, and then that of the file `NAME`.
fn texts(folder: &Path, name: &str, extensions: &[&str]) -> Vec<String> {
    let parts = fs::read_dir(folder.join(format!("{name}.d"))).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = parts.map(|entry| entry.path()).collect();
    files.retain(|file| extensions.iter().any(|&extension| file.extension().unwrap_or_default() == extension));
    // Editors leave such copies behind.
    files.retain(|file| !file.to_string_lossy().ends_with('~'));
    files.sort();
    files.push(folder.join(name));
    files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect()
}

fn means_no(value: &str) -> bool {
    ["false", "no", "off", "0", "without", "disable"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Parses settings such as `Acquire::http::Proxy "URL";`, which may also be nested as `Acquire { http { … }; };`.
fn parse_settings(text: &str, settings: &mut HashMap<String, String>) {
    let mut scopes: Vec<&str> = Vec::new();
    let mut words: Vec<&str> = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let up_to = |end: &str| after.split_once(end).unwrap_or((after, ""));
        rest = match first {
            '#' => up_to("\n").1,
            '/' if after.starts_with('/') => up_to("\n").1,
            '/' if after.starts_with('*') => up_to("*/").1,
            '"' => {
                words.push(up_to("\"").0);
                up_to("\"").1
            }
            '{' | '}' | ';' => {
                if let [name, value] = words[..] {
                    let path = [&scopes[..], &[name]].concat();
                    settings.insert(path.join("::").to_ascii_lowercase(), value.to_owned());
                }
                if first == '{' {
                    scopes.push(words.first().copied().unwrap_or_default());
                } else if first == '}' {
                    scopes.pop();
                }
                words.clear();
                after
            }
            _ => {
                let end = rest.find(|c: char| c.is_whitespace() || "{};\"".contains(c)).unwrap_or(rest.len());
                words.push(&rest[..end]);
                &rest[end..]
            }
        }
        .trim_start();
    }
}

/// Parses `deb [OPTIONS] URL SUITE COMPONENTS…`.
fn one_line_entry(line: &str) -> Option<SourceEntry> {
    let (kind, rest) = line.split('#').next()?.trim().split_once(char::is_whitespace)?;
    let (options, rest) = match rest.trim_start().strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => ("", rest),
    };
    let option = |name: &str| options.split_whitespace().find_map(|option| option.strip_prefix(name));
    let mut words = rest.split_whitespace();
    let url = words.next()?.trim_end_matches('/').to_owned();
    (kind == "deb").then(|| SourceEntry {
        url,
        allows_expired: option("check-valid-until=").is_some_and(means_no),
        suite_count: 1,
        has_main: words.any(|component| component == "main"),
        signed_by: option("signed-by=").map(str::to_owned),
    })
}

/// Parses a stanza of a `.sources` file, which may have several URLs.
fn stanza_entries(stanza: &str) -> Vec<SourceEntry> {
    let words = |name: &str| field(stanza, name).unwrap_or_default().split_whitespace();
    if !words("Types").any(|kind| kind == "deb") || words("Enabled").any(means_no) {
        return Vec::new();
    }
    let entry = |url: &str| SourceEntry {
        url: url.trim_end_matches('/').to_owned(),
        allows_expired: words("Check-Valid-Until").any(means_no),
        suite_count: words("Suites").count(),
        has_main: words("Components").any(|component| component == "main"),
        signed_by: field(stanza, "Signed-By").map(str::to_owned),
    };
    words("URIs").map(entry).collect()
}

/// Searches entries of the form `machine [SCHEME://]HOST[:PORT][/PATH] login NAME password WORD`.
fn credentials_in(text: &str, url: &str) -> Option<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    words.split(|&word| word == "machine").find_map(|entry| {
        let (machine, pairs) = entry.split_first()?;
        // An entry with no scheme is only for encrypted connections.
        let prefix = if machine.contains("://") { machine.to_string() } else { format!("https://{machine}") };
        let rest = url.strip_prefix(prefix.trim_end_matches('/'))?;
        let value = |name: &str| pairs.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
        let is_whole_name = rest.is_empty() || rest.starts_with(['/', ':']);
        is_whole_name.then_some(format!("{}:{}", value("login")?, value("password").unwrap_or_default()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_may_be_nested_and_commented() {
        let text =
            "// a\nAcquire { /* Retries \"9\"; */ http { Proxy \"http://p:1/\"; }; List { \"é\"; }; };\n# b\nX::Y no;";
        let mut settings = HashMap::new();
        parse_settings(text, &mut settings);
        let expected = [("acquire::http::proxy", "http://p:1/"), ("x::y", "no")];
        assert_eq!(settings, HashMap::from(expected.map(|(name, value)| (name.to_owned(), value.to_owned()))));
        // Text that ends anywhere is no reason to panic or hang.
        text.char_indices().for_each(|(end, _)| parse_settings(&text[..end], &mut settings));
    }

    #[test]
    fn credentials_go_only_to_their_own_host() {
        let text = "machine a.test login me password secret\nmachine http://b.test/debian login you password word";
        assert_eq!(credentials_in(text, "https://a.test/debian").as_deref(), Some("me:secret"));
        assert_eq!(credentials_in(text, "http://b.test/debian").as_deref(), Some("you:word"));
        for url in ["http://a.test/debian", "https://a.test.other.test/debian", "http://b.test/other"] {
            assert_eq!(credentials_in(text, url), None, "{url}");
        }
    }
}
