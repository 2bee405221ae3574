//! Runs every rocSPARSE routine on every kind of awkward [`Data`], such as an extreme scale or a NaN in one operand.
//! The reference is [`Exact`] matrices: `f64` values on the host that carry a bound on rounding error through each
//! operation.
//!
//! A NaN or an infinity in an operand must reach the results that depend on it through stored entries, and no others.
//!
//! Each [`Routine`] takes its operands from a [`Case`], and gives its sparse ones the structure of [`is_stored`]. The
//! quick tests use orders 9 and 33, which are below and just above a wave of 32 threads, and the slow ones `ORDERS`,
//! which are on both sides of 32, 64 and 128.

use num_complex::{Complex32, Complex64 as Z};
use rand::Rng;
use redroc::hip::HipSlice;
use redroc::matrix::Order;
use redroc::sparse::format::{Format, Unblocked};
use redroc::sparse::{Csr, Diagonal, Fill, Ic0, Ilu0, Operand, SparseMatrix};
use redroc::{ErrorKind, Result};
use redroc_tests::assert_refused;
use redroc_tests::awkward::ORDERS;

use crate::common::exact::Exact;
use crate::common::findings::{Findings, format_of};
use crate::common::number::Wide;
use crate::common::operands::{Data, Operands, Role};
use crate::host::{Host, Number};
use crate::rig::{Dense, Rig, since_rocm_6};

/// The columns of a dense operand. The number is arbitrary.
const COLUMNS: usize = 5;

/// One run of a routine: the kind of data, and the size of the matrices.
struct Case<'a> {
    rig: &'a mut Rig,
    /// Makes the α, β and matrices of α·first·second + β·output for this kind of data.
    operands: Operands,
    /// The order of the square sparse matrices.
    n: usize,
}

/// A name for failures, and the function that runs and checks one case.
type Routine = (&'static str, fn(&mut Case));

/// Whether a matrix of order `n` stores an entry. The pattern is symmetric, with a diagonal and a full first row.
///
/// The other entries are an arbitrary pattern that joins the first half of the rows to the second. So a solve has only
/// three levels of rows that depend on each other: row 0, the rest of its half, and the other half. rocSPARSE's waves
/// spin while they wait for an earlier level, which is slow on an emulated GPU.
fn is_stored(n: usize, i: usize, j: usize) -> bool {
    let joins_halves = (i < n / 2) != (j < n / 2);
    i == j || i == 0 || j == 0 || (joins_halves && (i.abs_diff(j) == 1 || (i + j).is_multiple_of(3)))
}

/// Zeroes the elements outside the pattern of [`is_stored`].
fn sparsified(matrix: &Exact) -> Exact {
    matrix.map(|i, j, value| if is_stored(matrix.rows, i, j) { value } else { Z::ZERO })
}

/// The matrix with only the pattern of [`is_stored`] stored.
fn sparse_host(matrix: &Exact) -> Host {
    Host::new(matrix.rows, matrix.cols, |i, j| is_stored(matrix.rows, i, j).then(|| matrix.at(i, j)))
}

/// The matrix with every element stored.
fn dense_host(matrix: &Exact) -> Host {
    Host::new(matrix.rows, matrix.cols, |i, j| Some(matrix.at(i, j)))
}

/// A downloaded matrix, as an input to further arithmetic.
fn exact(host: &Host) -> Exact {
    Exact::new(host.rows, host.cols, |i, j| host.at(i, j))
}

/// Every row and column, in row-major order.
fn cells(rows: usize, cols: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows * cols).map(move |at| (at / cols, at % cols))
}

/// Checks the elements that `got` stores. `expected` has counted the n operations that round on the way to each, and
/// allows an error of about 2·n·ε times the sum of its terms' magnitudes, where ε is the type's machine epsilon. Where
/// the expected value is not finite, the result must not be either, and a real infinity must keep its sign. A value too
/// large for the type may overflow. In `expected`, a zero factor cancels even a NaN, which stands for an element that
/// is not read.
#[track_caller]
fn check<T: Number>(got: &Host, expected: &Exact) {
    let elements = cells(got.rows, got.cols).filter_map(|(i, j)| Some((i, j, T::narrow(got.get(i, j)?))));
    expected.assert_admits(elements, format_of::<T>());
}

