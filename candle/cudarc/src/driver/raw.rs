//! The little that candle uses of cudarc's two lower layers: `sys`, which has CUDA's C types, and
//! `result`, which wraps CUDA's C functions.

/// Types with the names of CUDA's.
#[allow(non_camel_case_types, missing_docs, reason = "these are CUDA's names")]
pub mod sys {
    /// A GPU's number.
    pub type CUdevice = std::ffi::c_int;
    /// An address in GPU memory.
    pub type CUdeviceptr = u64;
    /// What the `candle-kernels` stand-in's `ffi` functions take. It is not a HIP stream.
    pub type CUstream = *mut std::ffi::c_void;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[non_exhaustive]
    pub enum CUstreamCaptureStatus {
        CU_STREAM_CAPTURE_STATUS_NONE,
        CU_STREAM_CAPTURE_STATUS_ACTIVE,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[non_exhaustive]
    pub enum CUdevice_attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    }
}

/// Calls that take raw handles.
pub mod result {
    pub use crate::driver::DriverError;

    /// Calls about one GPU.
    pub mod device {
        use super::DriverError;
        use crate::driver::sys::{CUdevice, CUdevice_attribute as Attribute};

        /// One of a GPU's properties.
        ///
        /// # Errors
        ///
        /// If there is no such GPU, or if the attribute is a compute capability, which only CUDA has.
        ///
        /// # Safety
        ///
        /// Nothing is asked of the caller; it is `unsafe` in cudarc.
        pub unsafe fn get_attribute(device: CUdevice, attribute: Attribute) -> Result<i32, DriverError> {
            let ordinal = usize::try_from(device).map_err(DriverError::new)?;
            let context = redroc::hip::HipContext::new(ordinal)?;
            let gpu = context.properties();
            let value = match attribute {
                Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                | Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => {
                    return Err(DriverError::new("a HIP device has no CUDA compute capability"));
                }
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => gpu.shared_memory_per_block,
                Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => gpu.multiprocessors as usize,
                Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE => gpu.warp_size as usize,
            };
            value.try_into().map_err(DriverError::new)
        }
    }
}
