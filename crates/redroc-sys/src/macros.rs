//! The macros that expand the generated lists of ROCm's C enums, functions and struct sizes into bindings.
//!
//! `cargo xtask bindgen` writes each library's `generated/` folder as calls of `enums!`, `functions!` and `layouts!`,
//! so that what a binding does is written once, here. A library's own `mod.rs` calls `generated!`, and defines the
//! `LIBRARY` in which its functions are looked up.

/// Declares C enums as integer newtypes that print by name, or by number if they have none. A Rust `enum` would be
/// undefined behaviour if a newer library returned a value that it lacks.
macro_rules! enums {
    ($($name:ident: $repr:ty { $($variant:ident = $value:expr,)* })*) => {$(
        #[doc = concat!("The C enum `", stringify!($name), "`. It may hold values that have no name here.")]
        #[repr(transparent)]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub $repr);

        impl $name {
            $(
                #[doc = concat!("The C value ", stringify!($value), ".")]
                pub const $variant: Self = Self($value);
            )*

            /// The header's first name for this value, if it has one.
            pub fn name(self) -> Option<&'static str> {
                const NAMES: &[($repr, &str)] = &[$(($value, stringify!($variant))),*];
                NAMES.iter().find(|entry| entry.0 == self.0).map(|entry| entry.1)
            }
        }

        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "{}({})", stringify!($name), self.0),
                }
            }
        }
    )*};
}

/// Declares C functions that are looked up in `super::LIBRARY` on their first call.
macro_rules! functions {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        $(
            #[doc = concat!("Calls the C function `", stringify!($name), "`, or says why it cannot be loaded.")]
            #[inline]
            pub unsafe fn $name($($arg: $type),*) -> Result<$result, $crate::LoadError> {
                // `SYMBOL.address()` loads the library and finds the function on first use, and then keeps the address.
                static SYMBOL: $crate::library::Symbol =
                    $crate::library::Symbol::new(&super::LIBRARY, stringify!($name));
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the header gives the symbol this signature, and the caller answers for
                // the arguments.
                Ok(unsafe { ::core::mem::transmute::<usize, Function>(SYMBOL.address()?)($($arg),*) })
            }
        )*

        /// The name of every function in this module.
        #[doc(hidden)]
        pub const __FUNCTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}

/// Checks each struct's size and alignment against what the C compiler reported.
macro_rules! layouts {
    ($($name:ident: $size:literal, $align:literal;)*) => {$(
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        const _: () = assert!(size_of::<$name>() == $size && align_of::<$name>() == $align);
    )*};
}

/// Includes a library's generated code in the calling module.
macro_rules! generated {
    () => {
        #[allow(nonstandard_style, unsafe_op_in_unsafe_fn, clippy::all)]
        #[allow(unused_imports, clippy::missing_errors_doc, clippy::undocumented_unsafe_blocks)]
        mod generated;
        pub use generated::*;
    };
}
