//! Lists the PCI addresses of HIP's GPUs, to match them with the GPUs that AMD's monitoring libraries find.
//!
//! HIP and the monitoring libraries number GPUs differently, and HIP may see only some of them. The PCI address is what
//! both know, so [`Smi::gpu_of_ordinal`](super::Smi::gpu_of_ordinal) and its inverse match GPUs by it.

use std::ffi::{c_char, c_int};

use crate::Result;
use crate::hip::call::c_text;

/// The PCI address of each of HIP's GPUs, in the order of their ordinals. This starts HIP, but makes no context.
pub(super) fn hip_pci_addresses() -> Result<Vec<String>> {
    (0..crate::hip::device_count()?).map(|ordinal| pci_address(ordinal as c_int)).collect()
}

/// The address of one GPU, in lower case, such as `0000:0a:00.0`.
fn pci_address(ordinal: c_int) -> Result<String> {
    /// Ample for the 12 characters of an address and their terminating zero.
    const BUFFER_LEN: c_int = 32;
    let mut text = [0 as c_char; BUFFER_LEN as usize];
    // SAFETY: the buffer has the length given.
    unsafe { call!(hip::hipDeviceGetPCIBusId(text.as_mut_ptr(), BUFFER_LEN, ordinal)) }?;
    Ok(c_text(&text).to_ascii_lowercase())
}
