//! Prints instructions in the assembler's syntax, for fault reports and for checking the decoder.
//!
//! RDNA's lane masks print as in 32-lane code, immediates print as numbers, and mnemonics have no
//! encoding suffix.

use std::fmt::{Display, Formatter, Result};

use super::opcode::{Field, Slot};
use super::{
    ACCUMULATORS, Decoded, Dpp, EXEC, FLOATS, Format, Instruction, Isa, M0, Operand, Role, Sdwa, Size, Special, VCC,
};

impl Display for Decoded {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", self.first)?;
        self.second.map_or(Ok(()), |second| write!(f, " :: {second}"))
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
        match format {
            _ if self.opcode.slots.is_empty() && !(self.isa == Isa::Gfx942 && format == Format::Buffer) => Ok(()),
            Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vop3p => self.vector_modifiers(f),
            Format::Smem | Format::Ds | Format::Flat | Format::Scratch | Format::Global | Format::Buffer => {
                self.memory_modifiers(f)
            }
            _ => Ok(()),
        }
    }
}

impl Instruction {
    fn operand_text(&self, &Slot(role, field, _): &Slot) -> Option<String> {
        let operand = self.operand(role);
        let size = self.sizes[role as usize];
        let format = self.opcode.format;
        let cdna = self.isa.is_cdna();
        let count = if let Size::Words(count) = size { u16::from(count) } else { 1 + u16::from(cdna) };
        let range = |letter: &str, first: u16| match count {
            1 => format!("{letter}{first}"),
            _ => format!("{letter}[{first}:{}]", first + count - 1),
        };
        let mut text = match (operand, count) {
            (Operand::Null, _) => match (format, field) {
                (Format::Flat | Format::Global | Format::Scratch | Format::Buffer, Field::Dst) => return None,
                (Format::Smem, Field::Src1) if self.immediate != 0 || cdna => self.immediate.to_string(),
                (Format::Global | Format::Scratch, _) | (Format::Buffer, Field::Src0) => "off".into(),
                _ => "null".into(),
            },
            (Operand::Scalar(VCC), 2) => "vcc".into(),
            (Operand::Scalar(EXEC), 2) => "exec".into(),
            (Operand::Scalar(M0), _) => "m0".into(),
            (Operand::Scalar(n @ (VCC | 107)), _) => ["vcc_lo", "vcc_hi"][usize::from(n - VCC)].into(),
            (Operand::Scalar(n @ 102..106), _) if cdna => {
                let part = if count == 2 { "" } else { ["_lo", "_hi"][usize::from(n % 2)] };
                format!("{}{part}", if n < 104 { "flat_scratch" } else { "xnack_mask" })
            }
            (Operand::Scalar(n @ EXEC..), _) => ["exec_lo", "exec_hi"][usize::from(n - EXEC)].into(),
            (Operand::Scalar(n @ 108..), _) => range("ttmp", u16::from(n - 108)),
            (Operand::Scalar(n), _) => range("s", n.into()),
            (Operand::Vector(n), _) if size == Size::Half => {
                format!("v{n}.{}", if role.of(self.modifiers.op_sel) { 'h' } else { 'l' })
            }
            (Operand::Vector(n @ ACCUMULATORS..), _) => range("a", n - ACCUMULATORS),
            (Operand::Vector(n), _) => range("v", n),
            (Operand::Integer(n), _) => n.to_string(),
            (Operand::Float(n), _) => format!("{:?}", FLOATS[usize::from(n)] as f32),
            (Operand::Literal(bits), _) if size == Size::Half || cdna && self.has_short_sources() => {
                format!("{:#x}", bits as u16)
            }
            (Operand::Literal(bits), _) => format!("{bits:#x}"),
            (Operand::Special(Special::SharedBase), _) => "src_shared_base".into(),
            (Operand::Special(Special::SharedLimit), _) => "src_shared_limit".into(),
            (Operand::Special(Special::PrivateBase), _) => "src_private_base".into(),
            (Operand::Special(Special::PrivateLimit), _) => "src_private_limit".into(),
            (Operand::Special(Special::VccIsZero), _) => "src_vccz".into(),
            (Operand::Special(Special::ExecIsZero), _) => "src_execz".into(),
            (Operand::Special(Special::Scc), _) => "src_scc".into(),
        };
        if self.modifiers.sdwa.is_some_and(|sdwa| role.of(sdwa.signed)) {
            text = format!("sext({text})");
        }
        if format != Format::Vop3p || self.is_mixed() {
            if role.of(self.modifiers.abs) {
                text = format!("|{text}|");
            }
            if role.of(self.modifiers.neg) {
                text = if text.starts_with(['v', 's', '|', 'e', 'm', 'n', 't', 'f', 'x']) {
                    format!("-{text}")
                } else {
                    format!("neg({text})")
                };
            }
        }
        Some(text)
    }