impl Case<'_> {
    /// Row-major or column-major, at random.
    fn order(&mut self) -> Order {
        if self.rig.rng.random() { Order::RowMajor } else { Order::ColMajor }
    }

    /// Uploads a dense matrix in a random order.
    fn dense<T: Number>(&mut self, matrix: &Exact) -> Dense<T> {
        let order = self.order();
        self.rig.dense(&dense_host(matrix), order)
    }

    /// Uploads a matrix of one column.
    fn vector<T: Number>(&self, column: &Exact) -> HipSlice<T> {
        self.rig.upload_vector(&dense_host(column))
    }

    /// Checks `spmv` and `spmm`, the products with a vector and with a dense matrix, for a `matrix` whose elements are
    /// those of `a`. ROCm 5 has no `spmm` for a blocked one, and must refuse it.
    fn products<F: Format, T: Number>(&mut self, matrix: Operand<F, T, i32>, a: &Exact, is_blocked: bool) {
        let alpha: T = self.operands.alpha();
        let beta: T = self.operands.beta();
        let x = self.operands.second::<T>(a.cols, 1);
        let y = self.operands.output::<T>(a.rows, 1);
        let mut device_y = self.vector::<T>(&y);
        self.rig.sparse.spmv(alpha, matrix, &self.vector::<T>(&x), beta, &mut device_y).unwrap();
        check::<T>(&self.rig.download_vector(&device_y), &a.product(&x).times(alpha).plus(&y.times(beta)));

        let b = self.operands.second::<T>(a.cols, COLUMNS);
        let c = self.operands.output::<T>(a.rows, COLUMNS);
        let device_b = self.dense::<T>(&b);
        let mut device_c = self.dense::<T>(&c);
        let outcome = self.rig.sparse.spmm(alpha, matrix, device_b.matrix(), beta, device_c.matrix_mut());
        if !is_blocked {
            outcome.unwrap();
        } else if since_rocm_6(outcome).is_none() {
            return;
        }
        check::<T>(&device_c.download(), &a.product(&b).times(alpha).plus(&c.times(beta)));
    }

    /// Checks a solver. `solve` is given b and an x full of NaN, and `expected` computes x from b on the host.
    #[track_caller]
    fn solves<T: Number>(
        &mut self,
        expected: impl FnOnce(&Exact) -> Exact,
        solve: impl FnOnce(&HipSlice<T>, &mut HipSlice<T>) -> Result<()>,
    ) {
        let b = self.operands.output::<T>(self.n, 1);
        let mut x = self.vector::<T>(&b.map(|_, _, _| f64::NAN.into()));
        solve(&self.vector(&b), &mut x).unwrap();
        check::<T>(&self.rig.download_vector(&x), &expected(&b));
    }
}

/// Checks products in the format of `upload`, and then with the transpose or the conjugate transpose.
fn unblocked_products<F: Unblocked, T: Number>(case: &mut Case, upload: fn(&Rig, &Host) -> SparseMatrix<F, T, i32>) {
    let a = sparsified(&case.operands.first::<T>(case.n, case.n));
    let matrix = upload(case.rig, &sparse_host(&a));
    let is_blocked = false;
    case.products((&matrix).into(), &a, is_blocked);
    if case.rig.rng.random() {
        case.products(matrix.t(), &a.t(), is_blocked);
    } else {
        case.products(matrix.h(), &a.h(), is_blocked);
    }
}

/// Checks the products of a CSR matrix after `analyse`.
fn analysed_products<T: Number>(case: &mut Case) {
    let a = sparsified(&case.operands.first::<T>(case.n, case.n));
    let mut matrix = case.rig.csr::<T, i32>(&sparse_host(&a));
    case.rig.sparse.analyse(&mut matrix).unwrap();
    let is_blocked = false;
    case.products((&matrix).into(), &a, is_blocked);
}

/// Checks BSR products with a random size of block. The blocks follow the pattern of [`is_stored`].
fn blocked_products<T: Number>(case: &mut Case) {
    // rocSPARSE picks its kernel by the size of block: these are the small sizes, and ones just past 8 and 16.
    let size = [1, 2, 3, 4, 5, 8, 9, 17][case.rig.rng.random_range(0..8)];
    let n = case.n.next_multiple_of(size);
    let is_kept = |i: usize, j: usize| is_stored(n / size, i / size, j / size);
    let a = case.operands.first::<T>(n, n).map(|i, j, value| if is_kept(i, j) { value } else { Z::ZERO });
    let order = case.order();
    let matrix = case.rig.bsr::<T, i32>(&Host::new(n, n, |i, j| is_kept(i, j).then(|| a.at(i, j))), size, order);
    let is_blocked = true;
    case.products((&matrix).into(), &a, is_blocked);
}

