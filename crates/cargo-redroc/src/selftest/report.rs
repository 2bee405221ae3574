//! Gathers the outcomes of `cargo redroc selftest`, and writes them as Markdown.
//!
//! The report has the verdict, a table about the machine, each failure in full, and then a row for each check.

use std::collections::BTreeSet;
use std::time::Duration;

use redroc_selftest::Outcome;

use super::machine::{self, User};
use super::worker::Runtime;

#[derive(Default)]
pub struct Report {
    /// HIP's number of the GPU under test.
    gpu: usize,
    /// The line in which `cargo redroc` says which device and ROCm it chose. It is empty until a worker gets that far.
    pub device: String,
    pub runtime: Option<Runtime>,
    /// The file names of the libraries that the checks found.
    pub libraries: BTreeSet<String>,
    rows: Vec<Row>,
}

struct Row {
    group: &'static str,
    check: &'static str,
    outcome: Outcome,
}

/// An outcome in a word or two, and the text that goes with that.
fn describe(outcome: &Outcome) -> (&'static str, &str) {
    match outcome {
        Outcome::Passed => ("ok", ""),
        Outcome::Measured(figure) => ("ok", figure),
        Outcome::Absent(reason) => ("absent", reason),
        Outcome::Unsupported(reason) => ("unsupported", reason),
        Outcome::Failed(cause) => ("FAILED", cause),
        Outcome::NotRun => ("not run", ""),
    }
}

impl Report {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, ..Self::default() }
    }

    /// Records an outcome, and shows it as progress.
    pub fn add(&mut self, group: &'static str, check: &'static str, outcome: Outcome) {
        eprintln!("{:12}{group}: {check}", describe(&outcome).0);
        self.rows.push(Row { group, check, outcome });
    }

    pub fn has_failure(&self) -> bool {
        self.rows.iter().any(|row| matches!(row.outcome, Outcome::Failed(_)))
    }

    pub fn markdown(&self, elapsed: Duration) -> String {
        let user = User::current();
        let mut text = format!("## redroc selftest\n\n{} in {} s.\n\n", self.summary(), elapsed.as_secs());

        text += "| Machine | |\n| --- | --- |\n";
        for (subject, fact) in self.facts() {
            text += &format!("| {subject} | {} |\n", cell(&user.redact(&fact)));
        }

        for Row { group, check, outcome } in &self.rows {
            if let Outcome::Failed(cause) = outcome {
                let cause = user.redact(cause).replace("```", "'''");
                text += &format!("\n### FAILED {group}: {check}\n\n```text\n{cause}\n```\n");
            }
        }

        text += "\n### Checks\n\n| Group | Check | Result | |\n| --- | --- | --- | --- |\n";
        let mut previous_detail = "";
        for Row { group, check, outcome } in &self.rows {
            let (result, detail) = describe(outcome);
            // A failure is spelled out above, and the checks of a missing library all have one reason.
            let is_repeat = matches!(outcome, Outcome::Failed(_)) || detail == previous_detail;
            let shown = if is_repeat { String::new() } else { cell(&user.redact(detail)) };
            text += &format!("| {group} | {check} | {result} | {shown} |\n");
            previous_detail = detail;
        }

        let has_absent = self.rows.iter().any(|row| matches!(row.outcome, Outcome::Absent(_)));
        if has_absent && self.device.contains("fetched ROCm") {
            text += "\n`cargo redroc fetch all` downloads the absent libraries, which can take over a gigabyte.\n";
        }
        text
    }

    /// Such as `**Passed**: 40 ok, 2 absent`.
    fn summary(&self) -> String {
        let count = |result| self.rows.iter().filter(|row| describe(&row.outcome).0 == result).count();
        let results = ["FAILED", "ok", "unsupported", "absent", "not run"].into_iter();
        let counts: Vec<String> =
            results.filter(|&result| count(result) > 0).map(|result| format!("{} {result}", count(result))).collect();
        let verdict = if self.has_failure() { "Failed" } else { "Passed" };
        format!("**{verdict}**: {}", counts.join(", ").to_lowercase())
    }

    /// The rows of the table about the machine.
    fn facts(&self) -> Vec<(String, String)> {
        let or_none = |list: Vec<String>| if list.is_empty() { "none".into() } else { list.join(", ") };
        let device = self.device.lines().filter_map(|line| line.strip_prefix("redroc: ")).map(String::from);
        let build = if cfg!(debug_assertions) { ", a debug build, whose launches are slower" } else { "" };
        let mut facts = vec![
            ("redroc".into(), format!("{}{build}", env!("CARGO_PKG_VERSION"))),
            ("System".into(), machine::system()),
            ("Device".into(), or_none(device.collect())),
        ];
        if let Some(runtime) = &self.runtime {
            facts.push(("Runtime".into(), runtime.version.clone()));
            for (ordinal, gpu) in runtime.gpus.iter().enumerate() {
                let mark = if ordinal == self.gpu { ", tested" } else { "" };
                facts.push((format!("GPU {ordinal}{mark}"), gpu.clone()));
            }
        }
        facts.push(("Libraries".into(), or_none(self.libraries.iter().cloned().collect())));
        facts.push(("Variables".into(), or_none(machine::variables())));
        facts
    }
}

/// Makes text fit for a cell of a table. Two unescaped tildes, as in two paths, would strike out what lies between.
fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|").replace('~', "\\~")
}
