//! Wraps NVIDIA's machine code in the shape of an AMD code object, whose metadata note lets a host check launches
//! without knowing which kind of GPU it has.
//!
//! The container is an ELF file with two sections: the note, which lists each kernel's parameters in MessagePack under
//! AMD's keys, and the *cubin*, the machine code from NVIDIA's run-time compiler. Compiling calls [`wrap`], and loading
//! [`unwrap_cubin`].

use std::ffi::c_void;

use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSection, SectionKind, elf};
use rmpv::Value;

use crate::ptx::{Kernel, Parameter};

const CUBIN_SECTION: &str = ".cubin";
/// The owner and the type of the ELF note that holds a code object's metadata.
const NOTE_OWNER: &[u8] = b"AMDGPU\0";
const NT_AMDGPU_METADATA: u32 = 32;
const NOTE_ALIGNMENT: usize = 4;

type Header = elf::FileHeader64<LittleEndian>;

fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn parameter_metadata(parameter: &Parameter) -> Value {
    let kind = match parameter.is_pointer {
        Some(true) => "global_buffer",
        Some(false) => "by_value",
        // The compiler's output did not show whether this 64-bit parameter is a pointer. Only its size is checked.
        None => "unknown",
    };
    map([(".size", parameter.bytes.into()), (".value_kind", kind.into())])
}

fn kernel_metadata(kernel: &Kernel) -> Value {
    let parameters = kernel.parameters.iter().map(parameter_metadata).collect();
    map([(".name", kernel.name.as_str().into()), (".args", parameters)])
}

/// An ELF note: the lengths of its owner and its body, its type, and then the owner and the body, each padded.
fn metadata_note(architecture: &str, kernels: &[Kernel]) -> Option<Vec<u8>> {
    let kernels = kernels.iter().map(kernel_metadata).collect();
    let metadata = map([("amdhsa.target", architecture.into()), ("amdhsa.kernels", kernels)]);
    let mut body = Vec::new();
    rmpv::encode::write_value(&mut body, &metadata).ok()?;

    let mut note = Vec::new();
    for word in [NOTE_OWNER.len() as u32, u32::try_from(body.len()).ok()?, NT_AMDGPU_METADATA] {
        note.extend(word.to_le_bytes());
    }
    for part in [NOTE_OWNER, &body] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(NOTE_ALIGNMENT), 0);
    }
    Some(note)
}

/// Builds the container for a cubin and its kernels. Returns `None` if the note or the ELF file cannot be encoded.
pub fn wrap(cubin: &[u8], architecture: &str, kernels: &[Kernel]) -> Option<Vec<u8>> {
    let mut file =
        object::write::Object::new(object::BinaryFormat::Elf, object::Architecture::X86_64, object::Endianness::Little);
    // Each section's name, kind, contents, and alignment in bytes.
    for (name, kind, data, alignment) in [
        (".note", SectionKind::Note, &metadata_note(architecture, kernels)?[..], NOTE_ALIGNMENT as u64),
        (CUBIN_SECTION, SectionKind::ReadOnlyData, cubin, 64),
    ] {
        let section = file.add_section(Vec::new(), name.into(), kind);
        file.append_section_data(section, data, alignment);
    }
    let mut bytes = file.write().ok()?;

    // `object` has written an object file for x86-64, so its header is changed to that of a linked file for an AMD GPU.
    let (header, _) = object::from_bytes_mut::<Header>(&mut bytes).ok()?;
    header.e_type.set(LittleEndian, elf::ET_DYN);
    header.e_machine.set(LittleEndian, elf::EM_AMDGPU);
    Some(bytes)
}

/// The machine code in a container. HIP passes no length with one, so that is worked out from its header.
///
/// # Safety
///
/// `image` must be null or the start of a whole ELF file, which outlives the result.
pub unsafe fn unwrap_cubin<'a>(image: *const c_void) -> Option<&'a [u8]> {
    if image.is_null() {
        return None;
    }
    // SAFETY: the caller promises a whole file, which has at least its header, and ends with its section table.
    let first_bytes = |len: usize| unsafe { std::slice::from_raw_parts(image.cast::<u8>(), len) };

    let header = Header::parse(first_bytes(size_of::<Header>())).ok()?;
    let table_bytes = usize::from(header.e_shnum(LittleEndian)) * usize::from(header.e_shentsize(LittleEndian));
    let file_bytes = header.e_shoff(LittleEndian) as usize + table_bytes;
    let file = ElfFile64::<LittleEndian>::parse(first_bytes(file_bytes)).ok()?;
    file.section_by_name(CUBIN_SECTION)?.data().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn wrapped_code_comes_back_whole() {
        let wrapped = super::wrap(b"machine code", "sm_90", &[]).unwrap();
        // SAFETY: it is a whole file.
        assert_eq!(unsafe { super::unwrap_cubin(wrapped.as_ptr().cast()) }.unwrap(), b"machine code");
    }
}
