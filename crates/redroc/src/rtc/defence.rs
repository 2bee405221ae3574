//! Runs a hipRTC compilation so that LLVM's known miscompiles do not reach the output. `docs/compiler-faults.md`
//! describes them.
//!
//! Which defences a *job* (all the input of one compilation) needs depends on the version of hipRTC's LLVM:
//!
//! - LLVM 22's `slsr` pass, straight-line strength reduction, is turned off, by [`SKIP_SLSR`]. Every job has those
//!   options, so they are part of its cache key. An older LLVM has no such fault, and ends the process on seeing the
//!   options, so for such an LLVM they are taken out again.
//! - The other [`defences`] edit the module during code generation, which hipRTC cannot interrupt. So hipRTC is asked
//!   only for optimised bitcode, and ROCm's compiler library, comgr, makes the machine code from that.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use super::Compiler;
use super::headers::HeaderSet;
use super::job::{Job, Output};
use super::program::{self, WANT_BITCODE};
use crate::code_object::bitcode::{self, FIRST_FAULTY_LLVM, NO_OPTIMISER, SKIP_SLSR};
use crate::code_object::defences;
use crate::{Arch, Error, ErrorKind, Result};

/// Part of the keys of the disk cache and of packs. Raise it when a defence changes, so that older code is not served.
pub(super) const REVISION: u32 = 1;

/// Source whose one kernel is named after the compiler's version, as in `llvm_22`.
const PROBE: &str = r#"
#define JOIN(a, b) a##b
#define NAME(version) JOIN(llvm_, version)
extern "C" __global__ void NAME(__clang_major__)() {}"#;

/// The prefixes of the options that code generation needs too. All other options have done their work in the bitcode.
const CODE_GENERATION_OPTIONS: [&str; 7] =
    ["-O", "-R", "-W", "-w", "-mllvm", "-ffp-contract=", "-mcode-object-version="];

/// Compiles a job, with the defences that this compiler needs.
pub(super) fn compile(job: &Job) -> Result<Output> {
    let version = llvm_version(job)?;
    let has_faulty_slsr = version.is_some_and(|version| version >= FIRST_FAULTY_LLVM);
    let options = if has_faulty_slsr { job.options.clone() } else { without_skip_slsr(&job.options) };
    match version {
        Some(version) if defences::FAULTY_LLVMS.contains(&version) => compile_by_way_of_bitcode(job, &options, version),
        // One run of hipRTC, with these options in place of the job's own.
        _ => program::run(job, &options),
    }
}

/// The major version of hipRTC's LLVM, or `None` where the GPU's maker has a compiler of its own.
///
/// This asks hipRTC itself, once in a process. HIP's version does not tell, since distributions pair it with any LLVM,
/// and a machine may have several copies of comgr.
fn llvm_version(job: &Job) -> Result<Option<u32>> {
    static VERSION: OnceLock<Option<u32>> = OnceLock::new();
    // AMD's architectures are named `gfx…`.
    if !job.arch.processor().starts_with("gfx") {
        return Ok(None);
    }
    if let Some(&version) = VERSION.get() {
        return Ok(version);
    }

    // Whatever stops the probe would stop the job too, so the error carries the job's name.
    let settings = Compiler::new().name(job.name.to_string_lossy());
    let probe = Job::with_headers(&settings, &job.arch, PROBE.as_bytes(), HeaderSet::Minimal)?;
    let output = program::run(&probe, &without_skip_slsr(&probe.options))?;
    let code = probe.code_object(output)?;
    let version = code.kernel_names().find_map(|name| name.strip_prefix("llvm_")?.parse().ok());
    Ok(*VERSION.get_or_init(|| version))
}

/// Has hipRTC make bitcode, and comgr make defended machine code from that. `llvm` is hipRTC's version.
fn compile_by_way_of_bitcode(job: &Job, options: &[CString], llvm: u32) -> Result<Output> {
    let bitcode_options = [options, &WANT_BITCODE.map(CString::from)].concat();
    let bitcode = program::run(job, &bitcode_options)?;
    match generate_code(&bitcode.code, llvm, &job.arch, options) {
        Ok(code) => Ok(Output { code: code.bytes, log: join_logs(&bitcode.log, &code.log), ..bitcode }),
        // hipRTC then compiles the job alone. If the job is at fault, hipRTC has the better message. If it is not, a
        // warning beats having no kernel.
        Err(error) => {
            let plain = program::run(job, options)?;
            let warning = format!("warning: compiled without all of redroc's defences against LLVM {llvm}: {error}");
            Ok(Output { log: join_logs(&plain.log, &warning), may_be_cached: false, ..plain })
        }
    }
}

fn join_logs(first: &str, second: &str) -> String {
    format!("{first}\n{second}").trim().to_owned()
}

