//! Loads and launches the kernels that `redroc-build` embeds in a program.
//!
//! Only `redroc-device` uses this, at exactly this version. It is outside the compatibility promise.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use super::{HipFunction, HipModule, LaunchConfig};
use crate::code_object::{bitcode, bundle};
use crate::hip::memory::Block;
use crate::hip::stream::number_kernel;
use crate::hip::{DeviceAddress, HipContext, HipStream, HipView};
use crate::{Arch, CodeObject, Error, ErrorKind, Result};

/// HIP copies an argument block into a pool of its own, without checking that it fits.
const MAX_BLOCK_BYTES: usize = 4096;

/// All the kernels of one crate.
pub struct Code {
    objects: &'static [(&'static str, &'static [u8])],
    bitcode: &'static [u8],
    llvm: u32,
    layouts: &'static [(&'static str, u64)],
    modules: Mutex<Vec<Arc<HipModule>>>,
}

impl Code {
    /// Takes a code object for each architecture, the bitcode that they came from with its LLVM's
    /// major version, and the digest of each symbol's signature.
    ///
    /// # Safety
    ///
    /// All must come from `redroc-build`.
    pub const unsafe fn new(
        objects: &'static [(&'static str, &'static [u8])],
        bitcode: &'static [u8],
        llvm: u32,
        layouts: &'static [(&'static str, u64)],
    ) -> Self {
        Self { objects, bitcode, llvm, layouts, modules: Mutex::new(Vec::new()) }
    }

    fn select(&self, gpu: &Arch) -> Result<CodeObject> {
        let objects = self.objects.iter().map(|&(name, bytes)| Ok((name.parse()?, bytes)));
        if let Some(bytes) = bundle::best_match(&objects.collect::<Result<Vec<_>>>()?, gpu) {
            return CodeObject::parse(bytes);
        }
        bitcode::to_code_object(self.bitcode, self.llvm, gpu).map_err(|error| {
            let names: Vec<&str> = self.objects.iter().map(|(name, _)| *name).collect();
            let names = names.join(", ");
            let processor = gpu.processor();
            error.while_(format_args!(
                "it was built for [{names}] and this GPU is {gpu}; rebuild with HIP_ARCH={processor}, \
                 since ROCm cannot compile it now"
            ))
        })
    }

    fn module(&self, context: &Arc<HipContext>) -> Result<Arc<HipModule>> {
        let mut modules = self.modules.lock();
        if let Some(module) = modules.iter().find(|module| Arc::ptr_eq(&module.context, context)) {
            return Ok(module.clone());
        }
        let module = context.load_module(&self.select(&context.properties().arch)?)?;
        modules.push(module.clone());
        Ok(module)
    }
}

/// What `#[kernel]` knows of one instance of a kernel.
pub struct Signature {
    /// As the user wrote it.
    pub name: &'static str,
    /// In the code object.
    pub symbol: &'static str,
    /// The digest of its module, line and safety, and of its parameters as the host lays them out.
    pub layout: u64,
    /// Along how many axes, from x on, its outputs tell threads apart.
    pub axes: usize,
    /// Whether its launcher is safe.
    pub is_safe: bool,
    /// Its crate's code.
    pub code: fn() -> &'static Code,
}

/// One instance of a kernel, loaded on each GPU at its first launch there.
pub struct Kernel {
    signature: Signature,
    number: OnceLock<u32>,
    functions: RwLock<Vec<HipFunction>>,
}

/// The start of every argument block, as `redroc-build`'s intrinsics read it.
#[repr(C)]
struct Header {
    status: u64,
    kernel: u32,
    shared_bytes: u32,
}

/// The buffers among a launch's arguments.
#[derive(Default)]
pub struct Buffers<'a>(SmallVec<[&'a Arc<Block>; 16]>);

impl<'a> Buffers<'a> {
    /// Adds one, and gives its address, which is aligned and never null.
    #[inline]
    pub fn add<T: Pod>(&mut self, view: HipView<'a, T>) -> *mut T {
        self.0.push(view.span.block);
        if view.span.bytes == 0 { std::ptr::dangling_mut() } else { DeviceAddress(view.span.address).as_ptr() }
    }
}

