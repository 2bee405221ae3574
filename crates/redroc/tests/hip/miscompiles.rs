//! Source that LLVM 22 miscompiles unless `rtc` turns off its `slsr` pass.
//!
//! A disabled pass stays disabled for the whole process, so each test compiles in a process of its own.

use redroc_tests::Child;

use crate::*;

const NEGATED_INDEX: &str = include_str!("fixtures/negated_index.hip");

/// What the kernel reads from `0..16`.
fn picked(compiler: Compiler) -> Vec<u32> {
    let stream = stream();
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
