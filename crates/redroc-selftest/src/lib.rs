//! The checks and timings of `cargo redroc selftest`. This crate is internal to that command, and promises no API.
//!
//! A check does some work on the GPU, and compares the values with a result that the host works out by itself. Sizes
//! are mostly odd, so that no tile, wave or vector load fits them evenly. `data` has the inputs and the comparisons.
//!
//! The command is optimised even in a debug build, and is built again whenever the emulator changes. In a crate of
//! their own, the checks are spared both.

mod data;
mod kernels;
mod libraries;
mod products;
mod quantized;
mod runtime;
mod sensors;
mod timings;

use std::sync::Arc;

use anyhow::Result;
use half::{bf16, f16};
use redroc::hip::HipStream;
use redroc::sys::{self, Library};
use serde::{Deserialize, Serialize};

/// The stream that a check works on.
pub type Stream = Arc<HipStream>;

/// How a check ended.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    /// The values are right.
    Passed,
    /// The values are right, and there is a figure to show.
    Measured(String),
    /// Its library is not there.
    Absent(String),
    /// Its library cannot do it on this GPU.
    Unsupported(String),
    /// With the cause.
    Failed(String),
    /// An earlier failure kept it from being tried.
    NotRun,
}

/// Checks that share a process.
pub struct Group {
    /// The name that `--only` takes.
    pub name: &'static str,
    /// In the order in which they run.
    pub checks: &'static [Check],
}

/// One row of the report.
pub struct Check {
    /// What the report calls it.
    pub name: &'static str,
    /// The libraries beyond HIP and hipRTC of which it needs one, if any.
    pub libraries: &'static [&'static Library],
    /// Fails if a call does, or if a value is wrong.
    pub run: fn(&Stream) -> Result<Outcome>,
}

const fn check(name: &'static str, run: fn(&Stream) -> Result<Outcome>) -> Check {
    Check { name, libraries: &[], run }
}

impl Check {
    const fn needs(self, libraries: &'static [&'static Library]) -> Self {
        Self { libraries, ..self }
    }
}

const ROCBLAS: &[&Library] = &[&sys::rocblas::LIBRARY];
const HIPBLASLT: &[&Library] = &[&sys::hipblaslt::LIBRARY];
const ROCFFT: &[&Library] = &[&sys::rocfft::LIBRARY];
const ROCRAND: &[&Library] = &[&sys::rocrand::LIBRARY];
const ROCSOLVER: &[&Library] = &[&sys::rocsolver::LIBRARY];
const ROCSPARSE: &[&Library] = &[&sys::rocsparse::LIBRARY];
const MIOPEN: &[&Library] = &[&sys::miopen::LIBRARY];
const SMI: &[&Library] = &[&sys::amd_smi::LIBRARY, &sys::rocm_smi::LIBRARY];

/// All the checks. The timings come last, since heavy load is the likeliest thing to bring a driver down.
pub static GROUPS: &[Group] = &[
    Group {
        name: "runtime",
        checks: &[
            check("copies", runtime::copies),
            check("fills", runtime::fills),
            check("2D copies", runtime::pitched_copies),
            check("hipRTC", runtime::compilation),
            check("pinned memory", runtime::pinned_memory),
            check("managed memory", runtime::managed_memory),
            check("shared memory, shuffles and atomics", runtime::cooperation),
            check("scratch memory", runtime::scratch_memory),
            check("streams", runtime::streams),
            check("events and callbacks", runtime::events_and_callbacks),
            check("graphs", runtime::graphs),
            check("status word", kernels::status_word),
        ],
    },
    Group {
        name: "kernels",
        checks: &[
            check("elementwise f32", kernels::elementwise::<f32>),
            check("elementwise f16", kernels::elementwise::<f16>),
            check("elementwise bf16", kernels::elementwise::<bf16>),
            check("transpose", kernels::transpose),
            check("reductions", kernels::reductions),
            check("scan", kernels::scan),
            check("sort", kernels::sort),
            check("select and add by index", kernels::indexing),
            check("softmax", kernels::softmax),
            check("RMS and layer norms", kernels::norms),
            check("matrix-vector f16", kernels::matvec),
            check("quantized product Q8_0", quantized::product_q8_0),
            check("quantized product Q4_0", quantized::product_q4_0),
            check("quantized product Q4_K", quantized::product_q4_k),
        ],
    },
    Group {
        name: "rocblas",
        checks: &[
            check("axpy and dot", products::axpy_and_dot).needs(ROCBLAS),
            check("gemv", products::gemv).needs(ROCBLAS),
            check("gemm f32", products::gemm_f32).needs(ROCBLAS),
            check("gemm f64", products::gemm_f64).needs(ROCBLAS),
            check("gemm f16", products::gemm_f16).needs(ROCBLAS),
            check("gemm bf16", products::gemm_bf16).needs(ROCBLAS),
        ],
    },
    Group {
        name: "hipblaslt",
        checks: &[
            check("linear layer f16", products::linear_layer::<f16>).needs(HIPBLASLT),
            check("linear layer f32", products::linear_layer::<f32>).needs(HIPBLASLT),
        ],
    },
    Group {
        name: "rocfft",
        checks: &[
            check("complex transforms", libraries::complex_transforms).needs(ROCFFT),
            check("real transform", libraries::real_transform).needs(ROCFFT),
        ],
    },
    Group {
        name: "rocrand",
        checks: &[
            check("Philox", libraries::philox).needs(ROCRAND),
            check("normal distribution", libraries::normal).needs(ROCRAND),
        ],
    },
    Group {
        name: "rocsolver",
        checks: &[
            check("LU", libraries::lu).needs(ROCSOLVER),
            check("Cholesky", libraries::cholesky).needs(ROCSOLVER),
            check("eigenvalues", libraries::eigenvalues).needs(ROCSOLVER),
        ],
    },
    Group {
        name: "rocsparse",
        checks: &[check("spmv", libraries::spmv).needs(ROCSPARSE), check("spmm", libraries::spmm).needs(ROCSPARSE)],
    },
    Group {
        name: "miopen",
        checks: &[
            check("average pooling", libraries::pooling).needs(MIOPEN),
            check("convolution", libraries::convolution).needs(MIOPEN),
        ],
    },
    Group { name: "smi", checks: &[check("memory and sensors", sensors::memory_and_sensors).needs(SMI)] },
    Group {
        name: "timings",
        checks: &[
            check("launch, queued", timings::queued_launch),
            check("launch and wait", timings::launch_and_wait),
            check("copy to the GPU", timings::upload),
            check("copy from the GPU", timings::download),
            check("copy within the GPU", timings::device_copy),
            check("elementwise sum", timings::elementwise_sum),
            check("Q4_K matrix-vector", timings::quantized_matvec),
            check("rocBLAS gemm f32", timings::gemm_f32).needs(ROCBLAS),
            check("rocBLAS gemm f16", timings::gemm_f16).needs(ROCBLAS),
            check("hipBLASLt gemm f16", timings::lt_gemm_f16).needs(HIPBLASLT),
        ],
    },
];
