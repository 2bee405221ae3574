//! Matches the patterns of suppressions, the rules that silence findings of `cargo redroc --check`. `conformance`
//! includes this file to match its exclusions.

/// Whether a pattern, in which `*` stands for any text, occurs anywhere in the text.
pub fn occurs(pattern: &str, text: &str) -> bool {
    let mut rest = text;
    for literal in pattern.split('*') {
        let Some((_, after)) = rest.split_once(literal) else { return false };
        rest = after;
    }
    true
}
