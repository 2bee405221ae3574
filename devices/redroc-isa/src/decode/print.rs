//! Prints GPU instructions in the assembler's syntax, for the emulator's fault reports and for checking the decoder
//! against LLVM's.
//!
//! The text is the mnemonic, the operands, and then the modifiers that differ from their defaults. The special cases
//! here all follow what LLVM's disassembler prints, with three exceptions: RDNA's lane masks print as in 32-lane code,
//! immediates print as numbers, and mnemonics have no encoding suffix.

use std::fmt::{Display, Formatter, Result};

use redroc_targets::Encodings;

use super::Decoded;
use super::instruction::{ACCUMULATORS, EXEC, INLINE_FLOATS, Instruction, M0, Operand, Special, TTMP0, VCC};
use super::modifiers::{Dpp, RowPattern, Sdwa, SdwaPart, SdwaUnused};
use super::opcode::{Field, Format, Role, Size, Slot};

// The scalar registers that only need a name here. They are pairs that CDNA alone has.
const FLAT_SCRATCH: u8 = 102;
const XNACK_MASK: u8 = 104;

impl Display for Decoded {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", self.first)?;
        if let Some(second) = self.second {
            write!(f, " :: {second}")?;
        }
        Ok(())
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let format = self.opcode.format;
        let mut operands: Vec<String> = self.opcode.slots.iter().filter_map(|slot| self.operand_text(slot)).collect();
        if matches!(format, Format::Sopk | Format::Sopp) || self.opcode.name.starts_with("s_sendmsg_rtn") {
            operands.push(format!("{:#x}", self.immediate as u16));
        }
        write!(f, "{} {}", self.opcode.name, operands.join(", "))?;

        // Without operands there are no modifiers either, except for the scope of a cache-control instruction.
        let has_scope = format == Format::Global || (format == Format::Buffer && self.isa.features().has_cache_scopes);
        if self.opcode.slots.is_empty() && !has_scope {
            return Ok(());
        }
        match format {
            Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vop3p => self.write_vector_modifiers(f),
            _ if format.is_memory() => self.write_memory_modifiers(f),
            _ => Ok(()),
        }
    }
}

// Operands.
impl Instruction {
    /// One operand with its source modifiers, or `None` if the assembler leaves it out. The role says which source or
    /// destination it is, and is also its bit in a modifier.
    fn operand_text(&self, &Slot(role, field, _): &Slot) -> Option<String> {
        let size = self.size(role);
        let is_cdna = self.isa.encodings() == Encodings::Cdna;
        let count = match size {
            Size::Words(count) => u16::from(count),
            // A mask takes two registers on CDNA, whose waves have 64 lanes. CDNA's tables have no `Half`.
            Size::Half | Size::Mask => 1 + u16::from(is_cdna),
        };
        let has_short_literal =
            size == Size::Half || !self.isa.features().has_half_registers && self.has_16_bit_sources();

        let text = match self.operand(role) {
            Operand::Null => self.null_text(field)?,
            Operand::Scalar(first) => scalar_text(first, count, is_cdna),
            Operand::Vector(register) if size == Size::Half => {
                // The operand's bit of `op_sel` picks the high half of its register.
                let half = if role.is_set_in(self.modifiers.op_sel) { 'h' } else { 'l' };
                format!("v{register}.{half}")
            }
            Operand::Vector(first @ ACCUMULATORS..) => register_range("a", first - ACCUMULATORS, count),
            Operand::Vector(first) => register_range("v", first, count),
            Operand::Integer(value) => value.to_string(),
            Operand::Float(index) if self.opcode.format == Format::Sopc && self.opcode.name.ends_with("f16") => {
                format!("{:#x}", half::f16::from_f64(INLINE_FLOATS[usize::from(index)]).to_bits())
            }
            Operand::Float(index) => format!("{:?}", INLINE_FLOATS[usize::from(index)] as f32),
            Operand::Literal(bits) if has_short_literal => format!("{:#x}", bits as u16),
            Operand::Literal(bits) => format!("{bits:#x}"),
            Operand::Special(special) => special_name(special).into(),
        };
        Some(self.with_source_modifiers(role, text))
    }

