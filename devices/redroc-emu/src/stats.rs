//! Adds up what each kernel has cost on the emulator, for `cargo redroc --stats`.
//!
//! Queues call [`record_launch`] after each kernel, and the emulator's exit handler calls [`write_reports`].
//! `docs/emulator.md` describes the columns.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use parking_lot::Mutex;
use redroc_isa::{Counts, Dispatch};

use crate::ffi::report;
use crate::loader::Image;
use crate::settings::SETTINGS;

const COLUMNS: [&str; 8] =
    ["launches", "instructions", "read", "written", "scalar read", "registers", "scratch", "shared"];

/// The cost of all launches of the kernels with one name.
#[derive(Default)]
struct KernelCost {
    launches: u64,
    totals: Counts,
    max_vector_registers: u32,
    max_scratch_bytes: u32,
    max_shared_bytes: u32,
}

impl KernelCost {
    /// The figures, in the order of [`COLUMNS`].
    fn cells(&self) -> [String; COLUMNS.len()] {
        let figures = [
            self.launches,
            self.totals.instructions,
            self.totals.bytes_read,
            self.totals.bytes_written,
            self.totals.scalar_bytes_read,
            self.max_vector_registers.into(),
            self.max_scratch_bytes.into(),
            self.max_shared_bytes.into(),
        ];
        figures.map(|figure| figure.to_string())
    }
}

/// One line of the table. The kernel's name comes last, since it may be very long.
struct Row {
    cells: [String; COLUMNS.len()],
    kernel: String,
}

impl Row {
    fn heading() -> Self {
        Self { cells: COLUMNS.map(String::from), kernel: "kernel".into() }
    }

    fn with_tabs(&self) -> String {
        format!("{}\t{}\n", self.cells.join("\t"), self.kernel)
    }
}

/// By the kernel's name.
static COSTS: Mutex<BTreeMap<String, KernelCost>> = Mutex::new(BTreeMap::new());

/// Adds one launch of the kernel whose descriptor is at this address, if statistics are asked for.
pub fn record_launch(image: &Image, descriptor: u64, dispatch: &Dispatch, counts: Counts) {
    if !SETTINGS.print_stats && SETTINGS.stats_file.is_none() {
        return;
    }
    let name = image.kernel_name(descriptor);
    let vector_registers = dispatch.kernel.vector_registers(image.isa) as u32;

    let mut costs = COSTS.lock();
    let cost = costs.entry(name).or_default();
    cost.launches += 1;
    cost.totals += counts;
    cost.max_vector_registers = cost.max_vector_registers.max(vector_registers);
    cost.max_scratch_bytes = cost.max_scratch_bytes.max(dispatch.kernel.scratch_bytes);
    cost.max_shared_bytes = cost.max_shared_bytes.max(dispatch.shared_bytes);
}

/// Prints the table, and appends to the statistics file, as far as the settings ask.
pub fn write_reports() {
    let mut costs: Vec<(String, KernelCost)> = std::mem::take(&mut *COSTS.lock()).into_iter().collect();
    costs.sort_by_key(|(_, cost)| Reverse(cost.totals.instructions));
    let rows: Vec<Row> = costs.into_iter().map(|(kernel, cost)| Row { cells: cost.cells(), kernel }).collect();

    if SETTINGS.print_stats && !rows.is_empty() {
        report(format_args!("kernels, with sizes in bytes:{}", aligned_table(&rows)));
    }
    if let Some(path) = &SETTINGS.stats_file {
        let lines: String = rows.iter().map(Row::with_tabs).collect();
        append(path, &Row::heading().with_tabs(), &lines);
    }
}

/// The heading and the rows, each after a line break, with the figures aligned to the right.
fn aligned_table(rows: &[Row]) -> String {
    let heading = Row::heading();
    let all_rows = || std::iter::once(&heading).chain(rows);
    let column_width = |column: usize| all_rows().map(|row| row.cells[column].len()).max().unwrap_or(0);
    let widths: [usize; COLUMNS.len()] = std::array::from_fn(column_width);

    let mut table = String::new();
    for row in all_rows() {
        table += "\n  ";
        for (cell, width) in row.cells.iter().zip(widths) {
            table += &format!("{cell:>width$}  ");
        }
        table += &row.kernel;
    }
    table
}

/// Appends lines to a file, after the heading if the file is empty. A failure is only reported.
fn append(path: &Path, heading: &str, lines: &str) {
    let try_append = || -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(path)?;
        let heading = if file.metadata()?.len() == 0 { heading } else { "" };
        // One write, since several processes may share the file.
        file.write_all([heading, lines].concat().as_bytes())
    };
    if let Err(error) = try_append() {
        report(format_args!("cannot write to {}: {error}", path.display()));
    }
}
