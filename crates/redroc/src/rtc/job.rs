//! Gathers everything that one compilation of HIP C++ depends on, checks it, and puts it in the form that hipRTC takes.
//!
//! A [`Job`] is made from a [`Compiler`]'s settings, a target and the source, and adds this crate's own headers and
//! options. The cache computes its key from the job, and `program` hands the job to hipRTC to get an [`Output`].
//!
//! In CUDA mode, [`nvcc`] translates the options, and a job for an AMD GPU also gets the headers of [`cuda`].

mod nvcc;

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

use super::headers::{HeaderSet, PRELUDE, cuda};
use super::target::arch_in_option;
use super::{Compiler, cannot_compile, outside_files};
use crate::code_object::bitcode::SKIP_SLSR;
use crate::{Arch, CodeObject, Result};
use nvcc::Backend;

/// Variables through which the compiler takes further options.
pub(super) const OPTION_VARIABLES: [&str; 3] =
    ["HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND", "AMD_COMGR_DRIVER_OPTIONS_APPEND"];

/// A file that the source may include.
pub(super) struct Header {
    pub name: CString,
    pub text: CString,
}

impl Header {
    fn new(name: &str, text: &[u8]) -> Result<Self> {
        Ok(Self { name: checked_file_name(name)?, text: normalised_source(name, text)? })
    }
}

/// The input of one compilation.
pub(super) struct Job {
    pub arch: Arch,
    /// The source's file name, without any folder.
    pub name: CString,
    pub source: CString,
    /// The user's headers, and then this crate's.
    pub headers: Vec<Header>,
    users_header_count: usize,
    /// This crate's options, which end with [`PRELUDE`], and then the user's.
    pub options: Vec<CString>,
    /// The *name expressions*: kernels' names in C++, such as `sum<float>`. The compiler instantiates each, and reports
    /// its mangled symbol.
    pub expressions: Vec<CString>,
}

/// What the compiler gives back.
pub(super) struct Output {
    pub code: Vec<u8>,
    pub log: String,
    /// The symbol of each name expression.
    pub symbols: Vec<String>,
    /// False if the same job might give other code later, for a reason that its cache key does not cover.
    pub may_be_cached: bool,
}

impl Job {
    /// The job with the standard headers, which are tried first.
    pub fn new(settings: &Compiler, arch: &Arch, source: &[u8]) -> Result<Self> {
        Self::with_headers(settings, arch, source, HeaderSet::Standard)
    }

    pub fn with_headers(settings: &Compiler, arch: &Arch, source: &[u8], set: HeaderSet) -> Result<Self> {
        let path = settings.name.as_deref().unwrap_or("kernel.hip");
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let source = normalised_source(name, source)?;
        Ok(Self {
            arch: arch.clone(),
            name: checked_file_name(name)?,
            headers: all_headers(settings, arch, set, &source)?,
            source,
            users_header_count: settings.headers.len(),
            options: all_options(settings, arch)?,
            expressions: settings.expressions.iter().map(|text| non_empty_c_string(text)).collect::<Result<_>>()?,
        })
    }

    /// Whether the outcome may depend on a file that is not part of the job, beyond ROCm's own and the
    /// host's standard library.
    pub fn may_read_files(&self) -> bool {
        let is_supplied = |name: &str| self.headers.iter().any(|header| header.name.to_bytes() == name.as_bytes());
        let users_headers = &self.headers[..self.users_header_count];
        let mut users_texts = users_headers.iter().map(|header| &header.text).chain([&self.source]);
        if users_texts.any(|text| outside_files::in_source(&text.to_string_lossy(), is_supplied)) {
            return true;
        }

        let options = self.options.iter().map(|option| option.to_string_lossy());
        // This crate's own options end with `PRELUDE`.
        let mut users_options = options.skip_while(|option| option != PRELUDE).skip(1);
        if users_options.any(|option| outside_files::in_option(&option)) {
            return true;
        }

        let appended_options = OPTION_VARIABLES.map(|name| std::env::var(name).unwrap_or_default()).join(" ");
        appended_options.split_whitespace().any(outside_files::in_option)
    }

