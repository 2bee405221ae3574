//! cudarc's context and stream: here a GPU, and the one HIP stream that carries all candle's work on it.
//!
//! Opening a GPU twice gives the same [`CudaContext`], which owns the stream. A [`CudaStream`] is only a
//! handle to that context, so every "new" stream is the same queue. The stream's methods for
//! allocation, copies and launches are in `slice.rs`, `copy.rs` and `launch.rs`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use candle_kernels::Stream;
use parking_lot::Mutex;
use redroc::hip::{DeviceAddress, HipContext, HipStream};
use redroc_fusion::{Queue, Use};

use super::{DeviceSlice, DriverError, Result, sys};

/// One GPU, with the one queue of all candle's work on it. It lasts while any buffer or handle of it does.
pub struct CudaContext {
    pub(super) hip: Arc<HipContext>,
    stream: Stream,
}

/// A handle to a GPU's queue.
pub struct CudaStream {
    context: Arc<CudaContext>,
}

impl CudaContext {
    /// Opens the GPU with this number, counting from 0. If it is open already, this returns the same context.
    ///
    /// # Errors
    ///
    /// If ROCm cannot be loaded, if there is no such GPU, or if HIP cannot create a stream.
    pub fn new(ordinal: usize) -> Result<Arc<Self>> {
        /// The GPUs that have been opened, by number.
        static OPEN: Mutex<BTreeMap<usize, Weak<CudaContext>>> = Mutex::new(BTreeMap::new());

        let mut open = OPEN.lock();
        if let Some(context) = open.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(context);
        }

        let hip = HipContext::new(ordinal)?;
        let context = Arc::new(Self { stream: Stream::new(&hip)?, hip });
        open.insert(ordinal, Arc::downgrade(&context));
        Ok(context)
    }

    /// The number of GPUs.
    ///
    /// # Errors
    ///
    /// If ROCm is missing or broken.
    pub fn device_count() -> Result<i32> {
        redroc::hip::device_count()?.try_into().map_err(DriverError::new)
    }

    /// The same GPU, for `redroc`. Pending work is launched first, so that dropped buffers have given their memory
    /// back.
    pub fn hip(&self) -> &Arc<HipContext> {
        // Work that fails stays pending, and is reported when it is read.
        let _ = self.stream.queue().session().and_then(|session| session.flush());
        &self.hip
    }

    /// The GPU's number.
    pub fn ordinal(&self) -> usize {
        self.hip.ordinal()
    }

    /// The GPU's number, for [`result::device`](super::result::device).
    pub fn cu_device(&self) -> sys::CUdevice {
        self.ordinal() as sys::CUdevice
    }

    /// The GPU's free and total bytes of memory. Memory that the allocator has cached does not count as free.
    ///
    /// # Errors
    ///
    /// If HIP cannot report them.
    pub fn mem_get_info(&self) -> Result<(usize, usize)> {
        let memory = self.hip().memory_info()?;
        Ok((memory.free, memory.total))
    }

    /// The GPU's stream.
    pub fn default_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        Arc::new(CudaStream { context: self.clone() })
    }

    /// The same stream as [`default_stream`](Self::default_stream).
    pub fn per_thread_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        self.default_stream()
    }

    /// The same stream as [`default_stream`](Self::default_stream).
    ///
    /// # Errors
    ///
    /// Never; it returns a `Result` in cudarc.
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<CudaStream>> {
        Ok(self.default_stream())
    }

    /// Always `false`, since one stream needs no events to order its work.
    pub fn is_event_tracking(&self) -> bool {
        false
    }

    /// Does nothing, since no events are tracked.
    ///
    /// # Safety
    ///
    /// Nothing is asked of the caller; it is `unsafe` in cudarc.
    pub unsafe fn disable_event_tracking(&self) {}
}

impl CudaStream {
    /// The GPU that this stream runs on.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// The same stream, for `redroc`. It refuses to be captured.
    ///
    /// Until this method is first called, candle's operations on this GPU are deferred and fused. After that each is
    /// launched at once, since the caller could enqueue work that would overtake a deferred one.
    pub fn hip(&self) -> &Arc<HipStream> {
        self.inner().share()
    }

    /// The handle that the `candle-kernels` stand-in's `ffi` functions take, valid while this stream lives.
    pub fn cu_stream(&self) -> sys::CUstream {
        self.inner().as_raw()
    }

    /// Always reports no capture, since the stream refuses to be captured.
    ///
    /// # Errors
    ///
    /// Never; it returns a `Result` in cudarc.
    pub fn capture_status(&self) -> Result<sys::CUstreamCaptureStatus> {
        Ok(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Waits for all the work that has been enqueued so far.
    ///
    /// # Errors
    ///
    /// If a kernel has found an index out of range that no copy to the host has reported, if pending work or HIP fails,
    /// or if the stream has a [late error](super#late-errors): the failure of an earlier call that could not return
    /// one.
    pub fn synchronize(&self) -> Result<()> {
        self.queue().session()?.synchronize()?;
        self.take_failure()
    }

    /// The stream of the `candle-kernels` stand-in, which all work goes through.
    #[inline]
    pub(crate) fn inner(&self) -> &Stream {
        &self.context.stream
    }

    /// The buffers and the pending work.
    #[inline]
    pub(crate) fn queue(&self) -> &Queue {
        self.inner().queue()
    }

    /// Returns the stream's [late error](super#late-errors), if it has one for this thread.
    #[inline]
    pub(super) fn take_failure(&self) -> Result<()> {
        self.inner().take_failure().map_err(DriverError::new)
    }

    /// A buffer's handle or, given an `exposure`, its real address. A failure becomes a late error.
    #[inline]
    pub(super) fn address_or_null<T>(
        &self,
        buffer: &(impl DeviceSlice<T> + ?Sized),
        exposure: Option<Use>,
    ) -> sys::CUdeviceptr {
        let address = self.address_of(buffer).and_then(|handle| match exposure {
            Some(intent) => Ok(self.queue().expose(handle, intent)?),
            None => Ok(handle),
        });
        match address {
            Ok(address) => address.0 as sys::CUdeviceptr,
            Err(error) => {
                self.inner().fail(error);
                0
            }
        }
    }

    /// A buffer's handle, after checking that the buffer is on this stream's GPU and has memory.
    #[inline]
    pub(crate) fn address_of<T>(
        &self,
        buffer: &(impl DeviceSlice<T> + ?Sized),
    ) -> candle_kernels::Result<DeviceAddress> {
        if !Arc::ptr_eq(&self.context, &buffer.stream().context) {
            let buffer_gpu = buffer.stream().context.ordinal();
            let stream_gpu = self.context.ordinal();
            return Err(format!("the buffer is on GPU {buffer_gpu}, but the stream on GPU {stream_gpu}").into());
        }

        let region = buffer.region();
        region.check_holds::<T>(buffer.len())?;
        Ok(region.address)
    }
}

impl fmt::Debug for CudaContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaContext").field(&self.hip).finish()
    }
}

impl fmt::Debug for CudaStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaStream").field(&self.context).finish()
    }
}
