//! The random Rust programs that `build.rs` writes, each as a function for the host and as a safe kernel.

#![no_std]
#![deny(unsafe_code)]

use redroc_device::prelude::*;

#[forbid(unsafe_code)]
#[allow(warnings, clippy::all, reason = "nobody wrote this code")]
mod programs {
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

/// A program's `words`.
pub type Words = [u32; 1024];
/// A program's `bytes`.
pub type Bytes = [i8; 1024];
/// A program's `common` or `own`.
pub type Input = [u64; 4];
/// A program's `out`. The checksum is added to the first element.
pub type Out = [u64; 8];

/// The two ways to run one program.
#[cfg(not(target_arch = "amdgpu"))]
pub struct Program {
    /// What the generator made it from.
    pub seed: u64,
    /// Runs one thread, and gives its checksum.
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

macro_rules! kernels {
    ($($seed:literal $name:ident)*) => {
        $(
            #[kernel(max_threads = 128)]
            fn $name(words: &[u32], bytes: &[i8], common: &[Input], own: &[Input], mut out: Output<Out>) {
                let words: &Words = words.try_into().unwrap();
                let bytes: &Bytes = bytes.try_into().unwrap();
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

include!(concat!(env!("OUT_DIR"), "/list.rs"));
