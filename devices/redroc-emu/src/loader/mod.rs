//! Executables: sets of loaded code objects, and their symbols.

mod image;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_isa::KernelDescriptor;

use image::Symbol;
pub use image::{Image, demangle};

use crate::agent::Agent;
use crate::ffi::{Array, Attribute, Out, Result, Status, Text, UserData, iterate};
use crate::memory::{self, Allocation};

/// The program's copy of a code object, which outlives this reader of it.
struct Reader {
    bytes: Array<u8>,
    len: usize,
}

#[derive(Default)]
struct Executable {
    loaded: Mutex<Vec<Arc<Allocation>>>,
    external: Mutex<HashMap<String, u64>>,
}

fn symbol_info(symbol: &Symbol, attribute: u32, value: Attribute) -> Result {
    let kernel = || {
        let bytes = memory::read(symbol.address).filter(|_| symbol.is_kernel()).ok_or(Status::INVALID_ARGUMENT)?;
        Ok(KernelDescriptor::new(symbol.address, &bytes))
    };
    match attribute {
        0 => value.set(u32::from(symbol.is_kernel())), // type
        1 => value.set(symbol.name.len() as u32),
        2 => value.set_bytes(symbol.name.as_bytes()),
        9 if !symbol.is_kernel() => value.set(symbol.size as u32),
        10 if !symbol.is_kernel() => value.set(symbol.constant),
        11 => value.set(kernel()?.argument_bytes),
        12 => value.set(16u32), // the arguments' alignment
        13 => value.set(kernel()?.shared_bytes),
        14 => value.set(kernel()?.scratch_bytes),
        15 => value.set(kernel()?.has_dynamic_stack()),
        17 => value.set(true), // is a definition
        20 => value.set(symbol.agent),
        21 | 22 => value.set(symbol.address),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

/// `hsa_ven_amd_loader_1_03_pfn_t`. Only its first function serves anything but a debugger.
pub fn extension_table() -> [usize; 7] {
    extern "C" fn host_address(device: u64, host: Out<u64>) -> Status {
        memory::find(device).and_then(|_| host.set(device).ok()).map_or(Status::INVALID_ARGUMENT, |()| Status::SUCCESS)
    }
    extern "C" fn unsupported() -> Status {
        Status::NOT_SUPPORTED
    }
    std::array::from_fn(
        |index| if index == 0 { host_address as *const () as usize } else { unsupported as *const () as usize },
    )
}

status_functions! {
    fn hsa_code_object_reader_create_from_memory(bytes: Array<u8>, len: usize, reader: Out<Box<Reader>>) {
        reader.set(Box::new(Reader { bytes, len }))
    }

    fn hsa_code_object_reader_destroy(reader: Option<Box<Reader>>) {
        reader.map(drop).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_executable_create_alt(_: u32, _: u32, _: Text, executable: Out<Box<Executable>>) {
        executable.set(Box::default())
    }

    fn hsa_executable_destroy(executable: Option<Box<Executable>>) {
        crate::signal::give_way_at_exit();
        let loaded = executable.ok_or(Status::INVALID_ARGUMENT)?.loaded.into_inner();
        loaded.iter().filter_map(|allocation| allocation.image()).for_each(crate::stats::cover);
        loaded.iter().try_for_each(|allocation| memory::free(allocation.range.start).map(drop))
    }

    fn hsa_executable_agent_global_variable_define(executable: &Executable, _: Agent, name: Text, address: u64) {
        executable.external.lock().insert(name.get()?.into(), address);
        Ok(())
    }

    fn hsa_executable_load_agent_code_object(executable: &Executable, agent: Agent, reader: &Reader, _: Text, loaded: Out<u64>) {
        let allocation = image::load(reader.bytes.get(reader.len), agent, &executable.external.lock())?;
        // The caller need not ask for the handle.
        let _ = loaded.set(allocation.range.start);
        executable.loaded.lock().push(allocation);
        Ok(())
    }

    fn hsa_executable_freeze(_: &Executable, _: Text) {
        Ok(())
    }

    fn hsa_executable_get_symbol_by_name(executable: &Executable, name: Text, agent: Option<&Agent>, symbol: Out<*const Symbol>) {
        let loaded = executable.loaded.lock();
        let name = name.get()?;
        let mut candidates = loaded.iter().filter_map(|allocation| allocation.image()?.symbol(name));
        symbol.set(candidates.find(|symbol| agent.is_none_or(|&agent| agent == symbol.agent)).ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_iterate_symbols(
        executable: &Executable, callback: extern "C" fn(&Executable, &Symbol, UserData) -> Status, data: UserData,
    ) {
        let loaded = executable.loaded.lock().clone();
        let symbols = loaded.iter().filter_map(|allocation| allocation.image()).flat_map(|image| &image.symbols);
        iterate(symbols, |symbol| callback(executable, symbol, data))
    }

    fn hsa_executable_symbol_get_info(symbol: Option<&Symbol>, attribute: u32, value: Attribute) {
        symbol_info(symbol.ok_or(Status::INVALID_ARGUMENT)?, attribute, value)
    }
}
