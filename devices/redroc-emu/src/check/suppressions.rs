//! Findings that are not to be told: those in AMD's own code, and those that the user lists.

use std::path::PathBuf;

const KINDS: [&str; 5] = ["bounds", "uninitialised", "race", "barrier", "leak"];
const ROCM: &str = include_str!("../../suppressions.txt");

/// Pairs of a kind and a pattern.
#[derive(Default)]
pub struct Suppressions(Vec<(&'static str, String)>);

impl Suppressions {
    pub fn new(users: Option<PathBuf>) -> Result<Self, String> {
        let mut all = Self::default();
        all.add(ROCM, "the built-in suppressions")?;
        if let Some(path) = users {
            let bytes = std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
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

    /// Whether a pattern of this kind occurs in the name. In a pattern, `*` stands for any text.
    pub fn covers(&self, kind: &str, name: &str) -> bool {
        let occurs = |pattern: &str| pattern.split('*').try_fold(name, |rest, part| Some(rest.split_once(part)?.1));
        self.0.iter().any(|(known, pattern)| *known == kind && occurs(pattern).is_some())
    }
}