    /// What stands for an absent operand in this field, if anything does.
    fn null_text(&self, field: Field) -> Option<String> {
        let writes_zero_offset = matches!(self.isa.encodings(), Encodings::Cdna | Encodings::Rdna4);
        Some(match (self.opcode.format, field) {
            (Format::Flat | Format::Global | Format::Scratch | Format::Buffer, Field::Dst) => return None,
            // The immediate offset takes the place of the offset register.
            (Format::Smem, Field::Src1) if self.immediate != 0 || writes_zero_offset => self.immediate.to_string(),
            (Format::Global | Format::Scratch, _) | (Format::Buffer, Field::Src0) => "off".into(),
            _ => "null".into(),
        })
    }

    fn with_source_modifiers(&self, role: Role, mut text: String) -> String {
        if self.modifiers.sdwa.is_some_and(|sdwa| role.is_set_in(sdwa.sign_extend)) {
            text = format!("sext({text})");
        }
        // Packed instructions list their negations after the operands.
        if self.opcode.format == Format::Vop3p && !self.is_mixed_precision() {
            return text;
        }

        if role.is_set_in(self.modifiers.abs) {
            text = format!("|{text}|");
        }
        if role.is_set_in(self.modifiers.neg) {
            // A minus sign before a number would read as part of the number.
            // The letters start the names of registers: `v0`, `s0`, `exec`, `m0`, `null`, `ttmp0`, `flat_scratch` and
            // `xnack_mask`.
            let is_register_or_abs = text.starts_with(['v', 's', '|', 'e', 'm', 'n', 't', 'f', 'x']);
            text = if is_register_or_abs { format!("-{text}") } else { format!("neg({text})") };
        }
        text
    }

    /// Whether a literal has 16 bits. Older GPUs' tables give such sources the size of a word, so this goes by the name.
    fn has_16_bit_sources(&self) -> bool {
        let name = self.opcode.name;
        let takes_whole_literal =
            self.opcode.name_contains_any(&["_pk_", "_dot", "_madak", "_madmk", "_fmaak", "_fmamk"]);
        name.starts_with('v') && name.ends_with("16") && !takes_whole_literal
    }

    /// Whether it is a `v_fma_mix`, which has the packed encoding but uses `neg` and `abs` as unpacked instructions do.
    fn is_mixed_precision(&self) -> bool {
        self.opcode.name.starts_with("v_fma_mix")
    }
}

/// `v3` for one register, and `v[3:4]` for several.
fn register_range(prefix: &str, first: u16, count: u16) -> String {
    match count {
        1 => format!("{prefix}{first}"),
        _ => format!("{prefix}[{first}:{}]", first + count - 1),
    }
}

/// The text of `count` scalar registers, by their special name if they have one.
fn scalar_text(first: u8, count: u16, is_cdna: bool) -> String {
    let half_suffix = if first.is_multiple_of(2) { "_lo" } else { "_hi" };
    let suffix_unless_pair = if count == 2 { "" } else { half_suffix };
    match first {
        VCC if count == 2 => "vcc".into(),
        EXEC if count == 2 => "exec".into(),
        M0 => "m0".into(),
        VCC..TTMP0 => format!("vcc{half_suffix}"),
        EXEC.. => format!("exec{half_suffix}"),
        FLAT_SCRATCH..XNACK_MASK if is_cdna => format!("flat_scratch{suffix_unless_pair}"),
        XNACK_MASK..VCC if is_cdna => format!("xnack_mask{suffix_unless_pair}"),
        TTMP0..M0 => register_range("ttmp", u16::from(first - TTMP0), count),
        _ => register_range("s", first.into(), count),
    }
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::SharedBase => "src_shared_base",
        Special::SharedLimit => "src_shared_limit",
        Special::PrivateBase => "src_private_base",
        Special::PrivateLimit => "src_private_limit",
        Special::VccIsZero => "src_vccz",
        Special::ExecIsZero => "src_execz",
        Special::Scc => "src_scc",
    }
}

