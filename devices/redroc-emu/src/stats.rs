//! What each kernel has cost, and which opcodes have run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use parking_lot::Mutex;
use redroc_isa::{Counts, Dispatch, Isa};

use crate::ffi::report;
use crate::loader::Image;
use crate::memory;
use crate::settings::SETTINGS;

const COLUMNS: [&str; 8] =
    ["launches", "instructions", "read", "written", "scalar read", "registers", "scratch", "shared"];

/// By kernel: the first five columns are sums, and the rest the most of any launch.
static KERNELS: Mutex<BTreeMap<String, [u64; 8]>> = Mutex::new(BTreeMap::new());
static OPCODES: Mutex<BTreeSet<(Isa, &str)>> = Mutex::new(BTreeSet::new());

pub fn record(image: &Image, descriptor: u64, dispatch: &Dispatch, counts: Counts) {
    if !SETTINGS.print_stats && SETTINGS.stats_file.is_none() {
        return;
    }
    let Counts { instructions, bytes_read, bytes_written, scalar_bytes_read } = counts;
    let sizes =
        [dispatch.kernel.vector_registers(image.isa) as u32, dispatch.kernel.scratch_bytes, dispatch.shared_bytes];
    let name = image.kernel_name(descriptor);
    let mut kernels = KERNELS.lock();
    let (sums, greatest) = kernels.entry(name).or_default().split_at_mut(5);
    sums.iter_mut()
        .zip([1, instructions, bytes_read, bytes_written, scalar_bytes_read])
        .for_each(|(sum, more)| *sum += more);
    greatest.iter_mut().zip(sizes).for_each(|(most, size)| *most = u64::from(size).max(*most));
}

/// Notes the opcodes that have run in a code object that is going away.
pub fn cover(image: &Image) {
    if SETTINGS.coverage_file.is_some() {
        OPCODES.lock().extend(image.code.executed().map(|name| (image.isa, name)));
    }
}

/// In one write, since several processes may share the file.
fn append(path: &Path, header: &str, rows: String) {
    let written = File::options().create(true).append(true).open(path).and_then(|mut file| {
        let header = if file.metadata()?.len() == 0 { header } else { "" };
        file.write_all((header.to_owned() + &rows).as_bytes())
    });
    if let Err(error) = written {
        report(format_args!("cannot write to {}: {error}", path.display()));
    }
}

pub fn finish() {
    let mut kernels: Vec<_> = std::mem::take(&mut *KERNELS.lock()).into_iter().collect();
    kernels.sort_by_key(|(_, row)| std::cmp::Reverse(row[1]));
    let rows = || kernels.iter().map(|(name, row)| (row.map(|number| number.to_string()), name.as_str()));
    if SETTINGS.print_stats && !kernels.is_empty() {
        let rows: Vec<_> = [(COLUMNS.map(String::from), "kernel")].into_iter().chain(rows()).collect();
        let widths: [usize; 8] =
            std::array::from_fn(|column| rows.iter().map(|row| row.0[column].len()).max().unwrap_or(0));
        let line = |(cells, name): &([String; 8], &str)| {
            let cells: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect();
            format!("\n  {cells}{name}")
        };
        report(format_args!("kernels, with sizes in bytes:{}", rows.iter().map(line).collect::<String>()));
    }
    if let Some(path) = &SETTINGS.stats_file {
        let lines = rows().map(|(cells, name)| format!("{}\t{name}\n", cells.join("\t")));
        append(path, &format!("{}\tkernel\n", COLUMNS.join("\t")), lines.collect());
    }
    if let Some(path) = &SETTINGS.coverage_file {
        memory::all().iter().filter_map(|allocation| allocation.image()).for_each(cover);
        append(path, "", OPCODES.lock().iter().map(|(isa, name)| format!("{isa:?} {name}\n")).collect());
    }
}
