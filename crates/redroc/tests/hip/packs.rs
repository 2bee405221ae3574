//! Tests recording kernels in one process, and serving them in another. Recording and installing last for a process's
//! life, so each happens in a child.

use std::path::Path;

use redroc::ErrorKind;
use redroc::rtc::{Pack, Recording, compiler_stats};
use redroc_tests::{Child, assert_refused, isolated};

use crate::rtc::{result_of, returning};
use crate::*;

const TEMPLATE: &str = "template <int N> __global__ void k(long long* out) { *out = N + OFFSET; }";

/// Compiles and runs an instance of [`TEMPLATE`]. It gives the result, and whether the code came from a pack.
fn instance(number: i32, offset: i32) -> redroc::Result<(i64, bool)> {
    let name = format!("k<{number}>");
    let code = Compiler::new().define("OFFSET", offset).name_expression(&name).compile(TEMPLATE)?;
    Ok((result_of(&code, &name), code.was_packed()))
}

/// Calls `body` with a folder, which is the same in the parent and in each child that it makes with the closure.
fn with_shared_folder(body: impl FnOnce(&Path, &dyn Fn(&str) -> Child)) {
    let made = (!Child::is_this_process()).then(|| tempfile::tempdir().unwrap());
    let folder =
        made.as_ref().map_or_else(|| std::env::var_os("FOLDER").unwrap().into(), |made| made.path().to_owned());
    body(&folder, &|part| Child::new(part).env("FOLDER", &folder));
}

#[test]
fn a_pack_serves_what_was_recorded_and_the_rest_is_compiled() {
    with_shared_folder(|folder, child| {
        let path = folder.join("kernels.pack");
        child("record").run(|| {
            // The first comes before the recording, and the second is then found in the cache.
            instance(1, 10).unwrap();
            instance(2, 10).unwrap();
            Recording::start();
            assert_eq!(instance(2, 10).unwrap(), (12, false));
            assert_eq!(instance(3, 10).unwrap(), (13, false));
            Recording::so_far().pack.write(&path).unwrap();
        });

        child("use").run(|| {
            let pack = Pack::read(&path).unwrap();
            // Reading a pack does not install it.
            assert_eq!(instance(2, 10).unwrap(), (12, false));
            unsafe { pack.install() }.unwrap();
            Recording::start();
            assert_eq!(instance(2, 10).unwrap(), (12, true));
            assert_eq!(instance(3, 10).unwrap(), (13, true));
            // What a pack serves is recorded again.
            assert_eq!(Recording::so_far().pack.to_bytes(), pack.to_bytes());

            assert_eq!(instance(1, 10).unwrap(), (11, false));
            assert_eq!(instance(2, 20).unwrap(), (22, false));
            let stats = compiler_stats();
            assert_eq!((stats.compiled + stats.cached, stats.packed), (3, 2));
        });

        // Before HIP 7, and on an NVIDIA GPU, HIP's own library has the compiler's functions too.
        if hip_major() < 7 || !is_amd() {
            return;
        }
        if !Child::is_this_process() {
            let hip = redroc::sys::hip::LIBRARY.load().unwrap();
            std::fs::create_dir(folder.join("lib")).unwrap();
            std::os::unix::fs::symlink(hip, folder.join("lib").join(hip.file_name().unwrap())).unwrap();
        }
        child("without hipRTC").env("ROCM_PATH", folder).run(|| {
            unsafe { Pack::read(&path).unwrap().install() }.unwrap();
            assert_eq!(instance(3, 10).unwrap(), (13, true));
            let unrecorded = assert_refused(instance(1, 10), &["lacks `k<1> in kernel.hip`", "hiprtc was not found"]);
            assert_eq!(unrecorded.kind(), ErrorKind::Unavailable);
            assert_refused(instance(2, 20), &["`k<2> in", "other source or options"]);
            let other_gpu = Compiler::new().arch("gfx906".parse().unwrap()).compile(returning("1"));
            assert_refused(other_gpu, &["`void k(long long* out) in", "for gfx906", "The pack is for gfx"]);
        });
    });
}

#[test]
fn source_that_reads_a_file_is_left_out_with_a_note() {
    isolated(&[], || {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("number.h"), "#define NUMBER 4").unwrap();
        let source = format!("#include \"number.h\"\n{}", returning("NUMBER"));

        Recording::start();
        let code = Compiler::new().option(format!("-I{}", folder.path().display())).compile(source).unwrap();
        assert_eq!(result_of(&code, "k"), 4);
        let recording = Recording::so_far();
        assert_eq!(recording.pack.kernels().len(), 0);
        assert!(recording.left_out.first().unwrap().contains("may read a file"), "{recording:?}");
    });
}
