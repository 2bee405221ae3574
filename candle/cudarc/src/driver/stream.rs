//! A GPU and its one stream.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use candle_kernels::Stream;
use parking_lot::Mutex;
use redroc::hip::{DeviceAddress, HipContext, HipStream};

use super::staging::Staging;
use super::{DeviceSlice, DriverError, Result, sys};

/// One GPU, with the one queue of all candle's work on it. It lasts while any buffer or handle of it does.
pub struct CudaContext {
    hip: Arc<HipContext>,
    stream: Stream,
    pub(super) staging: Staging,
}

/// A handle to a GPU's queue.
pub struct CudaStream {
    context: Arc<CudaContext>,
}

impl CudaContext {
    /// Opens the GPU with this number, counting from 0.
    pub fn new(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<usize, Weak<CudaContext>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock();
        if let Some(context) = open.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(context);
        }
        let hip = HipContext::new(ordinal)?;
        let context = Arc::new(Self { stream: Stream::new(&hip)?, hip, staging: Staging::default() });
        open.insert(ordinal, Arc::downgrade(&context));
        Ok(context)
    }

    /// The number of GPUs.
    pub fn device_count() -> Result<i32> {
        redroc::hip::device_count()?.try_into().map_err(DriverError::new)
    }

    /// The same GPU, for `redroc`.
    pub fn hip(&self) -> &Arc<HipContext> {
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

    /// The free bytes of its memory, and the total. What the allocator has cached is not free.
    pub fn mem_get_info(&self) -> Result<(usize, usize)> {
        Ok(self.hip.memory_info().map(|memory| (memory.free, memory.total))?)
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
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<CudaStream>> {
        Ok(self.default_stream())
    }

    /// Never: one stream needs no events.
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
    /// The GPU that it runs on.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// The same stream, for `redroc`. It refuses to be captured.
    ///
    /// From the first call on, each of candle's small copies takes a launch of its own.
    pub fn hip(&self) -> &Arc<HipStream> {
        self.inner().share()
    }

    /// The handle that the `candle-kernels` stand-in's `ffi` functions take, valid while this stream lives.
    pub fn cu_stream(&self) -> sys::CUstream {
        self.inner().as_raw()
    }

    /// Never active: the stream refuses to be captured.
    pub fn capture_status(&self) -> Result<sys::CUstreamCaptureStatus> {
        Ok(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Waits for all of its work so far.
    pub fn synchronize(&self) -> Result<()> {
        self.inner().wait(|hip| hip.synchronize())?;
        self.take_failure()
    }

    #[inline]
    pub(crate) fn inner(&self) -> &Stream {
        &self.context.stream
    }

    /// Reports the failure of an earlier call that had no way to.
    #[inline]
    pub(super) fn take_failure(&self) -> Result<()> {
        self.inner().take_failure().map_err(DriverError::new)
    }

    /// Like [`address_of`](Self::address_of), for a call that cannot fail. It keeps the error, and gives null.
    #[inline]
    pub(super) fn bare_address<T>(&self, buffer: &(impl DeviceSlice<T> + ?Sized)) -> sys::CUdeviceptr {
        self.address_of(buffer).map_err(|error| self.inner().fail(error)).map_or(0, |address| address.0 as u64)
    }

    /// A buffer's address, once it is known that work on this stream may use it.
    #[inline]
    pub(crate) fn address_of<T>(
        &self,
        buffer: &(impl DeviceSlice<T> + ?Sized),
    ) -> candle_kernels::Result<DeviceAddress> {
        if !Arc::ptr_eq(&self.context, &buffer.stream().context) {
            let theirs = buffer.stream().context.ordinal();
            let own = self.context.ordinal();
            return Err(format!("the buffer is on GPU {theirs}, but the stream on GPU {own}").into());
        }
        let region = buffer.region();
        region.check_holds::<T>(buffer.len()).map(|()| region.address)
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
