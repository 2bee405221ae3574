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

pub fn kernels(ptx: &str, marks_pointers: bool) -> Option<Vec<Kernel>> {
    let starts = ptx
        .match_indices(".entry ")
        .filter(|(at, _)| !ptx[..*at].rsplit('\n').next().is_some_and(|line| line.contains("//")));
    let kernel = |(at, keyword): (usize, &str)| {
        let (name, rest) = ptx[at + keyword.len()..].split_once('(')?;
        let list = rest.split_once(')')?.0.split(',').filter(|text| !text.trim().is_empty());
        Some(Kernel {
            name: name.trim().into(),
            parameters: list.map(|text| parameter(text, marks_pointers)).collect::<Option<_>>()?,
        })
    };
    starts.map(kernel).collect()
}

/// Reads `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[16]`.
fn parameter(text: &str, marks_pointers: bool) -> Option<Parameter> {
    let bits: u64 = text
        .split_whitespace()
        .find_map(|word| word.strip_prefix('.')?.strip_prefix(['u', 's', 'f', 'b'])?.parse().ok())?;
    let count: u64 = text.split(['[', ']']).nth(1).map_or(Some(1), |count| count.parse().ok())?;
    let is_pointer = (marks_pointers || !text.contains(".u64")).then(|| text.contains(".ptr"));
    Some(Parameter { bytes: bits / 8 * count, is_pointer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_pointers_are_read() {
        let ptx = "// an .entry in a comment\n.visible .entry k(\n.param .u64 .ptr .align 1 k_param_0,\n.param .u64 k_param_1,\n\
                   .param .align 8 .b8 k_param_2[16],\n.param .u8 k_param_3\n)\n.maxntid 128\n{}\n.entry none()\n{}";
        let read = |marks: bool| {
            let kernels = kernels(ptx, marks).unwrap();
            assert_eq!(kernels[1], Kernel { name: "none".into(), parameters: Vec::new() });
            kernels[0].parameters.iter().map(|parameter| (parameter.bytes, parameter.is_pointer)).collect::<Vec<_>>()
        };
        assert_eq!(read(true), [(8, Some(true)), (8, Some(false)), (16, Some(false)), (1, Some(false))]);
        assert_eq!(read(false), [(8, None), (8, None), (16, Some(false)), (1, Some(false))]);
    }
}
