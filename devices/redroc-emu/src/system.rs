//! Starts the emulator, and answers the calls of HSA (the runtime interface beneath HIP) that concern the system as a
//! whole and no one device.
//!
//! HIP calls `hsa_init` first, which is where wrong settings are reported.

use std::ffi::c_char;

use crate::agent::{self, Agent};
use crate::ffi::{AttributeOut, Out, Status, UserData, report};
use crate::settings::SETTINGS;
use crate::{clock, exit, loader};

/// `HSA_EXTENSION_AMD_LOADER`, the only extension that the emulator has.
const LOADER_EXTENSION: u16 = 0x201;

// `hsa_system_info_t`.
const VERSION_MAJOR: u32 = 0;
const VERSION_MINOR: u32 = 1;
const TIMESTAMP: u32 = 2;
const TIMESTAMP_FREQUENCY: u32 = 3;
const SIGNAL_MAX_WAIT: u32 = 4;
const ENDIANNESS: u32 = 5;
const MACHINE_MODEL: u32 = 6;
const EXTENSIONS: u32 = 7;
const SVM_SUPPORTED: u32 = 0x201;
const SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
const MWAITX_ENABLED: u32 = 0x203;
const DMABUF_SUPPORTED: u32 = 0x204;
const VIRTUAL_MEM_API_SUPPORTED: u32 = 0x205;
const XNACK_ENABLED: u32 = 0x206;
const AMD_EXT_VERSION_MAJOR: u32 = 0x207;
const AMD_EXT_VERSION_MINOR: u32 = 0x208;

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_init() {
        if let Some(error) = &SETTINGS.error {
            report(format_args!("{error}"));
            return Err(Status::INVALID_ARGUMENT);
        }
        // Records this process's ID, so that a forked child does not run the emulator's steps at exit.
        exit::set_gpu_process();
        agent::check_configuration()
    }

    fn hsa_shut_down() {
        Ok(())
    }

    fn hsa_status_string(status: Status, text: Out<*const c_char>) {
        text.set(status.text().as_ptr())
    }

    fn hsa_system_get_info(attribute: u32, value: AttributeOut) {
        match attribute {
            // The emulator claims HSA 1.1, with version 1.14 of AMD's extensions.
            VERSION_MAJOR | VERSION_MINOR | AMD_EXT_VERSION_MAJOR => value.set(1u16),
            AMD_EXT_VERSION_MINOR => value.set(14u16),
            TIMESTAMP => value.set(clock::now()),
            TIMESTAMP_FREQUENCY => value.set(clock::SYSTEM_CLOCK_HZ),
            SIGNAL_MAX_WAIT => value.set(u64::MAX),
            ENDIANNESS => value.set(0u32),       // little-endian
            MACHINE_MODEL => value.set(1u32),    // 64-bit addresses
            EXTENSIONS => value.set([0u8; 128]), // none of the standard ones
            // There is no shared virtual memory, whose pages would move to a GPU when it faults on them.
            SVM_SUPPORTED | SVM_ACCESSIBLE_BY_DEFAULT | XNACK_ENABLED => value.set(false),
            // Nor does the emulator wait with the CPU's `mwaitx` instruction, or export memory as Linux DMA buffers.
            MWAITX_ENABLED | DMABUF_SUPPORTED => value.set(false),
            VIRTUAL_MEM_API_SUPPORTED => value.set(true),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_system_extension_supported(extension: u16, _major: u16, _minor: u16, supported: Out<bool>) {
        supported.set(extension == LOADER_EXTENSION)
    }

    fn hsa_agent_extension_supported(extension: u16, _agent: Agent, _major: u16, _minor: u16, supported: Out<bool>) {
        supported.set(extension == LOADER_EXTENSION)
    }

    fn hsa_system_get_major_extension_table(extension: u16, _major: u16, size: usize, table: AttributeOut) {
        if extension != LOADER_EXTENSION {
            return Err(Status::NOT_SUPPORTED);
        }
        // The table is an array of function pointers. The caller's may be shorter, so only `size` bytes are written.
        let bytes: Vec<u8> = loader::extension_table().into_iter().flat_map(usize::to_ne_bytes).take(size).collect();
        table.set_bytes(&bytes)
    }

    // Faults reach the program through their queue's callback, so there are no system events.
    fn hsa_amd_register_system_event_handler(_callback: usize, _data: UserData) {
        Ok(())
    }

    // Timestamps are always recorded, memory is always coherent, and there is no log.
    fn hsa_amd_profiling_async_copy_enable(_enable: bool) {
        Ok(())
    }

    fn hsa_amd_coherency_set_type(_agent: Agent, _coherency: u32) {
        Ok(())
    }

    fn hsa_amd_enable_logging(_flags: usize, _file: usize) {
        Ok(())
    }
}
