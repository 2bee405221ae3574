//! Reads GPUs' metrics from ROCm SMI (System Management Interface), the deprecated monitoring library that serves where
//! AMD SMI does not.
//!
//! [`start`] lists the GPUs, each as a [`Device`] that implements [`MetricSource`]. Releases from ROCm 5.7 on are
//! supported. ROCm 6 changed the struct for clocks and the function for power, so those two metrics have a form for
//! each.

use std::ffi::c_char;

use redroc_sys::rocm_smi::{
    LIBRARY, RSMI_POWER_TYPE, rsmi_clk_type_t, rsmi_frequencies_t, rsmi_memory_type_t, rsmi_process_info_t,
    rsmi_status_t, rsmi_temperature_metric_t, rsmi_temperature_type_t,
};

use super::source::{self, FoundGpu, MetricSource, NO_DRIVER, NO_PERMISSION, Reading};
use super::source::{current_frequency, optional, optional_or_status};
use super::{Clock, Process, Sensor};
use crate::hip::call::{Status, c_text};
use crate::{Error, ErrorKind, Result};

const VRAM: rsmi_memory_type_t = rsmi_memory_type_t::RSMI_MEM_TYPE_VRAM;
/// The library's status when a list does not fit its buffer.
const TOO_SHORT: rsmi_status_t = rsmi_status_t::RSMI_STATUS_INSUFFICIENT_SIZE;
/// The library's status when the driver gives a load above 100, or marks no clock level as current.
const NO_VALUE: rsmi_status_t = rsmi_status_t::RSMI_STATUS_UNEXPECTED_DATA;
/// The index of the fan or of the power sensor to read, among a card's own.
const FIRST_SENSOR: u32 = 0;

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

/// Starts the library, if it is from ROCm 5.7 or later, and lists its GPUs.
pub(super) fn start() -> Result<Vec<FoundGpu>> {
    let path = LIBRARY.load()?.display();
    // This function came with 5.7. Release 5.2 aborts the process on a card without sensors.
    if !LIBRARY.exports("rsmi_compute_process_info_by_device_get") {
        crate::install_checks::refuse(
            ErrorKind::Unsupported,
            format!("{path} is too old; ROCm 5.7 or later is needed"),
        )?;
    }

    let no_flags = 0;
    // SAFETY: the only argument is a set of flags.
    unsafe { call!(rocm_smi::rsmi_init(no_flags)) }?;
    // SAFETY: this undoes the start above, and no index from it is kept.
    source::gpus_or_shut_down(find_gpus(), || unsafe { call!(rocm_smi::rsmi_shut_down()) })
}

fn find_gpus() -> Result<Vec<FoundGpu>> {
    // `get!` checks the status, and returns what the call writes through `count`.
    // SAFETY: the only argument is the result's place.
    let count = unsafe { get!(|count| rocm_smi::rsmi_num_monitor_devices(count)) }?;

    let mut found = Vec::new();
    for index in 0..count {
        // SAFETY: the index is below the count.
        let pci_id = unsafe { get!(|id| rocm_smi::rsmi_dev_pci_id_get(index, id)) }?;
        found.push(FoundGpu { pci_id, source: Box::new(Device { index }) });
    }
    Ok(found)
}

/// Whether the library is from before ROCm 6. Its soname does not tell: the number in Debian's soname was 1 both before
/// and after.
fn is_rocm_5() -> bool {
    !LIBRARY.exports("rsmi_dev_power_get")
}

/// `rsmi_frequencies_t` as it was before ROCm 6 put a flag in front. The array is long enough to make the whole struct
/// as large as the newer one, so that no release writes past it.
#[repr(C)]
struct Rocm5Levels {
    count: u32,
    current: u32,
    hertz: [u64; ROCM_5_LEVEL_SLOTS],
}

/// The newer struct has 16 bytes and then 33 levels. The older one has 8 bytes before its levels, so it needs one more.
const ROCM_5_LEVEL_SLOTS: usize = 34;
const _: () = assert!(size_of::<Rocm5Levels>() >= size_of::<rsmi_frequencies_t>());

/// A GPU in ROCm SMI.
struct Device {
    /// Valid until the process exits, since the library is never shut down once it has found a GPU.
    index: u32,
}

impl Device {
    /// A clock's present frequency in hertz, or `None` if its current level is beyond its list of levels (the
    /// frequencies at which it can run).
    fn read_frequency(&self, clock: rsmi_clk_type_t) -> Result<Option<u64>> {
        if is_rocm_5() {
            let mut levels = Rocm5Levels { count: 0, current: 0, hertz: [0; ROCM_5_LEVEL_SLOTS] };
            // SAFETY: the index is valid, and the result has this release's layout.
            unsafe { call!(rocm_smi::rsmi_dev_gpu_clk_freq_get(self.index, clock, (&raw mut levels).cast())) }?;
            Ok(current_frequency(&levels.hertz, levels.count, levels.current))
        } else {
            // SAFETY: as above.
            let levels = unsafe { get!(|levels| rocm_smi::rsmi_dev_gpu_clk_freq_get(self.index, clock, levels)) }?;
            Ok(current_frequency(&levels.frequency, levels.num_supported, levels.current))
        }
    }

    /// The process `pid`, if it has memory or a compute queue on this GPU.
    ///
    /// The process may exit between any two calls, so a call that fails is no error. It only leaves its fact unknown.
    fn process_on_this_gpu(&self, pid: u32) -> Option<Process> {
        let mut usage = rsmi_process_info_t::default();
        // SAFETY: the index is valid, and the result has had one layout in every release.
        let read = unsafe { call!(rocm_smi::rsmi_compute_process_info_by_device_get(pid, self.index, &raw mut usage)) };

        // If the driver has no counter for the copy engines, release 6.1 fails after it has read the memory.
        // So a figure above zero counts even if the call failed.
        let has_memory = usage.vram_usage > 0;
        if !has_memory && !self.has_queue_of(pid) {
            return None;
        }
        let is_memory_known = read.is_ok() || has_memory;
        Some(Process { pid, memory: is_memory_known.then_some(usage.vram_usage) })
    }

