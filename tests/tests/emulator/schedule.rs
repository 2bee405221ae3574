//! Tests the emulator's scattered schedule (`--scatter`), which lets a workgroup's waves run far apart.

use std::io::Write;

use crate::*;

const THREADS: u32 = 256;
const WORKGROUPS: u32 = 8;

const SOURCE: &str = r#"
__device__ unsigned thread_in_grid() { return blockIdx.x * 256 + threadIdx.x; }

// Each thread gets the number of the thread that is 64 further round its workgroup, and so in another wave.
template <bool HAS_BARRIER> __device__ void rotate(unsigned* out) {
    __shared__ volatile unsigned numbers[256];
    numbers[threadIdx.x] = thread_in_grid();
    if (HAS_BARRIER) __syncthreads();
    out[thread_in_grid()] = numbers[(threadIdx.x + 64) % 256];
}
extern "C" __global__ void with_barrier(unsigned* out) { rotate<true>(out); }
extern "C" __global__ void without_barrier(unsigned* out) { rotate<false>(out); }

// Each thread sums the tickets that it draws, so the sums show the order in which the waves ran.
extern "C" __global__ void draw_tickets(unsigned* out) {
    __shared__ unsigned next;
    next = 0;
    __syncthreads();
    unsigned sum = 0;
#pragma nounroll
    for (int draw = 0; draw < 100; draw++) sum += atomicAdd(&next, 1);
    out[thread_in_grid()] = sum;
}

// The waves pass a baton round three times, from the last to the first, and spin until they have it.
extern "C" __global__ void relay(unsigned* out) {
    __shared__ volatile unsigned baton;
    baton = 0;
    __syncthreads();
    const unsigned waves = 256 / warpSize;
    for (unsigned leg = waves - 1 - threadIdx.x / warpSize; leg < 3 * waves; leg += waves) {
        while (baton != leg) {}
        baton = leg + 1;
        out[thread_in_grid()]++;
    }
}"#;

/// Runs a kernel of [`SOURCE`], and returns each thread's output.
fn run(name: &str) -> Vec<u32> {
    let stream = HipContext::new(0).unwrap().default_stream();
    let mut out = stream.alloc_zeros::<u32>((WORKGROUPS * THREADS) as usize).unwrap();
    let config = LaunchConfig { grid_dim: (WORKGROUPS, 1, 1), ..one_workgroup(THREADS) };
    unsafe { stream.launch_builder(&kernel(SOURCE, name)).arg(&mut out).launch(config) }.unwrap();
    stream.clone_dtoh(&out).unwrap()
}

fn rotates_rightly(name: &str) -> bool {
    (0..).zip(run(name)).all(|(thread, got)| got == thread / THREADS * THREADS + (thread + 64) % THREADS)
}

/// An empty seed keeps the waves in step.
fn scattered(processor: &str, seed: &str, part: &str) -> Child {
    emulated(processor, &format!("{processor} {seed} {part}")).env("REDROC_EMU_SCATTER", seed)
}

#[test]
fn a_missing_barrier_passes_in_step_and_fails_scattered() {
    for processor in ["gfx1100", "gfx90a"] {
        scattered(processor, "", "").run(|| assert!(rotates_rightly("without_barrier")));
        scattered(processor, "0", "").run(|| {
            assert!(rotates_rightly("with_barrier"));
            assert!(!rotates_rightly("without_barrier"));
        });
    }
}

#[test]
fn a_kernel_whose_race_is_suppressed_keeps_in_step() {
    let mut rules = tempfile::NamedTempFile::new().unwrap();
    writeln!(rules, "race without_barrier").unwrap();
    let child = scattered("gfx1100", "0", "").env("REDROC_EMU_SUPPRESSIONS", rules.path());
    child.run(|| assert!(rotates_rightly("without_barrier")));
}

#[test]
fn waves_that_spin_on_each_other_finish() {
    for processor in ["gfx1100", "gfx90a"] {
        scattered(processor, "1", "").run(|| assert!(run("relay").iter().all(|&legs| legs == 3)));
    }
}

/// Keeps this thread, and the threads that it starts from now on, on the core that it is on.
fn use_one_core() {
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

#[test]
fn the_order_follows_from_the_seed_whatever_the_cores() {
    let order = |seed: &str, cores: &str| {
        let ended = scattered("gfx1100", seed, cores).run(|| {
            if cores == "one" {
                use_one_core();
            }
            println!("sums {:?}", run("draw_tickets"));
        })?;
        Some(ended.stdout.split_once("sums ").unwrap().1.to_owned())
    };
    let [first, again, other] = [order("7", "all"), order("7", "one"), order("8", "all")];
    assert!(first.is_some() && first == again, "the same seed gave another order");
    assert!(first != other, "another seed gave the same order");
}
