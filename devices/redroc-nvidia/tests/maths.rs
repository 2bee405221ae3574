//! Compares the rocBLAS and rocRAND calls that `redroc-nvidia` implements over NVIDIA's libraries with the host's
//! results.
//!
//! `cargo redroc --device nvidia test -p redroc-nvidia --test maths`. On any other device, the same
//! statements are checked against AMD's libraries.

use std::fmt::Debug;
use std::sync::Arc;

use half::{bf16, f16};
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::hip::{HipContext, HipStream, HipViewMut, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::rand::{NormalElement, RocRand};

fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}

/// An element's index in its buffer. A layout with one matrix serves every `matrix` of a batch.
fn element_index(layout: Layout, matrix: usize, row: usize, col: usize) -> usize {
    // A line is a row in row-major order, and a column otherwise. Lines are `ld` elements apart.
    let (line, within) = if layout.order == Order::RowMajor { (row, col) } else { (col, row) };
    matrix % layout.batch * layout.stride + line * layout.ld + within
}

/// Checks C ← 2AB − C on small integers, which every type holds exactly, with padding that must stay.
///
/// `input` and `output` convert to the operands' types, and `product` makes the call.
fn check_products<I: Pod, O: Pod + Debug + PartialEq>(
    input: fn(f32) -> I,
    output: fn(f32) -> O,
    product: impl for<'a> Fn(&RocBlas, Matrix<'a, I>, Matrix<'a, I>, MatrixMut<'a, O>) -> redroc::Result<()>,
) {
    let stream = stream();
    let blas = RocBlas::new(stream.clone()).unwrap();
    // The sizes are arbitrary, but all differ, so that a swapped dimension shows.
    let m = 5;
    let n = 7;
    let k = 9;
    let rows = Layout::row_major;
    let cols = Layout::col_major;
    // `batched` takes a count and a stride in elements. Without padding, A, B and C have 45, 63 and 35 elements.
    for [a, b, c] in [
        // No padding.
        [rows(m, k), rows(k, n), rows(m, n)],
        // Padded lines: `ld`, the leading dimension, is longer than a row or column.
        [rows(m, k).with_ld(11), cols(k, n).with_ld(10), cols(m, n).with_ld(6)],
        // A batch, with gaps between its matrices.
        [cols(m, k).batched(3, 50), rows(k, n).batched(3, 70), cols(m, n).batched(3, 40)],
        // One B for a whole batch.
        [rows(m, k).batched(2, 45), cols(k, n), rows(m, n).batched(2, 35)],
    ] {
        // Arbitrary integers from −3 to 3. 210 elements are enough for the largest layout: three Bs, 70 apart.
        let values = |seed: usize| (0..210).map(|i| ((i * i + i / 7 * seed) % 7) as f32 - 3.0).collect::<Vec<_>>();
        let host_a = values(1);
        let host_b = values(2);
        let mut host_c = values(3);

        let upload = |values: &[f32]| stream.clone_htod(&values.iter().map(|&x| input(x)).collect::<Vec<_>>()).unwrap();
        let outputs = |values: &[f32]| values.iter().map(|&x| output(x)).collect::<Vec<_>>();
        let gpu_a = upload(&host_a);
        let gpu_b = upload(&host_b);
        let mut gpu_c = stream.clone_htod(&outputs(&host_c)).unwrap();

        let left = Matrix::new(&gpu_a, a).unwrap();
        let right = Matrix::new(&gpu_b, b).unwrap();
        product(&blas, left, right, MatrixMut::new(&mut gpu_c, c).unwrap()).unwrap();

        for matrix in 0..c.batch {
            for row in 0..m {
                for col in 0..n {
                    let term = |i| host_a[element_index(a, matrix, row, i)] * host_b[element_index(b, matrix, i, col)];
                    let sum: f32 = (0..k).map(term).sum();
                    let element = &mut host_c[element_index(c, matrix, row, col)];
                    *element = 2.0 * sum - *element;
                }
            }
        }
        assert_eq!(stream.clone_dtoh(&gpu_c).unwrap(), outputs(&host_c), "{a:?} {b:?} {c:?}");
    }
}

#[test]
fn products_match_the_host() {
    check_products(f32::from, f32::from, |blas, a, b, c| blas.gemm(2.0, a, b, -1.0, c));
    check_products(f64::from, f64::from, |blas, a, b, c| blas.gemm(2.0, a, b, -1.0, c));
}

#[test]
fn mixed_products_match_the_host() {
    check_products(f16::from_f32, f16::from_f32, |blas, a, b, c| blas.gemm_ex(2.0, a, b, -1.0, c));
    check_products(f16::from_f32, f32::from, |blas, a, b, c| blas.gemm_ex(2.0, a, b, -1.0, c));
    check_products(bf16::from_f32, bf16::from_f32, |blas, a, b, c| blas.gemm_ex(2.0, a, b, -1.0, c));
    check_products(bf16::from_f32, f32::from, |blas, a, b, c| blas.gemm_ex(2.0, a, b, -1.0, c));
}

