//! Copies to, from and between buffers.

use std::any::TypeId;
use std::sync::Arc;

use redroc::hip::{DevicePtr as _, HipSlice};

use super::slice::Region;
use super::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, DriverError, HostSlice, Result, ValidAsZeroBits,
};

/// As in cudarc, a destination may be longer than its source.
fn check_fits(call: &str, src: usize, dst: usize) -> Result<()> {
    match src <= dst {
        true => Ok(()),
        false => Err(DriverError::new(format!("{call}: the source has {src} elements, but the destination {dst}"))),
    }
}

impl Region {
    #[inline]
    pub(super) fn check_holds<T>(self, len: usize) -> candle_kernels::Result<()> {
        match len * size_of::<T>() <= self.room {
            true => Ok(()),
            false => Err("the buffer has no memory, since allocating it failed".into()),
        }
    }
}

impl CudaStream {
    /// The first bytes of a region of this GPU, for one call of `redroc` during which its buffer
    /// stays borrowed.
    fn lend(&self, region: Region, bytes: usize) -> Result<HipSlice<u8>> {
        let hip = self.inner().hip();
        self.take_failure()?;
        region.check_holds::<u8>(bytes).map_err(DriverError::new)?;
        // SAFETY: the allocation has these bytes. All work on it, and on its next owner, is on this stream.
        Ok(unsafe { HipSlice::borrow_raw(hip, region.address, bytes) })
    }

    pub(super) fn upload(&self, src: &[u8], dst: Region) -> Result<()> {
        self.context().staging.upload(self.inner(), src, &mut self.lend(dst, src.len())?)
    }

    /// Copies host data into a new buffer. A small copy does not wait for the GPU.
    #[inline]
    pub fn clone_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(self: &Arc<Self>, src: &Src) -> Result<CudaSlice<T>> {
        let src = src.as_ref();
        if TypeId::of::<T>() == TypeId::of::<usize>() {
            return Ok(CudaSlice::on_host(self, bytemuck::cast_slice(src).into()));
        }
        // SAFETY: the next line writes it all.
        let mut dst = unsafe { self.alloc(src.len()) }?;
        self.memcpy_htod(src, &mut dst).map(|()| dst)
    }

    /// Copies host data to the start of a buffer. A small copy does not wait for the GPU.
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

    /// Copies a buffer into a new vector, after the work on it so far.
    pub fn clone_dtoh<T: DeviceRepr, Src: DevicePtr<T>>(self: &Arc<Self>, src: &Src) -> Result<Vec<T>> {
        let mut dst = bytemuck::allocation::try_zeroed_vec(src.len())
            .map_err(|()| DriverError::new(format!("the host has no room for {} elements", src.len())))?;
        self.memcpy_dtoh(src, &mut dst).map(|()| dst)
    }

    /// Copies a buffer to the start of a host slice, after the work on it so far.
    pub fn memcpy_dtoh<T: DeviceRepr, Src: DevicePtr<T>, Dst: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        let dst = dst.as_mut();
        let owner = src.stream();
        check_fits("memcpy_dtoh", src.len(), dst.len())?;
        let dst: &mut [u8] = bytemuck::cast_slice_mut(&mut dst[..src.len()]);
        let source = owner.lend(*src.region(), dst.len())?;
        Ok(owner.inner().wait(|hip| hip.memcpy_dtoh(&source, dst))?)
    }

    /// Copies a buffer, of any GPU, into a new one on this GPU. It does not wait.
    pub fn clone_dtod<T: DeviceRepr, Src: DevicePtr<T>>(self: &Arc<Self>, src: &Src) -> Result<CudaSlice<T>> {
        // SAFETY: the next line writes it all.
        let mut dst = unsafe { self.alloc(src.len()) }?;
        self.memcpy_dtod(src, &mut dst).map(|()| dst)
    }

    /// Copies a buffer, of any GPU, to the start of another. It does not wait.
    pub fn memcpy_dtod<T, Src: DevicePtr<T>, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        check_fits("memcpy_dtod", src.len(), dst.len())?;
        dst.will_write();
        let from = src.stream();
        let to = dst.stream();
        let bytes = src.len() * size_of::<T>();
        let source = from.lend(*src.region(), bytes)?;
        to.inner().hip().memcpy_dtod(&source, &mut to.lend(*dst.region(), bytes)?)?;
        // If the source is on another GPU, this makes that GPU's later work wait for the copy.
        source.device_ptr(from.inner().hip())?;
        Ok(())
    }

    /// Sets every byte to zero. It does not wait.
    pub fn memset_zeros<T: DeviceRepr + ValidAsZeroBits, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        dst: &mut Dst,
    ) -> Result<()> {
        dst.will_write();
        let owner = dst.stream();
        Ok(owner.inner().hip().memset_zeros(&mut owner.lend(*dst.region(), dst.len() * size_of::<T>())?)?)
    }
}
