//! `cargo redroc doctor`: what a program would find on this machine, and how to mend what is wrong.
//!
//! A broken ROCm may crash or hang whoever loads it, so a child process does the loading, and prints
//! each finding as it goes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redroc::hip::{HipContext, LaunchConfig};
use redroc_sys::{
    Library, amd_smi, comgr, hip, hipblaslt, hiprtc, miopen, rocblas, rocfft, rocm_smi, rocrand, rocsolver, rocsparse,
};
use serde::{Deserialize, Serialize};

/// Every program needs the first two. HIP needs the third, but may find it where redroc does not look. The others
/// may be missing from a healthy machine.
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
const ESSENTIAL: usize = 2;
/// How long one step of the examination may take.
const PATIENCE: Duration = Duration::from_secs(60);
const KERNEL_DRIVER: &str = "/dev/kfd";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Missing,
    Broken,
}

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
}

#[derive(Serialize, Deserialize)]
struct Gpu {
    name: String,
    arch: String,
    memory: usize,
    pci_address: String,
    launch: Finding,
}

/// One line of the child's output.
#[derive(Serialize, Deserialize)]
enum Step {
    Library(String, Finding),
    Runtime(Finding, Option<String>),
    Gpu(Gpu),
    Done,
}

#[derive(Serialize)]
struct Report {
    libraries: BTreeMap<String, Finding>,
    hip_version: Option<String>,
    driver: Finding,
    runtime: Finding,
    faults: Finding,
    gpus: Vec<Gpu>,
}