    fn has_short_sources(&self) -> bool {
        let name = self.opcode.name;
        name.starts_with('v')
            && name.ends_with("16")
            && !["_pk_", "_dot", "_madak", "_madmk"].iter().any(|part| name.contains(part))
    }

    fn is_mixed(&self) -> bool {
        self.opcode.name.starts_with("v_fma_mix")
    }

    fn vector_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        let modifiers = self.modifiers;
        let mut roles: Vec<Role> =
            self.opcode.slots.iter().map(|slot| slot.0).filter(|&role| role as u8 <= Role::C as u8).collect();
        let mut list = |name: &str, roles: &[Role], bits: u8, default: bool| match roles
            .iter()
            .all(|role| role.of(bits) == default)
        {
            true => Ok(()),
            false => write!(f, " {name}:{:?}", roles.iter().map(|role| u8::from(role.of(bits))).collect::<Vec<_>>()),
        };
        match self.opcode.format {
            Format::Vop3p if self.opcode.name.contains("mfma") || self.opcode.name.contains("accvgpr") => {
                let matrix = modifiers.matrix;
                let numbers = [matrix.broadcast_bits, matrix.broadcast_block, matrix.lane_pattern];
                for (name, number) in ["cbsz", "abid", "blgp"].into_iter().zip(numbers).filter(|pair| pair.1 != 0) {
                    write!(f, " {name}:{number}")?;
                }
                if modifiers.neg != 0 {
                    write!(f, " neg:{:?}", [0, 1, 2].map(|source| modifiers.neg >> source & 1))?;
                }
            }
            Format::Vop3 if self.opcode.name.starts_with("v_permlane") => {
                list("op_sel", &roles[..2], modifiers.op_sel, false)?
            }
            Format::Vop3 if self.opcode.name != "v_cndmask_b16" => {
                roles.extend(["_fmac_", "_sr_"].iter().any(|part| self.opcode.name.contains(part)).then_some(Role::C));
                roles.push(Role::Dst);
                list("op_sel", &roles, modifiers.op_sel, false)?;
            }
            Format::Vop3p => {
                list("op_sel", &roles, modifiers.op_sel, false)?;
                if !["_dot4", "_dot8", "_wmma_f32", "_wmma_i32"].iter().any(|part| self.opcode.name.contains(part)) {
                    list("op_sel_hi", &roles, modifiers.op_sel_hi, !self.is_mixed())?;
                }
                if !self.is_mixed() {
                    list("neg_lo", &roles, modifiers.neg, false)?;
                    list("neg_hi", &roles, modifiers.abs, false)?;
                }
            }
            _ => {}
        }
        flags(
            f,
            &[
                (modifiers.clamp, "clamp"),
                (modifiers.omod == 1, "mul:2"),
                (modifiers.omod == 2, "mul:4"),
                (modifiers.omod == 3, "div:2"),
            ],
        )?;
        if let Some(sdwa) = modifiers.sdwa {
            self.selectors(f, sdwa)?;
        }
        let pattern = modifiers.dpp.map_or_else(String::new, |dpp| format!(" {dpp}"));
        f.write_str(&if self.isa.is_cdna() { pattern.replace("row_share", "row_newbcast") } else { pattern })
    }

    fn selectors(&self, f: &mut Formatter<'_>, sdwa: Sdwa) -> Result {
        let part = |part: u8| ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"][usize::from(part)];
        if self.opcode.format != Format::Vopc && !self.opcode.name.ends_with('8') {
            let rest = ["PAD", "SEXT", "PRESERVE"][usize::from(sdwa.rest)];
            write!(f, " dst_sel:{} dst_unused:UNUSED_{rest}", part(sdwa.result))?;
        }
        let sources = if self.opcode.format == Format::Vop1 { 1 } else { 2 };
        (0..sources).try_for_each(|index| write!(f, " src{index}_sel:{}", part(sdwa.sources[index])))
    }

    fn memory_modifiers(&self, f: &mut Formatter<'_>) -> Result {
        flags(f, &[(self.flags.indexed, "idxen"), (self.flags.offset, "offen")])?;
        let offsets = match self.opcode.format {
            Format::Ds if ["2addr", "2_", "2st64"].iter().any(|part| self.opcode.name.contains(part)) => {
                vec![("offset0", self.immediate & 0xff), ("offset1", self.immediate >> 8)]
            }
            Format::Smem if self.operand(Role::B) == Operand::Null => vec![],
            _ => vec![("offset", self.immediate)],
        };
        for (name, offset) in offsets.into_iter().filter(|(_, offset)| *offset != 0) {
            write!(f, " {name}:{offset}")?;
        }
        let [glc, slc, dlc] = match self.isa {
            Isa::Gfx942 if self.opcode.format != Format::Smem => ["sc0", "nt", "sc1"],
            Isa::Gfx11 => ["glc", "slc", "dlc"],
            _ => ["glc", "slc", "scc"],
        };
        let to_shared = self.flags.to_shared && !self.opcode.name.contains("_lds_");
        flags(f, &[(self.flags.glc, glc), (self.flags.slc, slc), (self.flags.dlc, dlc), (to_shared, "lds")])
    }
}

