//! The command line of `cargo redroc`, as `clap` parses it. The doc comments on fields and variants are the text of
//! `--help`.
//!
//! [`Options`] come before the subcommand and choose the device and the ROCm. [`Action`] is the subcommand.

use std::ffi::OsString;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use redroc_targets::TARGETS;

use crate::misplaced;

/// Runs HIP programs and tests on an AMD GPU, an emulated one, or an NVIDIA GPU.
#[derive(Parser)]
#[command(name = "cargo-redroc", bin_name = "cargo redroc", version, after_help = emulated_gpus_help())]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Args, Clone)]
#[command(group = ArgGroup::new("finds_races").multiple(true))]
pub struct Options {
    /// What runs the kernels.
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    pub device: Device,
    /// The emulated GPU's architecture, or one per GPU with commas between [default: gfx1100].
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    pub arch: Vec<redroc::Arch>,
    /// How many GPUs to emulate [default: one per architecture].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    pub gpus: Option<u8>,
    /// Each emulated GPU's memory, such as 8GiB or 512MiB [default: 16GiB].
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<u64>,
    /// On the emulator, also report overruns, uninitialised memory, races, divergent barriers and leaks.
    #[arg(long, group = "finds_races")]
    pub check: bool,
    /// On the emulator, let a workgroup's waves run far apart, in an order drawn from SEED, to bring out races.
    #[arg(long, value_name = "SEED", group = "finds_races")]
    pub scatter: Option<u64>,
    /// A file of findings that --check is not to report. --scatter spares the kernels whose races it names.
    #[arg(long, value_name = "FILE", requires = "finds_races")]
    pub suppressions: Option<PathBuf>,
    /// On the emulator, print each kernel's instructions, memory traffic, bank conflicts and occupancy at exit.
    #[arg(long)]
    pub stats: bool,
    /// Append those figures to a file, with tabs between them.
    #[arg(long, value_name = "FILE")]
    pub stats_file: Option<PathBuf>,
    /// On the emulator, stop a kernel that runs longer than this; 0 is no limit [default: 600].
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub time_limit: Option<f64>,
    /// Start programs under this command, such as 'gdb --args' [default: the runner in cargo's configuration].
    #[arg(long, value_name = "COMMAND")]
    pub runner: Option<String>,
    /// Use this fetched ROCm release, such as 5.7, 6.4 or 7.2 [default: an installed ROCm, else redroc.lock's, else
    /// 7.2].
    #[arg(long, value_name = "X.Y", value_parser = parse_release)]
    pub rocm: Option<String>,
    /// Download nothing.
    #[arg(long)]
    pub offline: bool,
    /// The Debian mirror or snapshot archive to fetch from [default: apt's, or else the last one given].
    #[arg(long, value_name = "URL", env = "REDROC_MIRROR")]
    pub mirror: Option<String>,
}

impl Options {
    /// The words of `--runner`, which is split at blanks as cargo splits a runner.
    pub fn runner_words(&self) -> Vec<String> {
        self.runner.iter().flat_map(|runner| runner.split_whitespace()).map(str::to_owned).collect()
    }

    /// Whether the options say which GPUs to emulate.
    pub fn describes_emulator(&self) -> bool {
        !self.arch.is_empty() || self.gpus.is_some() || self.memory.is_some()
    }

    /// Whether the options ask for checks, a schedule, statistics or a time limit, which only the emulator offers.
    pub fn observes_emulator(&self) -> bool {
        self.check || self.scatter.is_some() || self.stats || self.stats_file.is_some() || self.time_limit.is_some()
    }

