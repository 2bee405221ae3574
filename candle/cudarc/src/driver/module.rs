//! Modules: candle's own, which are only names here, and those compiled from HIP C++.

use std::collections::HashMap;
use std::sync::Arc;

use candle_kernels::{Kernel, Module};
use parking_lot::Mutex;
use redroc::hip::{HipFunction, HipModule};

use super::{CudaContext, DriverError, Result};
use crate::nvrtc::Ptx;

/// A set of kernels.
#[derive(Debug)]
pub struct CudaModule(Code);

#[derive(Debug)]
enum Code {
    Builtin(&'static Module),
    /// With the functions found so far, since candle asks again for each launch.
    Hip(Arc<HipModule>, Mutex<HashMap<String, HipFunction>>),
}

/// A kernel that is ready to launch. Clones are cheap.
#[derive(Clone, Debug)]
pub struct CudaFunction(pub(super) Function);

#[derive(Clone, Debug)]
pub(super) enum Function {
    Builtin(&'static Kernel),
    Hip(HipFunction),
}

impl CudaContext {
    /// Compiles HIP C++ for this GPU and loads it, or opens one of candle's own modules.
    pub fn load_module(self: &Arc<Self>, source: Ptx) -> Result<Arc<CudaModule>> {
        let code = match Module::tagged(source.text()) {
            Some(module) => Code::Builtin(module),
            None => {
                let compiled = source.compile(self.hip()).map_err(DriverError::new)?;
                Code::Hip(self.hip().load_module(&compiled)?, Mutex::default())
            }
        };
        Ok(Arc::new(CudaModule(code)))
    }
}

impl CudaModule {
    /// Finds a kernel by its name.
    #[inline]
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<CudaFunction> {
        Ok(CudaFunction(match &self.0 {
            Code::Builtin(module) => Function::Builtin(module.kernel(name).map_err(DriverError::new)?),
            Code::Hip(module, found) => {
                let mut found = found.lock();
                if !found.contains_key(name) {
                    found.insert(name.into(), module.load_function(name)?);
                }
                Function::Hip(found[name].clone())
            }
        }))
    }
}