/// Checks a product of two sparse matrices, at every element, so that a missing entry shows.
fn spgemm<T: Number>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    let a = sparsified(&case.operands.first::<T>(case.n, case.n));
    let b = sparsified(&case.operands.second::<T>(case.n, case.n));
    let [device_a, device_b] = [&a, &b].map(|matrix| case.rig.csr::<T, i32>(&sparse_host(matrix)));
    let product = case.rig.download(&case.rig.sparse.spgemm(alpha, &device_a, &device_b).unwrap());
    check::<T>(&dense_host(&exact(&product)), &a.product(&b).times(alpha));
}

/// Checks a dense product that is sampled at the entries of a sparse matrix in the format of `upload`.
fn sddmm<F: Unblocked, T: Number>(case: &mut Case, upload: fn(&Rig, &Host) -> SparseMatrix<F, T, i32>) {
    let alpha: T = case.operands.alpha();
    let beta: T = case.operands.beta();
    // The terms in each sum: a few, or more than a wave of 32 threads.
    let inner = [3, 9, 40][case.rig.rng.random_range(0..3)];
    let a = case.operands.first::<T>(case.n, inner);
    let b = case.operands.second::<T>(inner, case.n);
    let c = case.operands.output::<T>(case.n, case.n);
    let device_a = case.dense::<T>(&a);
    let device_b = case.dense::<T>(&b);
    let mut device_c = upload(case.rig, &sparse_host(&c));
    case.rig.sparse.sddmm(alpha, device_a.matrix(), device_b.matrix(), beta, &mut device_c).unwrap();
    let mut result = case.dense::<T>(&c);
    case.rig.sparse.to_dense(&device_c, result.matrix_mut()).unwrap();
    check::<T>(&sparse_host(&exact(&result.download())), &a.product(&b).times(alpha).plus(&c.times(beta)));
}

/// Values pass through every conversion bit for bit, and only zeros are dropped.
fn conversions<T: Number>(case: &mut Case) {
    let a = sparsified(&case.operands.first::<T>(case.n, case.n));
    let source = case.dense::<T>(&a);
    let mut target = case.dense::<T>(&a.map(|_, _, _| f64::NAN.into()));
    let sparse = &case.rig.sparse;
    let csr: Csr<T> = sparse.dense_to_csr(source.matrix()).unwrap();
    assert_eq!(csr.nnz(), cells(a.rows, a.cols).filter(|&(i, j)| a.at(i, j) != Z::ZERO).count());
    let round_trip = || {
        let coo = sparse.to_coo(&sparse.to_csc(&csr)?)?;
        let transposed = sparse.transpose(&coo)?;
        // The largest size up to 4 that divides the matrix.
        let block_size = (1..5).rfind(|size| a.rows.is_multiple_of(*size)).unwrap();
        let bsr = sparse.to_bsr(&transposed, block_size, Order::RowMajor)?;
        sparse.transpose(&sparse.to_csr(&bsr)?)
    };
    let converted = since_rocm_6(round_trip());
    sparse.to_dense(converted.as_ref().unwrap_or(&csr), target.matrix_mut()).unwrap();
    let got = target.download();
    for (i, j) in cells(a.rows, a.cols) {
        // A conversion only moves values, so each must come back exactly, and a NaN as a NaN.
        let same = got.at(i, j) == a.at(i, j) || (got.at(i, j).is_nan() && a.at(i, j).is_nan());
        assert!(same, "({i}, {j}) is {:e}, not {:e}", got.at(i, j), a.at(i, j));
    }
}

/// The result, or `None` after the error that is due for a matrix of zeros, or of NaNs as in [`Data::ZeroAlpha`].
#[track_caller]
fn unless_refused<R>(result: Result<R>, data: Data, for_zeros: ErrorKind) -> Option<R> {
    let kind = match data {
        Data::Zero => for_zeros,
        Data::ZeroAlpha => ErrorKind::InvalidArgument,
        _ => return Some(result.unwrap()),
    };
    let error = assert_refused(result, &["the pivot of row 0"]);
    assert_eq!(error.kind(), kind, "{error}");
    None
}

