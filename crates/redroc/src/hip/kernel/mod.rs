//! Loading kernels, and launching them.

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
