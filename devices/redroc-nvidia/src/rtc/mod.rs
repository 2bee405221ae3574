//! hipRTC over NVRTC, whose status codes are the same.

use std::ffi::{CStr, CString, c_char, c_int};

use redroc_sys::hiprtc::{hiprtcProgram, hiprtcResult};

use crate::driver::{NVRTC, Result, put, toolkits};
use crate::{container, device, ptx, signature};

const INVALID_INPUT: u32 = hiprtcResult::HIPRTC_ERROR_INVALID_INPUT.0;
const INTERNAL: u32 = hiprtcResult::HIPRTC_ERROR_INTERNAL_ERROR.0;

const BUILT_INS: &CStr = c"hip_on_cuda.h";
/// HIP's headers, in CUDA's terms.
const HEADERS: [(&CStr, &str); 5] = [
    (BUILT_INS, include_str!("include/hip_on_cuda.h")),
    (c"hip/hip_runtime.h", "\n"),
    (c"hip/hip_cooperative_groups.h", "#include <cooperative_groups.h>\n"),
    (c"hip/hip_fp16.h", "#include <cuda_fp16.h>\n"),
    (
        c"hip/hip_bf16.h",
        "#pragma once\n#include <cuda_bf16.h>\nusing __hip_bfloat16 = __nv_bfloat16;\nusing __hip_bfloat162 = __nv_bfloat162;\n",
    ),
];

#[derive(Default)]
struct Program {
    name: CString,
    source: CString,
    /// Names and texts.
    headers: Vec<(CString, CString)>,
    expressions: Vec<CString>,
    symbols: Vec<CString>,
    log: Vec<u8>,
    code: Vec<u8>,
}

/// One run of NVRTC.
struct Run(usize);

/// Fetches one of a run's outputs, by the functions for its size and its bytes.
macro_rules! output {
    ($run:expr, $size:ident, $get:ident) => {{
        let mut size = 0usize;
        // SAFETY: the run is live, and the buffer has the size that it reported.
        unsafe {
            call!(NVRTC.$size($run.0, &raw mut size)).and_then(|()| {
                let mut bytes = vec![0u8; size];
                call!(NVRTC.$get($run.0, bytes.as_mut_ptr())).map(|()| bytes)
            })
        }
    }};
}

impl Run {
    /// Also gives the outcome of compiling, since a failed run has a log.
    fn new(program: &Program, expressions: &[CString], target: &str, options: &[String]) -> Result<(Self, Result)> {
        let (names, texts): (Vec<_>, Vec<_>) =
            program.headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let source = program.source.as_ptr();
        let name = program.name.as_ptr();
        let count = names.len() as c_int;
        let mut raw = 0usize;
        // SAFETY: both arrays hold `count` C strings.
        unsafe { call!(NVRTC.nvrtcCreateProgram(&raw mut raw, source, name, count, texts.as_ptr(), names.as_ptr())) }?;
        let run = Self(raw);
        for expression in expressions {
            // SAFETY: the run is live.
            unsafe { call!(NVRTC.nvrtcAddNameExpression(run.0, expression.as_ptr())) }?;
        }
        // As in HIP, a generic lambda then needs no `__device__`.
        let options = options.iter().cloned().chain([format!("--gpu-architecture={target}"), "-default-device".into()]);
        let options: Vec<CString> =
            options.map(|option| CString::new(option).map_err(|_| INVALID_INPUT)).collect::<Result<_>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the run is live, and the array holds that many C strings.
        let outcome = unsafe { call!(NVRTC.nvrtcCompileProgram(run.0, pointers.len() as c_int, pointers.as_ptr())) };
        Ok((run, outcome))
    }

    fn kernels(&self, marks_pointers: bool) -> Result<Vec<ptx::Kernel>> {
        ptx::kernels(&String::from_utf8_lossy(&output!(self, nvrtcGetPTXSize, nvrtcGetPTX)?), marks_pointers)
            .ok_or(INTERNAL)
    }

