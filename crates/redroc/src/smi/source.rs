//! What the wrappers of AMD's two GPU monitoring libraries, AMD SMI and ROCm SMI, have in common.
//!
//! The [`amd`](super::amd) and [`rocm`](super::rocm) modules each start a library, and implement [`MetricSource`] for
//! its GPUs. [`Gpu`](super::Gpu) reads the metrics through that trait. The functions here are the steps that both
//! modules share: telling a missing metric from a failure, and reading a list of unknown length.

use parking_lot::{Mutex, MutexGuard};

use super::{Clock, Process, Sensor};
use crate::{Error, ErrorKind, Result};

/// The advice in an error that a missing driver may cause.
pub(super) const NO_DRIVER: &str = "check that the amdgpu driver is loaded, and lists the GPU under /sys/class/kfd";
/// The advice in an error for a lack of permission.
pub(super) const NO_PERMISSION: &str = "this user may need to join the `render` and `video` groups";

/// A metric's value, or `None` if the card lacks the metric.
pub(super) type Reading<T> = Result<Option<T>>;

/// A GPU that a library has found.
pub(super) struct FoundGpu {
    /// The PCI address as both libraries pack it, which `gpu.rs` decodes.
    pub pci_id: u64,
    pub source: Box<dyn MetricSource>,
}

/// One GPU in a library that has started. Every method must be called under [`lock_libraries`].
pub(super) trait MetricSource: Send + Sync {
    fn name(&self) -> Reading<String>;
    fn memory_total_bytes(&self) -> Reading<u64>;
    fn memory_used_bytes(&self) -> Reading<u64>;
    fn load_percent(&self) -> Reading<u32>;
    fn memory_load_percent(&self) -> Reading<u32>;
    fn temperature_celsius(&self, sensor: Sensor) -> Reading<f64>;
    fn power_watts(&self) -> Reading<f64>;
    fn power_limit_microwatts(&self) -> Reading<u64>;
    fn clock_hertz(&self, clock: Clock) -> Reading<u64>;
    fn fan_rpm(&self) -> Reading<i64>;
    /// How hard the fan is driven, on a scale from 0 to [`fan_full_drive`](Self::fan_full_drive).
    fn fan_drive(&self) -> Reading<i64>;
    fn fan_full_drive(&self) -> Reading<u64>;
    fn processes(&self) -> Reading<Vec<Process>>;
}

/// Makes this thread the only one in either library. Both keep state that they do not guard themselves.
pub(super) fn lock_libraries() -> MutexGuard<'static, ()> {
    static LIBRARIES: Mutex<()> = Mutex::new(());
    LIBRARIES.lock()
}

/// Turns an `Unsupported` error, which means that this card or this release lacks the metric, into `None`.
pub(super) fn optional<T>(result: Result<T>) -> Reading<T> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        Err(error) => Err(error),
    }
}

/// Like [`optional`], for a call that also reports a missing metric with the status `missing`.
pub(super) fn optional_or_status<T>(result: Result<T>, missing: impl TryInto<i32>) -> Reading<T> {
    if failed_with(&result, missing) { Ok(None) } else { optional(result) }
}

/// Whether `result` is the failure of a call that returned `status`, in whichever integer type the bindings have.
fn failed_with<T>(result: &Result<T>, status: impl TryInto<i32>) -> bool {
    let Err(error) = result else { return false };
    let Ok(status) = status.try_into() else { return false };
    error.status() == Some(status)
}

/// The present frequency of a clock that has `level_count` levels (frequencies at which it can run), and is at the
/// level `current`. A clock that is off reports a `current` beyond its levels, and has no frequency.
pub(super) fn current_frequency(frequencies: &[u64], level_count: u32, current: u32) -> Option<u64> {
    if current < level_count { frequencies.get(current as usize).copied() } else { None }
}

/// Reads a list that may grow at any time, with ever larger buffers until one is enough.
///
/// `fill` gets a buffer and a pointer to its length. It must either write the list and its length, or fail with the
/// status `too_short`.
pub(super) fn read_list<T: Clone + Default>(
    too_short: impl TryInto<i32> + Copy,
    mut fill: impl FnMut(*mut T, *mut u32) -> Result<()>,
) -> Result<Vec<T>> {
    /// An arbitrary first guess. Each retry has four times the room.
    const FIRST_CAPACITY: u32 = 64;
    /// Linux has no more process ids than this, its `PID_MAX_LIMIT`.
    const MAX_CAPACITY: u32 = 1 << 22;

    let mut capacity = FIRST_CAPACITY;
    loop {
        let mut items = vec![T::default(); capacity as usize];
        let mut length = capacity;
        let outcome = fill(items.as_mut_ptr(), &raw mut length);
        if failed_with(&outcome, too_short) && capacity < MAX_CAPACITY {
            capacity *= 4;
            continue;
        }

        outcome?;
        items.truncate(length as usize);
        return Ok(items);
    }
}

/// Returns the GPUs that a newly started library has `found`. If it found none or failed, this calls `shut_down`, so
/// that the next start looks for GPUs again.
pub(super) fn gpus_or_shut_down(
    found: Result<Vec<FoundGpu>>,
    shut_down: impl FnOnce() -> Result<()>,
) -> Result<Vec<FoundGpu>> {
    let error = match found {
        Ok(gpus) if !gpus.is_empty() => return Ok(gpus),
        Ok(_) => Error::new(ErrorKind::Unavailable, format!("it sees no GPU: {NO_DRIVER}")),
        Err(error) => error,
    };
    // The first failure is the one to report.
    let _ = shut_down();
    Err(error)
}
