//! The macros of `redroc-device`, which documents them; use them through that crate.
//!
//! `kernel` expands `#[kernel]`, with the help of `options` and `parameter`, and `value` expands the
//! derive. The generated code refers to `redroc_device::__private`. The macros do no I/O, and depend
//! on no other redroc crate.

mod kernel;
mod options;
mod parameter;
mod value;

use proc_macro::TokenStream;

/// Makes a GPU kernel of a function, and on the host a launcher of the same name.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = syn::parse(options).and_then(|options| kernel::expand(options, syn::parse(item)?));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Lets a `#[repr(C)]` struct, or an enum without fields, be passed to a kernel.
#[proc_macro_derive(Value)]
pub fn derive_value(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(value::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}
