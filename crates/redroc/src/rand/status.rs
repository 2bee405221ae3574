//! Turns rocRAND's statuses into errors.
//!
//! The `call!` macro uses this [`Status`] impl to check each call into rocRAND.

use redroc_sys::rocrand::rocrand_status;

use crate::hip::call::Status;
use crate::{Error, ErrorKind};

impl Status for rocrand_status {
    fn is_success(self) -> bool {
        self == Self::ROCRAND_STATUS_SUCCESS
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::ROCRAND_STATUS_ALLOCATION_FAILED => (ErrorKind::OutOfMemory, ""),
            Self::ROCRAND_STATUS_TYPE_ERROR => {
                (ErrorKind::Unsupported, "this release of rocRAND cannot do that with this generator")
            }
            Self::ROCRAND_STATUS_DOUBLE_PRECISION_REQUIRED => (ErrorKind::Unsupported, "this GPU has no `f64`"),
            Self::ROCRAND_STATUS_OUT_OF_RANGE | Self::ROCRAND_STATUS_LENGTH_NOT_MULTIPLE => {
                (ErrorKind::InvalidArgument, "")
            }
            Self::ROCRAND_STATUS_LAUNCH_FAILURE => {
                (ErrorKind::Other, "rocRAND may have been built without kernels for this GPU")
            }
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}
