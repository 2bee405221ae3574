//! The conventions of every function that the emulator exports. They are those of the C interface of HSA, the runtime
//! library beneath HIP that it replaces.
//!
//! An HSA function returns a [`Status`], and passes its results through pointers. `status_functions!` lets
//! its body return a [`Result`] instead, so that `?` works.
//!
//! Pointer parameters are declared as references, or as the wrappers here: [`Out`], [`AttributeOut`],
//! [`CText`] and [`CArray`]. The wrappers' methods are safe because only C code can make such a value,
//! by calling an exported function, and HSA's contract obliges it to pass what the type assumes.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

/// `hsa_status_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status(u32);

/// Declares each status as a constant, with the text that `hsa_status_string` gives for it.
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

impl From<Result> for Status {
    fn from(result: Result) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

/// Exports C functions that return a status, from bodies that return a [`Result`].
macro_rules! status_functions {
    ($(fn $name:ident($($arg:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($arg: $type),*) -> $crate::ffi::Status {
            #[allow(unused_mut)]
            let mut body = move || -> $crate::ffi::Result { $body };
            body().into()
        }
    )*};
}

/// An output parameter: a `T*` that may be null.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    /// Writes the result, or fails if the pointer is null.
    pub fn set(self, value: T) -> Result {
        self.0.ok_or(Status::INVALID_ARGUMENT)?.write(value);
        Ok(())
    }
}

/// The `void*` output of a `*_get_info` call. It has room for the type that HSA's headers give the attribute.
#[repr(transparent)]
pub struct AttributeOut(*mut c_void);

impl AttributeOut {
    /// Writes the value, or fails if the pointer is null. `T` must be the attribute's type in the headers.
    pub fn set<T>(self, value: T) -> Result {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: each caller passes the attribute's own type.
        unsafe { self.0.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    /// Writes a `char[N]`. Text that is too long is cut, so that a NUL always ends it.
    pub fn set_text<const N: usize>(self, text: &str) -> Result {
        let len = text.len().min(N - 1);
        let mut array = [0u8; N];
        array[..len].copy_from_slice(&text.as_bytes()[..len]);
        self.set(array)
    }

    /// Writes bytes whose number the caller has already been told, or has given.
    pub fn set_bytes(self, bytes: &[u8]) -> Result {
        for (index, &byte) in bytes.iter().enumerate() {
            Self(self.0.wrapping_byte_add(index)).set(byte)?;
        }
        Ok(())
    }
}

/// A `const char*` parameter.
#[repr(transparent)]
pub struct CText(*const c_char);

impl CText {
    /// Fails if the pointer is null, or the text is not UTF-8.
    pub fn to_str(&self) -> Result<&str> {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the pointer is not null, so HSA's contract makes it a C string.
        unsafe { CStr::from_ptr(self.0) }.to_str().map_err(|_| Status::INVALID_ARGUMENT)
    }
}

/// An array parameter whose length is another parameter.
#[repr(transparent)]
pub struct CArray<T>(*const T);

impl<T> CArray<T> {
    /// The elements, given the length that came with the pointer. A null pointer has none.
    pub fn as_slice(&self, len: usize) -> &[T] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: each caller passes the length that came with the pointer.
        unsafe { std::slice::from_raw_parts(self.0, len) }
    }
}

/// The `void*` that comes with a callback. The emulator only passes it back.
pub type UserData = usize;

/// Calls back for each item, as HSA's `*_iterate_*` calls do: any status but success stops them, and is their result.
pub fn iterate<T>(items: impl IntoIterator<Item = T>, callback: impl Fn(T) -> Status) -> Result {
    for item in items {
        let status = callback(item);
        if status != Status::SUCCESS {
            return Err(status);
        }
    }
    Ok(())
}

/// Prints a message for the user on stderr. Unlike `eprintln!`, it does not panic if stderr is closed.
pub fn report(message: std::fmt::Arguments) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("redroc emulator: {message}\n").as_bytes());
}
