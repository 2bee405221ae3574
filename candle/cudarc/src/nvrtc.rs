//! Holds the source code of candle's custom operations. Where cudarc has PTX, this crate has source, which is compiled
//! for a GPU when it is loaded there.
//!
//! The source is HIP C++, unless it starts as below. It is then CUDA C++, with nvcc's options. The stand-ins for
//! `bindgen_cuda` and `cudaforge` write such text, as does [`compile_ptx_with_opts`].
//!
//! ```text
//! // redroc CUDA source, version 1
//! // name: scale.cu
//! // option: --use_fast_math
//! (an empty line, and then the source)
//! ```
//!
//! ```
//! let error = cudarc::nvrtc::compile_ptx("__global__ void broken() { nonsense; }").unwrap_err();
//! assert!(error.to_string().contains("nonsense"));
//! ```

use std::path::Path;

use redroc::hip::HipContext;
use redroc::rtc::Compiler;
use redroc::{CodeObject, ErrorKind};

/// How the text of CUDA source starts, and the version that follows.
const CUDA_MARKER: &str = "// redroc CUDA source, version ";
const CUDA_VERSION: &str = "1";

// Defines a public error type that wraps any boxed error.
error_type! {
    /// Source code did not compile. The text has the compiler's log.
    CompileError
}

/// Source code, despite cudarc's name for it.
#[derive(Clone, Debug)]
pub struct Ptx(String);

impl Ptx {
    /// Wraps source code without looking at it.
    pub fn from_src(source: impl Into<String>) -> Self {
        Self(source.into())
    }

    /// The source code, as candle's `get_or_load_custom_func` takes it.
    pub fn to_src(&self) -> String {
        self.0.clone()
    }

    /// The source code, without a copy.
    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    /// Compiles the source for a GPU. Real PTX gets a short error, in place of the compiler's log.
    pub(crate) fn compile(&self, context: &HipContext) -> candle_kernels::Result<CodeObject> {
        let compiler = Compiler::new().device(context);
        if let Some(text) = self.0.strip_prefix(CUDA_MARKER) {
            let (compiler, source) = read_cuda_settings(compiler, text)?;
            return Ok(compiler.compile(source)?);
        }

        let has_directive = |name| self.0.lines().any(|line| line.split_whitespace().next() == Some(name));
        if has_directive(".version") && has_directive(".target") {
            return Err("this module is PTX, which only NVIDIA's driver runs; pass its HIP C++ source instead".into());
        }
        Ok(compiler.compile(&self.0)?)
    }
}

/// Applies the lines that come before CUDA source, and returns that source. `text` starts with the version.
fn read_cuda_settings(compiler: Compiler, text: &str) -> candle_kernels::Result<(Compiler, &str)> {
    let (head, source) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let version = lines.next().unwrap_or_default();
    if version != CUDA_VERSION {
        return Err(format!(
            "this CUDA source is in version {version} of redroc's format, and cudarc reads version {CUDA_VERSION}; \
             patch cudarc and the crate's kernel builder from the same revision of redroc"
        )
        .into());
    }

    let mut compiler = compiler.cuda();
    for line in lines {
        compiler = match line.split_once(": ") {
            Some(("// name", name)) => compiler.name(name),
            Some(("// option", option)) => compiler.option(option),
            _ => return Err(format!("this CUDA source has an unknown setting: {line}").into()),
        };
    }
    Ok((compiler, source))
}

impl<S: Into<String>> From<S> for Ptx {
    fn from(source: S) -> Self {
        Self::from_src(source)
    }
}

/// NVRTC's options. The struct is exhaustive, since callers of cudarc write `..Default::default()`.
#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct CompileOptions {
    /// Whether subnormal `float`s become zero.
    pub ftz: Option<bool>,
    /// Whether square roots are correctly rounded.
    pub prec_sqrt: Option<bool>,
    /// Whether quotients are correctly rounded.
    pub prec_div: Option<bool>,
    /// Whether a product and a sum may be fused.
    pub fmad: Option<bool>,
    /// Any other options.
    pub options: Vec<String>,
    /// As in cudarc, this only allows fusing. For all of NVRTC's fast maths, put `--use_fast_math` in `options`.
    pub use_fast_math: Option<bool>,
    /// Ignored, since it counts NVIDIA's registers.
    pub maxrregcount: Option<usize>,
    /// Folders of headers. Source that has any is not cached.
    pub include_paths: Vec<String>,
    /// A name such as `sm_80`, which sets `__CUDA_ARCH__`.
    pub arch: Option<&'static str>,
    /// The source's file name in the compiler's messages.
    pub name: Option<String>,
}

