//! The areas of the product. Each step of `cargo xtask test` belongs to one, and `--only` and `--changed` choose by them.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Area {
    /// The `#[test]` functions inside the sources of the main workspace's crates.
    Unit,
    /// Examples in doc comments and in the manual.
    Docs,
    /// `cargo redroc`: fetching, starting programs, `doctor`.
    Command,
    /// The published packages, as a user installs them.
    Package,
    /// Finding and loading ROCm, `redroc::hip` and `redroc::rtc`.
    Runtime,
    /// rocBLAS and hipBLASLt.
    Blas,
    /// rocSOLVER.
    Solver,
    /// rocSPARSE.
    Sparse,
    /// rocFFT.
    Fft,
    /// rocRAND.
    Rand,
    /// MIOpen.
    Dnn,
    /// AMD's system management libraries.
    Smi,
    /// All maths libraries together, on a GPU whose memory is full.
    Pressure,
    /// `redroc-ops` and `redroc-array`.
    Tensors,
    /// Kernels written in Rust, and the random programs that test both compilers.
    Kernels,
    /// The backend for candle, Hugging Face's tensor library.
    Candle,
    /// The interpreter, the software GPU and its checker.
    Emulator,
    /// AMD's own tests on the emulator.
    Conformance,
    /// HIP's interface over NVIDIA's libraries.
    Nvidia,
}

impl fmt::Display for Area {
    /// Writes the name that `--only` takes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// The areas' names, with commas between.
pub fn names<'a>(areas: impl IntoIterator<Item = &'a Area>) -> String {
    Vec::from_iter(areas.into_iter().map(Area::to_string)).join(", ")
}
