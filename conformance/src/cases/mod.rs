//! Runs a seeded sample of AMD's own test cases, spread over all routines and types.
//!
//! Each case is run a second time with the library's kernels switched off. It counts only if it then fails.

mod gtest;
#[path = "../../../devices/redroc-emu/src/settings/pattern.rs"]
mod pattern;
mod suites;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use gtest::{Case, Program};
use suites::{SUITES, Suite};

const EXCLUSIONS: &str = include_str!("../../exclusions.txt");
/// How many cases one process is given.
const BATCH: usize = 250;

#[derive(clap::Args)]
pub struct Options {
    /// How many cases to draw.
    #[arg(long)]
    sample: usize,
    /// Fail unless this many count.
    #[arg(long, default_value_t = 1)]
    require: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Of the sample, run only the cases that have this text in their suite's name or their own.
    #[arg(long, default_value = "")]
    only: String,
    /// Seconds after which a case has failed.
    #[arg(long, default_value_t = 300)]
    limit: u64,
    /// Print each case's outcome and time.
    #[arg(long)]
    verbose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Counted,
    /// It passes, but also without its kernels.
    Vacuous,
    /// It fails, for a listed cause.
    Excluded,
    Failed,
}

pub fn run(options: &Options) -> Result<()> {
    let gpus = std::env::var("REDROC_EMU_GPUS").context("this needs the emulator")?;
    let usr = crate::fetch(&SUITES.map(|suite| format!("--deb {}", suite.package)).join(" "))?;
    let mut verdicts = Vec::new();
    for suite in &SUITES {
        let start = Instant::now();
        let own = run_suite(suite, &usr, &gpus, options).with_context(|| format!("in {}'s tests", suite.name))?;
        println!("{gpus} {}: {} in {:.0?}", suite.name, summary(&own), start.elapsed());
        verdicts.extend(own);
    }
    println!("{gpus}: {}", summary(&verdicts));
    ensure!(!verdicts.contains(&Verdict::Failed), "some of AMD's cases fail");
    let counted = verdicts.iter().filter(|&&verdict| verdict == Verdict::Counted).count();
    ensure!(counted >= options.require, "only {counted} cases count, and {} must", options.require);
    Ok(())
}

fn summary(verdicts: &[Verdict]) -> String {
    let [counted, vacuous, excluded, failed] = [Verdict::Counted, Verdict::Vacuous, Verdict::Excluded, Verdict::Failed]
        .map(|kind| verdicts.iter().filter(|&&verdict| verdict == kind).count());
    format!(
        "{counted} pass and count, {vacuous} pass without their kernels too, {excluded} are excluded, {failed} fail"
    )
}

/// Takes one small case from each stratum in turn, until there are enough. Each comes with its program's index.
fn draw(suite: &Suite, programs: &[Program], count: usize, rng: &mut SmallRng) -> Result<Vec<(usize, Case)>> {
    let mut strata = BTreeMap::<_, Vec<_>>::new();
    for (index, cases) in crate::on_all_cores(programs, Program::list)?.into_iter().enumerate() {
        for case in cases {
            if let Some(stratum) = (suite.stratum)(&case) {
                strata.entry((index, stratum)).or_default().push((index, case));
            }
        }
    }
    let mut strata: Vec<_> = strata.into_values().collect();
    strata.shuffle(rng);
    strata.iter_mut().for_each(|cases| cases.shuffle(rng));
    let mut drawn = Vec::new();
    while drawn.len() < count && strata.iter().any(|cases| !cases.is_empty()) {
        let wanted = count - drawn.len();
        drawn.extend(strata.iter_mut().filter_map(Vec::pop).take(wanted));
    }
    Ok(drawn)
}

fn is_excluded(description: &str) -> bool {
    let mut patterns =
        EXCLUSIONS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" # "));
    patterns.any(|(pattern, _)| pattern::occurs(pattern.trim(), description))
}

fn run_suite(suite: &Suite, usr: &Path, gpus: &str, options: &Options) -> Result<Vec<Verdict>> {
    let scratch = tempfile::tempdir()?;
    let mut rng = SmallRng::seed_from_u64(options.seed);
    let programs = (suite.programs)(usr, scratch.path(), &mut rng)?;
    let describe = |case: &Case| format!("{gpus} {} {} {}", suite.name, case.name, case.parameters);
    let drawn = draw(suite, &programs, (options.sample * suite.share).div_ceil(100), &mut rng)?;
    let mut cases: Vec<_> = drawn.into_iter().filter(|(_, case)| describe(case).contains(&options.only)).collect();

    // Cases of one routine share their kernels, which each process must load.
    cases.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
    let size = BATCH.min(cases.len().div_ceil(2)).max(1);
    let batches: Vec<_> = cases.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.chunks(size)).collect();
    let judged = crate::on_all_cores(&batches, |batch| {
        let program = &programs[batch[0].0];
        let limit = Duration::from_secs(options.limit);
        let names: Vec<&str> = batch.iter().map(|(_, case)| case.name.as_str()).collect();
        // Without kernels, a host loop may wait for ever for a result.
        let with = program.run(&names, true, limit)?;
        let without = program.run(&names, false, Duration::from_secs(20))?;
        let judge = |(_, case): &(usize, Case)| {
            let with = &with[&case.name];
            let without = &without[&case.name];
            let verdict = match (&with.failure, &without.failure) {
                (Some(output), _) if is_excluded(&format!("{} {output}", describe(case))) => Verdict::Excluded,
                (Some(_), _) => Verdict::Failed,
                (None, Some(_)) => Verdict::Counted,
                (None, None) => Verdict::Vacuous,
            };
            if let Some(output) = with.failure.as_ref().filter(|_| verdict == Verdict::Failed) {
                println!("FAILED {}\n  {}", describe(case), output.replace('\n', "\n  "));
            } else if options.verbose {
                println!("{verdict:?} {:.2} {:.2} {}", with.time.as_secs_f32(), without.time.as_secs_f32(), case.name);
            }
            verdict
        };
        Ok(batch.iter().map(judge).collect::<Vec<_>>())
    })?;
    Ok(judged.concat())
}
