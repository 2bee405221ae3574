//! Translates the options of NVIDIA's compiler, nvcc, for a job in CUDA mode.
//!
//! An option that is not known here is passed on, so the compiler either takes it as its own or names it in an error.

use crate::Result;
use crate::rtc::cannot_compile;

/// `__CUDA_ARCH__` unless an option sets it. This is the first generation that has all the types of our headers, and
/// the last without the features that only PTX can reach.
const DEFAULT_CUDA_ARCH: u32 = 890;
/// Source for earlier generations defines functions that HIP has built in, such as `atomicAdd` for `double`.
const LOWEST_CUDA_ARCH: u32 = 600;

/// What CUDA source always needs from clang. nvcc lets source read memory as another type, and narrow a number in
/// braces. The macro is the include guard of HIP's `__half`, in whose place we have our own.
const FOR_CLANG: [&str; 4] =
    ["-fno-strict-aliasing", "-Wno-c++11-narrowing", "-Wno-pass-failed", "-DHIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H"];

/// Options without a value that concern only the host's code, debugging, messages, or what clang always allows.
/// These tables leave out the leading dashes.
#[rustfmt::skip]
const IGNORED: [&str; 27] = [
    "O0", "O1", "O2", "O3", "g", "debug", "G", "device-debug", "lineinfo", "generate-line-info", "m64", "ptx", "v",
    "verbose", "expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda", "extra-device-vectorization",
    "allow-unsupported-compiler", "forward-unknown-to-host-compiler", "Wno-deprecated-gpu-targets", "restrict",
    "res-usage", "resource-usage", "keep", "fPIC", "device-int128",
];

/// Like [`IGNORED`], for options with a value. Those that tune NVIDIA's assembler are here too.
#[rustfmt::skip]
const IGNORED_WITH_VALUE: [&str; 27] = [
    "Xcompiler", "compiler-options", "Xptxas", "ptxas-options", "Xcudafe", "Xfatbin", "Xlinker", "linker-options",
    "ccbin", "compiler-bindir", "default-stream", "t", "threads", "split-compile", "maxrregcount", "code", "gpu-code",
    "diag-suppress", "diag-warn", "Werror", "cudart", "O", "optimize", "x", "rdc", "relocatable-device-code", "dopt",
];

/// Who compiles the job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Backend {
    /// hipRTC, for an AMD GPU.
    Clang,
    /// NVIDIA's run-time compiler, behind redroc's NVIDIA layer.
    Nvrtc,
}

/// What the options have asked for so far. A `None` leaves the choice to `--use_fast_math`.
#[derive(Default)]
struct Request {
    cuda_arch: Option<u32>,
    fast_math: bool,
    flushes_subnormals: Option<bool>,
    precise_division: Option<bool>,
    precise_root: Option<bool>,
    fuses: Option<bool>,
    passed_on: Vec<String>,
}

/// The options for `backend` that mean what nvcc's `options` do.
pub(super) fn translate(options: &[String], backend: Backend) -> Result<Vec<String>> {
    let mut request = Request::default();
    let mut rest = options.iter();
    while let Some(option) = rest.next() {
        request.read(option, &mut rest)?;
    }
    let mut translated = match backend {
        Backend::Clang => request.for_clang(),
        Backend::Nvrtc => request.for_nvrtc(),
    };
    translated.append(&mut request.passed_on);
    Ok(translated)
}

