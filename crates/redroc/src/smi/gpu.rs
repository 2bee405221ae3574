//! One GPU's metrics, in the same units from either of AMD's monitoring libraries, AMD SMI and ROCm SMI.
//!
//! Each method of [`Gpu`] takes the libraries' lock and asks the GPU's [`MetricSource`]. It then converts the units,
//! and turns the values that stand for "not measured" into `None`.

use std::fmt;

use super::ordinal;
use super::source::{self, FoundGpu, MetricSource};
use crate::{Error, ErrorKind, Result};

/// A place where a card measures its temperature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sensor {
    /// The edge of the chip.
    Edge,
    /// The hottest spot of the chip.
    Junction,
    /// The card's memory.
    Memory,
}

/// One of a card's clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The clock of the compute units.
    Graphics,
    /// The clock of the card's memory.
    Memory,
}

/// A GPU's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Memory {
    /// What all processes and the driver hold together.
    pub used: u64,
    /// The size of the memory.
    pub total: u64,
}

/// A process that computes on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Process {
    /// The process's id. Inside a container, this may be the id that the process has on the host.
    pub pid: u32,
    /// The bytes that the process holds of this GPU's memory, if the library can tell.
    pub memory: Option<u64>,
}

/// One GPU, from [`Smi`](super::Smi). A metric that the card lacks is `None`.
///
/// # Errors
///
/// Reading a metric that the card has can fail, which does not affect the other metrics. The error has the library's
/// status. Its kind is [`ErrorKind::Io`] if the user lacks permission or one of the driver's files cannot be read, and
/// [`ErrorKind::Unavailable`] if the library reports that the driver is not loaded.
pub struct Gpu {
    source: Box<dyn MetricSource>,
    pci_address: String,
    /// Whether another GPU has the same address, as the partitions of one card may.
    shares_address: bool,
}

/// The bits of a packed PCI address that are no part of the address. They hold a partition's number.
const PARTITION_BITS: u64 = 0xffff_0000;

/// Spells a PCI address, as the libraries pack it, in the usual form `domain:bus:device.function`.
fn format_pci_address(pci_id: u64) -> String {
    // Bits 32 to 63 are the domain, 8 to 15 the bus, 3 to 7 the device, and 0 to 2 the function.
    let domain = pci_id >> 32;
    let bus = (pci_id >> 8) & 0xff;
    let device = (pci_id >> 3) & 0x1f;
    let function = pci_id & 0x7;
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")
}

impl Gpu {
    /// The GPUs that a library has found, in the order of their PCI addresses.
    pub(super) fn sorted_by_address(mut found: Vec<FoundGpu>) -> Vec<Self> {
        for gpu in &mut found {
            gpu.pci_id &= !PARTITION_BITS;
        }
        found.sort_by_key(|gpu| gpu.pci_id);
        let all_ids: Vec<u64> = found.iter().map(|gpu| gpu.pci_id).collect();

        let mut gpus = Vec::with_capacity(found.len());
        for FoundGpu { pci_id, source } in found {
            let shares_address = all_ids.iter().filter(|&&id| id == pci_id).count() > 1;
            gpus.push(Self { source, pci_address: format_pci_address(pci_id), shares_address });
        }
        gpus
    }

    /// The GPU's PCI address, such as `0000:03:00.0`.
    pub fn pci_address(&self) -> &str {
        &self.pci_address
    }

    /// HIP's number for the GPU, or `None` if HIP does not see it. This starts HIP.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] if several GPUs share this one's PCI address, and so cannot be told apart. HIP's
    /// error if HIP cannot start.
    pub fn hip_ordinal(&self) -> Result<Option<usize>> {
        self.ordinal_among(&ordinal::hip_pci_addresses()?)
    }

