//! Tests dequantization and products with quantized weights, against the weights that [`formats`] decodes on the host.
//!
//! The product first rounds `x` to bytes, in blocks of 32. Most tests use [`exact_rows`], which that leaves unchanged,
//! so that their tolerance can be tight.
//!
//! `x` is m × k, and the weights are n × k. A *group* of 8 to 128 threads shares two rows of weights, and each
//! thread takes 32 weights of both in a *step*. The group is the largest that leaves few threads idle in the last step.

use half::{bf16, f16};
use redroc::hip::HipSlice;

use redroc_ops::BlockFormat::*;

use super::*;

/// Random blocks on the GPU. They end their buffer, and have the least alignment that their format allows.
pub struct Weights {
    buffer: HipSlice<u8>,
    format: BlockFormat,
    /// The weights as the host decodes them. A matrix is n × k.
    pub values: ArrayD<f32>,
}

impl Weights {
    pub fn new(rig: &mut Rig, format: BlockFormat, shape: &[usize]) -> Self {
        // Padding, which `with` skips, so that the blocks start at no better an alignment than they need.
        let mut bytes = vec![0; format.alignment()];
        let mut values = Vec::new();
        while values.len() < shape.iter().product() {
            let block = formats::random_block(format, &mut rig.rng);
            values.extend((0..format.weights()).map(|i| formats::weight(format, &block, i)));
            bytes.extend(block);
        }
        Self {
            buffer: rig.stream.clone_htod(&bytes).unwrap(),
            format,
            values: ArrayD::from_shape_vec(shape, values).unwrap(),
        }
    }

    /// Calls `operation` with the blocks as a quantized tensor.
    pub fn with(&self, operation: impl FnOnce(&Quantized) -> redroc::Result<()>) -> redroc::Result<()> {
        let blocks = self.buffer.slice(self.format.alignment()..)?;
        operation(&Quantized::new(&blocks, self.format, self.values.shape())?)
    }

    /// Multiplies the rows of `x` by the transpose of these weights, into a random layout.
    pub fn times<X: HostElement, Out: HostElement>(&self, rig: &mut Rig, x: &Uploaded<X>) -> Uploaded<Out> {
        let mut out = rig.output(&[x.layout.shape()[0], self.values.shape()[0]]);
        self.with(|w| matvec_quantized(&rig.stream, &x.tensor(), w, &mut out.tensor_mut())).unwrap();
        out
    }
}

/// An m × k input that the kernel's rounding to bytes leaves unchanged.
///
/// The kernel divides each block of 32 inputs by a scale, which is their largest magnitude over 127. Here each block is
/// whole numbers times a power of two, and one number is ±127, so the scale is exactly that power. Some formats also
/// round the block's sum to the 11 bits of an `f16`, so a block whose numbers add up to more than 2,048 is drawn again.
pub fn exact_rows<T: HostElement>(rig: &mut Rig, m: usize, k: usize) -> ArrayD<T> {
    let mut values = Vec::new();
    while values.len() < m * k {
        let mut codes: [i32; 32] = std::array::from_fn(|_| rig.rng.random_range(-127..=127));
        codes[rig.rng.random_range(0..32)] = *[127, -127].choose(&mut rig.rng).unwrap();
        let scale = 0.5f64.powi(rig.rng.random_range(6..10));
        if codes.iter().sum::<i32>().abs() <= 2048 {
            values.extend(codes.map(|code| T::from_f64(f64::from(code) * scale)));
        }
    }
    ArrayD::from_shape_vec(&[m, k][..], values).unwrap()
}

/// Checks that whole matrices dequantize to exactly the host's weights: a large one, a misaligned one and an empty one.
fn check_dequantize<T: HostElement>(rig: &mut Rig, format: BlockFormat) {
    for (shape, offset) in [([11, 768], 0), ([3, format.weights()], 1), ([0, 256], 0)] {
        let weights = Weights::new(rig, format, &shape);
        let layout = Layout::new(&shape, &[shape[1] as isize, 1], offset).unwrap();
        let mut out = rig.place(&ArrayD::from_elem(&shape[..], T::from_i64(UNWRITTEN)), layout);
        weights.with(|w| dequantize(&rig.stream, w, &mut out.tensor_mut())).unwrap();
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        out.assert_near(&weights.values.mapv(|x| T::from_f64(x.into())), 0.0, format);
    }
}

