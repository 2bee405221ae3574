//! Kernels for tests, which the host and the GPU see differently. They do nothing, so a wrong launch is harmless.
//!
//! This crate is compiled once for each of those two *sides*. A launcher finds its GPU kernel by name, and must refuse
//! it unless both builds agree on the module, the line, the safety, and the parameters' types and offsets.
//! `tests/kernels/mismatches.rs` checks those refusals. The last two kernels test the limit on the arguments' size.

use redroc_device::prelude::*;

/// Two versions of an item. To `line!`, both are where this macro is called, so their lines are no mismatch.
macro_rules! sides {
    (host: $host:item gpu: $gpu:item) => {
        #[cfg(not(target_arch = "amdgpu"))]
        $host
        #[cfg(target_arch = "amdgpu")]
        $gpu
    };
}

/// Aligned to 16 bytes on the host, and to 8 on the GPU.
#[derive(Clone, Copy, Value)]
#[repr(u128)]
pub enum Wide {
    Only,
}

#[derive(Clone, Copy, Value)]
#[repr(C, align(16))]
pub struct Aligned(pub u8);

/// `Wide`'s alignment puts it and the slice at other offsets on the GPU than on the host. The last parameter gives the
/// struct of all the arguments the same size on both sides, so only the offsets differ.
#[kernel]
pub fn shifted(_first: u64, _wide: Wide, _slice: &[u8], _last: Aligned) {}

/// One byte, like [`Switch`], but a struct.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Flag(pub bool);

/// One byte, like [`Flag`], but an enum.
#[derive(Clone, Copy, Value)]
#[repr(u8)]
pub enum Switch {
    On = 1,
    Off = 0,
}

// Each pair has the same size and alignment, so only the type tells the two sides apart.
sides! { host: type Byte = u8; gpu: type Byte = [bool; 1]; }
sides! { host: type Word = u32; gpu: type Word = f32; }
sides! { host: type Derived = Flag; gpu: type Derived = Switch; }

#[kernel]
pub fn number_or_array(_value: Byte) {}

#[kernel]
pub fn integer_or_float(_value: Word) {}

#[kernel]
pub fn struct_or_enum(_value: Derived) {}

sides! {
    host: #[kernel] pub fn other_safety() {}
    gpu: #[kernel] pub unsafe fn other_safety() {}
}

sides! {
    host: pub mod here { #[redroc_device::kernel] pub fn other_module() {} }
    gpu: pub mod there { #[redroc_device::kernel] pub fn other_module() {} }
}

#[cfg(not(target_arch = "amdgpu"))]
#[kernel]
pub fn other_line() {}

#[cfg(target_arch = "amdgpu")]
#[kernel]
pub fn other_line() {}

/// The tests have a safe kernel of this name.
///
/// # Safety
///
/// It must not be launched.
#[kernel]
pub unsafe fn namesake() {}

/// With redroc's header of 16 bytes, its arguments take 4,104 bytes, which is over the limit of 4,096.
#[kernel]
pub fn oversized(_table: [u64; 511]) {}

/// With the header, its argument block is just within the limit of 4,096 bytes.
#[kernel]
pub fn largest(_table: [u64; 510]) {}
