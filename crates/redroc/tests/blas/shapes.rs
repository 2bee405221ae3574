//! Tests the BLAS routines with sizes that do not fit their buffers or each other.
//!
//! The first test checks the texts of refusals. The others call each routine with random sizes, some of them wrong. No
//! values are compared: the judge is the emulated GPU, which faults at any access outside an allocation. The right
//! sizes are 0, 1 or arbitrary small numbers, and the scalars and the numbers of rounds are arbitrary.

use rand::Rng;
use redroc::blas::*;
use redroc::hip::{HipSlice, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::{ErrorKind, Result};
use redroc_tests::{assert_refused, isolated};

use crate::host::{FILLS, STORAGE_ORDERS};
use crate::rig::{Rig, Storage};

#[test]
fn refusals_name_the_call_and_the_argument() {
    let Rig { blas, stream, .. } = &Rig::new();
    let x = stream.alloc_zeros::<f32>(6).unwrap();
    let mut y = stream.alloc_zeros::<f32>(4).unwrap();
    let wide = Matrix::new(&x, Layout::col_major(2, 3)).unwrap();
    let square = Layout::col_major(2, 2);
    // A vector takes a length and an increment, and spans (length − 1)·|increment| + 1 elements.
    assert_refused(Vector::new(&x, 3, -3), &["holds 6", "increment -3", "needs 7"]);
    assert_refused(Vector::new(&x, 3, 0), &["increment", "zero"]);
    // A packed triangle of order n has n(n + 1)/2 elements.
    assert_refused(Triangle::packed(&x, 4, Fill::Upper, Order::ColMajor), &["holds 6", "needs 10"]);
    assert_refused(wide.triangle(Fill::Lower), &["square", "2×3"]);
    let band = Band { rows: 2, cols: 2, below: 1, above: 1, order: Order::ColMajor, ld: 3 };
    // Each column stores `below + above + 1` elements, and starts `ld` after the one before.
    assert_refused(Banded::new(&x, Band { ld: 2, ..band }), &["at least 3"]);
    assert_refused(Banded::new(&x, Band { ld: 4, ..band }), &["holds 6", "needs 7"]);
    assert_refused(Banded::new(&x, band).unwrap().triangle(), &["`below` or `above`"]);

    assert_refused(blas.axpy(1.0, &x, &mut y), &["axpy: `y` has 4", "6"]);
    assert_refused(blas.nrm2_into(&x, &mut y), &["nrm2_into: `result`", "not 4"]);
    let mut c = MatrixMut::new(&mut y, square).unwrap();
    assert_refused(blas.gemm(1.0, wide, wide, 0.0, c.reborrow()), &["gemm: `b` is 2×3", "3×2"]);
    // Two matrices, at a stride of 1.
    let batch = Matrix::new(&x, square.batched(2, 1)).unwrap();
    assert_refused(blas.gemm(1.0, batch, batch, 0.0, c.reborrow()), &["gemm: `a` is a batch of 2"]);
    assert_refused(blas.geam(1.0, batch, 1.0, batch, c.reborrow()), &["geam: `a` must be one matrix"]);
    let huge = Matrix::new(&x, Layout::col_major(0, 1 << 32)).unwrap();
    assert_refused(blas.gemm(1.0, huge, huge.t(), 0.0, c.reborrow()), &["gemm: `a` is too large"]);
    let b = Matrix::new(&x, square).unwrap();
    let packed = Triangle::packed(&x, 2, Fill::Upper, Order::ColMajor).unwrap();
    assert_refused(blas.symm(Side::Left, 1.0, packed, b, 0.0, c.reborrow()), &["symm: `a`", "full storage"]);
    let a = b.triangle(Fill::Upper).unwrap();
    assert_refused(blas.symm(Side::Left, 1.0, a, b.t(), 0.0, c.reborrow()), &["symm: `b`", "same order"]);
    assert_refused(blas.syr2k(1.0, b, b.t(), 0.0, c.triangle(Fill::Upper).unwrap()), &["syr2k: `b`", "same order"]);
}

/// Makes operands that are mostly right, and now and then off by one or enormous.
struct Arbitrary<'a> {
    rig: &'a mut Rig,
}

