//! What the environment asks of the emulator. `cargo redroc`'s options arrive this way.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use crate::check::Suppressions;

const CHECK: &str = "REDROC_EMU_CHECK";
const DEFAULT_TIME_LIMIT: f64 = 600.0;

#[derive(Default)]
pub struct Settings {
    pub check: bool,
    pub suppressions: Suppressions,
    pub print_stats: bool,
    pub stats_file: Option<PathBuf>,
    /// A file that gets the opcodes that have run.
    pub coverage_file: Option<PathBuf>,
    pub time_limit: Option<Duration>,
    /// The longest random wait before a kernel or a copy, in microseconds.
    pub delay: u64,
    /// Only kernels whose symbols start with this are run. It shows whether a test notices.
    pub only_kernels: Option<String>,
    /// Why the rest are mere defaults.
    pub error: Option<String>,
}

pub static SETTINGS: LazyLock<Settings> =
    LazyLock::new(|| read().unwrap_or_else(|error| Settings { error: Some(error), ..Settings::default() }));

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn parsed<T: FromStr>(name: &str) -> Result<Option<T>, String> {
    let parse = |value: PathBuf| {
        value.to_str().and_then(|text| text.parse().ok()).ok_or(format!("{name} cannot be `{}`", value.display()))
    };
    path(name).map(parse).transpose()
}

fn flag(name: &str) -> Result<bool, String> {
    parsed::<u8>(name).map(|value| value.is_some_and(|value| value != 0))
}

/// For use before the program has started, when it could still change the other settings.
pub fn wants_checker() -> bool {
    flag(CHECK) == Ok(true)
}

fn read() -> Result<Settings, String> {
    let seconds = parsed("REDROC_EMU_TIME_LIMIT")?.unwrap_or(DEFAULT_TIME_LIMIT);
    let limit =
        Duration::try_from_secs_f64(seconds).map_err(|_| format!("REDROC_EMU_TIME_LIMIT cannot be `{seconds}`"))?;
    let check = flag(CHECK)?;
    Ok(Settings {
        check,
        suppressions: if check { Suppressions::new(path("REDROC_EMU_SUPPRESSIONS"))? } else { Suppressions::default() },
        print_stats: flag("REDROC_EMU_STATS")?,
        stats_file: path("REDROC_EMU_STATS_FILE"),
        coverage_file: path("REDROC_EMU_COVERAGE_FILE"),
        time_limit: Some(limit).filter(|limit| !limit.is_zero()),
        delay: parsed("REDROC_EMU_DELAY_US")?.unwrap_or(0),
        only_kernels: parsed("REDROC_EMU_ONLY_KERNELS")?,
        error: None,
    })
}