    /// Checks this job's output, and pairs its symbols with the name expressions.
    pub fn code_object(&self, output: Output) -> Result<CodeObject> {
        let code = CodeObject::parse(&output.code)?;
        let expressions = self.expressions.iter().map(|expression| expression.to_string_lossy().into_owned());
        Ok(CodeObject { log: output.log, names: expressions.zip(output.symbols).collect(), ..code })
    }
}

/// The user's headers, and then those of `set` that the user has not replaced.
fn all_headers(settings: &Compiler, arch: &Arch, set: HeaderSet, source: &CStr) -> Result<Vec<Header>> {
    let mut headers = Vec::new();
    for (name, text) in &settings.headers {
        headers.push(Header::new(name, text)?);
    }

    let mut ours: Vec<_> = set.headers(arch).into_iter().map(|(name, text)| (name.to_owned(), text)).collect();
    if cuda_backend(settings, arch) == Some(Backend::Clang) {
        let users_texts = headers.iter().map(|header| header.text.as_c_str()).chain([source]);
        let mut included: BTreeSet<String> =
            users_texts.flat_map(|text| outside_files::included_names(&text.to_string_lossy())).collect();
        included.retain(|name| checked_file_name(name).is_ok());
        cuda::add_headers(&mut ours, set, &included);
    }
    for (name, text) in ours {
        let is_replaced = settings.headers.iter().any(|(users_name, _)| *users_name == name);
        if !is_replaced {
            headers.push(Header::new(&name, text.as_bytes())?);
        }
    }
    Ok(headers)
}

/// Who compiles the source, if it is CUDA's. AMD's architectures are named `gfx…`.
fn cuda_backend(settings: &Compiler, arch: &Arch) -> Option<Backend> {
    settings.cuda.then(|| if arch.processor().starts_with("gfx") { Backend::Clang } else { Backend::Nvrtc })
}

/// This crate's options, and then the user's. `arch` takes the place of any architecture among the user's.
fn all_options(settings: &Compiler, arch: &Arch) -> Result<Vec<CString>> {
    // `SKIP_SLSR` turns off a pass that miscompiles in LLVM 22. `PRELUDE` names our header that precedes the source.
    let mut options = Vec::from(SKIP_SLSR.map(CStr::to_owned));
    for option in [&format!("--offload-arch={arch}"), "-std=c++17", "-include", PRELUDE] {
        options.push(non_empty_c_string(option)?);
    }
    let users_options = match cuda_backend(settings, arch) {
        Some(backend) => &nvcc::translate(&settings.options, backend)?,
        None => &settings.options,
    };
    for option in users_options {
        if arch_in_option(option).is_none() {
            options.push(non_empty_c_string(option)?);
        }
    }
    Ok(options)
}

fn non_empty_c_string(text: &str) -> Result<CString> {
    match CString::new(text) {
        Ok(c_string) if !text.is_empty() => Ok(c_string),
        _ => Err(cannot_compile(format_args!("{text:?} is empty or holds a NUL"))),
    }
}

/// The compiler writes each file under its name in a temporary folder, so a name must not lead out of that.
fn checked_file_name(name: &str) -> Result<CString> {
    let has_special_part = name.split(['/', '\\']).any(|part| ["", ".", ".."].contains(&part));
    if name.contains(':') || has_special_part {
        return Err(cannot_compile(format_args!("the name {name:?} must be a relative path without `.` or `..`")));
    }
    non_empty_c_string(name)
}

/// Source as UTF-8 or plain bytes, without a byte-order mark, and ending in a newline. `name` is for the error.
fn normalised_source(name: &str, source: &[u8]) -> Result<CString> {
    let mut bytes = match source {
        // The byte-order marks of UTF-16 in both orders, and of UTF-8.
        [0xff, 0xfe, rest @ ..] => utf16_to_utf8(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16_to_utf8(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_owned(),
    };
    // The bytes of a C string literal end in a NUL, which is not part of the source.
    bytes.pop_if(|last| *last == 0);
    bytes.push(b'\n');

    CString::new(bytes).map_err(|error| {
        let position = error.nul_position();
        let line = 1 + error.into_vec()[..position].iter().filter(|&&byte| byte == b'\n').count();
        cannot_compile(format_args!("{name} holds a NUL byte on line {line}"))
    })
}

fn utf16_to_utf8(bytes: &[u8], read_unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    let (pairs, _odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().map(|&pair| read_unit(pair)).collect();
    String::from_utf16_lossy(&units).into_bytes()
}
