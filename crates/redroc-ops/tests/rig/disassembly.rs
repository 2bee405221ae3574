//! Reads a compiled kernel with LLVM's disassembler, for tests of what machine code a GPU would get.

use object::{Object, ObjectSection, ObjectSymbol};
use redroc::CodeObject;
use redroc_tests::Disassembler;

/// A kernel's bytes of scratch memory, and the names of its instructions.
/// Scratch memory holds what spills from registers.
pub fn scratch_and_instructions(code: &CodeObject, llvm: &Disassembler) -> (u32, Vec<String>) {
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_bytes()).unwrap();
    let words_of = |name: &str| {
        let symbol = elf.symbol_by_name(name).unwrap();
        let section = elf.section_by_index(symbol.section_index().unwrap()).unwrap();
        bytemuck::pod_collect_to_vec::<u8, u32>(section.data_range(symbol.address(), symbol.size()).unwrap().unwrap())
    };

    let name = code.kernel_names().next().unwrap();
    let words = words_of(name);
    let mut instructions = Vec::new();
    let mut next_word = 0;
    while next_word < words.len() {
        let (length, text) = llvm.disassemble(&words[next_word..]).unwrap();
        next_word += length;
        instructions.extend(text.split(' ').next().map(str::to_owned));
    }

    // The second word of a kernel's descriptor is its scratch size.
    (words_of(&format!("{name}.kd"))[1], instructions)
}
