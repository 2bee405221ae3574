//! HIP's allocations, copies and fills on NVIDIA GPUs.
//!
//! The functions in `forward!` pass their arguments to the function of CUDA's driver after the arrow. The copies drop
//! HIP's `hipMemcpyKind`: host and device share one address space, so the driver works out the direction itself.

use std::ffi::{c_int, c_uchar, c_uint, c_ushort, c_void};

use redroc_sys::hip::{
    hip_Memcpy2D, hipMemPool_t, hipMemPoolAttr, hipMemPoolProps, hipMemcpyKind, hipMemoryType, hipStream_t,
};

type Pointer = *mut c_void;

forward! {
    hipMemGetInfo(free: *mut usize, total: *mut usize) => cuMemGetInfo_v2;
    hipMalloc(pointer: *mut Pointer, bytes: usize) => cuMemAlloc_v2;
    hipMallocManaged(pointer: *mut Pointer, bytes: usize, flags: c_uint) => cuMemAllocManaged;
    hipFree(pointer: Pointer) => cuMemFree_v2;
    hipHostMalloc(pointer: *mut Pointer, bytes: usize, flags: c_uint) => cuMemHostAlloc;
    hipHostFree(pointer: Pointer) => cuMemFreeHost;
    hipHostRegister(pointer: Pointer, bytes: usize, flags: c_uint) => cuMemHostRegister_v2;
    hipHostUnregister(pointer: Pointer) => cuMemHostUnregister;
    hipHostGetDevicePointer(device: *mut Pointer, host: Pointer, flags: c_uint) => cuMemHostGetDevicePointer_v2;

    hipMemsetD8Async(dst: Pointer, value: c_uchar, count: usize, stream: hipStream_t) => cuMemsetD8Async;
    hipMemsetD16Async(dst: Pointer, value: c_ushort, count: usize, stream: hipStream_t) => cuMemsetD16Async;
    hipMemsetD32Async(dst: Pointer, value: c_int, count: usize, stream: hipStream_t) => cuMemsetD32Async;

    hipMemPoolCreate(pool: *mut hipMemPool_t, properties: *const hipMemPoolProps) => cuMemPoolCreate;
    hipMemPoolDestroy(pool: hipMemPool_t) => cuMemPoolDestroy;
    hipMemPoolTrimTo(pool: hipMemPool_t, bytes: usize) => cuMemPoolTrimTo;
    hipMemPoolSetAttribute(pool: hipMemPool_t, attribute: hipMemPoolAttr, value: Pointer) => cuMemPoolSetAttribute;
    hipMemPoolGetAttribute(pool: hipMemPool_t, attribute: hipMemPoolAttr, value: Pointer) => cuMemPoolGetAttribute;
    hipMallocFromPoolAsync(pointer: *mut Pointer, bytes: usize, pool: hipMemPool_t, stream: hipStream_t)
        => cuMemAllocFromPoolAsync;
    hipFreeAsync(pointer: Pointer, stream: hipStream_t) => cuMemFreeAsync;
}

// Each of these is exported to C, and gives the thread a current device first. `call!` calls CUDA's driver, and its
// `Result` becomes HIP's status.
hip_functions! {
    fn hipMemset(dst: Pointer, value: c_int, bytes: usize) {
        // As C's `memset` does, this takes an `int` and writes its low byte.
        call!(CUDA.cuMemsetD8_v2(dst, value as c_uchar, bytes))
    }

    fn hipMemcpy(dst: Pointer, src: *const c_void, bytes: usize, _kind: hipMemcpyKind) {
        call!(CUDA.cuMemcpy(dst, src, bytes))
    }

    fn hipMemcpyAsync(dst: Pointer, src: *const c_void, bytes: usize, _kind: hipMemcpyKind, stream: hipStream_t) {
        call!(CUDA.cuMemcpyAsync(dst, src, bytes, stream))
    }

    fn hipMemcpy2DAsync(
        dst: Pointer, dst_pitch: usize, src: *const c_void, src_pitch: usize, width: usize, height: usize,
        _kind: hipMemcpyKind, stream: hipStream_t,
    ) {
        // The struct has the driver's layout, but HIP numbers the memory types differently. 4 is the driver's
        // `CU_MEMORYTYPE_UNIFIED`, with which it tells host from device memory by the address.
        const UNIFIED: hipMemoryType = hipMemoryType(4);
        let copy = hip_Memcpy2D {
            srcMemoryType: UNIFIED, srcDevice: src.cast_mut(), srcPitch: src_pitch,
            dstMemoryType: UNIFIED, dstDevice: dst, dstPitch: dst_pitch,
            WidthInBytes: width, Height: height,
            ..Default::default()
        };
        call!(CUDA.cuMemcpy2DAsync_v2(&raw const copy, stream))
    }
}
