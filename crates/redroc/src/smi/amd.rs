//! Reads GPUs' metrics from AMD SMI (System Management Interface), the preferred one of AMD's two monitoring libraries.
//!
//! The library's structs change between releases, so [`start`] reads the soname from the file, and loads only the
//! release that the bindings were made from. It then lists the GPUs, each as a [`Processor`] that implements
//! [`MetricSource`] with one call for each metric.

use std::ffi::c_void;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use object::read::elf::ElfFile64;
use parking_lot::Mutex;
use redroc_sys::amd_smi::{
    LIBRARY, amdsmi_clk_type_t, amdsmi_init_flags_t, amdsmi_memory_type_t, amdsmi_processor_type_t, amdsmi_status_t,
    amdsmi_temperature_metric_t, amdsmi_temperature_type_t,
};

use super::source::{self, FoundGpu, MetricSource, NO_DRIVER, NO_PERMISSION, Reading};
use super::source::{current_frequency, optional, optional_or_status};
use super::{Clock, Process, Sensor};
use crate::hip::call::{Status, c_text};
use crate::{Error, ErrorKind, Result};

/// The release whose structs the bindings have.
const SONAME: &str = "libamd_smi.so.27";
const VRAM: amdsmi_memory_type_t = amdsmi_memory_type_t::AMDSMI_MEM_TYPE_VRAM;
/// The library's status when the driver gives a load above 100, or no clock levels.
const NO_VALUE: amdsmi_status_t = amdsmi_status_t::AMDSMI_STATUS_UNEXPECTED_DATA;
/// The index of the fan or of the power sensor to read, among a card's own.
const FIRST_SENSOR: u32 = 0;

impl Status for amdsmi_status_t {
    fn is_success(self) -> bool {
        self == Self::AMDSMI_STATUS_SUCCESS
    }

    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::AMDSMI_STATUS_NOT_SUPPORTED
            | Self::AMDSMI_STATUS_NOT_YET_IMPLEMENTED
            | Self::AMDSMI_STATUS_NO_DATA => (ErrorKind::Unsupported, ""),
            Self::AMDSMI_STATUS_DRIVER_NOT_LOADED | Self::AMDSMI_STATUS_INIT_ERROR => {
                (ErrorKind::Unavailable, NO_DRIVER)
            }
            Self::AMDSMI_STATUS_NO_PERM => (ErrorKind::Io, NO_PERMISSION),
            Self::AMDSMI_STATUS_FILE_ERROR | Self::AMDSMI_STATUS_IO => (ErrorKind::Io, ""),
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}

/// Starts the library, if it is the known release, and lists its GPUs.
pub(super) fn start() -> Result<Vec<FoundGpu>> {
    let path = LIBRARY.find()?;
    let soname = read_soname(&path);
    if soname.as_deref() != Some(SONAME) {
        let path = path.display();
        let found = soname.as_deref().unwrap_or("of no known release");
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("{path} is {found}, and only the struct layouts of {SONAME} are known"),
        ));
    }

    // SAFETY: the only argument is a flag.
    unsafe { call!(amd_smi::amdsmi_init(amdsmi_init_flags_t::AMDSMI_INIT_AMD_GPUS.0 as u64)) }?;
    // SAFETY: this undoes the start above, and no handle from it is kept.
    source::gpus_or_shut_down(find_gpus(), || unsafe { call!(amd_smi::amdsmi_shut_down()) })
}

/// The name that a library gives itself in its ELF file. The file's own name may have no version, or the wrong one.
fn read_soname(path: &Path) -> Option<String> {
    let file = object::ReadCache::new(File::open(path).ok()?);
    let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
    let table = elf.elf_dynamic_table().ok()?;
    let entry = table.iter().find(|entry| entry.tag == object::elf::DT_SONAME)?;
    Some(String::from_utf8_lossy(table.string(entry).ok()?).into_owned())
}

