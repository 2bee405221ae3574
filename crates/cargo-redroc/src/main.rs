//! `cargo redroc`: runs HIP programs and tests on an AMD GPU, an emulated one, or an NVIDIA GPU.
//!
//! ```text
//! cargo redroc run --example vec_add
//! ```
//!
//! This is the only part of redroc that chooses a device. It prepares an environment in which
//! ROCm's ordinary library names lead to that device, and then becomes the program.

mod carried;
mod cli;
mod device;
mod doctor;
mod fetch;
mod smi;
mod start;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use cli::{Action, Cli, Options};

fn main() -> ExitCode {
    run(Cli::from_args()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        error.downcast_ref().map_or(ExitCode::FAILURE, start::CannotStart::exit_code)
    })
}

fn run(Cli { options, action }: Cli) -> Result<ExitCode> {
    match action {
        Action::Run(cargo) => run_cargo(&options, "run", &cargo.arguments),
        Action::Test(cargo) => run_cargo(&options, "test", &cargo.arguments),
        Action::Bench(cargo) => run_cargo(&options, "bench", &cargo.arguments),
        Action::Exec(program) => {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["start", "--"]).args(program.command);
            Err(start::become_(device::prepare(&options)?.apply(&mut command)))
        }
        Action::Start(program) => Err(start::become_(&mut start::command(&program.command)?)),
        Action::Fetch { libraries, deb } => {
            println!("{}", fetch::fetch(&fetch::Source::of(&options)?, &libraries, &deb)?.display());
            Ok(ExitCode::SUCCESS)
        }
        Action::Doctor { json, examine } => {
            ensure!(
                !options.choose_anything(),
                "doctor looks at this machine as it is, so it takes no options; \
                 for another device, run `cargo redroc OPTIONS exec -- cargo-redroc doctor`"
            );
            doctor::run(json, examine)
        }
        Action::Smi { json, here } => smi::run(&options, json, here),
    }
}

/// Becomes cargo, with this command as its target runner: only the built programs see the device.
fn run_cargo(options: &Options, subcommand: &str, arguments: &[OsString]) -> Result<ExitCode> {
    let this = std::env::current_exe()?;
    let runner = serde_json::to_string(&[this.to_str().context("this program's path is not UTF-8")?, "start", "--"])?;
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand).arg("--config").arg(format!("target.{}.runner={runner}", env!("TARGET")));
    if options.offline && !arguments.iter().any(|argument| argument == "--offline") {
        command.arg("--offline");
    }
    Err(start::become_(device::prepare(options)?.apply(command.args(arguments))))
}
