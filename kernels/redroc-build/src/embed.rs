//! Writes the file that each `#[kernel]` includes: a macro that gives it the crate's code.

use std::path::{Path, PathBuf};

use crate::digest;
use crate::link::Target;
use crate::rewrite::Kernel;

/// The first kernel defines the code and the others refer to it, so that a binary has one copy.
pub fn code(kernels: &[Kernel], objects: &[(Target, PathBuf)], bitcode: &Path, llvm: u32) -> String {
    let Some(first) = kernels.first() else { return failure("the build for the GPU found no kernel in this crate") };
    let (first, symbol) = (&first.symbol, format!("redroc_kernels_{}", digest(bitcode)));
    let objects: String =
        objects.iter().map(|(target, file)| format!("({:?}, include_bytes!({file:?})), ", target.0)).collect();
    let layouts: String = kernels.iter().map(|kernel| format!("({:?}, {}), ", kernel.symbol, kernel.layout)).collect();
    format!(
        "macro_rules! code {{
            ({first:?}) => {{
                ::redroc_device::__code!(
                    define {symbol:?}, &[{objects}], include_bytes!({bitcode:?}), {llvm}, &[{layouts}]
                )
            }};
            ($other:tt) => {{ ::redroc_device::__code!(refer {symbol:?}) }};
        }}\n"
    )
}

/// Code that passes `cargo check`, and fails `cargo build` with this message.
pub fn failure(message: &str) -> String {
    format!("macro_rules! code {{ ($any:tt) => {{ ::redroc_device::__code!(fail {message:?}) }}; }}\n")
}
