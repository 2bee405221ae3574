//! What depends on AMD's architectures, file formats, compiler or runtime.

use redroc::ErrorKind;
use redroc_tests::{Child, assert_refused, isolated};

use crate::*;

const PLAIN: &[u8] = include_bytes!("fixtures/plain.hipfb");
const COMPRESSED: &[u8] = include_bytes!("fixtures/compressed.hipfb");

fn compiled_for(compiler: Compiler) -> String {
    compiler.compile(AFFINE).unwrap().arch().unwrap().to_string()
}

#[test]
fn hip_arch_overrides_the_gpu_but_not_an_explicit_target() {
    Child::new("one").env("HIP_ARCH", " GFX90A:xnack- ").run(|| {
        assert_eq!(compiled_for(Compiler::new()), "gfx90a:xnack-");
        assert_eq!(compiled_for(Compiler::new().device(&context())), "gfx90a:xnack-");
        assert_eq!(compiled_for(Compiler::new().arch("gfx1030".parse().unwrap())), "gfx1030");
        assert_eq!(compiled_for(Compiler::new().option("--offload-arch=gfx906")), "gfx906");
    });
    let own = context().properties().arch.to_string();
    Child::new("list").env("HIP_ARCH", format!("gfx900;{own}")).run(|| assert_eq!(compiled_for(Compiler::new()), own));
    Child::new("empty").env("HIP_ARCH", "").run(|| assert_eq!(compiled_for(Compiler::new()), own));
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
    for arch in ["gfx9999", "gfx1100:xnack+"] {
        assert_refused(Compiler::new().arch(arch.parse().unwrap()).compile(AFFINE), &[arch]);
    }
}

#[test]
fn code_for_another_gpu_is_refused_before_hip_sees_it() {
    let code = Compiler::new().arch("gfx803".parse().unwrap()).compile(AFFINE).unwrap();
    let error = assert_refused(context().load_module(&code), &["for gfx803", context().properties().arch.processor()]);
    assert_eq!((error.kind(), error.status()), (ErrorKind::InvalidCode, None));
}

#[test]
fn a_bundle_gives_the_code_for_this_gpu() {
    let stream = stream();
    for bundle in [PLAIN, COMPRESSED] {
        let answer = unsafe { context().load_module_from_bytes(bundle) }.unwrap().load_function("answer").unwrap();
        let mut x = stream.alloc_zeros::<u32>(1).unwrap();
        unsafe { stream.launch_builder(&answer).arg(&mut x).launch(ONE_THREAD) }.unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [42]);
        for len in (24..bundle.len() - 8).step_by(97) {
            assert_refused(unsafe { context().load_module_from_bytes(&bundle[..len]) }, &["truncated or damaged"]);
        }
    }
    let mut renamed = PLAIN.to_vec();
    (0..1000).filter(|&at| PLAIN[at..].starts_with(b"gfx")).for_each(|at| renamed[at + 3] = b'7');
    assert_refused(unsafe { context().load_module_from_bytes(&renamed) }, &["gfx7100", "--offload-arch="]);
}

#[test]
fn code_with_device_constructors_needs_the_unsafe_load() {
    let source =
        "__device__ int ready = 1; struct Prepare { __device__ Prepare() { ready = 5; } }; __device__ Prepare prepare;";
    let code = Compiler::new().option("-fgpu-allow-device-init").compile(source).unwrap();
    assert_refused(context().load_module(&code), &["constructors", "load_module_from_bytes"]);
    let module = unsafe { context().load_module_from_bytes(code.as_bytes()) }.unwrap();
    assert_eq!(stream().clone_dtoh(&module.global::<i32>("ready").unwrap()).unwrap(), [5]);
}

/// Compiles a variable `v` of 64 bytes that assembly places, beside an ordinary one.
fn with_variable(placement: &str) -> redroc::Result<redroc::CodeObject> {
    let assembly =
        format!(".pushsection .data\n.protected v\n.globl v\n.type v,@object\n{placement}\n.size v,64\n.popsection");
    redroc::rtc::compile(format!(
        "__device__ char whole[128] = {{1}};\n__global__ void k() {{ asm volatile({assembly:?}); }}"
    ))
}

#[test]
fn a_variable_outside_the_loaded_image_is_refused() {
    for placement in [".set v,0x7000000", ".section .unloaded,\"\"\n.zero 65536\nv: .zero 64"] {
        assert_eq!(assert_refused(with_variable(placement), &["variable lies outside"]).kind(), ErrorKind::InvalidCode);
    }
}

#[test]
fn variables_that_overlap_have_one_buffer_at_a_time() {
    let module = context().load_module(&with_variable(".set v,whole+8").unwrap()).unwrap();
    let whole = module.global::<u8>("whole").unwrap();
    assert_refused(module.global::<u8>("v"), &["`v`", "already has a buffer"]);
    drop(whole);
    assert_eq!(module.global::<u8>("v").unwrap().len(), 64);
}

#[test]
fn a_capture_that_other_code_spoils_leaves_the_stream_usable() {
    isolated(&[], || {
        let (stream, other) = (stream(), stream());
        let (mut x, y) = (stream.clone_htod(&[1u32]).unwrap(), other.alloc_zeros::<u32>(1).unwrap());
        let spoilt = stream.capture(|| {
            unsafe { redroc::sys::hip::hipMemset(y.slice(..)?.address().as_ptr(), 0, 4) }?;
            affine(&stream, &mut x, 10, 2)
        });
        match hip_major() {
            6.. => drop(assert_refused(spoilt, &["blocking HIP call"])),
            _ => drop(spoilt.unwrap()),
        }
        affine(&stream, &mut x, 10, 3).unwrap();
        stream.capture(|| affine(&stream, &mut x, 10, 4)).unwrap().launch(&stream).unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [134]);
    });
}

#[test]
fn no_call_beside_a_capture_spoils_it() {
    isolated(&[], || {
        let (stream, other) = (stream(), stream());
        let mut x = stream.clone_htod(&[1u32]).unwrap();
        drop(stream.alloc_zeros::<u8>(5000).unwrap());
        let graph = stream.capture(|| {
            affine(&stream, &mut x, 10, 2)?;
            assert_refused(context().synchronize(), &["whole GPU", "capturing"]);
            let (start, mut managed) = (other.record_timed_event()?, other.alloc_managed::<u32>(1)?);
            affine(&other, &mut managed, 1, 1)?;
            start.elapsed(&other.record_timed_event()?)?;
            let module = context().load_module(&redroc::rtc::compile("__device__ int five = 5;")?)?;
            assert_eq!(other.clone_dtoh(&module.global::<i32>("five")?)?, [5]);
            drop((module, managed, other.alloc_pinned::<u8>(1)?, context().new_stream()?));
            context().memory_info().and(context().trim())?;
            affine(&stream, &mut x, 10, 3)
        });
        graph.unwrap().launch(&stream).and_then(|()| context().synchronize()).unwrap();
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [123]);
    });
}
