//! Dense linear algebra with rocBLAS, in `f32`, `f64`, `Complex32` and `Complex64`.
//!
//! Each routine is a trait that [`RocBlas`] implements. Sizes, strides and transposes come from the
//! operands, which are checked against their buffers and against each other.
//!
//! ```
//! use redroc::blas::{Gemm, Nrm2, RocBlas};
//! use redroc::matrix::{Layout, Matrix, MatrixMut};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let blas = RocBlas::new(stream.clone())?;
//! let a = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let mut c = stream.alloc_zeros::<f32>(4)?;
//!
//! let a = Matrix::new(&a, Layout::row_major(2, 3))?;
//! blas.gemm(1.0, a, a.t(), 0.0, MatrixMut::new(&mut c, Layout::row_major(2, 2))?)?;
//! assert_eq!(stream.clone_dtoh(&c)?, [14.0, 32.0, 32.0, 77.0]);
//! assert!((blas.nrm2(&c)? - 90.405).abs() < 0.01);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! Matrices may be row-major or column-major. BLAS cannot conjugate a matrix without transposing
//! it, and a few routines need two operands in one order; such a call is refused with
//! [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
//!
//! # Errors
//!
//! Each routine lists the errors of its own. These are common to all routines that call rocBLAS:
//!
//! - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a vector or matrix spans more than 2³¹ − 1 elements, if
//!   the stream's GPU cannot reach a buffer, or if the call is made during a graph capture or from a stream callback.
//! - [`Unsupported`](crate::ErrorKind::Unsupported) if this rocBLAS has no kernel for the types and sizes on this GPU.
//! - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if workspace or a temporary buffer cannot be allocated.
//! - [`Fault`](crate::ErrorKind::Fault), from a routine that waits, if earlier work on the stream failed.
//! - [`Other`](crate::ErrorKind::Other) for any other failure that rocBLAS reports.
//!
//! Every message starts with the name of the routine.
//!
//! # What the types rule out
//!
//! An output cannot also be an input:
//!
//! ```compile_fail,E0502
//! # use redroc::blas::{Axpy, RocBlas};
//! fn double(blas: &RocBlas, x: &mut redroc::hip::HipSlice<f32>) -> redroc::Result<()> {
//!     blas.axpy(1.0, &*x, &mut *x)
//! }
//! ```
//!
//! Nor can host memory stand in for a buffer:
//!
//! ```compile_fail,E0277
//! # use redroc::blas::{Nrm2, RocBlas};
//! fn length(blas: &RocBlas, x: &Vec<f32>) -> redroc::Result<f32> {
//!     Nrm2::<f32>::nrm2(blas, x)
//! }
//! ```

// A call passes through three layers:
//
// 1. The routine (`level1`, `rotation`, `level2`, `update`, `gemm`, `level3`) turns each operand (`vector`, `operand`,
//    `structured`) into the pointer, sizes and flags that rocBLAS takes, and checks that the shapes agree.
// 2. `RocBlas::run` (`handle`) locks the stream and orders the call after earlier work on the buffers.
// 3. `raw` picks the C function for the element type.
//
// `reduction` replaces three routines that rocBLAS gets wrong. `kernels` checks that rocBLAS supports the GPU at all.

/// Declares a public trait together with its implementation for [`RocBlas`], so that each signature is written once.
///
/// The input reads as `impl<T: Bound> Name<T> for RocBlas { … }`. The doc comments go to the trait and its methods.
/// Each body is wrapped so that its error messages start with the method's name.
macro_rules! routine {
    (
        $(#[$trait_attribute:meta])*
        impl<T: $bound:ident> $name:ident<T> for RocBlas {$(
            $(#[$attribute:meta])*
            fn $method:ident$(<$lifetime:lifetime>)?(&$self:ident $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty
            $body:block
        )+}
    ) => {
        $(#[$trait_attribute])*
        pub trait $name<T: $bound>: $crate::blas::scalar::Sealed {$(
            $(#[$attribute])*
            fn $method$(<$lifetime>)?(&$self $(, $argument: $type)*) -> $result;
        )+}

        impl<T: $bound> $name<T> for RocBlas {$(
            fn $method$(<$lifetime>)?(&$self $(, $argument: $type)*) -> $result {
                $crate::blas::check::named(stringify!($method), || $body)
            }
        )+}
    };
}

pub(crate) mod check;
mod gemm;
mod handle;
pub(crate) mod kernels;
mod level1;
mod level2;
mod level3;
pub(crate) mod operand;
pub(crate) mod range;
mod raw;
mod reduction;
mod rotation;
pub(crate) mod scalar;
mod structured;
mod update;
mod vector;

pub use gemm::{Gemm, GemmEx, MixedInput};
pub use handle::RocBlas;
#[doc(hidden)]
pub use kernels::{MissingKernels as __MissingKernels, missing_kernels as __missing_kernels};
pub use level1::{Amax, Amin, Asum, Axpy, CopyVector, Dot, Nrm2, Scal, Swap};
pub use level2::{Gbmv, Gemv, Hemv, Symv, Trmv, Trsv};
pub use level3::{Geam, Hemm, Her2k, Herk, Side, Symm, Syr2k, Syrk, Trmm, Trsm};
pub use operand::Operand;
pub use rotation::{ModifiedRotation, Rot, Rotation, Rotg, Rotm, Rotmg};
pub use scalar::{Real, Scalar};
pub use structured::{Band, Banded, Diagonal, Fill, Triangle, TriangleMut};
pub use update::{Ger, Her, Her2, Syr, Syr2};
pub use vector::{Vector, VectorMut};

// Fails to compile if a public type stops being `Send` and `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(RocBlas, Operand<f32>, VectorMut<f32>, TriangleMut<f32>, Banded<f32>)>();
};
