//! Makes the command for `cargo run`, `test`, `bench` and `nextest`.
//!
//! Cargo gets `cargo-redroc start` as its target runner, so that only the built programs see the device. That displaces
//! a runner of the user's own, which [`runner`] therefore looks up, and which `start` puts in front of each program.

mod runner;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cli::Options;
use crate::{device, hipconfig, misplaced, start};

/// The subcommands of nextest that build or run tests. The others take no `--config`.
const NEXTEST_ACTIONS: [&str; 6] = ["run", "r", "list", "bench", "b", "archive"];
const OTHER_NEXTEST_ACTIONS: [&str; 5] = ["help", "replay", "self", "show-config", "store"];
/// nextest's options that name a command to put in front of one test.
const NEXTEST_WRAPPERS: [&str; 2] = ["--debugger", "--tracer"];
/// The options of `cargo run` whose value may be a word of its own.
const RUN_OPTIONS_WITH_VALUE: &str = "--bin --color --config --example --features --jobs --lockfile-path \
    --manifest-path --message-format --package --profile --target --target-dir -F -Z -j -p";

/// Prepares the device, and returns the command that runs cargo on it.
pub fn command(options: &Options, subcommand: &str, mut arguments: Vec<OsString>) -> Result<Command> {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand);

    let program_arguments = arguments.split_off(count_cargos_own(subcommand, &arguments));
    let first_option = if subcommand == "nextest" {
        let Some(action) = find_nextest_action(&arguments) else {
            command.args(arguments).args(program_arguments);
            return Ok(command);
        };
        start_nextest_wrappers(&mut arguments)?;
        action + 1
    } else {
        0
    };
    misplaced::refuse(subcommand, &arguments)?;

    let settings = option_values(&arguments, "--config");
    let configured = runner::configured(&Vec::from_iter(settings.iter().map(|setting| setting.text.as_str())))?;
    let as_one_string = configured.is_one_string;
    let user_runner = if options.runner.is_some() { options.runner_words() } else { configured.choose()? };
    let runner = runner_value(start_line(&user_runner)?, as_one_string)?;
    let setting = OsString::from(format!("--config=target.{}.runner={runner}", env!("TARGET")));
    // Cargo obeys the last `--config` and nextest the first, so this one goes on both sides of the user's own.
    if let Some(last) = settings.last() {
        arguments.insert(last.index + 1, setting.clone());
    }
    arguments.insert(first_option, setting);
    if options.offline && !arguments.iter().any(|argument| argument == "--offline") {
        arguments.insert(first_option, "--offline".into());
    }
    command.args(&arguments).args(program_arguments);

    device::prepare(options)?.apply(&mut command);
    hipconfig::offer_to_build(&mut command, options, &arguments)?;
    Ok(command)
}

/// The index of nextest's subcommand, if it is one that needs a device. Options may come before it.
fn find_nextest_action(arguments: &[OsString]) -> Option<usize> {
    let mut words = arguments.iter().take_while(|&word| !OTHER_NEXTEST_ACTIONS.iter().any(|action| word == action));
    words.position(|word| NEXTEST_ACTIONS.iter().any(|action| word == action))
}

/// How many of the arguments are for cargo. The rest are for the program.
fn count_cargos_own(subcommand: &str, arguments: &[OsString]) -> usize {
    let is_value = |index: usize| {
        index > 0 && RUN_OPTIONS_WITH_VALUE.split(' ').any(|option| ends_with_option(&arguments[index - 1], option))
    };
    // `cargo run` needs no `--`: the program gets everything from the first word that belongs to no option.
    let is_operand = |index: usize| !arguments[index].as_encoded_bytes().starts_with(b"-") && !is_value(index);
    let ends_options = |index: &usize| arguments[*index] == "--" || (subcommand == "run" && is_operand(*index));
    (0..arguments.len()).find(ends_options).unwrap_or(arguments.len())
}

/// Whether a word is this option, or a group of short flags that ends with it, as `-rp` does.
fn ends_with_option(word: &OsString, option: &str) -> bool {
    let word = word.to_string_lossy();
    word == option
        || word.strip_prefix('-').is_some_and(|flags| flags.trim_start_matches(['q', 'r', 'v']) == &option[1..])
}

/// The value of one use of an option.
struct OptionValue {
    /// Which argument holds it, alone or after a `=`.
    index: usize,
    text: String,
}

fn option_values(arguments: &[OsString], option: &str) -> Vec<OptionValue> {
    let mut values = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        let word = word.to_string_lossy();
        let follows_option = index > 0 && arguments[index - 1] == option;
        let text = if follows_option { Some(&*word) } else { word.strip_prefix(&format!("{option}=")) };
        values.extend(text.map(|text| OptionValue { index, text: text.into() }));
    }
    values
}

/// This command and its arguments, as they stand in front of a program.
fn start_line(user_runner: &[String]) -> Result<Vec<String>> {
    let this_program = env::current_exe()?;
    let this_program = this_program.to_str().context("this program's path is not UTF-8")?;
    Ok([vec![this_program.to_owned()], start::start_words(user_runner)].concat())
}

/// A runner in TOML. Cargo refuses an array in place of a string, so it has the same form as the user's own.
fn runner_value(words: Vec<String>, as_one_string: bool) -> Result<String> {
    // A string or an array of strings in JSON is also one in TOML.
    if !as_one_string {
        return Ok(serde_json::to_string(&words)?);
    }
    ensure!(
        !words[0].contains(char::is_whitespace),
        "the path {} has a blank, so the runner in cargo's configuration must be an array, and not one string",
        words[0]
    );
    Ok(serde_json::to_string(&words.join(" "))?)
}

/// Has nextest's `--debugger` and `--tracer` go through `start`. nextest would hand them the runner as their program.
fn start_nextest_wrappers(arguments: &mut [OsString]) -> Result<()> {
    for option in NEXTEST_WRAPPERS {
        for OptionValue { index, text } in option_values(arguments, option) {
            let words = shell_words::split(&text).with_context(|| format!("cannot split the value of {option}"))?;
            let line = shell_words::join(start_line(&words)?);
            arguments[index] = if arguments[index] == *text { line } else { format!("{option}={line}") }.into();
        }
    }
    Ok(())
}
