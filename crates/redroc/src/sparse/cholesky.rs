//! The sparse preconditioner IC0: an incomplete Cholesky factorisation with no fill-in, which means that the factor has
//! entries only where the matrix has.
//!
//! The lower triangle is gathered into the scratch matrix of a [`Factoriser`] and factorised there. The pivots are then
//! checked on the host, and only a good factor replaces the one that the solves use.
//!
//! rocSPARSE's IC0 has three faults, which shape this module:
//!
//! - It conjugates the wrong term of each complex update. A complex matrix is therefore mirrored into a whole Hermitian
//!   one, and its factor is derived from ILU0 ([`factorise_by_ilu0`]).
//! - It can hang or fail for some lengths of the longest row. A real matrix with such a row is padded with a longer one
//!   ([`pad_longest_row`]).
//! - It takes the square root of a pivot's magnitude, which hides a negative pivot. The pivots are therefore computed
//!   again on the host ([`check_pivots_are_positive`]).
//!
//! Throughout, an entry's *position* is its index among the stored values.

use std::fmt;
use std::sync::Arc;

use super::descriptor::{CONJUGATE_TRANSPOSE, NO_TRANSPOSE};
use super::element::Integer;
use super::factor::{FactorSolver, Factoriser, Method};
use super::geometry::Geometry;
use super::pattern::{Coordinates, Pattern};
use super::pivots::{check_pivot, checked_scale_exponent, choose_scale_exponent, times_power_of_two};
use super::storage::Storage;
use super::substitution::{Substitution, Triangle};
use super::{Csr, Diagonal, Fill, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView};

/// The part of its matrix that the factor fills.
const L: Triangle = Triangle { fill: Fill::Lower, diagonal: Diagonal::NonUnit };

/// An incomplete Cholesky factorisation with no fill-in: `L * Lᴴ` equals `a` wherever the lower
/// triangle of `a` stores an entry. [`RocSparse::ic0`] makes it.
pub struct Ic0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    strategy: Strategy,
    solver: FactorSolver<T>,
    /// The number of values in the whole of `a`.
    source_nnz: usize,
    /// Where the lower triangle is among the values of `a`.
    lower_positions: HipSlice<i32>,
    factor: Csr<T>,
}

/// Which of rocSPARSE's factorisations gives the factor, with the structure that the host needs for it.
enum Strategy {
    /// For a real matrix: IC0 of the lower triangle, which has these row offsets before any padding.
    Ic0 { lower_offsets: Vec<i32> },
    /// For a complex matrix: ILU0 of the lower triangle with its mirror image.
    Ilu0(Mirrored),
}

/// The structure of a lower triangle together with its mirror image.
struct Mirrored {
    pattern: Pattern<'static, i32>,
    /// For each entry, the position in the lower triangle that its value comes from.
    lower_positions: Vec<i32>,
}

impl Mirrored {
    fn new(lower: &Pattern<i32>) -> Self {
        let mut entries = Vec::with_capacity(2 * lower.inner.len());
        for (position, (row, col)) in (0..).zip(lower.coordinates()) {
            entries.push(((row, col), position));
            if row != col {
                entries.push(((col, row), position));
            }
        }
        entries.sort_unstable();

        let (coordinates, lower_positions): (Vec<Coordinates>, Vec<i32>) = entries.into_iter().unzip();
        Self { pattern: Pattern::from_coordinates(lower.geometry, &coordinates), lower_positions }
    }
}

