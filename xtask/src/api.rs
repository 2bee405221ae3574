//! `cargo xtask api`: compares each library's public API with its list in `api/`.
//!
//! rustdoc describes each library in JSON, and the `public-api` crate turns that into one line for each public item. A
//! listed line that is gone may break programs. A new line is a new promise, which `--update` adds to the list.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, root, run};

/// The folder of each workspace, and the blank-separated names of its libraries whose API is promised.
const LIBRARIES: [(&str, &str); 2] =
    [(".", "redroc redroc-array redroc-build redroc-device redroc-ops redroc-sys"), ("candle", "candle-rocm")];

/// Traits that the compiler implements by itself, and that are no part of the promise. `Send` and `Sync` are part of
/// it, and so are not listed here.
const INCIDENTAL_IMPLS: [&str; 4] = ["Freeze for", "Unpin for", "UnwindSafe for", "StructuralPartialEq for"];

#[derive(clap::Args)]
pub struct Options {
    /// Add new items to the lists. An item that has gone is still an error.
    #[arg(long)]
    update: bool,
}

/// One line for each public item of `library`, read from rustdoc's JSON in the `target` folder.
fn public_items(target: &Path, library: &str) -> Result<BTreeSet<String>> {
    let json = target.join(format!("doc/{}.json", library.replace('-', "_")));
    let api = public_api::Builder::from_rustdoc_json(&json).omit_blanket_impls(true).build();
    let api = api.with_context(|| format!("cannot read {}; `public-api` must suit this rustdoc", json.display()))?;

    let mut lines: BTreeSet<String> = api.items().map(|item| item.to_string()).collect();
    lines.retain(|line| !INCIDENTAL_IMPLS.iter().any(|name| line.contains(name)));
    if library == "redroc-sys" {
        // `cargo xtask bindgen` checks the changes to the generated bindings.
        lines.retain(|line| !is_generated_binding(line));
    }
    Ok(lines)
}

/// Whether a line is about an item in one of the library modules of `redroc-sys`, other than its `LIBRARY`.
fn is_generated_binding(line: &str) -> bool {
    let Some(path) = line.split("redroc_sys::").nth(1) else { return false };
    let Some((first_segment, _)) = path.split_once("::") else { return false };
    // A module's name is in lower case, as in `redroc_sys::hip::…`, and a type's is not.
    let is_in_module = first_segment.starts_with(char::is_lowercase);
    is_in_module && !path.contains("::LIBRARY")
}

/// Prints each line after `sign`, as a diff does, and returns their number.
fn print_and_count<'a>(sign: char, lines: impl Iterator<Item = &'a String>) -> usize {
    lines.inspect(|line| eprintln!("{sign} {line}")).count()
}

/// Prints the differences from the lists. Fails if an item is gone or, without `--update`, if one is new.
pub fn check(Options { update }: &Options) -> Result<()> {
    let mut gone = 0;
    let mut new = 0;
    for (workspace, libraries) in LIBRARIES {
        let workspace = root().join(workspace);
        let target = match std::env::var_os("CARGO_TARGET_DIR") {
            Some(folder) => std::path::absolute(folder)?,
            None => workspace.join("target"),
        };

        let mut command = cargo("doc --locked --no-deps --lib --all-features");
        // JSON output is unstable. The script `unstable-rustdoc` runs rustdoc with `RUSTC_BOOTSTRAP=1`, which unlocks
        // it.
        command.current_dir(workspace).env("RUSTDOC", root().join("xtask/unstable-rustdoc"));
        command.args(libraries.split(' ').flat_map(|library| ["--package", library]));
        run(command.env("CARGO_TARGET_DIR", &target).env("RUSTDOCFLAGS", "-Zunstable-options --output-format json"))?;

        for library in libraries.split(' ') {
            let file = root().join(format!("api/{library}.txt"));
            let listed = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let listed: BTreeSet<String> = listed.lines().map(Into::into).collect();
            let present = public_items(&target, library)?;

            gone += print_and_count('-', listed.difference(&present));
            if *update {
                std::fs::write(&file, listed.union(&present).flat_map(|line| [line, "\n"]).collect::<String>())?;
            } else {
                new += print_and_count('+', present.difference(&listed));
            }
        }
    }
    ensure!(
        gone == 0,
        "{gone} public items are gone or changed; if no program can break, delete their lines from api/"
    );
    ensure!(new == 0, "{new} public items are new; if they are meant to stay for good, run `cargo xtask api --update`");
    Ok(())
}