impl CompileOptions {
    /// The text that has CUDA source compiled with these options.
    fn wrap(self, source: &str) -> Result<Ptx, CompileError> {
        let fmad = if self.use_fast_math == Some(true) { Some(true) } else { self.fmad };
        let switches = [("ftz", self.ftz), ("prec-sqrt", self.prec_sqrt), ("prec-div", self.prec_div), ("fmad", fmad)];
        let mut options = Vec::from_iter(switches.iter().filter_map(|&(name, on)| Some(format!("--{name}={}", on?))));
        options.extend(self.arch.map(|arch| format!("-arch={arch}")));
        // Callers name the toolkit's folder to get `cuda_fp16.h`. It is not needed here, and would prevent caching.
        let folders = self.include_paths.iter().filter(|folder| is_own_header_folder(Path::new(folder)));
        options.extend(folders.map(|folder| format!("-I{folder}")));
        options.extend(self.options);

        let mut lines = vec![format!("{CUDA_MARKER}{CUDA_VERSION}")];
        lines.extend(self.name.map(|name| format!("// name: {name}")));
        lines.extend(options.iter().map(|option| format!("// option: {option}")));
        if let Some(line) = lines.iter().find(|line| line.contains(['\n', '\r'])) {
            return Err(CompileError::new(format!("a setting has a line break: {line:?}")));
        }
        Ok(Ptx(format!("{}\n\n{source}", lines.join("\n"))))
    }
}

/// Whether a folder exists, and is not that of a CUDA toolkit.
fn is_own_header_folder(folder: &Path) -> bool {
    folder.is_dir() && !folder.join("cuda_runtime_api.h").exists()
}

/// Checks that source compiles for the first GPU. The result is cached on disk, so loading it is quick.
///
/// The source is taken for HIP C++, and for CUDA C++ if it does not compile as that. [`compile_ptx_with_opts`] always
/// takes it for CUDA C++, and saves the first attempt.
///
/// # Errors
///
/// If there is no GPU or no hipRTC, if the source is really PTX, or if it does not compile.
pub fn compile_ptx(source: impl AsRef<str>) -> Result<Ptx, CompileError> {
    let source = source.as_ref();
    // Without hipRTC, a kernel pack may still hold the source as CUDA.
    let may_be_cuda = |error: &CompileError| matches!(error.kind(), Some(ErrorKind::Compile | ErrorKind::Unavailable));
    match checked(Ptx::from_src(source)) {
        Err(hip_error) if may_be_cuda(&hip_error) && !source.starts_with(CUDA_MARKER) => {
            // If neither works, the error that helps is the one for the language that the source seems to be in.
            let seems_cuda = ["cuda", "CUDA", "_sync(", "<<<"].iter().any(|word| source.contains(word));
            let outcome = compile_ptx_with_opts(source, CompileOptions::default());
            outcome.map_err(|cuda_error| if seems_cuda { cuda_error } else { hip_error })
        }
        outcome => outcome,
    }
}

/// Checks that CUDA C++ compiles for the first GPU. The result is cached on disk, so loading it is quick.
///
/// # Errors
///
/// If there is no GPU or no hipRTC, if an option is malformed, or if the source does not compile.
pub fn compile_ptx_with_opts(source: impl AsRef<str>, options: CompileOptions) -> Result<Ptx, CompileError> {
    checked(options.wrap(source.as_ref())?)
}

fn checked(source: Ptx) -> Result<Ptx, CompileError> {
    let first_gpu = HipContext::new(0)?;
    source.compile(&first_gpu).map_err(CompileError::new)?;
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::{CudaContext, LaunchConfig, PushKernelArg};

    /// A kernel `k` that writes an expression.
    fn returning(expression: &str) -> String {
        format!("extern \"C\" __global__ void k(float* out) {{ *out = {expression}; }}")
    }

    /// Runs such a kernel. The module goes through text, as it does in candle.
    fn result_of(module: Ptx) -> f32 {
        let context = CudaContext::new(0).unwrap();
        let stream = context.default_stream();
        let kernel = context.load_module(module.to_src().into()).unwrap().load_function("k").unwrap();
        let mut out = stream.alloc_zeros::<f32>(1).unwrap();
        let one_thread = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: one thread writes the one element.
        unsafe { stream.launch_builder(&kernel).arg(&mut out).launch(one_thread) }.unwrap();
        stream.clone_dtoh(&out).unwrap()[0]
    }

    #[test]
    fn source_is_hip_if_it_can_be_and_otherwise_cuda() {
        let hip = compile_ptx(returning("sizeof(__ballot(1))")).unwrap();
        assert_eq!(result_of(hip), 8.0);
        let cuda = compile_ptx(format!("#include <cuda_bf16.h>\n{}", returning("nv_bfloat16(257)"))).unwrap();
        assert_eq!(result_of(cuda), 256.0);
    }

    #[test]
    fn options_reach_the_compiler() {
        let options = vec!["-DTEXT=\"a: b\"".to_owned()];
        let options = CompileOptions { arch: Some("compute_75"), fmad: Some(false), options, ..Default::default() };
        let module = compile_ptx_with_opts(returning("__CUDA_ARCH__ + sizeof TEXT"), options).unwrap();
        assert_eq!(result_of(module), 755.0);
    }

    #[test]
    fn text_in_another_format_says_so() {
        for (text, cause) in [("2\n\n", "same revision"), ("1\n// colour: red\n\n", "unknown setting: // colour")] {
            let error = compile_ptx(format!("{CUDA_MARKER}{text}")).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
