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
//! and [`carried`] unpack a device library as needed, and puts the choice in environment variables. [`cargo`] then
//! builds, and runs this command again for each program, as `cargo-redroc start PROGRAM`. There [`start`] reads the
//! variables and executes the program. [`doctor`], [`pack`], [`selftest`] and [`smi`] are subcommands of their own.

mod cargo;
mod carried;
mod cli;
mod device;
mod doctor;
mod fetch;
mod hipconfig;
mod misplaced;
mod pack;
mod selftest;
mod smi;
mod start;
mod topology;

/// `build.rs` builds each of these as a library of its own. They are named here only for rustfmt to find.
#[cfg(any())]
mod shims {
    mod hand_over;
    mod own_path;
}

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use cli::{Action, Cli};

fn main() -> ExitCode {
    run(Cli::from_args()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        // A program that could not be started gets a shell's status, 126 or 127.
        error.downcast_ref().map_or(ExitCode::FAILURE, start::CannotStart::exit_code)
    })
}

fn run(Cli { options, mut action }: Cli) -> Result<ExitCode> {
    let takes_runner = action.cargo_arguments().is_some() || matches!(action, Action::Exec(_));
    ensure!(options.runner.is_none() || takes_runner, "--runner is only for run, test, bench, nextest and exec");

    // `start::exec` replaces this process. It returns only if that fails, and so its result is always an error.
    let become_cargo = |subcommand, arguments| Err(start::exec(&mut cargo::command(&options, subcommand, arguments)?));
    match action {
        Action::Run(cargo) => become_cargo("run", cargo.arguments),
        Action::Test(cargo) => become_cargo("test", cargo.arguments),
        Action::Bench(cargo) => become_cargo("bench", cargo.arguments),
        Action::Nextest(cargo) => become_cargo("nextest", cargo.arguments),
        Action::Exec(program) => {
            misplaced::refuse("exec", &program.command[..1])?;
            let mut command = device::prepare(&options)?.start_command_under(&options.runner_words());
            Err(start::exec(command.args(program.command)))
        }
        Action::Start(arguments) => Err(start::exec(&mut start::command(arguments)?)),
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

/// The message for a folder in the cache that cannot be written.
fn cache_is_unwritable(folder: &Path) -> String {
    format!("cannot write to {}; REDROC_CACHE_DIR names another cache", folder.display())
}
