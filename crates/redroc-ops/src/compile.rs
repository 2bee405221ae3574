//! Compiles one instantiation of a kernel template, for [`kernel`](crate::kernel) to load.
//!
//! hipRTC reads all of HIP's device API before any source, which takes longer than compiling a typical kernel. These
//! kernels use little of that API, and `include/intrinsics.h` has that part. So where hipRTC is known to allow it,
//! its own header is switched off, and ours takes its place.

use redroc::rtc::Compiler;
use redroc::{Arch, CodeObject, ErrorKind, Result};

use crate::kernel::{SourceFile, source_file};

/// The headers that every source may include.
const SHARED_HEADERS: &[SourceFile] = &[
    source_file!("common.h" in "include"),
    source_file!("group.h" in "include"),
    source_file!("indices.h" in "include"),
    source_file!("intrinsics.h" in "include"),
    source_file!("pack.h" in "include"),
    source_file!("walk.h" in "include"),
];

/// The first option drops hipRTC's header, and the second the one that clang would include in its place.
const WITHOUT_HIPS_HEADER: [&str; 2] = ["--hiprtc-no-builtin-header", "-nogpuinc"];

/// The HIP release that `intrinsics.h` is tested with.
const HIP_MAJOR_FOR_OWN_INTRINSICS: u32 = 7;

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
        if can_use_own_intrinsics(arch) {
            match self.with_own_intrinsics(compiler.clone()) {
                // Another build of hipRTC may differ from the tested one. Its own header always suits it.
                Err(error) if error.kind() == ErrorKind::Compile => {}
                outcome => return outcome,
            }
        }
        self.run(compiler)
    }

    /// Like [`compile`](Self::compile), but what `intrinsics.h` lacks is an error, so that tests notice it.
    pub fn compile_without_fallback(&self, compiler: Compiler, arch: &Arch) -> Result<CodeObject> {
        if can_use_own_intrinsics(arch) { self.with_own_intrinsics(compiler) } else { self.run(compiler) }
    }

    fn with_own_intrinsics(&self, mut compiler: Compiler) -> Result<CodeObject> {
        for option in WITHOUT_HIPS_HEADER {
            compiler = compiler.option(option);
        }
        self.run(compiler.define("OWN_INTRINSICS", 1))
    }

    fn run(&self, mut compiler: Compiler) -> Result<CodeObject> {
        for header in SHARED_HEADERS.iter().chain(self.headers) {
            compiler = compiler.header(header.name, header.text);
        }
        // `common.h` supports `f16` only on request, because NVIDIA's header for it is slow to compile.
        let uses_f16 = self.name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == "f16");
        if uses_f16 {
            compiler = compiler.define("WITH_F16", 1);
        }
        compiler.name(self.file.name).name_expression(self.name).compile(self.file.text)
    }
}

fn can_use_own_intrinsics(arch: &Arch) -> bool {
    let is_amd = arch.processor().starts_with("gfx");
    is_amd && redroc::hip::version().is_ok_and(|version| version.major == HIP_MAJOR_FOR_OWN_INTRINSICS)
}
