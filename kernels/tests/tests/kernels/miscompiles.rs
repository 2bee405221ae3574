//! Tests that Rust kernels come out right where rustc and LLVM alone would miscompile them for AMD GPUs, with no
//! warning.
//!
//! Each kernel's result is compared with the same computation on the host, and the kernel's docs name the fault. Inputs
//! are arbitrary unless a comment says more.

use std::fs::File;
use std::io::Read;

use redroc_kernel_tests::miscompiles::*;

use crate::*;

#[test]
fn a_barrier_between_two_branches_on_one_condition_stays_one_barrier() {
    // Both kernels swap values through shared memory: thread `i` with `i ^ 1`, and then with `i ^ 64`. They branch on
    // whether a value is odd, before a barrier and after it. The compilers would copy the barrier into both branches.
    let (x, swapped): (Vec<u32>, Vec<u32>) = (0..64).map(|i| (100 + i, 100 + (i ^ 1))).unzip();
    // `buffer_after` uploads the values, launches on that buffer, and returns what it then holds. `config_1d` takes the
    // number of blocks, and then of threads in each.
    assert_eq!(
        buffer_after(&[0; 64], |stream, y| swap_across_barrier(stream, config_1d(1, 64), &stream.clone_htod(&x)?, y)),
        swapped
    );

    // Only the first half has both odd and even values. So its waves take both sides of each branch, and would pass a
    // copied barrier more often than the second half's.
    let value = |i: u32| if i < 64 { 100 + i } else { 2 * i };
    let (x, swapped): (Vec<u32>, Vec<u32>) = (0..128).map(|i| (value(i), value(i ^ 64))).unzip();
    assert_eq!(
        buffer_after(&[0; 128], |stream, y| swap_across_call(stream, config_1d(1, 128), &stream.clone_htod(&x)?, y)),
        swapped
    );
}

#[test]
fn structs_and_arrays_arrive_whole() {
    // `spill` writes out 1, the fields of `padded`, those of the `Pair`, the flag as a number, and then the array.
    let padded = Padded { small: 2, large: 3.5, last: 4 };
    let out = buffer_after(&[0.0; 12], |stream, out| {
        spill(stream, config_1d(1, 12), 1, padded, [7, 8, 9, 10, 11], Pair(5, 6), true, out)
    });
    assert_eq!(out, [1.0, 2.0, 3.5, 4.0, 5.0, 6.0, 1.0, 7.0, 8.0, 9.0, 10.0, 11.0]);
}

#[test]
fn f64_exp_and_ln_and_f32_sin_are_not_llvms_intrinsics() {
    // On these GPUs, LLVM's `f64` `exp` and `log` are wrong, and its `f32` `sin` is the hardware's rough one.
    let x = [1e-3, 0.7, 3.125, 22.0, 355.0, 700.0];
    let out =
        buffer_after(&[[0.0; 3]; 6], |stream, out| exp_ln_sin(stream, config_1d(1, 6), &stream.clone_htod(&x)?, out));
    for (x, [exp, ln, sin]) in x.into_iter().zip(out) {
        // Each bound is between one and a few units in the last place: of `f64` here, and of `f32` below. As a relative
        // error, one unit is at most 2.2e-16 in `f64` and 1.2e-7 in `f32`, and each bound rounds that up.
        assert!((exp / x.exp() - 1.0).abs() < 3e-16 && (ln / x.ln() - 1.0).abs() < 3e-16, "{x}: {exp}, {ln}");
        assert!((sin / f64::from(x as f32).sin() - 1.0).abs() < 2e-7, "{x}: {sin}");
    }
}

#[test]
fn functions_of_core_are_compiled_for_the_gpu_that_runs_them() {
    let mut texts = [*b"twenty-four plain bytes."; 25];
    // The kernel gives the length of each text's valid UTF-8, by `core::str::from_utf8`. Text `i` is valid up to byte
    // `i`, and the last is valid throughout.
    (0..24).for_each(|i| texts[i][i] = 0xff);
    let out =
        buffer_after(&[0; 25], |stream, out| valid_bytes(stream, config_1d(1, 25), &stream.clone_htod(&texts)?, out));
    assert_eq!(out, Vec::from_iter(0..25));
}

/// LLVM would compute the second load's address from the first, and step the wrong way. Which value of the `bool` goes
/// wrong depends on which of the two loads LLVM puts first, so both are tried.
fn check_negated_index() {
    // The kernel gives `[x[n - c], x[n - !c]]`, where `n` is 4 + `x[2]` = 6, and `c` is `x[0] < x[1]`.
    let mut x = Vec::from_iter(0..16);
    assert_eq!(
        buffer_after(&[0; 2], |stream, y| negated_index(stream, config_1d(1, 1), &stream.clone_htod(&x)?, y)),
        [5, 6]
    );
    x.swap(0, 1);
    assert_eq!(
        buffer_after(&[0; 2], |stream, y| negated_index(stream, config_1d(1, 1), &stream.clone_htod(&x)?, y)),
        [6, 5]
    );
}

