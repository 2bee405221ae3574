//! Writes the random Rust programs with which this crate tests the GPU compilers, and builds them for one GPU of each
//! wave size.
//!
//! The build for the GPU runs this script too, and so gets the same programs.

use std::ops::Range;
use std::path::PathBuf;
use std::{env, fs};

use redroc_program_generator::{Language, RUST_SUPPORT, program};

/// Chooses the programs of both languages, as in `500..1000`.
const VARIABLE: &str = "REDROC_PROGRAM_SEEDS";
/// Few, since the lints build them too. Some of them go wrong if LLVM's straight-line strength reduction (`slsr`) runs,
/// so they test that `redroc-build` turns that pass off.
const DEFAULT_SEEDS: Range<u64> = 240..290;

/// The seeds that [`VARIABLE`] chooses, or else the default ones.
fn seeds() -> Range<u64> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let Ok(text) = env::var(VARIABLE) else { return DEFAULT_SEEDS };
    match parse_range(&text) {
        Some(range) if !range.is_empty() => range,
        _ => panic!("{VARIABLE} must be like `0..100`, not `{text}`"),
    }
}

fn parse_range(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once("..")?;
    Some(start.parse().ok()?..end.parse().ok()?)
}

fn main() {
    let seeds = seeds();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));

    let programs: String = seeds.clone().map(|seed| program(Language::Rust, seed)).collect();
    fs::write(out.join("programs.rs"), format!("{RUST_SUPPORT}{programs}")).expect("OUT_DIR must be writable");

    // The library's macro `kernels!` wraps each listed program in a kernel.
    let list: String = seeds.clone().map(|seed| format!("{seed} program_{seed} ")).collect();
    fs::write(out.join("list.rs"), format!("kernels!({list});")).expect("OUT_DIR must be writable");

    // The waves of gfx1100 have 32 lanes, and those of gfx90a have 64.
    redroc_build::kernels_for(&["gfx1100", "gfx90a"]);
}
