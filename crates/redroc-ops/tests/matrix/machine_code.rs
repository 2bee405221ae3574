//! Checks on the emulator what these kernels would ask of an AMD GPU: matrix instructions where it has them, no scratch
//! memory, and few enough registers and little enough LDS (shared memory) for two workgroups on each compute unit.
//!
//! The cases have work enough to get the largest blocks. Their operands are zeros.

use std::sync::Arc;

use redroc::hip::{HipContext, HipSlice, HipStream};
use redroc_ops::DType::{BF16, F16, F32, U8};
use redroc_tests::{Child, KernelCounts};

use super::*;

/// Half of a compute unit's.
const MAX_LDS_BYTES: u64 = 32 << 10;

struct Zeros {
    stream: Arc<HipStream>,
    input: HipSlice<u8>,
    /// So many of the largest blocks fill the GPU.
    blocks: usize,
}

impl Zeros {
    fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        let blocks = 2 * stream.context().properties().multiprocessors as usize;
        Self { input: stream.alloc_zeros(64 << 20).unwrap(), stream, blocks }
    }

    fn tensor(&self, dtype: DType, shape: &[usize]) -> Tensor<'_> {
        Tensor::from_bytes(&self.input, dtype, Layout::contiguous(shape).unwrap()).unwrap()
    }

    fn compute(&self, dtype: DType, shape: &[usize], operation: impl FnOnce(&mut TensorMut) -> redroc::Result<()>) {
        let layout = Layout::contiguous(shape).unwrap();
        let mut out = self.stream.alloc_zeros::<u8>(layout.len() * dtype.size()).unwrap();
        operation(&mut TensorMut::from_bytes(&mut out, dtype, layout).unwrap()).unwrap();
        self.stream.synchronize().unwrap();
    }

    fn product(&self, multiplier: &Multiplier, dtype: DType, out_dtype: DType, n: usize) {
        let x = self.tensor(dtype, &[128, 64]);
        let w = Tensor::from_bytes(&self.input, dtype, Layout::contiguous(&[n, 64]).unwrap().permute(&[1, 0]).unwrap());
        self.compute(out_dtype, &[128, n], |out| multiplier.matmul(&x, &w?, out));
    }

    fn quantized_product(&self, format: BlockFormat, m: usize) {
        let n = 128 * self.blocks;
        let w = Quantized::new(&self.input, format, &[n, 256]).unwrap();
        let multiplier = Multiplier::new(self.stream.clone());
        self.compute(F32, &[m, n], |out| multiplier.matmul_quantized(&self.tensor(F32, &[m, 256]), &w, out));
    }

    /// With a mask that hides every key, which the kernel cannot know when it is compiled.
    fn attention(&self, dtype: DType, width: usize) {
        let heads = self.blocks / 2;
        let q = self.tensor(dtype, &[1, heads, 128, width]);
        let keys = self.tensor(dtype, &[1, 1, 16, width]);
        let mask = self.tensor(U8, &[128, 16]);
        let options = Attention::new().mask(&mask);
        self.compute(dtype, q.shape(), |out| attention(&self.stream, [&q, &keys, &keys], options, out));
    }

    fn convolution(&self, dtype: DType) {
        let x = self.tensor(dtype, &[self.blocks, 8, 8, 16]);
        let weight = self.tensor(dtype, &[128, 8, 3, 3]);
        let window = Window::new([3, 3]).padding([1, 1]);
        self.compute(dtype, &[self.blocks, 128, 8, 16], |out| conv(&self.stream, &x, &weight, window, out));
    }
}

/// The counts of the kernels that `work` runs, or `None` in a child process.
fn counts_of(part: &str, work: impl FnOnce(&Zeros)) -> Option<Vec<KernelCounts>> {
    Child::new(part).env("REDROC_EMU_CHECK", "0").count(|| work(&Zeros::new()))
}

