//! Code objects that are loaded on a GPU.

use std::ffi::CString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;
use redroc_sys::hip::{hipModule_t, hipModuleUnload, ihipModule_t};

use super::HipFunction;
use crate::code_object::bundle;
use crate::hip::call::forget_last_error;
use crate::hip::handle::Handle;
use crate::hip::stream::outside_callback;
use crate::hip::{DeviceAddress, HipContext, HipSlice};
use crate::{CodeObject, Error, ErrorKind, Result};

/// A code object on one GPU. It stays loaded while any function, variable, graph or enqueued launch
/// needs it.
#[derive(Debug)]
pub struct HipModule {
    handle: Handle<ihipModule_t>,
    code: Code,
    /// The addresses of the variables that are out as buffers.
    lent: Mutex<Vec<Range<usize>>>,
    pub(super) context: Arc<HipContext>,
}

/// HIP may read the bytes until the module is unloaded, which a callback puts off.
#[derive(Debug)]
struct Code(CodeObject);

impl Drop for Code {
    fn drop(&mut self) {
        let bytes = self.0.bytes.clone();
        outside_callback(move || drop(bytes));
    }
}

/// Makes a buffer the only one over its variable, so that borrowing and ordering hold for it.
struct Loan(Arc<HipModule>, Range<usize>);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.lent.lock().retain(|range| *range != self.1);
    }
}

impl HipContext {
    /// Loads what the run-time compiler made.
    ///
    /// Code with device constructors or destructors is refused, since loading would run them; give
    /// that to [`load_module_from_bytes`](Self::load_module_from_bytes).
    pub fn load_module(self: &Arc<Self>, code: &CodeObject) -> Result<Arc<HipModule>> {
        if code.metadata.runs_on_load {
            return Err(Error::invalid(
                "the code has device constructors or destructors, which loading would run; use the unsafe `load_module_from_bytes`",
            ));
        }
        // SAFETY: the compiler made it, and none of it runs yet.
        unsafe { self.load(code.clone()) }
    }

    /// Loads a code object, or from a `hipcc --genco` bundle the one for this GPU.
    ///
    /// A compressed bundle may expand to 1 GiB. Metadata may nest 32 deep, and there may be 64
    /// segments to load.
    ///
    /// # Safety
    ///
    /// The bytes must come from a compiler: truncation and the wrong GPU are caught, but HIP trusts
    /// the rest. Their device constructors run now, and their destructors on unloading.
    pub unsafe fn load_module_from_bytes(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<HipModule>> {
        let code = bundle::select(bytes, &self.properties().arch)?;
        // SAFETY: the caller's promise.
        unsafe { self.load(code) }
    }

    /// Loads a file that holds a code object or a bundle.
    ///
    /// # Safety
    ///
    /// As for [`load_module_from_bytes`](Self::load_module_from_bytes).
    pub unsafe fn load_module_from_file(self: &Arc<Self>, path: impl AsRef<Path>) -> Result<Arc<HipModule>> {
        let bytes = std::fs::read(&path).map_err(|error| Error::new(ErrorKind::Io, error.to_string()));
        // SAFETY: the caller's promise.
        bytes
            .and_then(|bytes| unsafe { self.load_module_from_bytes(&bytes) })
            .map_err(|error| error.while_(path.as_ref().display()))
    }

    unsafe fn load(self: &Arc<Self>, code: CodeObject) -> Result<Arc<HipModule>> {
        let gpu = &self.properties().arch;
        if let Some(arch) = code.arch().filter(|arch| !arch.runs_on(gpu)) {
            let message =
                format!("the code is for {arch}, but GPU {} is {gpu}; compile it for this GPU", self.ordinal());
            return Err(Error::new(ErrorKind::InvalidCode, message));
        }
        // SAFETY: the file's tables were checked to lie within its bytes, which the module keeps.
        let raw = self.with_retry(|| unsafe { get!(|raw| hip::hipModuleLoadData(raw, code.bytes.as_ptr().cast())) })?;
        Ok(Arc::new(HipModule {
            // SAFETY: the module is new.
            handle: unsafe { Handle::owned(raw, hipModuleUnload) },
            code: Code(code),
            lent: Mutex::default(),
            context: self.clone(),
        }))
    }
}

impl HipModule {
    fn symbol(&self, name: &str) -> Result<CString> {
        CString::new(self.code.0.lowered_name(name).unwrap_or(name))
            .map_err(|_| Error::invalid(format!("the name {name:?} holds a NUL")))
    }

