//! Reads kernels' parameters from PTX text.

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
pub const MARKS_POINTERS: &str = "compute_100";

/// Whether the PTX for a name such as `sm_90a` marks them.
pub fn marks_pointers(architecture: &str) -> bool {
    architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().is_ok_and(|number: u32| number >= 100)
}

impl Kernel {
    /// Records which parameters are pointers, if there is an answer for each.
    pub fn mark(&mut self, pointers: &[bool]) {
        if pointers.len() == self.parameters.len() {
            for (parameter, &is_pointer) in self.parameters.iter_mut().zip(pointers) {
                parameter.is_pointer = Some(is_pointer);
            }
        }
    }
}

/// It reads the text once, and gives none if a kernel's heading is malformed.
pub fn kernels(ptx: &str, marks_pointers: bool) -> Option<Vec<Kernel>> {
    let mut kernels = Vec::new();
    let mut in_comment = false;
    let pieces = ptx.split(".entry ");
    for (before, after) in pieces.clone().zip(pieces.skip(1)) {
        in_comment = before
            .rsplit_once('\n')
            .map_or_else(|| in_comment || before.contains("//"), |(_, line)| line.contains("//"));
        if in_comment {
            continue;
        }
        let (name, rest) = after.split_once('(')?;
        let list = rest.split_once(')')?.0.split(',').filter(|text| !text.trim().is_empty());
        let parameters = list.map(|text| parameter(text, marks_pointers)).collect::<Option<_>>()?;
        kernels.push(Kernel { name: name.trim().into(), parameters });
    }
    Some(kernels)
}

/// Reads `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[16]`.
fn parameter(text: &str, marks_pointers: bool) -> Option<Parameter> {
    let bits: u64 = text
        .split_whitespace()
        .find_map(|word| word.strip_prefix('.')?.strip_prefix(['u', 's', 'f', 'b'])?.parse().ok())?;
    let count: u64 = text.split(['[', ']']).nth(1).map_or(Some(1), |count| count.parse().ok())?;
    let is_pointer = (marks_pointers || !text.contains(".u64")).then(|| text.contains(".ptr"));
    Some(Parameter { bytes: (bits / 8).checked_mul(count)?, is_pointer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: redroc_tests::Metered = redroc_tests::Metered;

    const PTX: &str = "// an .entry in a comment, and an .entry more\n.visible .entry k(\n\
        .param .u64 .ptr .align 1 k_param_0,\n.param .u64 k_param_1,\n\
        .param .align 8 .b8 k_param_2[16],\n.param .u8 k_param_3\n)\n.maxntid 128\n{}\n.entry none()\n{}";

    #[test]
    fn damaged_text_is_refused_or_read() {
        redroc_tests::survives_damage(PTX.as_bytes(), 5000, |bytes| {
            kernels(&String::from_utf8_lossy(bytes), true).is_some()
        });
        assert_eq!(kernels(".entry k(.param .b64 k_param_0[9999999999999999999])", true), None);
        assert_eq!(redroc_tests::within_budget(|| kernels(&(".entry k".repeat(10_000) + "()"), true)), None);
    }

    #[test]
    fn sizes_and_pointers_are_read() {
        let read = |marks: bool| {
            let kernels = kernels(PTX, marks).unwrap();
            assert_eq!(kernels[1], Kernel { name: "none".into(), parameters: Vec::new() });
            kernels[0].parameters.iter().map(|parameter| (parameter.bytes, parameter.is_pointer)).collect::<Vec<_>>()
        };
        assert_eq!(read(true), [(8, Some(true)), (8, Some(false)), (16, Some(false)), (1, Some(false))]);
        assert_eq!(read(false), [(8, None), (8, None), (16, Some(false)), (1, Some(false))]);
    }
}
