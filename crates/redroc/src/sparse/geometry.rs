//! A sparse matrix's format and size as run-time values, and the limits on that size.
//!
//! The public API has the format as a [type](super::format). Below it, one implementation serves all four formats, and
//! asks a [`Geometry`] for what differs between them.
//!
//! Entries are ordered along a *major* axis, and then along a *minor* one. The major axis is that of the columns in
//! CSC, and that of the rows in every other format.
//!
//! The formats are compressed sparse rows (CSR) or columns (CSC), coordinates (COO), and CSR of square blocks (BSR). An
//! *entry* is one stored element, or one stored block in BSR.

use super::element::Integer;
use super::{Index, check};
use crate::matrix::Order;
use crate::{Error, Result};

/// The most rows or columns. rocSPARSE gives a row up to 64 threads, and a launch has fewer than 2³² threads. So this
/// is 2³² / 64, rounded down.
const MAX_DIMENSION: usize = 67_000_000;
/// The most rows or columns of blocks. rocSPARSE gives a row of blocks up to 1024 threads, so this is 2³² / 1024,
/// rounded down.
const MAX_BLOCK_DIMENSION: usize = 4_000_000;
/// A block of this size has 9·10⁸ values, which is within the limit of 10⁹ stored values.
const MAX_BLOCK_SIZE: usize = 30_000;

/// A storage format. For BSR it includes the size of the blocks, and the order of the values within each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatKind {
    Csr,
    Csc,
    Coo,
    Bsr { size: usize, order: Order },
}

/// A format and a size. For BSR, `rows` and `cols` count blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub kind: FormatKind,
    pub rows: usize,
    pub cols: usize,
}

impl Geometry {
    /// Checks the limits of size. The other methods cannot overflow on the result.
    pub(super) fn checked(self) -> Result<Self> {
        if let FormatKind::Bsr { size, .. } = self.kind {
            if size == 0 {
                return Err(Error::invalid("the block size must not be zero"));
            }
            check::at_most("rows in a block", size, MAX_BLOCK_SIZE)?;
            check::at_most("rows of blocks", self.rows, MAX_BLOCK_DIMENSION)?;
            check::at_most("columns of blocks", self.cols, MAX_BLOCK_DIMENSION)?;
        }
        check::at_most("rows", self.rows.saturating_mul(self.block_size()), MAX_DIMENSION)?;
        check::at_most("columns", self.cols.saturating_mul(self.block_size()), MAX_DIMENSION)?;
        Ok(self)
    }

    /// The geometry of the same matrix in another format, whose block size must divide the rows and the columns.
    pub(super) fn in_format(self, kind: FormatKind) -> Result<Self> {
        // An empty matrix checks the block size alone, before anything is divided by it.
        let size = Self { kind, rows: 0, cols: 0 }.checked()?.block_size();

        let (rows, cols) = self.shape();
        if rows % size != 0 || cols % size != 0 {
            return Err(Error::invalid(format!("a {rows}×{cols} matrix does not divide into blocks of size {size}")));
        }
        Self { kind, rows: rows / size, cols: cols / size }.checked()
    }

    /// The rows, and the columns, of one entry: 1 except in BSR.
    pub(super) fn block_size(self) -> usize {
        if let FormatKind::Bsr { size, .. } = self.kind { size } else { 1 }
    }

    /// The number of values in one entry.
    pub(super) fn values_per_entry(self) -> usize {
        self.block_size() * self.block_size()
    }

    /// The geometry that rocSPARSE is told of, in which BSR with 1×1 blocks is CSR. The arrays are the same.
    ///
    /// Given such a BSR matrix, rocSPARSE would analyse it unasked, and leave the result in its descriptor as memory of
    /// the current GPU. Handles on other GPUs share that descriptor, and would then read that memory.
    pub(super) fn for_rocsparse(self) -> Self {
        match self.kind {
            FormatKind::Bsr { size: 1, .. } => Self { kind: FormatKind::Csr, ..self },
            _ => self,
        }
    }

    /// The rows and the columns, in elements.
    pub(super) fn shape(self) -> (usize, usize) {
        (self.rows * self.block_size(), self.cols * self.block_size())
    }

    /// The length of the major axis, in entries.
    pub(super) fn major_len(self) -> usize {
        if self.kind == FormatKind::Csc { self.cols } else { self.rows }
    }

    /// The length of the minor axis, in entries.
    pub(super) fn minor_len(self) -> usize {
        if self.kind == FormatKind::Csc { self.rows } else { self.cols }
    }

    /// What messages call an index on the major axis, and an index on the minor axis.
    pub(super) fn axis_names(self) -> (&'static str, &'static str) {
        match self.kind {
            FormatKind::Csr | FormatKind::Coo => ("row", "column"),
            FormatKind::Csc => ("column", "row"),
            FormatKind::Bsr { .. } => ("block row", "block column"),
        }
    }

    /// The length of the `outer` array of a matrix with so many entries. In COO that array has each entry's row. In the
    /// other formats it has an offset for each major index, and then the end.
    pub(super) fn outer_len(self, entries: usize) -> usize {
        if self.kind == FormatKind::Coo { entries } else { self.major_len() + 1 }
    }

    /// The length of the `values` array of a matrix with so many entries, if that is within the limit for `I`.
    pub(super) fn values_len<I: Index>(self, entries: usize) -> Result<usize> {
        let len = entries.saturating_mul(self.values_per_entry());
        // Many of rocSPARSE's kernels find a value within a block in 32 bits, whatever the index type.
        let max = if self.block_size() > 1 { i32::MAX_STORED_VALUES } else { I::MAX_STORED_VALUES };
        check::at_most("stored values", len, max)?;
        Ok(len)
    }
}
