//! Tests how redroc finds and loads ROCm's shared libraries at run time. It uses real files: stub libraries that
//! misbehave, and wrappers around the real HIP.
//!
//! Each test compiles a small C library under the name of one of ROCm's. A process loads HIP once, so the test then
//! goes on in a child process that finds that library first, and checks what the safe API makes of it.
//!
//! `Child::run` starts the test again in a new process, which runs the closure and exits. It gives the parent that
//! child's output, and gives `None` in a child that was started under another name. `Child::new` keeps the ROCm and the
//! emulated GPU that `cargo redroc` supplies, and `Child::bare` has neither.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each launch is of a kernel written beside it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::process::Command;

use redroc::ErrorKind;
use redroc::hip::{HipContext, LaunchConfig};
use redroc_sys::{hip, hiprtc};
use redroc_tests::{Built, Child, assert_refused, build};

const ADD: &str = r#"extern "C" __global__ void add(const int* a, const int* b, int* sum) { *sum = *a + *b; }"#;
/// Writes a fault's number to its stream's status word.
const FAIL: &str = r#"struct Report { unsigned* word; unsigned long number; };
    extern "C" __global__ void fail(Report report) { *report.word = report.number; }"#;
const ONE_THREAD: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

/// Compiles C source into a shared library with this file name, in a temporary folder.
fn stub(source: &str, name: &str) -> Built {
    build("cc", source, "-shared -fPIC", name)
}

/// A HIP that counts calls and passes them to the real one. The C source `overrides` defines functions of its own, and
/// the function `missing` is left out.
fn wrapper(overrides: &str, missing: &str) -> Built {
    let names: Vec<_> =
        hip::__FUNCTIONS.iter().filter(|name| **name != missing && !overrides.contains(&format!(" {name}("))).collect();
    let mut source = format!(
        "#include <dlfcn.h>\n#include <stdlib.h>\n{overrides}\nstatic long calls;\nlong count_calls(void) {{ return calls; }}\n"
    );
    // Each function is a jump in assembly, which passes on any arguments with no need for its signature.
    for name in &names {
        source += &format!(
            "static void* real_{name};\nasm(\".text; .globl {name}; {name}: lock incq calls(%rip); jmp *real_{name}(%rip)\");\n"
        );
    }
    source +=
        "__attribute__((constructor)) static void start(void) { void* real = dlopen(getenv(\"REAL_HIP\"), RTLD_NOW);\n";
    source.extend(names.iter().map(|name| format!("real_{name} = dlsym(real, \"{name}\");\n")));
    stub(&(source + "}"), "libamdhip64.so.7")
}

/// Runs `body` over a wrapper, in an install that has no hipRTC. It is given `ADD` and `FAIL`, compiled.
fn over_wrapper(overrides: &str, missing: &str, body: impl FnOnce(&[u8])) {
    // In the child, `run` calls `body` and ends the process, so the wrapper is built only in the parent.
    if let Ok(code) = std::env::var("ADD_CODE") {
        Child::new("wrapped").run(|| body(&fs::read(code).unwrap()));
    }

    let wrapper = wrapper(overrides, missing);
    let code = wrapper.folder().join("add.hsaco");
    fs::write(&code, redroc::rtc::compile(format!("{ADD}\n{FAIL}")).unwrap().as_bytes()).unwrap();
    // `load` gives the path of the HIP library in use.
    let child = Child::new("wrapped").env("ROCM_PATH", wrapper.folder()).env("REAL_HIP", hip::LIBRARY.load().unwrap());
    // An empty `REDROC_ALLOCATOR` selects the default, caching allocator. This closure never runs, since the child has
    // exited at the top of this function.
    child.env("ADD_CODE", code).env("REDROC_ALLOCATOR", "").run(|| {});
}

/// The system's allocator, with a count of each thread's allocations.
struct CountingAllocator;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: CountingAllocator = CountingAllocator;

/// What some work cost.
#[derive(Debug, PartialEq)]
struct Cost {
    hip_calls: i64,
    heap_allocations: usize,
}

/// Counts the calls into HIP and the heap allocations that `work` makes. HIP must be a [`wrapper`].
fn cost(work: impl FnOnce()) -> Cost {
    let wrapper = unsafe { libloading::Library::new(hip::LIBRARY.load().unwrap()) }.unwrap();
    let calls = *unsafe { wrapper.get::<extern "C" fn() -> i64>("count_calls") }.unwrap();
    let calls_before = calls();
    let allocations_before = ALLOCATIONS.get();
    work();
    Cost { hip_calls: calls() - calls_before, heap_allocations: ALLOCATIONS.get() - allocations_before }
}

