//! cudarc has an error type for each library. Here they all wrap the same thing.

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
                let mut causes = std::iter::successors(Some(&*self.0 as &dyn std::error::Error), |&error| error.source());
                causes.find_map(|error| error.downcast_ref()).map(redroc::Error::kind)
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
