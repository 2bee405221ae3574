//! Lets a sweep (a test that runs many cases in a loop) go on after a case fails, so that one run lists every failure.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use redroc_tests::awkward::Format;

use super::number::Wide;

/// The range and precision of `f32`, `f64`, or the parts of a complex number.
pub fn format_of<T: Wide>() -> Format {
    // A complex number has the alignment of one part, so this tells the precision of either kind.
    if align_of::<T>() == 4 { Format::F32 } else { Format::F64 }
}

/// The cases that have failed. If there are any, the test fails when this is dropped.
#[derive(Default)]
pub struct Findings {
    failed: Vec<String>,
}

impl Findings {
    /// Runs one case, and records its panic under `name`.
    pub fn case(&mut self, name: impl Display, check: impl FnOnce()) {
        let outcome = catch_unwind(AssertUnwindSafe(check));
        if let Err(panic) = outcome {
            // A panic's payload is a `String` if its message was formatted, and otherwise a `&str`.
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(panic.downcast_ref::<&str>().copied());
            self.failed.push(format!("case {name}: {}", message.unwrap_or_default()));
        }
    }
}

impl Drop for Findings {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(self.failed.is_empty(), "{} cases failed:\n{}", self.failed.len(), self.failed.join("\n"));
        }
    }
}
