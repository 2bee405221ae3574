//! Checks a launch's arguments against the kernel's own description, and enqueues it.

use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::argument::Argument;
use super::{HipFunction, KernelArg, LaunchConfig};
use crate::code_object::ParameterKind;
use crate::hip::HipStream;
use crate::hip::memory::Block;
use crate::hip::stream::number_kernel;
use crate::{Error, Result};

/// A kernel and its arguments so far. With up to 32 arguments it allocates nothing.
#[must_use = "nothing runs until `launch` is called"]
pub struct LaunchArgs<'a> {
    stream: &'a Arc<HipStream>,
    function: &'a HipFunction,
    /// To each argument's bytes, which are borrowed for `'a`.
    values: SmallVec<[*mut c_void; 32]>,
    /// Also borrowed for `'a`. As references, they would stay borrowed until this value is dropped,
    /// and not just until its last use.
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
        if let Err(error) = self.check(&argument) {
            self.error.get_or_insert(error.while_(format_args!("argument {}", self.values.len() + 1)));
        }
        self.values.push(argument.bytes.as_ptr().cast_mut().cast());
        if let Some(block) = argument.block {
            self.blocks.push(block);
        }
        self
    }

    #[inline]
    fn check(&self, argument: &Argument) -> Result<()> {
        // One too many is reported with the count.
        let Some(parameter) = self.function.0.parameters.get(self.values.len()) else { return Ok(()) };
        let opposite = if argument.is_pointer { ParameterKind::Value } else { ParameterKind::Pointer };
        if parameter.kind == opposite || parameter.bytes != argument.bytes.len() {
            return Err(mismatch(parameter.kind, parameter.bytes, argument));
        }
        argument.block.map_or(Ok(()), |block| block.check_reachable(self.stream.context()))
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

    #[inline]
    unsafe fn enqueue(&mut self, config: LaunchConfig, fault: Option<&Fault>) -> Result<()> {
        let stream = self.stream;
        let function = self.function;
        let wanted = function.0.parameters.len();
        let given = self.values.len() + usize::from(fault.is_some());
        if wanted != given {
            return Err(function.blame(Error::invalid(format!("it takes {wanted} arguments, but {given} were given"))));
        }
        if let Some(error) = &self.error {
            return Err(function.blame(error.clone()));
        }
        stream.context().check_owns(&function.0.module.context, "its module").map_err(|error| function.blame(error))?;
        function.check(config)?;
        if config.is_empty() {
            return Ok(());
        }

        // SAFETY: each pointer was a reference for `'a`, and the two have the same layout.
        let blocks: &[&Arc<Block>] =
            unsafe { std::slice::from_raw_parts(self.blocks.as_ptr().cast(), self.blocks.len()) };
        let mut queue = stream.claim(blocks).map_err(|error| function.blame(error))?;
        queue.hold(&function.0.module);
        let mut report = [0u64; 2];
        let own = self.values.len();
        if let Some(Fault { message, number }) = fault {
            let number = *number.get_or_init(|| number_kernel((*message).into()));
            report = [stream.status_address(&mut queue)?.0 as u64, number.into()];
        }
        self.values.extend(fault.map(|_| report.as_mut_ptr().cast()));
        // SAFETY: the values and the shape were checked above. The module is held and the buffers are
        // claimed, and the caller answers for what the kernel does.
        let result = unsafe { function.enqueue(stream, config, self.values.as_mut_ptr()) };
        self.values.truncate(own);
        result
    }
}

/// A failure that a C++ kernel can leave for the next synchronisation to report.
pub struct Fault {
    message: &'static str,
    number: OnceLock<u32>,
}

impl Fault {
    /// With the whole text of the error.
    pub const fn new(message: &'static str) -> Self {
        Self { message, number: OnceLock::new() }
    }
}

impl HipFunction {
    /// # Safety
    ///
    /// `values` must point to each argument's bytes, which HIP reads before it returns. The launch
    /// must be sound, and the stream's lock must be held.
    #[inline]
    pub(super) unsafe fn enqueue(
        &self,
        stream: &HipStream,
        config: LaunchConfig,
        values: *mut *mut c_void,
    ) -> Result<()> {
        let LaunchConfig { grid_dim: (gx, gy, gz), block_dim: (bx, by, bz), shared_mem_bytes } = config;
        let function = self.as_raw();
        let raw = stream.as_raw();
        // SAFETY: the caller's promise.
        stream.context().while_current(|| unsafe {
            call!(hip::hipModuleLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_mem_bytes,
                raw,
                values,
                null_mut()
            ))
        })
    }
}

#[cold]
fn mismatch(kind: ParameterKind, bytes: usize, argument: &Argument) -> Error {
    let wanted = if kind == ParameterKind::Pointer { "a buffer".into() } else { format!("a value of {bytes} bytes") };
    let given = match argument.is_pointer {
        true => "a buffer".into(),
        false => format!("a `{}` of {} bytes", (argument.type_name)(), argument.bytes.len()),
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
