//! One GPU's metrics, in the same units from either library.

use std::fmt;

use super::ordinal;
use super::source::{self, Source};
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
    /// All of it.
    pub total: u64,
}

/// A process that computes on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Process {
    /// Its id. Inside a container, this may be the id that it has on the host.
    pub pid: u32,
    /// The bytes that it holds of this GPU's memory, if the library can tell.
    pub memory: Option<u64>,
}

/// One GPU, from [`Smi`](super::Smi). A metric that the card lacks is `None`.
pub struct Gpu {
    source: Box<dyn Source>,
    pci_address: String,
    /// Whether another GPU has the same address, as the partitions of one card may.
    shares_address: bool,
}

impl Gpu {
    /// Orders a library's GPUs, each of which comes with its packed PCI address.
    pub(super) fn list(found: Vec<(u64, Box<dyn Source>)>) -> Vec<Self> {
        // Bits 16 to 31 are no part of the address. They hold a partition's number.
        let mut found: Vec<_> = found.into_iter().map(|(id, source)| (id & !0xffff_0000, source)).collect();
        found.sort_by_key(|(id, _)| *id);
        let ids: Vec<u64> = found.iter().map(|(id, _)| *id).collect();
        let gpu = |(id, source): (u64, _)| Self {
            source,
            pci_address: format!("{:04x}:{:02x}:{:02x}.{}", id >> 32, (id >> 8) & 0xff, (id >> 3) & 0x1f, id & 7),
            shares_address: ids.iter().filter(|&&other| other == id).count() > 1,
        };
        found.into_iter().map(gpu).collect()
    }

    /// Its PCI address, such as `0000:03:00.0`.
    pub fn pci_address(&self) -> &str {
        &self.pci_address
    }

    /// HIP's number for it, or `None` if HIP does not see it. This starts HIP.
    ///
    /// GPUs that share one PCI address cannot be told apart, and give [`ErrorKind::Unsupported`].
    pub fn hip_ordinal(&self) -> Result<Option<usize>> {
        self.ordinal_among(&ordinal::hip_addresses()?)
    }

    pub(super) fn ordinal_among(&self, hip_addresses: &[String]) -> Result<Option<usize>> {
        let mut matching = (0..hip_addresses.len()).filter(|&ordinal| hip_addresses[ordinal] == self.pci_address);
        let first = matching.next();
        if first.is_some() && (self.shares_address || matching.next().is_some()) {
            let address = &self.pci_address;
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("several GPUs are at {address}, as on a partitioned card, so none can be matched to HIP's"),
            ));
        }
        Ok(first)
    }

    /// The product name: the card's own, or else the one in the system's `pci.ids`.
    pub fn name(&self) -> Result<Option<String>> {
        let name = self.read("name", |source| source.name())?;
        // For a card that they cannot name, the libraries give nothing or a PCI id.
        Ok(name.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty() && !name.starts_with("0x")))
    }

    /// How much memory it has, and how much is in use.
    pub fn memory(&self) -> Result<Option<Memory>> {
        self.read("memory", |source| {
            // Where there is no total, AMD SMI answers the second question with an error.
            let Some(total) = source.memory_total()? else { return Ok(None) };
            Ok(source.memory_used()?.map(|used| Memory { used, total }))
        })
    }

    /// The percentage of recent time for which it was busy.
    pub fn load_percent(&self) -> Result<Option<u32>> {
        Ok(self.read("load", |source| source.load())?.filter(is_percentage))
    }

    /// The percentage of recent time for which its memory controller was busy.
    pub fn memory_load_percent(&self) -> Result<Option<u32>> {
        Ok(self.read("memory load", |source| source.memory_load())?.filter(is_percentage))
    }

    /// A temperature in degrees Celsius. AMD SMI gives whole degrees.
    pub fn temperature_celsius(&self, sensor: Sensor) -> Result<Option<f64>> {
        self.read("temperature", |source| source.celsius(sensor))
    }

    /// The power that it draws, in watts: at this moment, or as a recent average, whichever the card
    /// measures. AMD SMI gives whole watts.
    pub fn power_watts(&self) -> Result<Option<f64>> {
        self.read("power", |source| source.watts())
    }

    /// The power that it is allowed to draw, in watts.
    pub fn power_limit_watts(&self) -> Result<Option<f64>> {
        let microwatts = self.read("power limit", |source| source.limit_microwatts())?;
        Ok(microwatts.filter(|&limit| limit != 0).map(|limit| limit as f64 / 1e6))
    }

    /// A clock's present frequency, in megahertz. It is also `None` while that clock is off.
    pub fn clock_mhz(&self, clock: Clock) -> Result<Option<u32>> {
        let hertz = self.read("clock", |source| source.hertz(clock))?;
        Ok(hertz.and_then(|hertz| u32::try_from(hertz / 1_000_000).ok()))
    }

    /// The fan's speed, in revolutions per minute.
    pub fn fan_rpm(&self) -> Result<Option<u32>> {
        Ok(self.read("fan", |source| source.fan_rpm())?.and_then(|rpm| rpm.try_into().ok()))
    }

    /// How hard the fan is driven, as a percentage of its maximum.
    pub fn fan_percent(&self) -> Result<Option<u32>> {
        let drive = self.read("fan", |source| Ok(source.fan_drive()?.zip(source.fan_full_drive()?)))?;
        let percent = drive.map(|(drive, full)| (100.0 * drive as f64 / full as f64).round());
        Ok(percent.filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| percent as u32))
    }

    /// The processes that have a compute queue or memory on it, in the order of their ids.
    pub fn processes(&self) -> Result<Option<Vec<Process>>> {
        let mut processes = self.read("processes", |source| source.processes())?;
        processes.iter_mut().for_each(|processes| processes.sort_by_key(|process| process.pid));
        Ok(processes)
    }

    fn read<T>(&self, metric: &str, read: impl FnOnce(&dyn Source) -> Result<T>) -> Result<T> {
        let _alone = source::lock();
        read(&*self.source).map_err(|error| error.while_(format_args!("reading the {metric} of {}", self.pci_address)))
    }
}

/// Firmware marks a figure that it does not measure with all ones.
fn is_percentage(value: &u32) -> bool {
    *value <= 100
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("pci_address", &self.pci_address).finish_non_exhaustive()
    }
}
