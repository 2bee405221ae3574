//! Loads and launches the Rust kernels that `redroc-build` embeds in a program.
//!
//! A crate of Rust kernels has one static [`Code`], which holds its code objects, and each kernel has a static
//! [`Kernel`]. At a kernel's first launch on a GPU, the crate's module is loaded there, and stays loaded.
//!
//! Such a kernel takes a single argument, its *argument block*: a `Header`, followed by the user's arguments.
//! `#[kernel]` generates the code that fills the block, so the compiler has checked the arguments' types.
//!
//! Only `redroc-device` uses this, at exactly this version. It is outside the compatibility promise.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use smallvec::SmallVec;

use super::config::AXIS_NAMES;

use super::{HipFunction, HipModule, LaunchConfig};
use crate::code_object::{bitcode, bundle, twins};
use crate::hip::lock::{Mutex, Rank, RwLock};
use crate::hip::memory::Block;
use crate::hip::stream::register_fault_message;
use crate::hip::{DeviceAddress, HipContext, HipStream, HipView};
use crate::{Arch, CodeObject, Error, ErrorKind, Result};

/// HIP copies an argument block into a pool of its own, without checking that it fits. So a block of more than this
/// many bytes is refused. The limit must stay within what that pool can take.
const MAX_BLOCK_BYTES: usize = 4096;

/// All the kernels of one crate.
pub struct Code {
    /// An architecture's name, and the code object for it.
    objects: &'static [(&'static str, &'static [u8])],
    /// Compiled at run time for a GPU that none of `objects` suits.
    bitcode: &'static [u8],
    /// The major version of the LLVM that wrote `bitcode`.
    llvm: u32,
    /// Each kernel's symbol, and its [`Signature::layout`] in the build for the GPU.
    layouts: &'static [(&'static str, u64)],
    /// One for each GPU that has needed the code.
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
        Self { objects, bitcode, llvm, layouts, modules: Mutex::new(Rank::EmbeddedModules, Vec::new()) }
    }

    /// The embedded code object that suits a GPU best, or else one that is compiled from the bitcode.
    fn code_object_for(&self, gpu: &Arch) -> Result<CodeObject> {
        let mut objects = Vec::new();
        for &(arch_name, bytes) in self.objects {
            objects.push((arch_name.parse()?, bytes));
        }
        if let Some(bytes) = bundle::best_match(&objects, gpu) {
            return CodeObject::parse(bytes);
        }
        if let Some(relabelled) = twins::relabelled_match(&objects, gpu) {
            return relabelled;
        }

        bitcode::to_code_object(self.bitcode, self.llvm, gpu).or_else(|error| {
            let names: Vec<&str> = self.objects.iter().map(|(name, _)| *name).collect();
            let names = names.join(", ");
            let processor = gpu.processor();
            let refusal = error.prefixed(format_args!(
                "it was built for [{names}] and this GPU is {gpu}; rebuild with HIP_ARCH={processor}, \
                 since ROCm cannot compile it now"
            ));
            bundle::stand_in_or_refuse(&objects, gpu, refusal)
        })
    }

    /// The crate's module on a GPU, which is loaded on first use.
    fn module(&self, context: &Arc<HipContext>) -> Result<Arc<HipModule>> {
        let mut modules = self.modules.lock();
        if let Some(module) = modules.iter().find(|module| Arc::ptr_eq(&module.context, context)) {
            return Ok(module.clone());
        }
        let code = self.code_object_for(&context.properties().arch)?;
        let module = context.load_module(&code)?;
        modules.push(module.clone());
        Ok(module)
    }
}

/// What `#[kernel]` knows of one instance of a kernel.
pub struct Signature {
    /// The kernel's name, as the user wrote it.
    pub name: &'static str,
    /// The kernel's symbol in the code object.
    pub symbol: &'static str,
    /// The digest of the kernel's module, line and safety, and of its parameters as the host lays them out.
    pub layout: u64,
    /// The number of axes, from x on, along which the kernel's outputs are divided among threads.
    pub axes: usize,
    /// Whether the kernel's launcher is a safe function.
    pub is_safe: bool,
    /// Gives the code of the kernel's crate.
    pub code: fn() -> &'static Code,
}

/// One instance of a kernel, loaded on each GPU at its first launch there.
pub struct Kernel {
    signature: Signature,
    /// What the kernel writes if it panics, which picks the error's message. It is given out at the first launch.
    fault_number: OnceLock<u32>,
    /// One for each GPU that the kernel has been launched on.
    functions: RwLock<Vec<HipFunction>>,
}

/// The start of every argument block, as `redroc-build`'s intrinsics read it.
#[repr(C)]
struct Header {
    /// The stream's status word: host memory where a panic writes `fault_number`, for the stream's next synchronisation
    /// to find.
    status_address: u64,
    fault_number: u32,
    /// The size of the dynamic shared memory.
    shared_bytes: u32,
}

/// The buffers among a launch's arguments. Up to 16, an arbitrary number, are listed without an allocation.
#[derive(Default)]
pub struct Buffers<'a>(SmallVec<[&'a Arc<Block>; 16]>);

