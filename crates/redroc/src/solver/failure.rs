//! Turns rocSOLVER's outcome for each member (each matrix of a batch) into an error.
//!
//! As in LAPACK, a rocSOLVER routine reports a numerical failure through `info`, which here is one integer on the
//! device for each member. Zero means success. A factorisation stores the number of its first bad pivot, counted from
//! 1, and an iteration stores a nonzero count if it did not converge. The routines read those codes into a list of
//! [`Failure`]s, and a [`Cause`] makes the error from the list.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{OwnedMatrix, RocSolver};
use crate::blas::Real;
use crate::hip::Pod;
use crate::{Error, ErrorKind, Result};

/// A member of a batch that failed, from [`Error::failures`]. A single matrix is member 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Failure {
    /// The member's index in the batch, from 0.
    pub member: usize,
    /// The row and column, from 0, of its first bad pivot, or of its first element by columns that is
    /// not finite or overflows. An iteration that did not converge has none.
    pub element: Option<(usize, usize)>,
}

impl Failure {
    pub(super) fn unconverged(member: usize) -> Self {
        Self { member, element: None }
    }

    /// A failure at diagonal element `pivot`, counted from 0.
    pub(super) fn at_pivot(member: usize, pivot: usize) -> Self {
        Self { member, element: Some((pivot, pivot)) }
    }
}

/// The ranges of consecutive members that did not fail. `failures` must be in the order of their members.
pub(super) fn successful_ranges(failures: &[Failure], batch: usize) -> impl Iterator<Item = Range<usize>> {
    // A range starts at 0 or just after a failure, and ends at the next failure or at the end of the batch.
    let starts = std::iter::once(0).chain(failures.iter().map(|failure| failure.member + 1));
    let ends = failures.iter().map(|failure| failure.member).chain([batch]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty())
}

/// Why members failed. It decides the error's kind and message.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// The input has a NaN or an infinity.
    NotFinite,
    /// LU with pivoting met a zero pivot.
    Singular,
    /// LU without pivoting met a zero pivot, which does not show the matrix to be singular.
    ZeroPivot,
    /// In least squares, R has a zero on its diagonal, or the solution overflowed.
    RankDeficient,
    /// Cholesky met a pivot that is not above zero.
    Indefinite,
    /// An eigenvalue or SVD iteration ran out of steps, or its result was inaccurate.
    Unconverged,
    /// A finite matrix has factors that its type cannot hold.
    Overflow,
}

impl Cause {
    /// `Ok` if there are no failures. Otherwise an error that describes the first, and lists them all. `batch` is the
    /// number of members.
    pub fn error_if_any(self, failures: Vec<Failure>, batch: usize) -> Result<()> {
        let Some(&Failure { member, element }) = failures.first() else { return Ok(()) };
        let (row, col) = element.unwrap_or_default();
        let (kind, what) = match self {
            Self::NotFinite => (ErrorKind::InvalidArgument, format!("has a NaN or an infinity at ({row}, {col})")),
            Self::Singular => (ErrorKind::Singular, format!("is singular: pivot {row} is zero")),
            Self::ZeroPivot => (ErrorKind::Singular, format!("is singular or needs pivoting: pivot {row} is zero")),
            Self::RankDeficient => (
                ErrorKind::Singular,
                format!("lacks full rank: pivot {row} is zero, or so small that the solution overflows"),
            ),
            Self::Indefinite => {
                (ErrorKind::NotPositiveDefinite, format!("is not positive definite: pivot {row} is not above zero"))
            }
            Self::Unconverged => (ErrorKind::NotConverged, "did not converge".into()),
            Self::Overflow => (
                ErrorKind::InvalidArgument,
                format!("overflows during elimination, at ({row}, {col}) of its factors; scale its rows or columns"),
            ),
        };

        let message = match (batch, failures.len()) {
            (1, _) => format!("`a` {what}"),
            (_, 1) => format!("member {member} of `a` {what}"),
            (_, count) => format!("member {member} of `a` {what} ({count} of the {batch} members failed)"),
        };

        let pivot = matches!(kind, ErrorKind::Singular | ErrorKind::NotPositiveDefinite).then_some(row);
        Err(Error::new(kind, message).with_pivot(pivot).with_failures(failures))
    }
}

impl RocSolver {
    /// A zeroed `info` for a routine on `a`: one code for each member, or none if `a` has no elements.
    pub(super) fn new_info<T: Pod>(&self, a: &OwnedMatrix<T>) -> Result<OwnedMatrix<i32>> {
        let members = if a.buffer().is_empty() { 0 } else { a.batch() };
        OwnedMatrix::zeros(self.stream(), (1, 1), members)
    }

    /// Waits for a factorisation's `info`, and returns the members that met a bad pivot.
    pub(super) fn bad_pivots(&self, info: &OwnedMatrix<i32>) -> Result<Vec<Failure>> {
        let codes = self.stream().clone_dtoh(info.buffer())?;
        let failed = codes.into_iter().enumerate().filter(|&(_, code)| code != 0);
        Ok(failed.map(|(member, code)| Failure::at_pivot(member, code.unsigned_abs() as usize - 1)).collect())
    }

    /// Waits for an iteration's `info`, and returns the members that did not converge, or whose eigenvalues or singular
    /// `values` are not finite.
    pub(super) fn unconverged<R: Real>(
        &self,
        info: &OwnedMatrix<i32>,
        values: &OwnedMatrix<R>,
    ) -> Result<BTreeSet<usize>> {
        let codes = self.stream().clone_dtoh(info.buffer())?;
        let len = values.member_len();
        let values = self.download_reals(values)?;

        let is_finite = |member: usize| values[member * len..][..len].iter().all(|value| value.is_finite());
        Ok((0..codes.len()).filter(|&member| codes[member] != 0 || !is_finite(member)).collect())
    }
}
