//! Merges a library's declarations from several ROCm releases into one set of Rust bindings, and reports where the
//! releases disagree.
//!
//! The set has every *item*, or declaration, that any release has, in the form of the newest release that has it.
//! Releases disagree on an item if its *ABI* differs: the list of its parts that matter to a binary, such as its
//! arguments' types. The report becomes the library's section of `DIFFERENCES.md`.

use std::collections::BTreeMap;

use super::items::{Items, Kind};

/// The bindings of one library for all releases.
pub struct Merged {
    pub items: Items,
    /// Markdown: a table of the items whose ABI differs, and the functions that each release lacks.
    pub report: String,
}

/// The release that each merged item was taken from.
type Origins<'a> = BTreeMap<(Kind, String), &'a str>;

/// Takes each item from the first of `releases` that has it, so they must come newest first.
pub fn merge(releases: Vec<(&str, Items)>) -> Merged {
    let mut items = Items::new();
    let mut origins = Origins::new();
    let mut table_rows = Vec::new();
    for (release, declared) in &releases {
        // What only an older release has is placed after everything from the newer ones.
        let first_position = items.len();
        for (key @ (kind, name), item) in declared {
            match items.get(key) {
                Some(newer) if newer.abi != item.abi => {
                    let new = parts_only_in(&newer.abi, &item.abi);
                    let old = parts_only_in(&item.abi, &newer.abi);
                    table_rows.push(format!("| {kind:?} | `{name}` | {}: {new} | {release}: {old} |\n", origins[key]));
                }
                Some(_) => {}
                None if is_superseded(*kind, name, release, &origins) => {}
                None => {
                    let mut item = item.clone();
                    item.position += first_position;
                    items.insert(key.clone(), item);
                    origins.insert(key.clone(), *release);
                }
            }
        }
    }

    let mut report = differences_table(table_rows);
    for (release, declared) in &releases {
        report += &missing_functions(release, declared, &items);
    }
    Merged { items, report }
}

/// Whether an item of `release` must be left out, because a newer release declares its name in another way.
///
/// An old layout (size and alignment) would be checked against the newer struct's fields. One name cannot be both an
/// enum and a struct or alias. And a variant is dropped if its enum was.
fn is_superseded(kind: Kind, name: &str, release: &str, origins: &Origins) -> bool {
    let newer_release_has = |kind: Kind| origins.get(&(kind, name.to_owned())).is_some_and(|&origin| origin != release);
    match kind {
        Kind::Layout | Kind::Enum => newer_release_has(Kind::Type),
        Kind::Type => newer_release_has(Kind::Enum),
        Kind::Variant => {
            let enum_name = name.split("::").next().unwrap_or_default();
            !origins.contains_key(&(Kind::Enum, enum_name.to_owned()))
        }
        Kind::Constant | Kind::Function => false,
    }
}

/// The rows sorted under their heading, or nothing if there are none.
fn differences_table(mut rows: Vec<String>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.sort();
    format!("\n| Kind | Name | Bound as | Differs in |\n| --- | --- | --- | --- |\n{}", rows.concat())
}

/// A paragraph that lists the merged functions that `release` does not declare, or nothing if it has them all.
fn missing_functions(release: &str, declared: &Items, merged: &Items) -> String {
    let missing = merged.keys().filter(|key @ (kind, _)| *kind == Kind::Function && !declared.contains_key(key));
    let names: Vec<_> = missing.map(|(_, name)| format!("`{name}`")).collect();
    if names.is_empty() {
        return String::new();
    }
    format!("\nFunctions that the headers of {release} lack: {}.\n", names.join(", "))
}

/// Says what sets `abi` apart from `other`, which differs from it.
fn parts_only_in(abi: &[String], other: &[String]) -> String {
    let parts: Vec<_> = abi.iter().filter(|part| !other.contains(part)).map(|part| format!("`{part}`")).collect();
    if !parts.is_empty() {
        parts.join(", ")
    } else if abi.len() == other.len() {
        "another order".to_owned()
    } else {
        "fewer parts".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::super::items::parse;
    use super::*;

    #[test]
    fn the_newest_form_is_kept_and_each_difference_is_reported() {
        let new =
            parse("pub const N: u32 = 2; pub struct S { pub a: u64 } extern { fn f(x: u64); fn same(p: *const u8); }");
        // Against the new release, `N`, `S` and `f` differ. `same` differs only in an argument's name and a `const`,
        // which do not count. Only the old release has `gone`.
        let old = parse(
            "pub const N: u32 = 1; pub struct S { pub a: u32 } extern { fn f(x: u32); fn same(q: *mut u8); fn gone(); }",
        );
        let merged = merge(vec![("7", new.unwrap()), ("5", old.unwrap())]);
        assert_eq!(merged.items[&(Kind::Function, "f".into())].code, "fn f(x: u64) -> ();");
        assert!(merged.items.contains_key(&(Kind::Function, "gone".into())));
        for row in
            ["`N` | 7: `2` | 5: `1`", "`S` | 7: `a: u64` | 5: `a: u32`", "`f` | 7: `argument 1: u64`", "7 lack: `gone`"]
        {
            assert!(merged.report.contains(row), "{}", merged.report);
        }
        assert!(!merged.report.contains("same"));
    }
}