impl<'a> Buffers<'a> {
    /// Adds a buffer, and gives its address, which is aligned and never null.
    #[inline]
    pub fn add<T: Pod>(&mut self, view: HipView<'a, T>) -> *mut T {
        self.0.push(view.span.block);
        // An empty buffer may have the address 0, which a Rust slice must not have.
        if view.span.bytes == 0 { std::ptr::dangling_mut() } else { DeviceAddress(view.span.address).as_ptr() }
    }
}

impl Kernel {
    /// A kernel that is not loaded on any GPU yet.
    pub const fn new(signature: Signature) -> Self {
        Self { signature, fault_number: OnceLock::new(), functions: RwLock::new(Rank::EmbeddedFunctions, Vec::new()) }
    }

    /// An error for an argument that does not suit this kernel.
    pub fn refusal(&self, reason: String) -> Error {
        self.name_in_error(Error::invalid(reason))
    }

    /// Starts the error's message with the kernel's name.
    #[cold]
    fn name_in_error(&self, error: Error) -> Error {
        error.prefixed(format_args!("kernel `{}`", self.signature.name))
    }

    #[inline]
    fn fault_number(&self) -> u32 {
        *self.fault_number.get_or_init(|| {
            let name = self.signature.name;
            register_fault_message(format!(
                "kernel `{name}` panicked or failed a bounds check, and left its outputs incomplete"
            ))
        })
    }

    /// The kernel's function on a GPU, which is loaded on first use.
    #[inline]
    fn function(&self, context: &Arc<HipContext>) -> Result<HipFunction> {
        let loaded = self.functions.read().iter().find(|function| Arc::ptr_eq(function.context(), context)).cloned();
        match loaded {
            Some(function) => Ok(function),
            None => self.load(context),
        }
    }

    /// Loads the kernel on a GPU, and checks that the GPU's build of it agrees with the host's.
    #[cold]
    fn load(&self, context: &Arc<HipContext>) -> Result<HipFunction> {
        let Signature { symbol, layout, is_safe, code, .. } = self.signature;
        // The crate is compiled twice, for the host and for the GPU, and each build makes a digest of the signature. If
        // the two differ, the kernel would misread its argument block.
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
        let bytes: usize = function.parameters().iter().map(|parameter| parameter.bytes).sum();
        if bytes > MAX_BLOCK_BYTES {
            return Err(Error::invalid(format!(
                "its arguments take {bytes} bytes, and a launch has room for {MAX_BLOCK_BYTES}; pass large arrays as buffers"
            )));
        }
        self.functions.write().push(function.clone());
        Ok(function)
    }

    /// Checks that the launch extends along no axis beyond those that divide the outputs. Threads that differ only
    /// along another axis would get the same elements to write.
    fn check_axes(&self, config: LaunchConfig) -> Result<()> {
        let grid: [u32; 3] = config.grid_dim.into();
        let block: [u32; 3] = config.block_dim.into();
        let axes = self.signature.axes;
        let Some(axis) = (axes..3).find(|&axis| grid[axis] > 1 || block[axis] > 1) else { return Ok(()) };
        Err(Error::invalid(format!(
            "its output is divided along {} only, so the grid and the block must be 1 along {}, not {} and {}",
            if axes == 1 { "x" } else { "x and y" },
            AXIS_NAMES[axis],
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
    ///
    /// # Errors
    ///
    /// Fails if the kernel cannot be loaded on the stream's GPU, if `config` does not suit it, or if a buffer is out of
    /// that GPU's reach. Also the [common errors](crate::hip#common-errors).
    pub unsafe fn launch(
        &self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        block: *mut c_void,
        buffers: &Buffers,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.check_and_enqueue(stream, config, block, &buffers.0) }.map_err(|error| self.name_in_error(error))
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    unsafe fn check_and_enqueue(
        &self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        argument_block: *mut c_void,
        buffers: &[&Arc<Block>],
    ) -> Result<()> {
        let context = stream.context();
        let function = self.function(context)?;
        config.check(&function, context.properties())?;
        self.check_axes(config)?;
        for buffer in buffers {
            buffer.check_reachable(context)?;
        }
        if config.is_empty() {
            return Ok(());
        }

        // `claim` orders the stream after other streams' work on the buffers, and gives its lock, which is kept until
        // the launch is enqueued. Other launches also have the stream keep their module loaded, but this module is
        // never unloaded.
        let mut queue = stream.claim(buffers)?;
        let header = Header {
            status_address: stream.status_address(&mut queue)?.0 as u64,
            fault_number: self.fault_number(),
            shared_bytes: config.shared_mem_bytes,
        };
        // HIP takes an array of pointers to the arguments. HIP 5.7 may read one pointer more than the kernel has
        // arguments, and `spare_argument` supplies that one.
        let mut values = [argument_block, super::launch::spare_argument(&config)];
        // SAFETY: the block has room for the header, and is the kernel's one argument. The shape
        // is checked and the buffers are claimed.
        unsafe {
            argument_block.cast::<Header>().write(header);
            function.enqueue(stream, config, values.as_mut_ptr())
        }
    }
}
