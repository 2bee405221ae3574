//! Compiles HIP C++ for NVIDIA GPUs: the functions of hipRTC, AMD's run-time compiler, over NVIDIA's NVRTC, whose
//! status codes are the same.
//!
//! A `hiprtcProgram` is a [`Program`] here, which only collects its inputs until it is compiled. Compiling translates
//! the [`options`], runs [`nvrtc`], and wraps the machine code in a [`container`] that lists each kernel's parameters.
//!
//! That list must say which parameters are pointers, and PTX (NVIDIA's assembly language) for most targets does not.
//! For a kernel that a *name expression* (such as `sum<float>`) names, a [`signature`] query in the same run finds out.
//! If other kernels have 64-bit parameters, the source is compiled again for a target whose PTX does say.

mod nvrtc;
mod options;

use std::ffi::{CStr, CString, c_char, c_int};

use redroc_sys::hiprtc::{hiprtcProgram, hiprtcResult};

use crate::driver::{NVRTC, Result, write_result};
use crate::{container, device, ptx, signature};
use nvrtc::Compilation;
use options::NvrtcOptions;

const INVALID_INPUT: u32 = hiprtcResult::HIPRTC_ERROR_INVALID_INPUT.0;
const INTERNAL: u32 = hiprtcResult::HIPRTC_ERROR_INTERNAL_ERROR.0;

/// Included before every source, to define HIP's built-in functions.
const BUILT_INS_HEADER: &CStr = c"hip_on_cuda.h";
/// The names of HIP's headers, and texts that give the same in CUDA's terms.
const HEADERS: [(&CStr, &str); 5] = [
    (BUILT_INS_HEADER, include_str!("../include/hip_on_cuda.h")),
    (c"hip/hip_runtime.h", "\n"),
    (c"hip/hip_cooperative_groups.h", "#include <cooperative_groups.h>\n"),
    (c"hip/hip_fp16.h", "#include <cuda_fp16.h>\n"),
    (
        c"hip/hip_bf16.h",
        "#pragma once\n#include <cuda_bf16.h>\n\
         using __hip_bfloat16 = __nv_bfloat16;\nusing __hip_bfloat162 = __nv_bfloat162;\n",
    ),
];

struct Header {
    name: CString,
    text: CString,
}

/// What a `hiprtcProgram` points to.
#[derive(Default)]
struct Program {
    name: CString,
    source: CString,
    headers: Vec<Header>,
    /// The name expressions that the caller has added.
    expressions: Vec<CString>,
    /// After compiling, the mangled symbol of each expression.
    symbols: Vec<CString>,
    log: Vec<u8>,
    /// After compiling, the wrapped machine code.
    code: Vec<u8>,
}

impl Program {
    fn compile(&mut self, clang_options: &[String]) -> Result {
        // Without NVRTC, the compilation below fails. This leaves a log that says why.
        if NVRTC.library.is_none() {
            self.log = b"libnvrtc was not found; install NVIDIA's CUDA toolkit, or set CUDA_PATH\0".into();
        }
        let NvrtcOptions { architecture, options } = options::translate(clang_options);
        let architecture = match architecture {
            Some(named) => named,
            None => device::ensure_current().and_then(device::architecture).map_err(|_| INVALID_INPUT)?,
        };

        // A query is one more name expression, whose mangled symbol spells out which of a kernel's parameters are
        // pointers.
        let mut queries = Vec::new();
        for kernel in &self.expressions {
            queries.push(signature::query_expression(kernel).ok_or(INTERNAL)?);
        }
        let all_expressions = [&self.expressions[..], &queries].concat();
        let mut compilation = Compilation::run(self, &all_expressions, &architecture, &options)?;
        if compilation.outcome.is_err() && !queries.is_empty() {
            // Try again without the queries, so that the log is about the caller's code alone.
            queries.clear();
            compilation = Compilation::run(self, &self.expressions, &architecture, &options)?;
        }
        self.log = compilation.log()?;
        compilation.outcome?;
        self.symbols =
            self.expressions.iter().map(|expression| compilation.symbol(expression)).collect::<Result<_>>()?;

        let mut kernels = compilation.kernels(ptx::marks_pointers(&architecture))?;
        // Gives each named kernel the answer to its query. An expression that names a variable matches no kernel.
        for (symbol, query) in self.symbols.iter().zip(&queries) {
            if let Some(kernel) = kernels.iter_mut().find(|kernel| kernel.name.as_bytes() == symbol.as_bytes()) {
                kernel.set_pointers(&signature::read_answer(&compilation.symbol(query)?));
            }
        }
        if kernels.iter().any(ptx::Kernel::has_unknown_parameter) {
            self.find_pointers_in_newer_ptx(&mut kernels, &options)?;
        }

        self.code = container::wrap(&compilation.cubin()?, &architecture, &kernels).ok_or(INTERNAL)?;
        Ok(())
    }

    /// Finds the pointers of kernels that no expression names, by compiling again for a target whose PTX marks them.
    fn find_pointers_in_newer_ptx(&self, kernels: &mut [ptx::Kernel], options: &[String]) -> Result {
        // Only the kernels' headings are read from this run, so it optimises as little as it can.
        let quick_options = [options, &["--Ofast-compile=max".into()]].concat();
        let target = ptx::FIRST_TARGET_THAT_MARKS_POINTERS;
        let compilation = match Compilation::run(self, &self.expressions, target, &quick_options) {
            Ok(compilation) if compilation.outcome.is_ok() => compilation,
            // An older NVRTC lacks that target. The parameters then stay unknown, and are checked by size alone.
            _ => return Ok(()),
        };

        let marks_pointers = true;
        for marked in compilation.kernels(marks_pointers)? {
            if let Some(kernel) = kernels.iter_mut().find(|kernel| kernel.has_name_and_sizes_of(&marked)) {
                *kernel = marked;
            }
        }
        Ok(())
    }
}

