//! Tests the emulator's conversions of 8-bit floats, for the GPU gfx942, against a search through all 256 values.
//!
//! `fp8` has 3 bits of fraction and a bias of 8, and `bf8` has 2 and 16. Neither has an infinity or −0: the code 0x80
//! is NaN, which is also what a value that is too large becomes.

use redroc::hip::{HipContext, LaunchConfig};

/// Each thread packs `x` and `-x` as `fp8` into the low half of a word, and as `bf8` into the high half: the built-ins'
/// `false` and `true` choose the half. It then converts the four bytes back to `f32`, in their order, by both the
/// single and the paired (`pk`) instructions.
const SOURCE: &str = r#"
extern "C" __global__ void convert(const float* x, unsigned* bytes, float* back) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    // x and -x, in one type and then in the other.
    const int word = __builtin_amdgcn_cvt_pk_bf8_f32(x[i], -x[i], __builtin_amdgcn_cvt_pk_fp8_f32(x[i], -x[i], 0, false), true);
    bytes[i] = word;
    back[4 * i] = __builtin_amdgcn_cvt_f32_fp8(word, 0);
    back[4 * i + 1] = __builtin_amdgcn_cvt_pk_f32_fp8(word, false)[1];
    back[4 * i + 2] = __builtin_amdgcn_cvt_f32_bf8(word, 2);
    back[4 * i + 3] = __builtin_amdgcn_cvt_pk_f32_bf8(word, true)[1];
}"#;

/// The value of a positive code, where 128 stands for the first that is too large.
fn value(code: u32, fraction_bits: u32, bias: i32) -> f32 {
    let exponent = (code >> fraction_bits) as i32;
    let fraction = (code % (1 << fraction_bits)) as f32 / (1 << fraction_bits) as f32;
    // An exponent of 0 marks a subnormal, which has no leading 1.
    if exponent == 0 { fraction * 2f32.powi(1 - bias) } else { (1.0 + fraction) * 2f32.powi(exponent - bias) }
}

#[test]
fn conversions_round_to_the_nearest_even_code() {
    // The largest `fp8` and `bf8`, which check the reference itself.
    assert_eq!((value(127, 3, 8), value(127, 2, 16)), (240.0, 57344.0));
    // Runs the closure in a process of its own, whose emulated GPU is a gfx942.
    redroc_tests::isolated(&[("REDROC_EMU_GPUS", "gfx942")], || {
        let context = HipContext::new(0).unwrap();
        let code = redroc::rtc::compile(SOURCE).unwrap();
        let convert = context.load_module(&code).unwrap().load_function("convert").unwrap();
        let stream = context.default_stream();
        // From 2⁻²⁰, whose biased exponent is 107, to 2¹⁷. Bit 18 is 1/32 of the fraction, so each of the 37 exponents
        // gets 32 steps, which meet every tie.
        let x: Vec<f32> = (0..1184).map(|step| f32::from_bits((107 << 23) + (step << 18))).collect();
        let mut bytes = stream.alloc_zeros::<u32>(x.len()).unwrap();
        let mut back = stream.alloc_zeros::<f32>(4 * x.len()).unwrap();
        let x_gpu = stream.clone_htod(&x).unwrap();
        let config = LaunchConfig { grid_dim: (37, 1, 1), block_dim: (32, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: there is one thread for each of `x`, and the outputs have room for it.
        unsafe { stream.launch_builder(&convert).arg(&x_gpu).arg(&mut bytes).arg(&mut back).launch(config) }.unwrap();

        let back = stream.clone_dtoh(&back).unwrap();
        for ((&x, word), back) in x.iter().zip(stream.clone_dtoh(&bytes).unwrap()).zip(back.chunks(4)) {
            // `fp8` is in bytes 0 and 1 of the word, and `bf8` in bytes 2 and 3. The second of each pair is for −x.
            for (byte, fraction_bits, bias) in [(0, 3, 8), (2, 2, 16)] {
                let distance = |code: u32| (f64::from(value(code, fraction_bits, bias)) - f64::from(x)).abs();
                // The nearest code, and of two the even one. The bits of positive floats sort as their values do.
                let code = (0..=128).min_by_key(|&code| (distance(code).to_bits(), code % 2)).unwrap();
                // Bit 7 is the sign. Zero has no negative, and the code 128 (too large) is 0x80, the NaN, for both
                // signs.
                let negated = if code == 0 { 0 } else { code | 0x80 };
                assert_eq!((word >> (8 * byte)) & 0xffff, code | (negated << 8), "{x}");

                let expected = value(code, fraction_bits, bias);
                assert!(
                    if code == 128 { back[byte].is_nan() } else { back[byte..byte + 2] == [expected, -expected] },
                    "{x}: {back:?}"
                );
            }
        }
    });
}
