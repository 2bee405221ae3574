//! Compiles and keeps redroc's own kernels, which stand in where a maths library's kernel is wrong or missing.
//!
//! A wrapper embeds their source as a [`KernelFile`], and keeps an [`OwnKernels`] beside its library's handle. Each
//! template instance is compiled with [`rtc`](crate::rtc) when it is first needed.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Result;
use crate::hip::lock::{Mutex, Rank};
use crate::hip::{HipContext, HipFunction};
use crate::rtc::Compiler;

/// A `.hip` file of kernels or kernel templates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelFile {
    /// The file's name in the compiler's messages.
    pub name: &'static str,
    pub text: &'static str,
}

/// The kernels that one library handle has needed so far, loaded on that handle's GPU.
///
/// Kernels are named by type and never by size, so their number is bounded.
#[derive(Debug)]
pub(crate) struct OwnKernels {
    /// By the file's name and the kernel's.
    loaded: Mutex<HashMap<(&'static str, String), HipFunction>>,
}

impl Default for OwnKernels {
    fn default() -> Self {
        Self { loaded: Mutex::new(Rank::OwnKernels, HashMap::new()) }
    }
}

impl OwnKernels {
    /// The kernel with a C++ name such as `scaled_norm<float>`, which is compiled on first use.
    pub fn get(&self, context: &Arc<HipContext>, file: KernelFile, name: &str) -> Result<HipFunction> {
        let key = (file.name, name.to_owned());
        if let Some(kernel) = self.loaded.lock().get(&key) {
            return Ok(kernel.clone());
        }

        // The lock is not held while compiling, so that other kernels stay available meanwhile.
        let code = Compiler::new().device(context).name(file.name).name_expression(name).compile(file.text)?;
        let kernel = context.load_module(&code)?.load_function(name)?;
        Ok(self.loaded.lock().entry(key).or_insert(kernel).clone())
    }

    /// Like [`get`](Self::get), but `None` if there is no hipRTC and no pack has the kernel, for a routine that has a
    /// slower way.
    #[cfg(any(feature = "blas", feature = "blaslt"))]
    pub fn get_if_compilable(
        &self,
        context: &Arc<HipContext>,
        file: KernelFile,
        name: &str,
    ) -> Result<Option<HipFunction>> {
        match self.get(context, file, name) {
            Err(error) if error.kind() == crate::ErrorKind::Unavailable => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