pub fn run(json: bool, examine: bool) -> Result<ExitCode> {
    if examine {
        return examine_here().map(|()| ExitCode::SUCCESS);
    }
    let report = gather()?;
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print(&report);
    }
    let essential = LIBRARIES[..ESSENTIAL].iter().filter_map(|library| report.libraries.get(library.name()));
    let mut findings = essential.chain([&report.runtime]).chain(report.gpus.iter().map(|gpu| &gpu.launch));
    Ok(if findings.all(|finding| finding.status == Status::Ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine_here() -> Result<()> {
    let tell = |step: Step| serde_json::to_string(&step).map(|line| println!("{line}"));
    for library in LIBRARIES {
        tell(Step::Library(library.name().into(), load(library)))?;
    }
    let count = redroc::hip::device_count();
    let runtime = match &count {
        Ok(0) if comgr::LIBRARY.load().is_err() => Finding::problem(
            Status::Missing,
            None,
            "HIP sees no GPU, and cannot see one without its compiler library, amd_comgr",
            "mend amd_comgr first; its package is `libamd-comgr-dev` on Debian and Ubuntu, and `comgr` from AMD",
        ),
        Ok(0) => Finding::problem(
            Status::Missing,
            None,
            "HIP sees no GPU",
            "check the driver, and HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES; or emulate one with `cargo redroc run`",
        ),
        Ok(count) => Finding::ok(None, format!("HIP sees {count} GPU(s)")),
        Err(_) if LIBRARIES[0].load().is_err() => {
            Finding::problem(Status::Missing, None, "HIP is not loaded", "mend amdhip64 first")
        }
        Err(error) => {
            Finding::problem(Status::Broken, None, error, "install a ROCm that suits this machine's amdgpu driver")
        }
    };
    tell(Step::Runtime(runtime, redroc::hip::version().ok().map(|version| version.to_string())))?;
    for ordinal in 0..count.unwrap_or(0) {
        let context = HipContext::new(ordinal)?;
        let gpu = context.properties();
        let launch = match test_launch(&context) {
            Ok(()) => Finding::ok(None, "a kernel compiled, ran and gave the right values"),
            Err(error) => Finding::problem(
                Status::Broken,
                None,
                error,
                "check that hipRTC loads, that HIP_ARCH is unset or right, and that this ROCm supports the GPU",
            ),
        };
        tell(Step::Gpu(Gpu {
            name: gpu.name.clone(),
            arch: gpu.arch.to_string(),
            memory: gpu.total_memory,
            pci_address: gpu.pci_address.clone(),
            launch,
        }))?;
    }
    Ok(tell(Step::Done)?)
}

fn load(library: &Library) -> Finding {
    match library.load() {
        Ok(path) => Finding::ok(Some(path.into()), "it loads"),
        Err(error) if error.is_not_found() => Finding::problem(
            Status::Missing,
            None,
            error,
            "install this part of ROCm, or set ROCM_PATH; `cargo redroc run` fetches ROCm where none is installed",
        ),
        Err(error) => Finding::problem(
            Status::Broken,
            library.find().ok(),
            error,
            "reinstall it, or put the libraries that it needs on LD_LIBRARY_PATH",
        ),
    }
}

fn test_launch(context: &std::sync::Arc<HipContext>) -> Result<()> {
    const SOURCE: &str = r#"extern "C" __global__ void count(unsigned* x) { x[threadIdx.x] = 3 * threadIdx.x; }"#;
    let code = redroc::rtc::Compiler::new().device(context).cache(false).compile(SOURCE)?;
    let stream = context.default_stream();
    let count = context.load_module(&code)?.load_function("count")?;
    let mut values = stream.alloc_zeros::<u32>(256)?;
    // SAFETY: there is one element for each thread of the one block.
    unsafe { stream.launch_builder(&count).arg(&mut values).launch(LaunchConfig::for_num_elems(256)) }?;
    ensure!(
        stream.clone_dtoh(&values)?.into_iter().eq((0..256).map(|index| 3 * index)),
        "the kernel gave wrong values"
    );
    Ok(())
}

fn driver(node: &Path) -> Finding {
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

/// HIP 7 takes a core limit above zero as a wish for a core dump. That is a choice, and so no problem.
fn faults() -> Finding {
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

fn gather() -> Result<Report> {
    let mut command = match std::env::var_os("REDROC_RUNNER") {
        // Inside `cargo redroc exec`, the child is to see what this process does.
        Some(runner) => {
            let mut command = Command::new(&runner);
            command.arg("start").arg(runner);
            command
        }
        None => Command::new(std::env::current_exe()?),
    };
    let mut child = command.args(["doctor", "--examine"]).stdout(Stdio::piped()).spawn()?;
    let (sender, steps) = mpsc::channel();
    let lines = BufReader::new(child.stdout.take().context("the child has no output")?).split(b'\n');
    // ROCm may print lines of its own.
    std::thread::spawn(move || {
        lines
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_slice::<Step>(&line).ok())
            .try_for_each(|step| sender.send(step).ok())
    });

    let cut_short = |path: Option<PathBuf>| {
        Finding::problem(
            Status::Broken,
            path,
            "it crashed or hung the process that tried it",
            "reinstall ROCm; `AMD_LOG_LEVEL=3` shows how far it gets",
        )
    };
    let mut report = Report {
        libraries: BTreeMap::new(),
        hip_version: None,
        driver: driver(Path::new(KERNEL_DRIVER)),
        runtime: cut_short(None),
        faults: faults(),
        gpus: Vec::new(),
    };
    loop {
        match steps.recv_timeout(PATIENCE) {
            Ok(Step::Library(name, finding)) => drop(report.libraries.insert(name, finding)),
            Ok(Step::Runtime(runtime, version)) => (report.runtime, report.hip_version) = (runtime, version),
            Ok(Step::Gpu(gpu)) => report.gpus.push(gpu),
            Ok(Step::Done) => break,
            Err(_) => {
                report.runtime = cut_short(None);
                break;
            }
        }
    }
    // It has said all that it will.
    let _ = child.kill();
    child.wait()?;

    let mut unreported = LIBRARIES
        .iter()
        .filter(|library| !report.libraries.contains_key(library.name()))
        .collect::<Vec<_>>()
        .into_iter();
    if let Some(culprit) = unreported.next() {
        // Finding hipRTC may load HIP, but only once the child has done so unharmed.
        report.libraries.insert(culprit.name().into(), cut_short(culprit.find().ok()));
        let untried = |name: &str| {
            (
                name.into(),
                Finding::problem(Status::Broken, None, "it was not tried", &format!("mend {} first", culprit.name())),
            )
        };
        report.libraries.extend(unreported.map(|library| untried(library.name())));
    }
    Ok(report)
}

fn print(report: &Report) {
    let show = |subject: &str, finding: &Finding| {
        let status = ["ok", "missing", "broken"][finding.status as usize];
        let path = finding.path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default();
        println!("{status:8}{subject:12}{path}{}", finding.detail);
        finding.remedy.iter().for_each(|remedy| println!("{:20}to mend: {remedy}", ""));
    };
    report.libraries.iter().for_each(|(name, finding)| show(name, finding));
    show("driver", &report.driver);
    show(&report.hip_version.as_ref().map_or("runtime".into(), |version| format!("HIP {version} ")), &report.runtime);
    show("faults", &report.faults);
    for (ordinal, gpu) in report.gpus.iter().enumerate() {
        show(&format!("GPU {ordinal}"), &gpu.launch);
        println!("{:20}{}, {}, {} MiB, at {}", "", gpu.name, gpu.arch, gpu.memory >> 20, gpu.pci_address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_of_the_driver_node_has_its_remedy() {
        let folder = tempfile::tempdir().unwrap();
        let node = folder.path().join("kfd");
        assert!(driver(&node).remedy.unwrap().contains("load the driver"));
        // A folder is the one thing that not even root can open for writing.
        assert!(driver(folder.path()).remedy.unwrap().contains("render"));
        File::create(&node).unwrap();
        assert!(driver(&node).status == Status::Ok);
    }
}