/// Has comgr compile hipRTC's bitcode. It refuses if the two do not have the same version of LLVM, `llvm`.
fn generate_code(bitcode: &[u8], llvm: u32, arch: &Arch, options: &[CString]) -> Result<bitcode::ActionOutput> {
    let comgr_llvm = comgr_llvm_version(arch)?;
    if comgr_llvm != llvm {
        let message = format!("comgr has LLVM {comgr_llvm}, so it is not hipRTC's own");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    bitcode::compile(bitcode, llvm, arch, &code_generation_options(options))
}

/// [`bitcode::llvm_version`], asked once in a process.
fn comgr_llvm_version(arch: &Arch) -> Result<u32> {
    static VERSION: OnceLock<u32> = OnceLock::new();
    if let Some(&version) = VERSION.get() {
        return Ok(version);
    }
    let version = bitcode::llvm_version(arch)?;
    Ok(*VERSION.get_or_init(|| version))
}

/// The options for comgr, given those of the job.
fn code_generation_options(options: &[CString]) -> Vec<&CStr> {
    // hipRTC's default level comes first, so that the job's own outranks it.
    let mut passed_on: Vec<&CStr> = vec![c"-O3"];
    // The bitcode is optimised already, so clang goes straight to code generation.
    passed_on.extend(NO_OPTIMISER);

    let mut previous: &[u8] = b"";
    for option in options {
        let text = option.as_bytes();
        // `-mllvm` hands the next word to LLVM, so that word is kept whatever it is.
        let is_for_llvm = previous == b"-mllvm";
        // What follows `-Xclang` and its like is not an option of its own.
        let is_own_option = !previous.starts_with(b"-X");
        let is_needed = CODE_GENERATION_OPTIONS.iter().any(|prefix| text.starts_with(prefix.as_bytes()));
        if is_for_llvm || (is_own_option && is_needed) {
            passed_on.push(option);
        }
        previous = text;
    }

    passed_on.push(c"-Wno-unused-command-line-argument");
    passed_on
}

/// The options without any occurrence of the pair [`SKIP_SLSR`].
fn without_skip_slsr(options: &[CString]) -> Vec<CString> {
    let mut kept: Vec<CString> = Vec::new();
    for option in options {
        kept.push(option.clone());
        // The pair is `-mllvm -opt-disable=slsr`. It is removed as soon as its second word has been added.
        if kept.last_chunk().is_some_and(|pair: &[CString; 2]| *pair == SKIP_SLSR) {
            kept.truncate(kept.len() - SKIP_SLSR.len());
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use redroc_tests::Child;

    use super::*;
    use crate::CodeObject;
    use crate::hip::{HipContext, LaunchConfig};
    use crate::rtc::cache::Entry;

    /// A kernel that reads `x[6 - c]` and `x[6 - !c]` for a `c` that is true. `slsr` gets the second address wrong.
    const NEGATED_INDEX: &str = include_str!("../../tests/hip/fixtures/negated_index.hip");

    /// What the kernel of [`NEGATED_INDEX`] writes: `[5, 6]` if it was compiled correctly.
    fn picked(code: &CodeObject) -> Vec<u32> {
        let context = HipContext::new(0).unwrap();
        let stream = context.default_stream();
        let pick = context.load_module(code).unwrap().load_function("pick").unwrap();
        let x = stream.clone_htod(&Vec::from_iter(0..16u32)).unwrap();
        let mut y = stream.alloc_zeros::<u32>(2).unwrap();
        let one_thread = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: one thread reads within `x`, miscompiled or not, and writes both elements of `y`.
        unsafe { stream.launch_builder(&pick).arg(&x).arg(&mut y).launch(one_thread) }.unwrap();
        stream.clone_dtoh(&y).unwrap()
    }

    #[test]
    fn nvidias_compiler_never_gets_the_options() {
        let settings = Compiler::new().option("-mllvm").option("-opt-disable=slsr").option("-O2");
        // `sm_90` is an NVIDIA architecture. The job has the pair twice: from this crate, and from the user.
        let job = Job::new(&settings, &"sm_90".parse().unwrap(), b"").unwrap();
        assert_eq!(llvm_version(&job).unwrap(), None);
        let options = format!("{:?}", without_skip_slsr(&job.options));
        assert!(options.contains("-O2") && !options.contains("-mllvm") && !options.contains("slsr"), "{options}");
    }

    #[test]
    fn neither_our_cache_nor_the_compilers_serves_code_from_without_the_defence() {
        let folder = tempfile::tempdir().unwrap();
        // `Child::run` starts this test again in a new process, which runs only the closure with that child's name and
        // then exits. The parent waits for that process, and panics unless the closure ran to its end.
        // LLVM remembers a disabled pass until its process ends, so each closure needs a process of its own. The two
        // share our cache and comgr's.
        let child = |part: &str| {
            let child = Child::new(part).env("REDROC_CACHE_DIR", folder.path());
            child.env("AMD_COMGR_CACHE", "1").env("AMD_COMGR_CACHE_DIR", folder.path().join("comgr"))
        };
        let compiler = Compiler::new();

        // Fills both caches with miscompiled code, which picks 4 in place of 6.
        child("undefended").run(|| {
            let mut job = Job::new(&compiler, &compiler.target().unwrap(), NEGATED_INDEX.as_bytes()).unwrap();
            job.options = without_skip_slsr(&job.options);
            let entry = Entry::for_job(&job).unwrap();
            entry.write(&program::run(&job, &job.options).unwrap());
            assert_eq!(picked(&job.code_object(entry.read().unwrap()).unwrap()), [5, 4], "this compiler has no fault");
        });
        child("defended").run(|| {
            // comgr did cache the undefended compilation, so its cache is really being tested.
            let compilers_cache = std::fs::read_dir(crate::cache_dir().unwrap().join("comgr"));
            assert!(compilers_cache.unwrap().count() > 0);
            // The first compilation must miss the cache, and the second must find the first's result.
            for was_cached in [false, true] {
                let code = compiler.compile(NEGATED_INDEX).unwrap();
                assert_eq!(code.was_cached(), was_cached);
                assert_eq!(picked(&code), [5, 6]);
            }
        });
    }
}
