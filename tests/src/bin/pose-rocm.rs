//! `pose-rocm FOLDER RELEASE` makes a folder in which the emulator poses as an installed ROCm of that release.
//!
//! `FOLDER/enter PROGRAM` then runs a program on a machine that has it. `cargo xtask test --amd --posed` does both.

use std::process::ExitCode;

#[cfg(unix)]
fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, release] = &arguments[..] else {
        eprintln!("usage: pose-rocm FOLDER RELEASE");
        return ExitCode::FAILURE;
    };
    // The workspace's build leaves the two programs side by side.
    let cargo_redroc = std::env::current_exe().unwrap().with_file_name("cargo-redroc");
    redroc_tests::PosedRocm::create(folder.as_ref(), &cargo_redroc, release);
    ExitCode::SUCCESS
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    eprintln!("the emulator runs on Linux only");
    ExitCode::FAILURE
}
