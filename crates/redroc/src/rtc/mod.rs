//! Compiles HIP C++ while the program runs, with hipRTC.
//!
//! ```
//! use redroc::hip::HipContext;
//! use redroc::rtc::Compiler;
//!
//! let context = HipContext::new(0)?;
//! let code = Compiler::new()
//!     .device(&context)
//!     .header("scale.h", "template <class T> __device__ T scale(T x) { return FACTOR * x; }")
//!     .define("FACTOR", 3)
//!     .name_expression("apply<float>")
//!     .compile(r#"
//!         #include "scale.h"
//!         template <class T> __global__ void apply(T* x) { x[threadIdx.x] = scale(x[threadIdx.x]); }"#)?;
//! let apply = context.load_module(&code)?.load_function("apply<float>")?;
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! HIP's built-ins, `__half`, `assert`, `NULL`, `INFINITY` and the fixed-width integer types need no `#include`.
//! The standard headers that kernels use, such as `<cmath>`, `<limits>` and `<type_traits>`, are supplied, so
//! the machine needs no C++ compiler. `docs/runtime.md` lists them. [`Compiler::cuda`] takes CUDA C++.
//!
//! Results are cached under [`cache_dir`](crate::cache_dir), by source, options, architecture and
//! compiler. Source that may include a file from disk is compiled every time. The cache keeps the
//! newest 1 GiB, and a damaged entry is compiled again.
//!
//! A [`Pack`] holds compiled kernels to ship with a program, which then needs neither that cache nor hipRTC.
//!
//! Code is defended against three known miscompiles of LLVM, which the manual's `compiler-faults.md` describes.
//!
//! The compiler runs inside this process and can read its files, so compile only source that you trust.
//! ROCm runs one compilation at a time in a process, and threads that ask for the same one share it.

// A compilation passes through the modules in this order:
//
// 1. `target` chooses the architecture, and `job` checks the input and adds a set of `headers`.
// 2. `pack` looks for the result in the installed packs.
// 3. `cache` looks for it on disk, unless `outside_files` finds that the job may read other files.
//    `in_flight` lets threads with the same job share this step and the next.
// 4. `defence` chooses how to compile for this version of LLVM, and `program` calls hipRTC.
// 5. `stats` counts the result, and `pack` records it if the process is recording.

mod cache;
mod defence;
mod headers;
mod in_flight;
mod job;
mod outside_files;
mod pack;
mod program;
mod settings;
mod stats;
mod storage;
mod target;

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::{Arch, CodeObject, Error, ErrorKind, Result};
use headers::HeaderSet;
use job::{Job, Output};
pub use pack::{Pack, PackedKernel, Recording};
pub use settings::Compiler;
pub use stats::{CompilerStats, compiler_stats};

/// Compiles source for the first GPU, or for `HIP_ARCH` if that is set.
///
/// # Errors
///
/// As for [`Compiler::compile`].
pub fn compile(source: impl AsRef<[u8]>) -> Result<CodeObject> {
    Compiler::new().compile(source)
}

impl Compiler {
    /// Compiles source, which may have a byte-order mark and any line endings.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Compile`] if the source does not compile. [`Error::log`] then holds the compiler's log.
    /// - [`ErrorKind::Unavailable`] if hipRTC is missing and no installed [`Pack`] has the code, or if there is neither
    ///   a GPU nor an architecture to compile for.
    /// - [`ErrorKind::InvalidArgument`] if a text holds a NUL, an option or a name is empty, a header's name is not a
    ///   plain relative path, or an architecture cannot be parsed.
    /// - [`ErrorKind::Io`] if the temporary folder cannot be written.
    /// - The [common errors](crate::hip#common-errors) of calls into HIP.
    pub fn compile(&self, source: impl AsRef<[u8]>) -> Result<CodeObject> {
        let source = source.as_ref();
        let job = self.standard_job(source)?;
        if let Some(code) = self.take_from_pack(&job)? {
            return Ok(code);
        }
        pack::installed::check_may_compile(self, &job)?;

        let start = Instant::now();
        let code = self.compile_through_cache(&job, source)?;
        stats::count(&code, start.elapsed());
        pack::recording::record(self, &job, &code)?;
        Ok(code)
    }

