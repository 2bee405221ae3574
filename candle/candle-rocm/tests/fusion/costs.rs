//! Counts what thin products and unread zeros cost on the emulator, to see that no work is wasted.

use candle_rocm::{DType, Tensor};
use redroc_tests::{Child, KernelCounts};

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

/// candle 0.10 clears two buffers for each quantized product, and reads neither's zeros.
#[test]
fn emulated_zeros_that_nothing_reads_are_never_written() {
    const BUFFERS: u64 = 50;
    let file = tempfile::NamedTempFile::new().unwrap();
    let Some(_) = Child::new("zeros").env("REDROC_EMU_STATS_FILE", file.path()).run(|| {
        let device = candle_rocm::device(0).unwrap();
        for _ in 0..BUFFERS {
            Tensor::zeros(1000, DType::F32, &device).unwrap();
        }
        assert_eq!(Tensor::zeros(3, DType::F32, &device).unwrap().to_vec1::<f32>().unwrap(), [0.0; 3]);
        device.synchronize().unwrap();
    }) else {
        return;
    };
    // HIP's own kernels count too, since one of them does the clearing.
    let launches: u64 = KernelCounts::read_all(file.path()).iter().map(|kernel| kernel.launches).sum();
    assert!(launches < BUFFERS / 5, "{launches}");
}
