//! Turns the bitcode into a code object for each GPU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use crate::llvm::Llvm;
use crate::rewrite::structurizer;
use crate::toolchain::Toolchain;
use crate::{Result, run};

/// Turns off LLVM 22's straight-line strength reduction. Given `p[sext(a)]` and `p[sext(b)]`, that pass computes the
/// second address from the first by adding `sext(b - a)`, which is wrong whenever `b - a` wraps. It runs after the
/// bounds checks are settled, so a safe kernel could read outside its buffer.
const SKIP_SLSR: &str = "-plugin-opt=-opt-disable=slsr";

/// A GPU's name, such as `gfx1100` or `gfx90a:xnack-`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target(pub String);

impl Target {
    /// The targets in the text of `HIP_ARCH`, or if it names none, the defaults.
    pub fn list(chosen: &str, defaults: &[&str]) -> Result<Vec<Self>> {
        let chosen: Vec<&str> = chosen.split([',', ';', ' ']).filter(|name| !name.trim().is_empty()).collect();
        let names = if chosen.is_empty() { defaults } else { &chosen };
        let mut targets = names.iter().map(|name| Self::parse(name)).collect::<Result<Vec<_>>>()?;
        targets.sort();
        targets.dedup();
        Ok(targets)
    }

    fn parse(name: &str) -> Result<Self> {
        let target = Self(name.trim().to_ascii_lowercase());
        let processor = target.processor();
        let is_name = processor.starts_with("gfx") && processor.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match is_name
            && target.features().all(|feature| ["xnack+", "xnack-", "sramecc+", "sramecc-"].contains(&feature))
        {
            true => Ok(target),
            false => Err(format!("`{name}` is not a GPU architecture such as gfx1100 or gfx90a:xnack-").into()),
        }
    }

    fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    fn features(&self) -> impl Iterator<Item = &str> {
        self.0.split(':').skip(1)
    }

    /// The linker, set to make code for this GPU.
    fn linker(&self, toolchain: &Toolchain) -> Command {
        // HIP 5.7 reads version 5 at most. Generic targets came with version 6.
        let version = if self.processor().ends_with("-generic") { 6 } else { 5 };
        let mut command = toolchain.linker();
        command.args(["-shared", "--no-undefined", "--lto-CGO3", "--threads=1"]);
        // A distribution may build rustc with an older LLVM, which has neither the fault nor the option.
        if toolchain.llvm_major >= 22 {
            command.arg(SKIP_SLSR);
        }
        command.arg(format!("-plugin-opt=mcpu={}", self.processor()));
        command.arg(format!("-plugin-opt=-amdhsa-code-object-version={version}"));
        for (name, sign) in self.features().map(|feature| feature.split_at(feature.len() - 1)) {
            command.arg(format!("-plugin-opt=-mattr={sign}{name}"));
        }
        command
    }

    fn link(&self, toolchain: &Toolchain, llvm: &Llvm, bitcode: &Path) -> Result<PathBuf> {
        let file = |extension: &str| bitcode.with_file_name(format!("{}.{extension}", self.0.replace(':', "_")));
        let link = |options: &[&str], input: &Path, output: &Path| {
            let doing = format!("link the kernels for {}", self.0);
            run(&doing, self.linker(toolchain).args(options).arg(input).arg("-o").arg(output))
        };
        let object = file("hsaco");
        if toolchain.llvm_major != structurizer::FAULTY_LLVM {
            return link(&["--lto-O3"], bitcode, &object).map(|_| object);
        }

        let stop = format!("-plugin-opt=-stop-after={}", structurizer::LAST_PASS);
        link(&["--lto-O3", "--lto-emit-asm", &stop], bitcode, &file("stopped"))?;
        // The linker adds to the name of assembly that it writes.
        let stopped = file("stopped.lto.s");
        let defended = file("bc");
        structurizer::defend(llvm, &fs::read_to_string(&stopped)?, &defended)?;

        let resume = format!("-plugin-opt=-start-after={}", structurizer::LAST_PASS);
        // Even `--lto-O0` would run passes, and one of them refuses a module that has been through it.
        link(&["--lto-newpm-passes=verify", &resume], &defended, &object)?;
        [stopped, defended].iter().try_for_each(fs::remove_file)?;
        Ok(object)
    }
}

/// Links for all targets, as many at once as cargo allows.
pub fn all(toolchain: &Toolchain, llvm: &Llvm, bitcode: &Path, targets: &[Target]) -> Result<Vec<(Target, PathBuf)>> {
    let known = run(
        "list rustc's GPUs",
        crate::toolchain::rustc().args(["--print=target-cpus", "--target", crate::compile::TRIPLE]),
    )?;
    // LLVM would only warn, and make code for no GPU at all.
    if let Some(target) = targets.iter().find(|target| !known.split_whitespace().any(|name| name == target.processor()))
    {
        return Err(format!("rustc {} does not know the GPU {}; correct HIP_ARCH", toolchain.release, target.0).into());
    }
    let jobs = std::env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1usize);
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<_>> {
        let taken = std::iter::from_fn(|| targets.get(next.fetch_add(1, Relaxed)));
        taken.map(|target| Ok((target.clone(), target.link(toolchain, llvm, bitcode)?))).collect()
    };
    let mut objects = Vec::new();
    thread::scope(|scope| -> Result<()> {
        let workers: Vec<_> = (0..jobs.max(1).min(targets.len())).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            objects.extend(worker.join().map_err(|_| "a linking thread panicked")??);
        }
        Ok(())
    })?;
    objects.sort();
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn hip_arch_replaces_the_defaults() {
        let names = |chosen| Vec::from_iter(Target::list(chosen, &["gfx1030"]).unwrap().into_iter().map(|name| name.0));
        assert_eq!(names(" "), ["gfx1030"]);
        assert_eq!(names("GFX90a:xnack-; gfx11-generic,gfx11-generic"), ["gfx11-generic", "gfx90a:xnack-"]);
        for bad in ["1100", "gfx90a:", "gfx90a:xnack", "gfx/../x"] {
            assert!(Target::list(bad, &[]).unwrap_err().to_string().contains(bad));
        }
    }
}
