//! Turns hipBLASLt's status codes into errors, each with a kind and any known remedy.
//!
//! The `call!` and `get!` macros use this [`Status`] implementation for every hipBLASLt function.

use redroc_sys::hipblaslt::hipblasStatus_t;

use crate::hip::call::Status;
use crate::{Error, ErrorKind};

impl Status for hipblasStatus_t {
    #[inline]
    fn is_success(self) -> bool {
        self == Self::HIPBLAS_STATUS_SUCCESS
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::HIPBLAS_STATUS_ALLOC_FAILED => (ErrorKind::OutOfMemory, ""),
            Self::HIPBLAS_STATUS_NOT_SUPPORTED | Self::HIPBLAS_STATUS_ARCH_MISMATCH => (ErrorKind::Unsupported, ""),
            Self::HIPBLAS_STATUS_INTERNAL_ERROR => (
                ErrorKind::Other,
                "a kernel may have failed to load, which `AMD_LOG_LEVEL=1` shows. \
                 With Debian's ROCm 6.4, set `AMD_COMGR_CACHE=0`",
            ),
            _ => (ErrorKind::Other, "`HIPBLASLT_LOG_LEVEL=1` makes the library say more"),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}
