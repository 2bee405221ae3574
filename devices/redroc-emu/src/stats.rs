//! Adds up what each kernel has cost on the emulator, for `cargo redroc --stats`.
//!
//! Queues call [`record_launch`] after each kernel, and the emulator's exit handler calls [`write_reports`].
//! `docs/emulator.md` describes the columns.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use parking_lot::Mutex;
use redroc_isa::{Counts, Dispatch, Limit, Occupancy};

use crate::ffi::report;
use crate::loader::Image;
use crate::settings::SETTINGS;

/// The columns of the file. Scripts know them by their places, so a new one goes at the end.
const COLUMNS: [&str; 16] = [
    "launches",
    "instructions",
    "read",
    "written",
    "scalar read",
    "registers",
    "scratch",
    "shared",
    "kernel",
    "lines touched",
    "lines needed",
    "bank cycles",
    "bank conflicts",
    "matrix",
    "occupancy",
    "limit",
];
/// The place of the kernel's name. The printed table has it last, since it may be very long.
const KERNEL_COLUMN: usize = 8;

/// One line of the table, in the order of [`COLUMNS`].
type Row = [String; COLUMNS.len()];

/// The cost of all launches of the kernels with one name.
struct KernelCost {
    launches: u64,
    totals: Counts,
    max_vector_registers: u32,
    max_scratch_bytes: u32,
    max_shared_bytes: u32,
    lowest_occupancy: Occupancy,
}

impl KernelCost {
    fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.totals += other.totals;
        self.max_vector_registers = self.max_vector_registers.max(other.max_vector_registers);
        self.max_scratch_bytes = self.max_scratch_bytes.max(other.max_scratch_bytes);
        self.max_shared_bytes = self.max_shared_bytes.max(other.max_shared_bytes);
        self.lowest_occupancy = self.lowest_occupancy.min(other.lowest_occupancy);
    }

    fn row(&self, kernel: &str) -> Row {
        let limit = match self.lowest_occupancy.limit {
            None => "none",
            Some(Limit::WorkgroupSize) => "workgroup",
            Some(Limit::VectorRegisters) => "registers",
            Some(Limit::ScalarRegisters) => "scalars",
            Some(Limit::SharedMemory) => "shared",
        };
        let cells: [&dyn Display; COLUMNS.len()] = [
            &self.launches,
            &self.totals.instructions,
            &self.totals.bytes_read,
            &self.totals.bytes_written,
            &self.totals.scalar_bytes_read,
            &self.max_vector_registers,
            &self.max_scratch_bytes,
            &self.max_shared_bytes,
            &kernel,
            &self.totals.lines_touched,
            &self.totals.lines_needed,
            &self.totals.bank_cycles,
            &self.totals.bank_conflicts,
            &self.totals.matrix_instructions,
            &self.lowest_occupancy.waves_per_simd,
            &limit,
        ];
        cells.map(|cell| cell.to_string())
    }
}

/// By the kernel's name.
static COSTS: Mutex<BTreeMap<String, KernelCost>> = Mutex::new(BTreeMap::new());

/// Adds one launch of the kernel whose descriptor is at this address, if statistics are asked for.
pub fn record_launch(image: &Image, descriptor: u64, dispatch: &Dispatch, counts: Counts) {
    let Some(unit) = dispatch.measure else { return };
    let launch = KernelCost {
        launches: 1,
        totals: counts,
        max_vector_registers: dispatch.kernel.vector_registers(image.isa) as u32,
        max_scratch_bytes: dispatch.kernel.scratch_bytes,
        max_shared_bytes: dispatch.shared_bytes,
        lowest_occupancy: dispatch.occupancy(unit),
    };
    let name = image.kernel_name(descriptor);
    COSTS.lock().entry(name).and_modify(|cost| cost.add(&launch)).or_insert(launch);
}

/// Prints the table, and appends to the statistics file, as far as the settings ask.
pub fn write_reports() {
    let mut costs: Vec<(String, KernelCost)> = std::mem::take(&mut *COSTS.lock()).into_iter().collect();
    costs.sort_by_key(|(_, cost)| Reverse(cost.totals.instructions));
    let rows: Vec<Row> = costs.iter().map(|(kernel, cost)| cost.row(kernel)).collect();

    if SETTINGS.print_stats && !rows.is_empty() {
        report(format_args!("kernels, with sizes in bytes:{}", aligned_table(&rows)));
    }
    if let Some(path) = &SETTINGS.stats_file
        && let Err(error) = append(path, &rows)
    {
        report(format_args!("cannot write to {}: {error}", path.display()));
    }
}

/// The heading and the rows, each after a line break, with the figures aligned to the right.
fn aligned_table(rows: &[Row]) -> String {
    let heading = COLUMNS.map(String::from);
    let all_rows = || std::iter::once(&heading).chain(rows);
    let column_width = |column: usize| all_rows().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; COLUMNS.len()] = std::array::from_fn(column_width);

    let mut table = String::new();
    for row in all_rows() {
        table += "\n  ";
        for column in (0..COLUMNS.len()).filter(|&column| column != KERNEL_COLUMN) {
            table += &format!("{:>1$}  ", row[column], widths[column]);
        }
        table += &row[KERNEL_COLUMN];
    }
    table
}

/// Appends rows to a file, after the heading if the file is empty. They get the columns that the file's heading has.
fn append(path: &Path, rows: &[Row]) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let mut text = String::new();
    let mut column_count = COLUMNS.len();
    if file.metadata()?.len() == 0 {
        text = COLUMNS.join("\t") + "\n";
    } else if !rows.is_empty() && ends_at_kernel_column(path) {
        report(format_args!("{} has no columns after `kernel`; use a new file to get them", path.display()));
        column_count = KERNEL_COLUMN + 1;
    }
    text.extend(rows.iter().map(|row| row[..column_count].join("\t") + "\n"));
    // One write, since several processes may share the file.
    file.write_all(text.as_bytes())
}

/// Whether a file starts with the heading of redroc's first release, whose last column was the kernel's name.
fn ends_at_kernel_column(path: &Path) -> bool {
    let heading = COLUMNS[..=KERNEL_COLUMN].join("\t") + "\n";
    let mut start = vec![0; heading.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == heading.as_bytes()
}
