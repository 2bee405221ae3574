//! The patterns of suppressions. `conformance` includes this file for its exclusions.

/// Whether a pattern, in which `*` stands for any text, occurs in the text.
pub fn occurs(pattern: &str, text: &str) -> bool {
    pattern.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}