    /// Whether the options ask for any device or ROCm in particular.
    pub fn makes_a_choice(&self) -> bool {
        self.device != Device::Auto || self.rocm.is_some() || self.describes_emulator() || self.observes_emulator()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Device {
    /// An AMD GPU if there is one, or else the emulator.
    Auto,
    /// An AMD GPU.
    Amd,
    /// AMD's libraries over an emulated GPU.
    Emulator,
    /// An NVIDIA GPU, through HIP's interface.
    Nvidia,
}

#[derive(Subcommand)]
pub enum Action {
    /// `cargo run` on the chosen device.
    Run(CargoArguments),
    /// `cargo test` on the chosen device.
    Test(CargoArguments),
    /// `cargo bench` on the chosen device.
    Bench(CargoArguments),
    /// `cargo nextest` on the chosen device.
    Nextest(CargoArguments),
    /// Run any HIP program on the chosen device.
    Exec(Program),
    /// From inside a program that runs under `cargo redroc`, start another on the same device.
    Start(crate::start::Arguments),
    #[command(flatten)]
    Fetching(crate::fetch::Command),
    /// Report what a program would find on this machine, and how to mend what is wrong.
    Doctor {
        /// Print JSON.
        #[arg(long)]
        json: bool,
        /// Examine the GPUs in this process, and print the findings for the parent process.
        #[arg(long, hide = true)]
        examine: bool,
    },
    /// Run a program once on each GPU of --arch, and save the kernels that it uses as a pack.
    Pack(crate::pack::Arguments),
    /// Check and time the GPU and ROCm's libraries, and print a report to paste into an issue.
    Selftest(crate::selftest::Arguments),
    /// Show each AMD GPU's memory, load, temperature, power, clocks, fan and processes.
    Smi {
        /// Print JSON.
        #[arg(long)]
        json: bool,
        /// Use the ROCm that this process finds, even a fetched one.
        #[arg(long, hide = true)]
        here: bool,
    },
}

impl Action {
    /// The arguments for cargo, if this is one of cargo's subcommands.
    pub fn cargo_arguments(&mut self) -> Option<&mut Vec<OsString>> {
        match self {
            Self::Run(cargo) | Self::Test(cargo) | Self::Bench(cargo) | Self::Nextest(cargo) => {
                Some(&mut cargo.arguments)
            }
            _ => None,
        }
    }
}

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct CargoArguments {
    /// Passed to cargo unchanged.
    #[arg(value_name = "CARGO_ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Program {
    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    pub command: Vec<OsString>,
}

impl Cli {
    /// Parses this process's arguments, whether it was started as `cargo redroc` or as `cargo-redroc`.
    pub fn from_args() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        // Cargo repeats an installed subcommand's name.
        if words.get(1).is_some_and(|word| word == "redroc") {
            words.remove(1);
        }
        let mut cli = Self::try_parse_from(&words).unwrap_or_else(|error| misplaced::explain(error, &words).exit());
        // clap swallows a `--` that comes first, but to cargo it marks the program's arguments. So it is put back if it
        // is the word just before the arguments that clap kept.
        if let Some(arguments) = cli.action.cargo_arguments()
            && words[words.len() - arguments.len() - 1] == "--"
        {
            arguments.insert(0, "--".into());
        }
        cli
    }
}

/// The end of `--help`: a line for each GPU that `--arch` takes.
fn emulated_gpus_help() -> String {
    let mut text = String::from("Emulated GPUs, for --arch:");
    for target in TARGETS {
        let kind = if target.is_integrated { ", integrated" } else { "" };
        text += &format!("\n  {:9}{}{kind}", target.processor, target.product);
    }
    text
}

/// Parses a size with a unit, and returns its bytes.
fn parse_memory(text: &str) -> Result<u64, String> {
    /// HIP takes some memory for itself as it starts.
    const LEAST: ByteSize = ByteSize::mib(64);
    /// More than any GPU has. The emulator reserves addresses for what is allocated, and the host has only so many.
    const MOST: ByteSize = ByteSize::tib(1);
    match text.parse::<ByteSize>() {
        Ok(size) if (LEAST..=MOST).contains(&size) => Ok(size.as_u64()),
        _ => Err("expected a size from 64MiB to 1TiB, such as 8GiB".into()),
    }
}

fn parse_release(text: &str) -> Result<String, String> {
    if let Some((major, minor)) = text.split_once('.')
        && let Ok(major) = major.parse::<u8>()
        && let Ok(minor) = minor.parse::<u8>()
    {
        return Ok(format!("{major}.{minor}"));
    }
    Err("expected a major and a minor version, such as 7.2".into())
}

fn parse_seconds(text: &str) -> Result<f64, String> {
    match text.parse() {
        Ok(seconds) if std::time::Duration::try_from_secs_f64(seconds).is_ok() => Ok(seconds),
        _ => Err("expected a number of seconds, such as 30 or 0.5".into()),
    }
}