/// Checks the three solves with a random triangle, whose diagonal is sometimes implied.
fn triangular<T: Number>(case: &mut Case) {
    let alpha: T = case.operands.alpha();
    // `dominant` shrinks the elements off the diagonal.
    let whole = sparsified(&case.operands.first::<T>(case.n, case.n)).dominant();
    let fill = if case.rig.rng.random() { Fill::Lower } else { Fill::Upper };
    // Implied ones suit only a matrix whose other elements are of about 1. The scale with index 2 is one.
    let is_unit = matches!(case.operands.data, Data::Scaled(2) | Data::NotFinite(..)) && case.rig.rng.random();
    // `band(below, above)` keeps that many diagonals on each side.
    let triangle = if fill == Fill::Lower { whole.band(case.n, 0) } else { whole.band(0, case.n) };
    let a = triangle.map(|i, j, value| if is_unit && i == j { Z::ONE } else { value });

    // What must not be read is NaN.
    let is_read = |i: usize, j: usize| if i == j { !is_unit } else { (i > j) == (fill == Fill::Lower) };
    let poisoned = a.map(|i, j, value| if is_read(i, j) { value } else { f64::NAN.into() });
    let stored = case.rig.csr::<T, i32>(&sparse_host(&poisoned));
    let outcome = case.rig.sparse.triangular(stored, fill, if is_unit { Diagonal::Unit } else { Diagonal::NonUnit });
    let Some(solver) = unless_refused(outcome, case.operands.data, ErrorKind::Singular) else { return };
    case.solves(|b| a.solve(b).times(alpha), |b, x| solver.solve(alpha, b, x));
    case.solves(|b| a.t().solve(b).times(alpha), |b, x| solver.solve_t(alpha, b, x));
    case.solves(|b| a.h().solve(b).times(alpha), |b, x| solver.solve_h(alpha, b, x));
}

/// Checks that the factors multiply back to `a` where that has entries, and that `solve` undoes them.
#[track_caller]
fn check_factors<T: Number>(
    case: &mut Case,
    a: &Exact,
    [lower, upper]: [Exact; 2],
    solve: impl FnOnce(&HipSlice<T>, &mut HipSlice<T>) -> Result<()>,
) {
    check::<T>(&sparse_host(a), &lower.product(&upper));
    case.solves(|b| upper.solve(&lower.solve(b)), solve);
}

/// Whether the matrix has a value that is not finite. If so, asserts that the pivot it reaches was refused.
fn was_refused_as_not_finite<R>(result: &Result<R>, data: Data) -> bool {
    let has_non_finite = matches!(data, Data::NotFinite(Role::First, _));
    if has_non_finite {
        assert_refused(result.as_ref(), &["the pivot of row"]);
    }
    has_non_finite
}

/// Checks an incomplete LU factorisation, or the error that the data calls for.
fn ilu0<T: Number>(case: &mut Case) {
    let a = sparsified(&case.operands.first::<T>(case.n, case.n)).dominant();
    let outcome = case.rig.sparse.ilu0(&case.rig.csr::<T, i32>(&sparse_host(&a)));
    if was_refused_as_not_finite(&outcome, case.operands.data) {
        return;
    }
    let Some(ilu0) = unless_refused(outcome, case.operands.data, ErrorKind::Singular) else { return };
    check_ilu0(case, &a, &ilu0);
}

/// Splits the factors, which share one matrix with L's diagonal of ones implied, and checks them against `a`.
fn check_ilu0<T: Number>(case: &mut Case, a: &Exact, ilu0: &Ilu0<T>) {
    let both = exact(&case.rig.download(ilu0.factors()));
    let lower = both.band(case.n, 0).map(|i, j, value| if i == j { Z::ONE } else { value });
    check_factors(case, a, [lower, both.band(0, case.n)], |b, x| ilu0.solve(b, x));
}

