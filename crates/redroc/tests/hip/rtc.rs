//! Tests compiling kernels at run time: errors and warnings, options and headers, the encodings of source, and the
//! cache on disk.
//!
//! Most tests compile a kernel that writes the value of one expression, run it, and compare with the value that the
//! expression must have. So a stale or damaged cache entry shows as a wrong number.

use std::fs;
use std::path::PathBuf;

use redroc::{CodeObject, ErrorKind};
use redroc_tests::{assert_refused, isolated};

use crate::*;

/// Runs a one-thread kernel that writes one number.
pub fn result_of(code: &CodeObject, name: &str) -> i64 {
    let stream = stream();
    let function = context().load_module(code).unwrap().load_function(name).unwrap();
    let mut out = stream.alloc_zeros::<i64>(1).unwrap();
    unsafe { stream.launch_builder(&function).arg(&mut out).launch(ONE_THREAD) }.unwrap();
    stream.clone_dtoh(&out).unwrap()[0]
}

/// The source of a kernel `k` that writes `expression`, which is on its second line.
pub fn returning(expression: &str) -> String {
    format!("extern \"C\" __global__ void k(long long* out) {{\n    *out = {expression};\n}}\n")
}

#[test]
fn a_syntax_error_carries_the_log_with_the_users_line() {
    let error = Compiler::new().name("mine.hip").compile(returning("undeclared_thing")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile);
    let log = error.log().unwrap();
    assert!(log.contains("undeclared_thing") && (log.contains("mine.hip:2:") || log.contains("mine.hip(2)")), "{log}");
    assert!(error.to_string().contains(log));
}

#[test]
fn warnings_come_with_the_code() {
    let source = format!("#warning mind the gap\n{}", returning("1"));
    for _fresh_and_cached in 0..2 {
        assert!(redroc::rtc::compile(&source).unwrap().log().contains("mind the gap"));
    }
}

#[test]
fn options_headers_and_name_expressions_take_effect() {
    let source = "#include \"lib/base.h\"\n\
        namespace n { template <class T, int N> __global__ void k(T* out) { *out = BASE + EXTRA * N; } }";
    // The second header of this name must replace the first.
    let compiler = Compiler::new()
        .header("lib/base.h", "#error replaced")
        .header("lib/base.h", "#define BASE 100")
        .define("EXTRA", 7);
    // A name expression instantiates a template, and lets the kernel be loaded by that C++ name. Its lowered name is
    // the mangled symbol. The results are 100 + 7·2 and 100 + 7·3.
    let code =
        compiler.name_expression("n::k<long long, 2>").name_expression("n::k<long long, 3>").compile(source).unwrap();
    assert_eq!([result_of(&code, "n::k<long long, 2>"), result_of(&code, "n::k<long long, 3>")], [114, 121]);
    assert!(code.lowered_name("n::k<long long, 2>").unwrap().starts_with("_Z"));
    assert_refused(Compiler::new().name_expression("absent<int>").compile(returning("1")), &["absent"]);
}

#[test]
fn a_name_expression_may_use_a_type_alias() {
    let source = "using Wide = long long;\ntemplate <class T> __global__ void k(T* out) { *out = sizeof(T); }";
    assert_eq!(result_of(&Compiler::new().name_expression("k<Wide>").compile(source).unwrap(), "k<Wide>"), 8);
}

#[test]
fn usual_includes_and_integer_types_are_there() {
    for includes in [
        "",
        "#include <hip/hip_runtime.h>\n#include <stdint.h>\n",
        "#include \"hip/hip_runtime.h\"\n#include <cstdint>\n",
    ] {
        let code = redroc::rtc::compile(
            includes.to_owned() + &returning("(int64_t(1) << 40) + uint8_t(257) + sizeof(uint32_t) + size_t(0)"),
        );
        // `uint8_t(257)` is 1, and the `sizeof` is 4.
        assert_eq!(result_of(&code.unwrap(), "k"), (1 << 40) + 5);
    }
    assert_refused(redroc::rtc::compile("#include <not_there.h>"), &["not_there.h"]);
}

#[test]
fn source_saved_in_other_ways_means_the_same() {
    let clean = format!("// caf\u{e9}\n#define SIX \\\n 6\n{}", returning("SIX"));
    // Each byte is one character in Latin-1. U+FEFF is the byte order mark.
    let latin1: Vec<u8> = clean.chars().map(|c| c as u8).collect();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    // UTF-8 with a byte order mark, with CRLF line ends, with no last newline, and with a trailing NUL.
    let texts =
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.trim_end().into(), format!("{clean}\0")];
    for source in texts.map(String::into_bytes).into_iter().chain([latin1, utf16]) {
        assert_eq!(result_of(&redroc::rtc::compile(&source).unwrap(), "k"), 6);
        assert_eq!(result_of(&Compiler::new().header("k.h", &source).compile("#include \"k.h\"").unwrap(), "k"), 6);
    }
}

#[test]
fn bad_settings_are_refused() {
    assert_refused(redroc::rtc::compile("int a;\nint\0 b;"), &["NUL", "line 2"]);
    assert_refused(Compiler::new().header("../escape.h", "").compile(""), &["escape.h", "relative path"]);
    assert_refused(Compiler::new().header("/tmp/escape.h", "").compile(""), &["relative path"]);
    assert_refused(Compiler::new().option("--no-such-option").compile(returning("1")), &["no-such-option"]);
}

/// Runs `body` in a child whose cache folder starts empty.
fn with_own_cache(body: impl FnOnce()) {
    let folder = tempfile::tempdir().unwrap();
    isolated(&[("REDROC_CACHE_DIR", folder.path().to_str().unwrap())], body);
}