    fn symbol(&self, expression: &CStr) -> Result<CString> {
        let mut symbol: *const c_char = std::ptr::null();
        // SAFETY: the run is live, and on success holds the C string that it points to.
        unsafe {
            call!(NVRTC.nvrtcGetLoweredName(self.0, expression.as_ptr(), &raw mut symbol))
                .map(|()| CStr::from_ptr(symbol).into())
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: the run is ours.
        let _ = unsafe { call!(NVRTC.nvrtcDestroyProgram(&raw mut self.0)) };
    }
}

/// Turns clang's options into NVRTC's, and picks out the architecture.
fn translate(options: &[String]) -> (Option<String>, Vec<String>) {
    let mut architecture = None;
    let mut translated = vec![format!("--pre-include={}", BUILT_INS.to_string_lossy())];
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match option.split_once('=').unwrap_or((option, "")) {
            ("--offload-arch" | "--gpu-architecture", name) => architecture = Some(name.to_owned()),
            ("-include", "") => translated.extend(options.next().map(|name| format!("--pre-include={name}"))),
            ("-std", _) => {
                translated.retain(|earlier| !earlier.starts_with("-std="));
                translated.push(option.clone());
            }
            ("-ffast-math", _) => translated.push("--use_fast_math".into()),
            ("-ffp-contract", mode) => translated.push(format!("--fmad={}", mode != "off")),
            ("-fgpu-flush-denormals-to-zero", _) => translated.push("--ftz=true".into()),
            ("-g", _) => translated.push("--generate-line-info".into()),
            // NVRTC always optimises, and has its own warnings.
            _ if option.starts_with("-O") || option.starts_with("-W") => {}
            _ => translated.push(option.clone()),
        }
    }
    translated.extend(
        toolkits()
            .map(|root| root.join("include"))
            .filter(|folder| folder.is_dir())
            .map(|folder| format!("-I{}", folder.display())),
    );
    (architecture, translated)
}

impl Program {
    fn compile(&mut self, options: &[String]) -> Result {
        if NVRTC.library.is_none() {
            self.log = b"libnvrtc was not found; install NVIDIA's CUDA toolkit, or set CUDA_PATH\0".into();
        }
        let (architecture, options) = translate(options);
        let architecture = architecture
            .map_or_else(|| device::current().and_then(device::architecture).map_err(|_| INVALID_INPUT), Ok)?;
        let questions: Option<Vec<_>> = self.expressions.iter().map(|kernel| signature::expression(kernel)).collect();
        let mut questions = questions.ok_or(INTERNAL)?;
        let (mut run, mut outcome) =
            Run::new(self, &[&self.expressions[..], &questions].concat(), &architecture, &options)?;
        if outcome.is_err() && !questions.is_empty() {
            // The log is to be about the caller's code alone.
            questions.clear();
            (run, outcome) = Run::new(self, &self.expressions, &architecture, &options)?;
        }
        self.log = output!(run, nvrtcGetProgramLogSize, nvrtcGetProgramLog)?;
        outcome?;
        self.symbols = self.expressions.iter().map(|expression| run.symbol(expression)).collect::<Result<_>>()?;

        let mut kernels = run.kernels(ptx::marks_pointers(&architecture))?;
        for (symbol, question) in self.symbols.iter().zip(&questions) {
            if let Some(kernel) = kernels.iter_mut().find(|kernel| kernel.name.as_bytes() == symbol.as_bytes()) {
                kernel.mark(&signature::pointers(&run.symbol(question)?));
            }
        }
        if kernels.iter().flat_map(|kernel| &kernel.parameters).any(|parameter| parameter.is_pointer.is_none()) {
            self.mark_from_newer_ptx(&mut kernels, &options)?;
        }
        self.code = container::wrap(&output!(run, nvrtcGetCUBINSize, nvrtcGetCUBIN)?, &architecture, &kernels)
            .ok_or(INTERNAL)?;
        Ok(())
    }

    /// Finds the pointers of kernels that no expression names, by compiling again for a target whose PTX marks them.
    fn mark_from_newer_ptx(&self, kernels: &mut [ptx::Kernel], options: &[String]) -> Result {
        let quick = [options, &["--Ofast-compile=max".into()]].concat();
        let Ok((marked, Ok(()))) = Run::new(self, &self.expressions, ptx::MARKS_POINTERS, &quick) else {
            return Ok(());
        };
        let sizes = |kernel: &ptx::Kernel| {
            (kernel.name.clone(), kernel.parameters.iter().map(|parameter| parameter.bytes).collect::<Vec<_>>())
        };
        for better in marked.kernels(true)? {
            if let Some(kernel) = kernels.iter_mut().find(|kernel| sizes(kernel) == sizes(&better)) {
                *kernel = better;
            }
        }
        Ok(())
    }
}