#[test]
fn an_index_less_a_bool_differs_from_that_less_its_negation() {
    check_negated_index();
}

#[test]
fn an_unlisted_gpu_gets_bitcode_with_the_same_defences() {
    // In a process of its own, on a GPU that `build.rs` does not list. The embedded bitcode must then be compiled at
    // run time, and before HIP 7 ROCm's LLVM is too old to read it.
    redroc_tests::isolated(&[("REDROC_EMU_GPUS", "gfx1102")], || {
        if redroc::hip::version().unwrap().major >= 7 {
            check_negated_index();
            an_or_keeps_a_word_that_is_all_ones();
            return every_case_that_shares_an_arm_gets_its_value();
        }
        let stream = stream();
        let x = stream.alloc_zeros(16).unwrap();
        let mut y = stream.alloc_zeros(2).unwrap();
        assert_refused(negated_index(&stream, config_1d(1, 1), &x, &mut y), &["its LLVM is version"]);
    });
}

#[test]
fn floats_saturate_on_becoming_128_bit_integers() {
    // From fractions that truncate to 0, to past the limits of 2¹²⁷ and 2¹²⁸. Each power comes with the float just
    // below it, and with one whose significand is full of bits.
    let powers = (-2..=130).map(|exponent| 2f64.powi(exponent));
    let around = powers.flat_map(|power| [power.next_down(), power, power * 1.7]);
    let positive = around.chain([0.0, f64::MAX, f64::INFINITY, f64::NAN]);
    let x: Vec<f64> = positive.flat_map(|value| [value, -value]).collect();
    let out = buffer_after(&vec![[[0; 16]; 4]; x.len()], |stream, out| {
        wide_casts(stream, config_1d(1, 64), &stream.clone_htod(&x)?, out)
    });
    for (x, out) in x.into_iter().zip(out) {
        let expected = [x as i128 as u128, x as u128, x as f32 as i128 as u128, x as f32 as u128];
        assert_eq!(out.map(u128::from_le_bytes), expected, "{x}");
    }
}

#[test]
fn an_or_keeps_a_word_that_is_all_ones() {
    // In each mask, one 32-bit word is all ones. LLVM would drop that word from a 64-bit `or`.
    let x = Vec::from_iter((1..=64u64).map(|i| [i * 0x0101_0101_0101, i * 0x0003_0000_0007]));
    let out =
        buffer_after(&[[0; 4]; 64], |stream, out| or_with_ones(stream, config_1d(1, 64), &stream.clone_htod(&x)?, out));
    for ([x, y], out) in x.into_iter().zip(out) {
        let high_ones = !(y & 0xffff_ffff);
        let low_ones = !(y << 32);
        assert_eq!(out, [x | high_ones, x.wrapping_add(high_ones), x | low_ones, x.wrapping_add(low_ones)]);
    }
}

#[test]
fn every_case_that_shares_an_arm_gets_its_value() {
    // The kernel matches on `x % 8`. LLVM would give some lanes the value of another arm.
    let x = Vec::from_iter(1000..1064);
    let out = buffer_after(&[[0; 2]; 64], |stream, out| {
        shared_arm(stream, config_1d(1, 64), &stream.clone_htod(&x)?, &stream.clone_htod(&[3; 64])?, out)
    });
    for (x, [value, _]) in x.into_iter().zip(out) {
        // Cases 0 and 5 share the arm that takes the byte, which is 3. The other arms keep the value.
        assert_eq!(value, if [0, 5].contains(&(x % 8)) { 3 } else { x }, "{x}");
    }
}

/// The cache holds bitcode, and no linked GPU code. So a newer `redroc-build` links every kernel afresh, and code from
/// before a defence is never served.
#[test]
fn the_builds_cache_holds_no_machine_code_for_a_gpu() {
    /// `EM_AMDGPU`, which bytes 18 and 19 of an ELF header hold.
    const AMDGPU_MACHINE: [u8; 2] = 224u16.to_le_bytes();
    let mut folders = vec![redroc::cache_dir().unwrap().join("kernels")];
    let mut bitcode_files = 0;
    while let Some(folder) = folders.pop() {
        // Other builds may be changing the cache.
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let mut header = [0; 20];
            if entry.path().is_dir() {
                folders.push(entry.path());
            } else if File::open(entry.path()).and_then(|mut file| file.read_exact(&mut header)).is_ok() {
                assert!(!(header.starts_with(b"\x7fELF") && header.ends_with(&AMDGPU_MACHINE)), "{entry:?}");
                // LLVM bitcode's magic number. Finding some shows that this is the folder that the build uses.
                bitcode_files += usize::from(header.starts_with(b"BC\xc0\xde"));
            }
        }
    }
    assert!(bitcode_files > 0);
}
