//! `cargo xtask test`: chooses steps from the plan, and runs them.
//!
//! - [`plan`] lists every [`Step`]: some tests or a program, with its [`Area`], its [`Tier`] and its [`device`].
//! - The options choose a tier, and may narrow it to some areas. [`changed`] finds the areas that edited files affect.
//! - [`job`] turns the chosen steps into commands, with the builds that they need in front.
//! - [`runner`] runs those on all cores, and [`report`] prints the results.

mod area;
mod changed;
mod device;
mod job;
mod plan;
mod report;
mod runner;
mod step;
mod suite;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use area::Area;
use step::{Step, Tier};

#[derive(clap::Args)]
pub struct Options {
    /// Only the tests that need no ROCm.
    #[arg(long, group = "tier")]
    quick: bool,
    /// Also every release, every architecture, the checker, all of `conformance`, and `package`.
    #[arg(long, group = "tier")]
    full: bool,
    /// Use this machine's AMD GPU and ROCm, and leave out the tests of the emulator itself.
    #[arg(long, group = "tier")]
    amd: bool,
    /// With --amd, have the emulator pose as that GPU and an installed ROCm.
    #[arg(long, requires = "amd", conflicts_with_all = ["quick", "full"])]
    posed: bool,
    /// Only the areas that files changed since the branch left BASE can affect. Uncommitted changes count.
    #[arg(long, value_name = "BASE", num_args = 0..=1, default_missing_value = "main")]
    changed: Option<String>,
    /// Only these areas, with commas between. Any other text picks the steps that have it in their name or command.
    #[arg(long, value_name = "AREAS", value_delimiter = ',', allow_hyphen_values = true)]
    only: Vec<String>,
    /// Print the chosen steps with their areas and commands, and run nothing.
    #[arg(long)]
    list: bool,
    /// How many steps run at once [default: one for each core, or one in all with --amd].
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Options {
    fn tier(&self) -> Tier {
        if self.quick {
            Tier::Quick
        } else if self.full {
            Tier::Full
        } else if self.amd {
            Tier::Hardware
        } else {
            Tier::Ci
        }
    }

    fn workers(&self) -> Result<NonZeroUsize> {
        match self.jobs {
            Some(jobs) => Ok(jobs),
            // Some tests take most of a real card's memory.
            None if self.amd => Ok(NonZeroUsize::MIN),
            None => Ok(std::thread::available_parallelism()?),
        }
    }
}

/// Whether one word of `--only` picks a step.
fn picks(word: &str, step: &Step) -> bool {
    match Area::from_str(word, false) {
        Ok(area) => step.area == area,
        Err(_) => step.name.contains(word) || step.command_line().contains(word),
    }
}

/// The steps of a tier that any word of `only` picks, or all of them if there is no word.
fn choose(tier: Tier, only: &[String]) -> Result<Vec<Step>> {
    let mut steps = plan::steps();
    steps.retain(|step| tier.includes(step.tier));
    for word in only {
        ensure!(
            steps.iter().any(|step| picks(word, step)),
            "`{word}` picks no step of this tier. --list shows the steps; the areas are {}",
            area::names(Area::value_variants())
        );
    }
    if !only.is_empty() {
        steps.retain(|step| only.iter().any(|word| picks(word, step)));
    }
    Ok(steps)
}

pub fn run(options: &Options) -> Result<()> {
    let start = Instant::now();
    let mut steps = choose(options.tier(), &options.only)?;
    if let Some(base) = &options.changed {
        let areas = changed::areas_since(base)?;
        steps.retain(|step| areas.contains(&step.area));
        if steps.is_empty() {
            println!("Nothing that differs from {base} affects these tests.");
            return Ok(());
        }
        println!("The changes affect: {}", area::names(&areas));
    }
    if options.list {
        report::print_plan(&steps);
        return Ok(());
    }

    let jobs = job::for_steps(&steps, options.posed)?;
    let outcomes = runner::run_all(&jobs, options.workers()?, &report::print_progress);
    report::print_summary(&jobs, &outcomes, start.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_takes_areas_and_parts_of_names_and_commands() {
        let chosen = |words: &[&str]| choose(Tier::Ci, &Vec::from_iter(words.iter().map(|&word| word.into())));

        let by_area = chosen(&["fft", "tensors"]).unwrap();
        assert!(by_area.iter().all(|step| [Area::Fft, Area::Tensors].contains(&step.area)));
        assert!(by_area.iter().any(|step| step.name == "array/gfx90a/uncached"));

        let by_command = chosen(&["--rocm 5.7"]).unwrap();
        assert!(by_command.iter().all(|step| step.name.ends_with("/5.7")));

        let error = chosen(&["fft", "tensor-kernels"]).err().unwrap().to_string();
        assert!(error.contains("`tensor-kernels` picks no step") && error.contains("tensors"), "{error}");
    }
}
