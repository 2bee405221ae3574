//! CDNA's names for operations, in RDNA 3's words.

use std::borrow::Cow;

use crate::decode::{Format, Instruction};

/// Beginnings that differ, and after which the names agree.
const STEMS: [(&str, &str); 41] = [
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
    // These are legacy only in clearing the rest of their register.
    ("v_mad_legacy_", "v_mad_"),
    ("v_fma_legacy_", "v_fma_"),
    ("v_div_fixup_legacy_", "v_div_fixup_"),
    // And these in their last bits.
    ("v_exp_legacy_", "v_exp_"),
    ("v_log_legacy_", "v_log_"),
    ("v_madak_", "v_mad_"),
    ("v_madmk_", "v_mad_"),
    ("s_memrealtime", "s_memtime"),
];

/// The name under which an instruction's meaning is written.
pub(super) fn common(instruction: &Instruction) -> Cow<'static, str> {
    use Format::*;
    let name = instruction.opcode.name;
    if !instruction.isa.is_cdna() {
        return name.into();
    }
    match STEMS.iter().find_map(|(old, new)| Some([new, name.strip_prefix(old)?].concat())) {
        Some(renamed) => renamed.into(),
        None if matches!(instruction.opcode.format, Smem | Ds | Flat | Scratch | Global | Buffer) => {
            memory(name).into()
        }
        None => name.into(),
    }
}

fn memory(name: &str) -> String {
    if let Some((start, operation)) = name.split_once("_atomic_").filter(|_| !name.ends_with(['6', '4']))
        && !operation.ends_with("f32")
    {
        let (operation, bits) = operation.strip_suffix("_x2").map_or((operation, 32), |operation| (operation, 64));
        let (operation, letter) = match operation {
            "smin" | "smax" => (&operation[1..], 'i'),
            "umin" | "umax" => (&operation[1..], 'u'),
            _ => (operation, 'u'),
        };
        return format!("{start}_atomic_{operation}_{letter}{bits}");
    }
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