/// Checks an incomplete Cholesky factorisation, or the error that the data calls for.
fn ic0<T: Number>(case: &mut Case) {
    // Mirroring the lower triangle of a graded matrix keeps it dominant.
    let hermitian = sparsified(&case.operands.first::<T>(case.n, case.n)).dominant().hermitian();
    // A dominant Hermitian matrix with a positive diagonal is positive definite.
    let a = hermitian.map(|i, j, value| if i == j { value.re.abs().into() } else { value });
    // The upper triangle must not be read.
    let stored = a.map(|i, j, value| if i < j { f64::NAN.into() } else { value });
    let outcome = case.rig.sparse.ic0(&case.rig.csr::<T, i32>(&sparse_host(&stored)));
    if was_refused_as_not_finite(&outcome, case.operands.data) || case.operands.data == Data::ZeroAlpha {
        return assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotPositiveDefinite);
    }
    let Some(ic0) = unless_refused(outcome, case.operands.data, ErrorKind::NotPositiveDefinite) else { return };
    check_ic0(case, &a, &ic0);
}

/// Checks the factor and its conjugate transpose against `a`.
fn check_ic0<T: Number>(case: &mut Case, a: &Exact, ic0: &Ic0<T>) {
    let lower = exact(&case.rig.download(ic0.factor()));
    check_factors(case, a, [lower.clone(), lower.h()], |b, x| ic0.solve(b, x));
}

/// The routines that do not solve.
fn products<T: Number>() -> [Routine; 10] {
    [
        ("CSR products", |case| unblocked_products::<_, T>(case, Rig::csr)),
        ("CSC products", |case| unblocked_products::<_, T>(case, Rig::csc)),
        ("COO products", |case| unblocked_products::<_, T>(case, Rig::coo)),
        ("analysed products", analysed_products::<T>),
        ("BSR products", blocked_products::<T>),
        ("spgemm", spgemm::<T>),
        ("CSR sddmm", |case| sddmm::<_, T>(case, Rig::csr)),
        ("CSC sddmm", |case| sddmm::<_, T>(case, Rig::csc)),
        ("COO sddmm", |case| sddmm::<_, T>(case, Rig::coo)),
        ("conversions", conversions::<T>),
    ]
}

/// The routines that solve.
fn solvers<T: Number>() -> [Routine; 3] {
    [("triangular", triangular::<T>), ("ilu0", ilu0::<T>), ("ic0", ic0::<T>)]
}

/// Runs each routine on each kind of data. The cases take their matrices' sizes from `orders` in rotation.
fn sweep<T: Number>(routines: &[Routine], kinds: &[Data], orders: &[usize]) {
    let mut rig = Rig::new();
    let mut findings = Findings::default();
    for (routine_index, (name, routine)) in routines.iter().enumerate() {
        for (data_index, &data) in kinds.iter().enumerate() {
            let n = orders[(routine_index + data_index) % orders.len()];
            let mut case = Case { rig: &mut rig, operands: Operands::new(data, format_of::<T>()), n };
            // A case that panics is recorded, and fails the test when `findings` is dropped.
            findings.case(format!("{name} {} {data:?} {n}", std::any::type_name::<T>()), || routine(&mut case));
        }
    }
}

/// Runs the products at these sizes, and the solvers, which are slow on the emulator, at one small size.
fn sweep_every_kind<T: Number>(product_orders: &[usize]) {
    // Unlike BLAS, rocSPARSE multiplies by a zero α.
    let kinds = Vec::from_iter(Data::all().into_iter().filter(|data| *data != Data::ZeroAlpha));
    sweep::<T>(&products::<T>(), &kinds, product_orders);
    sweep::<T>(&solvers::<T>(), &Data::all(), &[5]);
}

