//! `cargo redroc`: runs HIP programs and tests on an AMD GPU, an emulated one, or an NVIDIA GPU.
//!
//! ```text
//! cargo redroc run --example vec_add
//! ```
//!
//! This is the only part of redroc that chooses a device. It prepares an environment in which
//! ROCm's ordinary library names lead to that device, and then becomes the program.
//!
//! That takes two runs of this command. In the first, [`device`] chooses the device, has [`fetch`] download ROCm
//! and [`carried`] unpack a device library as needed, and puts the choice in environment variables. Cargo then builds,
//! and runs this command again for each program, as `cargo-redroc start PROGRAM`. There [`start`] reads the variables
//! and executes the program. [`doctor`], [`pack`], [`selftest`] and [`smi`] are subcommands of their own.

mod carried;
mod cli;
mod device;
mod doctor;
mod fetch;
mod pack;
mod selftest;
mod smi;
mod start;
mod topology;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use cli::{Action, Cli, Options};

fn main() -> ExitCode {
    run(Cli::from_args()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        // A program that could not be started gets a shell's status, 126 or 127.
        error.downcast_ref().map_or(ExitCode::FAILURE, start::CannotStart::exit_code)
    })
}

fn run(Cli { options, action }: Cli) -> Result<ExitCode> {
    // `start::exec` replaces this process. It returns only if that fails, and so its result is always an error.
    match action {
        Action::Run(cargo) => run_cargo(&options, "run", &cargo.arguments),
        Action::Test(cargo) => run_cargo(&options, "test", &cargo.arguments),
        Action::Bench(cargo) => run_cargo(&options, "bench", &cargo.arguments),
        Action::Exec(program) => {
            let mut command = device::prepare(&options)?.start_command();
            Err(start::exec(command.args(program.command)))
        }
        Action::Start(program) => Err(start::exec(&mut start::command(&program.command)?)),
        Action::Fetching(command) => command.run(&options),
        Action::Doctor { json, examine } => {
            ensure!(
                !options.makes_a_choice(),
                "doctor looks at this machine as it is, so it takes no options; \
                 for another device, run `cargo redroc OPTIONS exec -- cargo-redroc doctor`"
            );
            doctor::run(json, examine)
        }
        Action::Pack(arguments) => pack::run(&options, &arguments),
        Action::Selftest(arguments) => selftest::run(&options, &arguments),
        Action::Smi { json, here } => smi::run(&options, json, here),
    }
}

/// Becomes cargo, with this command as its target runner: only the built programs see the device.
fn run_cargo(options: &Options, subcommand: &str, arguments: &[OsString]) -> Result<ExitCode> {
    let this_program = std::env::current_exe()?;
    let this_program = this_program.to_str().context("this program's path is not UTF-8")?;
    // An array of strings in JSON is also one in TOML, which `--config` takes.
    let runner = serde_json::to_string(&[this_program, "start", "--"])?;

    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand).arg("--config").arg(format!("target.{}.runner={runner}", env!("TARGET")));
    if options.offline && !arguments.iter().any(|argument| argument == "--offline") {
        command.arg("--offline");
    }
    command.args(arguments);

    device::prepare(options)?.apply(&mut command);
    Err(start::exec(&mut command))
}

/// The message for a folder in the cache that cannot be written.
fn cache_is_unwritable(folder: &Path) -> String {
    format!("cannot write to {}; REDROC_CACHE_DIR names another cache", folder.display())
}
