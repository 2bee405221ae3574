//! Reads a code object, which is an ELF shared library of GPU code, and lays it out in the emulated GPU's memory.
//!
//! [`Image::load`](super::Image::load) allocates [`CodeObject::loaded_size`] bytes. [`CodeObject::place`] then copies
//! the loadable segments there and applies the relocations, as a dynamic linker would. The result is called the
//! *image*. The file may be damaged, so every offset in it is checked.

use std::collections::HashMap;

use object::read::elf::{ElfFile64, ElfSymbol64, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation, RelocationFlags,
    RelocationTarget, SectionKind, SymbolKind, elf,
};

use crate::agent::Agent;
use crate::ffi::{Result, Status};

/// Ends the symbol of a kernel's descriptor: the 64 bytes that say how to start the kernel.
pub const KERNEL_SUFFIX: &str = ".kd";

const INVALID: Status = Status::INVALID_CODE_OBJECT;
/// The most loadable segments that a file may have. Linkers make three or four.
/// The limit is a generous margin, which bounds the copying that a damaged file can ask for.
const MAX_SEGMENTS: usize = 64;

// The types of dynamic relocation.
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// A kernel's descriptor, or a variable, in a loaded code object. Its address is HIP's `hsa_executable_symbol_t`.
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub is_constant: bool,
    pub agent: Agent,
}

impl Symbol {
    pub fn is_kernel(&self) -> bool {
        self.name.ends_with(KERNEL_SUFFIX)
    }
}

/// The machine code in a file, and its offset in the loaded image.
#[derive(Default)]
pub struct ExecutableSegment<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// An ELF file for an AMD GPU.
pub struct CodeObject<'a> {
    file: ElfFile64<'a, LittleEndian>,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).map_err(|_| INVALID)?;
        if file.elf_header().e_machine.get(LittleEndian) != elf::EM_AMDGPU {
            return Err(INVALID);
        }
        Ok(Self { file })
    }

    /// The ELF header's flags, which say which GPU the code is for.
    pub fn flags(&self) -> u32 {
        self.file.elf_header().e_flags.get(LittleEndian).0
    }

    pub fn has_line_table(&self) -> bool {
        self.file.section_by_name(".debug_line").is_some()
    }

    fn loadable_segments(&self) -> impl Iterator<Item = &'a elf::ProgramHeader64<LittleEndian>> + use<'a> {
        self.file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD)
    }

    /// How many bytes the file takes in memory. Fails if it has no loadable segment, or too many.
    pub fn loaded_size(&self) -> Result<u64> {
        if self.loadable_segments().count() > MAX_SEGMENTS {
            return Err(INVALID);
        }
        let ends = self
            .loadable_segments()
            .map(|segment| segment.p_vaddr(LittleEndian).saturating_add(segment.p_memsz(LittleEndian)));
        ends.max().ok_or(INVALID)
    }

    /// Fills `contents`, which kernels see at the address `base`, and returns the last executable segment.
    pub fn place(
        &self,
        contents: &mut [u8],
        base: u64,
        external_variables: &HashMap<String, u64>,
    ) -> Result<ExecutableSegment<'a>> {
        let mut executable = ExecutableSegment::default();
        for segment in self.loadable_segments() {
            let offset = segment.p_vaddr(LittleEndian);
            let bytes = segment.data(LittleEndian, self.file.data()).map_err(|()| INVALID)?;
            write_at(contents, offset, bytes)?;
            if segment.p_flags(LittleEndian).contains(elf::PF_X) {
                executable = ExecutableSegment { offset, bytes };
            }
        }

        for (offset, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            let target = self.relocation_target(&relocation, base, external_variables)?;
            let value = target.wrapping_add_signed(relocation.addend()).to_le_bytes();
            let RelocationFlags::Elf { r_type } = relocation.flags() else { return Err(INVALID) };
            let stored_part = match r_type.0 {
                R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => &value[..4],
                R_AMDGPU_ABS32_HI => &value[4..],
                R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => &value[..],
                _ => return Err(INVALID),
            };
            write_at(contents, offset, stored_part)?;
        }
        Ok(executable)
    }

    /// The address to which a relocation's addend is added: its symbol's, or else the image's own.
    fn relocation_target(
        &self,
        relocation: &Relocation,
        base: u64,
        external_variables: &HashMap<String, u64>,
    ) -> Result<u64> {
        let RelocationTarget::Symbol(index) = relocation.target() else { return Ok(base) };
        let table = self.file.dynamic_symbol_table().ok_or(INVALID)?;
        let symbol = table.symbol_by_index(index).map_err(|_| INVALID)?;
        if !symbol.is_undefined() {
            return Ok(base.wrapping_add(symbol.address()));
        }
        let name = symbol.name().map_err(|_| Status::VARIABLE_UNDEFINED)?;
        external_variables.get(name).copied().ok_or(Status::VARIABLE_UNDEFINED)
    }

    /// The kernels and variables that the file defines, in order of name, at their addresses once loaded at `base`.
    pub fn symbols(&self, base: u64, agent: Agent) -> Vec<Symbol> {
        let to_symbol = |entry: ElfSymbol64<LittleEndian>| {
            let section = self.file.section_by_index(entry.section_index()?).ok()?;
            Some(Symbol {
                name: entry.name().ok()?.into(),
                address: base.wrapping_add(entry.address()),
                size: entry.size(),
                is_constant: section.kind() == SectionKind::ReadOnlyData,
                agent,
            })
        };
        let entries = self.file.dynamic_symbols().chain(self.file.symbols());
        // A kernel is known by its descriptor, which is data. So this keeps kernels and variables, and drops code.
        let defined_data = entries.filter(|entry| entry.kind() == SymbolKind::Data && !entry.is_undefined());
        let mut symbols: Vec<Symbol> = defined_data.filter_map(to_symbol).collect();

        // An exported symbol is in both tables.
        symbols.sort_by(|a, b| a.name.cmp(&b.name));
        symbols.dedup_by(|a, b| a.name == b.name);
        symbols
    }
}

/// Copies bytes into the image, or fails if they do not fit.
fn write_at(contents: &mut [u8], offset: u64, bytes: &[u8]) -> Result {
    let from_offset = contents.get_mut(offset as usize..).ok_or(INVALID)?;
    from_offset.get_mut(..bytes.len()).ok_or(INVALID)?.copy_from_slice(bytes);
    Ok(())
}
