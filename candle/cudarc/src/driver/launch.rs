//! cudarc's launch builder, which collects a kernel's arguments from candle and then launches it.
//!
//! The two [kinds of kernel](super::module) take their arguments differently. A built-in kernel is an adapter, a host
//! function, and gets a list of [`Value`]s. A compiled HIP kernel gets [`HipArgument`]s, whose buffers are given real
//! addresses at the launch. So each `arg` method offers its argument in both forms, and [`LaunchArgs::push`] keeps the
//! form that the kernel needs.
//!
//! `arg` cannot fail, so the first bad argument is remembered, and [`LaunchArgs::launch`] reports it.

use candle_kernels::{Error, Kernel, Value};
use redroc::hip::{DeviceAddress, HipFunction};
use redroc_fusion::Use;

use super::buffer::sealed::Writable;
use super::module::FunctionKind;
use super::{CudaFunction, CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceRepr, DeviceSlice, DriverError, Result};

/// More than any of candle's own kernels takes.
const MAX_ARGUMENTS: usize = 16;
/// The size of a block in cudarc's [`LaunchConfig::for_num_elems`].
const DEFAULT_BLOCK_THREADS: u32 = 1024;

/// How many threads a kernel runs, and how they are grouped.
///
/// Only custom kernels are launched with it. For candle's own, `redroc-ops` plans a launch of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// Blocks along x, y and z.
    pub grid_dim: (u32, u32, u32),
    /// Threads per block along x, y and z.
    pub block_dim: (u32, u32, u32),
    /// Bytes of dynamic shared memory per block.
    pub shared_mem_bytes: u32,
}

impl LaunchConfig {
    /// At least one thread per element, in blocks of 1,024 as in cudarc.
    #[inline]
    pub fn for_num_elems(n: u32) -> Self {
        Self {
            grid_dim: (n.div_ceil(DEFAULT_BLOCK_THREADS), 1, 1),
            block_dim: (DEFAULT_BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        }
    }
}

/// A kernel and its arguments so far.
#[must_use = "nothing runs until `launch` is called"]
pub struct LaunchArgs<'a> {
    stream: &'a CudaStream,
    target: Target<'a>,
    /// The number of arguments so far.
    count: usize,
    /// What was wrong with the first bad argument.
    error: Option<Error>,
}

/// The kernel, with its arguments in the form that it takes.
#[allow(clippy::large_enum_variant, reason = "a box would cost each of candle's launches an allocation")]
enum Target<'a> {
    Builtin { kernel: &'static Kernel, values: [Value<'a>; MAX_ARGUMENTS] },
    Hip { function: &'a HipFunction, arguments: Vec<HipArgument<'a>> },
}

/// An argument of a compiled kernel.
#[derive(Clone, Copy)]
enum HipArgument<'a> {
    Plain(&'a dyn PlainArgument),
    /// A handle, or a real address.
    Address(DeviceAddress, Use),
}

/// A value that is passed as its bytes.
trait PlainArgument {
    fn add_to<'a>(&'a self, launch: &mut redroc::hip::LaunchArgs<'a>);
}

impl<T: bytemuck::NoUninit> PlainArgument for T {
    fn add_to<'a>(&'a self, launch: &mut redroc::hip::LaunchArgs<'a>) {
        launch.arg(self);
    }
}

/// Enqueues a compiled kernel, after all the work that it could see or disturb.
///
/// # Safety
///
/// As for [`LaunchArgs::launch`].
unsafe fn launch_compiled(
    stream: &CudaStream,
    function: &HipFunction,
    arguments: &[HipArgument],
    config: redroc::hip::LaunchConfig,
) -> redroc::Result<()> {
    let queue = stream.queue();
    let mut arguments = arguments.to_vec();
    for argument in &mut arguments {
        if let HipArgument::Address(address, intent) = argument {
            *address = queue.expose(*address, *intent)?;
        }
    }

    let mut launch = queue.stream().launch_builder(function);
    for argument in &arguments {
        match argument {
            HipArgument::Plain(value) => value.add_to(&mut launch),
            HipArgument::Address(address, _) => _ = launch.arg(address),
        }
    }
    // SAFETY: the caller's promise.
    queue.run_foreign(|| unsafe { launch.launch(config) })
}

impl CudaStream {
    /// Begins a launch of a kernel on this stream.
    #[inline]
    pub fn launch_builder<'a>(&'a self, function: &'a CudaFunction) -> LaunchArgs<'a> {
        let target = match &function.0 {
            FunctionKind::Builtin(kernel) => Target::Builtin { kernel, values: [Value::Other; _] },
            FunctionKind::Hip(function) => Target::Hip { function, arguments: Vec::new() },
        };
        LaunchArgs { stream: self, target, count: 0, error: None }
    }
}

impl<'a> LaunchArgs<'a> {
    /// Adds an argument: `for_adapter` if the kernel is built in, and otherwise `for_hip`.
    #[inline]
    fn push(&mut self, for_adapter: Value<'a>, for_hip: HipArgument<'a>) -> &mut Self {
        match &mut self.target {
            Target::Builtin { values, .. } => match values.get_mut(self.count) {
                Some(slot) => *slot = for_adapter,
                None => self.refuse("no kernel of candle's takes so many".into()),
            },
            Target::Hip { arguments, .. } => arguments.push(for_hip),
        }
        self.count += 1;
        self
    }

