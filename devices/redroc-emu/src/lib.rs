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
//! kernel's workgroups over the cores. This crate depends on `redroc-isa`, and on no other of ours.

#[macro_use]
mod ffi;

mod agenda;
mod agent;
mod check;
mod exit;
mod explain;
mod hip;
mod loader;
mod memory;
mod modules;
mod queue;
mod settings;
mod signal;
mod stats;
mod system;
mod unsupported;

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: check::marking::Marking = check::marking::Marking;

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: redroc_tests::Metered = redroc_tests::Metered;
