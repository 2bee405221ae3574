//! Lets a caller learn which operation met an index out of range.
//!
//! A kernel normally reports that through its stream's one status word, which cannot say whose kernel it was. While a
//! [`ReportWord`] lives, the kernels that its thread launches write to the caller's own word instead.
//!
//! Internal: only `redroc-fusion` uses this module, which is outside the compatibility promise.

use std::cell::Cell;
use std::marker::PhantomData;

use redroc::hip::DeviceAddress;

use crate::kernel::Fault;

thread_local! {
    static WORD: Cell<Option<DeviceAddress>> = const { Cell::new(None) };
    /// The message of the latest launch that could report.
    static MESSAGE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Watches, and perhaps redirects, this thread's kernels that check indices. A thread may have one at a time.
#[derive(Debug)]
pub struct ReportWord(PhantomData<*const ()>);

impl ReportWord {
    /// From now on, a kernel that meets a bad index sets the `u32` at `word` to 1. With no word it reports as usual.
    ///
    /// # Safety
    ///
    /// The GPU must be able to write the word until those kernels have run.
    pub unsafe fn new(word: Option<DeviceAddress>) -> Self {
        WORD.set(word);
        MESSAGE.set(None);
        Self(PhantomData)
    }

    /// What a report would mean, if a kernel that can make one has been launched.
    pub fn message(&self) -> Option<&'static str> {
        MESSAGE.get()
    }
}

impl Drop for ReportWord {
    fn drop(&mut self) {
        WORD.set(None);
    }
}

/// Notes that a kernel which can report `fault` is being launched. Gives its `Report` argument if that is redirected.
pub(crate) fn redirected(fault: &'static Fault) -> Option<[u64; 2]> {
    MESSAGE.set(Some(fault.message()));
    WORD.get().map(|word| [word.0 as u64, 1])
}