impl Kernel {
    /// Loads nothing yet.
    pub const fn new(signature: Signature) -> Self {
        Self { signature, number: OnceLock::new(), functions: RwLock::new(Vec::new()) }
    }

    /// An error for an argument that does not suit this kernel.
    pub fn refusal(&self, reason: String) -> Error {
        self.blame(Error::invalid(reason))
    }

    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.while_(format_args!("kernel `{}`", self.signature.name))
    }

    #[cold]
    fn load(&self, context: &Arc<HipContext>) -> Result<HipFunction> {
        let Signature { symbol, layout, is_safe, code, .. } = self.signature;
        if !code().layouts.contains(&(symbol, layout)) {
            let message = "the GPU's build lacks it, or lays its parameters out otherwise. It must be in its \
                           crate's library, with no `cfg` on it or its parameters, and no `#[repr(u128)]` among them";
            return Err(Error::new(ErrorKind::InvalidCode, message));
        }
        let module = code().module(context)?;
        if is_safe && module.has_unbounded_stack(symbol) {
            let message = "it recurses or calls through a pointer, so nothing can check its stack. \
                           Make it an `unsafe fn`, and see `HipContext::set_stack_size`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let function = module.load_function(symbol)?;
        let bytes: usize = function.0.parameters.iter().map(|parameter| parameter.bytes).sum();
        if bytes > MAX_BLOCK_BYTES {
            return Err(Error::invalid(format!(
                "its arguments take {bytes} bytes, and a launch has room for {MAX_BLOCK_BYTES}; pass large arrays as buffers"
            )));
        }
        self.functions.write().push(function.clone());
        Ok(function)
    }

    /// Checks what makes an output's elements each thread's own.
    fn check_axes(&self, config: LaunchConfig) -> Result<()> {
        let grid: [u32; 3] = config.grid_dim.into();
        let block: [u32; 3] = config.block_dim.into();
        let axes = self.signature.axes;
        let Some(axis) = (axes..3).find(|&axis| grid[axis] > 1 || block[axis] > 1) else { return Ok(()) };
        Err(Error::invalid(format!(
            "its output is divided along {} only, so the grid and the block must be 1 along {}, not {} and {}",
            if axes == 1 { "x" } else { "x and y" },
            ['x', 'y', 'z'][axis],
            grid[axis],
            block[axis]
        )))
    }

    /// Enqueues the kernel.
    ///
    /// # Safety
    ///
    /// `block` must be the argument block that the signature describes, with 16 aligned bytes for
    /// the header at its start, and its addresses must be those of `buffers`. Those that the kernel
    /// writes must be borrowed exclusively. An `unsafe` kernel's own conditions must hold.
    pub unsafe fn launch(
        &self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        mut block: *mut c_void,
        buffers: &Buffers,
    ) -> Result<()> {
        let context = stream.context();
        let mut launch = || {
            let loaded = self.functions.read().iter().find(|one| Arc::ptr_eq(&one.0.module.context, context)).cloned();
            let function = loaded.map_or_else(|| self.load(context), Ok)?;
            config.check(&function, context.properties())?;
            self.check_axes(config)?;
            buffers.0.iter().try_for_each(|buffer| buffer.check_reachable(context))?;
            if config.is_empty() {
                return Ok(());
            }
            // The module is never unloaded, so the stream need not hold it.
            let mut queue = stream.claim(&buffers.0)?;
            let header = Header {
                status: stream.status_address(&mut queue)?.0 as u64,
                kernel: *self.number.get_or_init(|| {
                    let name = self.signature.name;
                    number_kernel(format!(
                        "kernel `{name}` panicked or failed a bounds check, and left its outputs incomplete"
                    ))
                }),
                shared_bytes: config.shared_mem_bytes,
            };
            // SAFETY: the block has room for the header, and is the kernel's one argument. The shape
            // is checked and the buffers are claimed.
            unsafe {
                block.cast::<Header>().write(header);
                function.enqueue(stream, config, &mut block)
            }
        };
        launch().map_err(|error| self.blame(error))
    }
}
