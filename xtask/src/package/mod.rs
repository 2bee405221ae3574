//! `cargo xtask package`: packages the crates, and uses them as someone outside the checkout would.
//!
//! [`crates`] makes and checks the packages. A simulated [`user`] then installs `cargo-redroc` and runs a GPU test in a
//! new project, twice: first with the crates from git, and then from a local stand-in for the public registry.

mod crates;
mod user;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, output, root, run};
use user::{Machine, User};

/// The source of the new project's only test.
const GPU_TEST: &str = include_str!("gpu_test.rs.in");

/// Runs the whole check in a temporary folder, and prints the size of each package.
pub fn check() -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("redroc-package-").tempdir()?;
    let packages = crates::package(&scratch.path().join("packaging"))?;
    let redroc = packages.iter().find(|package| package.name == "redroc").context("redroc has no package")?;
    let version = &redroc.version;

    // This folder stands for the public registry. Our packages join it only after the test by git, which therefore
    // cannot use them.
    let registry = scratch.path().join("registry");
    // Copies every third-party dependency into that folder. `output` only keeps cargo's advice off the screen.
    output(cargo("vendor --quiet --locked --respect-source-config").arg(&registry))?;
    let machine = Machine::new(scratch.path(), &registry)?;

    let user = machine.user("by-git")?;
    let repository = user.home().join("redroc.git");
    commit_working_tree(&repository)?;
    let url = format!("file://{}", repository.display());
    install_and_test(&user, &["--git", &url], &format!("{{ git = {url:?} }}"))?;

    // Now the packages join the registry, and a second user installs from there.
    for package in &packages {
        package.add_to(&registry)?;
    }
    install_and_test(&machine.user("by-registry")?, &["--version", version], &format!("\"={version}\""))?;

    for package in &packages {
        println!("{:>6} kB  {} {}", package.bytes.div_ceil(1000), package.name, package.version);
    }
    println!("A GPU test passes outside the checkout, from the packages and by git.");
    Ok(())
}

/// Makes a bare repository with one commit of the working tree. Like the packages, it has uncommitted changes too.
fn commit_working_tree(repository: &Path) -> Result<()> {
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(repository))?;
    for arguments in ["add --all", "-c user.name=redroc -c user.email= commit --quiet --no-gpg-sign --message=Snapshot"]
    {
        let mut git = Command::new("git");
        git.current_dir(root()).env("GIT_DIR", repository).env("GIT_WORK_TREE", ".");
        run(git.args(arguments.split(' ')))?;
    }
    Ok(())
}

/// Has `user` install the command, and run the GPU test in a new project.
///
/// `source` tells `cargo install` where the command is. `dependency` is the value for `redroc` in the project's
/// manifest.
fn install_and_test(user: &User, source: &[&str], dependency: &str) -> Result<()> {
    let project = user.home().join("project");
    fs::create_dir_all(project.join("tests"))?;
    let manifest =
        format!("[package]\nname = \"outside\"\nedition = \"2024\"\n\n[dependencies]\nredroc = {dependency}\n");
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::write(project.join("tests/gpu.rs"), GPU_TEST)?;
    user.take_ownership(user.home())?;

    run(user.cargo()?.args(["install", "--locked", "cargo-redroc"]).args(source))?;
    let report = output(user.cargo()?.args(["redroc", "test"]).current_dir(project))?;
    print!("{report}");
    ensure!(report.contains("test result: ok. 1 passed"), "`cargo redroc test` did not run the test");
    Ok(())
}
