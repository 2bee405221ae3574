//! Metrics from AMD SMI.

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

use super::source::{self, Found, NO_DRIVER, NO_PERMISSION, Reading, Source, current_level, optional, optional_or};
use super::{Clock, Process, Sensor};
use crate::hip::call::{Status, c_text};
use crate::{Error, ErrorKind, Result};

/// The release whose structs the bindings have.
const SONAME: &str = "libamd_smi.so.27";
const VRAM: amdsmi_memory_type_t = amdsmi_memory_type_t::AMDSMI_MEM_TYPE_VRAM;
/// Its answer when the driver gives a load above 100, or no clock levels.
const NO_FIGURE: amdsmi_status_t = amdsmi_status_t::AMDSMI_STATUS_UNEXPECTED_DATA;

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

/// Starts the library, if it is the known release.
pub(super) fn start() -> Result<Found> {
    let path = LIBRARY.find()?;
    let soname = soname(&path);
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
    source::keep(find_gpus(), || unsafe { call!(amd_smi::amdsmi_shut_down()) })
}

/// The name that a library gives itself. Its file's name may have no version, or the wrong one.
fn soname(path: &Path) -> Option<String> {
    let file = object::ReadCache::new(File::open(path).ok()?);
    let table = ElfFile64::<object::Endianness, _>::parse(&file).ok()?.elf_dynamic_table().ok()?;
    let entry = table.iter().find(|entry| entry.tag == object::elf::DT_SONAME)?;
    Some(String::from_utf8_lossy(table.string(entry).ok()?).into_owned())
}

fn find_gpus() -> Result<Found> {
    let mut found = Found::new();
    // SAFETY: `handles` passes a count, and null or a buffer of that length.
    for socket in handles(|count, sockets| unsafe { call!(amd_smi::amdsmi_get_socket_handles(count, sockets)) })? {
        // SAFETY: as above, and the socket is the library's.
        let list = |count, list| unsafe { call!(amd_smi::amdsmi_get_processor_handles(socket, count, list)) };
        for processor in handles(list)? {
            // SAFETY: the processor is the library's.
            let kind = unsafe { get!(|kind| amd_smi::amdsmi_get_processor_type(processor, kind)) }?;
            // Other code may have started the library for CPUs and network cards too.
            if kind == amdsmi_processor_type_t::AMDSMI_PROCESSOR_TYPE_AMD_GPU {
                // SAFETY: as above.
                let address = unsafe { get!(|id| amd_smi::amdsmi_get_gpu_bdf_id(processor, id)) }?;
                found.push((address, Box::new(Processor(processor))));
            }
        }
    }
    Ok(found)
}

/// Asks how many handles there are, and then for them.
fn handles(fill: impl Fn(*mut u32, *mut *mut c_void) -> Result<()>) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    fill(&raw mut count, std::ptr::null_mut())?;
    let mut handles = vec![std::ptr::null_mut(); count as usize];
    if count > 0 {
        fill(&raw mut count, handles.as_mut_ptr())?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}

/// A GPU's handle. It is valid for good, since the library is not stopped once it has found one.
struct Processor(*mut c_void);

// SAFETY: a handle belongs to no thread, and is used only under `source::lock`.
unsafe impl Send for Processor {}
// SAFETY: as above.
unsafe impl Sync for Processor {}