impl RocSparse {
    /// Factorises a Hermitian matrix for solves on this stream, and waits for the stream. Only the lower triangle is
    /// read.
    ///
    /// # Errors
    ///
    /// - [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite) if a diagonal entry is missing, or a pivot is
    ///   not positive. Leaving out the fill-in can cause that even in a positive definite matrix.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not square, a pivot is infinite, or the
    ///   pivots of a complex matrix span more than half of the type's exponents.
    /// - The [common errors](crate::sparse#errors).
    pub fn ic0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ic0<T>> {
        let stream = self.stream();
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        stream.routine("ic0", || {
            let geometry = a.storage.geometry;
            check::square("`a`", geometry.shape())?;
            // A `Pattern` is the structure on the host: `outer` has its row offsets, and `inner` its column indices.
            let pattern = a.storage.download_pattern(stream)?;
            // Only the check is wanted here: that every diagonal entry is stored.
            pattern.diagonal_positions().map_err(check::as_not_positive_definite)?;

            let (lower_positions, lower_coordinates) = lower_triangle(&pattern);
            let lower = Pattern::from_coordinates(geometry, &lower_coordinates);
            let factor = Csr::new(upload_with_zeros(stream, &lower)?);

            let (factoriser, strategy) = if T::COMPLEX {
                let mirrored = Mirrored::new(&lower);
                let scratch = upload_with_zeros(stream, &mirrored.pattern)?;
                (Factoriser::new(self, Method::Ilu0, scratch)?, Strategy::Ilu0(mirrored))
            } else {
                let scratch = upload_with_zeros(stream, &pad_longest_row(&lower, lower_coordinates))?;
                let lower_offsets = lower.outer.into_owned();
                (Factoriser::new(self, Method::Ic0, scratch)?, Strategy::Ic0 { lower_offsets })
            };
            let solver = FactorSolver {
                forward: Substitution::new(self, &factor.storage, L, NO_TRANSPOSE)?,
                backward: Substitution::new(self, &factor.storage, L, CONJUGATE_TRANSPOSE)?,
                backward_operation: CONJUGATE_TRANSPOSE,
            };

            let mut ic0 = Ic0 {
                sparse: self.clone(),
                factoriser,
                strategy,
                solver,
                source_nnz: a.nnz(),
                lower_positions: stream.clone_htod(&lower_positions)?,
                factor,
            };
            ic0.factorise(a.values()).map_err(check::as_not_positive_definite)?;
            Ok(ic0)
        })
    }
}

/// The positions and the coordinates of the entries on and below the diagonal.
fn lower_triangle(pattern: &Pattern<i32>) -> (Vec<i32>, Vec<Coordinates>) {
    (0..).zip(pattern.coordinates()).filter(|&(_, (row, col))| col <= row).unzip()
}

/// A matrix with this structure whose values are all zero, which is enough for an analysis.
fn upload_with_zeros<T: Scalar>(stream: &Arc<HipStream>, pattern: &Pattern<i32>) -> Result<Storage<T, i32>> {
    let values = stream.alloc_zeros(pattern.geometry.values_len::<i32>(pattern.inner.len())?)?;
    Storage::upload(stream, pattern, values)
}

/// The structure to give rocSPARSE's IC0 for the triangle `lower`, which has these `coordinates`.
///
/// rocSPARSE picks its kernel, and the size of a hash table, by the length of the longest row. If a row fills that
/// table exactly, a search of it may never end. AMD also reports that some releases refuse a longest row of 513 to 1024
/// entries. In both cases a longer row is appended. No row before it depends on it, so the factor is the same, and is
/// still at the start of the values.
fn pad_longest_row(lower: &Pattern<i32>, mut coordinates: Vec<Coordinates>) -> Pattern<'static, i32> {
    let longest = lower.outer.windows(2).map(|ends| (ends[1] - ends[0]).cast_to_usize()).max().unwrap_or(0);
    let padding_len = match longest {
        // The sizes of hash table that a row can fill exactly.
        32 | 64 | 128 | 256 => longest + 1,
        // 512 fills a table too, and the lengths above it are those that some releases refuse.
        512..=1024 => 1025,
        _ => return Pattern::from_coordinates(lower.geometry, &coordinates),
    };

    // Row `r` of a triangle has at most `r + 1` entries, so rows with only a diagonal entry may have to come first.
    let rows = lower.geometry.rows;
    let last_row = rows.max(padding_len - 1);
    coordinates.extend((rows..last_row).map(|row| (row, row)));
    // The long row comes last, and has `padding_len` consecutive entries that end on the diagonal.
    coordinates.extend((last_row + 1 - padding_len..=last_row).map(|col| (last_row, col)));

    let geometry = Geometry { rows: last_row + 1, cols: last_row + 1, ..lower.geometry };
    Pattern::from_coordinates(geometry, &coordinates)
}