impl Request {
    /// Takes in one option. Its value follows an `=`, or is the next of `rest`.
    fn read<'a>(&mut self, option: &'a str, rest: &mut impl Iterator<Item = &'a String>) -> Result<()> {
        let (flag, attached) = option.split_once('=').map_or((option, None), |(flag, value)| (flag, Some(value)));
        let mut value = || {
            let value = attached.or_else(|| rest.next().map(String::as_str));
            value.ok_or_else(|| cannot_compile(format_args!("the option {flag} needs a value")))
        };
        let name = flag.strip_prefix("--").or_else(|| flag.strip_prefix('-')).unwrap_or_default();
        match name {
            "use_fast_math" | "use-fast-math" => self.fast_math = true,
            "ftz" => self.flushes_subnormals = Some(boolean(flag, value()?)?),
            "prec-div" => self.precise_division = Some(boolean(flag, value()?)?),
            "prec-sqrt" => self.precise_root = Some(boolean(flag, value()?)?),
            "fmad" => self.fuses = Some(boolean(flag, value()?)?),
            // Of several generations, the newest has the most kernels.
            "arch" | "gpu-architecture" | "gencode" | "generate-code" => {
                self.cuda_arch = self.cuda_arch.max(cuda_arch(flag, value()?)?);
            }
            "std" => match value()? {
                // Our headers need C++17, which is the default.
                "c++03" | "c++11" | "c++14" => {}
                standard => self.passed_on.push(format!("-std={standard}")),
            },
            "D" | "define-macro" => self.passed_on.push(format!("-D{}", value()?)),
            "U" | "undefine-macro" => self.passed_on.push(format!("-U{}", value()?)),
            "I" | "include-path" | "isystem" | "system-include" => self.passed_on.push(format!("-I{}", value()?)),
            "include" | "pre-include" => self.passed_on.extend(["-include".to_owned(), value()?.to_owned()]),
            "disable-warnings" => self.passed_on.push("-w".to_owned()),
            // The word after one of these is not an option of nvcc's, whatever it looks like.
            "mllvm" | "Xclang" => self.passed_on.extend([flag.to_owned(), value()?.to_owned()]),
            _ if IGNORED.contains(&name) => {}
            _ if IGNORED_WITH_VALUE.contains(&name) => _ = value()?,
            _ => self.passed_on.push(option.to_owned()),
        }
        Ok(())
    }

    /// `--use_fast_math` does not become clang's `-ffast-math`, which assumes that no value is infinite or NaN.
    fn for_clang(&self) -> Vec<String> {
        let mut options = Vec::from(FOR_CLANG.map(String::from));
        let cuda_arch = self.cuda_arch.unwrap_or(DEFAULT_CUDA_ARCH).max(LOWEST_CUDA_ARCH);
        options.push(format!("-DREDROC_CUDA_ARCH={cuda_arch}"));
        if self.flushes_subnormals.unwrap_or(self.fast_math) {
            options.push("-fgpu-flush-denormals-to-zero".into());
        }
        // clang has one switch for both, so both must allow it.
        if !self.precise_division.unwrap_or(!self.fast_math) && !self.precise_root.unwrap_or(!self.fast_math) {
            options.push("-fno-hip-fp32-correctly-rounded-divide-sqrt".into());
        }
        if self.fuses == Some(false) {
            options.push("-ffp-contract=off".into());
        }
        options
    }

    /// The GPU decides the architecture, and NVRTC has the other options itself.
    fn for_nvrtc(&self) -> Vec<String> {
        let switches = [
            ("ftz", self.flushes_subnormals),
            ("prec-div", self.precise_division),
            ("prec-sqrt", self.precise_root),
            ("fmad", self.fuses),
        ];
        let switches = switches.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        self.fast_math.then(|| "--use_fast_math".to_owned()).into_iter().chain(switches).collect()
    }
}

fn boolean(flag: &str, value: &str) -> Result<bool> {
    match value {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(cannot_compile(format_args!("the option {flag} takes true or false, not {value:?}"))),
    }
}

/// The `__CUDA_ARCH__` of a value such as `sm_90a` or `arch=compute_80,code=sm_80`, unless it leaves the choice open.
fn cuda_arch(flag: &str, value: &str) -> Result<Option<u32>> {
    if ["native", "all", "all-major"].contains(&value) {
        return Ok(None);
    }
    let name = value.split(',').find_map(|part| part.strip_prefix("arch=")).unwrap_or(value);
    let number = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"));
    match number.and_then(|number| number.trim_end_matches(['a', 'f']).parse::<u16>().ok()) {
        Some(generation) => Ok(Some(10 * u32::from(generation))),
        None => Err(cannot_compile(format_args!("the option {flag} takes a name such as sm_80, not {value:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use crate::rtc::Compiler;
    use crate::rtc::job::Job;

    #[test]
    fn nvidias_compiler_gets_its_own_options_and_none_of_our_cuda_headers() {
        let options = "-O3 --use_fast_math -Xcompiler -fPIC --fmad false -arch=sm_80 --expt-relaxed-constexpr -D X=1";
        let settings = options.split(' ').fold(Compiler::new().cuda(), Compiler::option);
        let arch = "sm_90".parse().unwrap();
        let job = Job::new(&settings, &arch, b"#include <cutlass/cutlass.h>").unwrap();
        let plain_job = Job::new(&Compiler::new(), &arch, b"").unwrap();

        let added = &job.options[plain_job.options.len()..];
        assert_eq!(added, [c"--use_fast_math", c"--fmad=false", c"-DX=1"].map(std::ffi::CString::from));
        assert!(job.headers.iter().map(|header| &header.text).eq(plain_job.headers.iter().map(|header| &header.text)));
    }
}
