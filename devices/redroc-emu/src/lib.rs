//! `libhsa-runtime64`, with a software GPU in place of the hardware.
//!
//! HIP reaches a GPU only through the HSA runtime. With this library in its place, AMD's own HIP
//! runtime, compiler and maths libraries run unchanged and hand it real machine code:
//!
//! ```text
//! cargo redroc --device emulator exec -- ./any-hip-program
//! ```
//!
//! Device memory is host memory, at the same addresses. Each queue is a thread, which spreads a
//! kernel's workgroups over the cores. `redroc-isa` executes the instructions, and `redroc-targets`
//! describes the GPUs. This crate depends on no other of redroc's.
//!
//! # Layers
//!
//! A module exports the HSA functions of its own subject, and uses only the rows below its own.
//!
//! | Modules | Job |
//! | --- | --- |
//! | `system`, `exit` | Start-up, and the steps that run when the program ends. |
//! | `queue`, `copy`, `pool_calls` | Run what HIP submits: kernels and barriers, copies, and allocations. |
//! | `check` | The checker (`--check`): reports what kernels and copies did wrong, and finds leaks. |
//! | `explain`, `stats` | Describe a kernel's fault, and add up each kernel's cost. |
//! | `loader` | Places code objects in memory, and finds the one that holds an address. |
//! | `signal` | The values through which the host, the queues and the copy engine wait for each other. |
//! | `memory` | The table of addresses that kernels may touch. It knows nothing of what they hold. |
//! | `agent`, `hip_call` | The emulated devices, and the HIP function that a call stack is in. |
//! | `ffi`, `clock`, `settings`, `modules`, `demangle`, `unsupported` | The C interface, and small utilities. |
//!
//! The exception is `exit`, which `queue` and `signal` call back for three reasons. The emulator's exit handler must
//! run before HIP's, so it must be registered after them, and HIP's first queue or signal callback is the cue for that.
//! A queue whose kernel faults has `exit` watch whether HIP ever returns that error to the program. And both behave
//! differently once the exit has begun.

#[macro_use]
mod ffi;

mod agent;
mod check;
mod clock;
mod copy;
mod demangle;
mod exit;
mod explain;
mod hip_call;
mod loader;
mod memory;
mod modules;
mod pool_calls;
mod queue;
mod settings;
mod signal;
mod stats;
mod system;
mod unsupported;

// Marks the emulator's own heap blocks, so that the search for leaks can skip them.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: check::marking::MarkingAllocator = check::marking::MarkingAllocator;

// Counts allocated bytes, so that tests can limit what a parser allocates for a damaged input.
#[cfg(test)]
#[global_allocator]
static ALLOCATOR: redroc_tests::Metered = redroc_tests::Metered;
