//! Implements cudarc's copies to, from and between GPU buffers.
//!
//! Each function borrows a buffer's memory as bytes, and passes it to `redroc`. The work always goes to
//! the stream of the GPU that holds the buffer, whichever stream the method was called on. Uploads go
//! through [`staging`](super::staging), so that small ones do not wait.
//!
//! A buffer of `usize`s may keep its elements on the host. So each copy first calls `will_write` on its destination,
//! which uploads them and discards the host's copy.

use std::any::TypeId;
use std::sync::Arc;

use redroc::hip::{DevicePtr as _, HipSlice};

use super::buffer::Region;
use super::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, DriverError, HostSlice, Result, ValidAsZeroBits,
};

/// As in cudarc, a destination may be longer than its source.
fn check_fits(call: &str, src_len: usize, dst_len: usize) -> Result<()> {
    if src_len > dst_len {
        return Err(DriverError::new(format!(
            "{call}: the source has {src_len} elements, but the destination {dst_len}"
        )));
    }
    Ok(())
}

impl CudaStream {
    /// The first `bytes` of a region (a buffer's memory, to the end of its allocation) on this GPU, as a `redroc`
    /// buffer that does not own them. It is for one call, during which the region's own buffer must stay borrowed.
    ///
    /// Every copy comes through here, so this is also where copies report a *late error*: the failure of an earlier
    /// call that could not return one.
    fn borrow_bytes(&self, region: Region, bytes: usize) -> Result<HipSlice<u8>> {
        // `hip` enqueues any small copies that were held back to share a launch. Their failure is a late error, so it
        // must be called before `take_failure`.
        let hip = self.inner().hip();
        self.take_failure()?;
        region.check_holds::<u8>(bytes).map_err(DriverError::new)?;
        // SAFETY: the allocation has these bytes. All work on it, and on its next owner, is on this stream.
        Ok(unsafe { HipSlice::borrow_raw(hip, region.address, bytes) })
    }

    /// Enqueues a copy of host bytes to the start of a region on this GPU.
    pub(super) fn upload(&self, src: &[u8], dst: Region) -> Result<()> {
        let mut dst = self.borrow_bytes(dst, src.len())?;
        self.context().staging.upload(self.inner(), src, &mut dst)
    }

    /// Copies host data into a new buffer. A small copy does not wait for the GPU.
    ///
    /// Elements of `usize`, which are candle's dimensions and strides, stay on the host until something
    /// needs their address.
    ///
    /// # Errors
    ///
    /// As for [`alloc`](Self::alloc) and [`memcpy_htod`](Self::memcpy_htod).
    #[inline]
    pub fn clone_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(self: &Arc<Self>, src: &Src) -> Result<CudaSlice<T>> {
        let src = src.as_ref();
        if TypeId::of::<T>() == TypeId::of::<usize>() {
            return Ok(CudaSlice::on_host(self, bytemuck::cast_slice(src).into()));
        }
        // SAFETY: the next line writes every element.
        let mut dst = unsafe { self.alloc(src.len()) }?;
        self.memcpy_htod(src, &mut dst)?;
        Ok(dst)
    }

    /// Copies host data to the start of a buffer. A small copy does not wait for the GPU.
    ///
    /// # Errors
    ///
    /// If `dst` is shorter than `src`, and [as for any work on a stream](super#errors). A copy that
    /// waits also reports a kernel's fault.
    pub fn memcpy_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        let src = src.as_ref();
        check_fits("memcpy_htod", src.len(), dst.len())?;
        dst.will_write();
        dst.stream().upload(bytemuck::cast_slice(src), *dst.region())
    }

    /// Waits for the stream, and copies a buffer into a new vector.
    ///
    /// # Errors
    ///
    /// If the host has no memory for the vector, and as for [`memcpy_dtoh`](Self::memcpy_dtoh).
    pub fn clone_dtoh<T: DeviceRepr, Src: DevicePtr<T>>(self: &Arc<Self>, src: &Src) -> Result<Vec<T>> {
        let mut dst = bytemuck::allocation::try_zeroed_vec(src.len())
            .map_err(|()| DriverError::new(format!("the host has no room for {} elements", src.len())))?;
        self.memcpy_dtoh(src, &mut dst)?;
        Ok(dst)
    }

    /// Waits for the stream, and copies a buffer to the start of a host slice.
    ///
    /// # Errors
    ///
    /// If `dst` is shorter than `src`, if a kernel has found a fault such as an index out of range, and
    /// [as for any work on a stream](super#errors).
    pub fn memcpy_dtoh<T: DeviceRepr, Src: DevicePtr<T>, Dst: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        let dst = dst.as_mut();
        check_fits("memcpy_dtoh", src.len(), dst.len())?;

        let dst_bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut dst[..src.len()]);
        let src_bytes = src.stream().borrow_bytes(*src.region(), dst_bytes.len())?;
        Ok(src.stream().inner().wait(|hip| hip.memcpy_dtoh(&src_bytes, dst_bytes))?)
    }

    /// Copies a buffer, of any GPU, into a new one on this GPU. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`alloc`](Self::alloc) and [`memcpy_dtod`](Self::memcpy_dtod).
    pub fn clone_dtod<T: DeviceRepr, Src: DevicePtr<T>>(self: &Arc<Self>, src: &Src) -> Result<CudaSlice<T>> {
        // SAFETY: the next line writes every element.
        let mut dst = unsafe { self.alloc(src.len()) }?;
        self.memcpy_dtod(src, &mut dst)?;
        Ok(dst)
    }

    /// Copies a buffer, of any GPU, to the start of another. It does not wait.
    ///
    /// # Errors
    ///
    /// If `dst` is shorter than `src`, and [as for any work on a stream](super#errors), for the streams
    /// of both buffers.
    pub fn memcpy_dtod<T, Src: DevicePtr<T>, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        check_fits("memcpy_dtod", src.len(), dst.len())?;
        dst.will_write();

        let bytes = src.len() * size_of::<T>();
        let src_bytes = src.stream().borrow_bytes(*src.region(), bytes)?;
        let hip = dst.stream().inner().hip();
        hip.memcpy_dtod(&src_bytes, &mut dst.stream().borrow_bytes(*dst.region(), bytes)?)?;

        // `device_ptr` is called for its ordering. If the source is on another GPU, that GPU's stream now waits for the
        // copy, so its later work cannot overwrite the source while the copy reads it.
        src_bytes.device_ptr(src.stream().inner().hip())?;
        Ok(())
    }

    /// Sets every byte to zero. It does not wait.
    ///
    /// # Errors
    ///
    /// [As for any work on a stream](super#errors).
    pub fn memset_zeros<T: DeviceRepr + ValidAsZeroBits, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        dst: &mut Dst,
    ) -> Result<()> {
        dst.will_write();
        let hip = dst.stream().inner().hip();
        let mut dst_bytes = dst.stream().borrow_bytes(*dst.region(), dst.len() * size_of::<T>())?;
        Ok(hip.memset_zeros(&mut dst_bytes)?)
    }
}
