//! A sparse matrix's storage formats, as the first parameter of [`SparseMatrix`](super::SparseMatrix).
//!
//! Only code that is generic over the format needs these names.
//!
//! ```
//! use redroc::sparse::format::Format;
//! use redroc::sparse::{Coo, Csr, SparseMatrix};
//!
//! fn density<F: Format>(a: &SparseMatrix<F, f32>) -> f64 {
//!     a.nnz() as f64 / (a.rows() * a.cols()) as f64
//! }
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! assert_eq!(density(&Csr::from_host(&stream, (2, 2), &[0, 1, 2], &[0, 1], &[1.0, 2.0])?), 0.5);
//! assert_eq!(density(&Coo::from_host(&stream, (2, 2), &[1], &[0], &[3.0])?), 0.25);
//! # Ok::<(), redroc::Error>(())
//! ```

use std::fmt::Debug;

use super::geometry::{FormatKind, Geometry};
use crate::Result;
use crate::matrix::Order;

/// One of this module's four formats.
pub trait Format: sealed::Sealed + Debug + Send + Sync + 'static {
    /// What gives a matrix's size: `(rows, columns)`, or [`Blocks`] for BSR.
    type Shape: sealed::Shape<Self> + Copy;
}

/// A format that stores single elements: CSR, CSC or COO.
pub trait Unblocked: Format<Shape = (usize, usize)> + sealed::Plain {}

/// Compressed sparse rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Csr {}

/// Compressed sparse columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Csc {}

/// Coordinates, ordered by row and then by column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coo {}

/// Compressed sparse rows of dense, square blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bsr {}

/// The shape of a [`Bsr`](super::Bsr) matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    /// The number of rows of blocks.
    pub block_rows: usize,
    /// The number of columns of blocks.
    pub block_cols: usize,
    /// The rows, and the columns, of each block.
    pub size: usize,
    /// How the values within a block are ordered.
    pub order: Order,
}

/// The parts of the format traits that other crates can neither name nor implement. They turn a format's type into
/// the run-time values that the rest of the module works with.
mod sealed {
    use super::{FormatKind, Geometry};

    /// The size of a matrix in the format `F`.
    pub trait Shape<F: ?Sized>: Sized {
        /// The format and the size together, not yet checked against the limits of size.
        fn unchecked_geometry(self) -> Geometry;
    }

    /// A format without blocks, which its type alone describes.
    pub trait Plain {
        const KIND: FormatKind;
    }

    pub trait Sealed {}
}

/// The geometry of a matrix of this `shape` in the format `F`, if that is within the limits of size.
pub(super) fn checked_geometry<F: Format>(shape: F::Shape) -> Result<Geometry> {
    sealed::Shape::unchecked_geometry(shape).checked()
}

macro_rules! unblocked {
    ($($format:ident),*) => {$(
        impl Format for $format {
            type Shape = (usize, usize);
        }

        impl sealed::Shape<$format> for (usize, usize) {
            fn unchecked_geometry(self) -> Geometry {
                let (rows, cols) = self;
                Geometry { kind: FormatKind::$format, rows, cols }
            }
        }

        impl sealed::Plain for $format {
            const KIND: FormatKind = FormatKind::$format;
        }

        impl sealed::Sealed for $format {}
        impl Unblocked for $format {}
    )*};
}

unblocked!(Csr, Csc, Coo);

impl Format for Bsr {
    type Shape = Blocks;
}

impl sealed::Sealed for Bsr {}

impl sealed::Shape<Bsr> for Blocks {
    fn unchecked_geometry(self) -> Geometry {
        let Self { block_rows, block_cols, size, order } = self;
        Geometry { kind: FormatKind::Bsr { size, order }, rows: block_rows, cols: block_cols }
    }
}
