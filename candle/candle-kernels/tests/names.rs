//! Tests the lookup of candle's kernels by name, with whole names and damaged ones. No GPU is needed.
//!
//! candle asks a module for a kernel by name, and this crate parses the name to find the operation and its types.

use std::cell::Cell;

use candle_kernels::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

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
        // A module's "PTX" is only a tag, by which `tagged` finds it again. Both ways must give the same cached kernel.
        assert!(std::ptr::eq(own.kernel(name).unwrap(), Module::tagged(own.ptx()).unwrap().kernel(name).unwrap()));
    }
}

/// Characters that no kernel's name has.
const FOREIGN: [char; 8] = ['\0', ' ', '\n', '-', '+', 'é', '字', '🦀'];
/// Characters that many names have.
const FAMILIAR: [char; 5] = ['_', '0', '9', 'u', 'K'];

/// One way to damage a name, at some position in it.
#[derive(Clone, Debug)]
enum Edit {
    RemoveEnd,
    RemoveStart,
    Insert(String),
    RepeatEnd,
}

impl Edit {
    fn apply(&self, letters: &mut Vec<char>, position: Index) {
        let position = position.index(letters.len() + 1);
        match self {
            Self::RemoveEnd => letters.truncate(position),
            Self::RemoveStart => _ = letters.drain(..position),
            Self::Insert(text) => _ = letters.splice(position..position, text.chars()),
            Self::RepeatEnd => letters.extend_from_within(position..),
        }
    }
}

fn any_name() -> impl Strategy<Value = (&'static Module, &'static str)> {
    select(Vec::from_iter(names()))
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let end_of_a_name = (any_name(), any::<Index>()).prop_map(|((_, name), start)| &name[start.index(name.len())..]);
    prop_oneof![
        Just(Edit::RemoveEnd),
        Just(Edit::RemoveStart),
        select(&FOREIGN).prop_map(|letter| Edit::Insert(letter.into())),
        select(&FAMILIAR).prop_map(|letter| Edit::Insert(letter.into())),
        end_of_a_name.prop_map(|text| Edit::Insert(text.into())),
        Just(Edit::RepeatEnd),
    ]
}

/// A name after one to three edits, with the module of the original.
fn damaged_name() -> impl Strategy<Value = (&'static Module, String)> {
    let edits = prop::collection::vec((any_edit(), any::<Index>()), 1..=3);
    (any_name(), edits).prop_map(|((module, name), edits)| {
        let mut letters: Vec<char> = name.chars().collect();
        for (edit, position) in edits {
            edit.apply(&mut letters, position);
        }
        (module, String::from_iter(letters))
    })
}

#[test]
fn a_damaged_name_is_an_error_that_quotes_it() {
    // The number of cases and the seed, 9, are arbitrary.
    let cases = 20_000;
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() };
    let refused = Cell::new(0);

    let outcome = TestRunner::new(config).run(&damaged_name(), |(module, damaged)| {
        match module.kernel(&damaged) {
            // Damage may leave the name whole, or make another kernel's.
            Ok(kernel) => prop_assert!(kernel.name() == damaged && !damaged.contains(FOREIGN)),
            Err(error) => {
                let expected = format!("no kernel {damaged:?}");
                prop_assert!(error.to_string().contains(&expected), "{error}");
                refused.set(refused.get() + 1);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    // Most edits must really break the name, or the test would check few errors.
    assert!(refused.get() > cases * 9 / 10, "only {} were refused", refused.get());
}
