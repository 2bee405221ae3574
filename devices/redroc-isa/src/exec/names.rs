//! Puts the other generations' names for operations in RDNA 3's words, so that the emulator implements each operation once.
//!
//! Handlers are found by name, and are written under RDNA 3's names, which are called *canonical* here. `bind`, which
//! pairs each instruction with the function that runs it (its *handler*), first asks for the canonical name. Fault
//! reports keep the original.

use std::borrow::Cow;

use redroc_targets::Encodings;

use crate::decode::Instruction;

/// The beginning of a name in CDNA and RDNA 1 and 2, and in RDNA 3, where the rest of the two names agrees. The first
/// match counts.
const OLDER_PREFIXES: &[(&str, &str)] = &[
    ("s_andn1_", "s_and_not0_"),
    ("s_andn2_", "s_and_not1_"),
    ("s_orn1_", "s_or_not0_"),
    ("s_orn2_", "s_or_not1_"),
    ("s_ff0_", "s_cto_"),
    ("s_ff1_", "s_ctz_"),
    ("s_flbit_i32_b", "s_clz_i32_u"),
    ("s_flbit_", "s_cls_"),
    ("v_accvgpr_mov_", "v_mov_"),
    ("v_accvgpr_read_", "v_mov_"),
    ("v_accvgpr_write_", "v_mov_"),
    ("v_add_i", "v_add_nc_i"),
    ("v_add_u", "v_add_nc_u"),
    ("v_sub_i", "v_sub_nc_i"),
    ("v_sub_u", "v_sub_nc_u"),
    ("v_subrev_u", "v_subrev_nc_u"),
    ("v_addc_co_", "v_add_co_ci_"),
    ("v_subb_co_", "v_sub_co_ci_"),
    ("v_subbrev_co_", "v_subrev_co_ci_"),
    ("v_cmp_tru_", "v_cmp_t_"),
    ("v_cmpx_tru_", "v_cmpx_t_"),
    ("v_cvt_flr_", "v_cvt_floor_"),
    ("v_cvt_rpi_", "v_cvt_nearest_"),
    ("v_cvt_pknorm_", "v_cvt_pk_norm_"),
    ("v_cvt_pkrtz_", "v_cvt_pk_rtz_"),
    ("v_dot2c_", "v_dot2acc_"),
    ("v_dot4c_", "v_dot4acc_"),
    ("v_dot8c_", "v_dot8acc_"),
    ("v_ffbh_u32", "v_clz_i32_u32"),
    ("v_ffbh_i32", "v_cls_i32"),
    ("v_ffbl_b32", "v_ctz_i32_b32"),
    ("v_mul_legacy_f32", "v_mul_dx9_zero_f32"),
    ("v_mad_legacy_f32", "v_mad_dx9_zero_f32"),
    ("v_mac_legacy_f32", "v_mac_dx9_zero_f32"),
    ("v_fma_legacy_f32", "v_fma_dx9_zero_f32"),
    ("v_fmac_legacy_f32", "v_fmac_dx9_zero_f32"),
    // The low word of a product is the same for either type_letter.
    ("v_mul_lo_i32", "v_mul_lo_u32"),
    // These differ from the forms without `legacy` only in clearing the other half of their register, which `bind`
    // notes.
    ("v_mad_legacy_", "v_mad_"),
    ("v_fma_legacy_", "v_fma_"),
    ("v_div_fixup_legacy_", "v_div_fixup_"),
    // These two differ only in the last bits of their results.
    ("v_exp_legacy_", "v_exp_"),
    ("v_log_legacy_", "v_log_"),
    // These differ only in where a literal goes, which the decoder has settled.
    ("v_madak_", "v_mad_"),
    ("v_madmk_", "v_mad_"),
    // The emulator has one clock.
    ("s_memrealtime", "s_memtime"),
];

/// The same for RDNA 4, which writes `co` (carry out) and `ci` (carry in) in more names.
const RDNA4_PREFIXES: &[(&str, &str)] = &[
    ("s_add_co_ci_", "s_addc_"),
    ("s_sub_co_ci_", "s_subb_"),
    ("s_add_co_", "s_add_"),
    ("s_sub_co_", "s_sub_"),
    ("s_addk_co_", "s_addk_"),
    ("v_mad_co_", "v_mad_"),
];

/// The name under which an instruction's handler is written.
pub(super) fn canonical_name(instruction: &Instruction) -> Cow<'static, str> {
    let name = instruction.opcode.name;
    let renamed = match instruction.isa.encodings() {
        Encodings::Rdna3 => None,
        Encodings::Rdna4 => replace_prefix(name, RDNA4_PREFIXES),
        Encodings::Cdna | Encodings::Rdna1 => replace_prefix(name, OLDER_PREFIXES).or_else(|| {
            let is_memory = instruction.opcode.format.is_memory();
            is_memory.then(|| rename_atomic(name).unwrap_or_else(|| rename_memory_parts(name)))
        }),
    };
    renamed.map_or(name.into(), Cow::Owned)
}

fn replace_prefix(name: &str, prefixes: &[(&str, &str)]) -> Option<String> {
    prefixes.iter().find_map(|(prefix, canonical)| Some(format!("{canonical}{}", name.strip_prefix(prefix)?)))
}

/// Gives an atomic the type that its name leaves out: `flat_atomic_smin_x2` becomes `flat_atomic_min_i64`.
/// Returns `None` for any other name.
fn rename_atomic(name: &str) -> Option<String> {
    let (address_space, operation) = name.split_once("_atomic_")?;
    let has_type = ["f16", "f32", "f64"].iter().any(|suffix| operation.ends_with(suffix));
    if has_type {
        return None;
    }

    let (operation, bits) = match operation.strip_suffix("_x2") {
        Some(operation) => (operation, 64),
        None => (operation, 32),
    };
    let (operation, type_letter) = match operation {
        // The leading letter says signed, unsigned or floating-point, which moves into the type.
        "fmin" | "fmax" | "fcmpswap" => (&operation[1..], 'f'),
        "smin" | "smax" => (&operation[1..], 'i'),
        "umin" | "umax" => (&operation[1..], 'u'),
        _ => (operation, 'u'),
    };
    Some(format!("{address_space}_atomic_{operation}_{type_letter}{bits}"))
}

/// Renames each piece between the underscores of a memory instruction's name: `global_load_dwordx2` becomes
/// `global_load_b64`.
fn rename_memory_parts(name: &str) -> String {
    let parts = name.split('_').map(|part| match part {
        "read" => "load",
        "read2" => "load_2addr",
        "read2st64" => "load_2addr_stride64",
        "write" => "store",
        "write2" => "store_2addr",
        "write2st64" => "store_2addr_stride64",
        "wrxchg" => "storexchg",
        "wrxchg2" => "storexchg_2addr",
        "wrxchg2st64" => "storexchg_2addr_stride64",
        "cmpst" => "cmpstore",
        "byte" => "b8",
        "ubyte" => "u8",
        "sbyte" => "i8",
        "short" => "b16",
        "ushort" => "u16",
        "sshort" => "i16",
        "dword" => "b32",
        "dwordx2" => "b64",
        "dwordx3" => "b96",
        "dwordx4" => "b128",
        "dwordx8" => "b256",
        "dwordx16" => "b512",
        other => other,
    });
    parts.collect::<Vec<_>>().join("_")
}
