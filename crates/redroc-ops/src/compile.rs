//! Compiles one instantiation of a tensor kernel's C++ template, for [`kernel`](crate::kernel) to load.
//!
//! hipRTC reads all of HIP's device API before any source, which takes longer than compiling a typical kernel. These
//! kernels use little of that API, and `include/intrinsics.h` has that part. So where hipRTC allows it, its own
//! header is switched off, and ours takes its place. One small probe decides that for the whole process.
//! A kernel pack may hold either form, and is asked before the probe, so that a packed kernel needs no hipRTC.

use std::sync::OnceLock;

use redroc::rtc::Compiler;
use redroc::{Arch, CodeObject, ErrorKind, Result};

use crate::kernel::{SourceFile, source_file};

const INTRINSICS: SourceFile = source_file!("intrinsics.h" in "include");

/// The headers that every source may include.
const SHARED_HEADERS: &[SourceFile] = &[
    source_file!("common.h" in "include"),
    source_file!("dot.h" in "include"),
    source_file!("group.h" in "include"),
    source_file!("indices.h" in "include"),
    INTRINSICS,
    source_file!("pack.h" in "include"),
    source_file!("walk.h" in "include"),
    source_file!("expr.h" in "map"),
    source_file!("panel.h" in "matrix"),
    source_file!("program.h" in "fused/program"),
    source_file!("rescaling.h" in "normalise"),
    source_file!("tile.h" in "matrix"),
    source_file!("tiling.h" in "matrix"),
];

/// The first option drops hipRTC's header, and the second the one that clang would include in its place.
const WITHOUT_HIPS_HEADER: [&str; 2] = ["--hiprtc-no-builtin-header", "-nogpuinc"];

/// The HIP release that `intrinsics.h` is tested with.
const HIP_MAJOR_FOR_OWN_INTRINSICS: u32 = 7;

/// A kernel that needs each thing that `intrinsics.h` rests on: clang's built-ins (`__syncthreads`), and both parts of
/// ROCm's device library, which are its maths (`sin`) and its workgroup functions (`threadIdx`, `__syncthreads_or`).
const PROBE: &str = r#"
#include "intrinsics.h"
extern "C" __global__ void probe(float* x) { x[threadIdx.x] = __syncthreads_or(sin(*x) > 0); __syncthreads(); }"#;

/// A template's source, and the C++ name of the instantiation that is wanted.
pub(crate) struct Instantiation<'a> {
    pub file: &'a SourceFile,
    /// The headers that only this file includes.
    pub headers: &'a [SourceFile],
    pub name: &'a str,
}

impl Instantiation<'_> {
    /// Compiles with a compiler whose target is already chosen. `arch` is that GPU's architecture.
    pub fn compile(&self, compiler: Compiler, arch: &Arch) -> Result<CodeObject> {
        let with_hips_header = self.add_settings(compiler.clone());
        let with_own_intrinsics = without_hips_header(with_hips_header.clone()).define("OWN_INTRINSICS", 1);
        for form in [&with_own_intrinsics, &with_hips_header] {
            if let Some(code) = form.__find_in_pack(self.file.text)? {
                return Ok(code);
            }
        }
        let form = if can_use_own_intrinsics(&compiler, arch)? { with_own_intrinsics } else { with_hips_header };
        form.compile(self.file.text)
    }

    fn add_settings(&self, mut compiler: Compiler) -> Compiler {
        for header in SHARED_HEADERS.iter().chain(self.headers) {
            compiler = compiler.header(header.name, header.text);
        }
        // `common.h` supports `f16` only on request, because NVIDIA's header for it is slow to compile.
        let uses_f16 = self.name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == "f16");
        if uses_f16 {
            compiler = compiler.define("WITH_F16", 1);
        }
        // Naming the instantiation makes hipRTC generate it from the template, and lets it be loaded by that name.
        compiler.name(self.file.name).name_expression(self.name)
    }
}

fn without_hips_header(compiler: Compiler) -> Compiler {
    WITHOUT_HIPS_HEADER.into_iter().fold(compiler, Compiler::option)
}

/// Whether `intrinsics.h` works with this process's hipRTC, which may be another build than the tested one.
fn can_use_own_intrinsics(compiler: &Compiler, arch: &Arch) -> Result<bool> {
    static PROBE_COMPILES: OnceLock<bool> = OnceLock::new();

    let is_amd = arch.processor().starts_with("gfx");
    if !is_amd || redroc::hip::version()?.major != HIP_MAJOR_FOR_OWN_INTRINSICS {
        return Ok(false);
    }
    if let Some(&compiles) = PROBE_COMPILES.get() {
        return Ok(compiles);
    }
    let compiles = match without_hips_header(compiler.clone()).header(INTRINSICS.name, INTRINSICS.text).__probe(PROBE) {
        Ok(_) => true,
        Err(error) if error.kind() == ErrorKind::Compile => false,
        // Without hipRTC the kernel's own compilation fails too, and its error names the kernel.
        Err(error) if error.kind() == ErrorKind::Unavailable => return Ok(false),
        Err(error) => return Err(error),
    };
    Ok(*PROBE_COMPILES.get_or_init(|| compiles))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_rocm_takes_our_intrinsics() {
        let arch: Arch = "gfx1100".parse().unwrap();
        assert!(can_use_own_intrinsics(&Compiler::new().arch(arch.clone()), &arch).unwrap());
    }
}
