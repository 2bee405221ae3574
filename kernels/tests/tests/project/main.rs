//! Makes a project outside the checkout by the manual's words, and then treats it as users do.
//!
//! It is one test, since each step builds on what the last has compiled.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

const MANUAL: &str = include_str!("../../../../docs/rust-kernels.md");
const MISUSE: &str = include_str!("misuse.rs.in");
/// What the manual says that its project, `squares`, prints: `x * x + offset` for 1, 2 and 3, with an offset of 0.5.
const PRINTED: &str = "[1.5, 4.5, 9.5]";

/// A user's project. Its methods below `edit` are the steps of the test, in order.
struct Project {
    folder: PathBuf,
}

/// The project's target folder, which lasts from run to run so that dependencies are built once.
fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel-project")
}

impl Project {
    /// Runs a script in the project's folder, with `cargo-redroc` on the path and `$REDROC` as this checkout.
    fn shell(&self, script: &str) -> Output {
        // `cargo redroc` puts its own path in this variable.
        let runner = PathBuf::from(env::var_os("REDROC_RUNNER").expect("run this with `cargo redroc`"));
        let path = format!("{}:{}", runner.parent().unwrap().display(), env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.folder).env("PATH", path).env("CARGO_TARGET_DIR", target());
        command.env("REDROC", Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap());
        command.env("CARGO_TERM_COLOR", "never").env_remove("HIP_ARCH").output().unwrap()
    }

    /// Asserts that a script succeeds or fails as `success` says, and prints each of `parts`. Returns all that it
    /// printed.
    #[track_caller]
    fn expect(&self, script: &str, success: bool, parts: &[&str]) -> String {
        let output = self.shell(script);
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() == success, "{script}: {}\n{text}", output.status);
        assert!(parts.iter().all(|part| text.contains(part)), "{script}: expected {parts:?} in\n{text}");
        text
    }

    /// Runs the manual's commands and writes its files.
    fn follow_the_manual(parent: &Path) -> Self {
        let mut project = Self { folder: parent.into() };
        let mut printed = String::new();
        // Each fenced block is a script, or a Rust file whose first line is a comment with its path.
        for (language, code) in MANUAL.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            match language {
                "sh" => printed = project.expect(code, true, &[]),
                "rust" => fs::write(project.folder.join(&code.lines().next().unwrap()["// ".len()..]), code).unwrap(),
                _ => {}
            }
            // The first block makes the project, and the rest run inside it.
            project.folder = parent.join("squares");
        }
        assert!(MANUAL.contains(PRINTED) && printed.contains(PRINTED) && !printed.contains("warning"), "{printed}");
        project
    }

    /// Replaces text in the project's kernel source.
    fn edit(&self, from: &str, to: &str) {
        let file = self.folder.join("src/lib.rs");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(from, to)).unwrap();
    }

    fn the_binary_runs_after_being_moved(&self) {
        // The build script's outputs are hidden during the run, to show that the binary holds its GPU code itself.
        let hide = r#"mv "$CARGO_TARGET_DIR/debug/build" "$CARGO_TARGET_DIR/hidden""#;
        let restore = r#"mv "$CARGO_TARGET_DIR/hidden" "$CARGO_TARGET_DIR/debug/build""#;
        // The runner's `start` runs a program on the chosen device.
        let run = r#"cp "$CARGO_TARGET_DIR/debug/squares" ../moved; "$REDROC_RUNNER" start ../moved"#;
        self.expect(&format!("{hide}; trap '{restore}' EXIT; {run}"), true, &[PRINTED]);
    }

    fn an_edit_rebuilds_the_kernel_and_writes_nothing_among_the_sources(&self) {
        // Before the edit, nothing is rebuilt.
        self.expect("cargo build --verbose", true, &["Fresh squares"]);
        self.edit("+ offset", "- offset");
        // Every file of the project, with the time at which it was last modified.
        let list = "find . -printf '%p %T@\\n'";
        let before = self.expect(list, true, &[]);
        self.expect("cargo redroc run", true, &["[0.5, 3.5, 8.5]"]);
        assert_eq!(self.expect(list, true, &[]), before);
    }

    fn misuse_does_not_compile(&self) {
        fs::create_dir(self.folder.join("examples")).unwrap();
        fs::write(self.folder.join("examples/misuse.rs"), MISUSE).unwrap();
        let errors = self.expect("cargo build --example misuse --message-format short", false, &[]);

        // After the first line, each comment in that file is a text that the error on its line must have.
        for (number, line) in (1..).zip(MISUSE.lines()).skip(1) {
            let Some((_, wanted)) = line.split_once(" // ") else { continue };
            let place = format!("examples/misuse.rs:{number}:");
            let found = errors.lines().any(|error| error.starts_with(&place) && error.contains(wanted));
            assert!(found, "line {number} has no error that says {wanted:?}:\n{errors}");
        }
    }

    fn failures_say_what_to_do(&self) {
        // As on a machine without `rust-src`: there is no cached build of `core` for the GPU, and no source for one.
        let bare = r#"REDROC_CACHE_DIR="$PWD/../empty" REDROC_RUST_SRC="$PWD/../empty""#;
        self.expect(&format!("{bare} cargo check"), true, &["warning", "rustup component add rust-src"]);
        self.expect(&format!("{bare} cargo build"), false, &["error", "rustup component add rust-src"]);
        self.expect(&format!("DOCS_RS=1 {bare} cargo check"), true, &[]);
        self.expect("HIP_ARCH=gfx9999 cargo build", false, &["does not know the GPU gfx9999"]);

        // The host has this method from `std`; the GPU does not.
        self.edit("- offset", "- offset.asinh()");
        self.expect("cargo build", false, &["no method named `asinh`", "src/lib.rs:9:"]);
    }
}

#[test]
fn a_project_that_follows_the_manual_works() {
    // Runs of this test on other devices share the build folder, so they take turns.
    let turn = fs::File::create(target().with_extension("lock")).unwrap();
    turn.lock().unwrap();

    // The blanks in the folder's name test paths that have them.
    let parent = tempfile::Builder::new().prefix("a project ").tempdir().unwrap();
    let project = Project::follow_the_manual(parent.path());
    project.the_binary_runs_after_being_moved();
    project.an_edit_rebuilds_the_kernel_and_writes_nothing_among_the_sources();
    project.misuse_does_not_compile();
    project.failures_say_what_to_do();
}
