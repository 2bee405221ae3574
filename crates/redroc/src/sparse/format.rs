//! The storage formats, as the first parameter of [`SparseMatrix`](super::SparseMatrix).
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

pub(super) use sealed::{Form, Kind};

use super::{Index, check};
use crate::matrix::Order;
use crate::{Error, Result};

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

mod sealed {
    use crate::matrix::Order;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Kind {
        Csr,
        Csc,
        Coo,
        Bsr { size: usize, order: Order },
    }

    /// A format and a size. For BSR, the rows and columns are those of blocks.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Form {
        pub kind: Kind,
        pub rows: usize,
        pub cols: usize,
    }

    pub trait Shape<F: ?Sized>: Sized {
        fn form(self) -> Form;
    }

    pub trait Plain {
        const KIND: Kind;
    }

    pub trait Sealed {}
}

macro_rules! unblocked {
    ($($format:ident),*) => {$(
        impl Format for $format {
            type Shape = (usize, usize);
        }

        impl sealed::Shape<$format> for (usize, usize) {
            fn form(self) -> Form {
                Form { kind: Kind::$format, rows: self.0, cols: self.1 }
            }
        }

        impl sealed::Plain for $format {
            const KIND: Kind = Kind::$format;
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
    fn form(self) -> Form {
        Form { kind: Kind::Bsr { size: self.size, order: self.order }, rows: self.block_rows, cols: self.block_cols }
    }
}

/// rocSPARSE gives a row up to 64 threads and a row of blocks up to 1024, and a launch has fewer than 2³².
const MOST_LINES: usize = 67_000_000;
const MOST_BLOCK_LINES: usize = 4_000_000;
/// So that one block is within the limit on values.
const LARGEST_BLOCK: usize = 30_000;

impl Form {
    pub(super) fn of<F: Format>(shape: F::Shape) -> Result<Self> {
        sealed::Shape::form(shape).checked()
    }

    /// Checks the size. The other methods cannot overflow after this.
    pub(super) fn checked(self) -> Result<Self> {
        if let Kind::Bsr { size, .. } = self.kind {
            if size == 0 {
                return Err(Error::invalid("the block size must not be zero"));
            }
            check::at_most("rows in a block", size, LARGEST_BLOCK)?;
            check::at_most("rows of blocks", self.rows, MOST_BLOCK_LINES)?;
            check::at_most("columns of blocks", self.cols, MOST_BLOCK_LINES)?;
        }
        check::at_most("rows", self.rows.saturating_mul(self.block()), MOST_LINES)?;
        check::at_most("columns", self.cols.saturating_mul(self.block()), MOST_LINES).map(|()| self)
    }

    pub(super) fn block(self) -> usize {
        if let Kind::Bsr { size, .. } = self.kind { size } else { 1 }
    }

    /// The form that rocSPARSE is told of. Blocks of one element are CSR: as BSR, it would analyse them
    /// unasked, and keep one GPU's memory in a descriptor that any GPU may use.
    pub(super) fn plain(self) -> Self {
        if matches!(self.kind, Kind::Bsr { size: 1, .. }) { Self { kind: Kind::Csr, ..self } } else { self }
    }

    /// The rows and columns of elements.
    pub(super) fn shape(self) -> (usize, usize) {
        (self.rows * self.block(), self.cols * self.block())
    }

    /// How many lines the entries are grouped into, and how long a line is.
    pub(super) fn lines(self) -> (usize, usize) {
        if self.kind == Kind::Csc { (self.cols, self.rows) } else { (self.rows, self.cols) }
    }

    /// What [`lines`](Self::lines) counts, for messages.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self.kind {
            Kind::Csr | Kind::Coo => ("row", "column"),
            Kind::Csc => ("column", "row"),
            Kind::Bsr { .. } => ("block row", "block column"),
        }
    }

    pub(super) fn outer_len(self, entries: usize) -> usize {
        if self.kind == Kind::Coo { entries } else { self.lines().0 + 1 }
    }

    /// The number of values that so many entries have, if a matrix may hold them.
    pub(super) fn values_len<I: Index>(self, entries: usize) -> Result<usize> {
        let len = entries.saturating_mul(self.block() * self.block());
        // Positions within blocks are 32-bit in many kernels.
        let most = if self.block() > 1 { <i32 as super::element::Integer>::MOST_VALUES } else { I::MOST_VALUES };
        check::at_most("stored values", len, most).map(|()| len)
    }
}
