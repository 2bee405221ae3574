//! One step of `cargo xtask test`: some tests or a program on one device, and the command line that runs them.

use super::area::Area;
use super::device::Device;

/// The program behind `cargo redroc`, which runs cargo or another program on a chosen ROCm and GPU. This is the copy
/// that the main workspace's build leaves, since `cargo redroc` would build it again, with fewer features.
pub const CARGO_REDROC: &str = "target/debug/cargo-redroc";

#[derive(Clone, Debug)]
pub struct Step {
    /// The suite's name and the device, such as `ops/gfx90a/uncached`. It is unique within a run.
    pub name: String,
    pub area: Area,
    /// The smallest tier that has this step.
    pub tier: Tier,
    pub device: Device,
    pub work: Work,
    /// Whether it rebuilds programs that other steps run, so that no other step may run beside it.
    pub runs_alone: bool,
    /// Whether it downloads a model, and so needs Hugging Face's command.
    pub downloads_model: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// `--quick`: tests that need no ROCm.
    Quick,
    /// The default, which CI runs. It includes the quick tier.
    Ci,
    /// `--full`. It includes CI's tier.
    Full,
    /// `--amd`, which shares no step with the others.
    Hardware,
}

impl Tier {
    /// Whether running this tier runs the steps of `other`.
    pub fn includes(self, other: Self) -> bool {
        match self {
            Self::Quick | Self::Hardware => other == self,
            Self::Ci => matches!(other, Self::Quick | Self::Ci),
            Self::Full => other != Self::Hardware,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workspace {
    Main,
    Candle,
    /// The two of `candle/older`. Only the full tier uses them, and each step builds what it needs.
    Candle0_10,
    Candle0_9,
}

impl Workspace {
    /// What every cargo command in this workspace is given. With the same packages and features in all of them,
    /// the build compiles everything once, and the steps compile nothing.
    pub fn cargo_options(self) -> &'static str {
        match self {
            Self::Main => {
                "--target-dir target --workspace --exclude redroc-benchmarks --features redroc/blas,redroc/blaslt,\
                 redroc/fft,redroc/rand,redroc/solver,redroc/sparse,redroc/dnn,redroc/smi,redroc-tests/manual"
            }
            Self::Candle => "--locked --manifest-path candle/Cargo.toml --target-dir candle/target --workspace",
            Self::Candle0_10 => {
                "--locked --manifest-path candle/older/0.10/Cargo.toml --target-dir candle/target --workspace"
            }
            Self::Candle0_9 => {
                "--locked --manifest-path candle/older/0.9/Cargo.toml --target-dir candle/target --workspace"
            }
        }
    }

    /// Where the build leaves its programs.
    fn programs(self) -> &'static str {
        match self {
            Self::Main => "target/debug",
            Self::Candle | Self::Candle0_10 | Self::Candle0_9 => "candle/target/debug",
        }
    }
}

/// What a step does. Arguments are separated by blanks.
#[derive(Clone, Debug)]
pub enum Work {
    /// `cargo test`. `targets` are cargo's options, such as `--test ops`, and `filters` go to the test programs.
    Tests { workspace: Workspace, targets: String, filters: String },
    /// A program that the workspace's build has made, with its arguments, such as `examples/sgemm`.
    Program { workspace: Workspace, command: String },
}

impl Step {
    /// The workspace whose programs this step runs.
    pub fn workspace(&self) -> Workspace {
        match self.work {
            Work::Tests { workspace, .. } | Work::Program { workspace, .. } => workspace,
        }
    }

    /// The program and its arguments, with blanks between, to be run in the repository's root.
    pub fn command_line(&self) -> String {
        let on_device = self.device.redroc_options().map(|options| format!("{CARGO_REDROC} {options}"));
        match &self.work {
            Work::Tests { workspace, targets, filters } => {
                let cargo = on_device.as_deref().unwrap_or("cargo");
                format!("{cargo} test {} --no-fail-fast {targets} -- {filters}", workspace.cargo_options())
            }
            Work::Program { workspace, command } => {
                let program = format!("{}/{command}", workspace.programs());
                match on_device {
                    Some(redroc) => format!("{redroc} exec -- {program}"),
                    None => program,
                }
            }
        }
    }
}
