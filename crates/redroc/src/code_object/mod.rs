//! Compiled GPU code, checked here before HIP sees it.
//!
//! A *code object* is an ELF file with the machine code of some kernels for one architecture. `rtc` makes them, and
//! `hip` loads them. Every [`CodeObject`] has passed the checks in [`metadata`].
//!
//! | Module | Gets a code object from |
//! | --- | --- |
//! | [`bundle`], [`container`] | a file that holds code objects for several architectures |
//! | [`bitcode`], [`comgr`], [`defences`] | LLVM bitcode, which ROCm's compiler library compiles |
//! | [`twins`] | the code object of another processor that has the same machine code |

pub(crate) mod bitcode;
pub(crate) mod bundle;
mod comgr;
mod container;
pub(crate) mod defences;
mod metadata;
#[cfg(test)]
mod tests;
pub(crate) mod twins;

use std::fmt;
use std::sync::Arc;

pub(crate) use metadata::{Metadata, Parameter, ParameterKind};

use crate::{Arch, Error, ErrorKind, Result};

/// Machine code for one GPU architecture, as the run-time compiler made it. Clones share the code.
///
/// Load it with [`HipContext::load_module`](crate::hip::HipContext::load_module).
#[derive(Clone)]
pub struct CodeObject {
    pub(crate) bytes: Arc<[u8]>,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) log: String,
    /// Name expressions (C++ names such as `axpy<float>`), each with the mangled symbol that it stands for.
    pub(crate) names: Vec<(String, String)>,
    pub(crate) cached: bool,
    pub(crate) packed: bool,
    /// False if the same compilation might give other code later, so that no pack may keep this.
    #[allow(dead_code, reason = "only `rtc` reads it")]
    pub(crate) may_be_kept: bool,
}

impl CodeObject {
    /// Checks an ELF file, and copies it. The result has no log and no name expressions.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let metadata = Arc::new(Metadata::read(bytes)?);
        Ok(Self {
            bytes: bytes.into(),
            metadata,
            log: String::new(),
            names: Vec::new(),
            cached: false,
            packed: false,
            may_be_kept: true,
        })
    }

    /// The size of the exported symbol with this name, if there is one.
    pub(crate) fn symbol_bytes(&self, name: &[u8]) -> Option<u64> {
        metadata::symbol_bytes(&self.bytes, name)
    }

    /// The ELF file, to save or to hand to other tools.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The architecture that the code was built for. Only code from before ROCm 4 does not say.
    pub fn arch(&self) -> Option<&Arch> {
        self.metadata.arch.as_ref()
    }

    /// The symbols of the code's kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.metadata.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// The symbol that a name expression, given to the compiler, stands for.
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        self.names.iter().find(|(known, _)| known == expression).map(|(_, symbol)| symbol.as_str())
    }

    /// The compiler's warnings.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Whether the code came from the disk cache.
    pub fn was_cached(&self) -> bool {
        self.cached
    }

    /// Whether the code came from a kernel pack. It then has no log.
    pub fn was_packed(&self) -> bool {
        self.packed
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<&str> = self.kernel_names().collect();
        f.debug_struct("CodeObject").field("arch", &self.arch()).field("kernels", &kernels).finish_non_exhaustive()
    }
}

/// The error for a code object or a bundle that fails a check.
fn damaged(reason: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidCode, format!("the code object is truncated or damaged: {reason}"))
}
