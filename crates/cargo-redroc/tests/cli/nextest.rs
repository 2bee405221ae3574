//! Tests `cargo redroc nextest` on a project whose tests launch kernels. It needs cargo-nextest.

use crate::project::Project;
use crate::*;

#[test]
fn the_checker_fails_only_the_test_with_the_bug() {
    let project = Project::gpu_tests();
    let listed = succeeds(&mut project.redroc("nextest list"));
    assert!(listed.contains("clean") && listed.contains("planted_race"), "{listed}");
    succeeds(&mut project.redroc("nextest run planted_race"));

    let mut checked = project.redroc("--check nextest run --no-fail-fast clean planted_race");
    let report = text(&fails(&mut checked, &["[race]", "1 passed, 1 failed"]).stderr);
    let has_outcome = |outcome, test| report.lines().any(|line| line.contains(outcome) && line.ends_with(test));
    assert!(has_outcome("PASS", "clean") && has_outcome("FAIL", "planted_race"), "{report}");
}

#[test]
fn the_users_runner_starts_each_test_on_the_device() {
    let project = Project::gpu_tests();
    let log = project.folder().join("log");
    let script = project.write("runner.sh", &format!("echo \"$@\" >>'{}'; exec \"$@\"", log.display()));
    let mut command = project.redroc("--offline nextest --color never run clean --config");
    succeeds(command.arg(format!("target.{TARGET}.runner='sh {}'", script.display())));
    assert!(std::fs::read_to_string(&log).unwrap().contains("--exact clean"));

    project.write(".cargo/config.toml", &format!("target.{TARGET}.runner = ['sh', '{}']", script.display()));
    succeeds(&mut project.redroc("nextest run planted_race"));
    assert!(std::fs::read_to_string(&log).unwrap().contains("--exact planted_race"));
}

#[test]
fn a_subcommand_that_runs_no_test_passes_through() {
    assert!(succeeds(&mut redroc("nextest --version")).starts_with("cargo-nextest"));
    assert!(succeeds(&mut redroc("nextest help run")).contains("--no-fail-fast"));
}
