//! Prints the doctor's report for a person: the verdict, and then each finding once.
//!
//! Libraries that are missing, or were not tried, for the same reason share one entry. A finding that only follows
//! from another is left out. `--json` has them all.

use super::examine::HIP_IS_NOT_LOADED;
use super::{Finding, LIBRARIES, Report, Status};

/// The width of the columns for the status and the subject together.
const INDENT: usize = 20;

pub fn print(report: &Report) {
    println!("{}", report.verdict);
    if let Some(rocm) = &report.fetched {
        let release = &rocm.release;
        let device = if rocm.emulated { "the emulator" } else { "the AMD GPU" };
        println!(
            "The fetched ROCm {release} works, on {device}: run programs with `cargo redroc --rocm {release} run`."
        );
    }
    println!();

    show_libraries(report);
    show("driver", &report.driver);
    let has_hip = report.runtime.detail != HIP_IS_NOT_LOADED;
    if has_hip {
        let subject = report.hip_version.as_ref().map_or("runtime".into(), |version| format!("HIP {version} "));
        show(&subject, &report.runtime);
    }
    show("faults", &report.faults);
    for (ordinal, gpu) in report.gpus.iter().enumerate() {
        show(&format!("GPU {ordinal}"), &gpu.launch);
        println!("{:INDENT$}{}, {}, {} MiB, at {}", "", gpu.name, gpu.arch, gpu.memory >> 20, gpu.pci_address);
        if report.libraries.get("rocblas").is_some_and(|rocblas| rocblas.status == Status::Ok) {
            show(&format!("GPU {ordinal}"), &gpu.rocblas);
        }
    }
}

fn show_libraries(report: &Report) {
    let findings = LIBRARIES.iter().filter_map(|library| report.libraries.get_key_value(library.name()));
    let (with_file, without_file): (Vec<_>, Vec<_>) = findings.partition(|(_, finding)| finding.path.is_some());

    let mut last_remedy = None;
    for (name, finding) in with_file {
        show_state(name, finding);
        if finding.remedy.is_some() && last_remedy != finding.remedy.as_ref() {
            show_remedy(finding);
            last_remedy = finding.remedy.as_ref();
        }
    }
    for status in [Status::Missing, Status::Broken] {
        let mut alike = without_file.iter().filter(|(_, finding)| finding.status == status);
        let Some((name, finding)) = alike.next() else { continue };
        show_state(name, finding);
        let others = Vec::from_iter(alike.map(|(name, _)| name.as_str()));
        if !others.is_empty() {
            println!("{:INDENT$}the same for {}", "", others.join(", "));
        }
        show_remedy(finding);
    }
}

fn show(subject: &str, finding: &Finding) {
    show_state(subject, finding);
    show_remedy(finding);
}

fn show_state(subject: &str, finding: &Finding) {
    let status = match finding.status {
        Status::Ok => "ok",
        Status::Missing => "missing",
        Status::Broken => "broken",
    };
    let path = finding.path.as_ref().map(|path| path.display().to_string());
    // The loader's errors start with the path themselves.
    let path = path.filter(|path| !finding.detail.starts_with(path)).map(|path| path + ": ").unwrap_or_default();
    println!("{status:8}{subject:12}{path}{}", finding.detail);
}

fn show_remedy(finding: &Finding) {
    if let Some(remedy) = &finding.remedy {
        println!("{:INDENT$}to mend: {remedy}", "");
    }
}
