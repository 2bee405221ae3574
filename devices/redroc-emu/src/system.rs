//! Start-up, the clock, and facts about the system as a whole.

use std::ffi::c_char;
use std::sync::LazyLock;
use std::time::Instant;

use crate::agent::{self, Agent};
use crate::ffi::{Attribute, Out, Status, UserData, report};
use crate::settings::SETTINGS;
use crate::{exit, loader};

const LOADER_EXTENSION: u16 = 0x201;

/// Nanoseconds since start-up; never zero, which stands for "not recorded".
pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 + 1
}

status_functions! {
    fn hsa_init() {
        if let Some(error) = &SETTINGS.error {
            report(format_args!("{error}"));
            return Err(Status::INVALID_ARGUMENT);
        }
        exit::arm();
        agent::check_configuration()
    }

    fn hsa_shut_down() {
        Ok(())
    }

    fn hsa_status_string(status: Status, text: Out<*const c_char>) {
        text.set(status.text().as_ptr())
    }

    fn hsa_system_get_info(attribute: u32, value: Attribute) {
        match attribute {
            0 | 1 | 0x207 => value.set(1u16), // HSA's version, and the major one of AMD's extensions
            0x208 => value.set(14u16),        // the minor one
            2 => value.set(now()),
            3 => value.set(1_000_000_000u64), // timestamp frequency
            4 => value.set(u64::MAX),         // longest wait
            5 => value.set(0u32),             // little-endian
            6 => value.set(1u32),             // 64-bit
            7 => value.set([0u8; 128]),       // standard extensions
            0x201..=0x204 | 0x206 => value.set(false), // shared virtual memory, mwaitx, dma-buf, XNACK
            0x205 => value.set(true),         // the virtual memory calls
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_system_extension_supported(extension: u16, _: u16, _: u16, supported: Out<bool>) {
        supported.set(extension == LOADER_EXTENSION)
    }

    fn hsa_agent_extension_supported(extension: u16, _: Agent, _: u16, _: u16, supported: Out<bool>) {
        supported.set(extension == LOADER_EXTENSION)
    }

    fn hsa_system_get_major_extension_table(extension: u16, _: u16, size: usize, table: Attribute) {
        if extension != LOADER_EXTENSION {
            return Err(Status::NOT_SUPPORTED);
        }
        let bytes: Vec<u8> = loader::extension_table().into_iter().flat_map(usize::to_ne_bytes).take(size).collect();
        table.set_bytes(&bytes)
    }

    // Faults reach the program through their queue's callback, so there are no system events.
    fn hsa_amd_register_system_event_handler(_: usize, _: UserData) {
        Ok(())
    }

    // Timestamps are always recorded, memory is always coherent, and there is no log.
    fn hsa_amd_profiling_async_copy_enable(_: bool) {
        Ok(())
    }

    fn hsa_amd_coherency_set_type(_: Agent, _: u32) {
        Ok(())
    }

    fn hsa_amd_enable_logging(_: usize, _: usize) {
        Ok(())
    }
}
