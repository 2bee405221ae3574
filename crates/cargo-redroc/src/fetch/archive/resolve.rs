//! Works out all the packages that some packages depend on, down to glibc.
//!
//! This is a plain closure, with no backtracking. Nothing is installed, so conflicts between packages do not matter.
//! A dependency that leaves a choice, such as `a | b`, waits until all others are met, which often meets it too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use deb_version::compare_versions;

use super::index::{Entry, Index};
use crate::fetch::package::Package;

/// One choice of a dependency: `NAME[:ARCHITECTURE] [(OPERATOR VERSION)]`.
struct Relation<'a> {
    name: &'a str,
    /// Empty if any version will do.
    operator: &'a str,
    version: &'a str,
}

impl<'a> Relation<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, bound) = text.split_once('(').unwrap_or((text, ""));
        let bound = bound.trim().trim_end_matches(')');
        let version = bound.trim_start_matches(['<', '=', '>']);
        Self {
            name: name.split(':').next().unwrap_or_default().trim(),
            operator: &bound[..bound.len() - version.len()],
            version: version.trim(),
        }
    }

    fn accepts(&self, version: &str) -> bool {
        let order = || compare_versions(version, self.version);
        match self.operator {
            "" => true,
            _ if version.is_empty() => false,
            "<<" => order().is_lt(),
            "<=" | "<" => order().is_le(),
            ">=" | ">" => order().is_ge(),
            ">>" => order().is_gt(),
            _ => order().is_eq(),
        }
    }

    /// Whether a package is the one named, or *provides* that name.
    fn is_met_by(&self, entry: &Entry) -> bool {
        let mut provided = entry.provides.split(',').map(Relation::parse);
        (entry.name == self.name && self.accepts(&entry.version))
            || (entry.provides.contains(self.name)
                && provided.any(|provided| provided.name == self.name && self.accepts(provided.version)))
    }
}

/// Packages that need no others.
pub struct Resolution {
    /// In the order of their names.
    pub packages: Vec<Package>,
    /// For each package, the names of those that meet its dependencies. A wanted name that no package has leads to the
    /// package that provides it.
    pub depends: BTreeMap<String, BTreeSet<String>>,
}

/// Resolves the wanted packages. A version in an earlier index is preferred to any in a later one.
pub fn resolve(indexes: &[Rc<Index>], wanted: &BTreeSet<String>) -> Result<Resolution> {
    let mut chosen: BTreeMap<&str, &Entry> = BTreeMap::new();
    let mut depends: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    // Each is a dependency, and the package that has it. The wanted names have none.
    let mut pending: VecDeque<(&str, Option<&Entry>)> = wanted.iter().map(|name| (name.as_str(), None)).collect();

    while !pending.is_empty() {
        let is_plain = |text: &str| !text.contains('|') && exists(indexes, Relation::parse(text).name);
        let next = pending.iter().position(|(text, _)| is_plain(text)).unwrap_or(0);
        let Some((text, owner)) = pending.remove(next) else { break };
        let choices: Vec<Relation> = text.split('|').map(Relation::parse).collect();

        let is_enough = |entry: &&Entry| match owner {
            None if exists(indexes, text) => entry.name == text,
            _ => choices.iter().any(|choice| choice.is_met_by(entry)),
        };
        let entry = match chosen.values().copied().find(is_enough) {
            Some(entry) => entry,
            None => {
                let mut candidates = choices.iter().flat_map(|choice| candidates(indexes, choice));
                let Some(entry) = candidates.find(|entry| !chosen.contains_key(&*entry.name)) else {
                    let owner = owner.with_context(|| format!("it has no package {text}"))?;
                    bail!("{} {} depends on {text}, which cannot be met", owner.name, owner.version);
                };
                chosen.insert(&entry.name, entry);
                let own = entry.depends.split(',').map(str::trim).filter(|text| !text.is_empty());
                pending.extend(own.map(|text| (text, Some(entry))));
                entry
            }
        };
        let dependant = owner.map_or(text, |owner| &owner.name);
        if dependant != entry.name {
            depends.entry(dependant.to_owned()).or_default().insert(entry.name.clone());
        }
    }
    Ok(Resolution { packages: chosen.values().map(|entry| entry.package()).collect::<Result<_>>()?, depends })
}

fn exists(indexes: &[Rc<Index>], name: &str) -> bool {
    indexes.iter().any(|index| !index.versions(name).is_empty())
}

/// The packages that meet a relation: first those of its name, and then those that provide it.
fn candidates<'a>(indexes: &'a [Rc<Index>], relation: &Relation) -> impl Iterator<Item = &'a Entry> {
    let named = indexes.iter().flat_map(|index| index.versions(relation.name));
    let providers = indexes.iter().flat_map(|index| {
        let mut providers: Vec<&Entry> = index.entries().filter(|entry| relation.is_met_by(entry)).collect();
        providers.sort_by_key(|&entry| &entry.name);
        providers
    });
    named.filter(|entry| relation.accepts(&entry.version)).chain(providers)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each package is `NAME VERSION`, and then any further fields.
    fn index(packages: &[&str]) -> Rc<Index> {
        let stanza = |package: &&str| {
            let named = package.replacen(' ', "\nVersion: ", 1);
            format!("Package: {named}\nArchitecture: all\nFilename: pool/a.deb\nSHA256: {}\n\n", "0".repeat(64))
        };
        Rc::new(Index::parse("", &String::from_iter(packages.iter().map(stanza))))
    }

    fn resolved(indexes: &[Rc<Index>], name: &str) -> Result<Vec<String>> {
        let packages = resolve(indexes, &BTreeSet::from([name.to_owned()]))?.packages;
        Ok(packages.iter().map(|package| format!("{} {}", package.name, package.version)).collect())
    }

    #[test]
    fn the_first_index_wins_where_its_version_will_do() {
        let overlay = index(&["top 1\nDepends: a, b (<< 2~),\n c:any\nPre-Depends: d", "a 1", "b 2"]);
        let base = index(&["a 5", "b 1", "c 1.9", "c 1.10", "d 1:1\nDepends: top"]);
        assert_eq!(resolved(&[overlay, base], "top").unwrap(), ["a 1", "b 1", "c 1.10", "d 1:1", "top 1"]);
    }

    #[test]
    fn a_choice_is_met_by_what_comes_anyway_or_by_a_provider() {
        let top = "top 1\nDepends: a | b, gone | abi (>= 2), b";
        let packages = index(&[top, "a 1", "b 1", "old 1\nProvides: abi", "young 1\nProvides: abi (= 2)"]);
        assert_eq!(resolved(&[packages], "top").unwrap(), ["b 1", "top 1", "young 1"]);
    }

    #[test]
    fn a_dependency_that_cannot_be_met_is_named() {
        let error = resolved(&[index(&["top 1\nDepends: a (>> 1)", "a 1"])], "top").unwrap_err();
        assert_eq!(error.to_string(), "top 1 depends on a (>> 1), which cannot be met");
    }
}
