//! Wraps NVIDIA's machine code in the shape of an AMD code object, whose metadata note lets a host
//! check launches without knowing which kind of GPU it has.

use std::ffi::c_void;

use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, SectionKind, elf};
use rmpv::Value;

use crate::ptx::{Kernel, Parameter};

const CODE: &str = ".cubin";
const METADATA_NOTE: u32 = 32;

type Header = elf::FileHeader64<LittleEndian>;

fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn note(architecture: &str, kernels: &[Kernel]) -> Option<Vec<u8>> {
    let parameter = |parameter: &Parameter| {
        let kind = parameter.is_pointer.map_or("unknown", |pointer| if pointer { "global_buffer" } else { "by_value" });
        map([(".size", parameter.bytes.into()), (".value_kind", kind.into())])
    };
    let kernel = |kernel: &Kernel| {
        map([(".name", kernel.name.as_str().into()), (".args", kernel.parameters.iter().map(parameter).collect())])
    };
    let metadata =
        map([("amdhsa.target", architecture.into()), ("amdhsa.kernels", kernels.iter().map(kernel).collect())]);

    let mut body = Vec::new();
    rmpv::encode::write_value(&mut body, &metadata).ok()?;
    let mut note = [
        [7, u32::try_from(body.len()).ok()?, METADATA_NOTE].map(u32::to_le_bytes).as_flattened(),
        b"AMDGPU\0\0",
        &body,
    ]
    .concat();
    note.resize(note.len().next_multiple_of(4), 0);
    Some(note)
}

pub fn wrap(cubin: &[u8], architecture: &str, kernels: &[Kernel]) -> Option<Vec<u8>> {
    let mut file =
        object::write::Object::new(object::BinaryFormat::Elf, object::Architecture::X86_64, object::Endianness::Little);
    for (name, kind, data, alignment) in [
        (".note", SectionKind::Note, &note(architecture, kernels)?[..], 4),
        (CODE, SectionKind::ReadOnlyData, cubin, 64),
    ] {
        let section = file.add_section(Vec::new(), name.into(), kind);
        file.append_section_data(section, data, alignment);
    }
    let mut bytes = file.write().ok()?;
    let (header, _) = object::from_bytes_mut::<Header>(&mut bytes).ok()?;
    header.e_type.set(LittleEndian, elf::ET_DYN);
    header.e_machine.set(LittleEndian, elf::EM_AMDGPU);
    Some(bytes)
}

/// The machine code in a wrapper.
///
/// # Safety
///
/// `image` must be null or the start of a whole ELF file, which outlives the result.
pub unsafe fn open<'a>(image: *const c_void) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise; a file has at least its header, and ends with its section table.
    let start = |len: usize| (!image.is_null()).then(|| unsafe { std::slice::from_raw_parts(image.cast::<u8>(), len) });
    let header = Header::parse(start(size_of::<Header>())?).ok()?;
    let table = usize::from(header.e_shnum(LittleEndian)) * usize::from(header.e_shentsize(LittleEndian));
    let file = ElfFile64::<LittleEndian>::parse(start(header.e_shoff(LittleEndian) as usize + table)?).ok()?;
    file.section_by_name(CODE)?.data().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn wrapped_code_comes_back_whole() {
        let wrapped = super::wrap(b"machine code", "sm_90", &[]).unwrap();
        // SAFETY: it is a whole file.
        assert_eq!(unsafe { super::open(wrapped.as_ptr().cast()) }.unwrap(), b"machine code");
    }
}
