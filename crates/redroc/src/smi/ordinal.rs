//! Where HIP's GPUs are.

use std::ffi::{c_char, c_int};

use crate::Result;
use crate::hip::call::c_text;

/// The PCI address of each of HIP's GPUs, by ordinal. It makes no context.
pub(super) fn hip_addresses() -> Result<Vec<String>> {
    const LENGTH: c_int = 32;
    let address = |(_, device)| {
        let mut text = [0 as c_char; LENGTH as usize];
        // SAFETY: the buffer has the length given.
        unsafe { call!(hip::hipDeviceGetPCIBusId(text.as_mut_ptr(), LENGTH, device)) }?;
        Ok(c_text(&text).to_ascii_lowercase())
    };
    (0..crate::hip::device_count()?).zip(0..).map(address).collect()
}
