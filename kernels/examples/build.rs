//! Compiles this crate's kernels for the GPU.

fn main() {
    redroc_build::kernels();
}
