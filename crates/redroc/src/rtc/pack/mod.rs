//! Kernel packs: compiled kernels that are shipped with a program, so that it needs no compiler.
//!
//! A [`Pack`] is a set of [`PackedKernel`]s, and is only data until it is installed.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`key`] | Identifies a compilation's input, in the same way on every machine |
//! | [`recording`] | Collects what the process compiles |
//! | [`format`] | Turns a pack into bytes, and back |
//! | [`installed`] | Serves compilations from the installed packs, and explains a miss |

mod format;
pub(super) mod installed;
mod key;
pub(super) mod recording;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use key::Key;
pub use recording::Recording;

use super::storage::replace_file;
use crate::{Arch, Error, ErrorKind, Result};

/// The most bytes of a pack, an arbitrary 1 GiB. It also bounds a recording, and the installed packs together.
const MAX_BYTES: usize = 1 << 30;

/// Compiled kernels for any number of GPUs, to ship with a program. With a pack that has all its kernels, a program
/// compiles nothing and needs no hipRTC.
///
/// `cargo redroc pack` records one on emulated GPUs, and [`Recording`] does so from inside a program. The manual's
/// `deployment.md` says what a recording must exercise.
///
/// ```no_run
/// use redroc::rtc::Pack;
///
/// // Or `Pack::from_bytes(include_bytes!("kernels.pack"))`.
/// let pack = Pack::read("kernels.pack")?;
/// // SAFETY: our own build recorded this file, and only we can write to it.
/// unsafe { pack.install() }?;
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Pack {
    /// Ordered, so that the same kernels always give the same bytes.
    kernels: BTreeMap<Slot, Arc<PackedKernel>>,
    /// The kernels' size in a file.
    kernel_bytes: usize,
}

/// What a pack has at most one kernel for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    key: Key,
    hip: HipRelease,
    arch: Arch,
}

/// The release of HIP whose compiler made some code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HipRelease {
    major: u32,
    minor: u32,
}

impl HipRelease {
    fn in_use() -> Result<Self> {
        let version = crate::hip::version()?;
        Ok(Self { major: version.major, minor: version.minor })
    }

    /// Whether this release's code may be given to `runtime`. The device library in the code talks to HIP through an
    /// interface that a major release may change, and a minor release may bring a new version of code objects.
    fn runs_under(self, runtime: Self) -> bool {
        self.major == runtime.major && self.minor <= runtime.minor
    }
}

impl fmt::Display for HipRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HIP {}.{}", self.major, self.minor)
    }
}

/// The result of one compilation, in a [`Pack`].
pub struct PackedKernel {
    slot: Slot,
    name: String,
    code: Vec<u8>,
    /// The symbol of each name expression.
    symbols: Vec<String>,
}

impl PackedKernel {
    /// A description for people, such as `sum<float> in sum.hip`. Its form may change.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The architecture that it was compiled for.
    pub fn arch(&self) -> &Arch {
        &self.slot.arch
    }
}

impl fmt::Debug for PackedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` for {} under {}", self.name, self.slot.arch, self.slot.hip)
    }
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.kernels()).finish()
    }
}

impl Pack {
    /// A pack with no kernels.
    pub const fn new() -> Self {
        Self { kernels: BTreeMap::new(), kernel_bytes: 0 }
    }

    /// Checks and copies a pack, such as one from `include_bytes!`.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidCode`] if the bytes are no pack, or are truncated or damaged.
    /// - [`ErrorKind::Unsupported`] if a later redroc wrote them in a newer format, or they are over 1 GiB.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        format::decode(bytes)
    }

    /// Reads a pack from a file.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Io`] if the file cannot be read, and otherwise as for [`from_bytes`](Self::from_bytes).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let len = regular_file_len(path).map_err(io_error)?;
            if len > MAX_BYTES as u64 {
                return Err(too_large());
            }
            Self::from_bytes(&fs::read(path).map_err(io_error)?)
        };
        read().map_err(|error| error.prefixed(format_args!("cannot read {}", path.display())))
    }

    /// The pack as a file holds it. Every later redroc reads these bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(self)
    }

    /// Creates or replaces a file. After a failure, an earlier file is as it was.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Io`] if the file cannot be written, or the path names something else, such as a folder.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let written = match regular_file_len(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => replace_file(path, &self.to_bytes()),
        };
        written.map_err(|error| io_error(error).prefixed(format_args!("cannot write {}", path.display())))
    }

    /// The kernels, for all GPUs.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = &PackedKernel> {
        self.kernels.values().map(Arc::as_ref)
    }

    /// Adds the kernels of another pack that this one lacks.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] if the pack would grow beyond 1 GiB. It is then unchanged.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.add_within(other.kernels.values(), MAX_BYTES)
    }

    /// Has every later [`compile`](super::Compiler::compile) of this process look in this pack first, beside any that
    /// were installed before.
    ///
    /// A kernel is served if its source, headers and options are the same as when it was recorded, its architecture
    /// [runs on](Arch::runs_on) the target, and HIP has the same major version and no lower minor version. Anything
    /// else is compiled as usual, or without hipRTC is an error that names the kernel.
    ///
    /// # Safety
    ///
    /// redroc must have recorded the kernels, and nobody may have altered them. Safe functions will load and run this
    /// machine code as if they had compiled it. A pack's checksum finds damage, but not forgery.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] if the installed packs would exceed 1 GiB together, and [`ErrorKind::Unavailable`]
    /// [after a fork](crate::hip#common-errors).
    pub unsafe fn install(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { installed::add(self) }
    }

    /// Adds those of the kernels that are new, or none if the pack's file would then exceed `limit` bytes.
    fn add_within<'a>(&mut self, kernels: impl IntoIterator<Item = &'a Arc<PackedKernel>>, limit: usize) -> Result<()> {
        let new_kernels = kernels.into_iter().filter(|kernel| !self.kernels.contains_key(&kernel.slot));
        let added: BTreeMap<_, _> = new_kernels.map(|kernel| (kernel.slot.clone(), kernel.clone())).collect();
        let added_bytes: usize = added.values().map(|kernel| format::encoded_len(kernel)).sum();
        if format::HEADER_BYTES + self.kernel_bytes + added_bytes > limit {
            return Err(too_large());
        }
        self.kernel_bytes += added_bytes;
        self.kernels.extend(added);
        Ok(())
    }
}

/// Refuses a device or a pipe too: reading one might never end, and a rename would replace it.
fn regular_file_len(path: &Path) -> io::Result<u64> {
    let metadata = path.metadata()?;
    if metadata.is_file() { Ok(metadata.len()) } else { Err(io::Error::other("it is not a regular file")) }
}

fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

fn too_large() -> Error {
    Error::new(ErrorKind::Unsupported, "a kernel pack holds at most 1 GiB")
}
