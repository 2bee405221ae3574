//! Checks the ELF structure of a code object (a file of GPU machine code), and reads its kernels' descriptions from its
//! notes.
//!
//! HIP takes no length with a code object, and believes what its tables say. So every table is checked to lie within
//! the bytes before HIP sees them. The compiler describes each kernel in a note in MessagePack, and launches are
//! checked against those descriptions.

use std::ops::Range;

use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind, elf};
use rmpv::Value;

use super::damaged;
use crate::{Arch, Error, ErrorKind, Result};

/// `NT_AMDGPU_METADATA`: a MessagePack map.
const METADATA_NOTE: u32 = 32;
const NOTE_HEADER_BYTES: usize = size_of::<elf::NoteHeader64<LittleEndian>>();
/// How deeply a note's MessagePack may nest. The number is a margin: deeper than any real note, and shallow enough for
/// a small stack.
const MAX_DEPTH: usize = 32;
/// The most segments to load. Linkers make three or four, and every variable is compared with each segment. The number
/// is a generous margin, which bounds that work for a damaged file.
const MAX_SEGMENTS: usize = 64;

/// What a code object's notes say.
#[derive(Default)]
pub(crate) struct Metadata {
    pub arch: Option<Arch>,
    pub kernels: Vec<KernelMetadata>,
    /// Whether HIP runs any of the kernels by itself, on loading or unloading.
    pub runs_on_load: bool,
}

pub(crate) struct KernelMetadata {
    /// The kernel's symbol.
    pub name: String,
    /// The kernel's parameters, without the hidden ones that HIP adds.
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
    /// A kind that this crate does not know, of which only the size can be checked.
    Other,
}

type Elf<'a> = ElfFile64<'a, LittleEndian>;

impl Metadata {
    /// Checks a code object, and reads its metadata.
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let file = parse_linked_gpu_code(bytes)?;
        check_tables(&file, bytes)?;
        check_variables(&file)?;
        Self::from_notes(&file, bytes)
    }

    fn from_notes(file: &Elf, bytes: &[u8]) -> Result<Self> {
        let mut metadata = Self::default();
        let mut has_metadata_note = false;
        // Many sections could point at one note. Real notes cannot exceed the file together, which bounds the work.
        let mut byte_budget = bytes.len();
        for section in file.elf_section_table().iter() {
            let Some(notes) = section.notes(LittleEndian, bytes).map_err(damaged)? else { continue };
            for note in notes {
                let note = note.map_err(damaged)?;
                let note_bytes = NOTE_HEADER_BYTES + note.desc().len();
                byte_budget = byte_budget.checked_sub(note_bytes).ok_or_else(|| damaged("its notes overlap"))?;

                if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                    let map = rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_DEPTH).map_err(damaged)?;
                    metadata.add_note(&map).ok_or_else(|| damaged("its metadata is incomplete"))?;
                    has_metadata_note = true;
                }
            }
        }
        if has_metadata_note { Ok(metadata) } else { Err(damaged("it has no metadata note")) }
    }

    /// Adds what one note says. It gives `None` if a field that is needed is missing or has the wrong type.
    fn add_note(&mut self, note: &Value) -> Option<()> {
        if let Some(target) = note["amdhsa.target"].as_str() {
            self.arch = Some(target.parse().ok()?);
        }
        for kernel in note["amdhsa.kernels"].as_array()? {
            // The other kinds are those of device constructors and destructors.
            self.runs_on_load |= kernel[".kind"].as_str().is_some_and(|kind| kind != "normal");
            self.kernels.push(KernelMetadata::read(kernel)?);
        }
        Some(())
    }
}

impl KernelMetadata {
    /// Reads one element of a note's list of kernels.
    fn read(kernel: &Value) -> Option<Self> {
        let mut parameters = Vec::new();
        for parameter in kernel[".args"].as_array().into_iter().flatten() {
            let kind = match parameter[".value_kind"].as_str()? {
                "global_buffer" => ParameterKind::Pointer,
                "by_value" => ParameterKind::Value,
                kind if kind.starts_with("hidden_") => continue,
                _ => ParameterKind::Other,
            };
            let bytes = parameter[".size"].as_u64()?.try_into().ok()?;
            parameters.push(Parameter { kind, bytes });
        }
        Some(Self {
            name: kernel[".name"].as_str()?.into(),
            parameters,
            has_unbounded_stack: kernel[".uses_dynamic_stack"].as_bool().unwrap_or(false),
        })
    }
}

/// The size of an exported symbol.
pub(super) fn symbol_bytes(bytes: &[u8], name: &[u8]) -> Option<u64> {
    let file = Elf::parse(bytes).ok()?;
    let symbol = file.dynamic_symbols().find(|symbol| symbol.name_bytes() == Ok(name))?;
    Some(symbol.size())
}

/// Parses an ELF file, and checks that it is a shared object for an AMD GPU.
fn parse_linked_gpu_code(bytes: &[u8]) -> Result<Elf<'_>> {
    let not_for_a_gpu = || Error::new(ErrorKind::InvalidCode, "this is neither a GPU code object nor a bundle of them");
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
    Ok(file)
}

/// Checks that every section and segment lies within the file.
fn check_tables(file: &Elf, bytes: &[u8]) -> Result<()> {
    for section in file.elf_section_table().iter() {
        section.data(LittleEndian, bytes).map_err(damaged)?;
    }
    for segment in file.elf_program_headers() {
        segment.data(LittleEndian, bytes).map_err(|()| damaged("a segment lies beyond its end"))?;
    }
    Ok(())
}

/// The addresses of `len` bytes from `start` on. A damaged file may make the end overflow, so it saturates.
fn address_range(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// The addresses of each segment that is loaded.
fn loaded_segments(file: &Elf) -> Result<Vec<Range<u64>>> {
    let loaded: Vec<Range<u64>> = file
        .elf_program_headers()
        .iter()
        .filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD)
        .map(|segment| address_range(segment.p_vaddr(LittleEndian), segment.p_memsz(LittleEndian)))
        .collect();
    if loaded.len() > MAX_SEGMENTS {
        return Err(damaged(format_args!("it has over {MAX_SEGMENTS} segments to load")));
    }
    Ok(loaded)
}

/// The addresses of a section, if it exists and is one that takes memory when the file is loaded.
fn allocated_section(file: &Elf, index: SectionIndex) -> Option<Range<u64>> {
    let section = file.section_by_index(index).ok()?;
    if !section.elf_section_header().sh_flags(LittleEndian).contains(elf::SHF_ALLOC) {
        return None;
    }
    Some(address_range(section.address(), section.size()))
}

/// Checks that every variable lies in its section and in a loaded segment, since `HipModule::global` makes a buffer
/// of the size that the symbol claims.
fn check_variables(file: &Elf) -> Result<()> {
    let segments = loaded_segments(file)?;
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        if symbol.kind() != SymbolKind::Data || symbol.is_undefined() || symbol.size() == 0 {
            continue;
        }
        let variable = address_range(symbol.address(), symbol.size());
        let holds_variable = |range: &Range<u64>| range.start <= variable.start && variable.end <= range.end;

        let section = symbol.section_index().and_then(|index| allocated_section(file, index));
        let is_in_section = section.as_ref().is_some_and(holds_variable);
        if !is_in_section || !segments.iter().any(holds_variable) {
            return Err(damaged("a variable lies outside the memory that is loaded for it"));
        }
    }
    Ok(())
}
