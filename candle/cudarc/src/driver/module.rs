//! Loads the modules that candle asks for, and finds their kernels. There are two kinds of module.
//!
//! - A *built-in* module is one of candle's own. Its "source" is only a tag from the `candle-kernels`
//!   stand-in, and each of its kernels is an adapter there, which calls `redroc-ops`.
//! - Any other source is HIP or CUDA C++ for a custom operation, and is compiled when it is loaded.

use std::collections::HashMap;
use std::sync::Arc;

use candle_kernels::{Kernel, Module};
use parking_lot::Mutex;
use redroc::hip::{HipFunction, HipModule};

use super::{CudaContext, DriverError, Result};
use crate::nvrtc::Ptx;

/// A set of kernels.
#[derive(Debug)]
pub struct CudaModule(ModuleKind);

#[derive(Debug)]
enum ModuleKind {
    Builtin(&'static Module),
    Hip {
        module: Arc<HipModule>,
        /// The functions found so far, by name. candle asks again for each launch.
        functions: Mutex<HashMap<String, HipFunction>>,
    },
}

/// A kernel that is ready to launch. Clones are cheap.
#[derive(Clone, Debug)]
pub struct CudaFunction(pub(super) FunctionKind);

#[derive(Clone, Debug)]
pub(super) enum FunctionKind {
    Builtin(&'static Kernel),
    Hip(HipFunction),
}

impl CudaContext {
    /// Compiles source for this GPU and loads it, or opens one of candle's own modules.
    ///
    /// # Errors
    ///
    /// If the source is really PTX, if it does not compile, or if HIP cannot load the result.
    pub fn load_module(self: &Arc<Self>, source: Ptx) -> Result<Arc<CudaModule>> {
        let kind = match Module::tagged(source.text()) {
            Some(module) => ModuleKind::Builtin(module),
            None => {
                let code = source.compile(&self.hip).map_err(DriverError::new)?;
                ModuleKind::Hip { module: self.hip.load_module(&code)?, functions: Mutex::default() }
            }
        };
        Ok(Arc::new(CudaModule(kind)))
    }
}

impl CudaModule {
    /// Finds a kernel by its name.
    ///
    /// # Errors
    ///
    /// If the module has no kernel of that name.
    #[inline]
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<CudaFunction> {
        let kind = match &self.0 {
            ModuleKind::Builtin(module) => FunctionKind::Builtin(module.kernel(name).map_err(DriverError::new)?),
            ModuleKind::Hip { module, functions } => {
                let mut functions = functions.lock();
                if !functions.contains_key(name) {
                    functions.insert(name.into(), module.load_function(name)?);
                }
                FunctionKind::Hip(functions[name].clone())
            }
        };
        Ok(CudaFunction(kind))
    }
}
