//! Tests device variables that AMD's HIP would mistake, or abort on. Each must be refused with an error, and a sound
//! one must have the size that its source gave it.
//!
//! A variable *has a buffer* while the result of `global` for it is alive. Two at once would alias.

use redroc::ErrorKind;
use redroc_tests::assert_refused;

use crate::*;

/// Compiles a variable `v` of 64 bytes, whose address the assembly in `placement` sets, beside the C++ array `whole`.
fn with_variable(placement: &str) -> redroc::Result<redroc::CodeObject> {
    // These directives declare `v` in the data section as an exported object. The kernel `k` only carries them.
    let assembly =
        format!(".pushsection .data\n.protected v\n.globl v\n.type v,@object\n{placement}\n.size v,64\n.popsection");
    redroc::rtc::compile(format!(
        "__device__ char whole[128] = {{1}};\n__global__ void k() {{ asm volatile({assembly:?}); }}"
    ))
}

#[test]
fn a_variable_outside_the_loaded_image_is_refused() {
    // An absolute address far beyond the code, and a place in a section that is not loaded.
    for placement in [".set v,0x7000000", ".section .unloaded,\"\"\n.zero 65536\nv: .zero 64"] {
        assert_eq!(assert_refused(with_variable(placement), &["variable lies outside"]).kind(), ErrorKind::InvalidCode);
    }
}

#[test]
fn variables_that_overlap_have_one_buffer_at_a_time() {
    // `v` is bytes 8 to 71 of `whole`.
    let module = context().load_module(&with_variable(".set v,whole+8").unwrap()).unwrap();
    let whole = module.global::<u8>("whole").unwrap();
    assert_refused(module.global::<u8>("v"), &["`v`", "already has a buffer"]);
    drop(whole);
    assert_eq!(module.global::<u8>("v").unwrap().len(), 64);
}

#[test]
fn a_kernel_or_its_descriptor_is_no_variable() {
    let module = context().load_module(&redroc::rtc::compile(AFFINE).unwrap()).unwrap();
    // `AFFINE` is the source of the kernel `affine`. The compiler also emits its descriptor, as the symbol `affine.kd`.
    for name in ["affine", "affine.kd", ""] {
        assert_refused(module.global::<u8>(name), &["cannot find the variable"]);
    }
}

/// Cut to 32 bits, this variable's size would be 8.
#[test]
fn a_variable_whose_size_hip_would_cut_short_is_refused() {
    let module = context().load_module(&redroc::rtc::compile("__device__ char v[(1ull << 32) + 8];").unwrap()).unwrap();
    assert_eq!(assert_refused(module.global::<u8>("v"), &["`v`", "4 GiB"]).kind(), ErrorKind::Unsupported);
}
