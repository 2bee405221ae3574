//! Compiles HIP C++ with one run of hipRTC. No other module calls that library's functions.
//!
//! [`run`] takes a *job*, which is all the input of one compilation. It creates a hipRTC *program* from the source and
//! headers, compiles it, and collects the code, the log and the symbols of the name expressions (kernels' names in C++,
//! such as `sum<float>`). `check_target` and `only_instance` work round two faults of older releases.

use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use redroc_sys::comgr::{self, amd_comgr_status_t};
use redroc_sys::hiprtc::{hiprtcProgram, hiprtcResult};

use super::cannot_compile;
use super::job::{Job, Output};
use crate::hip::call::{Status, c_text};
use crate::hip::{loading, process, temporary_folder};
use crate::{Arch, CodeObject, Error, ErrorKind, Result};

impl Status for hiprtcResult {
    const IS_REPEATABLE: bool = false;

    fn is_success(self) -> bool {
        self == Self::HIPRTC_SUCCESS
    }

    fn error(self, call: &str) -> Error {
        let kind = match self {
            Self::HIPRTC_ERROR_COMPILATION | Self::HIPRTC_ERROR_INVALID_OPTION | Self::HIPRTC_ERROR_LINKING => {
                ErrorKind::Compile
            }
            Self::HIPRTC_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Other,
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), "")
    }
}

/// Options that make hipRTC give optimised bitcode in place of machine code.
///
/// hipRTC stops at bitcode if it sees the first option. clang heeds the second, and so still treats the source as a
/// whole program. The last has ROCm's device libraries linked before the optimiser runs, as they are for machine code.
pub(super) const WANT_BITCODE: [&CStr; 4] =
    [c"-fgpu-rdc", c"-fno-gpu-rdc", c"-Xclang", c"-mno-link-builtin-bitcode-postopt"];

/// Compiles with `options` in place of the job's own. If they end in [`WANT_BITCODE`], the output's code is bitcode.
pub(super) fn run(job: &Job, options: &[CString]) -> Result<Output> {
    check_target(&job.arch)?;
    // LLVM would end the process if it could not write its temporary files.
    temporary_folder::check(&job.arch)?;

    let program = Program::new(job)?;
    let compiled = program.compile(&CStringArray::new(options.iter())?);
    let log = program.log()?;
    if let Err(error) = compiled {
        let name = job.name.to_string_lossy();
        return Err(error.prefixed(format_args!("cannot compile {name} for {}", job.arch)).with_log(log));
    }

    let wants_bitcode = options.last_chunk().is_some_and(|last: &[CString; 4]| *last == WANT_BITCODE);
    let code = if wants_bitcode { program.bitcode()? } else { program.code()? };

    let mut symbols = Vec::new();
    for expression in &job.expressions {
        match program.symbol(expression) {
            Ok(symbol) => symbols.push(symbol),
            Err(error) => symbols.push(only_instance(&code, expression).ok_or(error)?),
        }
    }
    Ok(Output { code, log, symbols, may_be_cached: true })
}

/// Before HIP 7, hipRTC corrupts the heap when its compiler does not know the target, so that compiler, comgr, is
/// asked first.
fn check_target(arch: &Arch) -> Result<()> {
    const SUCCESS: amd_comgr_status_t = amd_comgr_status_t::AMD_COMGR_STATUS_SUCCESS;

    if crate::hip::version()?.major >= 7 {
        return Ok(());
    }
    let isa_name = CString::new(format!("amdgcn-amd-amdhsa--{arch}")).map_err(cannot_compile)?;

    let mut info = Default::default();
    // SAFETY: the only argument is the place for a handle.
    let created = unsafe { comgr::amd_comgr_create_action_info(&mut info) };
    if !matches!(created, Ok(SUCCESS)) {
        // hipRTC will find its compiler elsewhere, or say that it cannot.
        return Ok(());
    }
    // SAFETY: the handle is live, and the name is a C string.
    let status = unsafe { comgr::amd_comgr_action_info_set_isa_name(info, isa_name.as_ptr()) };
    // SAFETY: the handle is live, and is not used again.
    unsafe { comgr::amd_comgr_destroy_action_info(info) }?;

    if status? != SUCCESS {
        let message = format!("this ROCm's compiler does not know the architecture {arch}");
        return Err(Error::new(ErrorKind::Compile, message));
    }
    Ok(())
}

/// The symbol of the kernel that an expression names, if its template has no other instance in the code.
///
/// HIP 5.7 compares the expression's text with demangled names, and so finds nothing for one with a type alias in it.
fn only_instance(code: &[u8], expression: &CStr) -> Option<String> {
    let (path, _arguments) = expression.to_str().ok()?.split_once('<')?;
    let template = path.rsplit("::").next()?.trim();
    // In a mangled symbol, a name follows its length, and `I` starts the template's arguments.
    let mangled = format!("{}{template}I", template.len());

    let code = CodeObject::parse(code).ok()?;
    let mut instances = code.kernel_names().filter(|name| name.starts_with("_Z") && name.contains(&mangled));
    match (instances.next(), instances.next()) {
        (Some(only), None) => Some(only.to_owned()),
        _ => None,
    }
}