    /// Remembers that the argument being added is bad, unless an earlier one was.
    #[cold]
    fn refuse(&mut self, error: Error) {
        self.error.get_or_insert(format!("argument {}: {error}", self.count + 1).into());
    }

    #[inline]
    fn push_buffer<T>(&mut self, buffer: &'a impl DeviceSlice<T>, intent: Use) -> &mut Self {
        // `address_of` is called only for its checks: that the buffer is on this stream's GPU, and has memory.
        let region = buffer.region();
        if let Err(error) = self.stream.address_of(buffer) {
            self.refuse(error);
        }
        let value = Value::Buffer { address: region.address, room: region.room, element_size: size_of::<T>() as u32 };
        self.push(value, HipArgument::Address(region.address, intent))
    }

    /// Enqueues the kernel, after checking the number and kinds of its arguments.
    ///
    /// # Errors
    ///
    /// If a buffer is on another GPU, if the arguments do not match the kernel's parameters, if the
    /// kernel refuses its sizes or `config`, and [as for any work on a stream](super#errors).
    ///
    /// # Safety
    ///
    /// Each argument must have the type that the kernel expects, and the kernel must stay within its
    /// buffers. An address that is passed as an integer must lie in a live [`CudaSlice`] of this GPU.
    #[inline]
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Result<()> {
        // First report the failure of any earlier call that could not return one, such as a `clone` or a `device_ptr`.
        self.stream.take_failure()?;
        if let Some(error) = &self.error {
            let name = match &self.target {
                Target::Builtin { kernel, .. } => kernel.name(),
                Target::Hip { function, .. } => function.name(),
            };
            return Err(DriverError::new(format!("kernel `{name}`: {error}")));
        }

        let LaunchConfig { grid_dim, block_dim, shared_mem_bytes } = config;
        let config = redroc::hip::LaunchConfig { grid_dim, block_dim, shared_mem_bytes };
        match &self.target {
            Target::Builtin { kernel, values } => {
                // SAFETY: the caller's promise, and each buffer is borrowed and on this stream's GPU.
                unsafe { kernel.launch(self.stream.inner(), config, &values[..self.count]) }.map_err(DriverError::new)
            }
            Target::Hip { function, arguments } => {
                // SAFETY: the caller's promise.
                Ok(unsafe { launch_compiled(self.stream, function, arguments, config) }?)
            }
        }
    }
}

/// Adds arguments to a launch: `&value`, or a reference to a buffer or a view.
pub trait PushKernelArg<T> {
    /// Adds the next argument. If the kernel cannot take it, [`LaunchArgs::launch`] says so.
    fn arg(&mut self, argument: T) -> &mut Self;
}

impl<'a, 'b: 'a, T: DeviceRepr> PushKernelArg<&'b T> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, value: &'b T) -> &mut Self {
        // As with CUDA, a 64-bit unsigned integer serves for a pointer. `redroc` checks each argument's kind, so the
        // integer is passed on as an address if the compiled kernel's parameter at this position is a pointer.
        if let Target::Hip { function, .. } = &self.target
            && matches!(value.value(), Value::Unsigned(_))
            && function.__takes_pointer(self.count)
            && let Ok(address) = bytemuck::try_cast_ref::<T, usize>(value)
        {
            return self.push(Value::Other, HipArgument::Address(DeviceAddress(*address), Use::Unknown));
        }
        self.push(value.value(), HipArgument::Plain(value))
    }
}

impl<'a, 'b: 'a> PushKernelArg<&'b bool> for LaunchArgs<'a> {
    fn arg(&mut self, value: &'b bool) -> &mut Self {
        self.push(Value::Bool(*value), HipArgument::Plain(value))
    }
}

impl<'a, 'b: 'a, T> PushKernelArg<&'b CudaSlice<T>> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, slice: &'b CudaSlice<T>) -> &mut Self {
        // A buffer of `usize`s, which are dimensions and strides, keeps them on the host in `host_sizes`. An adapter
        // reads them there, so they need no upload. The null address is the unused form for a HIP kernel.
        match (&self.target, &slice.host_sizes) {
            (Target::Builtin { .. }, Some(sizes)) => {
                self.push(Value::Sizes(sizes), HipArgument::Address(DeviceAddress::NULL, Use::Unknown))
            }
            _ => self.push_buffer(slice, Use::Unknown),
        }
    }
}

impl<'a, 'b: 'a, T> PushKernelArg<&'b mut CudaSlice<T>> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, slice: &'b mut CudaSlice<T>) -> &mut Self {
        // The kernel may change the elements, so any copy of them on the host is uploaded and then discarded.
        slice.will_write();
        self.push_buffer(slice, Use::Write)
    }
}

/// Implements [`PushKernelArg`] for references to views.
macro_rules! views {
    ($($view:ty: $intent:ident),*) => {$(
        impl<'a, 'b: 'a, T> PushKernelArg<$view> for LaunchArgs<'a> {
            #[inline]
            fn arg(&mut self, view: $view) -> &mut Self {
                self.push_buffer(view, Use::$intent)
            }
        }
    )*};
}

views!(&'b CudaView<'_, T>: Unknown, &'b CudaViewMut<'_, T>: Write, &'b mut CudaViewMut<'_, T>: Write);
