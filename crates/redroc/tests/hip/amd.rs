//! Tests the parts of redroc's core that depend on AMD's architectures, file formats, compiler or runtime.
//!
//! This file tests the choice of a target and the loading of code. Its independent inputs are two offload bundles that
//! clang built from `fixtures/answer.hip`, whose kernel writes 42.

mod runtime;
mod variables;

use redroc::ErrorKind;
use redroc_tests::{Child, assert_refused};

use crate::*;

/// A bundle with the kernel `answer` for several GPUs.
const PLAIN: &[u8] = include_bytes!("fixtures/plain.hipfb");
/// The same bundle, compressed.
const COMPRESSED: &[u8] = include_bytes!("fixtures/compressed.hipfb");

/// The architecture that a compiler's code turns out to be for. `AFFINE` is the source of a small kernel.
fn compiled_for(compiler: Compiler) -> String {
    compiler.compile(AFFINE).unwrap().arch().unwrap().to_string()
}

#[test]
fn hip_arch_overrides_the_gpu_but_not_an_explicit_target() {
    // Each `Child` starts this test again in another process, and runs only the closure with its own name. Case and
    // surrounding spaces in the variable are ignored. `xnack-` is a target feature, turned off.
    Child::new("one").env("HIP_ARCH", " GFX90A:xnack- ").run(|| {
        assert_eq!(compiled_for(Compiler::new()), "gfx90a:xnack-");
        assert_eq!(compiled_for(Compiler::new().device(&context())), "gfx90a:xnack-");
        assert_eq!(compiled_for(Compiler::new().arch("gfx1030".parse().unwrap())), "gfx1030");
        assert_eq!(compiled_for(Compiler::new().option("--offload-arch=gfx906")), "gfx906");
    });
    let own = context().properties().arch.to_string();
    // From a list of architectures, the compiler takes the one that the GPU has.
    Child::new("list").env("HIP_ARCH", format!("gfx900;{own}")).run(|| assert_eq!(compiled_for(Compiler::new()), own));
    // An empty variable counts as unset.
    Child::new("empty").env("HIP_ARCH", "").run(|| assert_eq!(compiled_for(Compiler::new()), own));
    // A value that is no architecture is refused.
    Child::new("bad")
        .env("HIP_ARCH", "11.0")
        .run(|| drop(assert_refused(redroc::rtc::compile(AFFINE), &["HIP_ARCH", "11.0"])));
}

#[test]
fn with_no_gpu_visible_compiling_needs_a_target() {
    Child::new("hidden").env("HIP_VISIBLE_DEVICES", "-1").run(|| {
        assert_eq!((redroc::hip::is_available(), redroc::hip::device_count().unwrap()), (false, 0));
        assert_eq!(assert_refused(HipContext::new(0), &["GPU"]).kind(), ErrorKind::Unavailable);
        assert_refused(redroc::rtc::compile(AFFINE), &["no GPU to compile for", "HIP_ARCH"]);
        assert_eq!(compiled_for(Compiler::new().arch("gfx90a".parse().unwrap()).cache(false)), "gfx90a");
    });
}

#[test]
fn an_architecture_that_the_compiler_lacks_is_named() {
    // An unknown processor, and a known one with a feature that it does not have.
    for arch in ["gfx9999", "gfx1100:xnack+"] {
        assert_refused(Compiler::new().arch(arch.parse().unwrap()).compile(AFFINE), &[arch]);
    }
}

#[test]
fn code_for_another_gpu_is_refused_before_hip_sees_it() {
    let code = Compiler::new().arch("gfx803".parse().unwrap()).compile(AFFINE).unwrap();
    let error = assert_refused(context().load_module(&code), &["for gfx803", context().properties().arch.processor()]);
    // An error from HIP carries its status code. `None` shows that redroc refused the code, and HIP never saw it.
    assert_eq!((error.kind(), error.status()), (ErrorKind::InvalidCode, None));
}

#[test]
fn with_the_checks_skipped_hip_judges_code_for_another_gpu() {
    let load = || context().load_module(&Compiler::new().arch("gfx803".parse().unwrap()).compile(AFFINE).unwrap());
    Child::new("checked").env("REDROC_SKIP_CHECKS", "0").run(|| {
        assert_eq!(assert_refused(load(), &["REDROC_SKIP_CHECKS=1"]).status(), None);
    });
    Child::new("skipped").env("REDROC_SKIP_CHECKS", "1").run(|| {
        assert!(assert_refused(load(), &["hipModuleLoadData"]).status().is_some());
    });
}

#[test]
fn a_bundle_gives_the_code_for_this_gpu() {
    let stream = stream();
    for bundle in [PLAIN, COMPRESSED] {
        let answer = unsafe { context().load_module_from_bytes(bundle) }.unwrap().load_function("answer").unwrap();
        let mut x = stream.alloc_zeros::<u32>(1).unwrap();
        unsafe { stream.launch_builder(&answer).arg(&mut x).launch(ONE_THREAD) }.unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [42]);
        // Cuts at many places after the bundle's magic string, which has up to 24 bytes. The step is arbitrary.
        for len in (24..bundle.len() - 8).step_by(97) {
            assert_refused(unsafe { context().load_module_from_bytes(&bundle[..len]) }, &["truncated or damaged"]);
        }
    }

    // Renames each target in the bundle's header, such as gfx1100 to gfx7100, so that none suits this GPU.
    let mut renamed = PLAIN.to_vec();
    for at in (0..1000).filter(|&at| PLAIN[at..].starts_with(b"gfx")) {
        renamed[at + 3] = b'7';
    }
    assert_refused(unsafe { context().load_module_from_bytes(&renamed) }, &["gfx7100", "--offload-arch="]);
}

#[test]
fn code_with_device_constructors_needs_the_unsafe_load() {
    // The constructor of the global `prepare` runs on the GPU when the module loads, and changes `ready` from 1 to 5.
    let source =
        "__device__ int ready = 1; struct Prepare { __device__ Prepare() { ready = 5; } }; __device__ Prepare prepare;";
    let code = Compiler::new().option("-fgpu-allow-device-init").compile(source).unwrap();
    assert_refused(context().load_module(&code), &["constructors", "load_module_from_bytes"]);
    let module = unsafe { context().load_module_from_bytes(code.as_bytes()) }.unwrap();
    assert_eq!(stream().clone_dtoh(&module.global::<i32>("ready").unwrap()).unwrap(), [5]);
}

#[test]
fn empty_source_makes_an_empty_module() {
    let module = context().load_module(&redroc::rtc::compile("").unwrap()).unwrap();
    // The error lists the module's kernels, of which there are none.
    assert_refused(module.load_function("k"), &["it has []"]);
}