/// # Safety
///
/// The handle must be null, or from `hiprtcCreateProgram` and not in use.
unsafe fn program<'a>(handle: hiprtcProgram) -> Result<&'a mut Program> {
    // SAFETY: the caller's promise.
    unsafe { handle.cast::<Program>().as_mut() }.ok_or(hiprtcResult::HIPRTC_ERROR_INVALID_PROGRAM.0)
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn string(text: *const c_char) -> Result<CString> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.into()).ok_or(INVALID_INPUT)
}

/// # Safety
///
/// `array` must hold `count` C strings.
unsafe fn strings(array: *const *const c_char, count: c_int) -> Result<Vec<CString>> {
    // SAFETY: the caller's promise.
    (0..count.max(0) as usize).map(|index| unsafe { string(*array.add(index)) }).collect()
}

export! {
    hiprtc, hiprtcResult, |outcome: Result| hiprtcResult(outcome.err().unwrap_or(0));

    fn hiprtcVersion(major: *mut c_int, minor: *mut c_int) {
        call!(NVRTC.nvrtcVersion(major, minor))
    }

    fn hiprtcCreateProgram(
        result: *mut hiprtcProgram, source: *const c_char, name: *const c_char,
        count: c_int, texts: *const *const c_char, names: *const *const c_char,
    ) {
        let mut headers: Vec<_> = strings(names, count)?.into_iter().zip(strings(texts, count)?).collect();
        // A caller may supply an empty header for what AMD's hipRTC has built in.
        headers.retain(|(name, text)| !text.to_bytes().trim_ascii().is_empty() || HEADERS.iter().all(|(own, _)| *own != name.as_c_str()));
        for (name, text) in HEADERS {
            if headers.iter().all(|(known, _)| known.as_c_str() != name) {
                headers.push((name.into(), CString::new(text).map_err(|_| INTERNAL)?));
            }
        }
        let name = string(name).unwrap_or_else(|_| c"kernel.hip".into());
        put(result, Box::into_raw(Box::new(Program { name, source: string(source)?, headers, ..Program::default() })).cast())
    }

    fn hiprtcDestroyProgram(handle: *mut hiprtcProgram) {
        let handle = std::mem::take(handle.as_mut().ok_or(INVALID_INPUT)?);
        program(handle).map(|program| drop(Box::from_raw(program)))
    }

    fn hiprtcAddNameExpression(handle: hiprtcProgram, expression: *const c_char) {
        program(handle)?.expressions.push(string(expression)?);
        Ok(())
    }

    fn hiprtcCompileProgram(handle: hiprtcProgram, count: c_int, options: *const *const c_char) {
        let options: Vec<String> = strings(options, count)?.iter().map(|option| option.to_string_lossy().into()).collect();
        program(handle)?.compile(&options)
    }

    fn hiprtcGetLoweredName(handle: hiprtcProgram, expression: *const c_char, symbol: *mut *const c_char) {
        let program = program(handle)?;
        let expression = string(expression)?;
        let found = program.expressions.iter().zip(&program.symbols).find(|(known, _)| **known == expression);
        put(symbol, found.ok_or(hiprtcResult::HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID.0)?.1.as_ptr())
    }

    fn hiprtcGetProgramLogSize(handle: hiprtcProgram, size: *mut usize) {
        put(size, program(handle)?.log.len())
    }

    fn hiprtcGetProgramLog(handle: hiprtcProgram, log: *mut c_char) {
        program(handle).map(|program| log.copy_from(program.log.as_ptr().cast(), program.log.len()))
    }

    fn hiprtcGetCodeSize(handle: hiprtcProgram, size: *mut usize) {
        put(size, program(handle)?.code.len())
    }

    fn hiprtcGetCode(handle: hiprtcProgram, code: *mut c_char) {
        program(handle).map(|program| code.copy_from(program.code.as_ptr().cast(), program.code.len()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn clang_options_become_nvrtc_options() {
        let options = [
            "--offload-arch=sm_90",
            "-std=c++17",
            "-include",
            "a.h",
            "-O3",
            "-DX=1",
            "-ffp-contract=off",
            "-std=c++20",
        ];
        let (architecture, translated) = super::translate(&options.map(String::from));
        assert_eq!(architecture.unwrap(), "sm_90");
        assert_eq!(translated[1..5], ["--pre-include=a.h", "-DX=1", "--fmad=false", "-std=c++20"]);
    }
}