// The modifiers after the operands. Each is written with a space before it.
impl Instruction {
    fn write_vector_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = self.modifiers;
        match self.opcode.format {
            Format::Vop3p if self.opcode.name_contains_any(&["mfma", "accvgpr"]) => self.write_matrix_modifiers(f)?,
            Format::Vop3p => self.write_packed_modifiers(f)?,
            Format::Vop3 if let Some(byte) = self.selected_byte() => write_nonzero(f, "byte_sel", byte.into())?,
            Format::Vop3 => write_role_bits(f, "op_sel", &self.op_sel_roles(), modifiers.op_sel, false)?,
            _ => {}
        }

        write_flag(f, "clamp", modifiers.clamp)?;
        write_flag(f, "mul:2", modifiers.omod == 1)?;
        write_flag(f, "mul:4", modifiers.omod == 2)?;
        write_flag(f, "div:2", modifiers.omod == 3)?;
        if let Some(sdwa) = modifiers.sdwa {
            self.write_sdwa(f, sdwa)?;
        }
        if let Some(dpp) = modifiers.dpp {
            self.write_dpp(f, dpp)?;
        }
        Ok(())
    }

    fn source_roles(&self) -> Vec<Role> {
        self.opcode.roles().filter(|role| Role::SOURCES.contains(role)).collect()
    }

    /// The operands whose `op_sel` bits a VOP3 instruction lists.
    fn op_sel_roles(&self) -> Vec<Role> {
        let mut roles = self.source_roles();
        match self.opcode.name {
            "v_cndmask_b16" => roles.clear(),
            name if name.starts_with("v_cmpx") && !self.isa.features().cmpx_has_destination => {}
            // Here the first two bits are flags of the permutation.
            name if name.starts_with("v_permlane") => roles.truncate(2),
            _ => {
                // These also read their destination, as a third source that is not written out.
                if self.opcode.name_contains_any(&["_fmac_", "_sr_"]) {
                    roles.push(Role::C);
                }
                roles.push(Role::Dst);
            }
        }
        roles
    }

    fn write_packed_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = self.modifiers;
        let sources = self.source_roles();
        // The last argument is the bits' default value, which is not printed.
        write_role_bits(f, "op_sel", &sources, modifiers.op_sel, false)?;
        let is_rdna4_wmma = self.isa.encodings() == Encodings::Rdna4 && self.opcode.name.contains("_wmma_");
        if !is_rdna4_wmma && !self.opcode.name_contains_any(&["_dot4", "_dot8", "_wmma_f32", "_wmma_i32"]) {
            // Unlike the others, this modifier defaults to all ones, except in `v_fma_mix`.
            write_role_bits(f, "op_sel_hi", &sources, modifiers.op_sel_hi, !self.is_mixed_precision())?;
        }
        if !self.is_mixed_precision() {
            write_role_bits(f, "neg_lo", &sources, modifiers.neg, false)?;
            // In a packed instruction, the `abs` bits negate a source for the high result.
            write_role_bits(f, "neg_hi", &sources, modifiers.abs, false)?;
        }
        Ok(())
    }

    fn write_matrix_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let matrix = self.modifiers.matrix;
        write_nonzero(f, "cbsz", matrix.broadcast_bits.into())?;
        write_nonzero(f, "abid", matrix.broadcast_block.into())?;
        write_nonzero(f, "blgp", matrix.lane_pattern.into())?;
        write_role_bits(f, "neg", &Role::SOURCES, self.modifiers.neg, false)
    }

    /// SDWA (sub-dword addressing) selects bytes or halves of registers.
    fn write_sdwa(&self, f: &mut Formatter<'_>, sdwa: Sdwa) -> Result {
        if self.opcode.sdwa_selects_result() {
            let unused = match sdwa.unused {
                SdwaUnused::Zero => "UNUSED_PAD",
                SdwaUnused::SignExtend => "UNUSED_SEXT",
                SdwaUnused::Preserve => "UNUSED_PRESERVE",
            };
            write!(f, " dst_sel:{} dst_unused:{unused}", sdwa_part_name(sdwa.result))?;
        }
        write!(f, " src0_sel:{}", sdwa_part_name(sdwa.sources[0]))?;
        if self.opcode.format != Format::Vop1 {
            write!(f, " src1_sel:{}", sdwa_part_name(sdwa.sources[1]))?;
        }
        Ok(())
    }

    /// DPP (data-parallel primitives) takes a source from another lane.
    fn write_dpp(&self, f: &mut Formatter<'_>, dpp: Dpp) -> Result {
        match dpp {
            Dpp::Eight { selectors, fetch_inactive } => {
                let sources: [u32; 8] = std::array::from_fn(|lane| (selectors >> (3 * lane)) & 7);
                write!(f, " dpp8:{sources:?}")?;
                write_flag(f, "fi:1", fetch_inactive)
            }
            Dpp::Row { pattern, row_mask, bank_mask, zero_if_invalid, fetch_inactive } => {
                self.write_row_pattern(f, pattern)?;
                write!(f, " row_mask:{row_mask:#x} bank_mask:{bank_mask:#x}")?;
                write_flag(f, "bound_ctrl:1", zero_if_invalid)?;
                write_flag(f, "fi:1", fetch_inactive)
            }
        }
    }

    fn write_row_pattern(&self, f: &mut Formatter<'_>, pattern: RowPattern) -> Result {
        match pattern {
            RowPattern::QuadPermute(selectors) => {
                let sources: [u8; 4] = std::array::from_fn(|lane| (selectors >> (2 * lane)) & 3);
                write!(f, " quad_perm:{sources:?}")
            }
            RowPattern::ShiftLeft(lanes) => write!(f, " row_shl:{lanes}"),
            RowPattern::ShiftRight(lanes) => write!(f, " row_shr:{lanes}"),
            RowPattern::RotateRight(lanes) => write!(f, " row_ror:{lanes}"),
            RowPattern::Mirror => write!(f, " row_mirror"),
            RowPattern::HalfMirror => write!(f, " row_half_mirror"),
            RowPattern::Share(lane) if self.isa.encodings() == Encodings::Cdna => write!(f, " row_newbcast:{lane}"),
            RowPattern::Share(lane) => write!(f, " row_share:{lane}"),
            RowPattern::XorMask(mask) => write!(f, " row_xmask:{mask}"),
            RowPattern::WaveShiftLeft => write!(f, " wave_shl:1"),
            RowPattern::WaveRotateLeft => write!(f, " wave_rol:1"),
            RowPattern::WaveShiftRight => write!(f, " wave_shr:1"),
            RowPattern::WaveRotateRight => write!(f, " wave_ror:1"),
            RowPattern::Broadcast15 => write!(f, " row_bcast:15"),
            RowPattern::Broadcast31 => write!(f, " row_bcast:31"),
        }
    }

    fn write_memory_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let format = self.opcode.format;
        write_flag(f, "idxen", self.flags.has_index)?;
        write_flag(f, "offen", self.flags.has_offset)?;

        match format {
            // These names mark the shared memory accesses with two addresses, which have an offset for each.
            Format::Ds if self.opcode.name_contains_any(&["2addr", "2_", "2st64"]) => {
                let [first, second] = self.offset_pair();
                write_nonzero(f, "offset0", first)?;
                write_nonzero(f, "offset1", second)?;
            }
            // The offset has been written as an operand.
            Format::Smem if self.operand(Role::B) == Operand::Null => {}
            _ if self.opcode.slots.is_empty() => {}
            _ => write_nonzero(f, "offset", self.immediate)?,
        }

        if self.isa.encodings() == Encodings::Rdna4 {
            return self.write_hint_and_scope(f);
        }
        // The same three bits of cache policy have different names in each instruction set.
        let [glc, slc, dlc] = if self.isa.features().has_cache_scopes && format != Format::Smem {
            ["sc0", "nt", "sc1"]
        } else if self.isa.encodings() == Encodings::Cdna {
            ["glc", "slc", "scc"]
        } else {
            ["glc", "slc", "dlc"]
        };
        write_flag(f, glc, self.flags.glc)?;
        write_flag(f, slc, self.flags.slc)?;
        write_flag(f, dlc, self.flags.dlc)?;
        write_flag(f, "lds", self.flags.to_shared && !self.opcode.name.contains("_lds_"))
    }

    /// RDNA 4's cache policy. A temporal hint's name depends on the kind of access, and one without a name is a number.
    fn write_hint_and_scope(&self, f: &mut Formatter<'_>) -> Result {
        const SCOPES: [&str; 4] = ["CU", "SE", "DEV", "SYS"];
        let scope = SCOPES[usize::from(self.flags.scope)];
        let is_store = self.opcode.name.contains("_store");

        let (kind, names) = if self.opcode.is_atomic() {
            // Only an atomic with a wide scope can cascade.
            let rest = match scope {
                "DEV" | "SYS" => ["CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"],
                _ => ["0x4", "0x5", "0x6", "0x7"],
            };
            ("ATOMIC", ["RETURN", "NT", "NT_RETURN", rest[0], rest[1], rest[2], rest[3]])
        } else if is_store {
            let third = if scope == "SYS" { "BYPASS" } else { "WB" };
            ("STORE", ["NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", "NT_WB"])
        } else {
            let third = if scope == "SYS" { "BYPASS" } else { "LU" };
            ("LOAD", ["NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", ""])
        };
        match self.flags.temporal_hint {
            0 => {}
            hint if names[usize::from(hint) - 1].is_empty() => write!(f, " th:{hint:#x}")?,
            hint => write!(f, " th:TH_{kind}_{}", names[usize::from(hint) - 1])?,
        }
        write_flag(f, &format!("scope:SCOPE_{scope}"), self.flags.scope != 0)
    }
}

