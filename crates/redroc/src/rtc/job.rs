//! Everything that one compilation depends on, checked and in the form that hipRTC takes.

use std::ffi::{CStr, CString};

use super::{Compiler, invalid};
use crate::code_object::bitcode::SKIP_SLSR;
use crate::{Arch, CodeObject, Result};

const PRELUDE: &str = "redroc_prelude.h";

/// Headers that ordinary kernel source includes, and that hipRTC has built in or lacks. With the
/// prelude in force, they need add nothing.
const PROVIDED: [&str; 12] = [
    "hip/hip_runtime.h",
    "hip/hip_runtime_api.h",
    "hip/hip_fp16.h",
    "hip/hip_bfloat16.h",
    "hip/hip_complex.h",
    "hip/hip_vector_types.h",
    "assert.h",
    "cassert",
    "stdint.h",
    "cstdint",
    "stddef.h",
    "cstddef",
];

pub(super) struct Job {
    pub arch: Arch,
    pub name: CString,
    pub source: CString,
    /// Names and texts.
    pub headers: Vec<(CString, CString)>,
    pub options: Vec<CString>,
    pub expressions: Vec<CString>,
}

/// What the compiler gives back.
pub(super) struct Output {
    pub code: Vec<u8>,
    pub log: String,
    /// One per name expression.
    pub symbols: Vec<String>,
}

/// The architecture that an option asks for.
pub(super) fn arch_in(option: &str) -> Option<&str> {
    option.strip_prefix("--offload-arch=").or_else(|| option.strip_prefix("--gpu-architecture="))
}

impl Job {
    pub fn new(settings: &Compiler, arch: &Arch, source: &[u8]) -> Result<Self> {
        let name = settings.name.as_deref().unwrap_or("kernel.hip");
        let name = name.rsplit(['/', '\\']).next().unwrap_or(name);

        let own = settings.headers.iter().map(|(name, text)| (name.as_str(), text.as_slice()));
        let provided = PROVIDED
            .map(|name| (name, &b"\n"[..]))
            .into_iter()
            .chain([(PRELUDE, &include_bytes!("include/prelude.h")[..])]);
        let headers = own.chain(provided.filter(|(name, _)| settings.headers.iter().all(|(own, _)| own != name)));

        let fixed = [&format!("--offload-arch={arch}"), "-std=c++17", "-include", PRELUDE];
        let options = SKIP_SLSR
            .into_iter()
            .flat_map(CStr::to_str)
            .chain(fixed)
            .chain(settings.options.iter().map(String::as_str).filter(|option| arch_in(option).is_none()));
        Ok(Self {
            arch: arch.clone(),
            name: file_name(name)?,
            source: text(name, source)?,
            headers: headers
                .map(|(name, source)| Ok((file_name(name)?, text(name, source)?)))
                .collect::<Result<_>>()?,
            options: options.map(word).collect::<Result<_>>()?,
            expressions: settings.expressions.iter().map(|expression| word(expression)).collect::<Result<_>>()?,
        })
    }

    /// Whether the outcome may depend on a file that is not part of the job, beyond ROCm's own.
    pub fn may_read_files(&self) -> bool {
        let options: Vec<_> = self.options.iter().map(|option| option.to_string_lossy()).collect();
        let names_a_path = |option: &str| {
            !option.starts_with("-D")
                && (option.contains(['/', '\\'])
                    || ["-I", "-i", "--include", "@"].iter().any(|start| option.starts_with(start)))
        };
        let is_supplied = |name: &str| self.headers.iter().any(|(known, _)| known.to_bytes() == name.as_bytes());
        let reaches_out = |text: &CStr| {
            let text = text.to_string_lossy();
            let directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('#')).map(str::trim_start);
            let mut includes =
                directives.filter_map(|line| line.strip_prefix("include").or_else(|| line.strip_prefix("embed")));
            includes.any(|rest| match rest.trim_start().split_inclusive(['"', '<', '>']).collect::<Vec<_>>()[..] {
                ["\"", name, ..] => !is_supplied(name.trim_end_matches('"')),
                ["<", name, ..] => !is_supplied(name.trim_end_matches('>')) && !name.starts_with("hip/"),
                _ => true,
            })
        };
        let own_options = options.iter().skip_while(|option| *option != PRELUDE);
        own_options.into_iter().any(|option| names_a_path(option))
            || reaches_out(&self.source)
            || self.headers.iter().any(|(_, text)| reaches_out(text))
    }

    pub fn finish(&self, output: Output) -> Result<CodeObject> {
        let expressions = self.expressions.iter().map(|expression| expression.to_string_lossy().into_owned());
        Ok(CodeObject {
            log: output.log,
            names: expressions.zip(output.symbols).collect(),
            ..CodeObject::parse(&output.code)?
        })
    }
}

fn word(word: &str) -> Result<CString> {
    CString::new(word)
        .ok()
        .filter(|word| !word.is_empty())
        .ok_or_else(|| invalid(format_args!("{word:?} is empty or holds a NUL")))
}

/// The compiler writes each file under its name, in a temporary folder.
fn file_name(name: &str) -> Result<CString> {
    if name.contains(':') || name.split(['/', '\\']).any(|part| ["", ".", ".."].contains(&part)) {
        return Err(invalid(format_args!("the name {name:?} must be a relative path without `.` or `..`")));
    }
    word(name)
}

/// Source as UTF-8 or plain bytes, without a byte-order mark, and ending in a newline.
fn text(name: &str, source: &[u8]) -> Result<CString> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>()).into_bytes()
    };
    let mut bytes = match source {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_owned(),
    };
    // As in a C string literal's bytes.
    bytes.pop_if(|last| *last == 0);
    bytes.push(b'\n');
    CString::new(bytes).map_err(|error| {
        let position = error.nul_position();
        let line = 1 + error.into_vec()[..position].iter().filter(|&&byte| byte == b'\n').count();
        invalid(format_args!("{name} holds a NUL byte on line {line}"))
    })
}
