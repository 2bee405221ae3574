//! `cargo xtask api`: compares each library's public API with its list in `api/`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, root, run};

/// Each workspace, with its libraries whose API is promised.
const LIBRARIES: [(&str, &str); 2] =
    [(".", "redroc redroc-array redroc-build redroc-device redroc-ops redroc-sys"), ("candle", "candle-rocm")];

#[derive(clap::Args)]
pub struct Options {
    /// Add new items to the lists. An item that has gone is still an error.
    #[arg(long)]
    update: bool,
}

/// One line for each public item, with the `Send` and `Sync` of each type.
fn items(target: &Path, library: &str) -> Result<BTreeSet<String>> {
    let json = target.join(format!("doc/{}.json", library.replace('-', "_")));
    let api = public_api::Builder::from_rustdoc_json(&json).omit_blanket_impls(true).build();
    let api = api.with_context(|| format!("cannot read {}; `public-api` must suit this rustdoc", json.display()))?;
    // Bindings are generated, and `cargo xtask bindgen` checks their changes.
    let is_binding = |line: &str| {
        line.split("redroc_sys::").nth(1).is_some_and(|path| {
            let module = path.split_once("::").map_or("", |(module, _)| module);
            library == "redroc-sys" && module.starts_with(char::is_lowercase) && !path.contains("::LIBRARY")
        })
    };
    let is_incidental = |line: &str| {
        ["Freeze for", "Unpin for", "UnwindSafe for", "StructuralPartialEq for"].iter().any(|name| line.contains(name))
    };
    let lines = api.items().map(|item| item.to_string());
    Ok(lines.filter(|line| !is_binding(line) && !is_incidental(line)).collect())
}

pub fn check(Options { update }: &Options) -> Result<()> {
    let mut gone = 0;
    let mut new = 0;
    for (workspace, libraries) in LIBRARIES {
        let workspace = root().join(workspace);
        let target = std::env::var_os("CARGO_TARGET_DIR").map_or(Ok(workspace.join("target")), std::path::absolute)?;
        let mut command = cargo("doc --locked --no-deps --lib --all-features");
        command.current_dir(workspace).env("RUSTDOC", root().join("xtask/unstable-rustdoc"));
        command.args(libraries.split(' ').flat_map(|library| ["--package", library]));
        run(command.env("CARGO_TARGET_DIR", &target).env("RUSTDOCFLAGS", "-Zunstable-options --output-format json"))?;

        for library in libraries.split(' ') {
            let file = root().join(format!("api/{library}.txt"));
            let listed = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let listed: BTreeSet<String> = listed.lines().map(Into::into).collect();
            let present = items(&target, library)?;
            gone += listed.difference(&present).inspect(|line| eprintln!("- {line}")).count();
            if *update {
                std::fs::write(&file, listed.union(&present).flat_map(|line| [line, "\n"]).collect::<String>())?;
            } else {
                new += present.difference(&listed).inspect(|line| eprintln!("+ {line}")).count();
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
