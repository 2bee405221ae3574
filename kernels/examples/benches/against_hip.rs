//! Sets three Rust kernels beside the same kernels in HIP C++, by the instructions that the emulator
//! executes. It fails if one uses scratch memory, or takes over 1.05 times as many with 32 elements for
//! each thread. With fewer, what each wave spends before its loop weighs more, and that is only printed.
//!
//! `cargo redroc --device emulator test -p redroc-kernel-examples --bench against_hip`

use std::env;
use std::process::Command;

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::{TILE, axpy, matmul, sum};

const LIMIT: f64 = 1.05;
const PAIRS: [(&str, &str); 3] = [("axpy__f32", "hip_axpy"), ("sum", "hip_sum"), ("matmul", "hip_matmul")];
/// The side of the matrices, which also serve as the vectors.
const SIDE: u32 = 128;
/// The elements for each thread of the two grid-stride kernels.
const PER_THREAD: [u32; 3] = [1, 4, 32];

/// Runs each kernel once, and checks that the two languages agree.
fn launch_all(per_thread: u32) -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();
    let code = redroc::rtc::compile(include_str!("against_hip.hip"))?;
    let module = context.load_module(&code)?;
    let [hip_axpy, hip_sum, hip_matmul] = PAIRS.map(|(_, name)| module.load_function(name));
    let x = stream.clone_htod(&Vec::from_iter((0..SIDE * SIDE).map(|i| (i % 7) as f32)))?;
    let len = x.len();
    let mut ours = stream.clone_dtod(&x)?;
    let mut theirs = stream.clone_dtod(&x)?;

    let config = LaunchConfig::for_num_elems(SIDE * SIDE / per_thread);
    axpy(&stream, config, 2.0f32, &x, &mut ours)?;
    // SAFETY: both buffers hold `len` elements.
    unsafe { stream.launch_builder(&hip_axpy?).arg(&2.0f32).arg(&x).arg(&mut theirs).arg(&len).launch(config) }?;
    sum(&stream, config, &x, &mut ours)?;
    // SAFETY: as above.
    unsafe { stream.launch_builder(&hip_sum?).arg(&x).arg(&len).arg(&mut theirs).launch(config) }?;
    assert!(stream.clone_dtoh(&ours)? == stream.clone_dtoh(&theirs)?, "axpy or sum differs");

    let tile = TILE as u32;
    let tiles = SIDE / TILE as u32;
    let config = LaunchConfig { grid_dim: (tiles, tiles, 1), block_dim: (tile, tile, 1), shared_mem_bytes: 0 };
    // SAFETY: each buffer is a whole matrix, with a thread for each element.
    unsafe {
        matmul(&stream, config, SIDE, &x, &x, &mut ours)?;
        stream.launch_builder(&hip_matmul?).arg(&SIDE).arg(&x).arg(&x).arg(&mut theirs).launch(config)?;
    }
    assert!(stream.clone_dtoh(&ours)? == stream.clone_dtoh(&theirs)?, "matmul differs");
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(per_thread) = env::args().skip_while(|argument| argument != "--launch").nth(1) {
        return Ok(launch_all(per_thread.parse()?)?);
    }
    println!(
        "| Kernel | Elements per thread | Rust | HIP C++ | Ratio | Registers | Scratch |\n{}|",
        "| --- ".repeat(7)
    );
    PER_THREAD.into_iter().try_for_each(compare)
}

fn compare(per_thread: u32) -> Result<(), Box<dyn std::error::Error>> {
    // The emulator writes its figures as a process ends, so a child does the launching.
    let runner = env::var_os("REDROC_RUNNER").ok_or("run this with `cargo redroc`")?;
    let file = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(runner);
    child.arg("start").args(env::args_os().take(1)).args(["--launch", &per_thread.to_string()]);
    assert!(child.env("REDROC_START_SET_REDROC_EMU_STATS_FILE", file.path()).status()?.success());

    let text = std::fs::read_to_string(&file)?;
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split('\t').collect()).collect();
    let figure = |kernel: &str, name: &str| -> u64 {
        let row = rows.iter().find(|row| row.last() == Some(&kernel)).expect("only the emulator counts instructions");
        row[rows[0].iter().position(|title| *title == name).unwrap()].parse().unwrap()
    };
    let mut within = true;
    for (rust, hip) in PAIRS {
        let [(ours, theirs), registers, scratch] =
            ["instructions", "registers", "scratch"].map(|name| (figure(rust, name), figure(hip, name)));
        let ratio = ours as f64 / theirs as f64;
        println!(
            "| {rust} | {per_thread} | {ours} | {theirs} | {ratio:.3} | {}, {} | {}, {} |",
            registers.0, registers.1, scratch.0, scratch.1
        );
        within &= (ratio <= LIMIT || per_thread < 32) && scratch.0 == 0;
    }
    if within { Ok(()) } else { Err(format!("a Rust kernel is over {LIMIT} times C++, or uses scratch memory").into()) }
}
