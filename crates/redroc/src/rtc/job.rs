//! Everything that one compilation depends on, checked and in the form that hipRTC takes.

use std::ffi::{CStr, CString};

use super::headers::{HeaderSet, PRELUDE};
use super::{Compiler, invalid, outside_files};
use crate::code_object::bitcode::SKIP_SLSR;
use crate::{Arch, CodeObject, Result};

/// Variables through which the compiler takes further options.
pub(super) const OPTION_VARIABLES: [&str; 3] =
    ["HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND", "AMD_COMGR_DRIVER_OPTIONS_APPEND"];

pub(super) struct Job {
    pub arch: Arch,
    pub name: CString,
    pub source: CString,
    /// Names and texts. The user's come first.
    pub headers: Vec<(CString, CString)>,
    users_headers: usize,
    pub options: Vec<CString>,
    pub expressions: Vec<CString>,
}

/// What the compiler gives back.
pub(super) struct Output {
    pub code: Vec<u8>,
    pub log: String,
    /// One per name expression.
    pub symbols: Vec<String>,
    /// False if the same job might give other code later, for a reason that its cache key does not cover.
    pub may_be_cached: bool,
}

/// The architecture that an option asks for.
pub(super) fn arch_in(option: &str) -> Option<&str> {
    option.strip_prefix("--offload-arch=").or_else(|| option.strip_prefix("--gpu-architecture="))
}

impl Job {
    pub fn new(settings: &Compiler, arch: &Arch, source: &[u8]) -> Result<Self> {
        Self::with_headers(settings, arch, source, HeaderSet::Standard)
    }

    pub fn with_headers(settings: &Compiler, arch: &Arch, source: &[u8], set: HeaderSet) -> Result<Self> {
        let name = settings.name.as_deref().unwrap_or("kernel.hip");
        let name = name.rsplit(['/', '\\']).next().unwrap_or(name);

        let own = settings.headers.iter().map(|(name, text)| (name.as_str(), text.as_slice()));
        let provided = set.headers(arch);
        let provided = provided.iter().map(|(name, text)| (*name, text.as_bytes()));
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
            users_headers: settings.headers.len(),
            options: options.map(word).collect::<Result<_>>()?,
            expressions: settings.expressions.iter().map(|expression| word(expression)).collect::<Result<_>>()?,
        })
    }

    /// Whether the outcome may depend on a file that is not part of the job, beyond ROCm's own and the
    /// host's standard library.
    pub fn may_read_files(&self) -> bool {
        let is_supplied = |name: &str| self.headers.iter().any(|(known, _)| known.to_bytes() == name.as_bytes());
        let mut users_texts = self.headers[..self.users_headers].iter().map(|(_, text)| text).chain([&self.source]);
        let mut users_options =
            self.options.iter().map(|option| option.to_string_lossy()).skip_while(|option| option != PRELUDE).skip(1);
        let appended_options = OPTION_VARIABLES.map(|name| std::env::var(name).unwrap_or_default()).join(" ");

        users_texts.any(|text| outside_files::in_source(&text.to_string_lossy(), is_supplied))
            || users_options.any(|option| outside_files::in_option(&option))
            || appended_options.split_whitespace().any(outside_files::in_option)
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
