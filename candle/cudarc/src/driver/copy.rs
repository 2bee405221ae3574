//! Implements cudarc's copies to, from and between GPU buffers.
//!
//! The work always goes to the queue of the GPU that holds the buffer, whichever stream the method was called on.
//!
//! A buffer of `usize`s may keep its elements on the host. So each copy first calls `will_write` on its destination,
//! which uploads them and discards the host's copy.

use std::any::TypeId;
use std::sync::Arc;

use redroc::hip::{DeviceAddress, DevicePtr as _, HipSlice};
use redroc_fusion::{Kind, Operand, Operation, Session};
use redroc_ops::{DType, Layout};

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

/// `len` elements of `T`, as integers of their size if there are such, so that the queue can follow single elements.
fn bits_of<T>(address: DeviceAddress, len: usize) -> Result<Operand> {
    let fits = |dtype: &DType| dtype.size() == size_of::<T>();
    let dtype = [DType::I16, DType::I32, DType::I64].into_iter().find(fits).unwrap_or(DType::U8);
    Ok(Operand { address, dtype, layout: Layout::contiguous(&[len * size_of::<T>() / dtype.size()])? })
}

/// Enqueues a copy of `bytes` from one GPU's buffer to another's. It waits only to learn whether the source is sound.
fn copy_between_gpus(from: (&CudaStream, DeviceAddress), to: (&CudaStream, DeviceAddress), bytes: usize) -> Result<()> {
    let (src_stream, src) = from;
    let (dst_stream, dst) = to;
    // Taking the GPUs in the order of their numbers keeps two opposite copies from waiting for each other.
    let (src_session, dst_session): (Session, Session) =
        if src_stream.context().ordinal() < dst_stream.context().ordinal() {
            (src_stream.queue().session()?, dst_stream.queue().session()?)
        } else {
            let dst_session = dst_stream.queue().session()?;
            (src_stream.queue().session()?, dst_session)
        };
    let src = src_session.read(src, bytes)?;
    // The other GPU's queue could not learn of a bad index later.
    src_session.check_reads()?;
    let dst = dst_session.overwrite(dst, bytes)?;

    // SAFETY: each session holds its buffer, and all work on a buffer is on its own stream.
    let [src, mut dst] = unsafe {
        [
            HipSlice::<u8>::borrow_raw(src_session.stream(), src, bytes),
            HipSlice::borrow_raw(dst_session.stream(), dst, bytes),
        ]
    };
    dst_session.stream().memcpy_dtod(&src, &mut dst)?;
    // `device_ptr` is called for its ordering. The source's stream now waits for the copy, so its later work cannot
    // overwrite the source while the copy reads it.
    src.device_ptr(src_session.stream())?;
    Ok(())
}

impl CudaStream {
    /// The handle of a region on this GPU that is about to have `bytes` copied.
    ///
    /// Every copy comes through here, so this is also where copies report a *late error*: the failure of an earlier
    /// call that could not return one.
    fn handle_for_copy(&self, region: Region, bytes: usize) -> Result<DeviceAddress> {
        self.take_failure()?;
        region.check_holds::<u8>(bytes).map_err(DriverError::new)?;
        Ok(region.address)
    }

    /// Enqueues a copy of host bytes to the start of a region on this GPU.
    pub(super) fn upload(&self, src: &[u8], dst: Region) -> Result<()> {
        // SAFETY: the address is a handle of this queue.
        Ok(unsafe { self.queue().upload(src, self.handle_for_copy(dst, src.len())?) }?)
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
    /// If `dst` is shorter than `src`, and [as for any work on a stream](super#errors).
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
    /// If `dst` is shorter than `src`, if the elements cannot be computed or depend on an index out of range, and
    /// [as for any work on a stream](super#errors).
    pub fn memcpy_dtoh<T: DeviceRepr, Src: DevicePtr<T>, Dst: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        let dst = dst.as_mut();
        check_fits("memcpy_dtoh", src.len(), dst.len())?;

        let dst_bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut dst[..src.len()]);
        let handle = src.stream().handle_for_copy(*src.region(), dst_bytes.len())?;
        // SAFETY: the address is a handle of that queue.
        Ok(unsafe { src.stream().queue().session()?.download(handle, dst_bytes) }?)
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
        let from = src.stream().handle_for_copy(*src.region(), bytes)?;
        let to = dst.stream().handle_for_copy(*dst.region(), bytes)?;
        if !Arc::ptr_eq(src.stream().context(), dst.stream().context()) {
            return copy_between_gpus((src.stream(), from), (dst.stream(), to), bytes);
        }
        let copy = Operation::new(Kind::Copy, [bits_of::<T>(from, src.len())?], bits_of::<T>(to, src.len())?);
        // SAFETY: both addresses are handles of this queue, and `dst` is borrowed mutably.
        Ok(unsafe { dst.stream().queue().submit(copy) }?)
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
        let handle = dst.stream().handle_for_copy(*dst.region(), dst.len() * size_of::<T>())?;
        // SAFETY: the address is a handle of that queue.
        Ok(unsafe { dst.stream().queue().submit(Operation::new(Kind::Zeros, [], bits_of::<T>(handle, dst.len())?)) }?)
    }
}
