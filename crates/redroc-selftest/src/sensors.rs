//! The self-test's check of SMI, AMD's System Management Interface, against the amdgpu driver's own files.

use anyhow::{Context, Result, ensure};
use redroc::ErrorKind;
use redroc::smi::{Clock, Sensor, Smi};

use super::{Outcome, Stream};

/// Sensors change from one reading to the next, so only the size of the memory is compared. The others are shown.
pub fn memory_and_sensors(stream: &Stream) -> Result<Outcome> {
    let properties = stream.context().properties();
    let unsupported = |reason: String| Ok(Outcome::Unsupported(reason));
    // SMI needs the amdgpu driver, which WSL and an emulated GPU do without.
    let smi = match Smi::new() {
        Err(error) if error.kind() == ErrorKind::Unavailable => return unsupported(error.to_string()),
        smi => smi?,
    };
    let Some(gpu) = smi.gpus().iter().find(|gpu| gpu.pci_address().eq_ignore_ascii_case(&properties.pci_address))
    else {
        return unsupported(format!("{} does not list this GPU", smi.backend()));
    };

    let read_total = |kind: &str| {
        let file = format!("/sys/bus/pci/devices/{}/mem_info_{kind}_total", gpu.pci_address());
        std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok()
    };
    let Some(expected) = read_total("vram").filter(|&bytes| bytes > 0) else {
        return unsupported("the driver does not give the size of this GPU's memory".into());
    };
    let found = gpu.memory()?.context("SMI does not give the size of the GPU's memory, though the driver does")?.total;
    // An integrated GPU also draws on the host's memory, the driver's GTT, and SMI may count that.
    let borrowed = if properties.integrated { read_total("gtt").unwrap_or(0) } else { 0 };
    ensure!(
        (expected..=expected.saturating_add(borrowed)).contains(&found),
        "SMI says that the GPU has {found} bytes, and the driver says {expected}"
    );

    let readings = [
        Some(format!("{}: {} MiB", smi.backend(), found >> 20)),
        gpu.temperature_celsius(Sensor::Edge)?.map(|celsius| format!("{celsius:.0} °C")),
        gpu.power_watts()?.map(|watts| format!("{watts:.0} W")),
        gpu.clock_mhz(Clock::Graphics)?.map(|mhz| format!("{mhz} MHz")),
    ];
    Ok(Outcome::Measured(Vec::from_iter(readings.into_iter().flatten()).join(", ")))
}
