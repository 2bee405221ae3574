//! Shows how far the download and unpacking of ROCm's packages have come: a bar on a terminal, and a few lines
//! elsewhere.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use super::apt::Package;

/// The progress of one activity, in bytes of packages.
struct Progress {
    bar: ProgressBar,
    total: u64,
    /// Without a terminal, a line is printed for each quarter of the total.
    quarters_shown: u64,
}

impl Progress {
    fn new(activity: &str, packages: &[&Package]) -> Result<Self> {
        let total = packages.iter().map(|package| package.size).sum();
        eprintln!("redroc: {activity} {} packages, {}", packages.len(), DecimalBytes(total));
        let style = ProgressStyle::with_template("  {wide_bar} {decimal_bytes} of {decimal_total_bytes}")?;
        Ok(Self { bar: ProgressBar::new(total).with_style(style), total, quarters_shown: 0 })
    }

    fn show(&mut self, done: u64) {
        self.bar.set_position(done);
        let quarters = 4 * done / self.total.max(1);
        if self.bar.is_hidden() && quarters > self.quarters_shown {
            self.quarters_shown = quarters;
            eprintln!("  {} of {}", DecimalBytes(done), DecimalBytes(self.total));
        }
    }
}

/// Runs a download while watching the folder that it fills.
pub fn download(packages: &[&Package], folder: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut progress = Progress::new("downloading", packages)?;
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let files = packages.iter().filter_map(|package| folder.join(&package.file).metadata().ok());
                progress.show(files.map(|file| file.len()).sum());
            }
        });
        // Dropping the sender, when the work returns or panics, ends the watching thread.
        let _running = running;
        work()
    })
}

/// Does the work for each package in turn.
pub fn unpack(packages: &[&Package], work: impl Fn(&Package) -> Result<()>) -> Result<()> {
    let mut progress = Progress::new("unpacking", packages)?;
    let mut done = 0;
    for package in packages {
        work(package)?;
        done += package.size;
        progress.show(done);
    }
    Ok(())
}
