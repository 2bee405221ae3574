//! Counts the instructions of thin products on the emulator, to see that they do no wasted work.

use candle_rocm::{DType, Tensor};
use redroc_tests::Child;

const COLUMNS: usize = 2048;

/// The instructions of a linear layer on `rows` rows of `row_len`, or `None` in a child process.
fn instructions(rows: usize, row_len: usize) -> Option<u64> {
    let kernels = Child::new(&format!("{rows} {row_len}")).count(|| {
        let device = candle_rocm::device(0).unwrap();
        let [x, weights] = [rows, COLUMNS].map(|rows| Tensor::zeros((rows, row_len), DType::F16, &device).unwrap());
        device.synchronize().unwrap();
        x.matmul(&weights.t().unwrap()).unwrap();
        device.synchronize().unwrap();
    })?;
    let count: u64 = kernels.iter().map(|kernel| kernel.instructions).sum();
    println!("{rows} rows of {row_len}: {count} instructions");
    Some(count)
}

#[test]
fn emulated_products_cost_less_for_short_rows_and_share_work_between_rows() {
    let counts = [(1, 576), (1, 4096), (4, 4096)].map(|(rows, row_len)| instructions(rows, row_len));
    let [Some(short), Some(long), Some(four)] = counts else { return };
    assert!(3 * short < long, "{short} against {long}");
    assert!(four < 3 * long, "{four} against {long}");
}
