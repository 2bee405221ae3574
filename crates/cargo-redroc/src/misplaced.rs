//! Gives advice when an option of `cargo redroc` comes after the subcommand, as in `cargo redroc test --check`.
//!
//! Cargo's or clap's own error would suggest a `--` in front of the option, which hands it to the program instead.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};

use crate::cli::Cli;

/// The options that mean something to cargo as well.
const CARGOS_TOO: [&str; 1] = ["--offline"];

/// Fails if one of these arguments of a subcommand is an option of `cargo redroc`.
pub fn refuse(subcommand: &str, arguments: &[OsString]) -> Result<()> {
    for (index, word) in arguments.iter().enumerate() {
        let is_cargos = subcommand != "exec" && CARGOS_TOO.iter().any(|option| word == option);
        if !is_cargos && let Some(advice) = advice(subcommand, &arguments[index..]) {
            bail!(advice);
        }
    }
    Ok(())
}

/// Replaces clap's error with advice, if the argument that it did not expect among `words` is a misplaced option.
pub fn explain(error: clap::Error, words: &[OsString]) -> clap::Error {
    let find_advice = || {
        let unexpected = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
        let unexpected = unexpected.to_string();
        let subcommand = words.iter().find(|word| Cli::command().find_subcommand(word).is_some())?;
        let index = words.iter().rposition(|word| word.to_string_lossy().split('=').next() == Some(&unexpected))?;
        advice(subcommand.to_str()?, &words[index..])
    };
    match find_advice() {
        Some(advice) => clap::Error::raw(ErrorKind::UnknownArgument, advice + "\n"),
        None => error,
    }
}

/// What to write instead, if the first of `words` is an option of `cargo redroc`.
fn advice(subcommand: &str, words: &[OsString]) -> Option<String> {
    let word = words.first()?.to_str()?;
    let name = word.strip_prefix("--")?.split('=').next()?;
    let command = Cli::command();
    let option = command.get_arguments().find(|option| option.get_long() == Some(name))?;

    let mut usage = word.to_owned();
    if option.get_action().takes_values() && !word.contains('=') {
        let placeholder = option.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name.as_str());
        let value = words.get(1).and_then(|value| value.to_str()).unwrap_or(placeholder);
        usage += &format!(" {}", shell_words::quote(value));
    }
    Some(format!(
        "--{name} is an option of `cargo redroc`, and goes before the subcommand: `cargo redroc {usage} {subcommand} …`"
    ))
}
