//! Tests that a user's own cargo runner starts the program, from wherever cargo would take it, and that the program
//! still gets the device. Each runner is `env MARK=…`, and the program prints that variable.

use std::os::unix::fs::symlink;

use crate::project::Project;
use crate::*;

/// Runs the project's program, and returns the mark of the runner that started it.
#[track_caller]
fn mark(command: &mut Command) -> String {
    let output = succeeds(command);
    let mark = output.strip_prefix("gfx1100 ").and_then(|rest| rest.strip_suffix(" []"));
    mark.unwrap_or_else(|| panic!("{output}")).into()
}

#[test]
fn each_source_of_a_runner_wins_over_the_weaker_ones() {
    let project = Project::echo();
    let run = |options: &str| {
        let mut command = project.redroc(options);
        command.env("CARGO_HOME", project.folder().join("home")).current_dir(project.folder().join("src"));
        command
    };
    project.write("home/config.toml", "target.'cfg(windows)'.runner = 'false'");
    assert_eq!(mark(&mut run("run")), "none");
    let for_unix = "target.'cfg(all(unix, not(windows)))'.runner='env MARK=cfg'";
    assert_eq!(mark(run("run --config").arg(for_unix)), "cfg");

    project.write("home/config.toml", &format!("{for_unix}\ntarget.{TARGET}.runner = 'env MARK=home'"));
    assert_eq!(mark(&mut run("run")), "home");

    // A program's path is relative to the folder above the one that holds the file.
    symlink("/usr/bin/env", project.folder().join("env")).unwrap();
    project.write(".cargo/more.toml", &format!("target.{TARGET}.runner = ['./env', 'MARK=in cluded']"));
    project.write(".cargo/config.toml", "include = ['more.toml', { path = 'absent.toml', optional = true }]");
    std::fs::remove_file(project.folder().join("home/config.toml")).unwrap();
    assert_eq!(mark(&mut run("run")), "in cluded");
    let variable = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER";
    assert_eq!(mark(run("run").env(variable, "env MARK=variable")), "variable");

    project.write(".cargo/config.toml", &format!("target.{TARGET}.runner = 'env MARK=file'"));
    assert_eq!(mark(&mut run("run")), "file");

    let with_variable = |options: &str| {
        let mut command = run(options);
        command.env(variable, "env MARK=variable");
        command
    };
    assert_eq!(mark(&mut with_variable("run")), "variable");
    let setting = |mark: &str| format!("--config=target.{TARGET}.runner='env MARK={mark}'");
    assert_eq!(mark(with_variable("run").args([setting("first"), setting("last")])), "last");
    let file = project.write("extra.toml", &format!("target.{TARGET}.runner = 'env MARK=extra'"));
    assert_eq!(mark(with_variable("run --config").arg(file)), "extra");
    assert_eq!(mark(with_variable("--runner").args(["env MARK=option", "run", &setting("last")])), "option");
}

#[test]
fn a_runner_that_drops_the_linkers_variables_can_end_with_start() {
    let mut command = redroc(&format!("{EMULATED} --runner"));
    command.arg(format!("env -u LD_PRELOAD {PROGRAM} start")).args(["exec", "--"]);
    assert_eq!(succeeds(command.arg(&plain_hip().path)), "the cubes are right\n");
}

#[test]
fn a_bad_runner_is_an_error_that_names_it() {
    let project = Project::echo();
    let output = fails(&mut project.redroc("--runner no-such-runner exec -- true"), &["cannot start no-such-runner"]);
    assert_eq!(output.status.code(), Some(127));
    fails(&mut redroc("--runner gdb doctor"), &["--runner is only for"]);
    fails(&mut project.redroc("run --config nonsense"), &["`--config nonsense` is no file or setting"]);

    for (configuration, cause) in [
        ("target.'cfg(unix)'.runner = 'a'\ntarget.'cfg(all())'.runner = 'b'", "cfg(all()) and cfg(unix)"),
        ("target.'cfg(unix)'.runner = 3", "expected a string, or an array"),
        ("include = ['config.toml']", "include each other"),
        ("include = ['absent.toml']", "absent.toml"),
    ] {
        project.write(".cargo/config.toml", configuration);
        fails(&mut project.redroc("run"), &[cause]);
    }
}
