//! Checks that every maths library's handle must pass: clones, graph captures, faults, and loading beside the compiler.
//!
//! Each library's tests call these with closures that make and use their own kind of handle.

use std::fmt::Debug;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use redroc::ErrorKind;
use redroc::hip::{DeviceAddress, HipContext, HipStream, LaunchConfig};
use redroc::sys::LoadError;
use redroc::sys::hip::hipStream_t;
use redroc_tests::isolated;

/// A new stream on the first GPU.
pub fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}

/// Makes a kernel fault. Before HIP 7, that ends the process.
pub fn fault(stream: &Arc<HipStream>) {
    let code = redroc::rtc::compile(r#"extern "C" __global__ void poke(int* x) { *x = 1; }"#).unwrap();
    let poke = stream.context().load_module(&code).unwrap().load_function("poke").unwrap();
    // SAFETY: nothing is at this address, so the kernel faults before it can change anything.
    unsafe { stream.launch_builder(&poke).arg(&DeviceAddress(64)).launch(LaunchConfig::for_num_elems(1)) }.unwrap();
    assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Fault);
}

/// Leaves a failure for this thread's next `hipGetLastError`, as other code may.
pub fn leave_an_error() {
    let no_such_gpu = 1000;
    // SAFETY: the only argument is a number.
    assert_ne!(unsafe { redroc::sys::hip::hipSetDevice(no_such_gpu) }.unwrap().0, 0);
}

/// Asserts that a clone keeps the raw handle live, and that the library's `get_stream` gives its stream.
pub fn assert_a_clone_keeps_it<H: Clone, Raw: Copy + PartialEq + Debug, Status>(
    (handle, stream): (H, &HipStream),
    as_raw: fn(&H) -> Raw,
    get_stream: unsafe fn(Raw, *mut hipStream_t) -> Result<Status, LoadError>,
) {
    let clone = handle.clone();
    let raw = as_raw(&handle);
    let mut bound = std::ptr::null_mut();
    drop(handle);
    assert_eq!(as_raw(&clone), raw);
    // SAFETY: the clone keeps the handle live.
    unsafe { get_stream(raw, &mut bound) }.unwrap();
    assert_eq!(bound, stream.as_raw());
}

/// Drops an idle handle while `stream` captures, which is to record its work into a graph without running it. The drop
/// must not break the capture, so an arbitrary fill that is recorded after it must still give a graph that can be
/// launched twice.
pub fn drop_in_a_capture<H>(stream: &Arc<HipStream>, handle: H) {
    let mut x = stream.alloc_zeros::<u32>(2).unwrap();
    stream.synchronize().unwrap();
    let record = || {
        drop(handle);
        stream.fill(&mut x, 7)
    };

    let graph = stream.capture(record).unwrap();
    for _ in 0..2 {
        graph.launch(stream).unwrap();
    }
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [7, 7]);
    stream.synchronize().unwrap();
}

/// In a child process, makes, uses and drops a handle while another stream captures. Making or using the handle may
/// fail, but the process must go on, and the library must work afterwards.
pub fn assert_outlives_another_capture(whole_life: fn(&Arc<HipStream>) -> redroc::Result<()>) {
    isolated(&[], || {
        let own = stream();
        let captured = stream();
        for _ in 0..2 {
            // During the capture any result is allowed. The same work must then succeed outside it.
            let _ = captured.capture(|| whole_life(&own).and_then(|()| own.synchronize()));
            whole_life(&own).and_then(|()| own.synchronize()).unwrap();
        }
    });
}

/// Asserts that `first_use` does not load its library while another thread compiles. A library's constructors take the
/// compiler's lock under the dynamic linker's, and a compilation takes them the other way round, so the two could
/// deadlock.
pub fn assert_loads_between_compilations(library: &str, first_use: fn(Arc<HipStream>)) {
    // Turns off the cache of AMD's compiler, as `cache(false)` does redroc's below, so that the source is really
    // compiled.
    isolated(&[("AMD_COMGR_CACHE", "0")], || {
        let is_loaded = || std::fs::read_to_string("/proc/self/maps").unwrap().contains(library);
        let stream = stream();
        let folder = tempfile::tempdir().unwrap();

        // The source includes a named pipe, so the compiler waits for as long as the test keeps it open.
        let pipe = folder.path().join("slow.h");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let source = format!("#include {pipe:?}\n");
        let compiling = std::thread::spawn(move || redroc::rtc::Compiler::new().cache(false).compile(&source));
        // Opening the pipe returns once the compiler has opened its end.
        let mut header = std::fs::File::create(&pipe).unwrap();

        let loading = std::thread::spawn(move || first_use(stream));
        // An arbitrary time, in which a thread that did not wait for the compiler would load the library.
        std::thread::sleep(Duration::from_millis(500));
        if is_loaded() {
            eprintln!("{library} was loaded during a compilation");
            // Unwinding or exiting would wait for the other threads.
            std::process::abort();
        }

        header.write_all(b"__global__ void k() {}\n").unwrap();
        drop(header);
        compiling.join().unwrap().unwrap();
        loading.join().unwrap();
        assert!(is_loaded());
    });
}

/// Runs `body` in a child whose ROCm has HIP and these libraries, but no hipRTC.
#[cfg(feature = "rtc")]
pub fn without_hiprtc(libraries: &[&'static redroc::sys::Library], body: impl FnOnce()) {
    let mut child = redroc_tests::Child::new("without hipRTC");
    // The child starts this test again from its beginning, so it passes here too. Only the parent makes the ROCm folder
    // of links to the real files, and the child finds it through `ROCM_PATH`.
    let install = (!redroc_tests::Child::is_this_process()).then(|| tempfile::tempdir().unwrap());
    if let Some(install) = &install {
        let folder = install.path().join("lib");
        std::fs::create_dir(&folder).unwrap();
        for library in [&redroc::sys::hip::LIBRARY].iter().chain(libraries) {
            let path = library.load().unwrap();
            // A library's kernels are in a folder beside it.
            let kernels = Some(path.with_file_name(library.name())).filter(|kernels| kernels.is_dir());
            for target in kernels.into_iter().chain([path.into()]) {
                std::os::unix::fs::symlink(&target, folder.join(target.file_name().unwrap())).unwrap();
            }
        }
        child = child.env("ROCM_PATH", install.path());
    }

    child.run(|| {
        // An older HIP has the compiler's functions in its own library, so they cannot be taken away.
        if redroc::hip::version().unwrap().major >= 7 {
            assert_eq!(redroc::rtc::compile("").unwrap_err().kind(), redroc::ErrorKind::Unavailable);
        }
        body();
    });
}