    /// Like [`compile`](Self::compile), but `None` unless an installed pack has the code.
    #[doc(hidden)]
    pub fn __find_in_pack(&self, source: &str) -> Result<Option<CodeObject>> {
        if pack::installed::is_none() {
            return Ok(None);
        }
        self.take_from_pack(&self.standard_job(source.as_bytes())?)
    }

    /// Compiles source in order to learn about this machine's hipRTC. So no pack serves or records it, and it is not
    /// counted.
    #[doc(hidden)]
    pub fn __probe(&self, source: &str) -> Result<CodeObject> {
        self.compile_through_cache(&self.standard_job(source.as_bytes())?, source.as_bytes())
    }

    /// A job is all the input of one compilation. This one has the standard headers, and gives the keys of the cache
    /// and of packs even if another set of headers ends up being used.
    fn standard_job(&self, source: &[u8]) -> Result<Job> {
        crate::hip::process::refuse_after_fork()?;
        Job::new(self, &self.target()?, source)
    }

    fn take_from_pack(&self, job: &Job) -> Result<Option<CodeObject>> {
        let Some((code, kernel)) = pack::installed::find(self, job)? else { return Ok(None) };
        stats::count(&code, Duration::ZERO);
        pack::recording::record_packed(&kernel)?;
        Ok(Some(code))
    }

    fn compile_through_cache(&self, job: &Job, source: &[u8]) -> Result<CodeObject> {
        let entry = if self.uncached { None } else { cache::Entry::for_job(job) };
        match &entry {
            Some(entry) => in_flight::share(entry.key(), || self.read_or_compile(Some(entry), job, source)),
            None => self.read_or_compile(None, job, source),
        }
    }

    /// Takes the code from its entry in the cache, or else compiles it and writes the entry, if it has one.
    fn read_or_compile(&self, entry: Option<&cache::Entry>, job: &Job, source: &[u8]) -> Result<CodeObject> {
        if let Some(output) = entry.and_then(cache::Entry::read)
            && let Ok(code) = job.code_object(output)
        {
            return Ok(CodeObject { cached: true, ..code });
        }

        let output = self.try_each_header_set(&job.arch, source)?;
        let may_be_kept = output.may_be_cached;
        if may_be_kept && let Some(entry) = entry {
            entry.write(&output);
        }
        Ok(CodeObject { may_be_kept, ..job.code_object(output)? })
    }

    /// Compiles with the first set of headers that suits the source.
    fn try_each_header_set(&self, arch: &Arch, source: &[u8]) -> Result<Output> {
        let mut errors: Vec<Error> = Vec::new();
        for set in HeaderSet::ALL {
            match defence::compile(&Job::with_headers(self, arch, source, set)?) {
                Err(error) if error.kind() == ErrorKind::Compile => errors.push(error),
                // The environment's include path may have supplied a header, which the cache's key does not cover.
                Ok(output) if set.may_read_users_headers() => return Ok(Output { may_be_cached: false, ..output }),
                outcome => return outcome,
            }
        }
        // A clash with one of our headers would hide the source's real mistake.
        let clearest = errors.iter().position(|error| !reports_name_clash(error)).unwrap_or(0);
        Err(errors.swap_remove(clearest))
    }
}

/// Whether the compiler found a name that is declared twice, as when the source defines one that our headers have.
fn reports_name_clash(error: &Error) -> bool {
    error.log().is_some_and(|log| log.contains("redefinition") || log.contains("redeclaration"))
}

/// The error for input that the compiler cannot be given.
fn cannot_compile(message: impl Display) -> Error {
    Error::invalid(format!("cannot compile: {message}"))
}
