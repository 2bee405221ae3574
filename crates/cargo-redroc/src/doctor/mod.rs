//! `cargo redroc doctor` reports what a program would find on this machine, and how to mend what is wrong.
//!
//! A broken ROCm may crash or hang whoever loads it, so a child process, [`examine`], does the loading, and prints
//! each finding as it goes. This process gathers them into a [`Report`]. If the child stops early, the step that it
//! was in is the broken one. If a program could not use a GPU, [`fetched`] makes the same examination under each ROCm
//! in the cache, to find one that works. [`text`] prints the report.

mod examine;
mod fetched;
mod text;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use redroc_sys::{
    Library, amd_smi, comgr, hip, hipblaslt, hiprtc, miopen, rocblas, rocfft, rocm_smi, rocrand, rocsolver, rocsparse,
};
use serde::{Deserialize, Serialize};

use crate::device::KERNEL_DRIVER;

/// Every program needs HIP and hipRTC, which are the first `ESSENTIAL_LIBRARY_COUNT`. HIP needs comgr, the compiler
/// library, but may find it where redroc does not look. The others may be missing from a healthy machine.
static LIBRARIES: [&Library; 12] = [
    &hip::LIBRARY,
    &hiprtc::LIBRARY,
    &comgr::LIBRARY,
    &rocblas::LIBRARY,
    &hipblaslt::LIBRARY,
    &rocfft::LIBRARY,
    &rocrand::LIBRARY,
    &rocsolver::LIBRARY,
    &rocsparse::LIBRARY,
    &miopen::LIBRARY,
    &amd_smi::LIBRARY,
    &rocm_smi::LIBRARY,
];
const ESSENTIAL_LIBRARY_COUNT: usize = 2;
/// How long one step of the examination may take.
/// After that the child counts as hung, so the time must cover starting HIP, or compiling and running one kernel.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Missing,
    Broken,
}

/// The state of one thing that was examined.
#[derive(Serialize, Deserialize)]
struct Finding {
    status: Status,
    path: Option<PathBuf>,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(path: Option<PathBuf>, detail: impl ToString) -> Self {
        Self { status: Status::Ok, path, detail: detail.to_string(), remedy: None }
    }

    fn problem(status: Status, path: Option<PathBuf>, detail: impl ToString, remedy: &str) -> Self {
        Self { status, path, detail: detail.to_string(), remedy: Some(remedy.into()) }
    }

    /// For the step that the child process did not come back from.
    fn crashed(path: Option<PathBuf>) -> Self {
        let remedy = "reinstall ROCm; `AMD_LOG_LEVEL=3` shows how far it gets";
        Self::problem(Status::Broken, path, "it crashed or hung the process that tried it", remedy)
    }
}

#[derive(Serialize, Deserialize)]
struct Gpu {
    name: String,
    arch: String,
    memory: usize,
    pci_address: String,
    launch: Finding,
    rocblas: Finding,
}

/// One line of the child's output.
#[derive(Serialize, Deserialize)]
enum Step {
    Library { name: String, finding: Finding },
    Runtime { finding: Finding, hip_version: Option<String>, is_emulated: bool },
    Gpu(Gpu),
    Done,
}

/// The field names are those of `--json`, which `docs/command.md` describes.
#[derive(Serialize)]
struct Report {
    verdict: String,
    fetched: Option<fetched::WorkingRocm>,
    libraries: BTreeMap<String, Finding>,
    hip_version: Option<String>,
    driver: Finding,
    runtime: Finding,
    faults: Finding,
    gpus: Vec<Gpu>,
    #[serde(skip)]
    is_emulated: bool,
}

impl Report {
    /// Whether a program could compile and run a kernel on every GPU.
    fn is_healthy(&self) -> bool {
        self.obstacle().is_none()
    }

    /// The first thing that keeps a program from using every GPU, in a few words.
    fn obstacle(&self) -> Option<String> {
        for library in &LIBRARIES[..ESSENTIAL_LIBRARY_COUNT] {
            match self.libraries.get(library.name()).map(|finding| finding.status) {
                Some(Status::Missing) if library.name() == hip::LIBRARY.name() => {
                    return Some("no ROCm is installed".into());
                }
                Some(Status::Missing) => return Some(format!("ROCm's {} is missing", library.name())),
                Some(Status::Broken) => return Some(format!("ROCm's {} is broken", library.name())),
                Some(Status::Ok) | None => {}
            }
        }
        match self.runtime.status {
            Status::Missing => return Some("HIP finds none".into()),
            Status::Broken => return Some("HIP does not start".into()),
            Status::Ok => {}
        }
        let failing = self.gpus.iter().position(|gpu| gpu.launch.status != Status::Ok)?;
        Some(format!("a test kernel fails on GPU {failing}"))
    }

    /// The outcome in one sentence.
    fn conclude(&self) -> String {
        if let Some(obstacle) = self.obstacle() {
            return format!("A program cannot use a GPU here: {obstacle}.");
        }
        let kind = if self.is_emulated { "emulated GPU" } else { "GPU" };
        match self.gpus.len() {
            1 => format!("A program can use the {kind} here."),
            count => format!("A program can use all {count} {kind}s here."),
        }
    }

