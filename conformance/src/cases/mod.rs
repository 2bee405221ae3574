//! Judges the GPU emulator by a seeded sample of AMD's own test cases, spread over all routines and types.
//!
//! [`suites`] sorts each library's small cases into *strata*, one for each routine and type, and the sample takes
//! from the strata in turn. [`gtest`] runs the cases.
//!
//! Each case is run a second time with the library's kernels switched off. It counts only if it then fails, since
//! otherwise it says nothing about the emulator.

mod gtest;
#[path = "../../../devices/redroc-emu/src/settings/pattern.rs"]
mod pattern;
mod suites;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use gtest::{Case, Outcome, Program};
use suites::{SUITES, Suite};

const EXCLUSIONS: &str = include_str!("../../exclusions.txt");
/// How many cases one process is given. Loading a library's kernels takes as long as running dozens of small cases.
const MAX_BATCH: usize = 250;
/// The time limit of a case without its kernels, where a host loop may wait for ever for a result.
/// The limit need only cover the host's work for one small case.
const LIMIT_WITHOUT_KERNELS: Duration = Duration::from_secs(20);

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
    /// It passes, and fails without its kernels.
    Counted,
    /// It passes, but also without its kernels.
    Vacuous,
    /// It fails, for a listed cause.
    Excluded,
    Failed,
}

/// A case in the sample.
struct DrawnCase {
    /// The index of its program, among its suite's.
    program: usize,
    case: Case,
}

pub fn run(options: &Options) -> Result<()> {
    // The names of the emulated GPUs, such as `gfx1100`, which `cargo redroc` sets.
    let gpus = std::env::var("REDROC_EMU_GPUS").context("this needs the emulator")?;
    // Downloads Debian's packages of the tests, and gives the `usr` folder that they are unpacked in.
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
    let counted = count(&verdicts, Verdict::Counted);
    ensure!(counted >= options.require, "only {counted} cases count, and {} must", options.require);
    Ok(())
}

fn count(verdicts: &[Verdict], kind: Verdict) -> usize {
    verdicts.iter().filter(|&&verdict| verdict == kind).count()
}

fn summary(verdicts: &[Verdict]) -> String {
    let counted = count(verdicts, Verdict::Counted);
    let vacuous = count(verdicts, Verdict::Vacuous);
    let excluded = count(verdicts, Verdict::Excluded);
    let failed = count(verdicts, Verdict::Failed);
    format!(
        "{counted} pass and count, {vacuous} pass without their kernels too, {excluded} are excluded, {failed} fail"
    )
}

/// Takes one small case from each stratum in turn, until there are enough.
fn draw(suite: &Suite, programs: &[Program], count: usize, rng: &mut SmallRng) -> Result<Vec<DrawnCase>> {
    let mut strata = BTreeMap::<_, Vec<_>>::new();
    for (program, cases) in crate::parallel_map(programs, Program::list)?.into_iter().enumerate() {
        for case in cases {
            if let Some(stratum) = (suite.stratum)(&case) {
                strata.entry((program, stratum)).or_default().push(DrawnCase { program, case });
            }
        }
    }

    let mut strata: Vec<_> = strata.into_values().collect();
    strata.shuffle(rng);
    for cases in &mut strata {
        cases.shuffle(rng);
    }

    let mut drawn = Vec::new();
    while drawn.len() < count && strata.iter().any(|cases| !cases.is_empty()) {
        let wanted = count - drawn.len();
        drawn.extend(strata.iter_mut().filter_map(Vec::pop).take(wanted));
    }
    Ok(drawn)
}

/// Whether a pattern in `exclusions.txt` occurs in a failed case's description and output.
fn is_excluded(description: &str) -> bool {
    // A line is `PATTERN # cause`, and `*` in a pattern stands for any text.
    let mut patterns =
        EXCLUSIONS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" # "));
    patterns.any(|(pattern, _)| pattern::occurs(pattern.trim(), description))
}

/// Draws one library's cases, runs them with and without kernels, and judges each. `usr` is the fetched ROCm's folder.
fn run_suite(suite: &Suite, usr: &Path, gpus: &str, options: &Options) -> Result<Vec<Verdict>> {
    let scratch = tempfile::tempdir()?;
    let mut rng = SmallRng::seed_from_u64(options.seed);
    let programs = (suite.programs)(usr, scratch.path(), &mut rng)?;
    let describe = |case: &Case| format!("{gpus} {} {} {}", suite.name, case.name, case.parameters);
    // A suite's share is a percentage of the whole sample.
    let mut cases = draw(suite, &programs, (options.sample * suite.share).div_ceil(100), &mut rng)?;
    cases.retain(|drawn| describe(&drawn.case).contains(&options.only));

    // Cases of one routine share their kernels, which each process must load, so they go in one batch.
    cases.sort_by(|a, b| (a.program, &a.case.name).cmp(&(b.program, &b.case.name)));
    let by_program = cases.chunk_by(|a, b| a.program == b.program);
    let batches: Vec<_> = by_program.flat_map(|cases| cases.chunks(MAX_BATCH)).collect();

    let verdicts = crate::parallel_map(&batches, |batch| {
        let program = &programs[batch[0].program];
        let names: Vec<&str> = batch.iter().map(|drawn| drawn.case.name.as_str()).collect();
        // The flag says whether the library's kernels run, or are skipped by the emulator.
        let with_kernels = program.run(&names, true, Duration::from_secs(options.limit))?;
        let without_kernels = program.run(&names, false, LIMIT_WITHOUT_KERNELS)?;

        let mut verdicts = Vec::new();
        for DrawnCase { case, .. } in *batch {
            let with = &with_kernels[&case.name];
            let without = &without_kernels[&case.name];
            let verdict = judge(&describe(case), with, without);
            if let (Verdict::Failed, Some(output)) = (verdict, &with.failure) {
                println!("FAILED {}\n  {}", describe(case), output.replace('\n', "\n  "));
            } else if options.verbose {
                println!("{verdict:?} {:.2} {:.2} {}", with.time.as_secs_f32(), without.time.as_secs_f32(), case.name);
            }
            verdicts.push(verdict);
        }
        Ok(verdicts)
    })?;
    Ok(verdicts.concat())
}

fn judge(description: &str, with_kernels: &Outcome, without_kernels: &Outcome) -> Verdict {
    match (&with_kernels.failure, &without_kernels.failure) {
        (Some(output), _) if is_excluded(&format!("{description} {output}")) => Verdict::Excluded,
        (Some(_), _) => Verdict::Failed,
        (None, Some(_)) => Verdict::Counted,
        (None, None) => Verdict::Vacuous,
    }
}
