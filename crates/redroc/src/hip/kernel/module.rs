//! Loads code objects on a GPU as modules, and looks up their kernels and variables.
//!
//! HIP takes a code object without its length and trusts its tables, so only a checked [`CodeObject`] reaches it.
//! Everything that needs a module holds an `Arc` of it: its functions, the buffers over its variables, and the streams
//! and graphs that have its launches. So running code is never unloaded.

use std::ffi::{CStr, CString};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::hip::{hipModule_t, hipModuleUnload, ihipModule_t};

use super::HipFunction;
use crate::code_object::bundle;
use crate::hip::call::forget_last_error;
use crate::hip::handle::Handle;
use crate::hip::lock::{Mutex, Rank};
use crate::hip::{DeviceAddress, HipContext, HipSlice, release};
use crate::{CodeObject, Error, ErrorKind, Result};

/// A code object on one GPU. It stays loaded while any function, variable, graph or enqueued launch
/// needs it.
#[derive(Debug)]
pub struct HipModule {
    handle: Handle<ihipModule_t>,
    code: CodeObject,
    /// After `handle`, so that it is released after the module is unloaded.
    _image: RetainedImage,
    /// The addresses of the variables that have a buffer.
    borrowed_variables: Mutex<Vec<Range<usize>>>,
    pub(super) context: Arc<HipContext>,
}

/// Keeps a code object's bytes until its module is unloaded, since HIP may read them until then.
///
/// HIP cannot be called inside a stream callback, so a module that is dropped there is unloaded later, by another
/// thread. This type gives the bytes to that same thread, which drops them after that unloading.
struct RetainedImage(Arc<[u8]>);

impl Drop for RetainedImage {
    fn drop(&mut self) {
        let bytes = self.0.clone();
        release::now_or_later(move || drop(bytes));
    }
}

impl fmt::Debug for RetainedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// Makes a buffer the only one over its variable, so that borrowing and ordering hold for that memory. It also keeps
/// the module loaded.
struct VariableBorrow {
    module: Arc<HipModule>,
    addresses: Range<usize>,
}

impl VariableBorrow {
    /// Gives `None` if any of the addresses has a buffer already.
    fn new(module: &Arc<HipModule>, addresses: Range<usize>) -> Option<Self> {
        let mut borrowed = module.borrowed_variables.lock();
        let overlaps = |other: &Range<usize>| other.start < addresses.end && addresses.start < other.end;
        if borrowed.iter().any(overlaps) {
            return None;
        }
        borrowed.push(addresses.clone());
        Some(Self { module: module.clone(), addresses })
    }
}

impl Drop for VariableBorrow {
    fn drop(&mut self) {
        self.module.borrowed_variables.lock().retain(|addresses| *addresses != self.addresses);
    }
}

impl HipContext {
    /// Loads what the run-time compiler made.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidArgument`] if the code has device constructors or destructors, since loading would run
    ///   them. Give such code to [`load_module_from_bytes`](Self::load_module_from_bytes).
    /// - [`ErrorKind::InvalidCode`] if the code is for another architecture, or HIP refuses it.
    /// - [`ErrorKind::OutOfMemory`] if the GPU has no room for it. HIP may report that as `InvalidCode` instead.
    /// - The [common errors](crate::hip#common-errors).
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
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidCode`] if the bytes are damaged or hold no code for this GPU, or HIP refuses them.
    /// - [`ErrorKind::Unsupported`] if a bundle's compression is unknown, or it expands to over 1 GiB.
    /// - [`ErrorKind::OutOfMemory`] and the common errors, as for [`load_module`](Self::load_module).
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
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Io`] if the file cannot be read, and otherwise as for `load_module_from_bytes`.
    pub unsafe fn load_module_from_file(self: &Arc<Self>, path: impl AsRef<Path>) -> Result<Arc<HipModule>> {
        let path = path.as_ref();
        let loaded = match std::fs::read(path) {
            // SAFETY: the caller's promise.
            Ok(bytes) => unsafe { self.load_module_from_bytes(&bytes) },
            Err(error) => Err(Error::new(ErrorKind::Io, error.to_string())),
        };
        loaded.map_err(|error| error.prefixed(path.display()))
    }

    /// # Safety
    ///
    /// The code must come from a compiler, and its device constructors and destructors must be sound to run.
    unsafe fn load(self: &Arc<Self>, code: CodeObject) -> Result<Arc<HipModule>> {
        let gpu = &self.properties().arch;
        if let Some(arch) = code.arch().filter(|arch| !arch.runs_on(gpu)) {
            let message =
                format!("the code is for {arch}, but GPU {} is {gpu}; compile it for this GPU", self.ordinal());
            // HIP compares the targets too, and some builds of it accept more.
            crate::install_checks::refuse(ErrorKind::InvalidCode, message)?;
        }
        // `with_retry` makes this GPU current. If memory runs short, it empties the allocator's cache and loads again.
        // `get!` checks the status, and returns what the call writes through `raw`.
        // SAFETY: the file's tables were checked to lie within its bytes, which the module keeps.
        let raw = self.with_retry(|| unsafe { get!(|raw| hip::hipModuleLoadData(raw, code.bytes.as_ptr().cast())) })?;
        Ok(Arc::new(HipModule {
            // SAFETY: the module is new.
            handle: unsafe { Handle::owned(raw, hipModuleUnload) },
            _image: RetainedImage(code.bytes.clone()),
            code,
            borrowed_variables: Mutex::new(Rank::BorrowedVariables, Vec::new()),
            context: self.clone(),
        }))
    }
}