fn sdwa_part_name(part: SdwaPart) -> &'static str {
    match part {
        SdwaPart::Byte0 => "BYTE_0",
        SdwaPart::Byte1 => "BYTE_1",
        SdwaPart::Byte2 => "BYTE_2",
        SdwaPart::Byte3 => "BYTE_3",
        SdwaPart::LowHalf => "WORD_0",
        SdwaPart::HighHalf => "WORD_1",
        SdwaPart::Whole => "DWORD",
    }
}

fn write_flag(f: &mut Formatter<'_>, name: &str, is_set: bool) -> Result {
    if is_set { write!(f, " {name}") } else { Ok(()) }
}

fn write_nonzero(f: &mut Formatter<'_>, name: &str, value: i32) -> Result {
    if value != 0 { write!(f, " {name}:{value}") } else { Ok(()) }
}

/// Writes these roles' bits of a modifier as a list, such as `op_sel:[0, 1, 0]`, unless all of them are the `default`.
fn write_role_bits(f: &mut Formatter<'_>, name: &str, roles: &[Role], modifier: u8, default: bool) -> Result {
    if roles.iter().all(|role| role.is_set_in(modifier) == default) {
        return Ok(());
    }
    let bits: Vec<u8> = roles.iter().map(|role| role.is_set_in(modifier).into()).collect();
    write!(f, " {name}:{bits:?}")
}
