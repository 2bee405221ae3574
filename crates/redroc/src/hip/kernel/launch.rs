//! Checks a launch's arguments against the kernel's own description, and enqueues the launch.
//!
//! [`LaunchArgs::arg`] compares each argument with the parameter that the code object's metadata lists, and keeps the
//! first mismatch for [`LaunchArgs::launch`] to return, so that calls can be chained. `launch` checks the rest, orders
//! the stream after earlier work on the buffers, has the stream keep the module loaded, and makes the one call into
//! HIP.

use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::argument::Argument;
use super::{HipFunction, KernelArg, LaunchConfig};
use crate::code_object::{Parameter, ParameterKind};
use crate::hip::HipStream;
use crate::hip::memory::Block;
use crate::hip::stream::register_fault_message;
use crate::{Error, Result};

/// A kernel and its arguments so far. With up to 32 arguments it allocates nothing. That number is arbitrary, and is no
/// limit: further arguments go on the heap.
#[must_use = "nothing runs until `launch` is called"]
pub struct LaunchArgs<'a> {
    stream: &'a Arc<HipStream>,
    function: &'a HipFunction,
    /// A pointer to each argument's bytes, which are borrowed for `'a`. HIP takes this array.
    values: SmallVec<[*mut c_void; 32]>,
    /// The allocations behind the buffers among the arguments, also borrowed for `'a`. As references in a `SmallVec`,
    /// they would stay borrowed until this value is dropped, and not just until its last use.
    blocks: SmallVec<[*const Arc<Block>; 32]>,
    /// What was wrong with the first argument that did not suit.
    error: Option<Error>,
}

impl HipStream {
    /// Begins a launch of a kernel on this stream.
    #[inline]
    pub fn launch_builder<'a>(self: &'a Arc<Self>, function: &'a HipFunction) -> LaunchArgs<'a> {
        LaunchArgs { stream: self, function, values: SmallVec::new(), blocks: SmallVec::new(), error: None }
    }
}

impl<'a> LaunchArgs<'a> {
    /// Adds the next argument. If it does not suit the kernel, [`launch`](Self::launch) says so.
    #[inline]
    pub fn arg(&mut self, value: impl KernelArg<'a>) -> &mut Self {
        let argument = value.argument();
        if let Err(error) = self.check_next_argument(&argument) {
            self.error.get_or_insert(error.prefixed(format_args!("argument {}", self.values.len() + 1)));
        }
        self.values.push(argument.bytes.as_ptr().cast_mut().cast());
        if let Some(block) = argument.block {
            self.blocks.push(block);
        }
        self
    }

    #[inline]
    fn check_next_argument(&self, argument: &Argument) -> Result<()> {
        // A surplus argument is reported at the launch, where the count is known.
        let Some(parameter) = self.function.parameters().get(self.values.len()) else { return Ok(()) };

        // A parameter of `ParameterKind::Other` accepts both kinds of argument.
        let wrong_kind = if argument.is_pointer { ParameterKind::Value } else { ParameterKind::Pointer };
        if parameter.kind == wrong_kind || parameter.bytes != argument.bytes.len() {
            return Err(mismatch(parameter, argument));
        }
        match argument.block {
            Some(block) => block.check_reachable(self.stream.context()),
            None => Ok(()),
        }
    }