/// redroc divides a complex matrix by a power of two to keep its pivots in the range that rocSPARSE can divide by. New
/// values may be at any scale, whatever that of the old ones. A failure keeps the old ones.
#[test]
fn complex_solvers_follow_their_values_across_the_range() {
    let rig = &mut Rig::new();
    let format = format_of::<Complex32>();
    let case = &mut Case { rig, operands: Operands::new(Data::Scaled(2), format), n: 4 };
    let hermitian = sparsified(&case.operands.first::<Complex32>(4, 4)).dominant().hermitian();
    let moderate = hermitian.map(|i, j, value| if i == j { value.re.abs().into() } else { value });
    let upload = |case: &Case, a: &Exact| case.rig.csr::<Complex32, i32>(&sparse_host(a));
    let mut triangular = case.rig.sparse.triangular(upload(case, &moderate), Fill::Lower, Diagonal::NonUnit).unwrap();
    let mut ilu0 = case.rig.sparse.ilu0(&upload(case, &moderate)).unwrap();
    let mut ic0 = case.rig.sparse.ic0(&upload(case, &moderate)).unwrap();
    // A diagonal that alternates between the smallest scale (0) and the largest (4), which no one power of two can fit.
    let both_extremes = moderate.map(|i, j, value| if i == j { value * format.scales()[4 * (i % 2)] } else { Z::ZERO });
    let too_wide = upload(case, &both_extremes);

    // Near the top of the range, just above the smallest normal number, and back to 1.
    for scale in [format.scales()[4], 2f64.powi(-125), 1.0] {
        let a = moderate.map(|_, _, value| Complex32::narrow(value * scale).wide());
        let device_a = upload(case, &a);
        triangular.set_values(&device_a.values()).unwrap();
        ilu0.refactor(&device_a.values()).unwrap();
        ic0.refactor(&device_a.values()).unwrap();
        let values = too_wide.values();
        for result in [triangular.set_values(&values), ilu0.refactor(&values), ic0.refactor(&values)] {
            assert_eq!(assert_refused(result, &["too far in size"]).kind(), ErrorKind::InvalidArgument);
        }

        let lower = a.band(4, 0);
        case.solves(|b| lower.solve(b), |b, x| triangular.solve(Complex32::ONE, b, x));
        case.solves(|b| lower.h().solve(b), |b, x| triangular.solve_h(Complex32::ONE, b, x));
        check_ilu0(case, &a, &ilu0);
        check_ic0(case, &a, &ic0);
    }

    // α is divided by the matrix's scale too, and 1e-20, an arbitrary small value, then underflows.
    triangular.set_values(&upload(case, &moderate.times(format.scales()[4])).values()).unwrap();
    let b = case.vector::<Complex32>(&Exact::new(4, 1, |_, _| Z::ONE));
    let mut x = case.rig.stream.clone_dtod(&b).unwrap();
    assert_refused(triangular.solve(Complex32::from(1e-20), &b, &mut x), &["`alpha`", "scale `b` instead"]);
}

#[test]
fn pivots_that_are_infinite_or_overflow_are_refused() {
    let rig = &mut Rig::new();
    let upload = |elements: [[f64; 2]; 2]| rig.csr::<f32, i32>(&Host::new(2, 2, |i, j| Some(elements[i][j].into())));
    let infinite = [[1.0, 0.0], [0.0, f64::INFINITY]];
    for result in [
        rig.sparse.triangular(upload(infinite), Fill::Upper, Diagonal::NonUnit).map(drop),
        rig.sparse.ic0(&upload(infinite)).map(drop),
        rig.sparse.ilu0(&upload(infinite)).map(drop),
        // Every element is finite, but elimination makes the second pivot 6e38.
        rig.sparse.ilu0(&upload([[3e38, 3e38], [-3e38, 3e38]])).map(drop),
    ] {
        assert_eq!(assert_refused(result, &["the pivot of row 1 is not finite"]).kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn awkward_data_in_f64() {
    sweep_every_kind::<f64>(&[9, 33]);
}

#[test]
fn awkward_data_in_complex32() {
    sweep_every_kind::<Complex32>(&[33, 9]);
}

#[test]
#[ignore = "slow: every type, at orders around each wave size"]
fn whole_sweep_of_every_kind() {
    sweep_every_kind::<f32>(&ORDERS);
    sweep_every_kind::<f64>(&ORDERS);
    sweep_every_kind::<Complex32>(&ORDERS);
    sweep_every_kind::<Z>(&ORDERS);
}

#[test]
#[ignore = "slow: a solve's waves spin while they wait for each other"]
fn whole_sweep_of_larger_solves() {
    let kinds = [Data::Scaled(0), Data::Scaled(4), Data::NotFinite(Role::Output, f64::NAN)];
    sweep::<f32>(&solvers::<f32>(), &kinds, &ORDERS[..3]);
    sweep::<Complex32>(&solvers::<Complex32>(), &kinds, &ORDERS[3..6]);
    sweep::<Z>(&solvers::<Z>(), &kinds, &ORDERS[6..]);
}
