//! Finds an executable's sections by name. A damaged file has none.

/// The bytes of a 64-bit ELF file.
pub struct Elf<'a>(&'a [u8]);

impl<'a> Elf<'a> {
    // The offsets of fields in the file's header, and then in a section's.
    const E_SHOFF: usize = 40;
    const E_SHNUM: usize = 60;
    const E_SHSTRNDX: usize = 62;
    const SH_NAME: usize = 0;
    const SH_OFFSET: usize = 24;
    const SH_SIZE: usize = 32;
    const SECTION_HEADER_BYTES: usize = 64;

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        // The fifth byte is 2 in a 64-bit file.
        bytes.starts_with(b"\x7fELF\x02").then_some(Self(bytes))
    }

    pub fn section(&self, name: &[u8]) -> Option<&[u8]> {
        let names = self.contents(self.header(field::<2>(self.0, Self::E_SHSTRNDX)?)?)?;
        for index in 0..field::<2>(self.0, Self::E_SHNUM)? {
            let header = self.header(index)?;
            let its_name = names.get(field::<4>(header, Self::SH_NAME)?..)?.split(|&byte| byte == 0).next()?;
            if its_name == name {
                return self.contents(header);
            }
        }
        None
    }

    fn header(&self, index: usize) -> Option<&[u8]> {
        self.0.get(field::<8>(self.0, Self::E_SHOFF)?..)?.get(index * Self::SECTION_HEADER_BYTES..)
    }

    fn contents(&self, header: &[u8]) -> Option<&[u8]> {
        self.0.get(field::<8>(header, Self::SH_OFFSET)?..)?.get(..field::<8>(header, Self::SH_SIZE)?)
    }
}

/// The little-endian number of `BYTES` bytes at an offset.
fn field<const BYTES: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let field = bytes.get(offset..)?.first_chunk::<BYTES>()?;
    Some(field.iter().rev().fold(0, |value, &byte| (value << 8) | usize::from(byte)))
}
