//! Tests gdb and valgrind on programs that run under a fetched ROCm. It needs both.

use std::fs;

use crate::project::Project;
use crate::*;

/// The number of the line of `source` that holds `text`.
fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[track_caller]
fn assert_in_order(output: &str, parts: &[&str]) {
    let mut rest = output;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("expected {parts:?} in order, in:\n{output}")).1;
    }
}

#[test]
fn a_test_stops_at_breakpoints_under_cargo_and_under_nextest() {
    let project = Project::gpu_tests();
    let line = line_of(include_str!("gpu_tests.rs"), "for a breakpoint");
    let script =
        format!("break sample::reverse\nbreak lib.rs:{line}\nrun\nbacktrace 2\ncontinue\nprint first\ncontinue");
    project.write("script", &script);

    let gdb = "gdb -nx -batch -x script --args";
    let mut cargo = project.redroc("--check --runner");
    cargo.arg(gdb).args(["test", "--lib", "clean"]);
    let mut nextest = project.redroc("nextest run clean --debugger");
    nextest.arg(gdb);
    for command in [&mut cargo, &mut nextest] {
        let at_line = format!("Breakpoint 2, sample::clean () at src/lib.rs:{line}");
        let parts = ["Breakpoint 1, sample::reverse", "#1 ", "sample::clean", &at_line, "$1 = 63", "ok. 1 passed"];
        assert_in_order(&succeeds(command), &parts);
    }
}

#[test]
fn a_runner_from_cargos_configuration_debugs_cargo_run() {
    let project = Project::echo();
    let runner =
        "['env', 'MARK=x', 'gdb', '-nx', '-batch', '-ex=break sample::main', '-ex=run', '-ex=continue', '--args']";
    project.write(".cargo/config.toml", &format!("target.{TARGET}.runner = {runner}"));
    let output = succeeds(&mut project.redroc("run word"));
    assert_in_order(&output, &["Breakpoint 1, sample::main", r#"gfx1100 x ["word"]"#, "exited normally"]);
}

#[test]
fn exec_debugs_a_c_program_and_the_checker_still_sees_its_leak() {
    let source = include_str!("plain_hip.c");
    let program = redroc_tests::build("cc", source, "-g -no-pie -ldl", "plain_hip");
    let at_end = format!("break source.c:{}", line_of(source, "puts("));
    let mut command = redroc(&format!("{EMULATED} --check exec -- gdb -nx -batch"));
    // `info` is also the name of a program, and must not be taken for the one to debug.
    let commands = ["info", "set breakpoint pending on", "break hipMalloc", &at_end, "run", "backtrace", "continue"];
    for text in commands.into_iter().chain(["print values[3]", "continue"]) {
        command.args(["-ex", text]);
    }
    let output = succeeds(command.arg("plain_hip").current_dir(program.folder()));
    // gdb prints the checker's status, 66, in octal.
    let parts = ["in hipMalloc ()", "in main () at", "$1 = 27", "the cubes are right", "exited with code 0102"];
    assert_in_order(&output, &parts);
}

#[test]
fn a_copy_finds_the_libraries_beside_its_original_and_few_copies_are_kept() {
    let library = redroc_tests::build("cc", "int answer(void) { return 7; }", "-shared -fPIC", "libanswer.so");
    let link = format!("-L{} -lanswer -Wl,-rpath,$ORIGIN", library.folder().display());
    let program = redroc_tests::build("cc", "int answer(void); int main(void) { return answer(); }", &link, "program");
    // This stand-in for gdb runs its last argument, which is quicker.
    let launcher = "#include <unistd.h>\nint main(int n, char** words) { return execv(words[n - 1], words + n - 1); }";
    let gdb = redroc_tests::build("cc", launcher, "", "gdb");

    let cache = library.folder().join("cache");
    for index in 0..10 {
        let file = library.folder().join(format!("program-{index}"));
        succeeds(Command::new("cp").arg(&program.path).arg(&file));
        // ROCm stays in the usual cache, and only the copies go to this one.
        let mut command = redroc(&format!("{EMULATED} exec -- env"));
        command.arg(format!("REDROC_CACHE_DIR={}", cache.display())).args([PROGRAM, "start"]).arg(&gdb.path).arg(file);
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(7), "{output:?}");
    }
    assert_eq!(fs::read_dir(cache.join("programs")).unwrap().count(), 8);
}

#[test]
#[ignore = "valgrind takes half a minute over ROCm's libraries, and fetches glibc's symbols"]
fn valgrind_finds_a_planted_overrun_and_nothing_else() {
    let source = include_str!("plain_hip.c").replace("return 0;", "return code[size];");
    let program = redroc_tests::build("cc", &source, "-g -ldl", "plain_hip");
    let mut command = redroc(&format!("{EMULATED} exec -- valgrind --error-exitcode=9"));
    let place = format!("main (source.c:{})", line_of(&source, "code[size]"));
    let output = fails(command.arg(&program.path), &["Invalid read of size 1", &place, "1 errors from 1 contexts"]);
    assert_eq!(text(&output.stdout), "the cubes are right\n");
}

#[test]
fn valgrind_in_a_script_finds_nothing_wrong_with_a_program_that_uses_no_rocm() {
    succeeds(redroc(&format!("{EMULATED} exec -- sh -c")).arg("valgrind --error-exitcode=9 true"));
}
