//! The macro that defines this crate's stand-ins for cudarc's error types.
//!
//! cudarc has one for each NVIDIA library, and candle names them all. Here each wraps a boxed error of
//! any type: one of `redroc`'s, one from the `candle-kernels` stand-in, or a plain message.

/// Defines an error type with this documentation and name.
macro_rules! error_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name(candle_kernels::Error);

        impl $name {
            #[cold]
            pub(crate) fn new(cause: impl Into<candle_kernels::Error>) -> Self {
                Self(cause.into())
            }

            /// The kind of failure, if `redroc` reported it.
            pub fn kind(&self) -> Option<redroc::ErrorKind> {
                let mut cause: &(dyn std::error::Error + 'static) = &*self.0;
                loop {
                    match cause.downcast_ref::<redroc::Error>() {
                        Some(error) => return Some(error.kind()),
                        None => cause = cause.source()?,
                    }
                }
            }
        }

        impl From<redroc::Error> for $name {
            fn from(error: redroc::Error) -> Self {
                Self::new(error)
            }
        }

        /// Errors are equal if they read the same.
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_string() == other.to_string()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        impl std::error::Error for $name {}
    };
}