#[test]
fn every_format_dequantizes_exactly() {
    let mut rig = Rig::new(10);
    BlockFormat::ALL.iter().for_each(|&format| check_dequantize::<f32>(&mut rig, format));
    check_dequantize::<bf16>(&mut rig, Q4K);
    check_dequantize::<f16>(&mut rig, Q5_0);
}

#[test]
fn rows_are_picked_and_one_out_of_range_is_reported() {
    let mut rig = Rig::new(11);
    for (format, k) in [(Q6K, 768), (Q4_0, 96)] {
        let weights = Weights::new(&mut rig, format, &[9, k]);
        let mut out = rig.dense(&ArrayD::<f32>::ones(&[4, k][..]));
        let mut pick = |rows: [u32; 4]| {
            let rows = rig.dense(&arr1(&rows).into_dyn());
            weights.with(|w| dequantize_rows(&rig.stream, w, &rows.tensor(), &mut out.tensor_mut())).unwrap();
            rig.stream.synchronize()
        };
        // Row 9 is one past the last.
        assert_refused(pick([0, 9, 1, u32::MAX]), &["out of range"]);
        pick([8, 0, 3, 3]).unwrap();
        out.assert_near(&weights.values.select(Axis(0), &[8, 0, 3, 3]), 0.0, format);
    }
}

/// Checks a product of m × k by k × n, with `x` contiguous and in a random layout.
fn check_product<X: HostElement, Out: HostElement>(rig: &mut Rig, format: BlockFormat, [m, k, n]: [usize; 3]) {
    let weights = Weights::new(rig, format, &[n, k]);
    let x = exact_rows::<X>(rig, m, k);
    let expected = f64_matrix(x.view()).dot(&f64_matrix(weights.values.view()).t()).mapv(Out::from_f64).into_dyn();
    for x in [rig.dense(&x), rig.input(&x)] {
        // Each element must be within `tolerance·(1 + |expected|)`. The tolerance is the result's own rounding
        // (`Out::EPSILON`), and an allowance for the sums in `f32`. The 2 counts a rounding on the GPU and one on the
        // host. 1e-4 is a margin, not a derived bound, and must cover rows of up to 8,192 terms.
        weights.times::<X, Out>(rig, &x).assert_near(&expected, 2.0 * Out::EPSILON + 1e-4, (format, &x.layout));
    }
}

#[test]
fn every_format_multiplies() {
    let mut rig = Rig::new(12);
    for &format in BlockFormat::ALL {
        // - n = 3: each row is a single block.
        // - n = 17: the last group has a single row, and each row is one whole step of 64 threads.
        // - n = 5: each row takes 16 threads, whose fifth step is partial.
        for (k, n) in [(format.weights(), 3), (2048, 17), (2304, 5)] {
            check_product::<f32, f32>(&mut rig, format, [1, k, n]);
        }
    }
}

#[test]
fn several_rows_narrow_types_and_odd_sizes_multiply() {
    let mut rig = Rig::new(13);
    // Each is [m, k, n]. Several rows of `x` go four at a time, so 2, 7 and 8 make a partial pass, a whole and a
    // partial one, and two whole ones. k = 7,424 takes 128 threads and a partial step. Four rows of 8,448 do not fit in
    // shared memory at once. Then each length is 0 in turn.
    for sizes in [[2, 256, 40], [7, 7424, 18], [8, 512, 1], [4, 8448, 6], [3, 0, 2], [0, 256, 2], [2, 256, 0]] {
        check_product::<f32, f32>(&mut rig, Q4K, sizes);
        check_product::<bf16, bf16>(&mut rig, Q8_0, sizes);
    }
    // With so many rows of weights, each group takes several pairs in turn.
    check_product::<f32, f32>(&mut rig, Q4_0, [1, 32, 65600]);
    // Two whole steps of 128 threads.
    check_product::<f16, f16>(&mut rig, Q6K, [1, 8192, 20]);
    // Only three threads of a group have work, and the result's type differs from the input's.
    check_product::<bf16, f32>(&mut rig, Q5_1, [5, 96, 20]);
}