/// The caller's headers, and those of [`HEADERS`] that the caller has not replaced.
fn with_built_in_headers(mut headers: Vec<Header>) -> Result<Vec<Header>> {
    for (name, text) in HEADERS {
        // A caller may supply an empty header for what AMD's hipRTC has built in. That is no replacement.
        headers.retain(|header| header.name.as_c_str() != name || !header.text.to_bytes().trim_ascii().is_empty());
        if headers.iter().all(|header| header.name.as_c_str() != name) {
            headers.push(Header { name: name.into(), text: CString::new(text).map_err(|_| INTERNAL)? });
        }
    }
    Ok(headers)
}

fn to_hiprtc_result(outcome: Result) -> hiprtcResult {
    outcome.err().map_or(hiprtcResult::HIPRTC_SUCCESS, hiprtcResult)
}

/// # Safety
///
/// The handle must be null, or from `hiprtcCreateProgram` and not in use.
unsafe fn program_from_handle<'a>(handle: hiprtcProgram) -> Result<&'a mut Program> {
    // SAFETY: the caller's promise.
    unsafe { handle.cast::<Program>().as_mut() }.ok_or(hiprtcResult::HIPRTC_ERROR_INVALID_PROGRAM.0)
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn copy_string(text: *const c_char) -> Result<CString> {
    if text.is_null() {
        return Err(INVALID_INPUT);
    }
    // SAFETY: the pointer is not null, so the caller promises a C string.
    Ok(unsafe { CStr::from_ptr(text) }.into())
}

/// # Safety
///
/// `array` must hold `count` C strings.
unsafe fn copy_strings(array: *const *const c_char, count: c_int) -> Result<Vec<CString>> {
    // SAFETY: the caller's promise.
    (0..count.max(0) as usize).map(|index| unsafe { copy_string(*array.add(index)) }).collect()
}

// `export!` exports each function to C, with the status that `to_hiprtc_result` makes of its body's `Result`.
export! {
    hiprtc, hiprtcResult, to_hiprtc_result;

    fn hiprtcVersion(major: *mut c_int, minor: *mut c_int) {
        call!(NVRTC.nvrtcVersion(major, minor))
    }

    fn hiprtcCreateProgram(
        result: *mut hiprtcProgram, source: *const c_char, name: *const c_char,
        count: c_int, texts: *const *const c_char, names: *const *const c_char,
    ) {
        let names_and_texts = copy_strings(names, count)?.into_iter().zip(copy_strings(texts, count)?);
        let headers = with_built_in_headers(names_and_texts.map(|(name, text)| Header { name, text }).collect())?;
        let name = copy_string(name).unwrap_or_else(|_| c"kernel.hip".into());

        let program = Box::new(Program { name, source: copy_string(source)?, headers, ..Program::default() });
        write_result(result, Box::into_raw(program).cast())
    }

    fn hiprtcDestroyProgram(handle: *mut hiprtcProgram) {
        // Taking the handle leaves null in the caller's variable.
        let handle = std::mem::take(handle.as_mut().ok_or(INVALID_INPUT)?);
        program_from_handle(handle).map(|program| drop(Box::from_raw(program)))
    }

    fn hiprtcAddNameExpression(handle: hiprtcProgram, expression: *const c_char) {
        program_from_handle(handle)?.expressions.push(copy_string(expression)?);
        Ok(())
    }

    fn hiprtcCompileProgram(handle: hiprtcProgram, count: c_int, options: *const *const c_char) {
        let options = copy_strings(options, count)?;
        let options: Vec<String> = options.iter().map(|option| option.to_string_lossy().into()).collect();
        program_from_handle(handle)?.compile(&options)
    }

    // A name expression's *lowered name* is its mangled symbol.
    fn hiprtcGetLoweredName(handle: hiprtcProgram, expression: *const c_char, symbol: *mut *const c_char) {
        let program = program_from_handle(handle)?;
        let expression = copy_string(expression)?;
        let found = program.expressions.iter().zip(&program.symbols).find(|(known, _)| **known == expression);
        let (_, lowered) = found.ok_or(hiprtcResult::HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID.0)?;
        write_result(symbol, lowered.as_ptr())
    }

    fn hiprtcGetProgramLogSize(handle: hiprtcProgram, size: *mut usize) {
        write_result(size, program_from_handle(handle)?.log.len())
    }

    fn hiprtcGetProgramLog(handle: hiprtcProgram, log: *mut c_char) {
        let program = program_from_handle(handle)?;
        log.copy_from(program.log.as_ptr().cast(), program.log.len());
        Ok(())
    }

    fn hiprtcGetCodeSize(handle: hiprtcProgram, size: *mut usize) {
        write_result(size, program_from_handle(handle)?.code.len())
    }

    fn hiprtcGetCode(handle: hiprtcProgram, code: *mut c_char) {
        let program = program_from_handle(handle)?;
        code.copy_from(program.code.as_ptr().cast(), program.code.len());
        Ok(())
    }
}
