//! Compiles this crate's `#[kernel]` functions for one GPU of each wave size: gfx1100 has 32 lanes, and gfx90a has 64.
//! Any other GPU compiles the embedded LLVM bitcode at run time, which is tested too.

fn main() {
    redroc_build::kernels_for(&["gfx1100", "gfx90a"]);
}
