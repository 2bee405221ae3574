//! Lets the user skip the checks that only predict that this machine's ROCm will fail.
//!
//! Such a check goes by file names, version numbers or tables of GPUs, so a patched or future ROCm can prove it wrong.
//! Each one ends in [`refuse`]. A check that memory safety rests on must not.

use redroc_common::{SKIP_CHECKS_VARIABLE, skips_checks};

use crate::{Error, ErrorKind, Result};

/// Fails with this message and the way to skip the check, unless the user has asked to skip it.
pub(crate) fn refuse(kind: ErrorKind, message: impl std::fmt::Display) -> Result<()> {
    if skips_checks() {
        return Ok(());
    }
    Err(Error::new(kind, format!("{message}. {SKIP_CHECKS_VARIABLE}=1 skips this check")))
}
