//! Writes the file that each `#[kernel]` includes: a macro that gives it the crate's code.

use std::path::{Path, PathBuf};

use crate::link::Target;
use crate::rewrite::Kernel;
use crate::{Result, digest};

/// The first kernel defines the code and the others refer to it, so that a binary has one copy.
///
/// The definition lists every kernel. It goes in a file of its own beside the bitcode, or each kernel would parse
/// that list, and a crate's build would take time by the square of its kernels.
pub fn code(kernels: &[Kernel], objects: &[(Target, PathBuf)], bitcode: &Path, llvm: u32) -> Result<String> {
    let Some(first) = kernels.first() else {
        return Ok(failure("the build for the GPU found no kernel in this crate"));
    };
    let first = &first.symbol;
    let symbol = format!("redroc_kernels_{}", digest(bitcode));
    let objects: String =
        objects.iter().map(|(target, file)| format!("({:?}, include_bytes!({file:?})), ", target.0)).collect();
    let layouts: String = kernels.iter().map(|kernel| format!("({:?}, {}), ", kernel.symbol, kernel.layout)).collect();
    let arguments = format!("{symbol:?}, &[{objects}], include_bytes!({bitcode:?}), {llvm}, &[{layouts}]");
    let definition = bitcode.with_file_name("definition.rs");
    std::fs::write(&definition, format!("::redroc_device::__code!(define {arguments})\n"))?;
    Ok(format!(
        "macro_rules! code {{
            ({first:?}) => {{ include!({definition:?}) }};
            ($other:tt) => {{ ::redroc_device::__code!(refer {symbol:?}) }};
        }}\n"
    ))
}

/// Code that passes `cargo check`, and fails `cargo build` with this message.
pub fn failure(message: &str) -> String {
    format!("macro_rules! code {{ ($any:tt) => {{ ::redroc_device::__code!(fail {message:?}) }}; }}\n")
}