fn flags(f: &mut Formatter<'_>, flags: &[(bool, &str)]) -> Result {
    flags.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| write!(f, " {name}"))
}

impl Display for Dpp {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Eight { selectors, fetch_inactive } => {
                write!(f, "dpp8:{:?}", std::array::from_fn::<_, 8, _>(|lane| selectors >> (3 * lane) & 7))?;
                flags(f, &[(fetch_inactive, "fi:1")])
            }
            Self::Row { control, row_mask, bank_mask, zero_if_invalid, fetch_inactive } => {
                match (control >> 4, control & 15) {
                    (0x10, n) => write!(f, "row_shl:{n}"),
                    (0x11, n) => write!(f, "row_shr:{n}"),
                    (0x12, n) => write!(f, "row_ror:{n}"),
                    (0x14, 0) => write!(f, "row_mirror"),
                    (0x13, n) => write!(f, "wave_{}:1", ["shl", "rol", "shr", "ror"][usize::from(n / 4)]),
                    (0x14, 1) => write!(f, "row_half_mirror"),
                    (0x14, n) => write!(f, "row_bcast:{}", if n == 2 { 15 } else { 31 }),
                    (0x15, n) => write!(f, "row_share:{n}"),
                    (0x16, n) => write!(f, "row_xmask:{n}"),
                    _ => write!(f, "quad_perm:{:?}", [0, 2, 4, 6].map(|low| control >> low & 3)),
                }?;
                write!(f, " row_mask:{row_mask:#x} bank_mask:{bank_mask:#x}")?;
                flags(f, &[(zero_if_invalid, "bound_ctrl:1"), (fetch_inactive, "fi:1")])
            }
        }
    }
}
