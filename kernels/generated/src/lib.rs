//! The random Rust programs that `build.rs` writes, each as a function for the host and as a safe kernel.
//!
//! This crate's test runs each program both ways, and compares the results to catch a miscompilation.
//! `redroc-program-generator` describes the parameters that all programs have.

#![no_std]
#![deny(unsafe_code)]

use redroc_device::prelude::*;

#[forbid(unsafe_code)]
#[allow(warnings, clippy::all, reason = "nobody wrote this code")]
mod programs {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

/// A program's `words`: a table that it reads.
pub type Words = [u32; 1024];
/// A program's `bytes`: another table that it reads.
pub type Bytes = [i8; 1024];
/// A program's `common`, which all threads share, or its `own`, which differs between threads.
pub type Input = [u64; 4];
/// One thread's `out`, which the program reads and writes. The kernel adds the checksum to the first element.
pub type Out = [u64; 8];

/// The two ways to run one program.
#[cfg(not(target_arch = "amdgpu"))]
pub struct Program {
    /// The seed that the program was generated from.
    pub seed: u64,
    /// Runs one thread, and returns its checksum.
    pub on_host: fn(&Words, &Bytes, Input, Input, &mut Out) -> u64,
    /// Launches all threads.
    pub on_gpu: fn(&Buffers, &mut redroc::hip::HipSlice<Out>) -> redroc::Result<()>,
}

/// What a launch reads.
#[cfg(not(target_arch = "amdgpu"))]
#[allow(missing_docs, reason = "the generator describes them")]
pub struct Buffers {
    pub words: redroc::hip::HipSlice<u32>,
    pub bytes: redroc::hip::HipSlice<i8>,
    pub common: redroc::hip::HipSlice<Input>,
    pub own: redroc::hip::HipSlice<Input>,
}

#[cfg(not(target_arch = "amdgpu"))]
impl Buffers {
    /// One block, with a thread for each element of `own`.
    pub fn config(&self) -> redroc::hip::LaunchConfig {
        redroc::hip::LaunchConfig { grid_dim: (1, 1, 1), block_dim: (self.own.len() as u32, 1, 1), shared_mem_bytes: 0 }
    }
}

/// Defines a kernel for each pair of a seed and a program's name, and lists them all in `PROGRAMS`.
macro_rules! kernels {
    ($($seed:literal $name:ident)*) => {
        $(
            #[kernel(max_threads = 128)]
            fn $name(words: &[u32], bytes: &[i8], common: &[Input], own: &[Input], mut out: Output<Out>) {
                let words: &Words = words.try_into().unwrap();
                let bytes: &Bytes = bytes.try_into().unwrap();
                // A thread iterates over only its own elements of an `Output`. Its first has the thread's index.
                if let Some((thread, out)) = out.iter_mut().next() {
                    let sum = programs::$name(words, bytes, common[0], own[thread], out);
                    out[0] = out[0].wrapping_add(sum);
                }
            }
        )*

        /// Every program, in the order of the seeds.
        #[cfg(not(target_arch = "amdgpu"))]
        pub const PROGRAMS: &[Program] = &[$(
            Program {
                seed: $seed,
                on_host: programs::$name,
                on_gpu: |buffers, out| {
                    let Buffers { words, bytes, common, own } = buffers;
                    $name(&words.stream(), buffers.config(), words, bytes, common, own, out)
                },
            }
        ),*];
    };
}

// One call of `kernels!` with every seed, which `build.rs` writes.
include!(concat!(env!("OUT_DIR"), "/list.rs"));
