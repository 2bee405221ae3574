//! Steers LU with pivoting around a race in rocSOLVER before 3.32 (ROCm 7.2).
//!
//! Its kernel for small matrices gives each row a thread, and overwrites the column in which other
//! waves may still be looking for the pivot. That gives wrong factors with no error, whenever a
//! member's rows lie in two waves: because it has many, or because several members share a workgroup.

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;

const MENDED: [u32; 2] = [3, 32];
/// The most columns that the kernel takes.
const WIDEST: i32 = 64;

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    /// Rows of zeros, which are never chosen, make each member a whole fraction of a wave.
    MoreRows,
    /// A lone matrix with many rows reaches the kernel only if it is wider than tall, and not too wide.
    OneByOne,
}

impl RocSolver {
    fn route<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Route {
        let (m, n) = a.size();
        // Members share a workgroup only up to 64 threads.
        let one_wave = m <= 64 && self.stream().context().properties().warp_size == 64;
        if self.version >= MENDED || one_wave || a.buffer().is_empty() || (a.batch() == 1 && (m <= 32 || m >= n)) {
            Route::Direct
        } else if n <= m && m <= 32 {
            Route::MoreRows
        } else {
            Route::OneByOne
        }
    }

    /// Does what `getrf` should.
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
        let pivots = pivots.raw();
        let info = info.raw();
        // Neither padding changes the number of pivots.
        let (rows, cols) = match route {
            Route::MoreRows => ((m as u32).next_power_of_two() as i32, n),
            Route::OneByOne if 32 < m && m < n => (m, n.max(WIDEST + 1)),
            _ => (m, n),
        };
        if a.size() != (rows, cols) {
            *a = self.resized(&a.raw(), (rows, cols))?;
        }
        let padded = a.raw();
        // SAFETY: the caller's promise, which holds for each member alone too.
        unsafe {
            match route {
                Route::Direct => raw::getrf(self, rows, cols, &padded, &pivots, &info),
                // `getrf` would split it into blocks with other numbers of rows.
                Route::MoreRows => raw::getf2(self, rows, cols, &padded, &pivots, &info),
                Route::OneByOne => (0..padded.batch).try_for_each(|at| {
                    let one = || at..at + 1;
                    raw::getrf(self, rows, cols, &padded.members(one()), &pivots.members(one()), &info.members(one()))
                }),
            }
        }?;
        if a.size() != (m, n) {
            *a = self.resized(&a.raw(), (m, n))?;
        }
        Ok(())
    }
}