impl<T: Scalar> Ic0<T> {
    /// Solves `L * Lᴴ * x = b`.
    ///
    /// # Errors
    ///
    /// If `b` or `x` does not have an element for each row, and the [common errors](crate::sparse#errors).
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.solver.solve(&self.sparse, &self.factor, b, x)
    }

    /// Factorises new values of the same matrix, with the same analysis. It waits for the stream.
    /// `values` is for the whole matrix, and not only for its lower triangle.
    ///
    /// # Errors
    ///
    /// If `values` does not have the length of the matrix's values, and as for [`RocSparse::ic0`]. After a bad pivot,
    /// the old factor stays.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream().clone();
        stream.routine("refactor", || self.factorise(values.as_view()).map_err(check::as_not_positive_definite))
    }

    /// Factorises `values`, and puts the factor to use if its pivots are good.
    fn factorise(&mut self, values: HipView<T>) -> Result<()> {
        check::length("values", values.len(), self.source_nnz)?;
        let diagonal = self.factorise_in_scratch(values)?;

        let new_factor = self.factoriser.scratch.values.slice(..self.factor.nnz())?;
        // If rocSPARSE cannot divide by this diagonal, the solves must use a copy of the factor that is divided by
        // 2^`scale_exponent`. `replacement_for` analyses such a copy, and gives `None` if neither the old factor nor
        // the new one needs scaling. All of this can fail, so it comes before the old factor is overwritten.
        let scale_exponent = checked_scale_exponent(&diagonal)?;
        let structure = &self.factor.storage;
        let forward = self.solver.forward.replacement_for(&self.sparse, structure, new_factor, scale_exponent)?;
        let backward = self.solver.backward.replacement_for(&self.sparse, structure, new_factor, scale_exponent)?;

        self.sparse.stream().memcpy_dtod(&new_factor, &mut self.factor.values_mut())?;
        // The two solves have one scale, so either both need replacing or neither does.
        if let (Some(forward), Some(backward)) = (forward, backward) {
            self.solver.forward = forward;
            self.solver.backward = backward;
        }
        Ok(())
    }

    /// Leaves the factor of `values` at the start of the factoriser's scratch values, and returns its diagonal.
    fn factorise_in_scratch(&mut self, values: HipView<T>) -> Result<Vec<T>> {
        let stream = self.sparse.stream();
        let nnz = self.factor.nnz();

        let scratch = &mut self.factoriser.scratch.values;
        // Picks the lower triangle out of the whole matrix's values. The scratch matrix may have more than `nnz`
        // entries, because of padding or mirroring.
        self.sparse.gather(values, &self.lower_positions, scratch.slice_mut(..nnz)?)?;
        let lower = stream.clone_dtoh(&scratch.slice(..nnz)?)?;

        match &self.strategy {
            Strategy::Ic0 { lower_offsets } => {
                let factor = stream.clone_dtoh(&self.factoriser.run()?.slice(..nnz)?)?;
                check_pivots_are_positive(lower_offsets, &lower, &factor)?;
                // Each row of a lower triangle ends with its diagonal entry.
                Ok(lower_offsets[1..].iter().map(|row_end| factor[row_end.cast_to_usize() - 1]).collect())
            }
            Strategy::Ilu0(mirrored) => {
                let (factor, diagonal) = factorise_by_ilu0(stream, &mut self.factoriser, mirrored, &lower)?;
                stream.memcpy_htod(&factor, &mut self.factoriser.scratch.values.slice_mut(..nnz)?)?;
                Ok(diagonal)
            }
        }
    }

    /// `L`, in the structure of the lower triangle of `a`.
    pub fn factor(&self) -> &Csr<T> {
        &self.factor
    }
}

