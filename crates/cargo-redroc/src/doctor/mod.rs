//! `cargo redroc doctor` reports what a program would find on this machine, and how to mend what is wrong.
//!
//! A broken ROCm may crash or hang whoever loads it, so a child process, [`examine`], does the loading, and prints
//! each finding as it goes. This process gathers them into a [`Report`]. If the child stops early, the step that it
//! was in is the broken one.

mod examine;

use std::collections::BTreeMap;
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
    Runtime { finding: Finding, hip_version: Option<String> },
    Gpu(Gpu),
    Done,
}

/// The field names are those of `--json`, which `docs/command.md` describes.
#[derive(Serialize)]
struct Report {
    libraries: BTreeMap<String, Finding>,
    hip_version: Option<String>,
    driver: Finding,
    runtime: Finding,
    faults: Finding,
    gpus: Vec<Gpu>,
}

impl Report {
    /// Whether a program could compile and run a kernel on every GPU.
    fn is_healthy(&self) -> bool {
        let essential = &LIBRARIES[..ESSENTIAL_LIBRARY_COUNT];
        let libraries = essential.iter().filter_map(|library| self.libraries.get(library.name()));
        let launches = self.gpus.iter().map(|gpu| &gpu.launch);
        libraries.chain([&self.runtime]).chain(launches).all(|finding| finding.status == Status::Ok)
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
    let report = gather()?;
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print(&report);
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

/// Runs the child process, and makes the report from what it says.
fn gather() -> Result<Report> {
    let mut command = match std::env::var_os("REDROC_RUNNER") {
        // Inside `cargo redroc exec`, this variable holds the command's path. Going through its `start` gives the child
        // the same device and ROCm as this process.
        Some(runner) => {
            let mut command = Command::new(&runner);
            command.arg("start").arg(runner);
            command
        }
        None => Command::new(std::env::current_exe()?),
    };
    let mut child = command.args(["doctor", "--examine"]).stdout(Stdio::piped()).spawn()?;
    let steps = read_steps(child.stdout.take().context("the child has no output")?);

    let mut report = Report {
        libraries: BTreeMap::new(),
        hip_version: None,
        driver: check_driver(Path::new(KERNEL_DRIVER)),
        // This stands until the child reports on the runtime.
        runtime: Finding::crashed(None),
        faults: check_core_dumps(),
        gpus: Vec::new(),
    };
    loop {
        match steps.recv_timeout(STEP_TIMEOUT) {
            Ok(Step::Library { name, finding }) => {
                report.libraries.insert(name, finding);
            }
            Ok(Step::Runtime { finding, hip_version }) => {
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

fn print(report: &Report) {
    let show = |subject: &str, finding: &Finding| {
        let status = match finding.status {
            Status::Ok => "ok",
            Status::Missing => "missing",
            Status::Broken => "broken",
        };
        let path = finding.path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default();
        println!("{status:8}{subject:12}{path}{}", finding.detail);
        if let Some(remedy) = &finding.remedy {
            // The indent of 20 is the width of the two columns above.
            println!("{:20}to mend: {remedy}", "");
        }
    };

    for (name, finding) in &report.libraries {
        show(name, finding);
    }
    show("driver", &report.driver);
    match &report.hip_version {
        Some(version) => show(&format!("HIP {version} "), &report.runtime),
        None => show("runtime", &report.runtime),
    }
    show("faults", &report.faults);
    for (ordinal, gpu) in report.gpus.iter().enumerate() {
        show(&format!("GPU {ordinal}"), &gpu.launch);
        println!("{:20}{}, {}, {} MiB, at {}", "", gpu.name, gpu.arch, gpu.memory >> 20, gpu.pci_address);
        show(&format!("GPU {ordinal}"), &gpu.rocblas);
    }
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
