//! Places a code object in device memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};
use redroc_isa::{Code, Isa};

use crate::agent::{Agent, GPU_MEMORY, Model};
use crate::ffi::{Result, Status};
use crate::memory::{self, Allocation, Purpose};

const INVALID: Status = Status::INVALID_CODE_OBJECT;
const KERNEL_SUFFIX: &str = ".kd";
/// Linkers make three or four.
const MAX_SEGMENTS: usize = 64;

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
    /// Unlike its address, this is never used again.
    pub serial: u64,
    pub base: u64,
    pub isa: Isa,
    pub code: Code,
    /// In order of name.
    pub symbols: Vec<Symbol>,
    /// The whole file, if it has debug information.
    debuggable: Vec<u8>,
}

impl Image {
    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.binary_search_by(|symbol| symbol.name.as_str().cmp(name)).ok().map(|index| &self.symbols[index])
    }

    /// The symbol of the kernel with this descriptor.
    pub fn kernel_symbol(&self, descriptor: u64) -> &str {
        let symbol = self.symbols.iter().find(|symbol| symbol.address == descriptor && symbol.is_kernel());
        symbol.map_or("?", |symbol| symbol.name.trim_end_matches(KERNEL_SUFFIX))
    }

    /// Its name in the source.
    pub fn kernel_name(&self, descriptor: u64) -> String {
        demangle(self.kernel_symbol(descriptor))
    }

    pub fn source_lines(&self, offset: u64) -> Vec<String> {
        super::source::lines(&self.debuggable, offset).unwrap_or_default()
    }
}

/// A C++ symbol's name in the source. Any other stays as it is.
pub fn demangle(name: &str) -> String {
    // The demangler does not know these types, but it does know a vendor's.
    let known = name.replace("DF16_", "u8_Float16").replace("DF16b", "u6__bf16");
    let attempt = |text: &str| cpp_demangle::Symbol::new(text).ok()?.demangle().ok();
    Some(name)
        .filter(|name| name.starts_with("_Z"))
        .and_then(|_| attempt(name).or_else(|| attempt(&known)))
        .unwrap_or_else(|| name.into())
}

/// Loads a code object, taking the variables that it does not define from `external`.
pub fn load(bytes: &[u8], agent: Agent, external: &HashMap<String, u64>) -> Result<Arc<Allocation>> {
    let file = Elf::parse(bytes).map_err(|_| INVALID)?;
    let header = file.elf_header();
    if header.e_machine.get(LittleEndian) != elf::EM_AMDGPU {
        return Err(INVALID);
    }
    let Model { isa, elf_machines, .. } = *agent.gpu()?.model;
    if !elf_machines.contains(&(header.e_flags.get(LittleEndian).0 & 0xff)) {
        return Err(Status::INCOMPATIBLE);
    }
    let segments = || file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD);
    let len = segments()
        .map(|segment| segment.p_vaddr(LittleEndian).saturating_add(segment.p_memsz(LittleEndian)))
        .max()
        .filter(|_| segments().count() <= MAX_SEGMENTS)
        .ok_or(INVALID)?;
    if len > GPU_MEMORY {
        return Err(Status::OUT_OF_RESOURCES);
    }

    let allocation = memory::allocate(len as usize, agent, Purpose::Code(OnceLock::new()))?;
    let base = allocation.range.start;
    // SAFETY: the allocation is this long, and nobody else knows of it yet.
    let contents = unsafe { std::slice::from_raw_parts_mut(allocation.pointer(), len as usize) };
    let mut fill = || {
        let mut code = Code::new(isa, base, &[]);
        for segment in segments() {
            let offset = segment.p_vaddr(LittleEndian);
            let data = segment.data(LittleEndian, bytes).map_err(|()| INVALID)?;
            write(contents, offset, data)?;
            if segment.p_flags(LittleEndian).contains(elf::PF_X) {
                code = Code::new(isa, base + offset, data);
            }
        }
        relocate(&file, contents, base, external)?;
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let debuggable = if file.section_by_name(".debug_line").is_some() { bytes.to_vec() } else { Vec::new() };
        Ok(Image {
            serial: SERIALS.fetch_add(1, Relaxed),
            base,
            isa,
            code,
            symbols: symbols(&file, base, agent),
            debuggable,
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_code_object_is_an_error_or_fits_the_gpu() {
        let bundle = include_bytes!("../../../../crates/redroc/tests/hip/fixtures/plain.hipfb");
        let accepts = |bytes: &[u8]| {
            let Ok(allocation) = load(bytes, Agent(2), &HashMap::new()) else { return false };
            let image = allocation.image().unwrap();
            assert!(allocation.range.end - image.base <= GPU_MEMORY);
            image.symbols.iter().for_each(|symbol| drop(image.kernel_name(symbol.address)));
            memory::free(image.base).is_ok()
        };
        let mut tails = (0..bundle.len()).map(|start| &bundle[start..]).filter(|tail| tail.starts_with(&elf::ELFMAG));
        let own = tails.find(|tail| accepts(tail)).expect("the bundle must have code for this GPU");
        let len = (0..=own.len()).find(|&len| Elf::parse(&own[..len]).is_ok()).unwrap();
        redroc_tests::survives_damage(&own[..len], 5000, accepts);
    }
}