    /// Enqueues the kernel, after all earlier work on its buffers. It may be called again.
    ///
    /// The number, sizes and kinds of the arguments are checked, as is the launch's shape. When its
    /// buffers were last used on this stream, a launch makes one call into HIP.
    ///
    /// # Safety
    ///
    /// Each argument must have the type that the kernel expects. With these arguments and this
    /// shape, the kernel must stay within its buffers, write none that was passed by `&`, and keep
    /// no pointer for later. If the launch is captured, that must hold at every replay.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if
    ///
    /// - the number, sizes or kinds of the arguments differ from the kernel's parameters,
    /// - the kernel is loaded on another GPU than the stream's, or a buffer is out of that GPU's reach, or
    /// - `config` exceeds a limit of the kernel or the GPU.
    ///
    /// Also the [common errors](crate::hip#common-errors).
    #[inline]
    pub unsafe fn launch(&mut self, config: LaunchConfig) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(config, None) }
    }

    /// Like [`launch`](Self::launch), with one more argument: a status word's address and the number
    /// to store there, in 8 bytes each. Only `redroc-ops` uses this, at exactly this version.
    ///
    /// # Safety
    ///
    /// As for `launch`. The kernel's last parameter must be such a pair.
    #[doc(hidden)]
    pub unsafe fn __launch_reporting(&mut self, config: LaunchConfig, fault: &'static Fault) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(config, Some(fault)) }
    }

    /// The checks that need all the arguments. With `reports_fault`, the kernel gets one more than were added.
    #[inline]
    fn check_arguments(&self, reports_fault: bool) -> Result<()> {
        let wanted = self.function.parameters().len();
        let given = self.values.len() + usize::from(reports_fault);
        if wanted != given {
            return Err(Error::invalid(format!("it takes {wanted} arguments, but {given} were given")));
        }
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        self.stream.context().check_owns(self.function.context(), "its module")
    }

    /// # Safety
    ///
    /// As for `launch`, or with a `fault` as for `__launch_reporting`.
    #[inline]
    unsafe fn enqueue(&mut self, config: LaunchConfig, fault: Option<&Fault>) -> Result<()> {
        let stream = self.stream;
        let function = self.function;
        self.check_arguments(fault.is_some()).map_err(|error| function.name_in_error(error))?;
        function.check_config(config)?;
        if config.is_empty() {
            return Ok(());
        }

        // SAFETY: each pointer was a reference for `'a`, and the two have the same layout.
        let blocks: &[&Arc<Block>] =
            unsafe { std::slice::from_raw_parts(self.blocks.as_ptr().cast(), self.blocks.len()) };
        // Claiming orders the stream after other streams' work on the buffers, and locks it. `hold` keeps the module
        // loaded until the launch has run.
        let mut queue = stream.claim(blocks).map_err(|error| function.name_in_error(error))?;
        queue.hold(function.module());

        let added_count = self.values.len();
        // Declared out here so that it lives until HIP has read it.
        let mut fault_argument: [u64; 2];
        if let Some(fault) = fault {
            let number = fault.number();
            let status_address = stream.status_address(&mut queue)?;
            fault_argument = [status_address.0 as u64, number.into()];
            self.values.push(fault_argument.as_mut_ptr().cast());
        }

        self.values.push(spare_argument(&config));

        // SAFETY: the values and the shape were checked above. The module is held and the buffers are
        // claimed, and the caller answers for what the kernel does.
        let result = unsafe { function.enqueue(stream, config, self.values.as_mut_ptr()) };
        // The builder may launch again, and the last values will be gone by then.
        self.values.truncate(added_count);
        result
    }
}

/// A failure that a C++ kernel can leave for the next synchronisation to report, by writing a number to the stream's
/// *status word* in host memory.
pub struct Fault {
    message: &'static str,
    /// What the kernel writes to the status word. It is given out at the first launch.
    number: OnceLock<u32>,
}

impl Fault {
    /// A failure whose error has `message` as its whole text.
    pub const fn new(message: &'static str) -> Self {
        Self { message, number: OnceLock::new() }
    }

    /// The text of its error.
    pub fn message(&self) -> &'static str {
        self.message
    }

    #[inline]
    fn number(&self) -> u32 {
        *self.number.get_or_init(|| register_fault_message(self.message.into()))
    }
}

/// The pointer that must follow a kernel's own arguments.
///
/// Newer compilers give a kernel that uses dynamic shared memory a hidden parameter, for that memory's size. HIP 5.7
/// does not know the parameter, takes it for one of the kernel's own, and so reads one more pointer than the kernel has
/// arguments. Later releases never read this pointer.
#[inline]
pub(super) fn spare_argument(config: &LaunchConfig) -> *mut c_void {
    (&raw const config.shared_mem_bytes).cast_mut().cast()
}

impl HipFunction {
    /// Makes the launch call, with no checks. HIP's `extra`, its other way to take a kernel's arguments, is null.
    ///
    /// # Safety
    ///
    /// `values` must point to each argument's bytes, which HIP reads before it returns, and end with a
    /// [`spare_argument`]. The launch must be sound, and the stream's lock must be held.
    #[inline]
    pub(super) unsafe fn enqueue(
        &self,
        stream: &HipStream,
        config: LaunchConfig,
        values: *mut *mut c_void,
    ) -> Result<()> {
        let (grid_x, grid_y, grid_z) = config.grid_dim;
        let (block_x, block_y, block_z) = config.block_dim;
        // SAFETY: the caller's promise.
        stream.context().while_current(|| unsafe {
            call!(hip::hipModuleLaunchKernel(
                self.as_raw(),
                grid_x,
                grid_y,
                grid_z,
                block_x,
                block_y,
                block_z,
                config.shared_mem_bytes,
                stream.as_raw(),
                values,
                null_mut()
            ))
        })
    }
}

/// The error for an argument that does not suit its parameter.
#[cold]
fn mismatch(parameter: &Parameter, argument: &Argument) -> Error {
    let wanted = match parameter.kind {
        ParameterKind::Pointer => "a buffer".into(),
        ParameterKind::Value | ParameterKind::Other => format!("a value of {} bytes", parameter.bytes),
    };
    let given = if argument.is_pointer {
        "a buffer".into()
    } else {
        format!("a `{}` of {} bytes", (argument.type_name)(), argument.bytes.len())
    };
    Error::invalid(format!("the kernel takes {wanted}, but {given} was given"))
}

impl fmt::Debug for LaunchArgs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchArgs")
            .field("function", self.function)
            .field("arguments", &self.values.len())
            .finish_non_exhaustive()
    }
}