/// Multiplies a matrix, whose values differ only in their last bits, by the identity matrix.
/// TF32, the format of NVIDIA's tensor cores, would keep only 10 bits of each input's fraction, and lose the
/// differences.
#[test]
fn single_precision_keeps_every_bit_of_its_inputs() {
    const N: usize = 128;
    let stream = stream();
    let values: Vec<f32> = (0..N * N).map(|i| 1.0 + i as f32 * f32::EPSILON).collect();
    let identity: Vec<f32> = (0..N * N).map(|i| f32::from(i / N == i % N)).collect();
    let a = stream.clone_htod(&values).unwrap();
    let b = stream.clone_htod(&identity).unwrap();
    let mut c = stream.alloc_zeros::<f32>(N * N).unwrap();
    let layout = Layout::row_major(N, N);
    let a = Matrix::new(&a, layout).unwrap();
    let b = Matrix::new(&b, layout).unwrap();
    RocBlas::new(stream.clone()).unwrap().gemm(1.0, a, b, 0.0, MatrixMut::new(&mut c, layout).unwrap()).unwrap();
    assert!(stream.clone_dtoh(&c).unwrap() == values);
}

#[test]
fn a_seed_and_an_offset_fix_the_sequence() {
    let stream = stream();
    let mut generator = RocRand::new(7, stream.clone()).unwrap();
    let draw = |generator: &RocRand, len: usize| {
        let mut words = stream.alloc_zeros::<u32>(len).unwrap();
        generator.fill_with_uniform(&mut words).unwrap();
        stream.clone_dtoh(&words).unwrap()
    };

    // The seeds, the length and the offset are arbitrary.
    let first = draw(&generator, 1001);
    let ones: u32 = first.iter().map(|word| word.count_ones()).sum();
    // Half of each word's 32 bits are set, to within five standard deviations of about 90 bits, which is √(32 × 1001) /
    // 2.
    assert!(ones.abs_diff(16 * 1001) < 450, "{ones}");
    assert_ne!(draw(&generator, 1001), first);
    generator.set_seed(8).unwrap();
    assert_ne!(draw(&generator, 1001), first);
    generator.set_seed(7).unwrap();
    assert_eq!(draw(&generator, 1001), first);
    // An offset of 10 skips the first 10 of the 1001 words.
    generator.set_offset(10).unwrap();
    assert_eq!(draw(&generator, 991), first[10..]);
}

/// Checks that fills of every alignment write their range alone, and have this mean and variance.
fn check_fills<T: NormalElement + From<f32> + Into<f64>>(
    (mean, variance): (f64, f64),
    fill: impl Fn(&RocRand, &mut HipViewMut<T>) -> redroc::Result<()>,
) {
    let stream = stream();
    // 42 is an arbitrary seed.
    let generator = RocRand::new(42, stream.clone()).unwrap();
    let mut samples: Vec<f64> = Vec::new();
    // cuRAND needs a 32-byte aligned address, and makes normal values in pairs, so the library fills a range's ends
    // apart. The cases have aligned starts (0) and others, odd and even lengths, and ranges that end before the first
    // aligned address. The long ones supply the samples. The NaNs around a range must stay.
    for (start, len) in [(0, 1), (0, 4000), (0, 4001), (1, 1), (1, 2), (1, 4000), (2, 4001), (3, 6), (7, 4002)] {
        let mut buffer = stream.clone_htod(&vec![T::from(f32::NAN); start + len + 8]).unwrap();
        fill(&generator, &mut buffer.slice_mut(start..start + len).unwrap()).unwrap();
        let values: Vec<f64> = stream.clone_dtoh(&buffer).unwrap().into_iter().map(Into::into).collect();
        for (index, value) in values.iter().enumerate() {
            assert_eq!(value.is_finite(), (start..start + len).contains(&index), "{index} with {len} from {start}");
        }
        samples.extend(&values[start..start + len]);
    }
    // With 20,014 samples, each bound is over five standard errors. The mean's standard error is 1 / √20,014 = 0.007 of
    // a standard deviation. That of the variance's ratio is √(2 / 20,014) = 0.01 for normal values, and less for
    // uniform ones.
    let moment = |power| samples.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / samples.len() as f64;
    assert!(moment(1).abs() < 0.04 * variance.sqrt(), "the mean is off by {}", moment(1));
    assert!((moment(2) / variance - 1.0).abs() < 0.06, "the variance is {}", moment(2));
}

#[test]
fn uniform_fills_take_any_range() {
    // The uniform distribution from 0 to 1 has a mean of 1/2 and a variance of 1/12.
    check_fills::<f32>((0.5, 1.0 / 12.0), |generator, out| generator.fill_with_uniform(out));
    check_fills::<f64>((0.5, 1.0 / 12.0), |generator, out| generator.fill_with_uniform(out));
}

#[test]
fn normal_fills_take_any_range() {
    // The pair is the expected mean and variance. The fill takes the mean and the standard deviation.
    check_fills::<f32>((10.0, 4.0), |generator, out| generator.fill_with_normal(out, 10.0, 2.0));
    check_fills::<f64>((-1.0, 9.0), |generator, out| generator.fill_with_normal(out, -1.0, 3.0));
}