/// Refuses a pivot that is zero, negative or NaN.
fn check_positive(row: usize, pivot: f64) -> Result<()> {
    if pivot > 0.0 {
        Ok(())
    } else if pivot == 0.0 {
        Err(check::bad_pivot(row, "zero"))
    } else {
        Err(check::bad_pivot(row, &format!("{pivot:e}, which is not positive")))
    }
}

/// Checks the `factor` that rocSPARSE's IC0 made from the values `lower`. Both have these row `offsets`.
///
/// The pivot of a row is its diagonal value, less the squares of the factor's other entries in that row. rocSPARSE
/// stores the square root of the pivot's magnitude, so the factor's diagonal alone does not show a negative pivot.
fn check_pivots_are_positive<T: Scalar>(offsets: &[i32], lower: &[T], factor: &[T]) -> Result<()> {
    for (row, ends) in offsets.windows(2).enumerate() {
        let start = ends[0].cast_to_usize();
        let diagonal = ends[1].cast_to_usize() - 1;
        // `widen` converts any value to `Complex64`, and `from_wide` rounds back.
        let squares: f64 = factor[start..diagonal].iter().map(|value| value.widen().norm_sqr()).sum();
        check_positive(row, lower[diagonal].widen().re - squares)?;
        check_positive(row, factor[diagonal].widen().re)?;
    }
    Ok(())
}

/// Returns the values and the diagonal of the IC0 factor of the Hermitian matrix whose lower triangle is `lower`.
///
/// The ILU0 of a Hermitian matrix is `M * U` with `U = D * Mᴴ`, where `M` has a unit diagonal and `D` is the diagonal
/// of `U`. So the Cholesky factor is `M * √D`: each column of `M`, times the square root of its pivot.
fn factorise_by_ilu0<T: Scalar>(
    stream: &Arc<HipStream>,
    factoriser: &mut Factoriser<T>,
    mirrored: &Mirrored,
    lower: &[T],
) -> Result<(Vec<T>, Vec<T>)> {
    let mut hermitian = Vec::with_capacity(mirrored.lower_positions.len());
    let mut diagonal = Vec::new();
    for ((row, col), position) in mirrored.pattern.coordinates().zip(&mirrored.lower_positions) {
        let value = lower[position.cast_to_usize()];
        hermitian.push(if col > row { T::from_wide(value.widen().conj()) } else { value });
        if col == row {
            diagonal.push(value);
        }
    }

    // rocSPARSE cannot divide by very large or very small complex pivots. Scaling the matrix changes `D`, but not `M`.
    let scale_exponent = choose_scale_exponent(&diagonal);
    for value in &mut hermitian {
        *value = times_power_of_two(*value, -scale_exponent);
    }
    stream.memcpy_htod(&hermitian, &mut factoriser.scratch.values)?;
    let lu = stream.clone_dtoh(factoriser.run()?)?;

    // Rows come in order, so the root of each earlier column's pivot is known by the time that it is needed.
    let mut roots: Vec<f64> = Vec::with_capacity(diagonal.len());
    let mut factor = Vec::with_capacity(lower.len());
    // `lu` has `M` below the diagonal, and the scaled `D` on it. The entries above the diagonal are not needed.
    for ((row, col), value) in mirrored.pattern.coordinates().zip(lu) {
        if col < row {
            factor.push(T::from_wide(value.widen() * roots[col]));
        } else if col == row {
            let pivot = times_power_of_two(value.widen().re, scale_exponent);
            check_positive(row, pivot)?;
            // The factorisation has divided by the scaled pivot, so its result is good only if that is in range with no
            // further scaling: a scale exponent of 0.
            check_pivot(row, value, 0)?;
            roots.push(pivot.sqrt());
            factor.push(T::from_wide(roots[row].into()));
        }
    }

    let factor_diagonal = roots.into_iter().map(|root| T::from_wide(root.into())).collect();
    Ok((factor, factor_diagonal))
}

impl<T: Scalar> fmt::Debug for Ic0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ic0").field(&self.factor).finish()
    }
}
