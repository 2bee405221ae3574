//! Checks a code object's ELF structure, and reads its kernels' descriptions from its notes.

use std::ops::Range;

use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};
use rmpv::Value;

use super::damaged;
use crate::{Arch, Error, ErrorKind, Result};

/// `NT_AMDGPU_METADATA`: a MessagePack map.
const METADATA_NOTE: u32 = 32;
const NOTE_HEADER: usize = size_of::<elf::NoteHeader64<LittleEndian>>();
/// Deeper than any real note, and shallow enough for a small stack.
const MAX_DEPTH: usize = 32;
/// Linkers make three or four.
const MAX_SEGMENTS: usize = 64;

#[derive(Default)]
pub(crate) struct Metadata {
    pub arch: Option<Arch>,
    pub kernels: Vec<Kernel>,
    /// Whether HIP runs any of the kernels by itself, on loading or unloading.
    pub runs_on_load: bool,
}

pub(crate) struct Kernel {
    pub name: String,
    /// Without the hidden ones that HIP adds.
    pub parameters: Vec<Parameter>,
    /// Whether the compiler found no bound for its stack.
    pub has_unbounded_stack: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub kind: ParameterKind,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParameterKind {
    Pointer,
    Value,
    /// Only its size can be checked.
    Other,
}

type Elf<'a> = ElfFile64<'a, LittleEndian>;

impl Metadata {
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let not_for_a_gpu =
            || Error::new(ErrorKind::InvalidCode, "this is neither a GPU code object nor a bundle of them");
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(not_for_a_gpu());
        }
        let file = Elf::parse(bytes).map_err(damaged)?;
        if file.elf_header().e_machine.get(LittleEndian) != elf::EM_AMDGPU {
            return Err(not_for_a_gpu());
        }
        if file.elf_header().e_type.get(LittleEndian) != elf::ET_DYN {
            return Err(Error::new(ErrorKind::InvalidCode, "the code object has not been linked"));
        }
        check_extents(&file, bytes)?;

        let mut metadata = Self::default();
        let mut found = false;
        let mut unread = bytes.len();
        for section in file.elf_section_table().iter() {
            for note in section.notes(LittleEndian, bytes).map_err(damaged)?.into_iter().flatten() {
                let note = note.map_err(damaged)?;
                unread =
                    unread.checked_sub(NOTE_HEADER + note.desc().len()).ok_or_else(|| damaged("its notes overlap"))?;
                if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                    let map = rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_DEPTH).map_err(damaged)?;
                    metadata.add(&map).ok_or_else(|| damaged("its metadata is incomplete"))?;
                    found = true;
                }
            }
        }
        if found { Ok(metadata) } else { Err(damaged("it has no metadata note")) }
    }

    fn add(&mut self, map: &Value) -> Option<()> {
        if let Some(target) = map["amdhsa.target"].as_str() {
            self.arch = Some(target.parse().ok()?);
        }
        for kernel in map["amdhsa.kernels"].as_array()? {
            self.runs_on_load |= kernel[".kind"].as_str().is_some_and(|kind| kind != "normal");
            let mut parameters = Vec::new();
            for parameter in kernel[".args"].as_array().into_iter().flatten() {
                let kind = match parameter[".value_kind"].as_str()? {
                    "global_buffer" => ParameterKind::Pointer,
                    "by_value" => ParameterKind::Value,
                    kind if kind.starts_with("hidden_") => continue,
                    _ => ParameterKind::Other,
                };
                parameters.push(Parameter { kind, bytes: parameter[".size"].as_u64()?.try_into().ok()? });
            }
            let has_unbounded_stack = kernel[".uses_dynamic_stack"].as_bool().unwrap_or(false);
            self.kernels.push(Kernel { name: kernel[".name"].as_str()?.into(), parameters, has_unbounded_stack });
        }
        Some(())
    }
}

/// The size of an exported symbol.
pub(super) fn symbol_bytes(bytes: &[u8], name: &[u8]) -> Option<u64> {
    Some(Elf::parse(bytes).ok()?.dynamic_symbols().find(|symbol| symbol.name_bytes() == Ok(name))?.size())
}

/// HIP takes no length with the bytes, and believes what their tables say. So must we, of a
/// variable's size.
fn check_extents(file: &Elf, bytes: &[u8]) -> Result<()> {
    for section in file.elf_section_table().iter() {
        section.data(LittleEndian, bytes).map_err(damaged)?;
    }
    for segment in file.elf_program_headers() {
        segment.data(LittleEndian, bytes).map_err(|()| damaged("a segment lies beyond its end"))?;
    }
    let mut loaded = Vec::new();
    for segment in file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD) {
        let start = segment.p_vaddr(LittleEndian);
        loaded.push(start..start.saturating_add(segment.p_memsz(LittleEndian)));
    }
    if loaded.len() > MAX_SEGMENTS {
        return Err(damaged(format_args!("it has over {MAX_SEGMENTS} segments to load")));
    }
    let symbols = file.symbols().chain(file.dynamic_symbols());
    for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Data && !symbol.is_undefined()) {
        let start = symbol.address();
        let end = symbol.address().saturating_add(symbol.size());
        let holds = |range: &Range<u64>| range.start <= start && end <= range.end;
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let section =
            section.filter(|section| section.elf_section_header().sh_flags(LittleEndian).contains(elf::SHF_ALLOC));
        let in_section = section
            .is_some_and(|section| holds(&(section.address()..section.address().saturating_add(section.size()))));
        if symbol.size() > 0 && !(in_section && loaded.iter().any(holds)) {
            return Err(damaged("a variable lies outside the memory that is loaded for it"));
        }
    }
    Ok(())
}