/// The compiler registers exit handlers as it first reaches each of its parts, and they destroy its state. This crate's
/// exit handler waits for other threads' calls, so it must run before the compiler's handlers. Handlers run newest
/// first, so ours is registered again after each of the process's first compilations. No handler can be removed, so the
/// number of registrations is limited. The limit of 16 is a margin: it must cover the compilations in which the
/// compiler still reaches new parts.
fn keep_our_exit_handler_first() {
    const EARLY_COMPILATIONS: usize = 16;
    static COMPILATIONS: AtomicUsize = AtomicUsize::new(0);

    if COMPILATIONS.fetch_add(1, Relaxed) < EARLY_COMPILATIONS {
        process::handle_exit_first();
    }
}

/// Borrowed C strings, as the array and the length that hipRTC takes.
struct CStringArray<'a> {
    pointers: Vec<*const c_char>,
    len: i32,
    strings: PhantomData<&'a CStr>,
}

impl<'a> CStringArray<'a> {
    fn new(strings: impl Iterator<Item = &'a CString>) -> Result<Self> {
        let pointers: Vec<_> = strings.map(|string| string.as_ptr()).collect();
        let len = pointers.len().try_into().map_err(|_| cannot_compile("too many headers or options"))?;
        Ok(Self { pointers, len, strings: PhantomData })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

/// hipRTC's program for a job. It holds the results once it is compiled.
struct Program<'a> {
    raw: hiprtcProgram,
    job: PhantomData<&'a Job>,
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        let _ = unsafe { call!(hiprtc::hiprtcDestroyProgram(&mut self.raw)) };
    }
}

impl<'a> Program<'a> {
    /// Gives hipRTC the job's source, headers and name expressions.
    fn new(job: &'a Job) -> Result<Self> {
        let names = CStringArray::new(job.headers.iter().map(|header| &header.name))?;
        let texts = CStringArray::new(job.headers.iter().map(|header| &header.text))?;
        let source = job.source.as_ptr();
        let name = job.name.as_ptr();
        // `get!` checks the status, and returns what the call writes through `raw`.
        // SAFETY: both arrays hold that many C strings, which outlive the program.
        let raw = unsafe {
            get!(|raw| hiprtc::hiprtcCreateProgram(raw, source, name, names.len, texts.as_ptr(), names.as_ptr()))
        }?;
        let program = Self { raw, job: PhantomData };

        for expression in &job.expressions {
            // SAFETY: the program is live, and the expression is a C string.
            unsafe { call!(hiprtc::hiprtcAddNameExpression(program.raw, expression.as_ptr())) }?;
        }
        Ok(program)
    }

    fn compile(&self, options: &CStringArray) -> Result<()> {
        // SAFETY: the program is live, and the array holds that many C strings.
        let compile = || unsafe { call!(hiprtc::hiprtcCompileProgram(self.raw, options.len, options.as_ptr())) };
        // `compiling` keeps other threads from loading a maths library meanwhile, which could deadlock inside ROCm.
        let outcome = loading::compiling(compile);
        keep_our_exit_handler_first();
        outcome
    }

    fn log(&self) -> Result<String> {
        // SAFETY: the program is live.
        let size = unsafe { get!(|size| hiprtc::hiprtcGetProgramLogSize(self.raw, size)) }?;
        // Releases differ in whether the size counts a final NUL.
        let mut log = vec![0 as c_char; size + 1];
        if size > 0 {
            // SAFETY: the buffer is longer than the log.
            unsafe { call!(hiprtc::hiprtcGetProgramLog(self.raw, log.as_mut_ptr())) }?;
        }
        Ok(c_text(&log).trim_end().to_owned())
    }

    fn code(&self) -> Result<Vec<u8>> {
        // SAFETY: the program is live.
        let size = unsafe { get!(|size| hiprtc::hiprtcGetCodeSize(self.raw, size)) }?;
        if size == 0 {
            return Err(cannot_compile("the options made the compiler stop short of machine code"));
        }
        let mut code = vec![0u8; size];
        // SAFETY: the buffer has the code's size.
        unsafe { call!(hiprtc::hiprtcGetCode(self.raw, code.as_mut_ptr().cast())) }?;
        Ok(code)
    }

    fn bitcode(&self) -> Result<Vec<u8>> {
        // SAFETY: the program is live.
        let size = unsafe { get!(|size| hiprtc::hiprtcGetBitcodeSize(self.raw, size)) }?;
        let mut bitcode = vec![0u8; size];
        // SAFETY: the buffer has the bitcode's size.
        unsafe { call!(hiprtc::hiprtcGetBitcode(self.raw, bitcode.as_mut_ptr().cast())) }?;
        Ok(bitcode)
    }

    /// The mangled symbol that a name expression stands for.
    fn symbol(&self, expression: &CStr) -> Result<String> {
        // SAFETY: the program is live, and the expression is a C string.
        let symbol = unsafe { get!(|symbol| hiprtc::hiprtcGetLoweredName(self.raw, expression.as_ptr(), symbol)) };
        let symbol = symbol.map_err(|error| error.prefixed(format_args!("the name expression {expression:?}")))?;
        // SAFETY: on success it is a C string that the program holds.
        Ok(unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into_owned())
    }
}
