//! Runs NVIDIA's run-time compiler, NVRTC, once over a hipRTC program's source, and fetches its outputs.
//!
//! A hipRTC [`Program`] may take several runs: a failed one is repeated without the name expressions that this library
//! added, so that the log is about the caller's code alone, and one for a newer target may be needed for assembly (PTX)
//! that shows which parameters are pointers. So each run creates an NVRTC program of its own from the same source.

use std::ffi::{CStr, CString, c_char, c_int};

use super::{INTERNAL, INVALID_INPUT, Program};
use crate::driver::Result;
use crate::ptx;

/// An NVRTC program that has been compiled, with or without success.
pub struct Compilation {
    /// An `nvrtcProgram`.
    handle: usize,
    /// What the compiler returned. A compilation that failed still has a log.
    pub outcome: Result,
}

/// Fetches one of a compilation's outputs, by NVRTC's functions for its size and for its bytes. `call!` loads NVRTC on
/// first use, and turns a function's status into a `Result`.
macro_rules! output {
    ($compilation:expr, $get_size:ident, $get_bytes:ident) => {{
        let mut size = 0usize;
        // SAFETY: the program is live.
        unsafe { call!(NVRTC.$get_size($compilation.handle, &raw mut size)) }?;
        let mut bytes = vec![0u8; size];
        // SAFETY: the program is live, and the buffer has the size that it reported.
        unsafe { call!(NVRTC.$get_bytes($compilation.handle, bytes.as_mut_ptr())) }?;
        bytes
    }};
}

impl Compilation {
    /// Compiles a program's source for a target such as `sm_90`. Fails only if the compiler cannot be started.
    pub fn run(program: &Program, expressions: &[CString], target: &str, options: &[String]) -> Result<Self> {
        let mut compilation = Self::create(program)?;
        for expression in expressions {
            // SAFETY: the program is live.
            unsafe { call!(NVRTC.nvrtcAddNameExpression(compilation.handle, expression.as_ptr())) }?;
        }

        // With `-default-device`, a generic lambda needs no `__device__`, as in HIP.
        let added_options = [format!("--gpu-architecture={target}"), "-default-device".into()];
        let mut c_options = Vec::new();
        for option in options.iter().chain(&added_options) {
            c_options.push(CString::new(option.as_str()).map_err(|_| INVALID_INPUT)?);
        }
        let pointers: Vec<_> = c_options.iter().map(|option| option.as_ptr()).collect();
        let count = pointers.len() as c_int;

        // SAFETY: the program is live, and the array holds `count` C strings.
        compilation.outcome = unsafe { call!(NVRTC.nvrtcCompileProgram(compilation.handle, count, pointers.as_ptr())) };
        Ok(compilation)
    }

    fn create(program: &Program) -> Result<Self> {
        let names: Vec<_> = program.headers.iter().map(|header| header.name.as_ptr()).collect();
        let texts: Vec<_> = program.headers.iter().map(|header| header.text.as_ptr()).collect();
        let count = names.len() as c_int;
        let source = program.source.as_ptr();
        let name = program.name.as_ptr();

        let mut handle = 0usize;
        // SAFETY: both arrays hold `count` C strings.
        unsafe {
            call!(NVRTC.nvrtcCreateProgram(&raw mut handle, source, name, count, texts.as_ptr(), names.as_ptr()))
        }?;
        Ok(Self { handle, outcome: Ok(()) })
    }

    pub fn log(&self) -> Result<Vec<u8>> {
        Ok(output!(self, nvrtcGetProgramLogSize, nvrtcGetProgramLog))
    }

    /// The machine code.
    pub fn cubin(&self) -> Result<Vec<u8>> {
        Ok(output!(self, nvrtcGetCUBINSize, nvrtcGetCUBIN))
    }

    /// The kernels and their parameters, as the PTX declares them.
    pub fn kernels(&self, marks_pointers: bool) -> Result<Vec<ptx::Kernel>> {
        let text = output!(self, nvrtcGetPTXSize, nvrtcGetPTX);
        ptx::kernels(&String::from_utf8_lossy(&text), marks_pointers).ok_or(INTERNAL)
    }

    /// The mangled symbol of one of the name expressions: the C++ names, such as `sum<float>`, that `run` was given.
    pub fn symbol(&self, expression: &CStr) -> Result<CString> {
        let mut symbol: *const c_char = std::ptr::null();
        // SAFETY: the program is live, and on success holds the C string that `symbol` points to.
        unsafe {
            call!(NVRTC.nvrtcGetLoweredName(self.handle, expression.as_ptr(), &raw mut symbol))?;
            Ok(CStr::from_ptr(symbol).into())
        }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: this value owns the program.
        let _ = unsafe { call!(NVRTC.nvrtcDestroyProgram(&raw mut self.handle)) };
    }
}