impl Arbitrary<'_> {
    /// Usually `right`. Once in sixteen calls it is off by one, or at a limit of an integer type.
    fn near(&mut self, right: usize) -> usize {
        match self.rig.rng.random_range(0..48) {
            0 => right.wrapping_sub(1),
            1 => right.wrapping_add(1),
            // `1 << 32 | right` would look right if it were cut to 32 bits.
            2 => self.rig.pick(&[0, i32::MAX as usize, 1 << 31, (1 << 32) | right, 1 << 63, usize::MAX]),
            _ => right,
        }
    }

    /// A buffer of ones, usually of `needed` elements and never more than one longer.
    fn buffer(&mut self, needed: usize) -> HipSlice<f32> {
        let len = self.near(needed).min(needed + 1);
        self.rig.stream.clone_htod(&vec![1.0; len]).unwrap()
    }

    /// A buffer, a length and an increment for a vector of about `n` elements.
    fn vector(&mut self, n: usize) -> (HipSlice<f32>, usize, isize) {
        let step = self.rig.pick(&[1, 3]);
        let sign = self.rig.pick(&[1, -1]);
        // The buffer ends at the last element: (n − 1)·step + 1 elements, or none.
        let buffer = self.buffer((n * step).saturating_sub(step - 1));
        let len = self.near(n);
        let inc = (self.near(step) as isize).wrapping_mul(sign);
        (buffer, len, inc)
    }

    /// A buffer and a layout for `batch` matrices of about this size.
    fn matrix(&mut self, rows: usize, cols: usize, order: Order, batch: usize) -> (HipSlice<f32>, Layout) {
        // A run is a column or a row, whichever is contiguous.
        let (run, runs) = if order == Order::ColMajor { (rows, cols) } else { (cols, rows) };
        let ld = run + self.rig.pick(&[0, 2]);
        let extent = if run * runs == 0 { 0 } else { (runs - 1) * ld + run };
        // A row-major layout is built as its column-major transpose, and is transposed back at the end.
        let layout = Layout::col_major(self.near(run), self.near(runs)).with_ld(self.near(ld));
        let layout = layout.batched(self.near(batch), self.near(extent));
        (self.buffer(extent * batch), if order == Order::ColMajor { layout } else { layout.t() })
    }

    fn band(&mut self, rows: usize, cols: usize, below: usize, above: usize) -> (HipSlice<f32>, Band) {
        let order = self.rig.pick(&STORAGE_ORDERS);
        let ld = below + above + 1;
        let buffer = self.buffer(ld * if order == Order::ColMajor { cols } else { rows });
        let [rows, cols, below, above, ld] = [rows, cols, below, above, ld].map(|size| self.near(size));
        (buffer, Band { rows, cols, below, above, order, ld })
    }

    /// Calls one of 20 routines of levels 1 and 2. The `match` at the end gives their numbers.
    fn level2(&mut self, routine: usize) -> Result<()> {
        let [m, n, k] = [(); 3].map(|()| self.rig.pick(&[0, 1, 2, 5, 9]));
        let fill = self.rig.pick(&FILLS);
        let order = self.rig.pick(&STORAGE_ORDERS);
        let storage = self.rig.pick(&[Storage::Full, Storage::Banded(k), Storage::Packed]);
        // Only `gemv`, `gbmv` and `ger` take a matrix that is not square.
        let m = if (9..12).contains(&routine) { m } else { n };

        let (mut x, x_len, incx) = self.vector(n);
        let (mut y, y_len, incy) = self.vector(m);
        let (mut full, layout) = self.matrix(m, n, order, 1);
        // Routine 10, `gbmv`, gets a diagonal above the main one. The others need a triangle, so they get none.
        let (banded, band) = self.band(m, n, k, usize::from(routine == 10));
        let mut packed = self.buffer(n * (n + 1) / 2);
        let size = self.near(n);
        let mut result = self.buffer(1);

        let x = VectorMut::new(&mut x, x_len, incx)?;
        let y = VectorMut::new(&mut y, y_len, incy)?;
        let blas = &self.rig.blas;
        let triangle = || match storage {
            Storage::Full => Matrix::new(&full, layout)?.triangle(fill),
            Storage::Banded(_) => Banded::new(&banded, band)?.triangle(),
            Storage::Packed => Triangle::packed(&packed, size, fill, order),
        };
        match routine {
            0 => blas.axpy(2.0, x.as_vector(), y),
            1 => blas.copy(x.as_vector(), y),
            2 => blas.swap(x, y),
            3 => blas.dot_into(x.as_vector(), y.as_vector(), &mut result),
            4 => blas.nrm2_into(x.as_vector(), &mut result),
            5 => blas.amax(x.as_vector()).map(drop),
            6 => blas.scal(2.0, x),
            7 => blas.rot(x, y, Rotation { c: 0.6, s: 0.8 }),
            8 => blas.rotm(x, y, ModifiedRotation([[2.0; 2]; 2])),
            9 => blas.gemv(2.0, Matrix::new(&full, layout)?, x.as_vector(), 2.0, y),
            10 => blas.gbmv(2.0, Banded::new(&banded, band)?, x.as_vector(), 2.0, y),
            11 => blas.ger(2.0, y.as_vector(), x.as_vector(), MatrixMut::new(&mut full, layout)?),
            12 => blas.symv(2.0, triangle()?, x.as_vector(), 2.0, y),
            13 => blas.hemv(2.0, triangle()?, x.as_vector(), 2.0, y),
            14 => blas.trmv(triangle()?, Diagonal::NonUnit, x),
            15 => blas.trsv(triangle()?, Diagonal::NonUnit, x),
            _ => {
                let a = match storage {
                    Storage::Full => MatrixMut::new(&mut full, layout)?.triangle(fill)?,
                    _ => TriangleMut::packed(&mut packed, size, fill, order)?,
                };
                match routine {
                    16 => blas.syr(2.0, x.as_vector(), a),
                    17 => blas.her(2.0, x.as_vector(), a),
                    18 => blas.syr2(2.0, x.as_vector(), y.as_vector(), a),
                    _ => blas.her2(2.0, x.as_vector(), y.as_vector(), a),
                }
            }
        }
    }

    /// Calls one of 9 routines of level 3. The `match` at the end gives their numbers.
    fn level3(&mut self, routine: usize) -> Result<()> {
        let [m, n, k] = [(); 3].map(|()| self.rig.pick(&[0, 1, 2, 5, 9]));
        let fill = self.rig.pick(&FILLS);
        let side = self.rig.pick(&[Side::Left, Side::Right]);
        let order = self.rig.pick(&STORAGE_ORDERS);
        let other = self.rig.pick(&STORAGE_ORDERS);
        let size = if side == Side::Left { m } else { n };
        // Only `gemm` takes batches.
        let batch = if routine == 0 { self.rig.pick(&[0, 1, 3]) } else { 1 };

        // The rows, columns and storage order of `a`, `b` and `c`.
        let shapes = match routine {
            // `gemm`.
            0 => [(m, k, other), (k, n, order), (m, n, order)],
            // `geam`.
            1 => [(m, n, other), (m, n, order), (m, n, order)],
            // `symm`, `trmm` and `trsm`, whose `a` is square.
            2..=4 => [(size, size, other), (m, n, order), (m, n, order)],
            // The rank-k updates, whose `c` is square.
            _ => [(n, k, other), (n, k, other), (n, n, order)],
        };
        let [(a, layout_a), (b, layout_b), (mut c, layout_c)] =
            shapes.map(|(rows, cols, order)| self.matrix(rows, cols, order, batch));
        let a = Matrix::new(&a, layout_a)?;
        let b = Matrix::new(&b, layout_b)?;
        let c = MatrixMut::new(&mut c, layout_c)?;

        let blas = &self.rig.blas;
        match routine {
            0 => blas.gemm(2.0, a, b, 2.0, c),
            1 => blas.geam(2.0, a, 2.0, b, c),
            2 => blas.symm(side, 2.0, a.triangle(fill)?, b, 2.0, c),
            3 => blas.trmm(side, 2.0, a.triangle(fill)?, Diagonal::NonUnit, b, c),
            4 => blas.trsm(side, 2.0, a.triangle(fill)?, Diagonal::NonUnit, c),
            5 => blas.syrk(2.0, a, 2.0, c.triangle(fill)?),
            6 => blas.herk(2.0, a, 2.0, c.triangle(fill)?),
            7 => blas.syr2k(2.0, a, b, 2.0, c.triangle(fill)?),
            _ => blas.her2k(2.0, a, b, 2.0, c.triangle(fill)?),
        }
    }

    /// Calls `gemm_ex`, with `scale` as both α and β.
    fn mixed<I: MixedInput<O>, O: Pod>(&mut self, scale: I::Compute) -> Result<()> {
        let [m, n, k] = [(); 3].map(|()| self.rig.pick(&[0, 1, 2, 5, 8]));
        let batch = self.rig.pick(&[1, 2]);
        let [(a, layout_a), (b, layout_b), (c, layout_c)] = [(m, k), (k, n), (m, n)].map(|(rows, cols)| {
            let order = self.rig.pick(&STORAGE_ORDERS);
            self.matrix(rows, cols, order, batch)
        });

        // Those buffers hold `f32`, so only their lengths are used.
        let Rig { blas, stream, .. } = &*self.rig;
        let a = stream.alloc_zeros::<I>(a.len()).unwrap();
        let b = stream.alloc_zeros::<I>(b.len()).unwrap();
        let mut c = stream.alloc_zeros(c.len())?;
        let a = Matrix::new(&a, layout_a)?;
        let b = Matrix::new(&b, layout_b)?;
        blas.gemm_ex(scale, a, b, scale, MatrixMut::<O>::new(&mut c, layout_c)?)
    }
}

