//! Metrics from ROCm SMI.

use std::ffi::c_char;

use redroc_sys::rocm_smi::{
    LIBRARY, RSMI_POWER_TYPE, rsmi_clk_type_t, rsmi_frequencies_t, rsmi_memory_type_t, rsmi_process_info_t,
    rsmi_status_t, rsmi_temperature_metric_t, rsmi_temperature_type_t,
};

use super::source::{self, Found, NO_DRIVER, NO_PERMISSION, Reading, Source, current_level, optional, optional_or};
use super::{Clock, Process, Sensor};
use crate::hip::call::{Status, c_text};
use crate::{Error, ErrorKind, Result};

const VRAM: rsmi_memory_type_t = rsmi_memory_type_t::RSMI_MEM_TYPE_VRAM;
const TOO_SHORT: rsmi_status_t = rsmi_status_t::RSMI_STATUS_INSUFFICIENT_SIZE;
/// Its answer when the driver gives a load above 100, or marks no clock level as current.
const NO_FIGURE: rsmi_status_t = rsmi_status_t::RSMI_STATUS_UNEXPECTED_DATA;

impl Status for rsmi_status_t {
    fn is_success(self) -> bool {
        self == Self::RSMI_STATUS_SUCCESS
    }

    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::RSMI_STATUS_NOT_SUPPORTED | Self::RSMI_STATUS_NOT_YET_IMPLEMENTED | Self::RSMI_STATUS_NO_DATA => {
                (ErrorKind::Unsupported, "")
            }
            Self::RSMI_STATUS_INIT_ERROR => (ErrorKind::Unavailable, NO_DRIVER),
            Self::RSMI_STATUS_PERMISSION => (ErrorKind::Io, NO_PERMISSION),
            Self::RSMI_STATUS_FILE_ERROR => (ErrorKind::Io, ""),
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}

/// Starts the library, if it is from ROCm 5.7 or later.
pub(super) fn start() -> Result<Found> {
    let path = LIBRARY.load()?.display();
    // This function came with 5.7. Release 5.2 aborts the process on a card without sensors.
    if !LIBRARY.exports("rsmi_compute_process_info_by_device_get") {
        return Err(Error::new(ErrorKind::Unsupported, format!("{path} is too old; ROCm 5.7 or later is needed")));
    }
    // SAFETY: the only argument is a set of flags.
    unsafe { call!(rocm_smi::rsmi_init(0)) }?;
    // SAFETY: this undoes the start above, and no index from it is kept.
    source::keep(find_gpus(), || unsafe { call!(rocm_smi::rsmi_shut_down()) })
}

fn find_gpus() -> Result<Found> {
    // SAFETY: the only argument is the result's place.
    let count = unsafe { get!(|count| rocm_smi::rsmi_num_monitor_devices(count)) }?;
    let gpu = |index| {
        // SAFETY: the index is below the count.
        let address = unsafe { get!(|id| rocm_smi::rsmi_dev_pci_id_get(index, id)) }?;
        Ok((address, Box::new(Index(index)) as _))
    };
    (0..count).map(gpu).collect()
}

/// Whether the library is from before ROCm 6. Its soname does not tell: Debian's was 1 on both sides.
fn is_rocm_5() -> bool {
    !LIBRARY.exports("rsmi_dev_power_get")
}

/// `rsmi_frequencies_t` before ROCm 6 put a flag in front, with room to spare for the newer one.
#[repr(C)]
struct Rocm5Levels {
    count: u32,
    current: u32,
    hertz: [u64; 34],
}

const _: () = assert!(size_of::<Rocm5Levels>() >= size_of::<rsmi_frequencies_t>());

/// A GPU's index. It is valid for good, since the library is not stopped once it has found one.
struct Index(u32);

impl Index {
    fn level(&self, clock: rsmi_clk_type_t) -> Reading<u64> {
        if is_rocm_5() {
            let mut levels = Rocm5Levels { count: 0, current: 0, hertz: [0; 34] };
            // SAFETY: the index is valid, and the result has this release's layout.
            unsafe { call!(rocm_smi::rsmi_dev_gpu_clk_freq_get(self.0, clock, (&raw mut levels).cast())) }?;
            Ok(current_level(&levels.hertz, levels.count, levels.current))
        } else {
            // SAFETY: as above.
            let levels = unsafe { get!(|levels| rocm_smi::rsmi_dev_gpu_clk_freq_get(self.0, clock, levels)) }?;
            Ok(current_level(&levels.frequency, levels.num_supported, levels.current))
        }
    }

