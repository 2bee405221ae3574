//! What rustc and LLVM alone get wrong on these GPUs, without a word.

use redroc_kernel_tests::miscompiles::*;

use crate::*;

#[test]
fn a_barrier_between_two_branches_on_one_condition_stays_one_barrier() {
    let (x, swapped): (Vec<u32>, Vec<u32>) = (0..64).map(|i| (100 + i, 100 + (i ^ 1))).unzip();
    assert_eq!(after(&[0; 64], |s, y| swap_across_barrier(s, row(1, 64), &s.clone_htod(&x)?, y)), swapped);

    // Only the first half has both odd and even values.
    let value = |i: u32| if i < 64 { 100 + i } else { 2 * i };
    let (x, swapped): (Vec<u32>, Vec<u32>) = (0..128).map(|i| (value(i), value(i ^ 64))).unzip();
    assert_eq!(after(&[0; 128], |s, y| swap_across_call(s, row(1, 128), &s.clone_htod(&x)?, y)), swapped);
}

#[test]
fn structs_and_arrays_arrive_whole() {
    let padded = Padded { small: 2, large: 3.5, last: 4 };
    let out = after(&[0.0; 12], |s, out| spill(s, row(1, 12), 1, padded, [7, 8, 9, 10, 11], Pair(5, 6), true, out));
    assert_eq!(out, [1.0, 2.0, 3.5, 4.0, 5.0, 6.0, 1.0, 7.0, 8.0, 9.0, 10.0, 11.0]);
}

#[test]
fn f64_exp_and_ln_and_f32_sin_are_not_llvms_intrinsics() {
    let x = [1e-3, 0.7, 3.125, 22.0, 355.0, 700.0];
    let out = after(&[[0.0; 3]; 6], |s, out| exp_ln_sin(s, row(1, 6), &s.clone_htod(&x)?, out));
    for (x, [exp, ln, sin]) in x.into_iter().zip(out) {
        assert!((exp / x.exp() - 1.0).abs() < 3e-16 && (ln / x.ln() - 1.0).abs() < 3e-16, "{x}: {exp}, {ln}");
        assert!((sin / f64::from(x as f32).sin() - 1.0).abs() < 2e-7, "{x}: {sin}");
    }
}

#[test]
fn functions_of_core_are_compiled_for_the_gpu_that_runs_them() {
    let mut texts = [*b"twenty-four plain bytes."; 25];
    (0..24).for_each(|i| texts[i][i] = 0xff);
    let out = after(&[0; 25], |s, out| valid_bytes(s, row(1, 25), &s.clone_htod(&texts)?, out));
    assert_eq!(out, Vec::from_iter(0..25));
}

/// Which value of the `bool` goes wrong depends on which of the two loads LLVM puts first.
fn check_negated_index() {
    let mut x = Vec::from_iter(0..16);
    assert_eq!(after(&[0; 2], |s, y| negated_index(s, row(1, 1), &s.clone_htod(&x)?, y)), [5, 6]);
    x.swap(0, 1);
    assert_eq!(after(&[0; 2], |s, y| negated_index(s, row(1, 1), &s.clone_htod(&x)?, y)), [6, 5]);
}

#[test]
fn an_index_less_a_bool_differs_from_that_less_its_negation() {
    check_negated_index();
}

#[test]
fn an_unlisted_gpu_gets_bitcode_that_keeps_the_two_indices_apart() {
    redroc_tests::isolated(&[("REDROC_EMU_GPUS", "gfx1102")], || {
        if redroc::hip::version().unwrap().major >= 7 {
            return check_negated_index();
        }
        let stream = stream();
        let x = stream.alloc_zeros(16).unwrap();
        let mut y = stream.alloc_zeros(2).unwrap();
        assert_refused(negated_index(&stream, row(1, 1), &x, &mut y), &["its LLVM is version"]);
    });
}

#[test]
fn floats_saturate_on_becoming_128_bit_integers() {
    let powers = (-2..=130).map(|exponent| 2f64.powi(exponent));
    let around = powers.flat_map(|power| [power.next_down(), power, power * 1.7]);
    let positive = around.chain([0.0, f64::MAX, f64::INFINITY, f64::NAN]);
    let x: Vec<f64> = positive.flat_map(|value| [value, -value]).collect();
    let out = after(&vec![[[0; 16]; 4]; x.len()], |s, out| wide_casts(s, row(1, 64), &s.clone_htod(&x)?, out));
    for (x, out) in x.into_iter().zip(out) {
        let expected = [x as i128 as u128, x as u128, x as f32 as i128 as u128, x as f32 as u128];
        assert_eq!(out.map(u128::from_le_bytes), expected, "{x}");
    }
}
