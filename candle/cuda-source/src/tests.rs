//! Tests the expanded source against the host's C preprocessor, which must make the same of it as of the original.

use std::process::Command;

use super::*;

/// A folder with these files.
fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn kernel(path: PathBuf, options: &[&str]) -> Kernel {
    Kernel { path, options: options.iter().map(|&option| option.to_owned()).collect() }
}

/// The words that the preprocessor makes of a file.
fn preprocessed(file: &Path, options: &[&str]) -> Vec<String> {
    // GNU C has raw strings too, so this needs no C++ compiler.
    let output = Command::new("cc").args(["-E", "-P", "-w", "-xc"]).args(options).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(String::from).collect()
}

#[test]
fn expanded_source_means_what_the_original_does() {
    let main = r#"
        #if 0
        #include "once.cuh"
        #include <missing.h>
        #endif
        after_skipped __LINE__
        /* #include "twice.inc"
        #include "twice.inc" */
        const char* text = "/*";
        #  include /* why */ "sub/../once.cuh" /* a comment
        that goes on */
        #include"once.cuh"
        // A continued comment \
        #include "twice.inc"
        #define NAME first
        #include \
            <twice.inc>
        #undef NAME
        #define NAME second
        #include "twice.inc" // it's here again
        #include "sub/cycle.h"
        end __LINE__"#;
    let files = [
        ("src/main.cu", main),
        ("src/once.cuh", "\u{feff}#pragma once\r\nonce __LINE__\r\n#define LAST \\\r\n"),
        ("src/sub/cycle.h", "#ifndef CYCLE\n#define CYCLE\n#include \"once.cuh\"\ncycle\n#endif"),
        ("src/sub/once.cuh", "#pragma once\n#include \"cycle.h\"\nother_once"),
        ("include/twice.inc", "twice NAME"),
        ("include/first.h", "first_header"),
    ];
    let folder = folder(&files);
    let path = |name| folder.path().join(name);
    let include = format!("-I{}", path("include").display());
    let options = [&include, "-include", "first.h"];

    let files_read = build(&[kernel(path("src/main.cu"), &options)], &path("out")).unwrap();
    let expected = preprocessed(&path("src/main.cu"), &options);
    assert!(expected.ends_with(&["other_once", "cycle", "end", "22"].map(String::from)), "{expected:?}");
    assert_eq!(preprocessed(&path("out/main.ptx"), &[]), expected);
    for (name, _) in files {
        assert!(files_read.contains(&path(name)), "{name} is not watched");
    }
}

#[test]
fn a_raw_string_hides_a_directive_and_a_digit_separator_hides_nothing() {
    let source = "R\"x(\n#include \"a.h\" )\"\n)x\" 1'000 /*\n#include \"b.h\" */\n#include \"c.h\"\n";
    let lines = Vec::from_iter(scan::lines(source));
    assert_eq!(String::from_iter(lines.iter().map(|line| line.text)), source);
    let directives = Vec::from_iter(lines.iter().filter_map(|line| line.directive()));
    assert!(matches!(directives[..], [scan::Directive::Include { name: "c.h", .. }]));
}

#[test]
fn options_are_carried_and_nvidias_headers_are_left_to_the_compiler() {
    let source = "#include <cuda_fp16.h>\n#include \"cutlass/cutlass.h\"\n";
    let toolkit = [("cuda/cuda_runtime_api.h", ""), ("cuda/cuda_fp16.h", "theirs"), ("cutlass/cutlass.h", "theirs")];
    let folder = folder(&[&toolkit[..], &[("k.cu", source)]].concat());
    let toolkit = folder.path().join("cuda");
    let options = ["-DX=a b", "-I", toolkit.to_str().unwrap(), "-Xcompiler", "-I", "--use_fast_math"];
    build(&[kernel(folder.path().join("k.cu"), &options)], folder.path()).unwrap();

    let text = fs::read_to_string(folder.path().join("k.ptx")).unwrap();
    let head = "// redroc CUDA source, version 1\n// name: k.cu\n\
                // option: -DX=a b\n// option: -Xcompiler=-I\n// option: --use_fast_math\n\n";
    assert!(text.starts_with(head) && !text.contains("theirs"), "{text}");
    assert!(source.lines().all(|line| text.contains(line)), "{text}");
}

#[test]
fn mistakes_are_named() {
    // Each of these headers includes the next one twice, so the last would be expanded 4,096 times.
    let names = Vec::from_iter((0..=12).map(|level| format!("{level}.h")));
    let mut texts = Vec::from_iter(names[1..].iter().map(|next| format!("#include \"{next}\"\n").repeat(2)));
    texts.push(format!("/*{}*/", " ".repeat(1 << 20)));
    let mut files = Vec::from_iter(names.iter().zip(&texts).map(|(name, text)| (name.as_str(), text.as_str())));
    files.extend([("k.cu", ""), ("sub/k.cu", "")]);
    let folder = folder(&files);

    let kernel = |name, options| kernel(folder.path().join(name), options);
    for (kernels, cause) in [
        (vec![kernel("missing.cu", &[])], "missing.cu"),
        (vec![kernel("k.cu", &[]), kernel("sub/k.cu", &[])], "also written to k.ptx"),
        (vec![kernel("k.cu", &["-I"])], "-I needs a value"),
        (vec![kernel("k.cu", &["-DX=1\n2"])], "line break"),
        (vec![kernel("0.h", &[])], "passes 64 MiB"),
    ] {
        let error = build(&kernels, folder.path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
