//! Tests loading code objects as HIP modules, and the kernels and global variables in them: their lifetimes, and what
//! is refused.
//!
//! A loaded kernel must give the result that its source states, and damaged code must never reach HIP.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc::ErrorKind;
use redroc_tests::assert_refused;

use crate::*;

#[test]
fn an_unknown_kernel_name_lists_the_known_ones() {
    let source = r#"extern "C" __global__ void plain() {}  __global__ void mangled() {}"#;
    let module = context().load_module(&redroc::rtc::compile(source).unwrap()).unwrap();
    assert_eq!(
        assert_refused(module.load_function("plane"), &["no kernel `plane`", "plain"]).kind(),
        ErrorKind::NotFound
    );
    assert_refused(module.load_function("mangled"), &["extern \"C\""]);
    assert_refused(module.load_function("pl\0in"), &["NUL"]);
}

#[test]
fn a_launch_outlives_its_function_and_its_module() {
    let stream = stream();
    // The kernel `affine(x, scale, offset, n)` sets `n` elements to `x * scale + offset`.
    let function = kernel(AFFINE, "affine");
    let mut x = stream.clone_htod(&[5u32]).unwrap();
    delay(&stream);
    unsafe { stream.launch_builder(&function).arg(&mut x).arg(&2u32).arg(&1u32).arg(&1u32).launch(ONE_THREAD) }
        .unwrap();
    drop(function);
    // 5 · 2 + 1 shows that the delayed kernel ran, although its function and module were dropped first.
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [11]);
}

#[test]
fn a_module_is_let_go_once_its_launches_are_done() {
    let stream = stream();
    let module = context().load_module(&redroc::rtc::compile(r#"extern "C" __global__ void k() {}"#).unwrap()).unwrap();
    unsafe { stream.launch_builder(&module.load_function("k").unwrap()).launch(ONE_THREAD) }.unwrap();
    // The stream holds the module until a wait shows that the launch is done.
    assert_eq!(Arc::strong_count(&module), 2);
    stream.synchronize().unwrap();
    assert_eq!(Arc::strong_count(&module), 1);

    // Awaiting counts too.
    unsafe { stream.launch_builder(&module.load_function("k").unwrap()).launch(ONE_THREAD) }.unwrap();
    stream.completion().unwrap().wait().unwrap();
    assert_eq!(Arc::strong_count(&module), 1);
}

#[test]
fn globals_can_be_read_and_written() {
    let source = r#"
        __constant__ float weights[3] = {1, 2, 3};
        __device__ float total = 0.5f;
        extern "C" __global__ void weigh() { total += weights[0] + 10 * weights[2]; }"#;
    let stream = stream();
    let module = context().load_module(&redroc::rtc::compile(source).unwrap()).unwrap();
    assert_refused(module.global::<f64>("weights"), &["`weights`", "12 bytes", "f64"]);
    let mut weights = module.global::<f32>("weights").unwrap();
    let total = module.global::<f32>("total").unwrap();
    assert_refused(module.global::<f32>("weights"), &["already has a buffer"]);
    assert_eq!(assert_refused(module.global::<f32>("absent"), &["`absent`"]).kind(), ErrorKind::NotFound);

    assert_eq!(stream.clone_dtoh(&weights).unwrap(), [1.0, 2.0, 3.0]);
    stream.memcpy_htod(&[4.0, 5.0, 6.0], &mut weights).unwrap();
    // `weights` and `total` are the memory of the module's own variables, so the kernel needs no arguments.
    unsafe { stream.launch_builder(&module.load_function("weigh").unwrap()).launch(ONE_THREAD) }.unwrap();
    stream.synchronize().unwrap();
    drop((module, weights));
    // 0.5 + 4 + 10 · 6 shows that the kernel read the new weights, and that `total` keeps the module loaded.
    assert_eq!(stream.clone_dtoh(&total).unwrap(), [64.5]);
}

#[test]
fn saved_code_loads_from_a_file() {
    let stream = stream();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("affine.hsaco");
    assert_eq!(
        assert_refused(unsafe { context().load_module_from_file(&path) }, &["affine.hsaco"]).kind(),
        ErrorKind::Io
    );
    std::fs::write(&path, redroc::rtc::compile(AFFINE).unwrap().as_bytes()).unwrap();
    let function = unsafe { context().load_module_from_file(&path) }.unwrap().load_function("affine").unwrap();
    let mut x = stream.clone_htod(&[5u32]).unwrap();
    unsafe { stream.launch_builder(&function).arg(&mut x).arg(&3u32).arg(&1u32).arg(&1u32).launch(ONE_THREAD) }
        .unwrap();
    // 5 · 3 + 1.
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [16]);
}

#[test]
fn truncated_or_foreign_bytes_are_refused_before_hip_sees_them() {
    let code = redroc::rtc::compile(AFFINE).unwrap();
    let mut rng = SmallRng::seed_from_u64(3);
    let bytes = code.as_bytes();
    // Cuts after the ELF magic number, around the end of the 64-byte header, before the last byte, and at random.
    let cuts = [4, 63, 64, bytes.len() - 1].into_iter().chain((0..100).map(|_| rng.random_range(4..bytes.len())));
    let host_program = std::fs::read("/bin/sh").unwrap();
    let truncated = cuts.map(|len| (&bytes[..len], "truncated or damaged"));
    let foreign = [&b""[..], AFFINE.as_bytes(), &host_program].map(|bytes| (bytes, "neither a GPU code object"));
    for (bytes, cause) in truncated.chain(foreign) {
        let error = assert_refused(unsafe { context().load_module_from_bytes(bytes) }, &[cause]);
        // An error from HIP carries its status code. `None` shows that redroc refused the code, and HIP never saw it.
        assert_eq!((error.kind(), error.status()), (ErrorKind::InvalidCode, None));
    }
}
