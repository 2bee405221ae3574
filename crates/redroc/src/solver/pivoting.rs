//! Steers LU factorisation with partial pivoting around a race in rocSOLVER before 3.32 (ROCm 7.2).
//!
//! rocSOLVER's kernel for small matrices gives each row a thread, and overwrites the column in which other waves may
//! still be looking for the pivot. That gives wrong factors with no error whenever the rows of one member (one matrix
//! of the batch) lie in two waves: because it has many rows, or because several members share a workgroup.
//!
//! On those releases, [`RocSolver::factor_with_pivots`] picks a [`Route`] that either keeps each member within one wave
//! or avoids that kernel. It pads the matrices with zeros where that helps, and cuts the padding off afterwards.

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;

/// The first version of rocSOLVER without the race.
const FIXED_IN: [u32; 2] = [3, 32];
/// The most columns that the faulty kernel takes.
const KERNEL_MAX_COLS: i32 = 64;
/// The lanes of the smaller of the two wave sizes.
const WAVE32: i32 = 32;
/// The lanes of the larger wave size. Members share a workgroup only up to this many threads.
const WAVE64: i32 = 64;

/// How a batch is factored.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// One call to `getrf`, where the race cannot happen.
    Direct,
    /// Pads the rows to a power of two, so that a whole number of members fits in a wave. A row of zeros is never
    /// chosen as a pivot.
    PadRows,
    /// One call for each member. A matrix that is factored on its own, and has more than 32 rows, reaches the kernel
    /// only if it is wider than tall and has at most [`KERNEL_MAX_COLS`] columns, so such a matrix is padded with more
    /// columns.
    OneByOne,
}

impl Route {
    /// The size at which an m×n matrix is factored. Neither padding changes the number of pivots, min(m, n).
    fn padded_size(self, m: i32, n: i32) -> (i32, i32) {
        match self {
            Self::PadRows => ((m as u32).next_power_of_two() as i32, n),
            Self::OneByOne if WAVE32 < m && m < n => (m, n.max(KERNEL_MAX_COLS + 1)),
            _ => (m, n),
        }
    }
}

impl RocSolver {
    fn route<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Route {
        if self.version >= FIXED_IN || a.buffer().is_empty() {
            return Route::Direct;
        }
        let (m, n) = a.size();
        let has_wave64 = self.stream().context().properties().warp_size == WAVE64 as u32;
        // With 64 lanes to a wave and at most 64 rows, a workgroup has at most 64 threads, so no two waves can race.
        let workgroup_is_one_wave = has_wave64 && m <= WAVE64;
        // In a batch of one, the matrix is safe if its rows fit in one wave, or if it is not wider than tall, since
        // rocSOLVER then uses another kernel.
        let is_safe_alone = m <= WAVE32 || m >= n;

        if workgroup_is_one_wave || (a.batch() == 1 && is_safe_alone) {
            Route::Direct
        } else if n <= m && m <= WAVE32 {
            // Each member fits in one wave, but could straddle two when several share a workgroup.
            Route::PadRows
        } else {
            Route::OneByOne
        }
    }

    /// `getrf` without the race: overwrites `a` with L and U, and writes `pivots` and `info`.
    ///
    /// # Safety
    ///
    /// For each m×n member of `a`, `pivots` must have min(m, n) elements and `info` one.
    pub(super) unsafe fn factor_with_pivots<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        pivots: &mut OwnedMatrix<i32>,
        info: &mut OwnedMatrix<i32>,
    ) -> Result<()> {
        let (m, n) = a.size();
        let route = self.route(a);
        let (rows, cols) = route.padded_size(m, n);
        let is_padded = (rows, cols) != (m, n);
        if is_padded {
            *a = self.resized(&a.raw(), (rows, cols))?;
        }

        let padded = a.raw();
        let pivots = pivots.raw();
        let info = info.raw();
        // SAFETY: the caller sized `pivots` and `info` for each member, and padding keeps the number of pivots.
        unsafe {
            match route {
                Route::Direct => raw::getrf(self, rows, cols, &padded, &pivots, &info)?,
                // `getf2` is the unblocked form. `getrf` would split the matrix into blocks with other numbers of rows.
                Route::PadRows => raw::getf2(self, rows, cols, &padded, &pivots, &info)?,
                Route::OneByOne => {
                    for index in 0..padded.batch {
                        let member = padded.member(index);
                        raw::getrf(self, rows, cols, &member, &pivots.member(index), &info.member(index))?;
                    }
                }
            }
        }

        if is_padded {
            *a = self.resized(&a.raw(), (m, n))?;
        }
        Ok(())
    }
}
