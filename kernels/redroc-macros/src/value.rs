//! Expands `#[derive(Value)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Result, parse_quote};

/// Whether a `#[repr]` fixes the layout, which alignment and packing alone do not.
fn has_fixed_layout(input: &DeriveInput) -> bool {
    let lists =
        input.attrs.iter().filter(|one| one.path().is_ident("repr")).filter_map(|one| one.meta.require_list().ok());
    lists.flat_map(|list| list.tokens.clone()).any(|token| match token {
        proc_macro2::TokenTree::Ident(word) => !["align", "packed", "Rust"].iter().any(|loose| word == loose),
        _ => false,
    })
}

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    if !has_fixed_layout(&input) {
        let message = "the host and the GPU must agree on this type's layout; add `#[repr(C)]`";
        return Err(Error::new_spanned(&input.ident, message));
    }
    let (tag, parts): (_, Vec<TokenStream>) = match &input.data {
        Data::Struct(data) => {
            let layout = |ty: &syn::Type| quote_spanned!(ty.span()=> <#ty as ::redroc_device::Value>::LAYOUT);
            let offsets = data.fields.members().map(|member| quote!(::core::mem::offset_of!(Self, #member) as u64));
            ("struct", data.fields.iter().map(|field| layout(&field.ty)).chain(offsets).collect())
        }
        Data::Enum(data) if data.variants.iter().all(|variant| variant.fields.is_empty()) => {
            let halves = |name| quote!(Self::#name as u64, (Self::#name as u128 >> 64) as u64);
            ("enum", data.variants.iter().map(|variant| halves(&variant.ident)).collect())
        }
        _ => {
            return Err(Error::new_spanned(&input.ident, "only a struct, or an enum without fields, can be a `Value`"));
        }
    };
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::redroc_device::Value));
    }
    let name = &input.ident;
    let (declared, used, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        unsafe impl #declared ::redroc_device::Value for #name #used #bounds {
            const LAYOUT: u64 = ::redroc_device::__private::layout_of::<Self>(#tag, &[#(#parts),*]);
        }
    })
}
