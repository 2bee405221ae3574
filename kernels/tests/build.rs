//! Builds for one GPU of each wave size. Any other GPU compiles the embedded bitcode at run time, which is tested too.

fn main() {
    redroc_build::kernels_for(&["gfx1100", "gfx90a"]);
}
