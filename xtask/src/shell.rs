//! Runs the commands of the development tasks in the workspace's root.

use std::io::Seek;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The workspace's root folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// A cargo command with these blank-separated arguments, to be run in the workspace's root.
pub fn cargo(arguments: &str) -> Command {
    command(&format!("cargo {arguments}"))
}

/// A program and its blank-separated arguments, to be run in the workspace's root. The program is on the `PATH`, or has
/// a path from that root.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = match words.next().unwrap_or_default() {
        "cargo" => Command::new(env!("CARGO")),
        path if path.contains('/') => Command::new(root().join(path)),
        name => Command::new(name),
    };
    command.current_dir(root()).args(words);

    // `cargo xtask` has set these variables for xtask's own package. A build script that watches one would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command to its end, which must be a success.
pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let arguments = Vec::from_iter(command.get_args().map(|word| word.to_string_lossy()));
    let line = format!("{} {}", program.display(), arguments.join(" "));
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Like [`run`], but returns the standard output. That is shown only if the command fails.
pub fn output(command: &mut Command) -> Result<String> {
    // The output goes to a file, since `run` waits for the command without reading, and a pipe could fill up.
    let mut file = tempfile::tempfile()?;
    let outcome = run(command.stdout(file.try_clone()?));
    file.rewind()?;
    let text = std::io::read_to_string(file)?;
    if outcome.is_err() {
        eprint!("{text}");
    }
    outcome.map(|()| text)
}
