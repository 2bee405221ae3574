//! One run of hipRTC.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use redroc_sys::comgr;
use redroc_sys::hiprtc::{hiprtcProgram, hiprtcResult};

use super::invalid;
use super::job::{Job, Output};
use crate::hip::call::{Status, c_text};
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

/// hipRTC stops at bitcode if it sees the first option. clang heeds the second, and so still treats the source as a
/// whole program. The last has ROCm's device libraries linked before the optimiser runs, as they are for machine code.
pub(super) const WANT_BITCODE: [&CStr; 4] =
    [c"-fgpu-rdc", c"-fno-gpu-rdc", c"-Xclang", c"-mno-link-builtin-bitcode-postopt"];

struct Program(hiprtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        let _ = unsafe { call!(hiprtc::hiprtcDestroyProgram(&mut self.0)) };
    }
}

/// C strings as an array, with its length.
fn array<'a>(strings: impl Iterator<Item = &'a CString>) -> Result<(i32, Vec<*const c_char>)> {
    let pointers: Vec<_> = strings.map(|string| string.as_ptr()).collect();
    Ok((pointers.len().try_into().map_err(|_| invalid("too many headers or options"))?, pointers))
}

/// Before HIP 7, hipRTC corrupts the heap when its compiler does not know the target, so the
/// compiler is asked first.
fn check_target(arch: &Arch) -> Result<()> {
    if crate::hip::version()?.major >= 7 {
        return Ok(());
    }
    let name = CString::new(format!("amdgcn-amd-amdhsa--{arch}")).map_err(invalid)?;
    let mut info = Default::default();
    // SAFETY: these take a place for a handle, that handle, and a C string.
    let status = unsafe {
        if comgr::amd_comgr_create_action_info(&mut info).ok()
            != Some(comgr::amd_comgr_status_t::AMD_COMGR_STATUS_SUCCESS)
        {
            // hipRTC will find its compiler elsewhere, or say that it cannot.
            return Ok(());
        }
        let status = comgr::amd_comgr_action_info_set_isa_name(info, name.as_ptr());
        comgr::amd_comgr_destroy_action_info(info).and(status)?
    };
    match status {
        comgr::amd_comgr_status_t::AMD_COMGR_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::new(ErrorKind::Compile, format!("this ROCm's compiler does not know the architecture {arch}"))),
    }
}

/// Compiles with `options` in place of the job's own. If they end in [`WANT_BITCODE`], the output's code is bitcode.
pub(super) fn run_with(job: &Job, options: &[CString]) -> Result<Output> {
    let wants_bitcode = options.last_chunk().is_some_and(|last: &[CString; 4]| *last == WANT_BITCODE);
    check_target(&job.arch)?;
    crate::hip::temporary_folder::check(&job.arch)?;
    let (count, names) = array(job.headers.iter().map(|(name, _)| name))?;
    let (_, texts) = array(job.headers.iter().map(|(_, text)| text))?;
    let source = job.source.as_ptr();
    let name = job.name.as_ptr();
    // SAFETY: both arrays hold `count` C strings, which outlive the program.
    let program = Program(unsafe {
        get!(|raw| hiprtc::hiprtcCreateProgram(raw, source, name, count, texts.as_ptr(), names.as_ptr()))
    }?);
    for expression in &job.expressions {
        // SAFETY: the program is live, and the expression is a C string.
        unsafe { call!(hiprtc::hiprtcAddNameExpression(program.0, expression.as_ptr())) }?;
    }

    let (count, options) = array(options.iter())?;
    // SAFETY: the program is live, and the array holds `count` C strings.
    let compiled = crate::hip::loading::compiling(|| unsafe {
        call!(hiprtc::hiprtcCompileProgram(program.0, count, options.as_ptr()))
    });
    // The compiler registers exit handlers as it first reaches each of its parts.
    static FIRST_COMPILATIONS: AtomicUsize = AtomicUsize::new(0);
    if FIRST_COMPILATIONS.fetch_add(1, Relaxed) < 16 {
        crate::hip::process::handle_exit_first();
    }
    let log = program.log()?;
    if let Err(error) = compiled {
        return Err(error
            .while_(format_args!("cannot compile {} for {}", job.name.to_string_lossy(), job.arch))
            .with_log(log));
    }
    let code = if wants_bitcode { program.bitcode() } else { program.code() }?;
    let symbol = |expression: &CString| {
        program.symbol(expression).or_else(|error| only_instance(&code, expression).ok_or(error))
    };
    let symbols = job.expressions.iter().map(symbol).collect::<Result<_>>()?;
    Ok(Output { code, log, symbols, may_be_cached: true })
}

/// The kernel that an expression names, if its template has no other instance. HIP 5.7 compares the
/// expression's text with demangled names, and so finds nothing for one with a type alias in it.
fn only_instance(code: &[u8], expression: &CStr) -> Option<String> {
    let template = expression.to_str().ok()?.split_once('<')?.0.rsplit("::").next()?.trim();
    let code = CodeObject::parse(code).ok()?;
    let mangled = format!("{}{template}I", template.len());
    let mut instances = code.kernel_names().filter(|name| name.starts_with("_Z") && name.contains(&mangled));
    instances.next().filter(|_| instances.next().is_none()).map(String::from)
}

impl Program {
    fn log(&self) -> Result<String> {
        // SAFETY: the program is live.
        let size = unsafe { get!(|size| hiprtc::hiprtcGetProgramLogSize(self.0, size)) }?;
        // Releases differ in whether the size counts a final NUL.
        let mut log = vec![0 as c_char; size + 1];
        if size > 0 {
            // SAFETY: the buffer is longer than the log.
            unsafe { call!(hiprtc::hiprtcGetProgramLog(self.0, log.as_mut_ptr())) }?;
        }
        Ok(c_text(&log).trim_end().to_owned())
    }

    fn code(&self) -> Result<Vec<u8>> {
        // SAFETY: the program is live.
        let mut code = vec![0u8; unsafe { get!(|size| hiprtc::hiprtcGetCodeSize(self.0, size)) }?];
        if code.is_empty() {
            return Err(invalid("the options made the compiler stop short of machine code"));
        }
        // SAFETY: the buffer has the code's size.
        unsafe { call!(hiprtc::hiprtcGetCode(self.0, code.as_mut_ptr().cast())) }.map(|()| code)
    }

    fn bitcode(&self) -> Result<Vec<u8>> {
        // SAFETY: the program is live.
        let mut bitcode = vec![0u8; unsafe { get!(|size| hiprtc::hiprtcGetBitcodeSize(self.0, size)) }?];
        // SAFETY: the buffer has the bitcode's size.
        unsafe { call!(hiprtc::hiprtcGetBitcode(self.0, bitcode.as_mut_ptr().cast())) }.map(|()| bitcode)
    }

    fn symbol(&self, expression: &CStr) -> Result<String> {
        // SAFETY: the program is live, and the expression is a C string.
        let symbol = unsafe { get!(|symbol| hiprtc::hiprtcGetLoweredName(self.0, expression.as_ptr(), symbol)) };
        let symbol = symbol.map_err(|error| error.while_(format_args!("the name expression {expression:?}")))?;
        // SAFETY: on success it is a C string that the program holds.
        Ok(unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into_owned())
    }
}
