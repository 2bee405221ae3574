//! Builds the kernels under `src` with bindgen_cuda.

use std::path::Path;

fn main() {
    let builder = bindgen_cuda::Builder::default().arg("--use_fast_math").arg("-std=c++17").arg("-DWARPS=3");
    let bindings = builder.build_ptx().unwrap();
    bindings.write(Path::new(&std::env::var("OUT_DIR").unwrap()).join("kernels.rs")).unwrap();
}