#[test]
fn rounding_the_input_costs_under_a_hundredth_at_any_size() {
    let mut rig = Rig::new(14);
    // `size` multiplies the input. The extreme ones are far outside the range of an `f16`.
    for (format, size) in [(Q4K, 1.0), (Q6K, 1e-20), (Q4_0, 1e20), (Q8_0, 1e-20)] {
        let weights = Weights::new(&mut rig, format, &[64, 1024]);
        let x = rig.ordinary::<f32>(&[1, 1024]) * size;
        let expected = f64_matrix(x.view()).dot(&f64_matrix(weights.values.view()).t());
        let x = rig.dense(&x);
        let error = f64_matrix(weights.times::<f32, f32>(&mut rig, &x).read().view()) - &expected;
        let relative = (error.pow2().sum() / expected.pow2().sum()).sqrt();
        // Rounding to steps of 1/127 of the largest input gives uniform inputs a relative error of about 1/254, or
        // 0.004. The rest of the hundredth is a margin.
        assert!(relative < 0.01, "{format}: {relative}");
    }
}

#[test]
fn a_row_is_not_affected_by_the_others() {
    let mut rig = Rig::new(15);
    let weights = Weights::new(&mut rig, Q4K, &[20, 1280]);
    let mut x = rig.ordinary::<f32>(&[5, 1280]);
    // Rows 0 and 3 are not finite and row 1 is zero. Row 2 must give the same result among them as alone.
    x[[0, 77]] = f32::NAN;
    x[[3, 1000]] = f32::INFINITY;
    x.index_axis_mut(Axis(0), 1).fill(0.0);

    let all = rig.dense(&x);
    let one = rig.dense(&x.select(Axis(0), &[2]));
    let all = weights.times::<f32, f32>(&mut rig, &all).read();
    weights.times::<f32, f32>(&mut rig, &one).assert_near(&all.select(Axis(0), &[2]), 0.0, "alone");
    assert!(all.select(Axis(0), &[0, 3]).iter().all(|x| !x.is_finite()));
    assert!(all.select(Axis(0), &[1]).iter().all(|&x| x == 0.0));
}

/// A routed product has several matrices of weights, the *experts*, and one *slot* of work for each row of the result.
/// Slot s writes row r, which is row r / `slots_per_row` of `x` times the slot's expert.
///
/// `Mixture` draws each slot's expert, a permutation `order` and a scale for each result row. With
/// `ordered_and_scaled`, r is `order[s]`, and the row is multiplied by its scale. Without it, r is s.
#[test]
fn each_row_takes_its_quantized_expert() {
    let mut rig = Rig::new(16);
    for (format, ordered_and_scaled, slots_per_row) in [(Q4K, false, 2), (Q4K, true, 1), (Q8_0, true, 3)] {
        // Four experts of 19 × 512, and three rows of `x`.
        let weights = Weights::new(&mut rig, format, &[4, 19, 512]);
        let x = exact_rows::<f32>(&mut rig, 3, 512);
        let mixture = Mixture::new(&mut rig, 4, 3 * slots_per_row);
        let rows = rig.input(&x);
        let mut out = rig.output::<f32>(&[3 * slots_per_row as usize, 19]);

        let product = |routes: Routes| {
            weights.with(|w| matvec_quantized_routed(&rig.stream, &rows.tensor(), w, routes, &mut out.tensor_mut()))
        };
        mixture.route(ordered_and_scaled, product).unwrap();

        // The tolerance below, 1e-4, is the margin that `check_product` allows for the sums in `f32`.
        let experts: Vec<_> = weights.values.outer_iter().map(|expert| f64_matrix(expert).reversed_axes()).collect();
        out.assert_near(
            &mixture.expected(ordered_and_scaled, f64_matrix(x.view()).view(), &experts),
            1e-4,
            (format, ordered_and_scaled, slots_per_row),
        );
    }
}

