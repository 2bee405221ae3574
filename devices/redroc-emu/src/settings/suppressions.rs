//! Rules that keep the emulator's checker (`cargo redroc --check`) from reporting a mistake that it finds. There are
//! built-in rules for AMD's own code, and the user's.
//!
//! A file has one rule on each line: the kind of finding, and a pattern in which `*` stands for any text.
//!
//! ```text
//! race histogram<*>    # a comment
//! ```
//!
//! The checker matches the pattern against a kernel's name, or for a leak against the allocating call stack. A
//! kernel that a `race` rule matches also keeps its waves in step under `--scatter`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::pattern::occurs;

/// Far more than any list of rules needs. The limit keeps a wrong file from being read whole.
const MAX_FILE_BYTES: u64 = 1 << 20;
const BUILT_IN_RULES: &str = include_str!("../../suppressions.txt");
const BYTE_ORDER_MARK: char = '\u{feff}';

/// What the checker can find. `docs/checker.md` describes each kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    Bounds,
    Uninitialised,
    Race,
    Barrier,
    Leak,
}

impl FindingKind {
    const ALL: [Self; 5] = [Self::Bounds, Self::Uninitialised, Self::Race, Self::Barrier, Self::Leak];

    /// The word for this kind, in rules and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bounds => "bounds",
            Self::Uninitialised => "uninitialised",
            Self::Race => "race",
            Self::Barrier => "barrier",
            Self::Leak => "leak",
        }
    }
}

struct Rule {
    kind: FindingKind,
    pattern: String,
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let (word, pattern) = text.split_once(char::is_whitespace)?;
        let kind = FindingKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(word))?;
        Some(Self { kind, pattern: pattern.trim().to_owned() })
    }
}

#[derive(Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
}

impl Suppressions {
    /// The built-in rules and those in the user's file, or a message that says what is wrong with that file.
    pub fn new(user_file: Option<PathBuf>) -> Result<Self, String> {
        let mut suppressions = Self::default();
        suppressions.add(BUILT_IN_RULES, "the built-in suppressions")?;
        if let Some(path) = user_file {
            let bytes = read_limited(&path)?;
            let text = String::from_utf8_lossy(&bytes);
            suppressions.add(text.trim_start_matches(BYTE_ORDER_MARK), &path.to_string_lossy())?;
        }
        Ok(suppressions)
    }

    /// Adds the rules in a file's text. `file_name` is for the error message.
    fn add(&mut self, text: &str, file_name: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.lines()) {
            let line = without_comment(line);
            if line.is_empty() {
                continue;
            }
            let Some(rule) = Rule::parse(line) else {
                let kinds = FindingKind::ALL.map(FindingKind::name).join(", ");
                return Err(format!("{file_name}, line {number}: expected one of {kinds}, and then a pattern"));
            };
            self.rules.push(rule);
        }
        Ok(())
    }

    /// Whether the pattern of some rule of this kind occurs in `name`.
    pub fn covers(&self, kind: FindingKind, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.kind == kind && occurs(&rule.pattern, name))
    }
}

/// Reads a file, but no more of it than shows that it is over [`MAX_FILE_BYTES`].
fn read_limited(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{} is over the 1 MiB that suppressions may take", path.display()));
    }
    Ok(bytes)
}

/// Trims a line, and cuts off its comment. C++ names have `#` in them, but never after a blank.
fn without_comment(line: &str) -> &str {
    let mut line = line.trim();
    if line.starts_with('#') {
        return "";
    }
    for comment_start in [" #", "\t#"] {
        if let Some((rule, _)) = line.split_once(comment_start) {
            line = rule;
        }
    }
    line.trim()
}

#[cfg(test)]
mod tests {
    use redroc_tests::{assert_refused, survives_damage, within_budget};

    use super::*;

    #[test]
    fn a_damaged_file_is_an_error_that_names_the_line() {
        let whole = "# Comment\r\nrace histogram<*>\t# estimates\n\nLEAK my_crate::*table\n";
        // The closure gets the whole text, and then 3000 randomly damaged copies (an arbitrary number). It must accept
        // the first and refuse some of the others, with no panic.
        survives_damage(whole.as_bytes(), 3000, |bytes| {
            let mut suppressions = Suppressions::default();
            let added = suppressions.add(&String::from_utf8_lossy(bytes), "mine");
            if bytes == whole.as_bytes() {
                assert!(suppressions.covers(FindingKind::Race, "void histogram<int>()"));
                assert!(suppressions.covers(FindingKind::Leak, "my_crate::a_table"));
            }
            added.inspect_err(|error| assert!(error.starts_with("mine, line "), "{error}")).is_ok()
        });
    }

    #[test]
    fn a_huge_file_is_refused_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        // 1 GiB, far over `MAX_FILE_BYTES`. `within_budget` fails the test if more than a few megabytes are allocated.
        file.as_file().set_len(1 << 30).unwrap();
        assert_refused(within_budget(|| Suppressions::new(Some(file.path().into()))), &["over the 1 MiB"]);
    }
}
