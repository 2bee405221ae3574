//! The builder with which `plan.rs` lists what `cargo xtask test` runs.
//!
//! A *suite* is one piece of work, and has a *step* for each device that it runs on. A *tier* is a size of test run:
//! quick, CI and full each include the one before, and the hardware tier stands apart.

use super::area::Area;
use super::device::Device;
use super::step::{Step, Tier, Work, Workspace};

/// How much of a suite needs hipBLASLt, which has no kernels for a GPU without matrix instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UsesHipBlasLt {
    No,
    /// The tests with `blaslt` in their names. They are skipped on such a GPU.
    InSomeTests,
    /// The suite is left out on such a GPU.
    Throughout,
}

pub struct Suite {
    name: String,
    area: Area,
    work: Work,
    /// Each device, with the smallest tier that runs the suite there.
    runs: Vec<(Tier, Device)>,
    runs_alone: bool,
    downloads_model: bool,
    has_own_gpus: bool,
    uses_hipblaslt: UsesHipBlasLt,
}

impl Suite {
    fn new(area: Area, name: &str, work: Work) -> Self {
        Self {
            name: name.into(),
            area,
            work,
            runs: Vec::new(),
            runs_alone: false,
            downloads_model: false,
            has_own_gpus: false,
            uses_hipblaslt: UsesHipBlasLt::No,
        }
    }

    /// The test program of this name: a file or a folder in some crate's `tests`.
    pub fn test(area: Area, name: &str) -> Self {
        Self::tests(area, name, &format!("--test {name}"), "")
    }

    /// `cargo test TARGETS -- FILTERS`.
    pub fn tests(area: Area, name: &str, targets: &str, filters: &str) -> Self {
        let work = Work::Tests { workspace: Workspace::Main, targets: targets.into(), filters: filters.into() };
        Self::new(area, name, work)
    }

    /// An example that takes no arguments. Each checks its own results.
    pub fn example(area: Area, name: &str) -> Self {
        Self::program(area, &format!("example-{name}"), &format!("examples/{name}"))
    }

    /// A program that the build makes, by its path in `target/debug`, with its arguments.
    pub fn program(area: Area, name: &str, command: &str) -> Self {
        Self::new(area, name, Work::Program { workspace: Workspace::Main, command: command.into() })
    }

    /// The work is in candle's workspace.
    pub fn in_candle_workspace(self) -> Self {
        self.in_workspace(Workspace::Candle)
    }

    pub fn in_workspace(mut self, other: Workspace) -> Self {
        let (Work::Tests { workspace, .. } | Work::Program { workspace, .. }) = &mut self.work;
        *workspace = other;
        self
    }

    /// The work rebuilds programs that other steps run, so no other step may run beside it.
    pub fn alone(self) -> Self {
        Self { runs_alone: true, ..self }
    }

    /// The work downloads a model, and so needs Hugging Face's command.
    pub fn with_model(self) -> Self {
        Self { downloads_model: true, ..self }
    }

    /// The work chooses its own GPUs or uses none, so another GPU in its step's device would change nothing.
    pub fn with_own_gpus(self) -> Self {
        Self { has_own_gpus: true, ..self }
    }

    /// Whether CI runs the suite on this device, and the work uses that device's GPU.
    pub fn tests_the_gpu_in_ci(&self, device: Device) -> bool {
        !self.has_own_gpus && self.runs.contains(&(Tier::Ci, device))
    }

    pub fn using_hipblaslt(self, uses_hipblaslt: UsesHipBlasLt) -> Self {
        Self { uses_hipblaslt, ..self }
    }

    /// Runs on the host in the quick tier, and so in CI too.
    pub fn quick(self) -> Self {
        self.on(Tier::Quick, [Device::Host])
    }

    pub fn ci(self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.on(Tier::Ci, devices)
    }

    /// Runs on these devices in the full tier, unless CI already covers them.
    pub fn full(self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.on(Tier::Full, devices)
    }

    /// The suite means something on a real AMD GPU, so `--amd` runs it.
    pub fn hardware(self) -> Self {
        self.on(Tier::Hardware, [Device::Amd])
    }

    /// Adds a run on each device that has none yet. So a suite must name its smaller tiers first.
    fn on(mut self, tier: Tier, devices: impl IntoIterator<Item = Device>) -> Self {
        for device in devices {
            if self.runs.iter().all(|&(_, earlier)| earlier != device) {
                self.runs.push((tier, device));
            }
        }
        self
    }

    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let can_run = |&&(_, device): &&(Tier, Device)| {
            self.uses_hipblaslt != UsesHipBlasLt::Throughout || !device.lacks_matrix_cores()
        };
        self.runs.iter().filter(can_run).map(|&(tier, device)| Step {
            name: format!("{}{}", self.name, device.name_suffix()),
            area: self.area,
            tier,
            device,
            work: self.work_on(device),
            runs_alone: self.runs_alone,
            downloads_model: self.downloads_model,
        })
    }

    fn work_on(&self, device: Device) -> Work {
        let mut work = self.work.clone();
        // A real GPU is fast enough for the ignored tests. An ignored doctest is a fragment that cannot run.
        if let Work::Tests { workspace: Workspace::Main, targets, filters } = &mut work
            && device == Device::Amd
            && targets != "--doc"
        {
            *filters += " --include-ignored";
            filters.extend(EMULATOR_ONLY_TESTS.map(|name| format!(" --skip {name}")));
        }
        if let Work::Tests { filters, .. } = &mut work
            && self.uses_hipblaslt == UsesHipBlasLt::InSomeTests
            && device.lacks_matrix_cores()
        {
            *filters += " --skip blaslt";
        }
        work
    }
}

/// Tests that need a particular emulated GPU, or its report of a fault, in programs that otherwise suit a real one.
const EMULATOR_ONLY_TESTS: [&str; 7] = [
    "faults::",
    "a_gpu_that_miopens_reduction_lacks",
    "a_gpu_with_a_stand_in",
    "after_a_fault_every_call_is_an_error",
    "a_second_architecture_in_one_process",
    "an_unlisted_gpu_gets_bitcode",
    "conversions_round_to_the_nearest_even_code",
];
