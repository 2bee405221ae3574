//! What a step of the test plan runs on: no GPU, the emulator with some GPUs and a ROCm release, or a real AMD card.

use crate::RELEASES;

/// The ROCm release that a step uses unless it names another.
pub const NEWEST_ROCM: &str = RELEASES[0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// The step runs outside `cargo redroc`, and so has no GPU and no fetched ROCm.
    Host,
    Emulated(Emulated),
    /// This machine's AMD GPU, with its installed ROCm.
    Amd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Emulated {
    /// Each GPU's architecture, with commas between, as `--arch` takes them.
    pub gpus: &'static str,
    pub rocm: &'static str,
    pub mode: Mode,
}

/// How closely an emulated step is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// The allocator's cache is off. Each buffer is then an allocation of its own, so an access that strays from a
    /// buffer, or that follows its drop, faults where it would have landed in cached memory.
    Uncached,
    /// Under `--check`, with which the emulator reports bad accesses, uninitialised data, races and leaks. It also
    /// turns the allocator's cache off.
    Checked,
    /// Under `--check`, without the findings that the tests cause on purpose.
    CheckedWithSuppressions,
    /// Under `--scatter`, which lets a workgroup's waves run far apart, so that a missing barrier gives a wrong result.
    /// The kernels of AMD's libraries that are known to miss one keep in step.
    Scattered,
}

impl Device {
    /// These emulated GPUs, under the newest ROCm.
    pub const fn emulated(gpus: &'static str, mode: Mode) -> Self {
        Self::Emulated(Emulated { gpus, rocm: NEWEST_ROCM, mode })
    }

    /// These emulated GPUs, under some ROCm release.
    pub const fn with_rocm(gpus: &'static str, rocm: &'static str) -> Self {
        Self::Emulated(Emulated { gpus, rocm, mode: Mode::Plain })
    }

    /// Whether it is an emulated GPU of RDNA 1 or 2.
    pub fn lacks_matrix_cores(self) -> bool {
        matches!(self, Self::Emulated(Emulated { gpus, .. }) if gpus.starts_with("gfx10"))
    }

    /// The end of a step's name, such as `/gfx90a/uncached` or `/gfx1101+gfx90a/6.4`. It leaves out the defaults.
    pub fn name_suffix(self) -> String {
        let Emulated { gpus, rocm, mode } = match self {
            Self::Host => return String::new(),
            Self::Amd => return "/amd".into(),
            Self::Emulated(emulated) => emulated,
        };
        let mut architectures = Vec::from_iter(gpus.split(','));
        architectures.dedup();
        let mut suffix = format!("/{}", architectures.join("+"));
        if rocm != NEWEST_ROCM {
            suffix += &format!("/{rocm}");
        }
        suffix += match mode {
            Mode::Plain => "",
            Mode::Uncached => "/uncached",
            Mode::Checked | Mode::CheckedWithSuppressions => "/checked",
            Mode::Scattered => "/scattered",
        };
        suffix
    }

    /// The options with which `cargo redroc` provides this device, or `None` for the host.
    pub fn redroc_options(self) -> Option<String> {
        let Emulated { gpus, rocm, mode } = match self {
            Self::Host => return None,
            Self::Amd => return Some("--device amd".into()),
            Self::Emulated(emulated) => emulated,
        };
        let mode_options = match mode {
            Mode::Plain | Mode::Uncached => "",
            Mode::Checked => " --check",
            Mode::CheckedWithSuppressions => " --check --suppressions tests/suppressions.txt",
            // Any seed will do. It is fixed so that a failure can be repeated.
            Mode::Scattered => " --scatter 1",
        };
        Some(format!("--rocm {rocm} --arch {gpus}{mode_options}"))
    }

    /// The environment variable, and its value, that this device needs beside those options.
    pub fn variable(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Emulated(Emulated { mode: Mode::Uncached, .. }) => Some(("REDROC_ALLOCATOR", "direct")),
            // The remedy that `docs/dnn.md` gives for training a recurrent network on this GPU.
            Self::Emulated(Emulated { gpus, .. }) if gpus.contains("gfx1010") => Some(("MIOPEN_RNNWRW_REDUCTION", "0")),
            _ => None,
        }
    }
}
