//! Runs source that LLVM is known to miscompile, to check that `redroc::rtc` gives it its true meaning.
//!
//! `rtc` avoids a fault with a *defence*: something that it adds to a compilation, such as an option that disables a
//! pass. `docs/compiler-faults.md` describes each fault.
//!
//! A disabled pass stays disabled for the whole process, so the tests of the `slsr` pass (straight-line strength
//! reduction) compile in child processes. There, `AMD_COMGR_CACHE=0` turns off the compiler's own cache.

use redroc_tests::Child;

use crate::*;

/// A kernel that reads `x[n - c]` and `x[n - !c]`. The faulty `slsr` derives one address wrongly from the other.
const NEGATED_INDEX: &str = include_str!("fixtures/negated_index.hip");

/// The two elements that [`NEGATED_INDEX`] reads from `0..16`, which must be 5 and 6.
fn picked(compiler: Compiler) -> Vec<u32> {
    let stream = stream();
    // With redroc's cache off too, the compiler really runs.
    let code = compiler.cache(false).compile(NEGATED_INDEX).unwrap();
    let pick = context().load_module(&code).unwrap().load_function("pick").unwrap();
    let x = stream.clone_htod(&Vec::from_iter(0..16u32)).unwrap();
    let mut y = stream.alloc_zeros::<u32>(2).unwrap();
    unsafe { stream.launch_builder(&pick).arg(&x).arg(&mut y).launch(ONE_THREAD) }.unwrap();
    stream.clone_dtoh(&y).unwrap()
}

#[test]
fn an_index_less_a_bool_differs_from_that_less_its_negation() {
    Child::new("only").env("AMD_COMGR_CACHE", "0").run(|| assert_eq!(picked(Compiler::new()), [5, 6]));
}

#[test]
fn a_user_may_repeat_the_defence_on_any_compiler() {
    Child::new("only").env("AMD_COMGR_CACHE", "0").run(|| {
        assert_eq!(picked(Compiler::new().option("-mllvm").option("-opt-disable=slsr")), [5, 6]);
        assert_eq!(picked(Compiler::new().option("-O2")), [5, 6]);
    });
}

/// LLVM's structurizer rewrites branches into the nested form that lanes in lockstep need.
///
/// In `shared_arm`, the faulty structurizer gives some lanes another arm's value. In `or_with_ones`, the faulty
/// compiler folds an `or` with a word of ones to its other operand, if the mask has a second use.
const KERNELS: &str = r#"
extern "C" __global__ void shared_arm(unsigned* x, const unsigned char* bytes, unsigned* y) {
    unsigned i = threadIdx.x, value = x[i];
    unsigned char byte = bytes[i];
    switch (value & 7) {
    case 0: case 5: value = byte; break;
    case 1: case 2: y[i] = value << (byte & 31); break;
    default: y[i] ^= 1;
    }
    x[i] = value;
}
extern "C" __global__ void or_with_ones(unsigned long long* x, const unsigned* y) {
    unsigned long long value = x[threadIdx.x], high_ones = ~(unsigned long long)y[threadIdx.x];
    x[threadIdx.x] = value | high_ones;
    x[threadIdx.x + 64] = value + high_ones;
}"#;

const BLOCK_OF_64: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };

#[test]
fn every_case_that_shares_an_arm_gets_its_value() {
    let stream = stream();
    for options in [&[][..], &["-O1", "-g"], &["-O0"]] {
        let compiler = options.iter().copied().fold(Compiler::new(), Compiler::option);
        let code = compiler.compile(KERNELS).unwrap();
        assert_eq!(code.log(), "");
        let function = context().load_module(&code).unwrap().load_function("shared_arm").unwrap();
        let mut x = stream.clone_htod(&Vec::from_iter(1000..1064u32)).unwrap();
        let bytes = stream.clone_htod(&[3u8; 64]).unwrap();
        let mut y = stream.alloc_zeros::<u32>(64).unwrap();
        unsafe { stream.launch_builder(&function).arg(&mut x).arg(&bytes).arg(&mut y).launch(BLOCK_OF_64) }.unwrap();
        // The cases 0 and 5 of the switch take the byte, which is 3. The rest keep their value.
        let expected = (1000..1064).map(|x| if [0, 5].contains(&(x % 8)) { 3 } else { x });
        assert_eq!(stream.clone_dtoh(&x).unwrap(), Vec::from_iter(expected), "with {options:?}");
    }
}

#[test]
fn an_or_keeps_a_word_that_is_all_ones_from_hip_6_on() {
    let stream = stream();
    let mut x = stream.clone_htod(&[0x1_0000_0001u64; 128]).unwrap();
    let y = stream.clone_htod(&[3u32; 64]).unwrap();
    let function = kernel(KERNELS, "or_with_ones");
    unsafe { stream.launch_builder(&function).arg(&mut x).arg(&y).launch(BLOCK_OF_64) }.unwrap();
    // `high_ones` is the 64-bit `!3`, whose high word is all ones. The kernel's sum only gives it a second use, so the
    // last 64 elements are not checked.
    let is_right = stream.clone_dtoh(&x).unwrap()[..64] == [0x1_0000_0001 | !3; 64];
    // The manual says that ROCm 5.7's compiler has this fault, and no defence.
    assert_eq!(is_right, hip_major() > 5);
}
