//! Finds the source line of an instruction, from a code object's debug information.

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// The line at an offset, and those of the calls that it was inlined through, innermost first.
pub fn lines(code_object: &[u8], offset: u64) -> Option<Vec<String>> {
    let file = ElfFile64::<object::LittleEndian>::parse(code_object).ok()?;
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let mut frames = context.find_frames(offset).skip_all_loads().ok()?;
    let mut lines = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        lines.extend(frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?))));
    }
    Some(lines)
}
