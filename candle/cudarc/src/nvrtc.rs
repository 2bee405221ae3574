//! Holds the source code of candle's custom operations. Where cudarc has PTX, this crate has HIP C++, which is compiled
//! for a GPU when it is loaded there.
//!
//! ```
//! let error = cudarc::nvrtc::compile_ptx("__global__ void broken() { nonsense; }").unwrap_err();
//! assert!(error.to_string().contains("nonsense"));
//! ```

use redroc::CodeObject;
use redroc::hip::HipContext;
use redroc::rtc::Compiler;

// Defines a public error type that wraps any boxed error.
error_type! {
    /// Source code did not compile. The text has the compiler's log.
    CompileError
}

/// HIP C++ source code, despite cudarc's name for it.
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
        let has_directive = |name| self.0.lines().any(|line| line.split_whitespace().next() == Some(name));
        if has_directive(".version") && has_directive(".target") {
            return Err("this module is PTX, which only NVIDIA's driver runs; pass its HIP C++ source instead".into());
        }
        Ok(Compiler::new().device(context).compile(&self.0)?)
    }
}

impl<S: Into<String>> From<S> for Ptx {
    fn from(source: S) -> Self {
        Self::from_src(source)
    }
}

/// Checks that HIP C++ compiles for the first GPU. The result is cached on disk, so loading it is quick.
///
/// # Errors
///
/// If there is no GPU or no hipRTC, if the source is really PTX, or if it does not compile.
pub fn compile_ptx(source: impl AsRef<str>) -> Result<Ptx, CompileError> {
    let source = Ptx::from_src(source.as_ref());
    let first_gpu = HipContext::new(0)?;
    source.compile(&first_gpu).map_err(CompileError::new)?;
    Ok(source)
}
