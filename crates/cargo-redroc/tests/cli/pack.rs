//! Tests `cargo redroc pack`. The program that it records is a part of the test, in a child process.

use std::process::Command;

use redroc::hip::HipContext;
use redroc::rtc::{Compiler, Pack};
use redroc_tests::{Child, assert_refused};

use crate::{fails, redroc};

/// Compiles a kernel whose name depends on the GPU, as a tensor kernel's may.
fn use_kernel_for_this_gpu() -> redroc::CodeObject {
    let context = HipContext::new(0).unwrap();
    let name = format!("k<{}>", context.properties().multiprocessors);
    let code = Compiler::new().name_expression(&name).compile("template <int N> __global__ void k() {}").unwrap();
    context.load_module(&code).unwrap().load_function(&name).unwrap();
    code
}

#[test]
fn each_gpu_gets_the_kernels_that_the_program_uses_there() {
    // Each child runs this test from its start, and only the parent makes the folder that they all run in.
    let folder = (!Child::is_this_process()).then(|| tempfile::tempdir().unwrap());
    let child = |part: &str, arguments: &str| {
        let mut command: Command = redroc(arguments);
        command.current_dir(folder.as_ref().map_or(".".as_ref(), tempfile::TempDir::path));
        Child::bare(part).through(command)
    };
    let pack_path = folder.as_ref().map_or("k.pack".into(), |folder| folder.path().join("k.pack"));

    child("record", "--arch gfx1100,gfx90a pack --output k.pack --").run(|| drop(use_kernel_for_this_gpu()));
    let appending = "--arch gfx1201 pack --append --without rocblas --multiprocessors 7,9 --output k.pack --";
    let appended = child("append", appending).run(|| {
        use_kernel_for_this_gpu();
        assert_refused(redroc::blas::RocBlas::new(HipContext::new(0).unwrap().default_stream()), &["hidden"]);
    });
    child("use", "--arch gfx90a exec --").run(|| {
        // SAFETY: the earlier children have just recorded it.
        unsafe { Pack::read(&pack_path).unwrap().install() }.unwrap();
        assert!(use_kernel_for_this_gpu().was_packed());
    });

    let summary = appended.unwrap().stderr;
    assert!(summary.contains("has 1 kernel for gfx1100, 2 kernels for gfx1201, 1 kernel for gfx90a"), "{summary}");
    let pack = Pack::read(&pack_path).unwrap();
    let mut contents = Vec::from_iter(pack.kernels().map(|kernel| format!("{}: {}", kernel.arch(), kernel.name())));
    contents.sort();
    // The emulated gfx90a has settings of `sramecc` and `xnack`, which its code must not depend on.
    let expected = ["gfx1100: k<48>", "gfx1201: k<7>", "gfx1201: k<9>", "gfx90a: k<104>"];
    assert_eq!(contents, expected.map(|start| format!("{start} in kernel.hip")));
}

#[test]
fn a_failure_leaves_the_earlier_file_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let earlier = folder.path().join("k.pack");
    std::fs::write(&earlier, "earlier").unwrap();
    for (arguments, parts) in [
        ("--arch gfx1100 pack -o k.pack -- false", ["k.pack was not written", "false failed"]),
        ("--arch gfx1100 pack -o k.pack -- true", ["k.pack was not written", "used no kernel"]),
        ("--arch gfx1100 pack --append -o k.pack -- true", ["cannot read k.pack", "not a kernel pack"]),
        ("--arch gfx1100,gfx600 pack -o k.pack -- false", ["the emulator has no gfx600", "gfx90a"]),
        ("--arch gfx1100 pack -o no/k.pack -- false", ["cannot write no/k.pack", "No such file"]),
        ("--arch gfx1100 pack -o . -- false", ["cannot write .", "not a regular file"]),
    ] {
        fails(redroc(arguments).current_dir(&folder), &parts);
        assert_eq!(std::fs::read(&earlier).unwrap(), b"earlier");
    }
}
