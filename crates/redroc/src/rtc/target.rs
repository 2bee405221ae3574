//! Chooses the GPU architecture that hipRTC compiles for. The first of these that is given decides:
//!
//! 1. [`Compiler::arch`];
//! 2. the last `--offload-arch=` among the options;
//! 3. the variable `HIP_ARCH`;
//! 4. the GPU of [`Compiler::device`], or else GPU 0.
//!
//! `HIP_ARCH` may list several architectures. The first that runs on the GPU is then taken, or else the first of all.

use super::Compiler;
use crate::hip::DeviceProperties;
use crate::{Arch, Error, ErrorKind, Result};

/// The architecture that an option asks for, if it is such an option.
pub(super) fn arch_in_option(option: &str) -> Option<&str> {
    option.strip_prefix("--offload-arch=").or_else(|| option.strip_prefix("--gpu-architecture="))
}

impl Compiler {
    /// The architecture to compile for.
    pub(super) fn target(&self) -> Result<Arch> {
        if let Some(arch) = &self.arch {
            return Ok(arch.clone());
        }
        if let Some(name) = self.options.iter().rev().find_map(|option| arch_in_option(option)) {
            return name.parse();
        }

        // With none listed, the GPU decides. With several, the GPU chooses among them, if there is a GPU.
        let listed = listed_in_environment()?;
        match &listed[..] {
            [] => self.gpu_arch().map_err(explain_missing_gpu),
            [only] => Ok(only.clone()),
            [first, ..] => {
                let Ok(gpu) = self.gpu_arch() else { return Ok(first.clone()) };
                Ok(listed.iter().find(|arch| arch.runs_on(&gpu)).unwrap_or(first).clone())
            }
        }
    }

    fn gpu_arch(&self) -> Result<Arch> {
        match &self.device_arch {
            Some(arch) => Ok(arch.clone()),
            None => Ok(DeviceProperties::of_first()?.arch),
        }
    }
}

/// The architectures in `HIP_ARCH`, which may be none.
fn listed_in_environment() -> Result<Vec<Arch>> {
    let variable = std::env::var_os("HIP_ARCH").unwrap_or_default();
    let text = variable.to_string_lossy();
    let names = redroc_common::split_arch_list(&text);
    names.map(str::parse).collect::<Result<_>>().map_err(|error| error.prefixed("HIP_ARCH"))
}

/// Adds the way to compile without a GPU, if HIP is there and only the GPU is missing.
fn explain_missing_gpu(error: Error) -> Error {
    if error.kind() == ErrorKind::Unavailable && redroc_sys::hip::LIBRARY.load().is_ok() {
        return error.prefixed("there is no GPU to compile for; set HIP_ARCH, or call `Compiler::arch`");
    }
    error
}
