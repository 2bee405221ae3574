//! Tests the advice for an option of `cargo redroc` that comes after the subcommand.

use crate::project::Project;
use crate::*;

#[test]
fn a_misplaced_option_is_shown_in_its_place() {
    // Outside any project, so that a command that wrongly went on to cargo would end at once.
    let folder = tempfile::tempdir().unwrap();
    for (arguments, advice) in [
        ("test --check", "`cargo redroc --check test …`"),
        ("test some_name --arch gfx90a -- --exact", "`cargo redroc --arch gfx90a test …`"),
        ("run -rp package --example name --rocm=6.4", "`cargo redroc --rocm=6.4 run …`"),
        ("bench --scatter", "`cargo redroc --scatter SEED bench …`"),
        ("nextest run --check", "`cargo redroc --check nextest …`"),
        ("exec --check -- true", "`cargo redroc --check exec …`"),
        ("fetch rocblas --rocm 6.4", "`cargo redroc --rocm 6.4 fetch …`"),
        ("selftest --offline", "`cargo redroc --offline selftest …`"),
    ] {
        fails(redroc(arguments).current_dir(&folder), &["goes before the subcommand", advice]);
    }
    fails(&mut redroc("fetch --nonsense"), &["unexpected argument '--nonsense'"]);
}

#[test]
fn cargos_options_and_the_programs_arguments_pass_through() {
    let project = Project::echo();
    assert_eq!(succeeds(&mut project.redroc("run --offline -- --check")), r#"gfx1100 none ["--check"]"#);
    let output = succeeds(&mut project.redroc("run --bin sample word --check --config x"));
    assert_eq!(output, r#"gfx1100 none ["word", "--check", "--config", "x"]"#);
    assert_eq!(succeeds(&mut project.redroc("exec echo --check")), "--check\n");
}
