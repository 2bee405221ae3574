//! Turns what rocSOLVER reports of each member into an error.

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
    /// Its place in the batch, from 0.
    pub member: usize,
    /// The row and column, from 0, of its first bad pivot, or of its first element by columns that is
    /// not finite or overflows. An iteration that did not converge has none.
    pub element: Option<(usize, usize)>,
}

impl Failure {
    pub(super) fn unconverged(member: usize) -> Self {
        Self { member, element: None }
    }
}

/// The runs of members that lie between the failures.
pub(super) fn survivors(failures: &[Failure], batch: usize) -> impl Iterator<Item = Range<usize>> {
    let members = || failures.iter().map(|failure| failure.member);
    let starts = std::iter::once(0).chain(members().map(|member| member + 1));
    starts.zip(members().chain([batch])).map(|(start, end)| start..end).filter(|run| !run.is_empty())
}

#[derive(Clone, Copy)]
pub(super) enum Cause {
    NotFinite,
    Singular,
    /// Without pivoting, a zero pivot does not show the matrix to be singular.
    ZeroPivot,
    RankDeficient,
    Indefinite,
    Unconverged,
    /// A finite matrix has factors that its type cannot hold.
    Overflow,
}

impl Cause {
    /// An error that describes the first of these failures, if there are any.
    pub fn refuse(self, failures: Vec<Failure>, batch: usize) -> Result<()> {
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
    /// Room for rocSOLVER's `info`: one number for each member of `a`, which stays zero on success.
    pub(super) fn info<T: Pod>(&self, a: &OwnedMatrix<T>) -> Result<OwnedMatrix<i32>> {
        OwnedMatrix::zeros(self.stream(), (1, 1), if a.buffer().is_empty() { 0 } else { a.batch() })
    }

    /// Waits for `info`, and gives the members that met a bad pivot.
    pub(super) fn bad_pivots(&self, info: &OwnedMatrix<i32>) -> Result<Vec<Failure>> {
        let codes = self.stream().clone_dtoh(info.buffer())?;
        let failures = codes.into_iter().enumerate().filter(|&(_, code)| code != 0).map(|(member, code)| {
            let pivot = code.unsigned_abs() as usize - 1;
            Failure { member, element: Some((pivot, pivot)) }
        });
        Ok(failures.collect())
    }

    /// Waits for an iteration, and gives the members that did not converge or whose values are not finite.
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
