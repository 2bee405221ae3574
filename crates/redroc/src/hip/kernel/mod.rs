//! Loads compiled kernels on a GPU, and launches them.
//!
//! A [`HipModule`] is a code object that is loaded on one GPU, and a [`HipFunction`] is one of its kernels. To launch a
//! kernel, [`LaunchArgs`] collects each [`KernelArg`] and checks it against the code object's metadata. It then checks
//! the [`LaunchConfig`], orders the stream after the earlier work on the buffers, and calls HIP.
//!
//! Kernels that are written in Rust take another way to the same launch call of HIP, through [`embedded`].

mod argument;
mod config;
pub mod embedded;
mod function;
mod launch;
mod module;

pub use argument::KernelArg;
pub use config::LaunchConfig;
pub use function::HipFunction;
pub use launch::{Fault, LaunchArgs};
pub use module::HipModule;