/// Lists the GPUs. The library groups its devices, which it calls processors, by socket.
fn find_gpus() -> Result<Vec<FoundGpu>> {
    let mut found = Vec::new();
    // SAFETY: `list_handles` passes a count, and null or a buffer of that length.
    let sockets = list_handles(|count, sockets| unsafe { call!(amd_smi::amdsmi_get_socket_handles(count, sockets)) })?;
    for socket in sockets {
        // SAFETY: as above, and the socket is the library's.
        let processors = list_handles(|count, processors| unsafe {
            call!(amd_smi::amdsmi_get_processor_handles(socket, count, processors))
        })?;

        for handle in processors {
            // `get!` checks the status, and returns what the call writes through `kind`.
            // SAFETY: the handle is the library's.
            let kind = unsafe { get!(|kind| amd_smi::amdsmi_get_processor_type(handle, kind)) }?;
            // Other code may have started the library for CPUs and network cards too.
            if kind == amdsmi_processor_type_t::AMDSMI_PROCESSOR_TYPE_AMD_GPU {
                // BDF is bus, device and function: the PCI address, packed into one integer.
                // SAFETY: as above.
                let pci_id = unsafe { get!(|id| amd_smi::amdsmi_get_gpu_bdf_id(handle, id)) }?;
                found.push(FoundGpu { pci_id, source: Box::new(Processor { handle }) });
            }
        }
    }
    Ok(found)
}

/// Calls `fill` with a null buffer to learn how many handles there are, and then again to get them.
fn list_handles(fill: impl Fn(*mut u32, *mut *mut c_void) -> Result<()>) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    fill(&raw mut count, std::ptr::null_mut())?;

    let mut handles = vec![std::ptr::null_mut(); count as usize];
    if count > 0 {
        fill(&raw mut count, handles.as_mut_ptr())?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}

/// A GPU in AMD SMI.
struct Processor {
    /// Valid until the process exits, since the library is never shut down once it has found a GPU.
    handle: *mut c_void,
}

// SAFETY: a handle belongs to no thread, and is used only under `source::lock_libraries`.
unsafe impl Send for Processor {}
// SAFETY: as above.
unsafe impl Sync for Processor {}

