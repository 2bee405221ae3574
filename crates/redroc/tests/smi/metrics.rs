//! Tests each GPU metric of `redroc::smi` against the value in the driver's file. One that a card lacks must be `None`.
//!
//! `in_tree(build, body)` runs `body` in a child process whose `/sys` is the made-up tree of files that `build` writes.
//! `FIRST` and `SECOND` are its cards' PCI addresses. Each check runs with AMD SMI, where that library is usable, and
//! with ROCm SMI.

use redroc::smi::{Clock, Gpu, Sensor};
use redroc_tests::assert_refused;

use crate::*;

/// Every metric of a GPU.
#[derive(Debug, Default, PartialEq)]
pub struct Metrics {
    name: Option<String>,
    /// Used and total bytes.
    memory: Option<(u64, u64)>,
    /// The GPU's load, then the memory's.
    loads: [Option<u32>; 2],
    /// Edge, junction and memory.
    temperatures: [Option<f64>; 3],
    power: Option<f64>,
    power_limit: Option<f64>,
    /// Graphics, then memory.
    clocks: [Option<u32>; 2],
    fan_rpm: Option<u32>,
    fan_percent: Option<u32>,
}

impl Metrics {
    /// Reads every metric, none of which may fail.
    pub fn of(gpu: &Gpu) -> Self {
        Self {
            name: gpu.name().unwrap(),
            memory: gpu.memory().unwrap().map(|memory| (memory.used, memory.total)),
            loads: [gpu.load_percent().unwrap(), gpu.memory_load_percent().unwrap()],
            temperatures: [Sensor::Edge, Sensor::Junction, Sensor::Memory]
                .map(|at| gpu.temperature_celsius(at).unwrap()),
            power: gpu.power_watts().unwrap(),
            power_limit: gpu.power_limit_watts().unwrap(),
            clocks: [Clock::Graphics, Clock::Memory].map(|clock| gpu.clock_mhz(clock).unwrap()),
            fan_rpm: gpu.fan_rpm().unwrap(),
            fan_percent: gpu.fan_percent().unwrap(),
        }
    }

    /// What `Card::with_every_metric` writes.
    pub fn every() -> Self {
        Self {
            name: Some("Made-up Radeon".into()),
            memory: Some((5 << 30, 16 << 30)),
            loads: [Some(37), Some(11)],
            temperatures: [Some(45.0), Some(61.0), Some(52.0)],
            power: Some(123.0),
            power_limit: Some(300.0),
            clocks: [Some(1850), Some(1249)],
            fan_rpm: Some(1400),
            fan_percent: Some(40),
        }
    }
}

#[test]
fn each_metric_is_the_drivers_and_one_that_a_card_lacks_is_none() {
    let build = |tree: &Sysfs| {
        tree.driver().card(SECOND).with_every_metric();
        // A new card has no metrics.
        tree.card(FIRST);
    };
    in_tree(build, || {
        with_each_library(|smi| {
            assert_eq!(smi.gpus().iter().map(Metrics::of).collect::<Vec<_>>(), [Metrics::default(), Metrics::every()]);
        });
    });
}

#[test]
fn a_card_with_some_sensors_has_those_and_no_others() {
    let build = |tree: &Sysfs| {
        // An accelerator: no edge sensor, no fan, and power at this moment in place of an average.
        // `firmware_table` takes the memory's load and the watts. There and in the files, 65535 means "not measured".
        let card = tree.driver().card(FIRST);
        // `sensor` writes one of the card's sensor files, which have temperatures in thousandths of a degree, and
        // powers in microwatts.
        card.sensor("temp2_label", "junction").sensor("temp2_input", "70000");
        // PPT (package power tracking) is the driver's label for the power of the whole package.
        card.sensor("power1_label", "PPT").sensor("power1_input", "550000000").firmware_table(u16::MAX, 550);
        // An integrated GPU: one sensor, and firmware that measures nothing.
        let card = tree.card(SECOND);
        card.sensor("temp1_label", "edge").sensor("temp1_input", "-5000").sensor("power1_cap", "0");
        card.set("gpu_busy_percent", "65535").set("mem_busy_percent", "65535").firmware_table(u16::MAX, u16::MAX);
        // `pwm1` is the fan's duty cycle, out of `pwm1_max`. A maximum of 0 gives no percentage, and the power cap of 0
        // above gives no limit.
        card.sensor("fan1_input", "0").sensor("pwm1", "0").sensor("pwm1_max", "0");
    };
    in_tree(build, || {
        with_each_library(|smi| {
            let expected = [
                Metrics { temperatures: [None, Some(70.0), None], power: Some(550.0), ..Metrics::default() },
                Metrics { temperatures: [Some(-5.0), None, None], fan_rpm: Some(0), ..Metrics::default() },
            ];
            assert_eq!(smi.gpus().iter().map(Metrics::of).collect::<Vec<_>>(), expected);
        });
    });
}

#[test]
fn a_metric_is_read_anew_each_time() {
    in_tree(one_card, || {
        with_each_library(|smi| {
            let gpu = &smi.gpus()[0];
            for value in [100, 0, 64] {
                change_card_file("gpu_busy_percent", &format!("{value}\n"));
                change_card_file("mem_info_vram_used", &format!("{value}\n"));
                change_card_file("hwmon/hwmon0/temp1_input", &format!("{}\n", value * 1000 + 500));
                assert_eq!(gpu.load_percent().unwrap(), Some(value));
                assert_eq!(gpu.memory().unwrap().unwrap().used, u64::from(value));
                // The file holds thousandths of a degree. AMD SMI reports whole degrees.
                let fraction = if smi.backend() == Backend::AmdSmi { 0.0 } else { 0.5 };
                assert_eq!(gpu.temperature_celsius(Sensor::Edge).unwrap(), Some(f64::from(value) + fraction));
            }
        });
    });
}

#[test]
fn a_sleeping_clock_has_its_own_level_and_one_that_is_off_has_none() {
    in_tree(one_card, || {
        with_each_library(|smi| {
            // The driver marks the current level with a star, and calls the sleeping one `S`.
            for (levels, expected) in [
                ("S: 19Mhz *\n0: 500Mhz \n1: 2400Mhz \n", Some(19)),
                ("S: 19Mhz \n0: 500Mhz \n1: 2400Mhz *\n", Some(2400)),
                ("0: 500Mhz \n1: 2400Mhz \n", None),
                ("", None),
            ] {
                // This file lists the levels of the graphics clock.
                change_card_file("pp_dpm_sclk", levels);
                assert_eq!(smi.gpus()[0].clock_mhz(Clock::Graphics).unwrap(), expected, "{levels}");
            }
        });
    });
}

#[test]
fn a_failed_reading_is_an_error_for_that_metric_alone() {
    in_tree(one_card, || {
        change_card_file("hwmon/hwmon0/fan1_input", "broken\n");
        with_each_library(|smi| {
            let gpu = &smi.gpus()[0];
            // A status code shows that the failure is the library's own, passed on.
            assert!(assert_refused(gpu.fan_rpm(), &["reading the fan of", FIRST, "fan_rpms"]).status().is_some());
            assert_eq!(gpu.load_percent().unwrap(), Some(37));
        });
    });
}