#[test]
fn a_launch_is_one_call_and_a_cached_allocation_is_none() {
    over_wrapper("", "", |code| {
        let context = HipContext::new(0).unwrap();
        let stream = context.default_stream();
        let add = unsafe { context.load_module_from_bytes(code) }.unwrap().load_function("add").unwrap();
        let [a, b, mut sum] = [2, 3, 0].map(|value| stream.clone_htod(&[value]).unwrap());

        let mut launch =
            || unsafe { stream.launch_builder(&add).arg(&a).arg(&b).arg(&mut sum).launch(ONE_THREAD) }.unwrap();
        // The first launch is not counted, so that any work that is done only once is left out.
        launch();
        stream.synchronize().unwrap();
        assert_eq!(cost(|| (0..100).for_each(|_| launch())), Cost { hip_calls: 100, heap_allocations: 0 });
        assert_eq!(stream.clone_dtoh(&sum).unwrap(), [5]);

        let allocate = || drop(unsafe { stream.alloc::<f32>(5000) }.unwrap());
        // The first allocation reaches HIP. Dropping it leaves the block in the cache, which serves the others.
        assert!(cost(allocate).hip_calls > 0);
        assert_eq!(cost(|| (0..100).for_each(|_| allocate())).hip_calls, 0);
    });
}

#[test]
fn without_hiprtc_or_one_function_the_rest_still_works() {
    over_wrapper("", "hipMemGetInfo", |code| {
        let context = HipContext::new(0).unwrap();
        // `assert_refused` returns the error, once it has found each text in its message.
        assert_eq!(assert_refused(redroc::rtc::compile(ADD), &["hiprtc was not found"]).kind(), ErrorKind::Unavailable);
        assert_eq!(
            assert_refused(context.memory_info(), &["no function hipMemGetInfo"]).kind(),
            ErrorKind::Unsupported
        );

        let stream = context.default_stream();
        let add = unsafe { context.load_module_from_bytes(code) }.unwrap().load_function("add").unwrap();
        let [a, mut sum] = [4, 0].map(|value| stream.clone_htod(&[value]).unwrap());
        unsafe { stream.launch_builder(&add).arg(&a).arg(&a).arg(&mut sum).launch(ONE_THREAD) }.unwrap();
        assert_eq!(stream.clone_dtoh(&sum).unwrap(), [8]);
    });
}

#[test]
fn a_successful_allocation_of_null_is_out_of_memory() {
    // Each function stores a null pointer, and returns 0, which is success.
    let overrides = ["hipMalloc", "hipHostMalloc", "hipMallocManaged", "hipMallocFromPoolAsync"]
        .map(|name| format!("int {name}(void** p) {{ return *p = 0, 0; }}\n"));
    over_wrapper(&overrides.concat(), "", |_| {
        let stream = HipContext::new(0).unwrap().default_stream();
        let pool = unsafe { stream.context().new_pool(0) }.unwrap();
        for outcome in [
            stream.alloc_zeros::<u8>(10).map(drop),
            stream.alloc_pinned::<u8>(10).map(drop),
            stream.alloc_managed::<u8>(10).map(drop),
            pool.alloc_zeros::<u8>(&stream, 10).map(drop),
        ] {
            assert_eq!(assert_refused(outcome, &["null"]).kind(), ErrorKind::OutOfMemory);
        }
    });
}

#[test]
fn a_kernel_that_can_report_a_fault_needs_no_registered_memory() {
    // Registering fails with 1, which is hipErrorInvalidValue.
    over_wrapper("int hipHostRegister(void) { return 1; }", "", |code| {
        let context = HipContext::new(0).unwrap();
        let stream = context.default_stream();
        let fail = unsafe { context.load_module_from_bytes(code) }.unwrap().load_function("fail").unwrap();
        static FAULT: redroc::hip::__Fault = redroc::hip::__Fault::new("the kernel reported");
        unsafe { stream.launch_builder(&fail).__launch_reporting(ONE_THREAD, &FAULT) }.unwrap();
        assert_refused(stream.synchronize(), &["the kernel reported"]);
    });
}