/// A `Reading` is `Ok(None)` if the card lacks the metric. `optional` turns an `Unsupported` error into that, and
/// `optional_or_status` does the same for one more status.
impl MetricSource for Processor {
    fn name(&self) -> Reading<String> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let board = unsafe { get!(|board| amd_smi::amdsmi_get_gpu_board_info(self.handle, board)) };
        optional(board.map(|board| c_text(&board.product_name)))
    }

    fn memory_total_bytes(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|bytes| amd_smi::amdsmi_get_gpu_memory_total(self.handle, VRAM, bytes)) })
    }

    fn memory_used_bytes(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|bytes| amd_smi::amdsmi_get_gpu_memory_usage(self.handle, VRAM, bytes)) })
    }

    fn load_percent(&self) -> Reading<u32> {
        // SAFETY: the handle is valid.
        let percent = unsafe { get!(|percent| amd_smi::amdsmi_get_gpu_busy_percent(self.handle, percent)) };
        optional_or_status(percent, NO_VALUE.0)
    }

    fn memory_load_percent(&self) -> Reading<u32> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let activity = unsafe { get!(|activity| amd_smi::amdsmi_get_gpu_activity(self.handle, activity)) };
        // The UMC is the unified memory controller.
        optional(activity.map(|activity| activity.umc_activity))
    }

    fn temperature_celsius(&self, sensor: Sensor) -> Reading<f64> {
        let sensor = match sensor {
            Sensor::Edge => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_EDGE,
            Sensor::Junction => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_JUNCTION,
            Sensor::Memory => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_VRAM,
        };
        let metric = amdsmi_temperature_metric_t::AMDSMI_TEMP_CURRENT;
        // SAFETY: the handle is valid.
        let degrees = unsafe { get!(|degrees| amd_smi::amdsmi_get_temp_metric(self.handle, sensor, metric, degrees)) };
        optional(degrees.map(|degrees| degrees as f64))
    }

    fn power_watts(&self) -> Reading<f64> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let power = optional(unsafe { get!(|power| amd_smi::amdsmi_get_power_info(self.handle, power)) })?;
        // Without a sensor the call still succeeds, and sets all of the lowest 16 bits or more.
        let watts = power.map(|power| power.socket_power).filter(|&watts| watts < u16::MAX.into());
        Ok(watts.map(|watts| watts as f64))
    }

    fn power_limit_microwatts(&self) -> Reading<u64> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let limits = unsafe { get!(|limits| amd_smi::amdsmi_get_power_cap_info(self.handle, FIRST_SENSOR, limits)) };
        // A limit with all bits set stands for no value.
        Ok(optional(limits)?.map(|limits| limits.power_cap).filter(|&limit| limit != u64::MAX))
    }

    fn clock_hertz(&self, clock: Clock) -> Reading<u64> {
        let clock = match clock {
            Clock::Graphics => amdsmi_clk_type_t::AMDSMI_CLK_TYPE_SYS,
            Clock::Memory => amdsmi_clk_type_t::AMDSMI_CLK_TYPE_MEM,
        };
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let levels = unsafe { get!(|levels| amd_smi::amdsmi_get_clk_freq(self.handle, clock, levels)) };
        // A clock's levels are the frequencies at which it can run, and `current` is the index of the present one.
        let levels = optional_or_status(levels, NO_VALUE.0)?;
        Ok(levels.and_then(|levels| current_frequency(&levels.frequency, levels.num_supported, levels.current)))
    }

    fn fan_rpm(&self) -> Reading<i64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|rpm| amd_smi::amdsmi_get_gpu_fan_rpms(self.handle, FIRST_SENSOR, rpm)) })
    }

    fn fan_drive(&self) -> Reading<i64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|drive| amd_smi::amdsmi_get_gpu_fan_speed(self.handle, FIRST_SENSOR, drive)) })
    }

    fn fan_full_drive(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|drive| amd_smi::amdsmi_get_gpu_fan_speed_max(self.handle, FIRST_SENSOR, drive)) })
    }

    fn processes(&self) -> Reading<Vec<Process>> {
        let too_short = amdsmi_status_t::AMDSMI_STATUS_OUT_OF_RESOURCES;
        // `read_list` calls the closure with ever larger buffers, for as long as it fails with `too_short`.
        let infos = source::read_list(too_short.0, |infos, length| {
            // SAFETY: the handle is valid, and `infos` has `length` items with the layout of this soname.
            after_process_cache_expires(|| unsafe {
                call!(amd_smi::amdsmi_get_gpu_process_list(self.handle, length, infos))
            })
        });
        let Some(infos) = optional(infos)? else { return Ok(None) };
        Ok(Some(infos.iter().map(|info| Process { pid: info.pid, memory: Some(info.mem) }).collect()))
    }
}

/// Runs `list_processes`, after sleeping until the library's cache from the previous listing has expired.
///
/// That cache is keyed by process alone, so it would report for one GPU the memory that a process holds on another. The
/// wait of 2 ms must outlast the cache's lifetime, which the library takes from `AMDSMI_PROCESS_INFO_CACHE_MS`, so
/// users must not raise that variable.
fn after_process_cache_expires<T>(list_processes: impl FnOnce() -> T) -> T {
    const CACHE_LIFETIME: Duration = Duration::from_millis(2);
    static LAST_LISTING: Mutex<Option<Instant>> = Mutex::new(None);

    let mut last_listing = LAST_LISTING.lock();
    if let Some(time) = *last_listing {
        std::thread::sleep(CACHE_LIFETIME.saturating_sub(time.elapsed()));
    }
    let listed = list_processes();
    *last_listing = Some(Instant::now());
    listed
}
