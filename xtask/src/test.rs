//! `cargo xtask test`: every test, on the emulated GPU.

use anyhow::Result;

use crate::RELEASES;
use crate::shell::{cargo, run};

/// The same packages and features in every step, so that cargo builds everything once.
const PACKAGES: &str = "--workspace --exclude redroc-benchmarks";
const EXAMPLES: [&str; 5] = ["vec_add", "saxpy", "async_streams", "graph", "multi_gpu"];
/// Two GPUs each, since the tests need two. Between them, every emulated architecture.
const MACHINES: [&str; 3] = ["gfx1100,gfx1102", "gfx1101,gfx1101", "gfx1102,gfx1100"];

pub fn run_all(full: bool) -> Result<()> {
    let on = |release: &str, gpus: &str, command: &str| {
        run(&mut cargo(&format!("redroc --rocm {release} --arch {gpus} {command}")))
    };
    for (index, release) in RELEASES.into_iter().enumerate() {
        for (machine, gpus) in MACHINES.into_iter().enumerate().filter(|&(machine, _)| full || machine == index) {
            // Beyond the API's own tests, the rest depend on the newest compiler or on no ROCm.
            let which = match (index, machine) {
                (0, 0) => "",
                (0, _) => "--test hip --test differential",
                _ => "--test hip",
            };
            on(release, gpus, &format!("test {PACKAGES} {which}"))?;
        }
        for example in EXAMPLES.into_iter().filter(|_| full || index == 0) {
            on(release, MACHINES[index], &format!("run --quiet --example {example}"))?;
        }
    }
    Ok(())
}