fn processor() -> String {
    HipContext::new(0).unwrap().properties().arch.processor().to_owned()
}

fn has_matrix_cores() -> bool {
    !processor().starts_with("gfx10")
}

/// The waves in a workgroup of a kernel that has tiles, which its name gives.
fn waves_of(kernel: &str) -> Option<u64> {
    let numbers_after = |template: &str| {
        let (_, after_cores) = kernel.split_once(template)?.1.split_once(">, ")?;
        Some(Vec::from_iter(after_cores.split(", ").map_while(|number| number.parse::<u64>().ok())))
    };
    numbers_after("Tiling<").map(|sizes| sizes[0] * sizes[1]).or_else(|| Some(numbers_after("Blocking<")?[2]))
}

/// `expected` of the kernels must have tiles.
fn check_resources(kernels: &[KernelCounts], expected: usize) {
    let simds_per_compute_unit = if processor().starts_with("gfx9") { 4 } else { 2 };
    assert_eq!(kernels.iter().filter_map(|kernel| waves_of(&kernel.name)).count(), expected, "{kernels:#?}");
    let spilled = kernels.iter().filter(|kernel| kernel.scratch_bytes > 0);
    let spilled = Vec::from_iter(spilled.map(|kernel| (kernel.scratch_bytes, &kernel.name)));
    assert!(spilled.is_empty(), "{spilled:#?}");
    for kernel in kernels {
        let Some(waves) = waves_of(&kernel.name) else { continue };
        let is_16_bit = !kernel.name.contains("NoCores<float>");
        assert!(kernel.matrix_instructions > 0 || !(is_16_bit && has_matrix_cores()), "{kernel:?}");
        assert!(kernel.shared_bytes <= MAX_LDS_BYTES, "{kernel:?}");
        assert!(kernel.occupancy * simds_per_compute_unit >= 2 * waves, "{kernel:?}");
    }
}

#[test]
fn emulated_products_of_16_bits_use_the_matrix_cores_whoever_runs_them() {
    for (dtype, out_dtype) in [(F16, F16), (BF16, BF16), (BF16, F32)] {
        let product = |zeros: &Zeros| zeros.product(&Multiplier::new(zeros.stream.clone()), dtype, out_dtype, 256);
        let Some(kernels) = counts_of(&format!("{dtype} {out_dtype}"), product) else { continue };
        assert_eq!(kernels.iter().any(|kernel| kernel.matrix_instructions > 0), has_matrix_cores(), "{kernels:#?}");
    }
}

#[test]
fn emulated_kernels_use_the_matrix_cores_and_leave_room_for_two_workgroups() {
    let kernels = counts_of("usual", |zeros| {
        zeros.product(&Multiplier::__without_libraries(zeros.stream.clone()), F16, F16, 128 * zeros.blocks);
        zeros.quantized_product(BlockFormat::Q4K, 128);
        zeros.attention(F16, 64);
        zeros.attention(BF16, 128);
        zeros.convolution(F16);
    });
    if let Some(kernels) = kernels {
        check_resources(&kernels, 5);
    }
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn emulated_kernels_of_the_whole_sweep_leave_room_for_two_workgroups() {
    let widths = [32, 64, 80, 96, 128, 192, 256];
    let kernels = counts_of("all", |zeros| {
        for dtype in [F16, BF16, F32] {
            zeros.product(&Multiplier::__without_libraries(zeros.stream.clone()), dtype, dtype, 128 * zeros.blocks);
            zeros.convolution(dtype);
            widths.into_iter().for_each(|width| zeros.attention(dtype, width));
        }
        BlockFormat::ALL.iter().for_each(|&format| zeros.quantized_product(format, 128));
        [16, 32].into_iter().for_each(|m| zeros.quantized_product(BlockFormat::Q6K, m));
    });
    if let Some(kernels) = kernels {
        check_resources(&kernels, 3 * (2 + widths.len()) + BlockFormat::ALL.len() + 2);
    }
}
