//! Places a code object in device memory.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};
use redroc_isa::Code;

use crate::agent::Agent;
use crate::ffi::{Result, Status};
use crate::memory::{self, Allocation, Purpose};

const INVALID: Status = Status::INVALID_CODE_OBJECT;
/// In the ELF flags, code for any gfx11 processor.
const GFX11_GENERIC: u32 = 0x54;
const KERNEL_SUFFIX: &str = ".kd";

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// A kernel's descriptor, or a variable.
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub constant: bool,
    pub agent: Agent,
}

impl Symbol {
    pub fn is_kernel(&self) -> bool {
        self.name.ends_with(KERNEL_SUFFIX)
    }
}

/// A loaded code object.
pub struct Image {
    pub base: u64,
    pub code: Code,
    /// In order of name.
    pub symbols: Vec<Symbol>,
}

impl Image {
    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.binary_search_by(|symbol| symbol.name.as_str().cmp(name)).ok().map(|index| &self.symbols[index])
    }

    /// The name in the source of the kernel with this descriptor.
    pub fn kernel_name(&self, descriptor: u64) -> String {
        let symbol = self.symbols.iter().find(|symbol| symbol.address == descriptor && symbol.is_kernel());
        let name = symbol.map_or("?", |symbol| symbol.name.trim_end_matches(KERNEL_SUFFIX));
        let mangled = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
        mangled.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into())
    }
}

/// Loads a code object, taking the variables that it does not define from `external`.
pub fn load(bytes: &[u8], agent: Agent, external: &HashMap<String, u64>) -> Result<Arc<Allocation>> {
    let file = Elf::parse(bytes).map_err(|_| INVALID)?;
    let header = file.elf_header();
    if header.e_machine.get(LittleEndian) != elf::EM_AMDGPU {
        return Err(INVALID);
    }
    if ![agent.gpu()?.model.elf_machine, GFX11_GENERIC].contains(&(header.e_flags.get(LittleEndian).0 & 0xff)) {
        return Err(Status::INCOMPATIBLE);
    }
    let segments = || file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD);
    let len = segments()
        .map(|segment| segment.p_vaddr(LittleEndian).saturating_add(segment.p_memsz(LittleEndian)))
        .max()
        .ok_or(INVALID)?;

    let allocation = memory::allocate(len as usize, agent, Purpose::Code(OnceLock::new()))?;
    let base = allocation.range.start;
    // SAFETY: the allocation is this long, and nobody else knows of it yet.
    let contents = unsafe { std::slice::from_raw_parts_mut(allocation.pointer(), len as usize) };
    let mut fill = || {
        let mut code = Code::new(base, &[]);
        for segment in segments() {
            let (offset, data) =
                (segment.p_vaddr(LittleEndian), segment.data(LittleEndian, bytes).map_err(|()| INVALID)?);
            write(contents, offset, data)?;
            if segment.p_flags(LittleEndian).contains(elf::PF_X) {
                code = Code::new(base + offset, data);
            }
        }
        relocate(&file, contents, base, external)?;
        Ok(Image { base, code, symbols: symbols(&file, base, agent) })
    };
    match (fill(), &allocation.purpose) {
        (Ok(image), Purpose::Code(slot)) => {
            slot.get_or_init(|| image);
            Ok(allocation)
        }
        (failed, _) => memory::free(base).and(Err(failed.err().unwrap_or(INVALID))),
    }
}

fn write(contents: &mut [u8], offset: u64, data: &[u8]) -> Result {
    contents
        .get_mut(offset as usize..)
        .and_then(|rest| rest.get_mut(..data.len()))
        .ok_or(INVALID)?
        .copy_from_slice(data);
    Ok(())
}

fn relocate(file: &Elf, contents: &mut [u8], base: u64, external: &HashMap<String, u64>) -> Result {
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let target = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol =
                    file.dynamic_symbol_table().and_then(|table| table.symbol_by_index(index).ok()).ok_or(INVALID)?;
                match symbol.is_undefined() {
                    true => {
                        *symbol.name().ok().and_then(|name| external.get(name)).ok_or(Status::VARIABLE_UNDEFINED)?
                    }
                    false => base.wrapping_add(symbol.address()),
                }
            }
            _ => base,
        };
        let value = target.wrapping_add_signed(relocation.addend()).to_le_bytes();
        let RelocationFlags::Elf { r_type } = relocation.flags() else { return Err(INVALID) };
        let part = match r_type.0 {
            1 | 6 => &value[..4], // R_AMDGPU_ABS32_LO, R_AMDGPU_ABS32
            2 => &value[4..],     // R_AMDGPU_ABS32_HI
            3 | 13 => &value[..], // R_AMDGPU_ABS64, R_AMDGPU_RELATIVE64
            _ => return Err(INVALID),
        };
        write(contents, offset, part)?;
    }
    Ok(())
}

fn symbols(file: &Elf, base: u64, agent: Agent) -> Vec<Symbol> {
    use object::ObjectSection;
    let data = file
        .dynamic_symbols()
        .chain(file.symbols())
        .filter(|symbol| symbol.kind() == object::SymbolKind::Data && !symbol.is_undefined());
    let describe = |symbol: object::read::elf::ElfSymbol64<LittleEndian>| {
        let constant = file.section_by_index(symbol.section_index()?).ok()?.kind() == object::SectionKind::ReadOnlyData;
        Some(Symbol {
            name: symbol.name().ok()?.into(),
            address: base.wrapping_add(symbol.address()),
            size: symbol.size(),
            constant,
            agent,
        })
    };
    let mut symbols: Vec<Symbol> = data.filter_map(describe).collect();
    symbols.sort_by(|a, b| a.name.cmp(&b.name));
    symbols.dedup_by(|a, b| a.name == b.name);
    symbols
}
