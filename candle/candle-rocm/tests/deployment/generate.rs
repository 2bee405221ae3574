//! Runs the example `generate` as a user would: with a GGUF file, and shipped in a container with a pack.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use candle_rocm::quantized::gguf_file::Content;
use candle_rocm::quantized::tokenizer::TokenizerFromGguf;
use tokenizers::Tokenizer;
use tokenizers::normalizers::Lowercase;

use crate::container::Container;
use crate::model;

/// One GPU of each wave size. They have other matrix instructions, and so other kernels.
const GPUS: [&str; 2] = ["gfx1100", "gfx90a"];

/// The example's program, beside the folder of this test's.
fn example() -> PathBuf {
    let this_test = std::path::absolute(std::env::args_os().next().unwrap()).unwrap();
    let example = this_test.ancestors().nth(2).unwrap().join("examples/generate");
    assert!(example.is_file(), "{} is missing; build it with `cargo build --examples`", example.display());
    example
}

/// `cargo redroc` with these blank-separated arguments, in a folder.
fn cargo_redroc(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("REDROC_RUNNER").expect("run this test with `cargo redroc test`"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

/// Asserts how a command ends, and that it prints each of `parts`. It returns all that was printed.
#[track_caller]
fn assert_ends(command: &mut Command, succeeds: bool, parts: &[&str]) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert!(status.success() == succeeds && status.code().is_some(), "{status}\n{printed}");
    assert!(parts.iter().all(|part| printed.contains(part)), "expected {parts:?} in: {printed}");
    printed
}

/// A text of this many tokens.
fn prompt(tokens: usize) -> String {
    "The quick brown fox jumps over the lazy dog. ".chars().cycle().take(tokens).collect()
}

#[test]
#[ignore = "compiles a model's kernels for two GPUs"]
fn in_a_read_only_container_without_hiprtc_it_answers_from_a_pack() {
    let container = Container::new();
    let work = tempfile::tempdir().unwrap();
    model::write(&work.path().join("model.gguf")).unwrap();

    // Of the lengths below, the warm-up has neither 40 nor 500.
    let mut record = cargo_redroc(work.path(), &format!("--arch {} pack --output kernels.pack", GPUS.join(",")));
    record.args(["--without", "rocblas,hipblaslt", "--"]).arg(example());
    assert_ends(record.args(["--model", "model.gguf", "--warm-up", "512", "--tokens", "0"]), true, &GPUS);

    container.add(&example(), "generate");
    container.add(Path::new("/bin/sh"), "sh");
    for name in ["model.gguf", "kernels.pack"] {
        container.add(&work.path().join(name), name);
    }
    let generate = |gpu, arguments: &str| {
        let mut command = container.command(gpu, "/generate");
        command.args(["--model", "/model.gguf"]).args(arguments.split_whitespace());
        command
    };

    // The container is what it claims to be.
    let script = r#"while read line; do echo $line; done < /proc/self/status; echo > /new"#;
    let claims = ["Uid: 65534 65534", "CapEff: 0000000000000000", "Read-only file system"];
    assert_ends(container.command(GPUS[0], "/sh").args(["-c", script]), false, &claims);
    let without_pack = assert_ends(&mut generate(GPUS[0], ""), false, &["hiprtc was not found"]);
    assert!(!without_pack.contains("first token"), "{without_pack}");

    for gpu in GPUS {
        for tokens in [1, 2, 3, 40, 500] {
            let prompt = prompt(tokens);
            let expected = [
                "no hipRTC",
                "no rocRAND",
                "no rocBLAS",
                "no hipBLASLt",
                &format!("\n{prompt}"),
                &format!("prompt: {tokens} tokens"),
                "decoding: 3 tokens",
                "in all: 0 kernels compiled in 0.0ns, 0 found on disk",
                "the CPU's text is the same",
            ];
            assert_ends(generate(gpu, "--pack /kernels.pack --check --tokens 4").arg(&prompt), true, &expected);
        }
    }

    // The start-up check finds a GPU that the pack is not for.
    let advice = ["the kernel pack lacks `", "for gfx1201", "is for gfx1100 under HIP", "cargo redroc pack"];
    assert_ends(&mut generate("gfx1201", "--pack /kernels.pack"), false, &advice);

    // A pack from one short prompt serves that prompt. For a long one, the error names the first kernel that it lacks.
    let mut record = cargo_redroc(work.path(), &format!("--arch {} exec --", GPUS[0]));
    record.arg(example()).args(["--model", "model.gguf", "--record", "short.pack", "--tokens", "4", "T"]);
    // The container has no rocBLAS, so it needs the kernels that run in its place.
    assert_ends(record.env("REDROC_RECORDING_WITHOUT", "rocblas,hipblaslt"), true, &["short.pack has"]);
    container.add(&work.path().join("short.pack"), "short.pack");
    assert_ends(&mut generate(GPUS[0], "--pack /short.pack --tokens 4 T"), true, &["in all: 0 kernels compiled"]);
    let advice = ["the kernel pack lacks `", "at these sizes"];
    assert_ends(generate(GPUS[0], "--pack /short.pack").arg(prompt(40)), false, &advice);
}

#[test]
#[ignore = "compiles a model's kernels"]
fn it_prints_whole_characters_and_names_a_bad_file() {
    let work = tempfile::tempdir().unwrap();
    let model = work.path().join("model.gguf");
    model::write(&model).unwrap();
    let generate = |arguments: &str| {
        let mut command = cargo_redroc(work.path(), "start");
        command.arg(example()).args(arguments.split_whitespace());
        command
    };

    // These characters have two, three and four bytes, and so as many tokens.
    let expected = ["\né€🦀", "prompt: 9 tokens", "the CPU's text is the same"];
    assert_ends(&mut generate("--model model.gguf --check --tokens 4 é€🦀"), true, &expected);

    // A tokenizer of its own replaces the file's. This one turns the prompt into lower case.
    let mut tokenizer = Tokenizer::from_gguf(&Content::read(&mut File::open(&model).unwrap()).unwrap()).unwrap();
    tokenizer.with_normalizer(Some(Lowercase)).unwrap();
    tokenizer.save(work.path().join("lower.json"), false).unwrap();
    assert_ends(&mut generate("--model model.gguf --tokenizer lower.json --tokens 0 ABC"), true, &["\nabc\n"]);

    let whole = std::fs::read(&model).unwrap();
    std::fs::write(work.path().join("cut.gguf"), &whole[..whole.len() / 2]).unwrap();
    for (arguments, parts) in [
        ("--model cut.gguf", ["cannot load", "cut.gguf"]),
        ("--model absent.gguf", ["absent.gguf", "No such file"]),
        ("--model model.gguf --tokenizer absent.json", ["tokenizer absent.json", "No such file"]),
        ("--model model.gguf --pack model.gguf", ["model.gguf", "not a kernel pack"]),
    ] {
        assert_ends(&mut generate(arguments), false, &parts);
    }
}
