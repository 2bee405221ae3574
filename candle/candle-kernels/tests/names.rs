//! Kernel names, whole and damaged. No GPU is needed.

use candle_kernels::*;
use rand::prelude::*;

const MODULES: [Module; ALL_IDS.len()] =
    [AFFINE, BINARY, CAST, CONV, FILL, INDEXING, QUANTIZED, REDUCE, SORT, TERNARY, UNARY];

/// Each shape of name, by module.
const NAMES: &[(Module, &str)] = &[
    (AFFINE, "affine_bf16"),
    (BINARY, "bmaximum_f8e4m3 le_i64"),
    (CAST, "cast_u8_f64 cast_f8e4m3_f8e4m3"),
    (CONV, "im2col1d_f16 col2im1d_u8 conv_transpose2d_f64 max_pool2d_u32 upsample_bilinear2d_bf16"),
    (FILL, "const_set_f8_e4m3 copy2d_i16"),
    (INDEXING, "is_u32_f16 gather_i64_u8 s_u8_f32 sa_u32_bf16 ia_i64_f64"),
    (QUANTIZED, "dequantize_block_q4_K_f16 get_rows_q5_1 get_rows_bf16 quantize_q8_1 indexed_moe_forward_q2k_q8_1"),
    (
        QUANTIZED,
        "dequantize_mul_mat_vec_q6_k dequantize_mul_mat_vec_q8_0_cuda mul_mat_vec_q3_K_q8_1_cuda8 mul_mat_q4_0",
    ),
    (REDUCE, "fast_sum_small_f32 fast_argmax_u32 softmax_f64 rmsnorm_bf16 layernorm_f16 rope_i_f32"),
    (SORT, "asort_asc_f32 asort_desc_i64"),
    (TERNARY, "where_u8_i32"),
    (UNARY, "ugelu_erf_f32 upowf_f64 ucopy_u32"),
];

fn names() -> impl Iterator<Item = (&'static Module, &'static str)> {
    NAMES.iter().flat_map(|(module, names)| names.split_whitespace().map(move |name| (module, name)))
}

#[test]
fn a_name_belongs_to_one_module_and_is_parsed_once() {
    for (own, name) in names() {
        let knowing: Vec<_> = MODULES.iter().filter(|module| module.kernel(name).is_ok()).map(Module::index).collect();
        assert_eq!(knowing, [own.index()], "{name}");
        assert!(std::ptr::eq(own.kernel(name).unwrap(), Module::tagged(own.ptx()).unwrap().kernel(name).unwrap()));
    }
}

#[test]
fn a_damaged_name_is_an_error_that_quotes_it() {
    // No kernel's name has any of these.
    const FOREIGN: [char; 8] = ['\0', ' ', '\n', '-', '+', 'é', '字', '🦀'];
    let mut rng = StdRng::seed_from_u64(9);
    let names = names().collect::<Vec<_>>();
    let rounds = 20_000;
    let mut refused = 0;
    for _ in 0..rounds {
        let (module, name) = *names.choose(&mut rng).unwrap();
        let mut letters: Vec<char> = name.chars().collect();
        for _ in 0..rng.random_range(1..4) {
            let place = rng.random_range(0..=letters.len());
            let other = names.choose(&mut rng).unwrap().1;
            match rng.random_range(0..6) {
                0 => letters.truncate(place),
                1 => _ = letters.drain(..place),
                2 => letters.insert(place, *FOREIGN.choose(&mut rng).unwrap()),
                3 => letters.insert(place, *['_', '0', '9', 'u', 'K'].choose(&mut rng).unwrap()),
                4 => _ = letters.splice(place..place, other[rng.random_range(0..other.len())..].chars()),
                _ => letters.extend_from_within(place..),
            }
        }
        let damaged: String = letters.into_iter().collect();
        match module.kernel(&damaged) {
            // Damage may leave the name whole, or make another kernel's.
            Ok(kernel) => assert!(kernel.name() == damaged && !damaged.contains(FOREIGN), "{damaged:?}"),
            Err(error) => {
                assert!(error.to_string().contains(&format!("no kernel {damaged:?}")), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > rounds * 9 / 10, "only {refused} were refused");
}
