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
//! [`Smi`] starts one of AMD's two monitoring libraries, and lists a [`Gpu`] for each GPU that the library finds. A
//! `Gpu` gives the same metrics, in the same units, from either library.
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

use self::source::FoundGpu;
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
    /// Starts AMD SMI, or ROCm SMI if AMD SMI is missing, is an unknown release, or finds no GPU.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unavailable`] if there is no amdgpu driver or no AMD GPU, or neither library starts.
    pub fn new() -> Result<Self> {
        check_driver(Backend::AmdSmi)?;
        let amd_error = match Self::with_backend(Backend::AmdSmi) {
            Ok(smi) => return Ok(smi),
            Err(error) => error,
        };
        Self::with_backend(Backend::RocmSmi).map_err(|rocm_error| {
            Error::new(ErrorKind::Unavailable, format!("no library can monitor the GPUs.\n{amd_error}\n{rocm_error}"))
        })
    }

    /// Starts this library and no other. A process may use both.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unavailable`] if there is no amdgpu driver, or the library is missing or finds no GPU.
    /// - [`ErrorKind::Unsupported`] for an unknown release of AMD SMI, or a ROCm SMI from before ROCm 5.7.
    /// - The library's own error if it fails to start.
    pub fn with_backend(backend: Backend) -> Result<Self> {
        // Each is set once its library has started.
        static AMD_SMI_GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
        static ROCM_SMI_GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
        let known_gpus = match backend {
            Backend::AmdSmi => &AMD_SMI_GPUS,
            Backend::RocmSmi => &ROCM_SMI_GPUS,
        };

        let _libraries = source::lock_libraries();
        if let Some(gpus) = known_gpus.get() {
            return Ok(Self { backend, gpus });
        }

        check_driver(backend)?;
        let found = start_library(backend).map_err(|error| error.prefixed(backend))?;
        Ok(Self { backend, gpus: known_gpus.get_or_init(|| Gpu::sorted_by_address(found)) })
    }

    /// The library in use.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Every GPU in the order of its PCI address, including any that HIP does not see. There is at
    /// least one.
    pub fn gpus(&self) -> &'static [Gpu] {
        self.gpus
    }

    /// The GPU that HIP knows by this number, as in [`HipContext::new`](crate::hip::HipContext::new).
    ///
    /// HIP's numbers follow `HIP_VISIBLE_DEVICES`, so they are not indices into [`gpus`](Self::gpus).
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unavailable`] if HIP has no such GPU, or the library sees none at its PCI address.
    /// - [`ErrorKind::Unsupported`] if several GPUs share that address, as on a partitioned card.
    /// - HIP's error if HIP cannot start.
    pub fn gpu_of_ordinal(&self, ordinal: usize) -> Result<&'static Gpu> {
        let hip_addresses = ordinal::hip_pci_addresses()?;
        let Some(address) = hip_addresses.get(ordinal) else {
            let message = format!("there is no GPU {ordinal}: HIP sees {}, numbered from 0", hip_addresses.len());
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        let Some(gpu) = self.gpus.iter().find(|gpu| gpu.pci_address() == address) else {
            let message = format!("HIP's GPU {ordinal} is at {address}, where {} sees none", self.backend);
            return Err(Error::new(ErrorKind::Unavailable, message));
        };

        // Matching in the other direction fails if the address is ambiguous.
        gpu.ordinal_among(&hip_addresses)?;
        Ok(gpu)
    }
}

fn start_library(backend: Backend) -> Result<Vec<FoundGpu>> {
    match backend {
        Backend::AmdSmi => amd::start(),
        Backend::RocmSmi => rocm::start(),
    }
}

/// Refuses a machine whose driver shows no AMD card, before a library is started. On such a machine the libraries print
/// complaints of their own, and ROCm SMI 6.1 hangs.
fn check_driver(backend: Backend) -> Result<()> {
    const CARDS: &str = "/sys/class/drm";

    // Windows and WSL, which has `/dev/dxg`, have no such folder. ROCm SMI reads nothing else, but AMD SMI may.
    if backend == Backend::AmdSmi && (cfg!(windows) || Path::new("/dev/dxg").exists()) {
        return Ok(());
    }
    if let Ok(entries) = std::fs::read_dir(CARDS)
        && entries.flatten().any(|entry| is_amd_card(&entry))
    {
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

/// Whether an entry of the driver's folder of display devices is a card with AMD's PCI vendor id.
fn is_amd_card(entry: &std::fs::DirEntry) -> bool {
    const AMD_VENDOR_ID: &str = "0x1002";
    if !entry.file_name().as_encoded_bytes().starts_with(b"card") {
        return false;
    }
    std::fs::read_to_string(entry.path().join("device/vendor")).is_ok_and(|id| id.trim() == AMD_VENDOR_ID)
}

// These types must stay `Send` and `Sync`, although they hold raw handles.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Smi, Gpu)>();
};
