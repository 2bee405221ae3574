//! Runs [random programs](crate::program) with fusion on, and in a child process with `REDROC_FUSION=off`.
//!
//! Several programs run at once, each on its own thread, and all read one tensor.

use std::ops::Range;

use candle_rocm::DType;
use redroc_tests::Child;

use crate::gpu;
use crate::program::{Program, Steps, shared_input};

const STEPS: usize = 30;
const THREADS: usize = 3;
const DTYPES: [DType; THREADS] = [DType::F32, DType::BF16, DType::F16];

fn dtype_of(seed: u64) -> DType {
    DTYPES[seed as usize % THREADS]
}

/// Each program's reads.
fn run(seeds: Range<u64>, steps: Steps) -> Vec<Vec<Vec<f32>>> {
    let device = gpu();
    let run_together = |seeds: &[u64]| {
        let shared = &shared_input(&device).unwrap();
        std::thread::scope(|scope| {
            let start =
                |&seed: &u64| scope.spawn(move || Program::new(seed, steps, dtype_of(seed), shared)?.run(STEPS));
            let threads = Vec::from_iter(seeds.iter().map(start));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap().unwrap()))
        })
    };
    Vec::from_iter(seeds).chunks(THREADS).flat_map(run_together).collect()
}

/// How far a read may be from the unfused one, as a share of its largest magnitude, or of 1 if that is more.
///
/// Another order of a sum can change the last bit of its result, and later steps pass that on. So this is 16 units in
/// the last place of the 16-bit types. In `f32` it is what rounding an activation to the next byte can do.
fn bound(dtype: DType) -> f32 {
    match dtype {
        DType::BF16 => 16.0 / 256.0,
        DType::F16 => 16.0 / 2048.0,
        _ => 2e-4,
    }
}

fn check(seeds: Range<u64>, steps: Steps) {
    const LABEL: &str = "reads: ";
    let bits = |reads: &Vec<Vec<f32>>| Vec::from_iter(reads.iter().flatten().map(|value| value.to_bits()));
    let print_reads = || {
        let all = Vec::from_iter(run(seeds.clone(), steps).iter().map(bits));
        println!("{LABEL}{}", serde_json::to_string(&all).unwrap());
    };
    let child = Child::new("unfused").env("REDROC_FUSION", "off").run(print_reads).unwrap();
    let (_, printed) = child.stdout.split_once(LABEL).unwrap();
    let unfused: Vec<Vec<u32>> = serde_json::from_str(printed.lines().next().unwrap()).unwrap();

    for ((seed, reads), unfused) in seeds.clone().zip(run(seeds, steps)).zip(unfused) {
        assert_eq!(reads.iter().map(Vec::len).sum::<usize>(), unfused.len());
        let mut unfused = unfused.into_iter().map(f32::from_bits);
        for (number, read) in reads.into_iter().enumerate() {
            let expected = Vec::from_iter(unfused.by_ref().take(read.len()));
            let scale = expected.iter().fold(1f32, |largest, value| largest.max(value.abs()));
            for (found, expected) in read.into_iter().zip(expected) {
                let agrees = match steps {
                    // Which NaN an operation gives is not defined.
                    Steps::Exact => found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan()),
                    Steps::WithSums => (found - expected).abs() <= bound(dtype_of(seed)) * scale,
                };
                assert!(agrees, "seed {seed}, read {number}: {found} with fusion, and {expected} without");
            }
        }
    }
}

#[test]
fn programs_without_sums_give_the_same_bits() {
    check(0..3, Steps::Exact);
}

#[test]
fn programs_with_sums_agree() {
    check(3..6, Steps::WithSums);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn many_programs_without_sums_give_the_same_bits() {
    check(6..30, Steps::Exact);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn many_programs_with_sums_agree() {
    check(30..54, Steps::WithSums);
}
