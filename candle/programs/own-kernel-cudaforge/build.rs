//! Builds the kernels of the neighbouring program with cudaforge.

use std::path::Path;

fn main() -> cudaforge::Result<()> {
    let options = ["--expt-relaxed-constexpr", "-O3", "-Xcompiler", "-fPIC", "-DWARPS=3"];
    let output =
        cudaforge::KernelBuilder::new().source_dir("../own-kernel-bindgen-cuda/src").args(options).build_ptx()?;
    output.write(Path::new(&std::env::var("OUT_DIR").unwrap()).join("kernels.rs"))
}