impl Source for Processor {
    fn name(&self) -> Reading<String> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let board = unsafe { get!(|board| amd_smi::amdsmi_get_gpu_board_info(self.0, board)) };
        optional(board.map(|board| c_text(&board.product_name)))
    }

    fn memory_total(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|bytes| amd_smi::amdsmi_get_gpu_memory_total(self.0, VRAM, bytes)) })
    }

    fn memory_used(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|bytes| amd_smi::amdsmi_get_gpu_memory_usage(self.0, VRAM, bytes)) })
    }

    fn load(&self) -> Reading<u32> {
        // SAFETY: the handle is valid.
        optional_or(unsafe { get!(|percent| amd_smi::amdsmi_get_gpu_busy_percent(self.0, percent)) }, NO_FIGURE.0)
    }

    fn memory_load(&self) -> Reading<u32> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let activity = unsafe { get!(|activity| amd_smi::amdsmi_get_gpu_activity(self.0, activity)) };
        optional(activity.map(|activity| activity.umc_activity))
    }

    fn celsius(&self, sensor: Sensor) -> Reading<f64> {
        let sensor = match sensor {
            Sensor::Edge => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_EDGE,
            Sensor::Junction => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_JUNCTION,
            Sensor::Memory => amdsmi_temperature_type_t::AMDSMI_TEMPERATURE_TYPE_VRAM,
        };
        let now = amdsmi_temperature_metric_t::AMDSMI_TEMP_CURRENT;
        // SAFETY: the handle is valid.
        let degrees = unsafe { get!(|degrees| amd_smi::amdsmi_get_temp_metric(self.0, sensor, now, degrees)) };
        optional(degrees.map(|degrees| degrees as f64))
    }

    fn watts(&self) -> Reading<f64> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let power = optional(unsafe { get!(|power| amd_smi::amdsmi_get_power_info(self.0, power)) })?;
        // Without a sensor the call succeeds, and gives all ones in 16 bits or more.
        Ok(power.map(|power| power.socket_power).filter(|&watts| watts < 0xffff).map(|watts| watts as f64))
    }

    fn limit_microwatts(&self) -> Reading<u64> {
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let limits = unsafe { get!(|limits| amd_smi::amdsmi_get_power_cap_info(self.0, 0, limits)) };
        Ok(optional(limits)?.map(|limits| limits.power_cap).filter(|&limit| limit != u64::MAX))
    }

    fn hertz(&self, clock: Clock) -> Reading<u64> {
        let clock = match clock {
            Clock::Graphics => amdsmi_clk_type_t::AMDSMI_CLK_TYPE_SYS,
            Clock::Memory => amdsmi_clk_type_t::AMDSMI_CLK_TYPE_MEM,
        };
        // SAFETY: the handle is valid, and the result has the layout of this soname.
        let levels = unsafe { get!(|levels| amd_smi::amdsmi_get_clk_freq(self.0, clock, levels)) };
        let levels = optional_or(levels, NO_FIGURE.0)?;
        Ok(levels.and_then(|levels| current_level(&levels.frequency, levels.num_supported, levels.current)))
    }

    fn fan_rpm(&self) -> Reading<i64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|rpm| amd_smi::amdsmi_get_gpu_fan_rpms(self.0, 0, rpm)) })
    }

    fn fan_drive(&self) -> Reading<i64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|drive| amd_smi::amdsmi_get_gpu_fan_speed(self.0, 0, drive)) })
    }

    fn fan_full_drive(&self) -> Reading<u64> {
        // SAFETY: the handle is valid.
        optional(unsafe { get!(|drive| amd_smi::amdsmi_get_gpu_fan_speed_max(self.0, 0, drive)) })
    }

    fn processes(&self) -> Reading<Vec<Process>> {
        let list = source::list(amdsmi_status_t::AMDSMI_STATUS_OUT_OF_RESOURCES.0, |list, length| {
            // SAFETY: the handle is valid, and `list` has `length` items with the layout of this soname.
            uncached(|| unsafe { call!(amd_smi::amdsmi_get_gpu_process_list(self.0, length, list)) })
        });
        optional(list.map(|list| list.iter().map(|item| Process { pid: item.pid, memory: Some(item.mem) }).collect()))
    }
}

/// Lists processes once the library's cache of the last list has lapsed. That cache is keyed by
/// process alone, so it would give one GPU the memory that a process holds on another.
fn uncached<T>(list: impl FnOnce() -> T) -> T {
    const LIFETIME: Duration = Duration::from_millis(2);
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    std::thread::sleep(last.map_or(Duration::ZERO, |last| LIFETIME.saturating_sub(last.elapsed())));
    let listed = list();
    *last = Some(Instant::now());
    listed
}
