//! Merges the releases' items, and reports where they disagree.

use std::collections::BTreeMap;

use super::items::{Items, Kind};

pub struct Merged {
    pub items: Items,
    /// Markdown.
    pub report: String,
}

/// Takes each item from the first release that has it.
pub fn merge(releases: Vec<(&str, Items)>) -> Merged {
    let mut items = Items::new();
    let mut origins = BTreeMap::new();
    let mut rows = Vec::new();
    for (release, declared) in &releases {
        let first_position = items.len();
        for (key, item) in declared {
            let Some(bound) = items.get(key) else {
                // A layout describes its own release's fields, and a name is either an enum or a type.
                let owner = |kind: Kind| origins.get(&(kind, key.1.clone())).is_some_and(|origin| origin != release);
                let enum_name = key.1.split("::").next().unwrap_or_default().to_owned();
                let superseded = match key.0 {
                    Kind::Layout | Kind::Enum => owner(Kind::Type),
                    Kind::Type => owner(Kind::Enum),
                    Kind::Variant => !items.contains_key(&(Kind::Enum, enum_name)),
                    _ => false,
                };
                if !superseded {
                    let mut item = item.clone();
                    item.position += first_position;
                    items.insert(key.clone(), item);
                    origins.insert(key.clone(), *release);
                }
                continue;
            };
            if bound.abi != item.abi {
                let new = only_in(&bound.abi, &item.abi);
                let old = only_in(&item.abi, &bound.abi);
                rows.push(format!("| {:?} | `{}` | {}: {new} | {release}: {old} |\n", key.0, key.1, origins[key]));
            }
        }
    }

    let mut report = String::new();
    if !rows.is_empty() {
        rows.sort();
        report = format!("\n| Kind | Name | Bound as | Differs in |\n| --- | --- | --- | --- |\n{}", rows.concat());
    }
    for (release, declared) in &releases {
        let absent = items.keys().filter(|key| key.0 == Kind::Function && !declared.contains_key(key));
        let names: Vec<_> = absent.map(|key| format!("`{}`", key.1)).collect();
        if !names.is_empty() {
            report += &format!("\nFunctions that the headers of {release} lack: {}.\n", names.join(", "));
        }
    }
    Merged { items, report }
}

fn only_in(these: &[String], others: &[String]) -> String {
    let parts: Vec<_> = these.iter().filter(|part| !others.contains(part)).map(|part| format!("`{part}`")).collect();
    match (parts.is_empty(), these.len() == others.len()) {
        (true, true) => "another order".to_owned(),
        (true, false) => "fewer parts".to_owned(),
        _ => parts.join(", "),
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
