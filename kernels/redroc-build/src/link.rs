//! Turns a kernel crate's LLVM bitcode, as `rewrite` leaves it, into a code object for each target GPU.
//!
//! rust-lld does the work. Its link-time optimisation runs LLVM's optimiser and code generator for one processor, and
//! writes an `.hsaco` file beside the bitcode.
//!
//! The structurizer is LLVM's pass that reshapes control flow for a wave, whose lanes may take different branches. With
//! the LLVM release in which it miscompiles, each target takes two runs of the linker, and [`structurizer`] edits the
//! module between them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, fs, thread};

use redroc_common::ArchName;

use crate::compile::TRIPLE;
use crate::llvm::Llvm;
use crate::rewrite::structurizer;
use crate::toolchain::{Toolchain, rustc};
use crate::{Result, run};

/// Turns off LLVM 22's straight-line strength reduction. Given `p[sext(a)]` and `p[sext(b)]`, that pass computes the
/// second address from the first by adding `sext(b - a)`, which is wrong whenever `b - a` wraps. It runs after the
/// bounds checks are settled, so a safe kernel could read outside its buffer.
const SKIP_SLSR: &str = "-plugin-opt=-opt-disable=slsr";

/// The file of machine code for one target.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeObjectFile {
    pub target: ArchName,
    pub path: PathBuf,
}

/// Links `bitcode` for every target, on as many threads as cargo allows. The result is sorted by target.
pub fn all(toolchain: &Toolchain, llvm: &Llvm, bitcode: &Path, targets: &[ArchName]) -> Result<Vec<CodeObjectFile>> {
    check_processors(toolchain, targets)?;

    let next_target = AtomicUsize::new(0);
    let link_until_none_is_left = || -> Result<Vec<CodeObjectFile>> {
        let mut linked = Vec::new();
        while let Some(target) = targets.get(next_target.fetch_add(1, Relaxed)) {
            let path = Job { toolchain, llvm, bitcode, target }.link()?;
            linked.push(CodeObjectFile { target: target.clone(), path });
        }
        Ok(linked)
    };

    let allowed_jobs: usize = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let threads = allowed_jobs.max(1).min(targets.len());
    let mut objects = Vec::new();
    thread::scope(|scope| -> Result<()> {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(link_until_none_is_left)).collect();
        for worker in workers {
            objects.extend(worker.join().map_err(|_| "a linking thread panicked")??);
        }
        Ok(())
    })?;
    objects.sort();
    Ok(objects)
}

/// Refuses a processor that rustc's LLVM does not know. LLVM would only warn, and make code for no GPU at all.
fn check_processors(toolchain: &Toolchain, targets: &[ArchName]) -> Result<()> {
    let known = run("list rustc's GPUs", rustc().args(["--print=target-cpus", "--target", TRIPLE]))?;
    for target in targets {
        if !known.split_whitespace().any(|name| name == target.processor()) {
            return Err(format!("rustc {} does not know the GPU {target}; correct HIP_ARCH", toolchain.release).into());
        }
    }
    Ok(())
}

/// The linking of the bitcode for one target.
struct Job<'a> {
    toolchain: &'a Toolchain,
    llvm: &'a Llvm,
    bitcode: &'a Path,
    target: &'a ArchName,
}

impl Job<'_> {
    /// Writes the code object, and returns its path.
    fn link(&self) -> Result<PathBuf> {
        let object = self.file("hsaco");
        if self.toolchain.llvm_major == structurizer::FAULTY_LLVM {
            self.link_with_structurizer_defence(&object)?;
        } else {
            self.run_linker(&["--lto-O3"], self.bitcode, &object)?;
        }
        Ok(object)
    }

    /// Stops code generation just before the structurizer, edits the module, and resumes. The edit puts an empty block
    /// after each branch arm whose value the faulty structurizer could give to the wrong lanes.
    fn link_with_structurizer_defence(&self, object: &Path) -> Result<()> {
        let stop = format!("-plugin-opt=-stop-after={}", structurizer::LAST_PASS);
        self.run_linker(&["--lto-O3", "--lto-emit-asm", &stop], self.bitcode, &self.file("stopped"))?;

        // The linker appends `.lto.s` to the name of any assembly that it writes.
        let stopped = self.file("stopped.lto.s");
        // Code generation that is stopped early writes the module as text. `defend` turns that into bitcode again.
        let defended = self.file("bc");
        structurizer::defend(self.llvm, &fs::read_to_string(&stopped)?, &defended)?;

        // Even `--lto-O0` would run passes, and one of them refuses a module that it has already processed.
        let resume = format!("-plugin-opt=-start-after={}", structurizer::LAST_PASS);
        self.run_linker(&["--lto-newpm-passes=verify", &resume], &defended, object)?;

        fs::remove_file(stopped)?;
        fs::remove_file(defended)?;
        Ok(())
    }

    /// A path beside the bitcode that is named after the target.
    fn file(&self, extension: &str) -> PathBuf {
        let stem = self.target.to_string().replace(':', "_");
        self.bitcode.with_file_name(format!("{stem}.{extension}"))
    }

    fn run_linker(&self, options: &[&str], input: &Path, output: &Path) -> Result<()> {
        let action = format!("link the kernels for {}", self.target);
        run(&action, self.linker().args(options).arg(input).arg("-o").arg(output))?;
        Ok(())
    }

    /// The linker's command, with the options that select the target.
    fn linker(&self) -> Command {
        let mut command = self.toolchain.linker();
        // `--lto-CGO3` is the code generator's optimisation level. One thread, since the targets are linked in
        // parallel.
        command.args(["-shared", "--no-undefined", "--lto-CGO3", "--threads=1"]);
        // A distribution may build rustc with an older LLVM, which has neither the fault nor the option.
        if self.toolchain.llvm_major >= 22 {
            command.arg(SKIP_SLSR);
        }

        let processor = self.target.processor();
        // HIP 5.7 reads code objects of version 5 at most. Generic targets came with version 6.
        let code_object_version = if processor.ends_with("-generic") { 6 } else { 5 };
        command.arg(format!("-plugin-opt=mcpu={processor}"));
        command.arg(format!("-plugin-opt=-amdhsa-code-object-version={code_object_version}"));

        // A target's name has `xnack-`, where LLVM's option has `-xnack`.
        for feature in self.target.features() {
            let (name, sign) = feature.split_at(feature.len() - 1);
            command.arg(format!("-plugin-opt=-mattr={sign}{name}"));
        }
        command
    }
}