#[test]
fn hip_takes_coherent_memory_from_a_fine_grained_pool() {
    let stream = HipContext::new(0).unwrap().default_stream();
    let is_fine_grained = |buffer: redroc::hip::HipHostSlice<u8>| {
        type PointerInfo = unsafe extern "C" fn(*const u8, *mut [u32; 14], usize, usize, usize) -> i32;
        let hsa = unsafe { libloading::Library::new("libhsa-runtime64.so.1") }.unwrap();
        let pointer_info = unsafe { hsa.get::<PointerInfo>("hsa_amd_pointer_info") }.unwrap();
        // An `hsa_amd_pointer_info_t`. It starts with its size, and word 12 has the pool's flags, where 2 is fine-grained.
        let mut info = [0; 14];
        info[0] = size_of_val(&info) as u32;
        assert_eq!(unsafe { pointer_info(buffer.read().unwrap().as_ptr(), &mut info, 0, 0, 0) }, 0);
        info[12] & 2 != 0
    };
    assert!(is_fine_grained(stream.__alloc_coherent(4096).unwrap()));
    assert!(!is_fine_grained(stream.alloc_pinned(4096).unwrap()));
}

#[test]
fn a_module_that_finds_no_memory_is_loaded_again_once_the_cache_is_freed() {
    // Loading fails with 2, which is hipErrorOutOfMemory, until something has been freed.
    let overrides = r#"
        static int has_freed;
        static void* real(const char* name) { return dlsym(dlopen(getenv("REAL_HIP"), RTLD_NOW), name); }
        int hipFree(void* p) { return has_freed = 1, ((int (*)(void*))real("hipFree"))(p); }
        int hipModuleLoadData(void** module, const void* code) {
            return has_freed ? ((int (*)(void**, const void*))real("hipModuleLoadData"))(module, code) : 2;
        }"#;
    over_wrapper(overrides, "", |code| {
        let context = HipContext::new(0).unwrap();
        let load = || unsafe { context.load_module_from_bytes(code) };
        assert_eq!(assert_refused(load(), &["hipModuleLoadData"]).kind(), ErrorKind::OutOfMemory);
        // The dropped buffer stays in the allocator's cache. The failing load must free it, and then try again.
        drop(context.default_stream().alloc_zeros::<u8>(1000).unwrap());
        load().unwrap().load_function("add").unwrap();
        assert_eq!(context.allocator_stats().cached, 0);
    });
}

#[test]
fn a_future_version_works_and_an_unknown_status_prints_as_its_number() {
    // A version is major × 10,000,000 + minor × 100,000 + patch. HIP has no status 4242.
    let source = "int hipRuntimeGetVersion(int* v) { return *v = 120300007, 0; }  int hipGetDeviceCount(int* n) { return 4242; }";
    let future = stub(source, "libamdhip64.so.12");
    Child::bare("future").env("ROCM_PATH", format!("{}/", future.folder().display())).run(|| {
        assert_eq!(redroc::hip::version().unwrap().to_string(), "12.3.7");
        assert_eq!(
            assert_refused(redroc::hip::device_count(), &["hipGetDeviceCount", "status 4242"]).status(),
            Some(4242)
        );
    });
}

#[test]
fn hip_decides_whether_there_is_a_gpu_and_not_the_device_node() {
    // As under Windows' WSL, where HIP finds a GPU although there is no `/dev/kfd`.
    let wsl = stub("int hipGetDeviceCount(int* n) { return *n = 1, 0; }", "libamdhip64.so.6");
    Child::bare("wsl").env("LD_LIBRARY_PATH", wsl.folder()).run(|| assert!(redroc::hip::is_available()));
}

#[test]
fn a_missing_or_broken_rocm_is_one_quiet_error() {
    // The library calls a function that nothing defines, so it cannot be loaded.
    let broken = stub("void absent(void); void hipInit(void) { absent(); }", "libamdhip64.so.7");
    let ended = Child::bare("broken").env("ROCM_PATH", broken.folder()).run(|| {
        assert!(!redroc::hip::is_available());
        assert_eq!(assert_refused(HipContext::new(0), &["libamdhip64.so.7", "absent"]).kind(), ErrorKind::Unavailable);
    });
    assert!(ended.is_none_or(|ended| ended.stderr.is_empty()));

    let ended = Child::bare("missing").env("ROCM_PATH", "/no/rocm/here").run(|| match hip::LIBRARY.find() {
        // This machine has a ROCm of its own, which the search must go on to.
        Ok(path) => assert!(!path.starts_with("/no")),
        Err(_) => {
            assert!(!redroc::hip::is_available());
            assert_refused(redroc::rtc::compile(ADD), &["not found", "cargo redroc", "/no/rocm/here", "/opt/rocm"]);
        }
    });
    assert!(ended.unwrap().stderr.is_empty());
}

