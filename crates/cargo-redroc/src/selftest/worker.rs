//! The child process in which `cargo redroc selftest` runs a group of checks.
//!
//! A worker is the same command line with an [`Assignment`] in its environment. It first chooses the device, which may
//! already start HIP, and then executes itself again on that device. Each [`Message`] to its parent is a line of JSON.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use redroc::ErrorKind;
use redroc::hip::HipContext;
use redroc_selftest::{Check, GROUPS, Outcome, Stream};
use redroc_sys::{Library, hip};
use serde::{Deserialize, Serialize};

use crate::cli::Options;
use crate::{device, start};

const ASSIGNMENT_VARIABLE: &str = "REDROC_SELFTEST_WORKER";
/// Tells a message from a line that ROCm has printed.
const MESSAGE_PREFIX: &str = "redroc selftest message ";
/// The parent cuts longer lines into pieces. No message is this long, even with every character escaped.
pub const MAX_LINE_BYTES: usize = 1 << 16;
/// An error's text is cut to this length, since it may hold a compiler's whole log.
const MAX_ERROR_CHARACTERS: usize = 2000;

/// What a worker is to do: the checks of one group, from one of them to the last.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Assignment {
    /// An index into [`GROUPS`].
    pub group: usize,
    pub first_check: usize,
    /// Whether the process already runs on the chosen device.
    pub has_device: bool,
}

impl Assignment {
    /// Returns `None` unless this process is a worker.
    pub fn of_this_process() -> Result<Option<Self>> {
        let Ok(text) = env::var(ASSIGNMENT_VARIABLE) else { return Ok(None) };
        serde_json::from_str(&text).with_context(|| format!("{ASSIGNMENT_VARIABLE} is internal, and must be unset"))
    }

    pub fn give_to(self, command: &mut Command) {
        command.env(ASSIGNMENT_VARIABLE, serde_json::to_string(&self).unwrap_or_default());
    }
}

/// What a worker tells its parent, in this order.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The output so far says which device and ROCm.
    DeviceChosen,
    Runtime(Runtime),
    /// The GPU is open, and the first check begins.
    Ready,
    /// The file name of a library that the current check uses, which shows its version.
    Library(String),
    /// The current check has ended, and the next begins.
    Outcome(Outcome),
}

/// HIP's version, and a description of each GPU that it sees.
#[derive(Serialize, Deserialize)]
pub struct Runtime {
    pub version: String,
    pub gpus: Vec<String>,
}

impl Message {
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(MESSAGE_PREFIX)?).ok()
    }

    fn send(&self) -> Result<()> {
        // The first line break ends any line that ROCm has left unfinished.
        let line = format!("\n{MESSAGE_PREFIX}{}\n", serde_json::to_string(self)?);
        print!("{line}");
        Ok(())
    }
}

pub fn run(options: &Options, gpu: usize, assignment: Assignment) -> Result<()> {
    if !assignment.has_device {
        turn_core_dumps_off();
        let mut command = device::prepare(options)?.start_command();
        Message::DeviceChosen.send()?;
        command.arg(env::current_exe()?).args(env::args_os().skip(1));
        Assignment { has_device: true, ..assignment }.give_to(&mut command);
        // `exec` replaces this process, and returns only if that fails.
        return Err(start::exec(&mut command));
    }

    let checks = GROUPS.get(assignment.group).and_then(|group| group.checks.get(assignment.first_check..));
    let checks = checks.with_context(|| format!("{ASSIGNMENT_VARIABLE} names no checks"))?;
    Message::Runtime(describe_runtime()?).send()?;
    let stream = HipContext::new(gpu)?.new_stream()?;
    Message::Ready.send()?;

    for check in checks {
        let outcome = run_check(check, &stream)?;
        let has_failed = matches!(outcome, Outcome::Failed(_));
        Message::Outcome(outcome).send()?;
        if has_failed {
            break;
        }
    }
    Ok(())
}

/// With core dumps on, HIP 7 aborts at a kernel's fault where it could return an error, and leaves a huge file.
fn turn_core_dumps_off() {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a struct of the right type.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) };
}

fn describe_runtime() -> Result<Runtime> {
    let mut version = format!("HIP {}", redroc::hip::version()?);
    // AMD's installer records the release in `.info`, beside the folder of libraries. Distributions do not.
    let release_file = hip::LIBRARY.load()?.with_file_name("../.info/version");
    if let Ok(release) = std::fs::read_to_string(release_file) {
        version += &format!(", of ROCm {}", release.lines().next().unwrap_or_default());
    }
    // A GPU that cannot be opened must not keep another from being tested.
    let describe = |ordinal| describe_gpu(ordinal).unwrap_or_else(|error| error.to_string());
    Ok(Runtime { version, gpus: (0..redroc::hip::device_count()?).map(describe).collect() })
}

fn describe_gpu(ordinal: usize) -> redroc::Result<String> {
    let context = HipContext::new(ordinal)?;
    let gpu = context.properties();
    Ok(format!(
        "{}, {}, {} MiB{}, {} multiprocessors at {} MHz, waves of {}",
        gpu.name,
        gpu.arch,
        gpu.total_memory >> 20,
        if gpu.integrated { ", integrated" } else { "" },
        gpu.multiprocessors,
        gpu.clock_khz / 1000,
        gpu.warp_size,
    ))
}

/// Fails only if the parent cannot be told of the check's libraries.
fn run_check(check: &Check, stream: &Stream) -> Result<Outcome> {
    let files: Vec<String> = check.libraries.iter().filter_map(|library| file_name(library)).collect();
    if files.is_empty()
        && let Some(library) = check.libraries.first()
    {
        return Ok(Outcome::Absent(format!("this ROCm has no {}", library.name())));
    }
    for file in files {
        Message::Library(file).send()?;
    }

    let error = match (check.run)(stream) {
        Ok(outcome) => return Ok(outcome),
        Err(error) => error,
    };
    let text = format!("{error:#}").chars().take(MAX_ERROR_CHARACTERS).collect();
    // Only a maths library may lack a GPU. HIP and redroc's own kernels must work on all that HIP lists.
    let kind = error.downcast_ref().map(redroc::Error::kind);
    if kind == Some(ErrorKind::Unsupported) && !check.libraries.is_empty() {
        return Ok(Outcome::Unsupported(text));
    }
    Ok(Outcome::Failed(text))
}

/// The name of the file that a library's links lead to, or `None` if the library is absent.
fn file_name(library: &Library) -> Option<String> {
    let link = library.find().ok()?;
    let file = link.canonicalize().unwrap_or(link);
    Some(file.file_name()?.to_string_lossy().into_owned())
}
