//! Monitors AMD GPUs: memory, load, temperature, power, clocks, fan and processes.
//!
//! ```
//! use redroc::ErrorKind;
//! use redroc::smi::{Sensor, Smi};
//!
//! match Smi::new() {
//!     Ok(smi) => {
//!         for gpu in smi.gpus() {
//!             match gpu.temperature_celsius(Sensor::Edge)? {
//!                 Some(celsius) => println!("{} is at {celsius} °C", gpu.pci_address()),
//!                 None => println!("{} has no such sensor", gpu.pci_address()),
//!             }
//!         }
//!     }
//!     Err(error) if error.kind() == ErrorKind::Unavailable => println!("{error}"),
//!     Err(error) => return Err(error),
//! }
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! Each metric is read when it is asked for. It is `Ok(None)` if the card lacks it, and an error if
//! the card has it and reading fails. Nothing here changes a GPU's settings.
//!
//! The figures come from the kernel's driver, so an emulated GPU has none.

mod amd;
mod gpu;
mod ordinal;
mod rocm;
mod source;

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

pub use gpu::{Clock, Gpu, Memory, Process, Sensor};

use crate::{Error, ErrorKind, Result};

/// The library that reads the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// AMD SMI. Its structs change between releases, so only `libamd_smi.so.27` is used.
    AmdSmi,
    /// ROCm SMI, `librocm_smi64`, which AMD has deprecated.
    RocmSmi,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::AmdSmi => "AMD SMI",
            Self::RocmSmi => "ROCm SMI",
        })
    }
}

/// This machine's AMD GPUs, as one library sees them.
///
/// A library is started once and runs until the process exits, so an `Smi` and its GPUs stay valid
/// on every thread. A start that failed is tried again by the next call.
#[derive(Clone, Copy, Debug)]
pub struct Smi {
    backend: Backend,
    gpus: &'static [Gpu],
}

impl Smi {
    /// Starts AMD SMI, or ROCm SMI if that is missing, is an unknown release, or finds no GPU.
    ///
    /// Without a driver, a GPU or either library, the error is [`ErrorKind::Unavailable`].
    pub fn new() -> Result<Self> {
        check_driver(Backend::AmdSmi)?;
        Self::with_backend(Backend::AmdSmi).or_else(|first| {
            Self::with_backend(Backend::RocmSmi).map_err(|second| {
                Error::new(ErrorKind::Unavailable, format!("no library can monitor the GPUs.\n{first}\n{second}"))
            })
        })
    }

    /// Starts this library and no other. A process may use both.
    ///
    /// An unknown release of AMD SMI gives [`ErrorKind::Unsupported`]. So does a
    /// ROCm SMI from before ROCm 5.7.
    pub fn with_backend(backend: Backend) -> Result<Self> {
        static AMD: OnceLock<Vec<Gpu>> = OnceLock::new();
        static ROCM: OnceLock<Vec<Gpu>> = OnceLock::new();
        let (started, start): (_, fn() -> _) = match backend {
            Backend::AmdSmi => (&AMD, amd::start),
            Backend::RocmSmi => (&ROCM, rocm::start),
        };
        let _alone = source::lock();
        if let Some(gpus) = started.get() {
            return Ok(Self { backend, gpus });
        }
        check_driver(backend)?;
        let found = start().map_err(|error| error.while_(backend))?;
        Ok(Self { backend, gpus: started.get_or_init(|| Gpu::list(found)) })
    }

    /// The library in use.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Every GPU in the order of its PCI address, also those that HIP does not see. There is at
    /// least one.
    pub fn gpus(&self) -> &'static [Gpu] {
        self.gpus
    }

    /// The GPU that HIP knows by this number, as in [`HipContext::new`](crate::hip::HipContext::new).
    ///
    /// HIP's numbers follow `HIP_VISIBLE_DEVICES`, so they are not indices into [`gpus`](Self::gpus).
    pub fn gpu_of_ordinal(&self, ordinal: usize) -> Result<&'static Gpu> {
        let addresses = ordinal::hip_addresses()?;
        let unavailable = |text: String| Error::new(ErrorKind::Unavailable, text);
        let address = addresses.get(ordinal).ok_or_else(|| {
            unavailable(format!("there is no GPU {ordinal}: HIP sees {}, numbered from 0", addresses.len()))
        })?;
        let gpu = self.gpus.iter().find(|gpu| gpu.pci_address() == address).ok_or_else(|| {
            unavailable(format!("HIP's GPU {ordinal} is at {address}, where {} sees none", self.backend))
        })?;
        gpu.ordinal_among(&addresses).map(|_| gpu)
    }
}

/// Refuses a machine whose driver shows no AMD card. There the libraries print complaints of their
/// own, and ROCm SMI 6.1 hangs.
fn check_driver(backend: Backend) -> Result<()> {
    const CARDS: &str = "/sys/class/drm";
    // Windows and WSL have no such folder. ROCm SMI reads nothing else, but AMD SMI may.
    if backend == Backend::AmdSmi && (cfg!(windows) || Path::new("/dev/dxg").exists()) {
        return Ok(());
    }
    let is_amd_card = |entry: std::fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"card")
            && std::fs::read_to_string(entry.path().join("device/vendor")).is_ok_and(|id| id.trim() == "0x1002")
    };
    if std::fs::read_dir(CARDS).into_iter().flatten().flatten().any(is_amd_card) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Unavailable,
        format!(
            "there is no AMD GPU to monitor: {CARDS} lists none. Either the machine has none, or the amdgpu \
             driver is not loaded. An emulated GPU has no sensors"
        ),
    ))
}

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Smi, Gpu)>();
};
