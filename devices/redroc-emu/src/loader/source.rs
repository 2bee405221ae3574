//! Finds the source line of a GPU instruction in a code object's DWARF debug information, for the emulator's reports of
//! faults.

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// The `FILE:LINE` of the instruction at an offset, and of each call that it was inlined through, innermost first.
pub fn lines(code_object: &[u8], offset: u64) -> Option<Vec<String>> {
    let file = ElfFile64::<object::LittleEndian>::parse(code_object).ok()?;
    let section_or_empty = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let dwarf = Dwarf::load(section_or_empty).ok()?;
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;

    let mut frames = context.find_frames(offset).skip_all_loads().ok()?;
    let mut lines = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        if let Some(addr2line::Location { file: Some(path), line: Some(line), .. }) = frame.location {
            lines.push(format!("{path}:{line}"));
        }
    }
    Some(lines)
}