#[test]
fn blocks_that_do_not_fit_are_refused() {
    let mut rig = Rig::new(17);
    let stream = rig.stream.clone();
    // Room for two Q4K blocks, each of 256 weights in 144 bytes, but not for three.
    let bytes = rig.stream.alloc_zeros::<u8>(300).unwrap();
    assert_refused(Quantized::new(&bytes, Q4K, &[2, 128]), &["whole Q4K blocks"]);
    assert_refused(Quantized::new(&bytes, Q4K, &[3, 256]), &["holds 300", "needs 432"]);
    // The number of weights fits in `isize`, but at 292 bytes for each 256 of them the number of bytes does not.
    assert_refused(Quantized::new(&bytes, Q8K, &[usize::MAX / 512, 256]), &["too many"]);
    // A Q4K block's size is a multiple of 16 bytes, and its address must be one too.
    assert_refused(Quantized::new(&bytes.slice(4..).unwrap(), Q4K, &[256]), &["multiple of 16"]);

    let w = Quantized::new(&bytes, Q4K, &[2, 256]).unwrap();
    let x = rig.output::<f32>(&[2, 256]);
    let mut product =
        |shape: &[usize]| matvec_quantized(&stream, &x.tensor(), &w, &mut rig.output::<f32>(shape).tensor_mut());
    assert_refused(product(&[2, 3]), &["have no product"]);
    assert_refused(product(&[3, 2]), &["`out` has 3"]);
    assert_refused(dequantize(&stream, &w, &mut rig.output::<f64>(&[2, 256]).tensor_mut()), &["f16, bf16 or f32"]);
    assert_refused(dequantize(&stream, &w, &mut rig.output::<f32>(&[512]).tensor_mut()), &["[2, 256]"]);

    let w = Quantized::new(&bytes, Q4K, &[2, 1, 256]).unwrap();
    let experts = rig.dense(&arr1(&[0u32; 3]).into_dyn());
    let mut routed = |slots| {
        let mut out = rig.output::<f32>(&[slots, 1]);
        matvec_quantized_routed(&stream, &x.tensor(), &w, Routes::new(&experts.tensor()), &mut out.tensor_mut())
    };
    // Three result rows cannot be shared evenly among the two rows of `x`.
    assert_refused(routed(3), &["not a multiple"]);
    // Four result rows need four chosen experts, but the list has three.
    assert_refused(routed(4), &["`experts`", "[4]"]);
}

#[test]
fn the_product_has_dot_instructions_on_the_smaller_rdna_2_gpus() {
    // In a process of its own, so that no other test's kernels are compiled again.
    redroc_tests::isolated(&[], || check_machine_code(&["gfx1031"]));
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn the_product_compiles_for_gpus_with_other_dot_instructions_or_none() {
    check_machine_code(&[
        "gfx906", "gfx942", "gfx1010", "gfx1012", "gfx1030", "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1200",
        "gfx1201",
    ]);
}

/// Asserts that the product of four rows, which needs the most registers, uses each processor's dot instruction, and
/// fits in its registers.
fn check_machine_code(processors: &[&str]) {
    // This loads the product's kernel, so that it is among those compiled below.
    check_product::<f32, f32>(&mut Rig::new(18), Q6K, [4, 256, 2]);
    for &processor in processors {
        // The second argument is the number of lanes in a wave.
        let llvm = redroc_tests::Disassembler::new(processor, if processor.starts_with("gfx9") { 64 } else { 32 });
        // `__compile_loaded` compiles every kernel that the process has loaded again, for another GPU.
        let kernels = __compile_loaded(&processor.parse().unwrap()).unwrap();
        let is_wanted = |name: &str| name.starts_with("product<") && name.contains("Blocks<Q6K>, 4,");
        let (_, code) = kernels.iter().find(|(name, _)| is_wanted(name)).unwrap();
        let (scratch, instructions) = disassembly::scratch_and_instructions(code, &llvm);
        let has_dot = instructions.iter().any(|instruction| instruction.starts_with("v_dot4"));
        // Of these GPUs, only gfx1010 has no such instruction.
        assert_eq!(has_dot, processor != "gfx1010", "{processor}");
        // Two GPUs spill a few registers: gfx1010 holds its weights unpacked, and gfx906 gives a thread only 128.
        let allowed_scratch = if ["gfx906", "gfx1010"].contains(&processor) { 64 } else { 0 };
        assert!(scratch <= allowed_scratch, "{processor} uses {scratch} bytes of scratch memory");
    }
}
