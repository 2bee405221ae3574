//! Builds for one GPU of each wave size. The others get the bitcode, so that is tested too.

fn main() {
    redroc_build::kernels_for(&["gfx1100", "gfx90a"]);
}
