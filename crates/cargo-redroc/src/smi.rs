//! `cargo redroc smi` shows each AMD GPU's memory, load, temperature, power, clocks, fan and processes.
//!
//! It reads the sensors through `redroc::smi` into a [`Report`], which is printed as JSON or as tables. A reading that
//! a card lacks is `None`. With no installed ROCm, it fetches the SMI library and starts itself again under it. SMI is
//! AMD's System Management Interface.

use std::io::{ErrorKind, Write};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use redroc::smi::{self, Clock, Sensor, Smi};
use serde::Serialize;

use crate::cli::{Device, Options};
use crate::start::{self, Environment};
use crate::{device, fetch};

#[derive(Serialize)]
struct Report {
    library: String,
    gpus: Vec<GpuReadings>,
}

#[derive(Serialize)]
struct GpuReadings {
    pci_address: &'static str,
    hip_ordinal: Option<usize>,
    name: Option<String>,
    memory_used: Option<u64>,
    memory_total: Option<u64>,
    load_percent: Option<u32>,
    memory_load_percent: Option<u32>,
    edge_celsius: Option<f64>,
    junction_celsius: Option<f64>,
    memory_celsius: Option<f64>,
    power_watts: Option<f64>,
    power_limit_watts: Option<f64>,
    graphics_mhz: Option<u32>,
    memory_mhz: Option<u32>,
    fan_rpm: Option<u32>,
    fan_percent: Option<u32>,
    processes: Option<Vec<Process>>,
}

#[derive(Serialize)]
struct Process {
    pid: u32,
    memory: Option<u64>,
}

/// Prints the readings. `here` is set when this command has started itself again under a fetched ROCm, and keeps it
/// from doing so once more.
pub fn run(options: &Options, json: bool, here: bool) -> Result<ExitCode> {
    ensure!(
        matches!(options.device, Device::Auto | Device::Amd) && !options.describes_emulator(),
        "smi reads the sensors of this machine's AMD GPUs, so it takes no other --device, nor --arch or --gpus"
    );
    if !here && device::installed_hip(options).is_none() {
        // `exec` replaces this process, and returns only if that fails.
        return Err(start::exec(&mut under_fetched_rocm(options, json)?));
    }
    let smi = Smi::new()?;
    let mut report = Report { library: smi.backend().to_string(), gpus: smi.gpus().iter().map(read_sensors).collect() };
    // Last, since starting HIP wakes the GPUs and makes this one of their processes.
    for (row, gpu) in report.gpus.iter_mut().zip(smi.gpus()) {
        row.hip_ordinal = value_or_warn(gpu.hip_ordinal());
    }
    let text = if json { serde_json::to_string_pretty(&report)? + "\n" } else { tables(&report.gpus) };
    // A reader that has stopped early, such as `head`, is no error.
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// This subcommand again, started through the fetched dynamic linker.
fn under_fetched_rocm(options: &Options, json: bool) -> Result<Command> {
    // `cargo redroc start` fetches the libraries that a program names, but makes an exception of this program, which
    // names them all. So SMI is fetched here.
    let source = fetch::Source::from_options(options)?;
    fetch::fetch(&source, &["smi".into()], &[])?;
    eprintln!("redroc: using fetched ROCm {}", source.release);
    let mut environment = Environment::new()?;
    environment.use_fetched(source)?;

    let mut command = environment.start_command();
    command.arg(std::env::current_exe()?).args(["smi", "--here"]);
    if json {
        command.arg("--json");
    }
    Ok(command)
}

/// Turns a failed reading into a warning, so that one broken sensor does not hide the others.
fn value_or_warn<T>(reading: redroc::Result<Option<T>>) -> Option<T> {
    reading.inspect_err(|error| eprintln!("redroc: warning: {error}")).ok().flatten()
}

fn read_sensors(gpu: &'static smi::Gpu) -> GpuReadings {
    let memory = value_or_warn(gpu.memory());
    let process = |process: smi::Process| Process { pid: process.pid, memory: process.memory };
    GpuReadings {
        pci_address: gpu.pci_address(),
        name: value_or_warn(gpu.name()),
        memory_used: memory.map(|memory| memory.used),
        memory_total: memory.map(|memory| memory.total),
        load_percent: value_or_warn(gpu.load_percent()),
        memory_load_percent: value_or_warn(gpu.memory_load_percent()),
        edge_celsius: value_or_warn(gpu.temperature_celsius(Sensor::Edge)),
        junction_celsius: value_or_warn(gpu.temperature_celsius(Sensor::Junction)),
        memory_celsius: value_or_warn(gpu.temperature_celsius(Sensor::Memory)),
        power_watts: value_or_warn(gpu.power_watts()),
        power_limit_watts: value_or_warn(gpu.power_limit_watts()),
        graphics_mhz: value_or_warn(gpu.clock_mhz(Clock::Graphics)),
        memory_mhz: value_or_warn(gpu.clock_mhz(Clock::Memory)),
        fan_rpm: value_or_warn(gpu.fan_rpm()),
        fan_percent: value_or_warn(gpu.fan_percent()),
        processes: value_or_warn(gpu.processes()).map(|processes| processes.into_iter().map(process).collect()),
        hip_ordinal: None,
    }
}

/// The table of GPUs, and the table of their processes if there are any.
fn tables(gpus: &[GpuReadings]) -> String {
    let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let whole = |value: Option<u32>| cell(value.map(|value| value.to_string()));
    let rounded = |value: Option<f64>| cell(value.map(|value| format!("{value:.0}")));
    let mib = |bytes: Option<u64>| cell(bytes.map(|bytes| bytes.div_ceil(1 << 20).to_string()));

    let headings =
        ["HIP", "Address", "Name", "Memory MiB", "Load %", "Edge/hot °C", "Power W", "GPU/mem MHz", "Fan rpm"];
    let row = |gpu: &GpuReadings| {
        [
            cell(gpu.hip_ordinal.map(|ordinal| ordinal.to_string())),
            gpu.pci_address.into(),
            cell(gpu.name.clone()),
            format!("{}/{}", mib(gpu.memory_used), mib(gpu.memory_total)),
            whole(gpu.load_percent),
            format!("{}/{}", rounded(gpu.edge_celsius), rounded(gpu.junction_celsius)),
            format!("{}/{}", rounded(gpu.power_watts), rounded(gpu.power_limit_watts)),
            format!("{}/{}", whole(gpu.graphics_mhz), whole(gpu.memory_mhz)),
            whole(gpu.fan_rpm),
        ]
    };
    let mut text = table(headings, gpus.iter().map(row).collect());

    let mut rows = Vec::new();
    for gpu in gpus {
        for process in gpu.processes.iter().flatten() {
            rows.push([gpu.pci_address.into(), process.pid.to_string(), mib(process.memory)]);
        }
    }
    if !rows.is_empty() {
        text = text + "\n" + &table(["Address", "Process", "Memory MiB"], rows);
    }
    text
}

/// Lines of cells, aligned to the left.
fn table<const N: usize>(headings: [&str; N], mut rows: Vec<[String; N]>) -> String {
    rows.insert(0, headings.map(String::from));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
