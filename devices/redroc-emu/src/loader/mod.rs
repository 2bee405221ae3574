//! Emulates the code loader of HSA, the runtime beneath HIP. It serves `hipModuleLoad`, and the kernels that are
//! compiled into a program.
//!
//! HIP wraps a code object's bytes in a [`Reader`], loads it into an [`Executable`], and then asks for the symbols of
//! its kernels and variables. A loaded code object is an [`Image`]. A launch names its kernel only by an address, so
//! queues find the image again through [`image_at`].
//!
//! This file has the HSA calls. [`image`] keeps the loaded images, [`elf`] reads a code object's file, and [`source`]
//! finds source lines for reports.
//!
//! HSA's handles are pointers here. `Out::set` gives a `Box` to the C caller, and a `destroy` call takes it back as a
//! `Box`, which frees it.

mod elf;
mod image;
mod source;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_isa::KernelDescriptor;

use crate::agent::Agent;
use crate::ffi::{AttributeOut, CArray, CText, Out, Result, Status, UserData, iterate};
use crate::{memory, signal};
use elf::Symbol;
pub use image::{Image, image_at};

/// `hsa_code_object_reader_t`. It borrows the bytes, which HSA obliges the caller to keep while the reader lives.
struct Reader {
    bytes: CArray<u8>,
    len: usize,
}

/// `hsa_executable_t`: a set of code objects that are unloaded together.
#[derive(Default)]
struct Executable {
    images: Mutex<Vec<Arc<Image>>>,
    /// The addresses of the variables that HIP defines for the code objects to use, by name.
    external_variables: Mutex<HashMap<String, u64>>,
}

/// Reads the descriptor that a kernel's symbol names: the 64 bytes that say how to start the kernel. Fails for a
/// variable.
fn kernel_descriptor(symbol: &Symbol) -> Result<KernelDescriptor> {
    if !symbol.is_kernel() {
        return Err(Status::INVALID_ARGUMENT);
    }
    let bytes = memory::read(symbol.address).ok_or(Status::INVALID_ARGUMENT)?;
    Ok(KernelDescriptor::new(symbol.address, &bytes))
}