/// Calls each routine `rounds` times. Each call must be refused before rocBLAS sees it, or run within its buffers,
/// which the `direct` allocator of this child process gives no slack.
///
/// So that both outcomes are tested, over a tenth of each routine's calls must run, and over a tenth of all be refused.
fn refused_or_in_bounds(routines: usize, rounds: usize, call: fn(&mut Arbitrary, usize) -> Result<()>) {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rig = Rig::new();
        let mut refused = 0;
        for routine in 0..routines {
            let before = refused;
            for round in 0..rounds {
                if let Err(error) = call(&mut Arbitrary { rig: &mut rig }, routine) {
                    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "routine {routine}, round {round}: {error}");
                    refused += 1;
                }
                rig.stream.synchronize().unwrap_or_else(|error| panic!("routine {routine}, round {round}: {error}"));
            }
            assert!(refused - before < rounds * 9 / 10, "routine {routine} hardly ran");
        }
        assert!(refused > routines * rounds / 10);
    });
}

#[test]
fn arbitrary_vector_shapes_are_refused_or_stay_in_bounds() {
    let routines = 20;
    let rounds = 30;
    refused_or_in_bounds(routines, rounds, |arbitrary, routine| arbitrary.level2(routine));
}

#[test]
fn arbitrary_matrix_shapes_are_refused_or_stay_in_bounds() {
    let routines = 9;
    let rounds = 50;
    refused_or_in_bounds(routines, rounds, |arbitrary, routine| arbitrary.level3(routine));
}

#[test]
fn arbitrary_mixed_precision_shapes_are_refused_or_stay_in_bounds() {
    let type_pairs = 3;
    let rounds = 50;
    refused_or_in_bounds(type_pairs, rounds, |arbitrary, routine| match routine {
        0 => arbitrary.mixed::<half::f16, half::f16>(2.0),
        1 => arbitrary.mixed::<half::bf16, f32>(2.0),
        _ => arbitrary.mixed::<i8, i32>(2),
    });
}
