//! `cargo redroc smi`: each AMD GPU's memory, load, temperature, power, clocks, fan and processes.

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
    gpus: Vec<Gpu>,
}

#[derive(Serialize)]
struct Gpu {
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

pub fn run(options: &Options, json: bool, here: bool) -> Result<ExitCode> {
    ensure!(
        matches!(options.device, Device::Auto | Device::Amd) && !options.describe_emulator(),
        "smi reads the sensors of this machine's AMD GPUs, so it takes no other --device, nor --arch or --gpus"
    );
    if !here && device::installed(options).is_none() {
        return Err(start::become_(&mut under_fetched_rocm(options, json)?));
    }
    let smi = Smi::new()?;
    let mut report = Report { library: smi.backend().to_string(), gpus: smi.gpus().iter().map(read).collect() };
    // Last, since starting HIP wakes the GPUs and makes this one of their processes.
    for (row, gpu) in report.gpus.iter_mut().zip(smi.gpus()) {
        row.hip_ordinal = known(gpu.hip_ordinal());
    }
    let text = if json { serde_json::to_string_pretty(&report)? + "\n" } else { tables(&report.gpus) };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// This subcommand again, started through the fetched dynamic linker.
fn under_fetched_rocm(options: &Options, json: bool) -> Result<Command> {
    // `start` fetches nothing for this program, which names every library.
    let source = fetch::Source::of(options)?;
    fetch::fetch(&source, &["smi".into()], &[])?;
    eprintln!("redroc: using fetched ROCm {}", source.release);
    let mut environment = Environment::new()?;
    environment.use_fetched(source);

    let this = std::env::current_exe()?;
    let mut command = Command::new(&this);
    command.args(["start", "--"]).arg(this).args(["smi", "--here"]).args(json.then_some("--json"));
    environment.apply(&mut command);
    Ok(command)
}

/// One broken sensor does not hide the others.
fn known<T>(reading: redroc::Result<Option<T>>) -> Option<T> {
    reading.inspect_err(|error| eprintln!("redroc: warning: {error}")).ok().flatten()
}

fn read(gpu: &'static smi::Gpu) -> Gpu {
    let memory = known(gpu.memory());
    let process = |process: smi::Process| Process { pid: process.pid, memory: process.memory };
    Gpu {
        pci_address: gpu.pci_address(),
        name: known(gpu.name()),
        memory_used: memory.map(|memory| memory.used),
        memory_total: memory.map(|memory| memory.total),
        load_percent: known(gpu.load_percent()),
        memory_load_percent: known(gpu.memory_load_percent()),
        edge_celsius: known(gpu.temperature_celsius(Sensor::Edge)),
        junction_celsius: known(gpu.temperature_celsius(Sensor::Junction)),
        memory_celsius: known(gpu.temperature_celsius(Sensor::Memory)),
        power_watts: known(gpu.power_watts()),
        power_limit_watts: known(gpu.power_limit_watts()),
        graphics_mhz: known(gpu.clock_mhz(Clock::Graphics)),
        memory_mhz: known(gpu.clock_mhz(Clock::Memory)),
        fan_rpm: known(gpu.fan_rpm()),
        fan_percent: known(gpu.fan_percent()),
        processes: known(gpu.processes()).map(|processes| processes.into_iter().map(process).collect()),
        hip_ordinal: None,
    }
}

fn tables(gpus: &[Gpu]) -> String {
    let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let whole = |value: Option<u32>| cell(value.map(|value| value.to_string()));
    let rounded = |value: Option<f64>| cell(value.map(|value| format!("{value:.0}")));
    let mib = |bytes: Option<u64>| cell(bytes.map(|bytes| bytes.div_ceil(1 << 20).to_string()));

    let heads = ["HIP", "Address", "Name", "Memory MiB", "Load %", "Edge/hot °C", "Power W", "GPU/mem MHz", "Fan rpm"];
    let row = |gpu: &Gpu| {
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
    let mut text = table(heads, gpus.iter().map(row).collect());

    let processes = gpus.iter().flat_map(|gpu| gpu.processes.iter().flatten().map(move |process| (gpu, process)));
    let rows: Vec<_> = processes
        .map(|(gpu, process)| [gpu.pci_address.into(), process.pid.to_string(), mib(process.memory)])
        .collect();
    if !rows.is_empty() {
        text = text + "\n" + &table(["Address", "Process", "Memory MiB"], rows);
    }
    text
}

fn table<const N: usize>(heads: [&str; N], mut rows: Vec<[String; N]>) -> String {
    rows.insert(0, heads.map(String::from));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
