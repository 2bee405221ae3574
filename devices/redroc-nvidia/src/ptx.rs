//! Reads kernels' parameters from PTX, NVIDIA's assembly language, so that launches can be checked against them.
//!
//! Only each kernel's heading is read:
//!
//! ```text
//! .visible .entry scale(.param .u64 .ptr .align 1 scale_param_0, .param .f32 scale_param_1)
//! ```
//!
//! Targets before `sm_100` leave out `.ptr`, so that a pointer looks like any 64-bit integer.

/// A kernel's symbol, and its parameters.
#[derive(Debug, PartialEq)]
pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Debug, PartialEq)]
pub struct Parameter {
    pub bytes: u64,
    /// Unknown for a 64-bit integer in PTX that does not mark its pointers.
    pub is_pointer: Option<bool>,
}

/// The first target whose PTX marks pointer parameters.
pub const FIRST_TARGET_THAT_MARKS_POINTERS: &str = "compute_100";

/// Whether the PTX for a target such as `sm_90a` marks pointer parameters.
pub fn marks_pointers(architecture: &str) -> bool {
    // Only the number counts: `sm_90a` gives 90.
    architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().is_ok_and(|number: u32| number >= 100)
}

impl Kernel {
    /// Whether some parameter could be either a pointer or an integer.
    pub fn has_unknown_parameter(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.is_pointer.is_none())
    }

    /// Whether `other` is the same kernel, perhaps read from the PTX of another target that marks its pointers.
    pub fn has_name_and_sizes_of(&self, other: &Self) -> bool {
        let size = |parameter: &Parameter| parameter.bytes;
        self.name == other.name && self.parameters.iter().map(size).eq(other.parameters.iter().map(size))
    }

    /// Records which parameters are pointers, if there is an answer for each.
    pub fn set_pointers(&mut self, pointers: &[bool]) {
        if pointers.len() == self.parameters.len() {
            for (parameter, &is_pointer) in self.parameters.iter_mut().zip(pointers) {
                parameter.is_pointer = Some(is_pointer);
            }
        }
    }
}

/// Lists the kernels, in one pass over the text. Returns `None` if a kernel's heading is malformed.
pub fn kernels(ptx: &str, marks_pointers: bool) -> Option<Vec<Kernel>> {
    let mut kernels = Vec::new();
    let mut in_comment = false;
    // Each `.entry` is visited with the text before it and the text after it, up to the neighbouring `.entry`.
    let pieces = ptx.split(".entry ");
    for (before, after) in pieces.clone().zip(pieces.skip(1)) {
        // An `.entry` is in a comment if its line has `//` before it. One line may hold several.
        in_comment = match before.rsplit_once('\n') {
            Some((_, start_of_line)) => start_of_line.contains("//"),
            // With no line break since the last `.entry`, this one is on the same line, and so in any comment there.
            None => in_comment || before.contains("//"),
        };
        if in_comment {
            continue;
        }
        let (name, rest) = after.split_once('(')?;
        let (list, _) = rest.split_once(')')?;
        let list = list.split(',').filter(|text| !text.trim().is_empty());
        let parameters = list.map(|text| parse_parameter(text, marks_pointers)).collect::<Option<_>>()?;
        kernels.push(Kernel { name: name.trim().into(), parameters });
    }
    Some(kernels)
}

/// Reads `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[16]`.
fn parse_parameter(text: &str, marks_pointers: bool) -> Option<Parameter> {
    let bits = text.split_whitespace().find_map(type_bits)?;
    let array_len: u64 = match text.split(['[', ']']).nth(1) {
        Some(len) => len.parse().ok()?,
        None => 1,
    };
    let is_ambiguous = !marks_pointers && text.contains(".u64");
    let is_pointer = if is_ambiguous { None } else { Some(text.contains(".ptr")) };
    Some(Parameter { bytes: (bits / 8).checked_mul(array_len)?, is_pointer })
}

/// The width of a type such as `.u64` or `.f32`, if the word is one.
fn type_bits(word: &str) -> Option<u64> {
    word.strip_prefix('.')?.strip_prefix(['u', 's', 'f', 'b'])?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: redroc_tests::Metered = redroc_tests::Metered;

    /// Two `.entry`s in a comment; a kernel that takes a pointer, a 64-bit integer, a 16-byte struct and a byte; and a
    /// kernel with no parameters.
    const PTX: &str = "// an .entry in a comment, and an .entry more\n.visible .entry k(\n\
        .param .u64 .ptr .align 1 k_param_0,\n.param .u64 k_param_1,\n\
        .param .align 8 .b8 k_param_2[16],\n.param .u8 k_param_3\n)\n.maxntid 128\n{}\n.entry none()\n{}";

    #[test]
    fn damaged_text_is_refused_or_read() {
        // The whole text must be read. Of 5000 randomly damaged copies (an arbitrary number), over one in 20 must be
        // refused, and none may cause a panic.
        redroc_tests::survives_damage(PTX.as_bytes(), 5000, |bytes| {
            kernels(&String::from_utf8_lossy(bytes), true).is_some()
        });
        // This array's length fits in a `u64`, but its size in bytes does not.
        assert_eq!(kernels(".entry k(.param .b64 k_param_0[9999999999999999999])", true), None);
        // Many headings before one `(` must not each copy the rest of the text as their name. `within_budget` fails if
        // more than a few megabytes are allocated.
        assert_eq!(redroc_tests::within_budget(|| kernels(&(".entry k".repeat(10_000) + "()"), true)), None);
    }

    #[test]
    fn sizes_and_pointers_are_read() {
        let read = |marks: bool| {
            let kernels = kernels(PTX, marks).unwrap();
            assert_eq!(kernels[1], Kernel { name: "none".into(), parameters: Vec::new() });
            kernels[0].parameters.iter().map(|parameter| (parameter.bytes, parameter.is_pointer)).collect::<Vec<_>>()
        };
        // Each parameter's bytes, and whether it is a pointer: for a target that marks pointers, and for one that does
        // not.
        assert_eq!(read(true), [(8, Some(true)), (8, Some(false)), (16, Some(false)), (1, Some(false))]);
        assert_eq!(read(false), [(8, None), (8, None), (16, Some(false)), (1, Some(false))]);
    }
}
