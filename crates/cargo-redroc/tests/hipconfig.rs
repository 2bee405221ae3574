//! Tests the `hipconfig` that `cargo redroc` gives a fetched ROCm, as programs and build scripts meet it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

/// Prints HIP's version as the loaded library has it. The program links against HIP, and includes its header.
const LINKED_PROGRAM: &str = r#"
#include <hip/hip_version.h>
#include <stdio.h>
int hipRuntimeGetVersion(int *version);
int main(void) {
    int version = 0;
    if (hipRuntimeGetVersion(&version) != 0 || version != HIP_VERSION) return 1;
    printf("%d.%d.%d-", version / 10000000, version / 100000 % 100, version % 100000);
}
"#;

/// Passes `hipconfig`'s answer on to the crate. Like PyO3's, it runs again whenever `PATH` changes.
const BUILD_SCRIPT: &str = r#"
fn main() {
    println!("cargo::rerun-if-env-changed=PATH");
    let answer = std::process::Command::new("hipconfig").arg("--version").output();
    let version = answer.map_or("none".into(), |output| String::from_utf8(output.stdout).unwrap());
    println!("cargo::rustc-env=ANSWER={version}");
}
"#;

/// The command with these blank-separated arguments, on a `PATH` that has no installed `hipconfig`.
fn redroc(arguments: &str) -> Command {
    without_hipconfig(env!("CARGO_BIN_EXE_cargo-redroc"), arguments)
}

fn without_hipconfig(program: &str, arguments: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&path).filter(|folder| !folder.join("hipconfig").exists());
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).env("PATH", std::env::join_paths(folders).unwrap());
    command.env_remove("CARGO_TARGET_DIR");
    command
}

fn hipconfig(release: &str, option: &str) -> Command {
    let mut command = redroc(&format!("--rocm {release} --device emulator exec -- /bin/sh -c"));
    command.arg(format!("hipconfig {option}"));
    command
}

/// Asserts that the command succeeds, and returns its trimmed standard output and its standard error.
#[track_caller]
fn succeeds(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{status}\n{stderr}");
    (String::from_utf8(stdout).unwrap().trim().into(), stderr)
}

/// Writes a package with no lock file, whose program prints what its build script was told.
fn write_project(folder: &Path, name: &str) {
    fs::create_dir(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n")).unwrap();
    fs::write(folder.join("build.rs"), BUILD_SCRIPT).unwrap();
    fs::write(folder.join("src/main.rs"), r#"fn main() { println!(env!("ANSWER")) }"#).unwrap();
}

#[test]
fn the_answers_build_a_program_that_finds_the_same_version() {
    for release in ["7.2", "6.4"] {
        let (version, _) = succeeds(&mut hipconfig(release, "--version"));
        let (prefix, _) = succeeds(&mut hipconfig(release, "-R"));
        let (flags, _) = succeeds(&mut hipconfig(release, "--cpp_config"));
        assert_eq!(succeeds(&mut hipconfig(release, "-p")).0, prefix);

        let options = format!("{flags} -L{prefix}/lib -lamdhip64 -lhiprtc -Wl,--allow-shlib-undefined");
        let program = redroc_tests::build("cc", LINKED_PROGRAM, &options, "linked");
        let (loaded, _) = succeeds(redroc(&format!("--rocm {release} --device emulator exec --")).arg(&program.path));
        assert!(loaded.starts_with(release) && version.starts_with(&loaded), "{version} against {loaded}");
    }
}

#[test]
fn a_question_that_has_no_answer_is_refused() {
    let output = hipconfig("7.2", "--hipclangpath").output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot answer --hipclangpath"));
}

#[test]
fn an_installed_hipconfig_is_the_one_that_answers() {
    let folder = tempfile::tempdir().unwrap();
    let installed = folder.path().join("hipconfig");
    fs::write(&installed, "#!/bin/sh\necho installed\n").unwrap();
    fs::set_permissions(&installed, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(succeeds(hipconfig("7.2", "--version").env("PATH", folder.path())).0, "installed");
}

#[test]
fn a_project_with_cubecls_bindings_is_answered_and_built_once_for_all_gpus() {
    let project = tempfile::tempdir().unwrap();
    write_project(project.path(), "cubecl-hip-sys");

    let (answer, _) = succeeds(redroc("--rocm 7.2 --arch gfx1100 run").current_dir(&project));
    assert!(answer.starts_with("7.2."), "{answer}");

    let manifest = project.path().join("Cargo.toml");
    let (again, log) = succeeds(redroc("--rocm 7.2 --arch gfx90a run --manifest-path").arg(manifest));
    assert!(again == answer && !log.contains("Compiling"), "{log}");
}

#[test]
fn another_project_is_not_built_again() {
    let project = tempfile::tempdir().unwrap();
    write_project(project.path(), "unrelated");
    succeeds(without_hipconfig(env!("CARGO"), "build").current_dir(&project));

    let (answer, log) = succeeds(redroc("--rocm 7.2 --device emulator run").current_dir(&project));
    assert!(answer == "none" && !log.contains("Compiling"), "{log}");
}

#[test]
#[ignore = "downloads a package that no other test needs"]
fn a_program_that_names_the_device_libraries_gets_them() {
    let source = "#include <stdio.h>\n#include <stdlib.h>\n\
                  int main(void) { puts(getenv(\"CUBECL_ROCM_DEVICE_LIB_PATH\")); }";
    let program = redroc_tests::build("cc", source, "", "names_device_libraries");
    let (folder, _) = succeeds(redroc("--rocm 7.2 --device emulator exec --").arg(&program.path));
    // LLVM's bitcode starts with these bytes.
    assert!(fs::read(Path::new(&folder).join("ocml.bc")).unwrap().starts_with(b"BC\xc0\xde"));
}