    /// Fills in the libraries that the child never reported. The first is the one that stopped it.
    fn add_unreported_libraries(&mut self) {
        let mut unreported = LIBRARIES.to_vec();
        unreported.retain(|library| !self.libraries.contains_key(library.name()));
        let Some((culprit, untried)) = unreported.split_first() else { return };

        // `find` could load HIP into this process, when it looks for hipRTC. That is safe: HIP comes first in the list,
        // so if hipRTC is the culprit, the child has already loaded HIP without harm.
        self.libraries.insert(culprit.name().into(), Finding::crashed(culprit.find().ok()));
        let remedy = format!("mend {} first", culprit.name());
        for library in untried {
            let finding = Finding::problem(Status::Broken, None, "it was not tried", &remedy);
            self.libraries.insert(library.name().into(), finding);
        }
    }
}

/// Prints the report, or with `is_child` runs the examination for the parent process.
pub fn run(json: bool, is_child: bool) -> Result<ExitCode> {
    if is_child {
        return examine::run().map(|()| ExitCode::SUCCESS);
    }
    // Inside `cargo redroc exec`, this variable holds the command's path.
    let runner = std::env::var_os("REDROC_RUNNER");
    let mut report = gather(examiner(runner.as_deref())?)?;
    report.verdict = report.conclude();
    if !report.is_healthy() && runner.is_none() {
        report.fetched = fetched::find_working()?;
    }
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        text::print(&report);
    }
    Ok(if report.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether this user can open the driver's device file.
fn check_driver(node: &Path) -> Finding {
    let path = Some(node.to_owned());
    match File::options().read(true).write(true).open(node) {
        Ok(_) => Finding::ok(path, "this user may use it"),
        Err(error) if error.kind() == ErrorKind::NotFound => Finding::problem(
            Status::Missing,
            path,
            "the amdgpu driver is not loaded, or not passed into this container",
            "load the driver, or pass `--device /dev/kfd --device /dev/dri`; WSL and the emulator need neither",
        ),
        Err(error) => Finding::problem(
            Status::Broken,
            path,
            error,
            "join the `render` and `video` groups (`sudo usermod -aG render,video $USER`), and log in again",
        ),
    }
}

/// Says what a kernel's fault does. With `ulimit -c` above zero, HIP 7 aborts the process to leave a core dump, and
/// does not return an error. The user may want that, so the status is `Ok` either way.
fn check_core_dumps() -> Finding {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a struct of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_CORE, &mut limit) };
    if limit.rlim_cur == 0 {
        return Finding::ok(None, "core dumps are off, so a kernel's fault is an error on HIP 7; earlier HIP aborts");
    }
    Finding {
        remedy: Some("run `ulimit -c 0`, and HIP 7 returns an error instead".into()),
        ..Finding::ok(None, "core dumps are on, so HIP aborts the process when a kernel faults")
    }
}

/// This command, started so that it has the same device and ROCm as this process.
fn examiner(runner: Option<&OsStr>) -> Result<Command> {
    let Some(runner) = runner else { return Ok(Command::new(std::env::current_exe()?)) };
    let mut command = Command::new(runner);
    command.arg("start").arg(runner);
    Ok(command)
}

/// Runs the child process, and makes the report from what it says. `command` starts this program.
fn gather(mut command: Command) -> Result<Report> {
    let mut child = command.args(["doctor", "--examine"]).stdout(Stdio::piped()).spawn()?;
    let steps = read_steps(child.stdout.take().context("the child has no output")?);

    let mut report = Report {
        verdict: String::new(),
        fetched: None,
        libraries: BTreeMap::new(),
        hip_version: None,
        driver: check_driver(Path::new(KERNEL_DRIVER)),
        // This stands until the child reports on the runtime.
        runtime: Finding::crashed(None),
        faults: check_core_dumps(),
        gpus: Vec::new(),
        is_emulated: false,
    };
    loop {
        match steps.recv_timeout(STEP_TIMEOUT) {
            Ok(Step::Library { name, finding }) => {
                report.libraries.insert(name, finding);
            }
            Ok(Step::Runtime { finding, hip_version, is_emulated }) => {
                report.is_emulated = is_emulated;
                report.runtime = finding;
                report.hip_version = hip_version;
            }
            Ok(Step::Gpu(gpu)) => report.gpus.push(gpu),
            Ok(Step::Done) => break,
            // The child has died, or has been silent for too long.
            Err(_) => {
                report.runtime = Finding::crashed(None);
                break;
            }
        }
    }

    // The child has said all that it will, and may be hung.
    let _ = child.kill();
    child.wait()?;
    report.add_unreported_libraries();
    Ok(report)
}

/// Parses the child's output on another thread, so that waiting for a step can time out.
fn read_steps(output: ChildStdout) -> mpsc::Receiver<Step> {
    let (sender, steps) = mpsc::channel();
    std::thread::spawn(move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            // ROCm may print lines of its own.
            let Ok(step) = serde_json::from_slice(&line) else { continue };
            if sender.send(step).is_err() {
                break;
            }
        }
    });
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_of_the_driver_node_has_its_remedy() {
        let folder = tempfile::tempdir().unwrap();
        let node = folder.path().join("kfd");
        assert!(check_driver(&node).remedy.unwrap().contains("load the driver"));
        // A folder is the one thing that not even root can open for writing.
        assert!(check_driver(folder.path()).remedy.unwrap().contains("render"));
        File::create(&node).unwrap();
        assert!(check_driver(&node).status == Status::Ok);
    }
}
