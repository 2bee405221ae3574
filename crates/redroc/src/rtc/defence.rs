//! Keeps hipRTC from running the pass that miscompiles in LLVM 22. [`SKIP_SLSR`] describes the fault.
//!
//! Every job has the options, so they are part of its cache key, and code that was compiled without them is
//! never found. An older LLVM has no such fault, and ends the process on seeing them. So they are taken out
//! again just before a compilation, unless the compiler needs them.

use std::ffi::CString;
use std::sync::OnceLock;

use super::job::Job;
use super::{Compiler, program};
use crate::Result;
use crate::code_object::bitcode::{FIRST_FAULTY_LLVM, SKIP_SLSR};

/// The name of its one kernel says whether the compiler has the fault.
const PROBE: &str = r#"
#if __clang_major__ >= FIRST_FAULTY_LLVM
extern "C" __global__ void faulty() {}
#else
extern "C" __global__ void sound() {}
#endif"#;

/// The job's options, as hipRTC is to get them.
pub(super) fn options_for_this_compiler(job: &Job) -> Result<Vec<CString>> {
    Ok(if compiler_is_faulty(job)? { job.options.clone() } else { without_defence(&job.options) })
}

/// Asks hipRTC itself, once in a process. HIP's version does not tell, since distributions pair it with any LLVM,
/// and a machine may have several copies of the compiler's library.
fn compiler_is_faulty(job: &Job) -> Result<bool> {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // Code for any other GPU comes from its maker's compiler, which takes none of LLVM's options.
    if !job.arch.processor().starts_with("gfx") {
        return Ok(false);
    }
    if let Some(&faulty) = ANSWER.get() {
        return Ok(faulty);
    }
    // Whatever stops the probe would stop the job too, so the error carries the job's name.
    let settings = Compiler::new().name(job.name.to_string_lossy()).define("FIRST_FAULTY_LLVM", FIRST_FAULTY_LLVM);
    let probe = Job::new(&settings, &job.arch, PROBE.as_bytes())?;
    let code = probe.finish(program::run_with(&probe, &without_defence(&probe.options))?)?;
    let faulty = code.kernel_names().any(|name| name == "faulty");
    Ok(*ANSWER.get_or_init(|| faulty))
}

fn without_defence(options: &[CString]) -> Vec<CString> {
    let mut kept: Vec<CString> = Vec::new();
    for option in options {
        kept.push(option.clone());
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

    const NEGATED_INDEX: &str = include_str!("../../tests/hip/fixtures/negated_index.hip");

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
        let job = Job::new(&settings, &"sm_90".parse().unwrap(), b"").unwrap();
        let options = format!("{:?}", options_for_this_compiler(&job).unwrap());
        assert!(options.contains("-O2") && !options.contains("-mllvm") && !options.contains("slsr"), "{options}");
    }

    #[test]
    fn neither_our_cache_nor_the_compilers_serves_code_from_without_the_defence() {
        let folder = tempfile::tempdir().unwrap();
        let child = |part: &str| {
            let child = Child::new(part).env("REDROC_CACHE_DIR", folder.path());
            child.env("AMD_COMGR_CACHE", "1").env("AMD_COMGR_CACHE_DIR", folder.path().join("comgr"))
        };
        let compiler = Compiler::new();

        child("undefended").run(|| {
            let mut job = Job::new(&compiler, &compiler.target().unwrap(), NEGATED_INDEX.as_bytes()).unwrap();
            job.options = without_defence(&job.options);
            let entry = Entry::for_job(&job).unwrap();
            entry.write(&program::run_with(&job, &job.options).unwrap());
            assert_eq!(picked(&job.finish(entry.read().unwrap()).unwrap()), [5, 4], "this compiler has no fault");
        });
        child("defended").run(|| {
            let compilers_cache = std::fs::read_dir(crate::cache_dir().unwrap().join("comgr"));
            assert!(compilers_cache.unwrap().count() > 0);
            for was_cached in [false, true] {
                let code = compiler.compile(NEGATED_INDEX).unwrap();
                assert_eq!(code.was_cached(), was_cached);
                assert_eq!(picked(&code), [5, 6]);
            }
        });
    }
}
