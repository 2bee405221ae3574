//! Runs commands in the workspace.

use std::io::Seek;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The workspace's root folder.
pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// A cargo command with these blank-separated arguments.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(root()).args(arguments.split_whitespace());
    // Build scripts that watch these would see them change between this cargo and the outer one.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command to its end, which must be a success.
pub fn run(command: &mut Command) -> Result<()> {
    let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    let line =
        format!("{} {}", Path::new(command.get_program()).file_name().unwrap_or_default().display(), words.join(" "));
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs a command likewise, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let mut file = tempfile::tempfile()?;
    let outcome = run(command.stdout(file.try_clone()?));
    file.rewind()?;
    let text = std::io::read_to_string(file)?;
    outcome.inspect_err(|_| eprint!("{text}")).map(|()| text)
}
