//! Makes those checks of `cargo redroc doctor` that could crash or hang, in a child process: `doctor --examine`.
//!
//! It loads each library, asks HIP for its GPUs, and launches a kernel on each. Every outcome is printed at once, as
//! a [`Step`] in one line of JSON, so that the parent knows how far it came.

use std::sync::Arc;

use anyhow::{Result, ensure};
use redroc::hip::{HipContext, LaunchConfig};
use redroc_sys::{Library, comgr, hip};

use super::{Finding, Gpu, LIBRARIES, Status, Step};

/// The runtime's finding when it only follows from HIP's own.
pub const HIP_IS_NOT_LOADED: &str = "HIP is not loaded";

pub fn run() -> Result<()> {
    for library in LIBRARIES {
        send(Step::Library { name: library.name().into(), finding: check_library(library) })?;
    }

    let device_count = redroc::hip::device_count();
    let finding = check_runtime(&device_count);
    let hip_version = redroc::hip::version().ok().map(|version| version.to_string());
    let is_emulated = std::env::var_os("REDROC_EMU_GPUS").is_some();
    send(Step::Runtime { finding, hip_version, is_emulated })?;

    for ordinal in 0..device_count.unwrap_or(0) {
        send(Step::Gpu(check_gpu(ordinal)?))?;
    }
    send(Step::Done)
}

fn send(step: Step) -> Result<()> {
    println!("{}", serde_json::to_string(&step)?);
    Ok(())
}

fn check_runtime(device_count: &redroc::Result<usize>) -> Finding {
    // Each `None` is the path of the file concerned. A problem's two texts are its description and its remedy.
    match device_count {
        Ok(0) if comgr::LIBRARY.load().is_err() => Finding::problem(
            Status::Missing,
            None,
            "HIP sees no GPU, and cannot see one without its compiler library, amd_comgr",
            "mend amd_comgr first; its package is `libamd-comgr-dev` on Debian and Ubuntu, and `comgr` from AMD",
        ),
        Ok(0) => Finding::problem(
            Status::Missing,
            None,
            "HIP sees no GPU",
            "check the driver, and HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES; \
             or emulate one with `cargo redroc run`",
        ),
        Ok(count) => Finding::ok(None, format!("HIP sees {count} GPU(s)")),
        Err(_) if hip::LIBRARY.load().is_err() => {
            Finding::problem(Status::Missing, None, HIP_IS_NOT_LOADED, "mend amdhip64 first")
        }
        Err(error) => {
            Finding::problem(Status::Broken, None, error, "install a ROCm that suits this machine's amdgpu driver")
        }
    }
}

fn check_gpu(ordinal: usize) -> Result<Gpu> {
    let context = HipContext::new(ordinal)?;
    let properties = context.properties();
    let launch = match test_launch(&context) {
        Ok(()) => Finding::ok(None, "a kernel compiled, ran and gave the right values"),
        Err(error) => Finding::problem(
            Status::Broken,
            None,
            error,
            "check that hipRTC loads, that HIP_ARCH is unset or right, and that this ROCm supports the GPU",
        ),
    };
    Ok(Gpu {
        name: properties.name.clone(),
        arch: properties.arch.to_string(),
        memory: properties.total_memory,
        pci_address: properties.pci_address.clone(),
        launch,
        rocblas: check_rocblas_kernels(&context),
    })
}

fn check_rocblas_kernels(context: &HipContext) -> Finding {
    match redroc::blas::__missing_kernels(context) {
        Ok(None) => Finding::ok(None, "rocBLAS has kernels for this GPU"),
        Ok(Some(missing)) => Finding::problem(Status::Missing, None, missing.problem, &missing.remedy),
        Err(_) => Finding::problem(Status::Missing, None, "rocBLAS is not loaded", "mend rocblas first"),
    }
}

fn check_library(library: &Library) -> Finding {
    match library.load() {
        Ok(path) => Finding::ok(Some(path.into()), "it loads"),
        Err(error) if error.is_not_found() => Finding::problem(
            Status::Missing,
            None,
            error,
            "install this part of ROCm, or set ROCM_PATH; `cargo redroc run` fetches ROCm where none is installed",
        ),
        Err(error) => Finding::problem(
            Status::Broken,
            library.find().ok(),
            error,
            "reinstall it, or put the libraries that it needs on LD_LIBRARY_PATH",
        ),
    }
}

/// Compiles and runs a small kernel, and checks its results.
fn test_launch(context: &Arc<HipContext>) -> Result<()> {
    const SOURCE: &str = r#"extern "C" __global__ void count(unsigned* x) { x[threadIdx.x] = 3 * threadIdx.x; }"#;
    // The disk cache is off, so that the compiler really runs.
    let code = redroc::rtc::Compiler::new().device(context).cache(false).compile(SOURCE)?;
    let stream = context.default_stream();
    let count = context.load_module(&code)?.load_function("count")?;
    // The 256 threads and the factor 3 are arbitrary: they only give values that a buffer of zeros lacks.
    let mut values = stream.alloc_zeros::<u32>(256)?;
    // SAFETY: there is one element for each thread of the one block.
    unsafe { stream.launch_builder(&count).arg(&mut values).launch(LaunchConfig::for_num_elems(256)) }?;
    ensure!(
        stream.clone_dtoh(&values)?.into_iter().eq((0..256).map(|index| 3 * index)),
        "the kernel gave wrong values"
    );
    Ok(())
}
