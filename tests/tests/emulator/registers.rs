//! Tests the GPU emulator on an instruction whose source and destination registers overlap, in code from the real
//! compiler. `redroc-isa` tries this across all opcodes.

use crate::*;

/// The matrix product is D = A × B + C. A is zero, so the result is the accumulator C, which starts two registers below
/// the destination D. Writing part of D before all of C is read would change it. The `s_nop` instructions are the waits
/// that hardware needs around a matrix instruction.
const SOURCE: &str = r#"
extern "C" __global__ void accumulate(int* out) {
    asm volatile("v_mov_b32 v14, 1\n v_mov_b32 v15, 2\n v_mov_b32 v16, 3\n v_mov_b32 v17, 4\n v_mov_b32 v20, 0\n"
                 "s_nop 7\n v_mfma_i32_16x16x16i8 v[16:19], v20, v20, v[14:17]\n s_nop 7\n s_nop 7\n"
                 "v_mov_b32 %0, v16\n v_mov_b32 %1, v17\n v_mov_b32 %2, v18\n v_mov_b32 %3, v19"
                 : "=v"(out[0]), "=v"(out[1]), "=v"(out[2]), "=v"(out[3])
                 :
                 : "v14", "v15", "v16", "v17", "v18", "v19", "v20");
}"#;

#[test]
fn a_matrix_product_may_overlap_its_accumulator_in_part() {
    // The closure runs in a child process with one emulated GPU.
    emulated("gfx90a", "only").run(|| {
        let stream = HipContext::new(0).unwrap().default_stream();
        let accumulate = kernel(SOURCE, "accumulate");
        let mut out = stream.alloc_zeros::<i32>(4).unwrap();
        unsafe { stream.launch_builder(&accumulate).arg(&mut out).launch(one_workgroup(64)) }.unwrap();
        // C is v14 to v17, which held 1 to 4. `out` is D, v16 to v19, and A and B are both v20.
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [1, 2, 3, 4]);
    });
}
