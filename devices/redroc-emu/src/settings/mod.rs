//! The emulator's settings, read once from the `REDROC_EMU_*` variables.
//!
//! `cargo redroc` passes its options on in these variables. The list of GPUs, `REDROC_EMU_GPUS`, is read by
//! [`agent`](crate::agent).

mod pattern;
mod suppressions;

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

pub use suppressions::{FindingKind, Suppressions};

const CHECK_VARIABLE: &str = "REDROC_EMU_CHECK";
/// A margin, not derived. It must let a slow kernel finish on the emulator, and still end an endless one.
const DEFAULT_TIME_LIMIT_SECONDS: f64 = 600.0;

#[derive(Default)]
pub struct Settings {
    /// Whether the checker is on (`--check`), which reports overruns, races, uninitialised memory and leaks.
    pub check: bool,
    /// The checker's findings that are not to be reported. Kernels whose races are among them are not scattered.
    pub suppressions: Suppressions,
    /// The seed of the schedule that lets a workgroup's waves run far apart (`--scatter`).
    pub scatter_seed: Option<u64>,
    /// Whether each kernel's cost is printed at exit.
    pub print_stats: bool,
    /// A file to which each kernel's cost is appended at exit.
    pub stats_file: Option<PathBuf>,
    /// How long a kernel may run before it is stopped.
    pub time_limit: Option<Duration>,
    /// Each GPU's memory, if it is not the usual size.
    pub gpu_memory_bytes: Option<u64>,
    /// The longest random wait before a kernel or a copy, in microseconds.
    pub max_delay_us: u64,
    /// If set, prefixes with commas between. A kernel whose symbol starts with none of them is skipped, which shows
    /// whether a test needs it.
    pub only_kernels: Option<String>,
    /// Why the variables could not be read. The other fields are then defaults, and `hsa_init` fails with this.
    pub error: Option<String>,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    Settings::from_env().unwrap_or_else(|error| Settings { error: Some(error), ..Default::default() })
});

impl Settings {
    pub fn wants_stats(&self) -> bool {
        self.print_stats || self.stats_file.is_some()
    }

    fn from_env() -> Result<Self, String> {
        let time_limit = time_limit()?;
        let check = flag_var(CHECK_VARIABLE)?;
        let scatter_seed = parsed_var("REDROC_EMU_SCATTER")?;
        let suppressions = if check || scatter_seed.is_some() {
            Suppressions::new(path_var("REDROC_EMU_SUPPRESSIONS"))?
        } else {
            Suppressions::default()
        };

        Ok(Self {
            check,
            suppressions,
            scatter_seed,
            print_stats: flag_var("REDROC_EMU_STATS")?,
            stats_file: path_var("REDROC_EMU_STATS_FILE"),
            time_limit,
            gpu_memory_bytes: parsed_var("REDROC_EMU_MEMORY")?,
            max_delay_us: parsed_var("REDROC_EMU_DELAY_US")?.unwrap_or(0),
            only_kernels: parsed_var("REDROC_EMU_ONLY_KERNELS")?,
            error: None,
        })
    }
}

/// Whether the checker is asked for, without reading [`SETTINGS`].
///
/// This is for code that runs before `main`. Reading `SETTINGS` there would fix every setting before the program has
/// had a chance to set the variables itself.
pub fn wants_checker() -> bool {
    flag_var(CHECK_VARIABLE) == Ok(true)
}

/// The limit on a kernel's time. Zero seconds stands for no limit.
fn time_limit() -> Result<Option<Duration>, String> {
    let seconds = parsed_var("REDROC_EMU_TIME_LIMIT")?.unwrap_or(DEFAULT_TIME_LIMIT_SECONDS);
    match Duration::try_from_secs_f64(seconds) {
        Ok(Duration::ZERO) => Ok(None),
        Ok(limit) => Ok(Some(limit)),
        Err(_) => Err(format!("REDROC_EMU_TIME_LIMIT cannot be `{seconds}`")),
    }
}

/// A variable's value. Empty counts as unset.
fn path_var(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn parsed_var<T: FromStr>(name: &str) -> Result<Option<T>, String> {
    let Some(value) = path_var(name) else { return Ok(None) };
    match value.to_str().map(str::parse) {
        Some(Ok(parsed)) => Ok(Some(parsed)),
        _ => Err(format!("{name} cannot be `{}`", value.display())),
    }
}

/// Whether a variable is set to a number other than zero.
fn flag_var(name: &str) -> Result<bool, String> {
    Ok(parsed_var::<u8>(name)?.is_some_and(|value| value != 0))
}
