//! The C interface's conventions: statuses, results through pointers, and exported functions.
//!
//! Pointer parameters are declared as the types here or as references. Only C code can call the
//! exported functions, and HSA's contract obliges it to pass what those types assume.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

/// `hsa_status_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(u32);

macro_rules! statuses {
    ($($name:ident = $value:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($value);)*

            pub fn text(self) -> &'static CStr {
                match self {
                    $(Self::$name => $text,)*
                    _ => c"HSA_STATUS_ERROR",
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, c"HSA_STATUS_SUCCESS";
    ILLEGAL_INSTRUCTION = 42, c"HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION";
    MEMORY_FAULT = 43, c"HSA_STATUS_ERROR_MEMORY_FAULT";
    NOT_SUPPORTED = 47, c"HSA_STATUS_ERROR_NOT_SUPPORTED";
    INVALID_ARGUMENT = 0x1001, c"HSA_STATUS_ERROR_INVALID_ARGUMENT";
    INVALID_ALLOCATION = 0x1003, c"HSA_STATUS_ERROR_INVALID_ALLOCATION";
    INVALID_AGENT = 0x1004, c"HSA_STATUS_ERROR_INVALID_AGENT";
    OUT_OF_RESOURCES = 0x1008, c"HSA_STATUS_ERROR_OUT_OF_RESOURCES";
    INVALID_PACKET = 0x1009, c"HSA_STATUS_ERROR_INVALID_PACKET_FORMAT";
    INCOMPATIBLE = 0x100d, c"HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS";
    INVALID_CODE_OBJECT = 0x1010, c"HSA_STATUS_ERROR_INVALID_CODE_OBJECT";
    INVALID_SYMBOL_NAME = 0x1013, c"HSA_STATUS_ERROR_INVALID_SYMBOL_NAME";
    VARIABLE_UNDEFINED = 0x1015, c"HSA_STATUS_ERROR_VARIABLE_UNDEFINED";
    EXCEPTION = 0x1016, c"HSA_STATUS_ERROR_EXCEPTION";
}

pub type Result<T = ()> = std::result::Result<T, Status>;

/// Exports C functions that return a status, from bodies that return a [`Result`].
macro_rules! status_functions {
    ($(fn $name:ident($($arg:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($arg: $type),*) -> $crate::ffi::Status {
            #[allow(unused_mut)]
            let mut body = move || -> $crate::ffi::Result { $body };
            body().err().unwrap_or($crate::ffi::Status::SUCCESS)
        }
    )*};
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    pub fn set(self, value: T) -> Result {
        self.0.ok_or(Status::INVALID_ARGUMENT)?.write(value);
        Ok(())
    }
}

/// Where an attribute's value goes. It has room for the type that HSA's headers give the attribute.
#[repr(transparent)]
pub struct Attribute(*mut c_void);

impl Attribute {
    pub fn set<T>(self, value: T) -> Result {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: each caller passes the attribute's own type.
        unsafe { self.0.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    /// Writes a `char[N]`.
    pub fn set_text<const N: usize>(self, text: &str) -> Result {
        self.set::<[u8; N]>(std::array::from_fn(|index| {
            if index + 1 < N { text.as_bytes().get(index).copied().unwrap_or(0) } else { 0 }
        }))
    }

    /// Writes a string whose length the caller asked for earlier.
    pub fn set_bytes(self, bytes: &[u8]) -> Result {
        bytes.iter().enumerate().try_for_each(|(index, &byte)| Self(self.0.wrapping_byte_add(index)).set(byte))
    }
}

/// A C string.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&str> {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: it is not null, so it is a C string.
        unsafe { CStr::from_ptr(self.0) }.to_str().map_err(|_| Status::INVALID_ARGUMENT)
    }
}

/// An array whose length is another parameter.
#[repr(transparent)]
pub struct Array<T>(*const T);

impl<T> Array<T> {
    pub fn get(&self, len: usize) -> &[T] {
        // SAFETY: each caller passes the length that came with the pointer.
        if self.0.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.0, len) } }
    }
}

/// A callback's own data, which is only passed back.
pub type UserData = usize;

/// Calls back for each item, until the callback gives any status but success.
pub fn iterate<T>(items: impl IntoIterator<Item = T>, callback: impl Fn(T) -> Status) -> Result {
    items.into_iter().map(callback).find(|&status| status != Status::SUCCESS).map_or(Ok(()), Err)
}

/// Tells the user something. A closed stderr is no reason to stop.
pub fn report(message: std::fmt::Arguments) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("redroc emulator: {message}\n").as_bytes());
}
