//! Collects a launch's arguments, for an adapter or for a compiled kernel.

use candle_kernels::{Error, Kernel, Value};
use redroc::hip::{DeviceAddress, HipFunction};

use super::module::Function;
use super::slice::sealed::Writable;
use super::{CudaFunction, CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceRepr, DeviceSlice, DriverError, Result};

/// More than any of candle's own kernels takes.
const MOST_ARGUMENTS: usize = 16;

/// How many threads a kernel runs, and how they are grouped. candle's own kernels are planned afresh.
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
        Self { grid_dim: (n.div_ceil(1024), 1, 1), block_dim: (1024, 1, 1), shared_mem_bytes: 0 }
    }
}

/// A kernel and its arguments so far.
#[must_use = "nothing runs until `launch` is called"]
pub struct LaunchArgs<'a> {
    stream: &'a CudaStream,
    target: Target<'a>,
    count: usize,
    /// What was wrong with the first argument that did not suit.
    error: Option<Error>,
}

enum Target<'a> {
    Builtin(&'static Kernel, [Value<'a>; MOST_ARGUMENTS]),
    Hip(&'a HipFunction, redroc::hip::LaunchArgs<'a>),
}

impl CudaStream {
    /// Begins a launch of a kernel on this stream.
    #[inline]
    pub fn launch_builder<'a>(&'a self, function: &'a CudaFunction) -> LaunchArgs<'a> {
        let target = match &function.0 {
            Function::Builtin(kernel) => Target::Builtin(kernel, [Value::Other; _]),
            Function::Hip(function) => Target::Hip(function, self.inner().hip().launch_builder(function)),
        };
        LaunchArgs { stream: self, target, count: 0, error: None }
    }
}

impl<'a> LaunchArgs<'a> {
    /// Adds an argument in whichever of its two forms the kernel takes.
    #[inline]
    fn push(&mut self, value: Value<'a>, compiled: impl redroc::hip::KernelArg<'a>) -> &mut Self {
        match &mut self.target {
            Target::Builtin(_, values) => match values.get_mut(self.count) {
                Some(place) => *place = value,
                None => self.refuse("no kernel of candle's takes so many".into()),
            },
            Target::Hip(_, args) => _ = args.arg(compiled),
        }
        self.count += 1;
        self
    }

    #[cold]
    fn refuse(&mut self, error: Error) {
        self.error.get_or_insert(format!("argument {}: {error}", self.count + 1).into());
    }

    #[inline]
    fn buffer<T>(&mut self, buffer: &'a impl DeviceSlice<T>) -> &mut Self {
        let region = buffer.region();
        if let Err(error) = self.stream.address_of(buffer) {
            self.refuse(error);
        }
        let value = Value::Buffer { address: region.address, room: region.room, element_size: size_of::<T>() as u32 };
        self.push(value, &region.address)
    }

    /// Enqueues the kernel, after checking the number and kinds of its arguments.
    ///
    /// # Safety
    ///
    /// Each argument must have the type that the kernel expects, and the kernel must stay within its
    /// buffers. An address that is passed as an integer must lie in a live [`CudaSlice`] of this GPU.
    #[inline]
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Result<()> {
        self.stream.take_failure()?;
        if let Some(error) = &self.error {
            let name = match &self.target {
                Target::Builtin(kernel, _) => kernel.name(),
                Target::Hip(function, _) => function.name(),
            };
            return Err(DriverError::new(format!("kernel `{name}`: {error}")));
        }
        let LaunchConfig { grid_dim, block_dim, shared_mem_bytes } = config;
        let config = redroc::hip::LaunchConfig { grid_dim, block_dim, shared_mem_bytes };
        match &mut self.target {
            Target::Builtin(kernel, values) => {
                // SAFETY: the caller's promise, and each buffer is borrowed and on this stream's GPU.
                unsafe { kernel.launch(self.stream.inner(), config, &values[..self.count]) }.map_err(DriverError::new)
            }
            Target::Hip(_, args) => {
                // Copies may have been held back since the launch was begun.
                self.stream.inner().hip();
                // SAFETY: as above.
                Ok(unsafe { args.launch(config) }?)
            }
        }
    }
}

/// Adds arguments to a launch: `&value`, or a reference to a buffer or a view.
pub trait PushKernelArg<T> {
    /// Adds the next argument. If it does not suit the kernel, [`LaunchArgs::launch`] says so.
    fn arg(&mut self, argument: T) -> &mut Self;
}

impl<'a, 'b: 'a, T: DeviceRepr> PushKernelArg<&'b T> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, value: &'b T) -> &mut Self {
        // As with CUDA, a 64-bit unsigned integer serves for a pointer.
        if let (Target::Hip(function, _), Value::Unsigned(_)) = (&self.target, value.value())
            && function.__takes_pointer(self.count)
            && let Ok(address) = bytemuck::try_cast_ref::<T, usize>(value)
        {
            // SAFETY: a `DeviceAddress` is a transparent `usize`.
            return self.push(Value::Other, unsafe { &*std::ptr::from_ref(address).cast::<DeviceAddress>() });
        }
        self.push(value.value(), value)
    }
}

impl<'a, 'b: 'a> PushKernelArg<&'b bool> for LaunchArgs<'a> {
    fn arg(&mut self, value: &'b bool) -> &mut Self {
        self.push(Value::Bool(*value), value)
    }
}

impl<'a, 'b: 'a, T> PushKernelArg<&'b CudaSlice<T>> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, slice: &'b CudaSlice<T>) -> &mut Self {
        match (&self.target, &slice.sizes) {
            (Target::Builtin(..), Some(sizes)) => self.push(Value::Sizes(sizes), &DeviceAddress::NULL),
            _ => self.buffer(slice),
        }
    }
}

impl<'a, 'b: 'a, T> PushKernelArg<&'b mut CudaSlice<T>> for LaunchArgs<'a> {
    #[inline]
    fn arg(&mut self, slice: &'b mut CudaSlice<T>) -> &mut Self {
        slice.will_write();
        self.buffer(slice)
    }
}

macro_rules! views {
    ($($view:ty),*) => {$(
        impl<'a, 'b: 'a, T> PushKernelArg<$view> for LaunchArgs<'a> {
            #[inline]
            fn arg(&mut self, view: $view) -> &mut Self {
                self.buffer(view)
            }
        }
    )*};
}

views!(&'b CudaView<'_, T>, &'b CudaViewMut<'_, T>, &'b mut CudaViewMut<'_, T>);
