//! Compiles this crate's `#[kernel]` functions for the GPUs in `HIP_ARCH`, or else for the common AMD ones. The crate's
//! ordinary build for the host then embeds that machine code, and gets a function that launches each kernel.

fn main() {
    redroc_build::kernels();
}