/// Answers an `hsa_executable_symbol_info_t`.
fn symbol_info(symbol: &Symbol, attribute: u32, value: AttributeOut) -> Result {
    const TYPE: u32 = 0;
    const NAME_LENGTH: u32 = 1;
    const NAME: u32 = 2;
    const VARIABLE_SIZE: u32 = 9;
    const VARIABLE_IS_CONST: u32 = 10;
    const KERNARG_SEGMENT_SIZE: u32 = 11;
    const KERNARG_SEGMENT_ALIGNMENT: u32 = 12;
    const GROUP_SEGMENT_SIZE: u32 = 13;
    const PRIVATE_SEGMENT_SIZE: u32 = 14;
    const DYNAMIC_CALLSTACK: u32 = 15;
    const IS_DEFINITION: u32 = 17;
    const AGENT: u32 = 20;
    const VARIABLE_ADDRESS: u32 = 21;
    const KERNEL_OBJECT: u32 = 22;

    const VARIABLE_TYPE: u32 = 0;
    const KERNEL_TYPE: u32 = 1;

    // In HSA's words, the kernarg segment is a kernel's arguments, the group segment its shared memory, and the private
    // segment each thread's scratch memory.
    match attribute {
        TYPE => value.set(if symbol.is_kernel() { KERNEL_TYPE } else { VARIABLE_TYPE }),
        NAME_LENGTH => value.set(symbol.name.len() as u32),
        NAME => value.set_bytes(symbol.name.as_bytes()),
        VARIABLE_SIZE if !symbol.is_kernel() => value.set(symbol.size as u32),
        VARIABLE_IS_CONST if !symbol.is_kernel() => value.set(symbol.is_constant),
        KERNARG_SEGMENT_SIZE => value.set(kernel_descriptor(symbol)?.argument_bytes),
        KERNARG_SEGMENT_ALIGNMENT => value.set(16u32),
        GROUP_SEGMENT_SIZE => value.set(kernel_descriptor(symbol)?.shared_bytes),
        PRIVATE_SEGMENT_SIZE => value.set(kernel_descriptor(symbol)?.scratch_bytes),
        DYNAMIC_CALLSTACK => value.set(kernel_descriptor(symbol)?.has_dynamic_stack()),
        IS_DEFINITION => value.set(true),
        AGENT => value.set(symbol.agent),
        VARIABLE_ADDRESS | KERNEL_OBJECT => value.set(symbol.address),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

/// `hsa_ven_amd_loader_1_03_pfn_t`: the functions of AMD's loader extension. All but the first serve debuggers only.
pub fn extension_table() -> [usize; 7] {
    // Device memory is host memory at the same addresses, so a known address is its own answer.
    extern "C" fn query_host_address(device_address: u64, host_address: Out<u64>) -> Status {
        match memory::find(device_address) {
            Some(_) => host_address.set(device_address).into(),
            None => Status::INVALID_ARGUMENT,
        }
    }

    extern "C" fn unsupported() -> Status {
        Status::NOT_SUPPORTED
    }

    let mut table = [unsupported as *const () as usize; 7];
    table[0] = query_host_address as *const () as usize;
    table
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_code_object_reader_create_from_memory(bytes: CArray<u8>, len: usize, reader: Out<Box<Reader>>) {
        reader.set(Box::new(Reader { bytes, len }))
    }

    fn hsa_code_object_reader_destroy(reader: Option<Box<Reader>>) {
        reader.map(drop).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_executable_create_alt(_profile: u32, _rounding: u32, _options: CText, executable: Out<Box<Executable>>) {
        executable.set(Box::default())
    }

    fn hsa_executable_destroy(executable: Option<Box<Executable>>) {
        // At exit HIP unloads code without waiting for its own callbacks on finished work, which run on another thread
        // and may still use what is being freed. During the exit only, this waits for those that are ready.
        signal::yield_to_handlers_at_exit();
        let executable = executable.ok_or(Status::INVALID_ARGUMENT)?;
        executable.images.into_inner().iter().try_for_each(|image| image.unload())
    }

    fn hsa_executable_agent_global_variable_define(executable: &Executable, _agent: Agent, name: CText, address: u64) {
        executable.external_variables.lock().insert(name.to_str()?.into(), address);
        Ok(())
    }

    fn hsa_executable_load_agent_code_object(
        executable: &Executable, agent: Agent, reader: &Reader, _options: CText, handle: Out<u64>,
    ) {
        let image = Image::load(reader.bytes.as_slice(reader.len), agent, &executable.external_variables.lock())?;
        // The caller need not ask for the handle.
        let _ = handle.set(image.base());
        executable.images.lock().push(image);
        Ok(())
    }

    // An image can run as soon as it is loaded, so freezing has nothing to do.
    fn hsa_executable_freeze(_executable: &Executable, _options: CText) {
        Ok(())
    }

    fn hsa_executable_get_symbol_by_name(
        executable: &Executable, name: CText, agent: Option<&Agent>, result: Out<*const Symbol>,
    ) {
        let images = executable.images.lock();
        let name = name.to_str()?;
        let is_on_agent = |symbol: &&Symbol| agent.is_none_or(|&agent| agent == symbol.agent);
        let symbol = images.iter().filter_map(|image| image.symbol(name)).find(is_on_agent);
        result.set(symbol.ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_iterate_symbols(
        executable: &Executable, callback: extern "C" fn(&Executable, &Symbol, UserData) -> Status, data: UserData,
    ) {
        // The list is copied so that the callback runs without the lock.
        let images = executable.images.lock().clone();
        let symbols = images.iter().flat_map(|image| &image.symbols);
        iterate(symbols, |symbol| callback(executable, symbol, data))
    }

    fn hsa_executable_symbol_get_info(symbol: Option<&Symbol>, attribute: u32, value: AttributeOut) {
        symbol_info(symbol.ok_or(Status::INVALID_ARGUMENT)?, attribute, value)
    }
}