impl HipModule {
    /// The symbol for a name. That is the name itself, unless it was given to the compiler as a *name expression*: a
    /// name in C++, such as `sum<float>`, which the code object maps to its mangled or *lowered* name.
    fn symbol(&self, name: &str) -> Result<CString> {
        let symbol = self.code.lowered_name(name).unwrap_or(name);
        CString::new(symbol).map_err(|_| Error::invalid(format!("the name {name:?} holds a NUL")))
    }

    /// Whether the compiler found no bound for a kernel's stack, as when it recurses or calls through a pointer.
    pub(super) fn has_unbounded_stack(&self, symbol: &str) -> bool {
        self.code.metadata.kernels.iter().any(|kernel| kernel.name == symbol && kernel.has_unbounded_stack)
    }

    /// Finds a kernel by its symbol, or by a name expression that was given to the compiler.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if the module has no such kernel, [`ErrorKind::InvalidArgument`] if the name holds a
    /// NUL, and the [common errors](crate::hip#common-errors).
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<HipFunction> {
        let symbol = self.symbol(name)?;
        let kernels = &self.code.metadata.kernels;
        let Some(kernel) = kernels.iter().find(|kernel| kernel.name.as_bytes() == symbol.as_bytes()) else {
            return Err(self.no_such_kernel(name));
        };

        self.context.bind_to_thread()?;
        // SAFETY: the module is live, and the name is a C string.
        let raw = unsafe { get!(|raw| hip::hipModuleGetFunction(raw, self.as_raw(), symbol.as_ptr())) }?;
        // SAFETY: a function lasts as long as its module, which is kept beside it.
        HipFunction::new(unsafe { Handle::borrowed(raw) }, self.clone(), name, &kernel.parameters)
    }

    /// The error for an unknown name. It lists the module's kernels, and says if C++ mangling may be the cause.
    fn no_such_kernel(&self, name: &str) -> Error {
        // An arbitrary limit, which keeps the message readable.
        const MOST_LISTED: usize = 20;
        let mut listed: Vec<&str> = self.code.kernel_names().take(MOST_LISTED).collect();
        if self.code.metadata.kernels.len() > MOST_LISTED {
            listed.push("…");
        }

        // Every mangled C++ name starts with `_Z`.
        let is_mangled = self.code.kernel_names().any(|known| known.starts_with("_Z") && known.contains(name));
        let advice =
            if is_mangled { ". Declare it `extern \"C\"`, or give the compiler a name expression for it" } else { "" };
        let message = format!("the module has no kernel `{name}`; it has [{}]{advice}", listed.join(", "));
        Error::new(ErrorKind::NotFound, message)
    }

    /// A `__device__` or `__constant__` variable under 4 GiB, as a buffer. A variable can have one buffer at a time.
    ///
    /// A launch is not ordered after work on the variable unless both are on one stream, or the
    /// buffer is among its arguments.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotFound`] if the module has no such variable.
    /// - [`ErrorKind::Unsupported`] if the variable has 4 GiB or more.
    /// - [`ErrorKind::InvalidArgument`] if the variable has a buffer already, if its size or alignment does not suit
    ///   `T`, or if the name holds a NUL.
    /// - The [common errors](crate::hip#common-errors).
    pub fn global<T: Pod>(self: &Arc<Self>, name: &str) -> Result<HipSlice<T>> {
        let addresses = self.variable_addresses(name, &self.symbol(name)?)?;
        let start = DeviceAddress(addresses.start);
        let bytes = addresses.len();
        let Some(borrow) = VariableBorrow::new(self, addresses) else {
            return Err(Error::invalid(format!("the variable `{name}` already has a buffer; use or drop that one")));
        };

        // The buffer owns `borrow`, and drops it when the buffer is gone and its work is done.
        // SAFETY: the variable has this many bytes for as long as its module lives.
        let untyped = unsafe { HipSlice::<u8>::from_raw(&self.context.default_stream(), start, bytes, borrow) };
        untyped.into_reinterpreted().map_err(|error| error.prefixed(format_args!("the variable `{name}`")))
    }

    /// Asks HIP where a variable is. `name` is what the user called it.
    fn variable_addresses(&self, name: &str, symbol: &CStr) -> Result<Range<usize>> {
        // HIP takes a kernel's descriptor for a variable, and then aborts.
        if symbol.to_bytes().ends_with(b".kd") {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("cannot find the variable `{name}`: it is a kernel's descriptor"),
            ));
        }
        if self.code.symbol_bytes(symbol.to_bytes()).is_some_and(|bytes| bytes > u32::MAX.into()) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("the variable `{name}` has 4 GiB or more, which HIP cannot report"),
            ));
        }

        self.context.bind_to_thread()?;
        let mut bytes = 0;
        // SAFETY: the module is live, the name is a C string, and the rest are places for results.
        let pointer =
            unsafe { get!(|pointer| hip::hipModuleGetGlobal(pointer, &mut bytes, self.as_raw(), symbol.as_ptr())) };
        // A missing variable is reported here, so it must not linger as HIP's last error for other code to find.
        let pointer = pointer
            .inspect_err(|_| forget_last_error())
            .map_err(|error| error.prefixed(format_args!("cannot find the variable `{name}`")))?;
        let start = pointer.expose_provenance();
        Ok(start..start + bytes)
    }

    /// HIP's handle, valid while this module lives.
    pub fn as_raw(&self) -> hipModule_t {
        self.handle.raw()
    }
}
