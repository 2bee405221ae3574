//! Tests the child processes of a program under a fetched ROCm. One that uses HIP gets it without knowing of redroc,
//! and any other runs as it would anywhere.

use crate::project::Project;
use crate::*;

/// Runs a shell script on the emulator. A test adds its arguments, from `$1`.
fn shell(script: &str) -> Command {
    let mut command = redroc(&format!("{EMULATED} exec -- sh -ec"));
    command.args([script, "sh"]);
    command
}

/// A program that names HIP. It prints its own path, `REDROC_EMU_GPUS` and its arguments, and fails with 5 unless
/// HIP loads.
fn reporter() -> redroc_tests::Built {
    let source = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char** words) {
            char path[4096] = {0};
            if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return 2;
            printf("%s %s ", path, getenv("REDROC_EMU_GPUS"));
            for (int i = 0; i < count; i++) printf("[%s]", words[i]);
            return dlopen("libamdhip64.so.7", RTLD_LAZY) ? 0 : 5;
        }"#;
    redroc_tests::build("cc", source, "-ldl", "reporter")
}

#[test]
fn a_test_runs_itself_again_for_the_gpu_and_for_the_compiler_alone() {
    assert!(succeeds(&mut Project::gpu_tests().redroc("test --lib rerun")).contains("test rerun ... ok"));
}

#[test]
fn a_hip_program_works_below_programs_that_use_no_rocm() {
    let program = plain_hip();
    let output = succeeds(shell(r#"echo "$1" | xargs timeout 100 env"#).arg(&program.path));
    assert_eq!(output, "the cubes are right\n");
}

#[test]
fn a_child_that_is_linked_to_hip_starts_in_each_way() {
    let root = succeeds(&mut redroc("--rocm 7.2 fetch"));
    let hip = format!("{}/usr/lib/x86_64-linux-gnu/libamdhip64.so", root.lines().last().unwrap());
    let source = "int hipGetDeviceCount(int*); int main(void) { int n = 0; hipGetDeviceCount(&n); return n != 1; }";
    let program = redroc_tests::build("cc", source, &format!("{hip} -Wl,--allow-shlib-undefined"), "linked");
    let parent = r#"
        #define _GNU_SOURCE
        #include <spawn.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char** path) {
            char* words[] = {"linked", 0};
            int id, status;
            if (system(path[1])) return 1;
            if (posix_spawn(&id, path[1], 0, 0, words, environ) || wait(&status) < 0 || status) return 2;
            if (posix_spawnp(&id, "linked", 0, 0, words, environ) || wait(&status) < 0 || status) return 3;
            for (int way = 0; way < 4; way++) {
                if (!fork()) {
                    if (way == 0) execv(path[1], words);
                    if (way == 1) execve(path[1], words, environ);
                    if (way == 2) execvp("linked", words);
                    if (way == 3) execvpe("linked", words, environ);
                    _exit(1);
                }
                if (wait(&status) < 0 || status) return 4 + way;
            }
            return !posix_spawnp(&id, "no-such-program", 0, 0, words, environ);
        }"#;
    let parent = redroc_tests::build("cc", parent, "", "parent");
    succeeds(shell(r#"PATH="$PATH:$1" "$2" "$3""#).args([program.folder(), &parent.path, &program.path]));
}

#[test]
fn children_that_are_particular_about_their_libraries_are_unharmed() {
    let sanitized = redroc_tests::build("cc", "int main(void) { return 0; }", "-fsanitize=address", "sanitized");
    // rustc's libraries need much static thread-local storage.
    let output = shell(r#""$1"; rustc --version"#).arg(&sanitized.path).output().unwrap();
    assert!(output.status.success() && text(&output.stdout).starts_with("rustc"), "{output:?}");
}

#[test]
fn a_blank_in_the_caches_path_does_no_harm() {
    let root = succeeds(&mut redroc("--rocm 7.2 fetch"));
    let releases = std::path::Path::new(root.lines().last().unwrap()).ancestors().nth(2).unwrap();
    let cache = tempfile::Builder::new().prefix("a cache").tempdir().unwrap();
    std::os::unix::fs::symlink(releases, cache.path().join("rocm")).unwrap();
    succeeds(shell(r#""$1""#).arg(&reporter().path).env("REDROC_CACHE_DIR", cache.path()));
}

#[test]
fn a_child_keeps_its_path_its_name_its_arguments_and_its_parents_variables() {
    let program = reporter();
    let script = r#"REDROC_EMU_GPUS=gfx90a bash -c 'exec -a -name "$0" -- --help "" "two words"' "$1""#;
    let expected = format!("{} gfx90a [-name][--][--help][][two words]", program.path.display());
    assert_eq!(succeeds(shell(script).arg(&program.path)), expected);
}

#[test]
fn a_child_that_uses_no_rocm_has_nothing_of_it_loaded() {
    let output = shell("cat /proc/self/maps").output().unwrap();
    let maps = text(&output.stdout);
    assert!(maps.contains("libc.so") && !maps.contains("/rocm/") && !maps.contains("libhsa"), "{maps}");
    assert!(!text(&output.stderr).contains("ld.so"), "{output:?}");
}

#[test]
fn a_child_without_the_rocm_path_is_left_alone_until_it_is_started_by_name() {
    let program = reporter();
    assert_eq!(shell(r#"env -u ROCM_PATH "$1""#).arg(&program.path).output().unwrap().status.code(), Some(5));
    succeeds(shell(r#"env -u ROCM_PATH -u LD_PRELOAD "$REDROC_RUNNER" start "$1""#).arg(&program.path));
}

#[test]
fn the_command_itself_is_not_handed_over() {
    // A hand-over executes `REDROC_RUNNER`, which here fails.
    let mut command = shell(r#"REDROC_RUNNER=/bin/false "$1" --version"#);
    assert!(succeeds(command.arg(PROGRAM)).starts_with("cargo-redroc"));
}
