//! Compares three Rust kernels with the same kernels in HIP C++, by the instructions that the emulator
//! executes. It fails if a Rust kernel uses scratch memory, or executes over 1.05 times as many instructions
//! with 32 elements for each thread. With fewer elements, the code before the loop weighs more, and the
//! ratio is only printed.
//!
//! The emulator writes its statistics when a process ends. So this program starts itself again with
//! `--launch` to run the kernels, and then reads the file.
//!
//! `cargo redroc --device emulator test -p redroc-kernel-examples --bench against_hip`

use std::env;
use std::error::Error;
use std::process::Command;

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::{TILE, axpy, matmul, sum};

/// The highest ratio of Rust's instructions to C++'s. The 5% is a chosen allowance, and is not derived.
const LIMIT: f64 = 1.05;
/// [`LIMIT`] applies from this many elements for each thread.
const LIMITED_PER_THREAD: u32 = 32;
/// Each kernel's symbol in Rust and in C++.
const PAIRS: [(&str, &str); 3] = [("axpy__f32", "hip_axpy"), ("sum", "hip_sum"), ("matmul", "hip_matmul")];
/// The side of the matrices, which also serve as the vectors.
const SIDE: u32 = 128;
/// The elements for each thread of `axpy` and `sum`, whose threads loop over the vector. `matmul` always has one.
const PER_THREAD: [u32; 3] = [1, 4, 32];

/// Runs each kernel once, and checks that the two languages agree.
fn launch_all(per_thread: u32) -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();
    let code = redroc::rtc::compile(include_str!("against_hip.hip"))?;
    let module = context.load_module(&code)?;
    let hip_axpy = module.load_function("hip_axpy")?;
    let hip_sum = module.load_function("hip_sum")?;
    let hip_matmul = module.load_function("hip_matmul")?;

    // Small whole numbers (7 is arbitrary), so that every sum is exact and the two languages can be compared with `==`.
    let x = stream.clone_htod(&Vec::from_iter((0..SIDE * SIDE).map(|i| (i % 7) as f32)))?;
    let len = x.len();
    let mut rust_out = stream.clone_dtod(&x)?;
    let mut hip_out = stream.clone_dtod(&x)?;

    let config = LaunchConfig::for_num_elems(SIDE * SIDE / per_thread);
    axpy(&stream, config, 2.0f32, &x, &mut rust_out)?;
    // SAFETY: both buffers hold `len` elements.
    unsafe { stream.launch_builder(&hip_axpy).arg(&2.0f32).arg(&x).arg(&mut hip_out).arg(&len).launch(config) }?;
    // `sum` adds the total of `x` to the output's first element, so one comparison covers both kernels.
    sum(&stream, config, &x, &mut rust_out)?;
    // SAFETY: as above.
    unsafe { stream.launch_builder(&hip_sum).arg(&x).arg(&len).arg(&mut hip_out).launch(config) }?;
    assert!(stream.clone_dtoh(&rust_out)? == stream.clone_dtoh(&hip_out)?, "axpy or sum differs");

    let tile = TILE as u32;
    let tiles = SIDE / TILE as u32;
    let config = LaunchConfig { grid_dim: (tiles, tiles, 1), block_dim: (tile, tile, 1), shared_mem_bytes: 0 };
    // SAFETY: each buffer is a whole matrix, with a thread for each element.
    unsafe {
        matmul(&stream, config, SIDE, &x, &x, &mut rust_out)?;
        stream.launch_builder(&hip_matmul).arg(&SIDE).arg(&x).arg(&x).arg(&mut hip_out).launch(config)?;
    }
    assert!(stream.clone_dtoh(&rust_out)? == stream.clone_dtoh(&hip_out)?, "matmul differs");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(per_thread) = env::args().skip_while(|argument| argument != "--launch").nth(1) {
        return Ok(launch_all(per_thread.parse()?)?);
    }
    println!(
        "| Kernel | Elements per thread | Rust | HIP C++ | Ratio | Registers | Scratch |\n{}|",
        "| --- ".repeat(7)
    );
    PER_THREAD.into_iter().try_for_each(compare)
}

/// What the emulator measured of one kernel.
struct Stats {
    instructions: u64,
    registers: u64,
    scratch: u64,
}

impl Stats {
    /// Reads a kernel's row from the emulator's table. That has tabs between its columns, their titles in its
    /// first line, and the kernel's name in its ninth column.
    fn find(table: &str, kernel: &str) -> Self {
        let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
        let row = rows.iter().find(|row| row[8] == kernel).expect("only the emulator counts instructions");
        let figure = |title: &str| {
            let column = rows[0].iter().position(|other| *other == title).unwrap();
            row[column].parse().unwrap()
        };
        Self { instructions: figure("instructions"), registers: figure("registers"), scratch: figure("scratch") }
    }
}

/// Runs [`launch_all`] in a child process, and returns the emulator's table of statistics.
fn measure(per_thread: u32) -> Result<String, Box<dyn Error>> {
    // `cargo redroc` leaves its own path in this variable. Its `start` runs a program on the chosen device, and gives
    // it each variable `REDROC_START_SET_NAME` as `NAME`.
    let runner = env::var_os("REDROC_RUNNER").ok_or("run this with `cargo redroc`")?;
    let file = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(runner);
    child.arg("start").args(env::args_os().take(1)).args(["--launch", &per_thread.to_string()]);
    child.env("REDROC_START_SET_REDROC_EMU_STATS_FILE", file.path());
    assert!(child.status()?.success());
    Ok(std::fs::read_to_string(&file)?)
}

/// Prints a row for each pair of kernels, and fails if a Rust kernel is outside the limits.
fn compare(per_thread: u32) -> Result<(), Box<dyn Error>> {
    let table = measure(per_thread)?;
    let mut all_pass = true;
    for (rust_name, hip_name) in PAIRS {
        let rust = Stats::find(&table, rust_name);
        let hip = Stats::find(&table, hip_name);
        let ratio = rust.instructions as f64 / hip.instructions as f64;
        println!(
            "| {rust_name} | {per_thread} | {} | {} | {ratio:.3} | {}, {} | {}, {} |",
            rust.instructions, hip.instructions, rust.registers, hip.registers, rust.scratch, hip.scratch
        );

        let is_fast_enough = ratio <= LIMIT || per_thread < LIMITED_PER_THREAD;
        all_pass &= is_fast_enough && rust.scratch == 0;
    }
    if !all_pass {
        return Err(format!("a Rust kernel is over {LIMIT} times C++, or uses scratch memory").into());
    }
    Ok(())
}
