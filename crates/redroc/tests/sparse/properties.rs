//! Tests rocSPARSE's safe API on seeded random shapes and structures.
//!
//! A valid matrix's arrays are spoilt, which must be refused, or scrambled, which must sort back to the original. The
//! other tests run the `check_` methods of the other modules on arbitrary shapes, with exact allocations so that a
//! stray access faults. Those methods draw their other operands, call a routine, and compare with dense loops on the
//! host: exactly for products and conversions, and within a tolerance for solves and factorisations. On ROCm 5, a call
//! that needs ROCm 6 passes by being refused.
//!
//! Sizes and numbers of rounds are arbitrary.

use rand::Rng;
use rand::seq::SliceRandom;
use redroc::matrix::Order;
use redroc::sparse::format::{self, Format};
use redroc::sparse::{Blocks, Diagonal, Fill, SparseMatrix};
use redroc::{ErrorKind, Result};
use redroc_tests::{assert_refused, isolated};

use crate::host::{Arrays, Host, ORDERS};
use crate::products::operands;
use crate::rig::Rig;

/// The variables of a child process whose buffers are neither cached nor rounded up.
const EXACT: &[(&str, &str)] = &[("REDROC_ALLOCATOR", "direct")];

/// A valid matrix's arrays, and what is needed to spoil them.
struct Case<F: Format> {
    shape: F::Shape,
    /// The outer array, the inner array and the values. The *outer* array has the offset at which each row starts (each
    /// column, in CSC), or in COO each entry's row. The *inner* array has each entry's other index.
    arrays: Arrays<f32, i64>,
    /// The first inner index that is out of range.
    inner_limit: usize,
    /// For COO, the first outer index that is out of range. The other formats have offsets there.
    rows: Option<usize>,
}

/// One entry of a matrix, or one block of a BSR matrix.
struct Entry {
    /// Its *line*: its row, or its column in CSC.
    line: i64,
    inner: i64,
    values: Vec<f32>,
}

impl Rig {
    /// One of the choices, at random. One that is repeated is likelier.
    fn pick<C: Copy, const N: usize>(&mut self, choices: [C; N]) -> C {
        choices[self.rng.random_range(0..N)]
    }

    /// Makes a matrix from host or device arrays, at random. With `sort`, it uses a constructor for unsorted entries.
    fn build<F: Format>(
        &mut self,
        shape: F::Shape,
        (outer, inner, values): &Arrays<f32, i64>,
        sort: bool,
    ) -> Result<SparseMatrix<F, f32, i64>> {
        let on_host = self.rng.random();
        let stream = &self.stream;
        if on_host {
            let build = if sort { SparseMatrix::from_unsorted_host } else { SparseMatrix::from_host };
            return build(stream, shape, outer, inner, values);
        }
        let build = if sort { SparseMatrix::from_unsorted_device } else { SparseMatrix::from_device };
        build(stream, shape, &stream.clone_htod(outer)?, &stream.clone_htod(inner)?, &stream.clone_htod(values)?)
    }

    /// Puts one random fault into the arrays, and asserts that the error names it.
    fn spoil<F: Format>(&mut self, case: &Case<F>) {
        let mut arrays = case.arrays.clone();
        let (outer, inner, values) = &mut arrays;
        let i = self.rng.random_range(0..outer.len());
        let j = self.rng.random_range(0..inner.len());
        // A value outside `0..end`. The fourth would look like zero in 32 bits.
        let mut beyond = |end: usize| self.pick([-1, i64::MIN, end as i64, 1 << 32, i64::MAX]);
        let index = beyond(case.inner_limit);
        let row = beyond(case.rows.unwrap_or(0));
        // An index must be below its limit, but an offset may equal the number of entries.
        let offset = beyond(inner.len() + 1);

        // `case.rows` is `Some` only for COO.
        let expected = match (self.rng.random_range(0..5), case.rows) {
            // An inner index out of range.
            (0, _) => {
                inner[j] = index;
                format!("index at position {j} is {index},")
            }
            // In COO, a row out of range.
            (1 | 2, Some(_)) => {
                outer[i] = row;
                format!("row index at position {i} is {row},")
            }
            // In the other formats, an offset out of range (1), or below the one before it (2).
            (kind @ (1 | 2), None) => {
                outer[i] = if kind == 1 || i == 0 { offset } else { outer[i - 1] - 1 };
                format!("offset at position {i} is {},", outer[i])
            }
            // The outer array is one short.
            (3, _) => {
                outer.pop();
                "`outer` has".into()
            }
            // The values are one short.
            _ => {
                values.pop();
                "`values` has".into()
            }
        };
        let sort = self.rng.random();
        let error = assert_refused(self.build::<F>(case.shape, &arrays, sort), &[&expected]);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }

    /// Splits some entries in two, and shuffles all as far as the format allows.
    ///
    /// Sorting must give the original arrays back. The strict constructor must name the first entry that is out of
    /// place.
    fn scramble<F: Format>(&mut self, case: &Case<F>) {
        let (outer, inner, values) = &case.arrays;
        // The number of values in each entry: a block's elements in BSR, and otherwise 1.
        let block_area = values.len() / inner.len();
        let is_coo = case.rows.is_some();
        // The row (or column) of the entry at `position`: with offsets, the last one that starts at or before it.
        let line_of = |position: usize| {
            if is_coo { outer[position] } else { outer.partition_point(|&end| end <= position as i64) as i64 - 1 }
        };

        let mut entries = Vec::new();
        for (position, block) in values.chunks(block_area).enumerate() {
            // The shares add up to one, so summing the duplicates restores the entry.
            let shares: &[f32] = if self.rng.random_bool(0.2) { &[3.0, -2.0] } else { &[1.0] };
            for share in shares {
                let values = block.iter().map(|value| value * share).collect();
                entries.push(Entry { line: line_of(position), inner: inner[position], values });
            }
        }
        entries.shuffle(&mut self.rng);

        let outer = if is_coo {
            entries.iter().map(|entry| entry.line).collect()
        } else {
            // Offsets need each line's entries together. The sort is stable, so they stay shuffled within the line.
            entries.sort_by_key(|entry| entry.line);
            (0..outer.len() as i64).map(|line| entries.partition_point(|entry| entry.line < line) as i64).collect()
        };
        let inner = entries.iter().map(|entry| entry.inner).collect();
        let values = entries.iter().flat_map(|entry| entry.values.clone()).collect();
        let arrays = (outer, inner, values);

        // `true` selects the constructor that sorts, and `false` the strict one.
        let sorted = self.build::<F>(case.shape, &arrays, true).unwrap();
        assert_eq!(self.arrays(&sorted), case.arrays);
        let strict = self.build::<F>(case.shape, &arrays, false);
        let place = |p: usize| (entries[p].line, entries[p].inner);
        match (1..entries.len()).find(|&p| place(p - 1) >= place(p)) {
            None => assert_eq!(self.arrays(&strict.unwrap()), case.arrays),
            Some(p) => {
                let cause = if place(p - 1) == place(p) { "is a duplicate" } else { "is unsorted" };
                assert_refused(strict, &[&format!("position {p} ("), cause]);
            }
        }
    }

    fn spoil_and_scramble<F: Format>(&mut self, case: Case<F>) {
        (0..4).for_each(|_| self.spoil(&case));
        self.scramble(&case);
    }

    /// A random matrix that is anything from empty to full. Its density is the probability that an element is stored.
    fn at_any_density(&mut self, rows: usize, cols: usize) -> Host {
        let density = self.pick([0.0, 0.1, 0.5, 1.0]);
        self.random::<f32>(rows, cols, density)
    }
}

#[test]
fn spoilt_structures_are_refused_and_scrambled_ones_sort() {
    let mut rig = Rig::new();
    for _ in 0..40 {
        let size = rig.pick([1, 2, 3]);
        let order = rig.pick(ORDERS);
        let blocks = Blocks { block_rows: rig.pick([1, 2, 4]), block_cols: rig.pick([1, 3]), size, order };
        let m = blocks.block_rows * size;
        let n = blocks.block_cols * size;
        let shape = (m, n);
        // One entry is always stored, so that there is something to spoil.
        let host = rig.random::<f32>(m, n, 0.3).map(|i, j, z| if (i, j) == (m / 2, 0) { Some(1.0.into()) } else { z });
        rig.spoil_and_scramble(Case::<format::Csr> { shape, arrays: host.csr(), inner_limit: n, rows: None });
        rig.spoil_and_scramble(Case::<format::Csc> { shape, arrays: host.t().csr(), inner_limit: m, rows: None });
        rig.spoil_and_scramble(Case::<format::Coo> { shape, arrays: host.coo(), inner_limit: n, rows: Some(m) });
        rig.spoil_and_scramble(Case::<format::Bsr> {
            shape: blocks,
            arrays: host.bsr(size, order),
            inner_limit: blocks.block_cols,
            rows: None,
        });
    }
}

