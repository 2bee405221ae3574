//! Expands `#[derive(Value)]`, which lets a user's type be passed to a GPU kernel by value.
//!
//! `Value` is an `unsafe` trait, whose types must hold no address and have one layout on the host and
//! the GPU. The derive requires a `#[repr]` that fixes the layout, and that every field is a `Value`. It
//! also defines the type's `LAYOUT`, a digest that the launcher compares between the two builds.

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DataStruct, DeriveInput, Error, Result, parse_quote};

/// The words in a `#[repr]` that still let the compiler reorder fields.
const LOOSE_REPRS: [&str; 3] = ["align", "packed", "Rust"];

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    if !has_fixed_layout(&input) {
        let message = "the host and the GPU must agree on this type's layout; add `#[repr(C)]`";
        return Err(Error::new_spanned(&input.ident, message));
    }
    let (tag, parts) = match &input.data {
        Data::Struct(data) => ("struct", struct_parts(data)),
        Data::Enum(data) if data.variants.iter().all(|variant| variant.fields.is_empty()) => ("enum", enum_parts(data)),
        _ => {
            return Err(Error::new_spanned(&input.ident, "only a struct, or an enum without fields, can be a `Value`"));
        }
    };

    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::redroc_device::Value));
    }
    let name = &input.ident;
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    Ok(quote! {
        unsafe impl #impl_generics ::redroc_device::Value for #name #type_generics #where_clause {
            const LAYOUT: u64 = ::redroc_device::__private::layout_of::<Self>(#tag, &[#(#parts),*]);
        }
    })
}

/// Whether the type has a `#[repr]` such as `C`, `transparent` or `u8`.
fn has_fixed_layout(input: &DeriveInput) -> bool {
    let reprs = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let mut tokens = reprs.filter_map(|repr| repr.meta.require_list().ok()).flat_map(|list| list.tokens.clone());
    tokens.any(|token| matches!(token, TokenTree::Ident(word) if !LOOSE_REPRS.iter().any(|loose| word == loose)))
}

/// What goes into a struct's digest: each field's own digest, and then each field's offset.
///
/// Naming a field's digest is also what requires the field to be a `Value`.
fn struct_parts(data: &DataStruct) -> Vec<TokenStream> {
    let digests = data.fields.iter().map(|field| {
        let ty = &field.ty;
        quote_spanned!(ty.span()=> <#ty as ::redroc_device::Value>::LAYOUT)
    });
    let offsets = data.fields.members().map(|member| quote!(::core::mem::offset_of!(Self, #member) as u64));
    digests.chain(offsets).collect()
}

/// What goes into an enum's digest: the low and the high 64 bits of each discriminant.
fn enum_parts(data: &DataEnum) -> Vec<TokenStream> {
    let names = data.variants.iter().map(|variant| &variant.ident);
    names.map(|name| quote!(Self::#name as u64, (Self::#name as u128 >> 64) as u64)).collect()
}