/// The files in the compiler's cache. Each *entry* is the result of one *job*: a compilation's source, headers and
/// options.
fn cache_entries() -> Vec<PathBuf> {
    fs::read_dir(redroc::cache_dir().unwrap().join("rtc")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_cache_tells_jobs_apart() {
    with_own_cache(|| {
        // Gives the kernel's result, and whether the code came from the cache.
        let compile = |a: i32, b: &str, cache: bool| {
            let code = Compiler::new()
                .define("A", a)
                .header("b.h", b)
                .cache(cache)
                .compile("#include \"b.h\"\n".to_owned() + &returning("A + B"))
                .unwrap();
            (result_of(&code, "k"), code.was_cached())
        };
        // A new job.
        assert_eq!(compile(1, "#define B 10", true), (11, false));
        // The same job again.
        assert_eq!(compile(1, "#define B 10", true), (11, true));
        // The same job, with the cache off.
        assert_eq!(compile(1, "#define B 10", false), (11, false));
        // Another value of the macro.
        assert_eq!(compile(2, "#define B 10", true), (12, false));
        // Another header.
        assert_eq!(compile(1, "#define B 20", true), (21, false));
    });
}

#[test]
fn a_changed_file_on_disk_is_never_served_stale() {
    with_own_cache(|| {
        let folder = redroc::cache_dir().unwrap();
        for value in [1, 2] {
            fs::write(folder.join("value.h"), format!("#define VALUE {value}")).unwrap();
            let by_option = Compiler::new()
                .option(format!("-I{}", folder.display()))
                .compile("#include <value.h>\n".to_owned() + &returning("VALUE"));
            let by_path =
                redroc::rtc::compile(format!("#include \"{}/value.h\"\n{}", folder.display(), returning("VALUE")));
            assert_eq!([by_option, by_path].map(|code| result_of(&code.unwrap(), "k")), [value; 2]);
            // Only AMD's compiler ends a line at a carriage return.
            let after_return = is_amd().then_some("// tuning\r#include");
            // Other ways to spell an include: after a comment, and as a digraph that is split across lines.
            for start in ["/* tuning */ #include", "%:inc\\\nlude"].into_iter().chain(after_return) {
                let source = format!("{start} \"{}/value.h\"\n{}", folder.display(), returning("VALUE"));
                assert_eq!(result_of(&redroc::rtc::compile(source).unwrap(), "k"), value, "{start}");
            }
        }
    });
}

#[test]
fn threads_that_need_the_same_new_kernel_share_one_compilation() {
    // Nothing can be stored, so the disk cache cannot be what they share.
    isolated(&[("REDROC_CACHE_DIR", "/dev/null/cache")], || {
        let compiler = Compiler::new().device(&context());
        let start = std::sync::Barrier::new(8);
        let compile = || {
            start.wait();
            compiler.compile(returning("6")).unwrap()
        };
        let codes = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(compile)).map(|t| t.join().unwrap()));
        // A thread that was given another thread's result also reports `was_cached`.
        assert_eq!(codes.iter().filter(|code| !code.was_cached()).count(), 1);
        assert!(codes.iter().all(|code| result_of(code, "k") == 6));
    });
}

#[test]
fn damaged_cache_entries_are_rebuilt() {
    with_own_cache(|| {
        redroc::rtc::compile(returning("4")).unwrap();
        let other_jobs_entry = fs::read(&cache_entries()[0]).unwrap();
        fs::remove_file(&cache_entries()[0]).unwrap();

        let source = returning("5");
        redroc::rtc::compile(&source).unwrap();
        let entry = cache_entries().remove(0);
        let whole = fs::read(&cache_entries()[0]).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;

        // Empty, one byte short, with one bit flipped, and whole but for another source.
        for damaged in [&[][..], &whole[..whole.len() - 1], &flipped, &other_jobs_entry] {
            fs::write(&entry, damaged).unwrap();
            let code = redroc::rtc::compile(&source).unwrap();
            assert_eq!((result_of(&code, "k"), code.was_cached()), (5, false));
            assert!(redroc::rtc::compile(&source).unwrap().was_cached());
        }
    });
}

#[test]
fn processes_and_threads_may_write_one_entry_at_once() {
    let folder = tempfile::tempdir().unwrap();
    // One child process, in which three threads each compile the same three kernels.
    let writer = || {
        isolated(&[("REDROC_CACHE_DIR", folder.path().to_str().unwrap())], || {
            let compile = || {
                for value in 0..3 {
                    let code = redroc::rtc::compile(returning(&value.to_string())).unwrap();
                    assert_eq!(result_of(&code, "k"), value);
                }
            };
            std::thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(compile))));
        })
    };

    // The parent starts three children at once. A child finds its test by the name of the thread that starts it.
    let named = || std::thread::Builder::new().name(std::thread::current().name().unwrap().into());
    std::thread::scope(|scope| {
        // This variable is set only in a child, which runs the test from its start and must call `writer` just once.
        if std::env::var_os("REDROC_TEST_CHILD").is_none() {
            (0..2).for_each(|_| drop(named().spawn_scoped(scope, writer).unwrap()));
        }
        writer();
    });
    // One entry for each kernel, and no other file left behind.
    assert_eq!(fs::read_dir(folder.path().join("rtc")).unwrap().count(), 3);
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    isolated(&[("REDROC_CACHE_DIR", "/dev/null/cache")], || {
        assert_eq!(result_of(&redroc::rtc::compile(returning("8")).unwrap(), "k"), 8)
    });
}