    /// A process's share of this GPU, if it has one. It may exit between any two calls, so a call
    /// that fails only leaves its fact unknown.
    fn process(&self, pid: u32) -> Option<Process> {
        let mut usage = rsmi_process_info_t::default();
        // SAFETY: the index is valid, and the result has had one layout in every release.
        let read = unsafe { call!(rocm_smi::rsmi_compute_process_info_by_device_get(pid, self.0, &raw mut usage)) };
        // Release 6.1 reads the memory and then fails, if the driver has no counter for the copy engines.
        let memory = (read.is_ok() || usage.vram_usage > 0).then_some(usage.vram_usage);
        let has_queue = || {
            let gpus = source::list(TOO_SHORT.0, |gpus, length| {
                // SAFETY: `gpus` has `length` items.
                unsafe { call!(rocm_smi::rsmi_compute_process_gpus_get(pid, gpus, length)) }
            });
            gpus.is_ok_and(|gpus| gpus.contains(&self.0))
        };
        (usage.vram_usage > 0 || has_queue()).then_some(Process { pid, memory })
    }
}

impl Source for Index {
    fn name(&self) -> Reading<String> {
        let mut name = [0 as c_char; 1024];
        // SAFETY: the index is valid, and the buffer has the length given.
        let read = unsafe { call!(rocm_smi::rsmi_dev_name_get(self.0, name.as_mut_ptr(), name.len())) };
        optional(read.map(|()| c_text(&name)))
    }

    fn memory_total(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|bytes| rocm_smi::rsmi_dev_memory_total_get(self.0, VRAM, bytes)) })
    }

    fn memory_used(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|bytes| rocm_smi::rsmi_dev_memory_usage_get(self.0, VRAM, bytes)) })
    }

    fn load(&self) -> Reading<u32> {
        // SAFETY: the index is valid.
        optional_or(unsafe { get!(|percent| rocm_smi::rsmi_dev_busy_percent_get(self.0, percent)) }, NO_FIGURE.0)
    }

    fn memory_load(&self) -> Reading<u32> {
        // SAFETY: the index is valid.
        optional_or(unsafe { get!(|percent| rocm_smi::rsmi_dev_memory_busy_percent_get(self.0, percent)) }, NO_FIGURE.0)
    }

    fn celsius(&self, sensor: Sensor) -> Reading<f64> {
        let sensor = match sensor {
            Sensor::Edge => rsmi_temperature_type_t::RSMI_TEMP_TYPE_EDGE,
            Sensor::Junction => rsmi_temperature_type_t::RSMI_TEMP_TYPE_JUNCTION,
            Sensor::Memory => rsmi_temperature_type_t::RSMI_TEMP_TYPE_MEMORY,
        };
        let now = rsmi_temperature_metric_t::RSMI_TEMP_CURRENT;
        // SAFETY: the index is valid.
        let read = unsafe { get!(|value| rocm_smi::rsmi_dev_temp_metric_get(self.0, sensor.0 as _, now, value)) };
        optional(read.map(|millidegrees| millidegrees as f64 / 1e3))
    }

    fn watts(&self) -> Reading<f64> {
        let read = if is_rocm_5() {
            // SAFETY: the index is valid.
            unsafe { get!(|power| rocm_smi::rsmi_dev_power_ave_get(self.0, 0, power)) }
        } else {
            let mut kind = RSMI_POWER_TYPE::default();
            // SAFETY: the index is valid, and `kind` is a place for the second result.
            unsafe { get!(|power| rocm_smi::rsmi_dev_power_get(self.0, power, &raw mut kind)) }
        };
        optional(read.map(|microwatts| microwatts as f64 / 1e6))
    }

    fn limit_microwatts(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|limit| rocm_smi::rsmi_dev_power_cap_get(self.0, 0, limit)) })
    }

    fn hertz(&self, clock: Clock) -> Reading<u64> {
        let level = self.level(match clock {
            Clock::Graphics => rsmi_clk_type_t::RSMI_CLK_TYPE_SYS,
            Clock::Memory => rsmi_clk_type_t::RSMI_CLK_TYPE_MEM,
        });
        Ok(optional_or(level, NO_FIGURE.0)?.flatten())
    }

    fn fan_rpm(&self) -> Reading<i64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|rpm| rocm_smi::rsmi_dev_fan_rpms_get(self.0, 0, rpm)) })
    }

    fn fan_drive(&self) -> Reading<i64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|drive| rocm_smi::rsmi_dev_fan_speed_get(self.0, 0, drive)) })
    }

    fn fan_full_drive(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|drive| rocm_smi::rsmi_dev_fan_speed_max_get(self.0, 0, drive)) })
    }

    fn processes(&self) -> Reading<Vec<Process>> {
        let all = source::list(TOO_SHORT.0, |list, length| {
            // SAFETY: `list` has `length` items, which have had one layout in every release.
            unsafe { call!(rocm_smi::rsmi_compute_process_info_get(list, length)) }
        });
        optional(all.map(|all| all.iter().filter_map(|process| self.process(process.process_id)).collect()))
    }
}