    /// Whether the process `pid` is known to have a compute queue on this GPU.
    fn has_queue_of(&self, pid: u32) -> bool {
        // `read_list` calls the closure with ever larger buffers, for as long as it fails with `TOO_SHORT`.
        let indices = source::read_list(TOO_SHORT.0, |indices, length| {
            // SAFETY: `indices` has `length` items.
            unsafe { call!(rocm_smi::rsmi_compute_process_gpus_get(pid, indices, length)) }
        });
        indices.is_ok_and(|indices| indices.contains(&self.index))
    }
}

/// A `Reading` is `Ok(None)` if the card lacks the metric. `optional` turns an `Unsupported` error into that, and
/// `optional_or_status` does the same for one more status.
impl MetricSource for Device {
    fn name(&self) -> Reading<String> {
        // The length is arbitrary, and far more than a product name needs.
        let mut name = [0 as c_char; 1024];
        // SAFETY: the index is valid, and the buffer has the length given.
        let read = unsafe { call!(rocm_smi::rsmi_dev_name_get(self.index, name.as_mut_ptr(), name.len())) };
        optional(read.map(|()| c_text(&name)))
    }

    fn memory_total_bytes(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|bytes| rocm_smi::rsmi_dev_memory_total_get(self.index, VRAM, bytes)) })
    }

    fn memory_used_bytes(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|bytes| rocm_smi::rsmi_dev_memory_usage_get(self.index, VRAM, bytes)) })
    }

    fn load_percent(&self) -> Reading<u32> {
        // SAFETY: the index is valid.
        let percent = unsafe { get!(|percent| rocm_smi::rsmi_dev_busy_percent_get(self.index, percent)) };
        optional_or_status(percent, NO_VALUE.0)
    }

    fn memory_load_percent(&self) -> Reading<u32> {
        // SAFETY: the index is valid.
        let percent = unsafe { get!(|percent| rocm_smi::rsmi_dev_memory_busy_percent_get(self.index, percent)) };
        optional_or_status(percent, NO_VALUE.0)
    }

    fn temperature_celsius(&self, sensor: Sensor) -> Reading<f64> {
        let sensor = match sensor {
            Sensor::Edge => rsmi_temperature_type_t::RSMI_TEMP_TYPE_EDGE,
            Sensor::Junction => rsmi_temperature_type_t::RSMI_TEMP_TYPE_JUNCTION,
            Sensor::Memory => rsmi_temperature_type_t::RSMI_TEMP_TYPE_MEMORY,
        };
        let metric = rsmi_temperature_metric_t::RSMI_TEMP_CURRENT;
        // SAFETY: the index is valid.
        let read =
            unsafe { get!(|value| rocm_smi::rsmi_dev_temp_metric_get(self.index, sensor.0 as _, metric, value)) };
        optional(read.map(|millidegrees| millidegrees as f64 / 1e3))
    }

    fn power_watts(&self) -> Reading<f64> {
        let read = if is_rocm_5() {
            // SAFETY: the index is valid.
            unsafe { get!(|power| rocm_smi::rsmi_dev_power_ave_get(self.index, FIRST_SENSOR, power)) }
        } else {
            // This says whether the figure is an average or momentary. Either is accepted, so it is not read.
            let mut kind = RSMI_POWER_TYPE::default();
            // SAFETY: the index is valid, and `kind` is a place for the second result.
            unsafe { get!(|power| rocm_smi::rsmi_dev_power_get(self.index, power, &raw mut kind)) }
        };
        optional(read.map(|microwatts| microwatts as f64 / 1e6))
    }

    fn power_limit_microwatts(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|limit| rocm_smi::rsmi_dev_power_cap_get(self.index, FIRST_SENSOR, limit)) })
    }

    fn clock_hertz(&self, clock: Clock) -> Reading<u64> {
        let clock = match clock {
            Clock::Graphics => rsmi_clk_type_t::RSMI_CLK_TYPE_SYS,
            Clock::Memory => rsmi_clk_type_t::RSMI_CLK_TYPE_MEM,
        };
        // The outer `None` is a status that means no value, and the inner one is a current level beyond the list.
        Ok(optional_or_status(self.read_frequency(clock), NO_VALUE.0)?.flatten())
    }

    fn fan_rpm(&self) -> Reading<i64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|rpm| rocm_smi::rsmi_dev_fan_rpms_get(self.index, FIRST_SENSOR, rpm)) })
    }

    fn fan_drive(&self) -> Reading<i64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|drive| rocm_smi::rsmi_dev_fan_speed_get(self.index, FIRST_SENSOR, drive)) })
    }

    fn fan_full_drive(&self) -> Reading<u64> {
        // SAFETY: the index is valid.
        optional(unsafe { get!(|drive| rocm_smi::rsmi_dev_fan_speed_max_get(self.index, FIRST_SENSOR, drive)) })
    }

    fn processes(&self) -> Reading<Vec<Process>> {
        // The library lists the processes of all GPUs together.
        let infos = source::read_list(TOO_SHORT.0, |infos, length| {
            // SAFETY: `infos` has `length` items, which have had one layout in every release.
            unsafe { call!(rocm_smi::rsmi_compute_process_info_get(infos, length)) }
        });
        let Some(infos) = optional(infos)? else { return Ok(None) };
        Ok(Some(infos.iter().filter_map(|info| self.process_on_this_gpu(info.process_id)).collect()))
    }
}
