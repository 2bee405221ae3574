//! `cargo xtask test`: every test, on the emulated GPU.

use anyhow::Result;

use crate::RELEASES;
use crate::shell::{cargo, run};

/// The same packages and features in every step, so that cargo builds everything once.
const PACKAGES: &str = "--workspace --exclude redroc-benchmarks";
const FEATURES: &str = "--features redroc/blas,redroc/blaslt,redroc/fft,redroc/rand";
const EXAMPLES: [&str; 5] = ["vec_add", "saxpy", "async_streams", "graph", "multi_gpu"];
const LIBRARY_EXAMPLES: [&str; 5] = ["rocblas_basic", "sgemm", "matmul_lt", "normal", "fft"];
/// Two GPUs each, since the tests need two. Between them, every emulated architecture.
const MACHINES: [&str; 3] = ["gfx1100,gfx1102", "gfx1101,gfx1101", "gfx1102,gfx1100"];
/// The maths libraries are tested on the one architecture that they all have kernels for.
const LIBRARY_MACHINE: &str = "gfx1100,gfx1100";
/// The maths libraries that the full tier tests on each older release.
const OLDER_LIBRARIES: [(&str, &str); 2] = [("6.4", "blas blaslt fft rand"), ("5.7", "blas")];

fn on(release: &str, gpus: &str, command: &str) -> Result<()> {
    run(&mut cargo(&format!("redroc --rocm {release} --arch {gpus} {command}")))
}

/// Runs the named test programs, or with none named, every test there is.
fn test(release: &str, gpus: &str, programs: &str) -> Result<()> {
    let which: String = programs.split_whitespace().map(|program| format!(" --test {program}")).collect();
    on(release, gpus, &format!("test {PACKAGES} {FEATURES}{which}"))
}

pub fn run_all(full: bool) -> Result<()> {
    test(RELEASES[0], LIBRARY_MACHINE, "")?;
    for example in LIBRARY_EXAMPLES {
        on(RELEASES[0], LIBRARY_MACHINE, &format!("run --quiet {FEATURES} --example {example}"))?;
    }
    for (index, release) in RELEASES.into_iter().enumerate() {
        for (_, gpus) in MACHINES.into_iter().enumerate().filter(|&(machine, _)| full || machine == index) {
            // The differential tests need the newest compiler.
            test(release, gpus, if full && index == 0 { "hip differential" } else { "hip" })?;
        }
        for example in EXAMPLES.into_iter().filter(|_| full || index == 0) {
            on(release, MACHINES[index], &format!("run --quiet {FEATURES} --example {example}"))?;
        }
    }
    for (release, libraries) in OLDER_LIBRARIES.into_iter().filter(|_| full) {
        test(release, LIBRARY_MACHINE, libraries)?;
    }
    Ok(())
}
