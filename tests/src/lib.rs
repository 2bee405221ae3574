//! x
pub mod llvm;