    /// The index of this GPU's address among HIP's, if it is there. The address must be unique on both sides.
    pub(super) fn ordinal_among(&self, hip_addresses: &[String]) -> Result<Option<usize>> {
        let address = &self.pci_address;
        let Some(ordinal) = hip_addresses.iter().position(|other| other == address) else { return Ok(None) };

        let hip_has_another = hip_addresses[ordinal + 1..].contains(address);
        if self.shares_address || hip_has_another {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("several GPUs are at {address}, as on a partitioned card, so none can be matched to HIP's"),
            ));
        }
        Ok(Some(ordinal))
    }

    /// The product name: the card's own, or else the one in the system's `pci.ids`.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the name.
    pub fn name(&self) -> Result<Option<String>> {
        let Some(name) = self.read("name", |source| source.name())? else { return Ok(None) };
        let name = name.trim();
        // For a card that they cannot name, the libraries give nothing or a PCI id.
        let is_placeholder = name.is_empty() || name.starts_with("0x");
        Ok(if is_placeholder { None } else { Some(name.to_owned()) })
    }

    /// How much memory the GPU has, and how much is in use.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the total or the amount in use.
    pub fn memory(&self) -> Result<Option<Memory>> {
        self.read("memory", |source| {
            // The total comes first. For a card that has none, AMD SMI reports the amount in use as an error.
            let Some(total) = source.memory_total_bytes()? else { return Ok(None) };
            Ok(source.memory_used_bytes()?.map(|used| Memory { used, total }))
        })
    }

    /// The percentage of recent time for which the GPU was busy.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the load.
    pub fn load_percent(&self) -> Result<Option<u32>> {
        Ok(self.read("load", |source| source.load_percent())?.filter(is_percentage))
    }

    /// The percentage of recent time for which the GPU's memory controller was busy.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the controller's load.
    pub fn memory_load_percent(&self) -> Result<Option<u32>> {
        Ok(self.read("memory load", |source| source.memory_load_percent())?.filter(is_percentage))
    }

    /// A temperature in degrees Celsius. AMD SMI gives whole degrees.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the sensor.
    pub fn temperature_celsius(&self, sensor: Sensor) -> Result<Option<f64>> {
        self.read("temperature", |source| source.temperature_celsius(sensor))
    }

    /// The power that the GPU draws, in watts: at this moment, or as a recent average, whichever the card
    /// measures. AMD SMI gives whole watts.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the power.
    pub fn power_watts(&self) -> Result<Option<f64>> {
        self.read("power", |source| source.power_watts())
    }

    /// The power that the GPU is allowed to draw, in watts.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the limit.
    pub fn power_limit_watts(&self) -> Result<Option<f64>> {
        let microwatts = self.read("power limit", |source| source.power_limit_microwatts())?;
        // A limit of zero stands for no value.
        Ok(microwatts.filter(|&limit| limit != 0).map(|limit| limit as f64 / 1e6))
    }

    /// A clock's present frequency, in megahertz. It is also `None` while that clock is off.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the clock's levels.
    pub fn clock_mhz(&self, clock: Clock) -> Result<Option<u32>> {
        // A clock that is off has no current level, which both libraries' sources report as `None`.
        let hertz = self.read("clock", |source| source.clock_hertz(clock))?;
        Ok(hertz.and_then(|hertz| u32::try_from(hertz / 1_000_000).ok()))
    }

    /// The fan's speed, in revolutions per minute.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the speed.
    pub fn fan_rpm(&self) -> Result<Option<u32>> {
        let rpm = self.read("fan", |source| source.fan_rpm())?;
        Ok(rpm.and_then(|rpm| u32::try_from(rpm).ok()))
    }

    /// How hard the fan is driven, as a percentage of its maximum.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the fan's setting or its maximum.
    pub fn fan_percent(&self) -> Result<Option<u32>> {
        let readings = self.read("fan", |source| Ok((source.fan_drive()?, source.fan_full_drive()?)))?;
        let (Some(drive), Some(full_drive)) = readings else { return Ok(None) };

        // A maximum of zero gives NaN or an infinity, which is out of range too.
        let percent = (100.0 * drive as f64 / full_drive as f64).round();
        Ok((0.0..=100.0).contains(&percent).then_some(percent as u32))
    }

    /// The processes that have a compute queue or memory on the GPU, in the order of their ids.
    ///
    /// # Errors
    ///
    /// If the library [fails to read](Self#errors) the list.
    pub fn processes(&self) -> Result<Option<Vec<Process>>> {
        let Some(mut processes) = self.read("processes", |source| source.processes())? else { return Ok(None) };
        processes.sort_by_key(|process| process.pid);
        Ok(Some(processes))
    }

    /// Runs `read` under the libraries' lock. An error says which `metric` of which GPU was being read.
    fn read<T>(&self, metric: &str, read: impl FnOnce(&dyn MetricSource) -> Result<T>) -> Result<T> {
        let _libraries = source::lock_libraries();
        read(&*self.source)
            .map_err(|error| error.prefixed(format_args!("reading the {metric} of {}", self.pci_address)))
    }
}

/// Firmware sets all the bits of a figure that it does not measure, so a value above 100 means "not measured".
fn is_percentage(value: &u32) -> bool {
    *value <= 100
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("pci_address", &self.pci_address).finish_non_exhaustive()
    }
}