#[test]
fn products_of_any_shape_are_right_and_stay_in_their_buffers() {
    isolated(EXACT, || {
        let mut rig = Rig::new();
        for round in 0..30 {
            let size = rig.pick([1, 2, 3]);
            let orders = [rig.pick(ORDERS), rig.pick(ORDERS)];
            // The sparse matrix is m×k, in whole blocks. The other factor has n columns.
            let [m, k, n] = [size, size, 1].map(|unit| unit * rig.pick([0, 1, 1, 2, 3, 5, 11]));
            let host = rig.at_any_density(m, k);
            let other = rig.at_any_density(k, n);
            // Checks three products in one format. Odd rounds multiply by the transpose.
            macro_rules! multiply {
                ($upload:expr) => {{
                    let matrix = $upload(&rig, &host);
                    let (a, on_host) = &operands(&matrix, &host)[round % 2];
                    rig.check_spmv(*a, on_host);
                    rig.check_spmm(*a, on_host, n, orders);
                    rig.check_sddmm($upload, &host, n, orders);
                }};
            }
            multiply!(Rig::csr::<f32, i32>);
            multiply!(Rig::csc::<f32, i32>);
            multiply!(Rig::coo::<f32, i32>);
            let bsr = rig.bsr::<f32, i32>(&host, size, orders[0]);
            let mut analysed = rig.csr::<f32, i32>(&host);
            rig.check_spmv((&bsr).into(), &host);
            rig.check_spmm((&bsr).into(), &host, n, orders);
            rig.sparse.analyse(&mut analysed).unwrap();
            rig.check_spmv((&analysed).into(), &host);
            rig.check_spgemm::<f32, i32>(&host, &other);
        }
    });
}

#[test]
fn conversions_of_any_shape_are_right_and_stay_in_their_buffers() {
    isolated(EXACT, || {
        let mut rig = Rig::new();
        for _ in 0..12 {
            let size: usize = rig.pick([1, 2, 3]);
            let order: Order = rig.pick(ORDERS);
            let [m, n] = [(); 2].map(|()| size * rig.pick([0, 1, 1, 2, 5, 11]));
            let host = rig.at_any_density(m, n);
            rig.check_formats::<f32, i32>(&host, (size, order));
            rig.check_dense::<f32, i32>(&host, order);
        }
    });
}

#[test]
fn solves_of_any_size_are_right_and_stay_in_their_buffers() {
    isolated(EXACT, || {
        let mut rig = Rig::new();
        // Empty, one element, full, only a diagonal, and two larger ones, the last with more rows than a wave of 64.
        for (n, density) in [(0, 0.0), (1, 0.0), (2, 1.0), (5, 0.0), (17, 0.3), (70, 0.02)] {
            let host = rig.dominant::<f64>(n, density);
            let fill = rig.pick([Fill::Lower, Fill::Upper]);
            rig.check_triangle::<f64, i32>(&host, fill, Diagonal::NonUnit);
            rig.check_triangle::<f64, i32>(&host.map(|i, j, z| z.filter(|_| i != j)), fill, Diagonal::Unit);
            rig.check_ilu0::<f64>(&host);
            rig.check_ic0::<f64>(&host);
        }
    });
}

#[test]
fn only_operands_of_the_right_size_are_accepted() {
    isolated(EXACT, || {
        let mut rig = Rig::new();
        for _ in 0..60 {
            let [m, k, n] = [(); 3].map(|()| rig.pick([1, 2, 3]));
            // The rows and columns of B, and then of C. Each is one too small once in seven times, and as often one too
            // large.
            let right = [k, n, m, n];
            let sizes = right.map(|size| size + rig.pick([0, 1, 1, 1, 1, 1, 2]) - 1);
            let host = rig.random::<f32>(m, k, 0.7);
            let b = rig.random::<f32>(sizes[0], sizes[1], 1.0);
            let c = rig.random::<f32>(sizes[2], sizes[3], 1.0);
            let a = rig.csr::<f32, i32>(&host);
            let b = rig.dense(&b, Order::RowMajor);
            let mut c = rig.dense(&c, Order::RowMajor);
            let x = rig.stream.alloc_zeros(sizes[0]).unwrap();
            let mut y = rig.stream.alloc_zeros(sizes[2]).unwrap();

            let refused = |fits: bool| if fits { None } else { Some(ErrorKind::InvalidArgument) };
            let kind = |outcome: Result<()>| outcome.err().map(|error| error.kind());
            let fits = sizes[0] == k && sizes[2] == m;
            assert_eq!(kind(rig.sparse.spmv(1.0, &a, &x, 1.0, &mut y)), refused(fits));
            let product = rig.sparse.spmm(1.0, &a, b.matrix(), 1.0, c.matrix_mut());
            assert_eq!(kind(product), refused(fits && sizes[1] == sizes[3]));
            assert_eq!(kind(rig.sparse.to_dense(&a, c.matrix_mut())), refused((sizes[2], sizes[3]) == (m, k)));
        }
        rig.stream.synchronize().unwrap();
    });
}
