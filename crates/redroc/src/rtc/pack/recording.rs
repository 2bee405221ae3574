//! Collects the kernels that a process uses, whether they are compiled, cached or from another pack.
//!
//! A program starts a recording itself, or `cargo redroc pack` starts one by naming a folder in a variable. Each new
//! kernel is then also written to that folder at once, as a pack of its own, and the command merges those. So several
//! processes may record together, and nothing has to happen at exit. The variable never makes a process load code.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::key::name_of;
use super::{HipRelease, Key, MAX_BYTES, Pack, PackedKernel, Slot, io_error};
use crate::hip::lock::{Mutex, Rank};
use crate::rtc::Compiler;
use crate::rtc::job::Job;
use crate::rtc::storage::{hexadecimal, replace_file};
use crate::{CodeObject, Result};

/// How many of the kernels that are left out get a note. The first few are enough to act on.
const MAX_NOTES: usize = 100;

static RECORDING: Mutex<Option<Recording>> = Mutex::new(Rank::Recording, None);

/// The kernels that this process has used since [`Recording::start`].
///
/// ```
/// use redroc::rtc::Recording;
///
/// Recording::start();
/// redroc::rtc::compile("__global__ void nothing() {}")?;
/// let pack = Recording::so_far().pack;
/// assert!(pack.kernels().any(|kernel| kernel.name().contains("nothing")));
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recording {
    /// The kernels, up to 1 GiB.
    pub pack: Pack,
    /// A note on each kernel that could not be packed, up to 100. Such a kernel will still need hipRTC. The usual
    /// reason is source that includes a file from disk, whose changes a pack could not notice.
    pub left_out: BTreeSet<String>,
}

impl Recording {
    /// The variable that names the folder of `cargo redroc pack`. That gets `.pack` files, and a `.txt` file for each
    /// note. The command and the program may be of different releases, so this must not change.
    #[doc(hidden)]
    pub const __FOLDER_VARIABLE: &str = "REDROC_RECORDING_FOLDER";

    /// Records from now until the process ends. A second call changes nothing.
    ///
    /// Call it before any work on a GPU: the crates above this one compile a kernel once, and then keep it loaded.
    pub fn start() {
        RECORDING.lock().get_or_insert_default();
    }

    /// What has been recorded, which is nothing before [`start`](Self::start). Deferred work has not asked for its
    /// kernels yet, so synchronise first.
    pub fn so_far() -> Self {
        RECORDING.lock().clone().unwrap_or_default()
    }

    /// Adds a kernel, or a note if it has an obstacle or would take the pack over `limit` bytes. It returns the
    /// extension and the contents of a file for what was added, unless that was nothing.
    pub(super) fn add(
        &mut self,
        kernel: &Arc<PackedKernel>,
        obstacle: Option<&str>,
        limit: usize,
    ) -> Option<(&'static str, Vec<u8>)> {
        if self.pack.kernels.contains_key(&kernel.slot) {
            return None;
        }
        if obstacle.is_none() && self.pack.add_within([kernel], limit).is_ok() {
            let mut alone = Pack::new();
            alone.add_within([kernel], limit).expect("it fits beside others");
            return Some(("pack", alone.to_bytes()));
        }

        let note = format!("{kernel:?} is left out, since {}", obstacle.unwrap_or("the pack is full"));
        let is_noted = self.left_out.len() < MAX_NOTES && self.left_out.insert(note.clone());
        is_noted.then(|| ("txt", note.into_bytes()))
    }
}

fn commands_folder() -> Option<PathBuf> {
    std::env::var_os(Recording::__FOLDER_VARIABLE).filter(|name| !name.is_empty()).map(PathBuf::from)
}

fn is_recording() -> bool {
    commands_folder().is_some() || RECORDING.lock().is_some()
}

/// Records what hipRTC has made of a job, now or earlier, if the process is recording.
pub(in crate::rtc) fn record(settings: &Compiler, job: &Job, code: &CodeObject) -> Result<()> {
    if !is_recording() {
        return Ok(());
    }
    let kernel = PackedKernel {
        slot: Slot { key: Key::of(settings, job), hip: HipRelease::in_use()?, arch: job.arch.clone() },
        name: name_of(job),
        code: code.as_bytes().to_vec(),
        symbols: code.names.iter().map(|(_, symbol)| symbol.clone()).collect(),
    };
    keep(&Arc::new(kernel), obstacle_to_packing(job, code))
}

/// Records a kernel from an installed pack, if the process is recording. It keeps its own architecture and release.
pub(in crate::rtc) fn record_packed(kernel: &Arc<PackedKernel>) -> Result<()> {
    if is_recording() { keep(kernel, None) } else { Ok(()) }
}

fn keep(kernel: &Arc<PackedKernel>, obstacle: Option<&str>) -> Result<()> {
    let added = RECORDING.lock().get_or_insert_default().add(kernel, obstacle, MAX_BYTES);
    let Some((folder, (extension, contents))) = commands_folder().zip(added) else { return Ok(()) };
    let path = folder.join(hexadecimal(&Sha256::digest(&contents))).with_extension(extension);
    replace_file(&path, &contents)
        .map_err(|error| io_error(error).prefixed(format_args!("cannot record a kernel in {}", folder.display())))
}

/// Why the job's key does not stand for its code, if that is so.
fn obstacle_to_packing(job: &Job, code: &CodeObject) -> Option<&'static str> {
    if job.may_read_files() {
        Some("it may read a file from disk; supply its headers with `Compiler::header`")
    } else if !code.may_be_kept {
        Some("it may have read a header through CPATH, or was compiled without all of redroc's defences")
    } else {
        None
    }
}