#[test]
fn a_rocm_without_its_compiler_library_is_an_error_that_names_it() {
    // The child runs these assertions and exits. The parent goes on below, and links every library of ROCm into a new
    // folder, except comgr, the compiler library.
    if Child::is_this_process() {
        Child::bare("only").run(|| {
            let error = assert_refused(HipContext::new(0), &["compiler library", "amd_comgr was not found"]);
            assert_eq!(error.kind(), ErrorKind::Unavailable);
        });
    }

    let without_comgr = tempfile::tempdir().unwrap();
    let libraries = fs::read_dir(hip::LIBRARY.load().unwrap().parent().unwrap()).unwrap().map(Result::unwrap);
    for library in libraries.filter(|library| !library.file_name().to_string_lossy().contains("comgr")) {
        std::os::unix::fs::symlink(library.path(), without_comgr.path().join(library.file_name())).unwrap();
    }
    // The emulator's folder comes first, so the GPU is there all the same.
    let emulator = std::env::var("REDROC_START_LIBRARIES").unwrap();
    // The child is started through that ROCm's own dynamic linker, which searches these two folders first.
    let mut linker = Command::new(without_comgr.path().join("ld-linux-x86-64.so.2"));
    linker.arg("--library-path").arg(format!("{emulator}:{}", without_comgr.path().display()));
    Child::bare("only").env("ROCM_PATH", without_comgr.path()).through(linker).run(|| {});
}

#[test]
fn the_bindings_have_every_function_that_the_real_libraries_export() {
    use object::{Object, ObjectSymbol};
    // These are in no header.
    const PRIVATE: [&str; 2] = ["hipGetCmdName", "hipRegisterTracerCallback"];
    for library in [&hip::LIBRARY, &hiprtc::LIBRARY] {
        let bytes = fs::read(library.load().unwrap()).unwrap();
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).unwrap();
        let functions =
            file.dynamic_symbols().filter(|symbol| symbol.is_definition() && symbol.kind() == object::SymbolKind::Text);
        let exported: Vec<&str> =
            functions.map(|symbol| symbol.name().unwrap()).filter(|name| name.starts_with("hip")).collect();
        let known = [hip::__FUNCTIONS, hiprtc::__FUNCTIONS, &PRIVATE].concat();
        // A loose floor, which only shows that the symbols were found.
        assert!(exported.len() > 10);
        assert_eq!(exported.into_iter().filter(|name| !known.contains(name)).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn link_time_mode_gives_a_program_its_dependencies_and_run_path() {
    // With `REDROC_LINK=1`, `redroc-sys` links a program against HIP when it is built. This stub's version is 77, and
    // it lacks `hipFree`, whose call must then be an error.
    let source = "int hipInit(int flags) { return 0; }  int hipRuntimeGetVersion(int* v) { return *v = 77, 0; }";
    let rocm = build("cc", source, "-shared -fPIC -Wl,-soname,libamdhip64.so.7", "libamdhip64.so.7");
    let project = rocm.folder();
    let lib = rocm.folder().join("my rocm/lib");
    fs::create_dir_all(&lib).and_then(|()| fs::rename(&rocm.path, lib.join("libamdhip64.so.7"))).unwrap();

    let sys = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/redroc-sys");
    let manifest = format!(
        "[package]\nname = 'p'\nedition = '2024'\n[[bin]]\nname = 'p'\npath = 'p.rs'\n[dependencies]\nredroc-sys.path = {sys:?}\n[workspace]"
    );
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::copy(format!("{sys}/../../Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let main = r#"use redroc_sys::hip::*; fn main() { let mut v = 0; unsafe { print!("{:?} {} {v}", hipRuntimeGetVersion(&mut v).unwrap(), hipFree(0 as _).is_err()) } }"#;
    fs::write(project.join("p.rs"), main).unwrap();

    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("linked");
    // Runs of this test on other devices share the build folder, so they take turns.
    let turn = fs::File::create(target.with_extension("lock")).unwrap();
    turn.lock().unwrap();
    let build_with = |root: &std::path::Path| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--offline", "--target-dir"])
            .arg(&target)
            .current_dir(project)
            .env("REDROC_LINK", "1")
            .env("ROCM_PATH", root);
        let output = cargo.output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
    };
    assert_refused(build_with(project), &["needs ROCM_PATH"]);
    build_with(&project.join("my rocm")).unwrap();

    // With no variable to go by, only the dependency and the run path can lead to the library.
    let output = Command::new(target.join("debug/p")).env_clear().output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "hipSuccess true 77", "{output:?}");
}