    pub(super) fn has_unbounded_stack(&self, symbol: &str) -> bool {
        self.code.0.metadata.kernels.iter().any(|kernel| kernel.name == symbol && kernel.has_unbounded_stack)
    }

    /// Finds a kernel by its symbol, or by a name expression that was given to the compiler.
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<HipFunction> {
        let symbol = self.symbol(name)?;
        let kernels = &self.code.0.metadata.kernels;
        let Some(kernel) = kernels.iter().find(|kernel| kernel.name.as_bytes() == symbol.as_bytes()) else {
            const SHOWN: usize = 20;
            let known: Vec<&str> =
                self.code.0.kernel_names().take(SHOWN).chain((kernels.len() > SHOWN).then_some("…")).collect();
            let mangled = self.code.0.kernel_names().any(|known| known.starts_with("_Z") && known.contains(name));
            let advice =
                if mangled { ". Declare it `extern \"C\"`, or give the compiler a name expression for it" } else { "" };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the module has no kernel `{name}`; it has [{}]{advice}", known.join(", ")),
            ));
        };
        self.context.bind_to_thread()?;
        // SAFETY: the module is live, and the name is a C string.
        let raw = unsafe { get!(|raw| hip::hipModuleGetFunction(raw, self.as_raw(), symbol.as_ptr())) }?;
        // SAFETY: a function lasts as long as its module, which is kept beside it.
        HipFunction::new(unsafe { Handle::borrowed(raw) }, self.clone(), name, &kernel.parameters)
    }

    /// A `__device__` or `__constant__` variable under 4 GiB, as a buffer. It can have one at a time.
    ///
    /// A launch is not ordered after work on the variable unless both are on one stream, or the
    /// buffer is among its arguments.
    pub fn global<T: Pod>(self: &Arc<Self>, name: &str) -> Result<HipSlice<T>> {
        let symbol = self.symbol(name)?;
        let mut bytes = 0;
        // HIP takes a kernel's descriptor for a variable, and then aborts.
        if symbol.to_bytes().ends_with(b".kd") {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("cannot find the variable `{name}`: it is a kernel's descriptor"),
            ));
        }
        if self.code.0.symbol_bytes(symbol.to_bytes()).is_some_and(|bytes| bytes > u32::MAX.into()) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("the variable `{name}` has 4 GiB or more, which HIP cannot report"),
            ));
        }
        self.context.bind_to_thread()?;
        // SAFETY: the module is live, the name is a C string, and the rest are places for results.
        let pointer =
            unsafe { get!(|pointer| hip::hipModuleGetGlobal(pointer, &mut bytes, self.as_raw(), symbol.as_ptr())) };
        let pointer = pointer
            .inspect_err(|_| forget_last_error())
            .map_err(|error| error.while_(format_args!("cannot find the variable `{name}`")))?;
        let address = DeviceAddress(pointer.expose_provenance());
        let stream = self.context.default_stream();
        let range = address.0..address.0 + bytes;
        let mut lent = self.lent.lock();
        if lent.iter().any(|other| other.start < range.end && range.start < other.end) {
            return Err(Error::invalid(format!("the variable `{name}` already has a buffer; use or drop that one")));
        }
        lent.push(range.clone());
        drop(lent);
        // SAFETY: the variable has this many bytes for as long as its module lives.
        let untyped = unsafe { HipSlice::<u8>::from_raw(&stream, address, bytes, Loan(self.clone(), range)) };
        untyped.into_reinterpreted().map_err(|error| error.while_(format_args!("the variable `{name}`")))
    }

    /// HIP's handle, valid while this module lives.
    pub fn as_raw(&self) -> hipModule_t {
        self.handle.raw()
    }
}
