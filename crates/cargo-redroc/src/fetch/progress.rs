//! Works on several of ROCm's packages at once, and shows how far that has come: a bar on a terminal, and a few lines
//! elsewhere.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use super::package::Package;

/// The progress of one activity, in bytes of packages.
struct Progress {
    bar: ProgressBar,
    total: u64,
    /// Without a terminal, a line is printed for each quarter of the total.
    quarters_shown: AtomicU64,
}

impl Progress {
    fn new(activity: &str, packages: &[&Package]) -> Result<Self> {
        let total = packages.iter().map(|package| package.size).fold(0, u64::saturating_add);
        eprintln!("redroc: {activity} {} packages, {}", packages.len(), DecimalBytes(total));
        let style = ProgressStyle::with_template("  {wide_bar} {decimal_bytes} of {decimal_total_bytes}")?;
        Ok(Self { bar: ProgressBar::new(total).with_style(style), total, quarters_shown: AtomicU64::new(0) })
    }

    fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
        let done = self.bar.position();
        let quarters = done.saturating_mul(4) / self.total.max(1);
        if self.bar.is_hidden() && self.quarters_shown.fetch_max(quarters, Ordering::Relaxed) < quarters {
            eprintln!("  {} of {}", DecimalBytes(done), DecimalBytes(self.total));
        }
    }
}

/// Does the work for each package, on several threads. The work may report how many bytes of its package are done.
///
/// After a failure no further package is begun, and the first error is returned.
pub fn for_each(
    activity: &str,
    packages: &[&Package],
    threads: usize,
    work: impl Fn(&Package, &dyn Fn(u64)) -> Result<()> + Sync,
) -> Result<()> {
    let progress = Progress::new(activity, packages)?;
    // The largest go first, so that no thread is left with one of them at the end.
    let mut by_size = packages.to_vec();
    by_size.sort_by_key(|package| Reverse(package.size));
    // Holds the packages that are left, or else the first error.
    let queue = Mutex::new(Ok(by_size.into_iter()));
    let lock_queue = || queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let next_package = || lock_queue().as_mut().ok()?.next();

    let worker = || {
        while let Some(package) = next_package() {
            // A download that starts over reports bytes that were counted before.
            let counted = Cell::new(0);
            let report = |done: u64| progress.advance(done.saturating_sub(counted.replace(done.max(counted.get()))));
            match work(package, &report) {
                Ok(()) => report(package.size),
                Err(error) => {
                    let mut queue = lock_queue();
                    if queue.is_ok() {
                        *queue = Err(error);
                    }
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(worker);
        }
    });
    queue.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()).map(drop)
}
