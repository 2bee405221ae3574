//! What `cargo xtask test` prints: a line as each job starts and ends, a failed job's log, and a closing table.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::runner::{Job, Outcome, Verdict, read_log};
use super::step::Step;

/// For `--list`.
pub fn print_plan(steps: &[Step]) {
    for step in steps {
        let variable = step.device.variable().map(|(name, value)| format!("{name}={value} "));
        println!("{} ({})\n    {}{}", step.name, step.area, variable.unwrap_or_default(), step.command_line());
    }
}

/// Prints that a job has started or, given its outcome, that it has ended. A failure is shown at once, with its log.
pub fn print_progress(job: &Job, outcome: Option<&Outcome>) {
    let Some(outcome) = outcome else {
        println!("started {}", job.name);
        return;
    };
    // One call, so that another worker's line cannot land inside the log.
    let details = match &outcome.verdict {
        Verdict::Failed(cause) => {
            format!("\n$ {}\n{}\n{} failed: {cause}\n", job.command_line, read_log(job), job.name)
        }
        Verdict::Passed | Verdict::Skipped => String::new(),
    };
    println!("{:7} {} in {:.1} s{details}", label(&outcome.verdict), job.name, outcome.time.as_secs_f64());
}

/// Prints every job's result and time, and the totals. Fails unless every job has passed.
pub fn print_summary(jobs: &[Job], outcomes: &[Outcome], elapsed: Duration) -> Result<()> {
    println!("\nresult   seconds  tests  step");
    for (job, Outcome { verdict, time, tests }) in jobs.iter().zip(outcomes) {
        let tests_run = tests.passed + tests.failed;
        let tests_column = if tests_run == 0 { String::new() } else { tests_run.to_string() };
        println!("{:7} {:8.1} {tests_column:>6}  {}", label(verdict), time.as_secs_f64(), job.name);
    }

    let passed: usize = outcomes.iter().map(|outcome| outcome.tests.passed).sum();
    let failed: usize = outcomes.iter().map(|outcome| outcome.tests.failed).sum();
    println!("\n{} steps in {:.0} s", jobs.len(), elapsed.as_secs_f64());
    // Tools that read a CI log look for a closing line of this form.
    println!("{passed} passed, {failed} failed");

    let failures = jobs.iter().zip(outcomes).filter(|(_, outcome)| matches!(outcome.verdict, Verdict::Failed(_)));
    let failures = Vec::from_iter(failures.map(|(job, _)| format!("  {}: see {}", job.name, job.log.display())));
    ensure!(failures.is_empty(), "these steps failed; `--only NAME` runs one again\n{}", failures.join("\n"));
    Ok(())
}

fn label(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed(_) => "FAILED",
        Verdict::Skipped => "skipped",
    }
}
