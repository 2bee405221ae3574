//! What the two libraries have in common.

use parking_lot::{Mutex, MutexGuard};

use super::{Clock, Process, Sensor};
use crate::{Error, ErrorKind, Result};

/// A value, or `None` if the card lacks it.
pub(super) type Reading<T> = Result<Option<T>>;

/// A library's GPUs, each with its packed PCI address.
pub(super) type Found = Vec<(u64, Box<dyn Source>)>;

/// One GPU in a library that has started. Every method is called under [`lock`].
pub(super) trait Source: Send + Sync {
    fn name(&self) -> Reading<String>;
    fn memory_total(&self) -> Reading<u64>;
    fn memory_used(&self) -> Reading<u64>;
    fn load(&self) -> Reading<u32>;
    fn memory_load(&self) -> Reading<u32>;
    fn celsius(&self, sensor: Sensor) -> Reading<f64>;
    fn watts(&self) -> Reading<f64>;
    fn limit_microwatts(&self) -> Reading<u64>;
    fn hertz(&self, clock: Clock) -> Reading<u64>;
    fn fan_rpm(&self) -> Reading<i64>;
    fn fan_drive(&self) -> Reading<i64>;
    fn fan_full_drive(&self) -> Reading<u64>;
    fn processes(&self) -> Reading<Vec<Process>>;
}

/// Makes this thread the only one in either library. Both keep state that they do not guard.
pub(super) fn lock() -> MutexGuard<'static, ()> {
    static LIBRARIES: Mutex<()> = Mutex::new(());
    LIBRARIES.lock()
}

/// Turns "this card or this release cannot tell" into `None`.
pub(super) fn optional<T>(result: Result<T>) -> Reading<T> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::Unsupported { Ok(None) } else { Err(error) })
}

/// Like [`optional`], for a call that also has this status for a figure that the card lacks.
pub(super) fn optional_or<T>(result: Result<T>, lacking: impl TryInto<i32>) -> Reading<T> {
    if failed_with(&result, lacking) { Ok(None) } else { optional(result) }
}

fn failed_with<T>(result: &Result<T>, status: impl TryInto<i32>) -> bool {
    result.as_ref().is_err_and(|error| error.status().is_some_and(|code| status.try_into().ok() == Some(code)))
}

/// The frequency of the level that a clock is at. One that is off is at no level.
pub(super) fn current_level(levels: &[u64], count: u32, current: u32) -> Option<u64> {
    levels.get(current as usize).copied().filter(|_| current < count)
}

/// Reads a list that may grow at any time. `fill` gets a buffer and its length, and either writes the
/// list's length there or fails with the status `too_short`.
pub(super) fn list<T: Clone + Default>(
    too_short: impl TryInto<i32> + Copy,
    mut fill: impl FnMut(*mut T, *mut u32) -> Result<()>,
) -> Result<Vec<T>> {
    /// Linux has no more process ids than this.
    const LONGEST: u32 = 1 << 22;
    let mut room = 64;
    loop {
        let mut items = vec![T::default(); room as usize];
        let mut length = room;
        let filled = fill(items.as_mut_ptr(), &raw mut length);
        if room >= LONGEST || !failed_with(&filled, too_short) {
            items.truncate(length as usize);
            return filled.map(|()| items);
        }
        room *= 4;
    }
}

/// Keeps a started library's GPUs. If there are none, stops it, so that the next start looks again.
pub(super) fn keep(found: Result<Found>, stop: impl FnOnce() -> Result<()>) -> Result<Found> {
    let none = || Error::new(ErrorKind::Unavailable, format!("it sees no GPU: {NO_DRIVER}"));
    found.and_then(|found| if found.is_empty() { Err(none()) } else { Ok(found) }).inspect_err(|_| drop(stop()))
}

pub(super) const NO_DRIVER: &str = "check that the amdgpu driver is loaded, and lists the GPU under /sys/class/kfd";
pub(super) const NO_PERMISSION: &str = "this user may need to join the `render` and `video` groups";
