//! Findings that are not to be told: those in AMD's own code, and those that the user lists.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::pattern::occurs;

const KINDS: [&str; 5] = ["bounds", "uninitialised", "race", "barrier", "leak"];
const MAX_BYTES: u64 = 1 << 20;
const ROCM: &str = include_str!("../../suppressions.txt");

/// Pairs of a kind and a pattern.
#[derive(Default)]
pub struct Suppressions(Vec<(&'static str, String)>);

impl Suppressions {
    pub fn new(users: Option<PathBuf>) -> Result<Self, String> {
        let mut all = Self::default();
        all.add(ROCM, "the built-in suppressions")?;
        if let Some(path) = users {
            let mut bytes = Vec::new();
            let read = File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
            if read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 > MAX_BYTES {
                return Err(format!("{} is over the 1 MiB that suppressions may take", path.display()));
            }
            all.add(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'), &path.to_string_lossy())?;
        }
        Ok(all)
    }

    fn add(&mut self, text: &str, file: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.lines()) {
            // C++ names have `#` in them, but never after a blank.
            let line = line.trim();
            let rule = line.split(" #").next().unwrap_or_default().split("\t#").next().unwrap_or_default().trim();
            if rule.is_empty() || rule.starts_with('#') {
                continue;
            }
            let parsed = rule.split_once(char::is_whitespace).and_then(|(kind, pattern)| {
                Some((KINDS.into_iter().find(|known| known.eq_ignore_ascii_case(kind))?, pattern.trim().to_owned()))
            });
            let expected =
                || format!("{file}, line {number}: expected one of {}, and then a pattern", KINDS.join(", "));
            self.0.push(parsed.ok_or_else(expected)?);
        }
        Ok(())
    }

    /// Whether a pattern of this kind occurs in the name.
    pub fn covers(&self, kind: &str, name: &str) -> bool {
        self.0.iter().any(|(known, pattern)| *known == kind && occurs(pattern, name))
    }
}

#[cfg(test)]
mod tests {
    use redroc_tests::{assert_refused, survives_damage, within_budget};

    use super::*;

    #[test]
    fn a_damaged_file_is_an_error_that_names_the_line() {
        let whole = "# Comment\r\nrace histogram<*>\t# estimates\n\nLEAK my_crate::*table\n";
        survives_damage(whole.as_bytes(), 3000, |bytes| {
            let mut all = Suppressions::default();
            let added = all.add(&String::from_utf8_lossy(bytes), "mine");
            let covered = all.covers("race", "void histogram<int>()") && all.covers("leak", "my_crate::a_table");
            assert!(covered || bytes != whole.as_bytes());
            added.inspect_err(|error| assert!(error.starts_with("mine, line "), "{error}")).is_ok()
        });
    }

    #[test]
    fn a_huge_file_is_refused_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 30).unwrap();
        assert_refused(within_budget(|| Suppressions::new(Some(file.path().into()))), &["over the 1 MiB"]);
    }
}
