//! Tests rocSPARSE's triangular solves and incomplete factorisations by their residuals on the host.
//!
//! A solution must satisfy its system. ILU(0) and IC(0) are LU and Cholesky factorisations that drop every element
//! outside the matrix's structure, so the product of their factors must match the matrix only where that has entries.
//! Sizes and densities with no comment are arbitrary.

use redroc::hip::HipSlice;
use redroc::sparse::{Csr, Diagonal, Fill};
use redroc::{ErrorKind, Result};
use redroc_tests::assert_refused;

use crate::host::{Host, IndexType, Number};
use crate::rig::Rig;

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`. With `indexed:`, it does so for both index types.
for_each_type!(indexed: triangles_solve);
for_each_type!(ilu0_matches_where_entries_are_stored, ic0_matches_where_entries_are_stored, bad_pivots_name_their_row);

/// The part of `a` that a triangular solver reads, with ones on the diagonal if that is implied.
fn triangle(a: &Host, fill: Fill, diagonal: Diagonal) -> Host {
    a.map(|i, j, z| match diagonal {
        Diagonal::Unit if i == j => Some(1.0.into()),
        _ => z.filter(|_| if fill == Fill::Lower { j <= i } else { j >= i }),
    })
}

impl Rig {
    /// A square matrix whose diagonal outweighs the rest. Each other element is stored with the probability `density`.
    pub fn dominant<T: Number>(&mut self, n: usize, density: f64) -> Host {
        // Random parts are at most 3. So the diagonal's real parts are at least 5, and the other elements' at most 3/8.
        let a = self.random::<T>(n, n, density).scaled(0.125);
        a.map(|i, j, z| if i == j { Some(self.number::<T>().wide() + 8.0) } else { z })
    }

    /// A dominant Hermitian matrix with a positive diagonal, which is therefore positive definite.
    fn hermitian<T: Number>(&mut self, n: usize, density: f64) -> Host {
        let a = self.dominant::<T>(n, density);
        let mirror = a.h();
        a.map(|i, j, z| {
            if i == j {
                z.map(|z| z.re.into())
            } else if j < i {
                z
            } else {
                mirror.get(i, j)
            }
        })
    }

    /// Checks that `solve` gives the `x` of `a * x = alpha * b`.
    #[track_caller]
    fn check_solve<T: Number>(
        &mut self,
        a: &Host,
        alpha: T,
        solve: impl FnOnce(&HipSlice<T>, &mut HipSlice<T>) -> Result<()>,
    ) {
        let b = self.random::<T>(a.rows, 1, 1.0);
        let mut x = self.upload_vector(&b.scaled(f64::NAN));
        solve(&self.upload_vector(&b), &mut x).unwrap();
        // `assert_near` wants each element within `T::TOLERANCE`·(1 + |expected|). One that is not stored counts as
        // zero, and a NaN fails.
        a.times(&self.download_vector(&x)).assert_near::<T>(&b.scaled(alpha));
    }

    /// Checks the plain and transposed solves with one triangle of `host`, before and after its values change.
    pub fn check_triangle<T: Number, I: IndexType>(&mut self, host: &Host, fill: Fill, diagonal: Diagonal) {
        let mut solver = self.sparse.triangular(self.csr::<T, I>(host), fill, diagonal).unwrap();
        let alpha = self.number::<T>();
        let a = triangle(host, fill, diagonal);
        self.check_solve(&a, alpha, |b, x| solver.solve(alpha, b, x));
        self.check_solve(&a.h(), alpha, |b, x| solver.solve_h(alpha, b, x));

        // The factor is arbitrary. It changes every value, and rounds none.
        let host = host.scaled(-0.5);
        solver.set_values(&self.csr::<T, I>(&host).values()).unwrap();
        let a = triangle(&host, fill, diagonal);
        self.check_solve(&a, alpha, |b, x| solver.solve(alpha, b, x));
        self.check_solve(&a.t(), alpha, |b, x| solver.solve_t(alpha, b, x));
        assert_eq!(self.arrays(&solver.into_matrix()), host.csr());
    }

    /// Checks the factors and a solve, for `host` and again after refactoring with twice its values.
    pub fn check_ilu0<T: Number>(&mut self, host: &Host) {
        let mut ilu0 = self.sparse.ilu0(&self.csr::<T, i32>(host)).unwrap();
        for (host, is_refactored) in [(host.clone(), false), (host.scaled(2.0), true)] {
            if is_refactored {
                ilu0.refactor(&self.csr::<T, i32>(&host).values()).unwrap();
            }
            let factors = self.download(ilu0.factors());
            let lower = triangle(&factors, Fill::Lower, Diagonal::Unit);
            let upper = triangle(&factors, Fill::Upper, Diagonal::NonUnit);
            let product = lower.times(&upper);
            // `onto(1.0, 0.0, other)` keeps only the elements that `other` stores.
            product.onto(1.0, 0.0, &host).assert_near::<T>(&host);
            self.check_solve(&product, T::real(1.0), |b, x| ilu0.solve(b, x));
        }
    }

    /// Like [`Self::check_ilu0`]. Reads only the lower triangle of `host`, whose diagonal must be real.
    pub fn check_ic0<T: Number>(&mut self, host: &Host) {
        let mut ic0 = self.sparse.ic0(&self.csr::<T, i32>(host)).unwrap();
        for (host, is_refactored) in [(host.clone(), false), (host.scaled(2.0), true)] {
            if is_refactored {
                ic0.refactor(&self.csr::<T, i32>(&host).values()).unwrap();
            }
            let factor = self.download(ic0.factor());
            let lower = triangle(&host, Fill::Lower, Diagonal::NonUnit);
            // `.1` is the column indices: the factor must have the structure of the lower triangle.
            assert_eq!(self.arrays(ic0.factor()).1, lower.csr::<T, i32>().1);
            let product = factor.times(&factor.h());
            product.onto(1.0, 0.0, &lower).assert_near::<T>(&lower);
            self.check_solve(&product, T::real(1.0), |b, x| ic0.solve(b, x));
        }
    }
}

fn triangles_solve<T: Number, I: IndexType>(rig: &mut Rig) {
    let host = rig.dominant::<T>(9, 0.4);
    rig.check_triangle::<T, I>(&host, Fill::Lower, Diagonal::NonUnit);
    // A unit diagonal must work whether or not its entries are stored.
    let half_the_diagonal = host.map(|i, j, z| z.filter(|_| i != j || i % 2 == 0));
    rig.check_triangle::<T, I>(&half_the_diagonal, Fill::Upper, Diagonal::Unit);
}

fn ilu0_matches_where_entries_are_stored<T: Number>(rig: &mut Rig) {
    let host = rig.dominant::<T>(10, 0.4);
    rig.check_ilu0::<T>(&host);
}

fn ic0_matches_where_entries_are_stored<T: Number>(rig: &mut Rig) {
    let host = rig.hermitian::<T>(10, 0.4);
    rig.check_ic0::<T>(&host);
}

/// A diagonal, one entry below its first element, and a last row of `longest` entries that lacks its first column. The
/// values are arbitrary, with a diagonal large enough to keep every pivot positive.
fn arrow(longest: usize) -> Host {
    Host::new(longest + 1, longest + 1, |i, j| {
        if i == j {
            Some(4.0.into())
        } else if (i == longest && j > 0) || (i, j) == (1, 0) {
            Some(0.0625.into())
        } else {
            None
        }
    })
}

/// rocSPARSE's IC(0) sizes a hash table by the longest row. A row of exactly 32, 64, 128 or 256 entries fills it, and a
/// search may then never end, so redroc appends a longer row.
#[test]
fn rows_that_fill_a_hash_table_factorise() {
    let mut rig = Rig::new();
    for longest in [32, 64] {
        rig.check_ic0::<f64>(&arrow(longest));
        rig.check_ilu0::<f64>(&arrow(longest));
    }
}

/// Some releases of rocSPARSE refuse a longest row of 513 to 1024 entries, so redroc appends a longer row.
#[test]
fn a_row_of_more_than_512_entries_factorises() {
    let rig = Rig::new();
    let ic0 = rig.sparse.ic0(&rig.csr::<f32, i32>(&arrow(513))).unwrap();
    let factor = rig.download(ic0.factor());

    // Only the long row of L·Lᵀ is computed, and it is compared only where the matrix has entries.
    let last_row = |matrix: &Host| Host::new(1, 514, |_, j| matrix.get(513, j));
    let product = last_row(&factor).times(&factor.t());
    product.map(|_, j, z| z.filter(|_| j > 0)).assert_near::<f32>(&last_row(&arrow(513)));
}

/// Asserts that a call failed on the pivot of `row`, with `fault` in its message.
#[track_caller]
fn assert_pivot<R>(outcome: Result<R>, kind: ErrorKind, row: usize, fault: &str) {
    let error = assert_refused(outcome, &[&format!("row {row}"), fault]);
    assert_eq!((error.kind(), error.pivot()), (kind, Some(row)));
}

fn bad_pivots_name_their_row<T: Number>(rig: &mut Rig) {
    let Rig { sparse, stream, .. } = &*rig;
    // `corner` is the last diagonal element, if it is stored. A triangular solver's last pivot is `corner` itself.
    // Elimination subtracts 2·2/1, so ILU(0)'s is `corner` − 4, and IC(0) stores the square root of that.
    let host = |corner: Option<f64>| {
        let rows = [[Some(4.0), None, None], [None, Some(1.0), Some(2.0)], [None, Some(2.0), corner]];
        Host::new(3, 3, |i, j| rows[i][j].map(Into::into))
    };
    let matrix = |corner| -> Csr<T> { rig.csr(&host(corner)) };
    let lower = |corner| sparse.triangular(matrix(corner), Fill::Lower, Diagonal::NonUnit);
    assert_pivot(lower(None), ErrorKind::Singular, 2, "missing");
    assert_pivot(sparse.ilu0(&matrix(None)), ErrorKind::Singular, 2, "missing");
    assert_pivot(sparse.ic0(&matrix(None)), ErrorKind::NotPositiveDefinite, 2, "missing");
    assert_pivot(lower(Some(0.0)), ErrorKind::Singular, 2, "zero");
    assert_pivot(sparse.ilu0(&matrix(Some(4.0))), ErrorKind::Singular, 2, "zero");
    assert_pivot(sparse.ic0(&matrix(Some(3.0))), ErrorKind::NotPositiveDefinite, 2, "not positive");

    // A failed update must keep the old values. `last` reads the last of them.
    let good = matrix(Some(5.0));
    let better = matrix(Some(8.0));
    let mut solver = lower(Some(5.0)).unwrap();
    let mut ilu0 = sparse.ilu0(&good).unwrap();
    let mut ic0 = sparse.ic0(&good).unwrap();
    // `.2` is the array of values. The last value is `corner` in the solver, `corner` − 4 in ILU(0), and the square
    // root of that in IC(0).
    let last = |a: &Csr<T>| *rig.arrays(a).2.last().unwrap();
    // A zero for each of the matrix's five entries.
    let zeros = stream.alloc_zeros::<T>(5).unwrap();
    assert_pivot(solver.set_values(&zeros), ErrorKind::Singular, 0, "zero");
    assert_pivot(ilu0.refactor(&zeros), ErrorKind::Singular, 0, "zero");
    assert_pivot(ic0.refactor(&matrix(Some(4.0)).values()), ErrorKind::NotPositiveDefinite, 2, "zero");
    assert_eq!([solver.matrix(), ilu0.factors(), ic0.factor()].map(last), [5.0, 1.0, 1.0].map(T::real));

    // A failure is not remembered.
    solver.set_values(&better.values()).unwrap();
    ilu0.refactor(&better.values()).unwrap();
    ic0.refactor(&better.values()).unwrap();
    assert_eq!([solver.matrix(), ilu0.factors(), ic0.factor()].map(last), [8.0, 4.0, 2.0].map(T::real));
}
