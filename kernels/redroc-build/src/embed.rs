//! Generates the Rust file through which the host's build of a kernel crate embeds its compiled GPU code.
//!
//! The expansion of each `#[kernel]` includes that file, and calls the macro `code!("SYMBOL")` that it defines, to get
//! a reference to the crate's code objects. `code!` in turn expands to one form of `redroc_device::__code!`:
//!
//! | Form | Used for |
//! | --- | --- |
//! | `define` | The first kernel, which defines a static that holds all the code |
//! | `refer` | Every other kernel, which links to that static, so that a binary has one copy |
//! | `fail` | Every kernel, if the build for the GPU failed |

use std::path::Path;

use crate::link::CodeObjectFile;
use crate::rewrite::Kernel;
use crate::{Result, digest};

/// The source of `code!` after a successful build.
///
/// The static's definition lists every kernel, so it is written to a file of its own beside the bitcode. Otherwise each
/// kernel would parse that list, and a crate's build time would grow with the square of its number of kernels.
pub fn code(kernels: &[Kernel], objects: &[CodeObjectFile], bitcode: &Path, llvm_major: u32) -> Result<String> {
    let Some(Kernel { symbol: first_kernel, .. }) = kernels.first() else {
        return Ok(failure("the build for the GPU found no kernel in this crate"));
    };

    let static_name = format!("redroc_kernels_{}", digest(bitcode));
    let objects: String =
        objects.iter().map(|object| format!("(\"{}\", include_bytes!({:?})), ", object.target, object.path)).collect();
    // A kernel's `layout` is a digest of its parameters as the GPU's build saw them. A launch compares it with the
    // host's.
    let layouts: String = kernels.iter().map(|kernel| format!("({:?}, {}), ", kernel.symbol, kernel.layout)).collect();
    // The bitcode and its LLVM version are embedded too, so that a GPU without a code object can compile it at run
    // time.
    let arguments = format!("{static_name:?}, &[{objects}], include_bytes!({bitcode:?}), {llvm_major}, &[{layouts}]");

    let definition = bitcode.with_file_name("definition.rs");
    std::fs::write(&definition, format!("::redroc_device::__code!(define {arguments})\n"))?;
    Ok(format!(
        "macro_rules! code {{
            ({first_kernel:?}) => {{ include!({definition:?}) }};
            ($other:tt) => {{ ::redroc_device::__code!(refer {static_name:?}) }};
        }}\n"
    ))
}

/// The source of `code!` after a failed build. It passes `cargo check`, and fails `cargo build` with `message`.
pub fn failure(message: &str) -> String {
    format!("macro_rules! code {{ ($any:tt) => {{ ::redroc_device::__code!(fail {message:?}) }}; }}\n")
}
