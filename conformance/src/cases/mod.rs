//! Judges the GPU emulator by a seeded sample of other people's test cases, spread over all routines and types.
//!
//! [`suites`] sorts each library's small cases into *strata*, one for each routine and type, and the sample takes
//! from the strata in turn. [`program`] runs the cases, and reads their results through [`gtest`] or [`backend_ops`].
//!
//! A case that passes is run a second time with the library's kernels switched off. It counts only if it then fails,
//! since otherwise it says nothing about the emulator. [`statistics`] shows which kernels the first runs reached.

mod backend_ops;
mod gtest;
#[path = "../../../devices/redroc-emu/src/settings/pattern.rs"]
mod pattern;
mod program;
mod statistics;
mod suites;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use program::{Case, Outcome, Program, Status};
use suites::{SUITES, Setup, Suite};

const EXCLUSIONS: &str = include_str!("../../exclusions.txt");
/// Starts the names of the kernels that HIP itself uses for copies and fills. They run even when the library's kernels
/// are switched off.
const HIP_KERNEL_PREFIX: &str = "__amd_rocclr_";

#[derive(clap::Args)]
pub struct Options {
    /// The suites, each with how many cases to draw from it, as in `rocblas=100`.
    #[arg(required = true, value_name = "SUITE=N", value_parser = Share::parse)]
    shares: Vec<Share>,
    /// Fail unless this many cases count, some of each suite's do, and each suite reaches the kernels that it names.
    #[arg(long, value_name = "N")]
    require: Option<usize>,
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

/// One suite's part of the sample.
#[derive(Clone)]
struct Share {
    suite: &'static Suite,
    cases: usize,
}

impl Share {
    fn parse(text: &str) -> Result<Self> {
        let (name, cases) = text.split_once('=').context("it must be a suite and a number, as in `rocblas=100`")?;
        let names: Vec<&str> = SUITES.iter().map(|suite| suite.name).collect();
        let suite = SUITES.iter().find(|suite| suite.name == name);
        Ok(Self {
            suite: suite.with_context(|| format!("the suites are {}", names.join(", ")))?,
            cases: cases.parse()?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    /// It passes, and fails without its kernels.
    Counted,
    /// It passes, but also without its kernels.
    Vacuous,
    /// Its program says that it does not apply to this GPU.
    Unsupported,
    /// It fails, for a listed cause.
    Excluded,
    Failed,
}

/// A case in the sample.
struct DrawnCase {
    /// The index of its program, among its suite's.
    program: usize,
    /// Its index in that program's list.
    position: usize,
    case: Case,
}

/// What came of running some cases.
#[derive(Default)]
struct Results {
    verdicts: Vec<Verdict>,
    /// The text of each file of statistics that the emulator wrote.
    statistics: Vec<String>,
}

impl Results {
    fn extend(&mut self, other: Self) {
        self.verdicts.extend(other.verdicts);
        self.statistics.extend(other.statistics);
    }

    fn count(&self, kind: Verdict) -> usize {
        self.verdicts.iter().filter(|&&verdict| verdict == kind).count()
    }

    fn summary(&self) -> String {
        let kinds = [
            (Verdict::Counted, "pass and count"),
            (Verdict::Vacuous, "pass without their kernels too"),
            (Verdict::Unsupported, "are not supported"),
            (Verdict::Excluded, "are excluded"),
            (Verdict::Failed, "fail"),
        ];
        let counts = kinds.map(|(kind, text)| format!("{} {text}", self.count(kind)));
        format!("of {} cases, {}", self.verdicts.len(), counts.join(", "))
    }
}

pub fn run(options: &Options) -> Result<()> {
    // The name of the emulated GPU, such as `gfx1100`, which `cargo redroc` sets.
    let gpu = std::env::var("REDROC_EMU_GPUS").context("this needs the emulator")?;
    let has_code = |share: &&Share| share.suite.processors.contains(&gpu.as_str());
    let (shares, left_out): (Vec<&Share>, Vec<&Share>) = options.shares.iter().partition(has_code);
    for share in left_out {
        println!("{gpu} {}: left out, since it has no code for this GPU", share.suite.name);
    }
    ensure!(!shares.is_empty(), "none of these suites is known to have code for {gpu}");

    let usr = fetch_tests(&Vec::from_iter(shares.iter().map(|share| share.suite)))?;

    let mut all = Results::default();
    let mut gaps = Vec::new();
    for share in shares {
        let name = share.suite.name;
        let start = Instant::now();
        let run = SuiteRun { suite: share.suite, gpu: &gpu, options };
        let results = run.sample(share.cases, &usr).with_context(|| format!("in {name}'s tests"))?;
        println!("{gpu} {name}: {} in {:.0?}", results.summary(), start.elapsed());
        gaps.extend(run.report_coverage(&results)?);
        all.extend(results);
    }
    println!("{gpu}: {}", all.summary());

    ensure!(all.count(Verdict::Failed) == 0, "some cases fail");
    ensure!(!all.verdicts.is_empty(), "no case was run");
    if let Some(required) = options.require {
        let counted = all.count(Verdict::Counted);
        ensure!(counted >= required, "only {counted} cases count, and {required} must");
        ensure!(gaps.is_empty(), "{}", gaps.join("; "));
    }
    Ok(())
}

/// Downloads Debian's packages of these suites, and gives the `usr` folder that they are unpacked in.
fn fetch_tests(suites: &[&Suite]) -> Result<PathBuf> {
    // `cargo redroc` points this into the cache's folder for the release in use.
    let rocm_path = std::env::var("ROCM_PATH").unwrap_or_default();
    for Suite { name, rocm, .. } in suites {
        ensure!(rocm_path.contains(&format!("/rocm/{rocm}/")), "{name}'s tests need `cargo redroc --rocm {rocm}`");
    }
    let packages = suites.iter().flat_map(|suite| suite.packages);
    let options: Vec<String> = packages.map(|name| format!("--deb {name}")).collect();
    crate::fetch_for(suites[0].rocm, &options.join(" "))
}

/// Takes one small case from each stratum in turn, until there are enough.
fn draw(suite: &Suite, programs: &[Program], count: usize, rng: &mut SmallRng) -> Result<Vec<DrawnCase>> {
    let mut strata = BTreeMap::<_, Vec<_>>::new();
    for (program, cases) in crate::parallel_map(programs, Program::list)?.into_iter().enumerate() {
        for (position, case) in cases.into_iter().enumerate() {
            if let Some(stratum) = (suite.stratum)(&case) {
                strata.entry((program, stratum)).or_default().push(DrawnCase { program, position, case });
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

/// One suite, on one GPU.
struct SuiteRun<'a> {
    suite: &'a Suite,
    gpu: &'a str,
    options: &'a Options,
}

impl SuiteRun<'_> {
    fn describe(&self, case: &Case) -> String {
        format!("{} {} {} {}", self.gpu, self.suite.name, case.name, case.parameters)
    }

    /// Draws this many cases, and judges each. `usr` is the fetched ROCm's folder.
    fn sample(&self, count: usize, usr: &Path) -> Result<Results> {
        let scratch = tempfile::tempdir()?;
        let mut rng = SmallRng::seed_from_u64(self.options.seed);
        let programs = (self.suite.programs)(&mut Setup { usr, scratch: scratch.path(), rng: &mut rng })?;
        let mut cases = draw(self.suite, &programs, count, &mut rng)?;
        cases.retain(|drawn| self.describe(&drawn.case).contains(&self.options.only));

        // Neighbours in a list share their kernels, which each process must load, so they go in one batch.
        cases.sort_by_key(|drawn| (drawn.program, drawn.position));
        let by_program = cases.chunk_by(|a, b| a.program == b.program);
        let batches: Vec<_> = by_program.flat_map(|cases| cases.chunks(programs[cases[0].program].max_batch)).collect();

        let mut results = Results::default();
        for of_batch in crate::parallel_map(&batches, |batch| self.run_batch(&programs[batch[0].program], batch))? {
            results.extend(of_batch);
        }
        Ok(results)
    }

    /// Runs cases with the library's kernels, and those that pass again without them.
    fn run_batch(&self, program: &Program, batch: &[DrawnCase]) -> Result<Results> {
        let mut names: Vec<&str> = batch.iter().map(|drawn| drawn.case.name.as_str()).collect();
        let statistics = tempfile::NamedTempFile::new()?;
        let limit = Duration::from_secs(self.options.limit);
        let with_kernels = program.run(&names, ("REDROC_EMU_STATS_FILE", statistics.path().into()), limit)?;

        names.retain(|&name| with_kernels[name].status == Status::Passed);
        let kept_kernels = [&[HIP_KERNEL_PREFIX], self.suite.harness_kernels].concat().join(",");
        let without_kernels = program.run(
            &names,
            ("REDROC_EMU_ONLY_KERNELS", kept_kernels.into()),
            program.limit_without_kernels.unwrap_or(limit),
        )?;

        let mut verdicts = Vec::new();
        for DrawnCase { case, .. } in batch {
            let with = &with_kernels[&case.name];
            let without = without_kernels.get(&case.name);
            let verdict = judge(&self.describe(case), with, without);
            if verdict == Verdict::Failed {
                println!("FAILED {}\n  {}", self.describe(case), with.output.replace('\n', "\n  "));
            } else if self.options.verbose {
                let time_without = without.map_or(0.0, |outcome| outcome.time.as_secs_f32());
                println!("{verdict:?} {:.2} {time_without:.2} {}", with.time.as_secs_f32(), case.name);
            }
            verdicts.push(verdict);
        }
        Ok(Results { verdicts, statistics: vec![std::fs::read_to_string(statistics.path())?] })
    }

    /// Prints what the suite's required kernels have done. Returns a sentence for each thing that the sample missed.
    fn report_coverage(&self, results: &Results) -> Result<Vec<String>> {
        let suite = self.suite.name;
        let mut gaps = Vec::new();
        if results.count(Verdict::Counted) == 0 {
            gaps.push(format!("none of {suite}'s cases counts"));
        }
        for family in (self.suite.required_kernels)(self.gpu) {
            let usage = family.usage(&results.statistics)?;
            let work = format!("{} launches and {} matrix instructions", usage.launches, usage.matrix_instructions);
            println!("  `{}` had {work}", family.name);
            if !family.is_reached_by(&usage) {
                gaps.push(format!("{suite}'s `{}` had only {work}", family.name));
            }
        }
        Ok(gaps)
    }
}

fn judge(description: &str, with_kernels: &Outcome, without_kernels: Option<&Outcome>) -> Verdict {
    match with_kernels.status {
        Status::Failed if is_excluded(&format!("{description} {}", with_kernels.output)) => Verdict::Excluded,
        Status::Failed => Verdict::Failed,
        Status::Skipped => Verdict::Unsupported,
        Status::Passed if without_kernels.is_some_and(|outcome| outcome.status == Status::Failed) => Verdict::Counted,
        Status::Passed => Verdict::Vacuous,
    }
}
