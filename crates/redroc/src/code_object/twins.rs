//! Relabels a code object for a *twin* of its processor: one for which LLVM generates the very same machine code.
//!
//! HIP loads only code that names the GPU's own processor. With relabelling, one embedded code object serves all of
//! RDNA 2, at no cost in build time or size. A generic target would do the same, but HIP 5.7 cannot load one.

use std::mem::offset_of;

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::{CodeObject, damaged};
use crate::{Arch, Result};

/// A processor, a twin of it, and the twin's `EF_AMDGPU_MACH` number. The two names have the same length.
const TWINS: [(&str, &str, u8); 7] = [
    ("gfx1030", "gfx1031", 0x37),
    ("gfx1030", "gfx1032", 0x38),
    ("gfx1030", "gfx1033", 0x39),
    ("gfx1030", "gfx1034", 0x3e),
    ("gfx1030", "gfx1035", 0x3d),
    ("gfx1030", "gfx1036", 0x45),
    ("gfx1150", "gfx1152", 0x55),
];

/// The code among `entries` whose processor has `gpu` for a twin, relabelled for `gpu`.
pub(crate) fn relabelled_match(entries: &[(Arch, &[u8])], gpu: &Arch) -> Option<Result<CodeObject>> {
    let &(original, twin, machine) = TWINS.iter().find(|(_, twin, _)| *twin == gpu.processor())?;
    let (_, code) = entries.iter().find(|(arch, _)| arch.processor() == original)?;
    let relabelled = relabel(code, original, twin, machine).ok_or_else(|| damaged("it does not name its target"));
    Some(relabelled.and_then(|bytes| CodeObject::parse(&bytes)))
}

/// Changes the two places that name the processor: the metadata note, and the low byte of the ELF header's flags.
fn relabel(code: &[u8], original: &str, twin: &str, machine: u8) -> Option<Vec<u8>> {
    // Embedded bytes have no alignment, which the ELF reader needs, so it reads the copy.
    let mut bytes = code.to_vec();
    let header = FileHeader64::<LittleEndian>::parse(&*bytes).ok()?;
    let sections = header.section_headers(LittleEndian, &*bytes).ok()?;
    let note = sections.iter().find(|section| section.sh_type(LittleEndian) == object::elf::SHT_NOTE)?;

    let target = format!("amdgcn-amd-amdhsa--{original}");
    let mut windows = note.data(LittleEndian, &*bytes).ok()?.windows(target.len());
    let end =
        note.sh_offset(LittleEndian) as usize + windows.rposition(|text| text == target.as_bytes())? + target.len();
    bytes[end - twin.len()..end].copy_from_slice(twin.as_bytes());
    bytes[offset_of!(FileHeader64<LittleEndian>, e_flags)] = machine;
    Some(bytes)
}

#[cfg(all(test, feature = "rtc"))]
mod tests {
    use object::{Object, ObjectSection};

    use super::*;

    /// The ELF flags, the metadata, the kernels' descriptors and the machine code.
    fn essentials(code: &CodeObject) -> (object::FileFlags, [Vec<u8>; 3]) {
        let elf = object::read::elf::ElfFile64::<LittleEndian>::parse(code.as_bytes()).unwrap();
        let section = |name| elf.section_by_name(name).unwrap().data().unwrap().to_vec();
        (elf.flags(), [".note", ".rodata", ".text"].map(section))
    }

    #[test]
    fn relabelled_code_is_what_the_compiler_makes_for_the_twin() {
        let source = r#"extern "C" __global__ void sine(float* x) { x[threadIdx.x] = sinf(x[threadIdx.x]); }"#;
        for (original, twin, _) in TWINS {
            let [original, twin]: [Arch; 2] = [original, twin].map(|name| name.parse().unwrap());
            let compile = |arch: &Arch| crate::rtc::Compiler::new().arch(arch.clone()).compile(source).unwrap();
            let code = compile(&original);
            let relabelled = relabelled_match(&[(original, code.as_bytes())], &twin).unwrap().unwrap();
            assert!(essentials(&relabelled) == essentials(&compile(&twin)), "{twin}");
        }
    }
}
